"""Cross-validation folds that keep each patient whole."""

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

from ..._core._errors import InputError
from ..._core._estimators import takes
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
