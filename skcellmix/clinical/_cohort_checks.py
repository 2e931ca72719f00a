"""Input checks for patients × features tables."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import column_or_1d, validate_data

from .._checks import check_finite, check_labels, find_name, listing

_REMEDY = "Put CohortEncoder() first in the Pipeline, so that it is fitted in each fold."


def check_cohort(estimator: BaseEstimator, X: Any, y: Any) -> tuple[NDArray, NDArray]:
    """Validate the features and the outcome given to `fit`."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    features = check_patients(estimator, X, reset=True)
    y = y if isinstance(y, pd.Series) else column_or_1d(y, warn=True)
    return features, check_labels(y, len(features), "The outcome", X)


def check_patients(estimator: BaseEstimator, X: Any, reset: bool = False) -> NDArray:
    """Return the features as floats, or name a column of text or a missing value."""
    if isinstance(X, pd.DataFrame):
        text = X.select_dtypes(exclude=["number", "bool"])
        words = text.notna() & text.astype(object).apply(pd.to_numeric, errors="coerce").isna()
        if words.any(axis=None):
            raise ValueError(f"Column {listing(text.columns[words.any()])} holds text. {_REMEDY}")
    features = validate_data(estimator, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
    check_finite(features, X, "patient", "column", _REMEDY)
    return features


def find_event(classes: NDArray, pos_label: Any) -> int:
    """Return the position of the event among the classes, never by guessing."""
    labels = classes.tolist()
    if pos_label is None and labels != [0, 1]:
        raise ValueError(
            f"The outcome is coded {listing(labels)}, so it is unclear which is the "
            "event. Name it as pos_label so that sensitivity is for that class."
        )
    return labels.index(find_name(1 if pos_label is None else pos_label, labels, "outcome"))
