"""Input checks for patients × features tables."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import column_or_1d

from .._core._alignment import align_labels
from .._core._errors import InputError, listing
from .._core._estimators import validate
from .._core._parameters import find_name
from .._core._tables import as_table

_REMEDY = "Put CohortEncoder() first in the Pipeline, so that it is fitted in each fold."


def check_cohort(estimator: BaseEstimator, X: Any, y: Any) -> tuple[NDArray, NDArray]:
    """Validate the features and the outcome given to `fit`."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    features = check_patients(estimator, X, reset=True)
    y = y if isinstance(y, pd.Series) else column_or_1d(y, warn=True)
    return features, align_labels(y, as_table(X), "The outcome")


def check_patients(estimator: BaseEstimator, X: Any, reset: bool = False) -> NDArray:
    """Return the features as floats, or name a column of text or a missing value."""
    table = as_table(X)
    if table.has_column_names:
        text = table.frame().select_dtypes(exclude=["number", "bool"])
        words = text.notna() & text.astype(object).apply(pd.to_numeric, errors="coerce").isna()
        if words.any(axis=None):
            raise InputError(f"Column {listing(text.columns[words.any()])} holds text. {_REMEDY}")
    features = validate(estimator, table, reset=reset, dtype=np.float64, ensure_all_finite=False)
    table.check_finite(features, "patient", "column", _REMEDY)
    return features


def find_event(classes: NDArray, pos_label: Any) -> int:
    """Return the position of the event among the classes, never by guessing."""
    labels = classes.tolist()
    if pos_label is None and labels != [0, 1]:
        raise InputError(
            f"The outcome is coded {listing(labels)}, so it is unclear which is the "
            "event. Name it, so that sensitivity is for that class.",
            "pos_label",
        )
    return labels.index(find_name(1 if pos_label is None else pos_label, labels, "outcome"))
