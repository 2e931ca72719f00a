"""What an estimator's ``fit`` was given, checked and numbered."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import column_or_1d, compute_class_weight

from ..._core._alignment import align_labels
from ..._core._errors import InputError, listing
from ..._core._tables import Table, row_names
from ..cohort._checks import encode_outcome
from ..cohort._folds import Split, Splitter, find_patients, inner_folds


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

    def class_weights(self, class_weight: object) -> NDArray:
        """Return what each class is to be multiplied by."""
        if class_weight == "balanced":
            return self.sizes.mean() / self.sizes
        return compute_class_weight(class_weight, classes=self.classes, y=self.classes)

    def folds(self, cv: Splitter, seed: int) -> list[Split]:
        """Return inner folds of the rows that have any weight."""
        rows = np.flatnonzero((self.weights > 0) | (not isinstance(cv, Integral)))
        splits = inner_folds(cv, self.classes, self.codes[rows], self.patients[rows], seed)
        counts = self.weights[rows] > 0
        return [(rows[a][counts[a]], rows[b][counts[b]]) for a, b in splits]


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
    training = Training(*encode_outcome(outcome), weights, find_patients(groups, table))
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
