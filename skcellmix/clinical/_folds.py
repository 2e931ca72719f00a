"""Cross-validation folds and class weights for small cohorts."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import assert_all_finite
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.multiclass import check_classification_targets

from .._core._alignment import align_labels
from .._core._errors import InputError, listing
from .._core._parameters import check_number
from .._core._tables import as_table

Split = tuple[NDArray, NDArray]


def encode_outcome(y: NDArray) -> tuple[NDArray, NDArray]:
    """Return the classes, at least two, and each row's position among them."""
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"The outcome has one class, {listing(classes)}. Give patients of at least two."
        )
    return classes, codes


def encode_groups(groups: Any, n_rows: int, X: Any) -> NDArray:
    """Number the patients. Without `groups`, each row is one."""
    if groups is None:
        return np.arange(n_rows)
    return np.unique(align_labels(groups, as_table(X), "groups"), return_inverse=True)[1]


def patients_per_class(codes: NDArray, patients: NDArray) -> NDArray:
    """Count the different patients in each class."""
    return np.bincount(np.unique(np.c_[codes, patients], axis=0)[:, 0])


def stratified_folds(codes: NDArray, patients: NDArray, n_folds: int, seed: int) -> list[Split]:
    """Shuffle into folds that share the classes evenly and keep each patient whole."""
    if len(np.unique(patients)) == len(patients):
        return list(StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(codes, codes))
    # Shuffled by renumbering: in older releases shuffle=True spoils the stratification.
    shuffled = np.random.default_rng(seed).permutation(patients.max() + 1)[patients]
    return list(StratifiedGroupKFold(n_folds).split(codes, codes, shuffled))


def needs_groups(cv: Any) -> bool:
    """Say whether `cv` is a splitter that keeps groups together."""
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def inner_folds(
    cv: Any, classes: NDArray, codes: NDArray, patients: NDArray, seed: int
) -> list[Split]:
    """Fix the folds of a search once, so that every candidate meets the same ones.

    An integer shrinks to the smallest class. A class of one stays in every training set.
    """
    if not isinstance(cv, Integral):
        splitter = check_cv(cv, codes, classifier=True)
        groups = patients if needs_groups(splitter) else None
        return list(splitter.split(codes, classes[codes], groups))
    check_number("cv", cv, 2, integer=True)
    sizes = patients_per_class(codes, patients)
    if np.sum(sizes > 1) < 2:
        raise InputError(
            f"Class {listing(classes[sizes < 2])} has 1 sample or patient, so nothing "
            "can be cross-validated. It needs at least 2; add patients or merge classes."
        )
    rows = np.flatnonzero(~np.isin(patients, patients[sizes[codes] < 2]))
    n_folds = min(int(cv), sizes[sizes > 1].min())
    tests = [rows[test] for _, test in stratified_folds(codes[rows], patients[rows], n_folds, seed)]
    return [(np.setdiff1d(np.arange(len(codes)), test), test) for test in tests]
