"""What an estimator's ``fit`` was given, checked and numbered."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import column_or_1d, compute_class_weight
from sklearn.utils.validation import check_is_fitted

from ..._core._alignment import align_labels
from ..._core._errors import InputError, listing
from ..._core._estimators import validate
from ..._core._parameters import check_number
from ..._core._tables import Table, TableLike, as_table, row_names
from ._folds import Split, Splitter, given_folds, patients_per_class, stratified_folds
from ._outcome import encode_outcome

_REMEDY = "Put CohortEncoder() first in the Pipeline, so that it is fitted in each fold."


class CohortClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of patients, whose `_risks` and `_predict` take what its `_check` returns."""

    def predict_proba(self, X: TableLike) -> NDArray:
        """Return each patient's risk of each class, in a population like the training one.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            The columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_patients, n_classes)
            The columns are in the order of `classes_`.
        """
        check_is_fitted(self)
        return self._risks(self._check(as_table(X), reset=False))

    def predict(self, X: TableLike) -> NDArray:
        """Return each patient's class, which is not the likeliest if one is rare: see `threshold_`.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            The columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_patients,)
        """
        check_is_fitted(self)
        return self._predict(self._check(as_table(X), reset=False))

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

    def _check(self, table: Table, reset: bool) -> TableLike:
        return check_patients(self, table, reset)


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


class Training(NamedTuple):
    """The classes, and for each row its position among them, its weight and its patient."""

    classes: NDArray
    codes: NDArray
    weights: NDArray
    patients: NDArray

    @property
    def sizes(self) -> NDArray:
        """The total weight of each class."""
        return np.bincount(self.codes, self.weights)

    def per_patient(self) -> "Training":
        """Share each patient's weight among the rows, which say no more than one patient does."""
        n_rows = np.bincount(self.patients, self.weights > 0)[self.patients]
        return self._replace(weights=self.weights / np.maximum(n_rows, 1))

    def rare_classes(self, fewest: int) -> list[object]:
        """Return the classes that fewer patients than this are in."""
        counted = self.weights > 0
        sizes = patients_per_class(self.codes[counted], self.patients[counted])
        return self.classes[sizes < fewest].tolist()

    def class_weights(self, class_weight: object) -> NDArray:
        """Return what each class is to be multiplied by."""
        if class_weight == "balanced":
            return self.sizes.mean() / self.sizes
        return compute_class_weight(class_weight, classes=self.classes, y=self.classes)

    def folds(self, cv: Splitter | None, seed: int) -> list[Split]:
        """Fix the folds of a search once, for the rows that have any weight.

        An integer shrinks to the smallest class. A class of one stays in every training set.
        """
        counted, n_folds = self.weights > 0, 5 if cv is None else cv
        if not isinstance(n_folds, Integral):
            splits = given_folds(n_folds, self.classes[self.codes], self.patients, "cv")
            return [(train[counted[train]], test[counted[test]]) for train, test in splits]
        check_number("cv", n_folds, 2, integer=True)
        sizes = patients_per_class(self.codes[counted], self.patients[counted])
        if np.sum(sizes > 1) < 2:
            raise InputError(
                f"Class {listing(self.classes[sizes < 2])} has 1 sample or patient, so nothing "
                "can be cross-validated. It needs at least 2; add patients or merge classes."
            )
        alone = self.patients[counted & (sizes[self.codes] < 2)]
        rows = np.flatnonzero(counted & ~np.isin(self.patients, alone))
        count = min(int(n_folds), sizes[sizes > 1].min())
        splits = stratified_folds(self.codes[rows], self.patients[rows], count, seed)
        return [(np.setdiff1d(np.flatnonzero(counted), rows[b]), rows[b]) for _, b in splits]


def check_training(
    table: Table, y: ArrayLike, groups: ArrayLike | None, sample_weight: ArrayLike | None
) -> Training:
    """Pair the outcome, the patients and the weights with the rows, and check them."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True) if row_names(y) is None else y
    outcome = align_labels(labels, table, "The outcome")
    weights = np.ones(len(outcome))
    if sample_weight is not None:
        weights = np.asarray(align_labels(sample_weight, table, "sample_weight"), dtype=float)
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise InputError(
            f"The weight of patient {listing(table.rows[bad])} is negative or infinite. Give 0 "
            "to leave a patient out.",
            "sample_weight",
        )
    patients = np.arange(len(outcome)) if groups is None else align_labels(groups, table, "groups")
    training = Training(*encode_outcome(outcome), weights, pd.factorize(patients)[0])
    if not training.sizes.all():
        raise InputError(
            f"Every weight in class {listing(training.classes[training.sizes == 0])} is zero. "
            "Give it some weight, or remove its rows.",
            "sample_weight",
        )
    return training


def merge_copies(X: NDArray, codes: NDArray, weights: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return the distinct rows' positions, their total weights, and which each row is.

    They come sorted, so a fit to them depends neither on the order of the rows nor on
    whether a patient was repeated or given a weight.
    """
    _, first, places = np.unique(np.c_[X, codes], axis=0, return_index=True, return_inverse=True)
    return first, np.bincount(places.ravel(), weights), places.ravel()
