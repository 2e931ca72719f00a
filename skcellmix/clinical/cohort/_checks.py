"""Input checks for patients × features tables and their outcomes."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import type_of_target

from ..._core._alignment import align_labels
from ..._core._errors import InputError, listing
from ..._core._estimators import validate
from ..._core._parameters import check_choice, check_flags, find_name
from ..._core._spelling import category_key
from ..._core._tables import Table, TableLike, as_table

_REMEDY = "Put CohortEncoder() first in the Pipeline, so that it is fitted in each fold."


class CohortClassifierMixin(ClassifierMixin):
    """A classifier whose `score` pairs the outcome with the rows as its `fit` does."""

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of patients whose class is predicted rightly.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            The columns that `fit` had.
        y : array-like of shape (n_patients,)
            Outcome.
        sample_weight : array-like of shape (n_patients,), optional
            How much each patient counts.

        Returns
        -------
        float
        """
        table = as_table(X)
        if sample_weight is not None:
            sample_weight = align_labels(sample_weight, table, "sample_weight")
        return super().score(table, align_labels(y, table, "The outcome"), sample_weight)


def check_patients(estimator: BaseEstimator, table: Table, reset: bool = False) -> NDArray:
    """Return the features as floats, or name a column of text or a missing value."""
    if table.has_column_names:
        # An AnnData's sparse matrix is made dense: a cohort is small.
        table = as_table(table.frame())
        text = table.frame().select_dtypes(exclude=["number", "bool"])
        words = text.notna() & text.astype(object).apply(pd.to_numeric, errors="coerce").isna()
        if words.any(axis=None):
            raise InputError(f"Column {listing(text.columns[words.any()])} holds text. {_REMEDY}")
    features = validate(estimator, table, reset=reset, dtype=np.float64, ensure_all_finite=False)
    table.check_finite(features, "patient", "column", _REMEDY)
    return np.asarray(features)


def check_standardize(standardize: bool | str) -> None:
    """Require one of the kinds of `Scale`."""
    if isinstance(standardize, str):
        check_choice("standardize", standardize, ["rank"])
    else:
        check_flags(standardize=standardize)


def encode_outcome(y: NDArray) -> tuple[NDArray, NDArray]:
    """Return the classes, at least two, and each row's position among them."""
    assert_all_finite(y, input_name="y")
    if (kind := type_of_target(y, input_name="y")) not in ("binary", "multiclass"):
        raise InputError(
            f"Unknown label type: {kind}. The outcome must be classes, as words or whole "
            "numbers, such as 1 for the event and 0 for none."
        )
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"The outcome has one class, {listing(classes)}. Give patients of at least two."
        )
    return classes, codes


def find_event(classes: NDArray, pos_label: object) -> int:
    """Return the position of the event among the classes, never by guessing."""
    labels = classes.tolist()
    if pos_label is None and labels != [0, 1]:
        raise InputError(
            f"The outcome is coded {listing(labels)}, so it is unclear which is the "
            "event. Name it, so that sensitivity is for that class.",
            "pos_label",
        )
    wanted = 1 if pos_label is None else pos_label
    alike = [label for label in labels if category_key(str(label)) == category_key(str(wanted))]
    wanted = alike[0] if len(alike) == 1 else wanted
    return labels.index(find_name(wanted, labels, "outcome", "pos_label"))
