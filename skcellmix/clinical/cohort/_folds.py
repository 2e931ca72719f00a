"""Cross-validation folds that keep each patient whole."""

from numbers import Integral
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import (
    BaseCrossValidator,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils.metadata_routing import get_routing_for_object

from ..._core._errors import InputError, listing
from ..._core._parameters import check_number
from ._patients import repeats

Split: TypeAlias = tuple[NDArray, NDArray]
Splitter: TypeAlias = int | BaseCrossValidator | list[Split]


def patients_per_class(codes: NDArray, patients: NDArray) -> NDArray:
    """Count the different patients in each class."""
    return np.bincount(np.unique(np.c_[codes, patients], axis=0)[:, 0])


def stratified_folds(codes: NDArray, patients: NDArray, n_folds: int, seed: int) -> list[Split]:
    """Shuffle into folds that share the classes evenly and keep each patient whole."""
    if not repeats(patients):
        return list(StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(codes, codes))
    # Shuffled by renumbering: in older releases shuffle=True spoils the stratification.
    shuffled = np.random.default_rng(seed).permutation(patients.max() + 1)[patients]
    folds = StratifiedGroupKFold(n_folds).split(codes, codes, shuffled)
    return [(train, test) for train, test in folds if test.size]


def given_folds(cv: Splitter, y: NDArray, patients: NDArray, parameter: str) -> list[Split]:
    """Return the splits of the user's own splitter or list, which must keep each patient whole."""
    splitter = check_cv(cv, y, classifier=True)
    groups = patients if takes(splitter, "split", "groups") else None
    splits = [(np.asarray(a), np.asarray(b)) for a, b in splitter.split(y, y, groups)]
    numbers = pd.factorize(patients)[0]
    if repeats(numbers) and any(np.isin(numbers[b], numbers[a]).any() for a, b in splits):
        raise InputError(
            "The folds that were given put one patient's rows on both sides. Give a number of "
            f"folds, or a splitter that takes groups: `{parameter}=StratifiedGroupKFold()`."
        )
    return splits


def inner_folds(
    cv: Splitter, classes: NDArray, codes: NDArray, patients: NDArray, seed: int
) -> list[Split]:
    """Fix the folds of a search once, so that every candidate meets the same ones.

    An integer shrinks to the smallest class. A class of one stays in every training set.
    """
    if cv is None:
        cv = 5
    if not isinstance(cv, Integral):
        return given_folds(cv, classes[codes], patients, "cv")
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


def takes(consumer: object, method: str, metadata: str) -> bool:
    """Say whether scikit-learn's routing would hand this metadata to a method."""
    return bool(get_routing_for_object(consumer).consumes(method, [metadata]))
