"""Cross-validation folds that keep each patient whole, at every depth of a model."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.model_selection import (
    BaseCrossValidator,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ..._core._errors import InputError, listing
from ..._core._parameters import check_number
from ..._core._tables import TableLike
from ._repeats import key_of, repeats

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


def inner_folds(
    cv: Splitter, classes: NDArray, codes: NDArray, patients: NDArray, seed: int
) -> list[Split]:
    """Fix the folds of a search once, so that every candidate meets the same ones.

    An integer shrinks to the smallest class. A class of one stays in every training set.
    """
    if repeats(patients) and _splits_patients(cv):
        cv = _n_folds(cv)
    if not isinstance(cv, Integral):
        splitter = check_cv(cv, codes, classifier=True)
        groups = patients if _takes_groups(splitter, "split") else None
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


def parts(model: BaseEstimator) -> list[BaseEstimator]:
    """Return a model and every estimator inside it."""
    return [model, *(v for v in model.get_params().values() if isinstance(v, BaseEstimator))]


def fit_by_patient(
    model: BaseEstimator, X: TableLike, y: NDArray, patients: NDArray | None, seed: int
) -> BaseEstimator:
    """Fit `model`, which is changed so that no split inside it parts a patient's rows."""
    if patients is None:
        return model.fit(X, y)
    with config_context(enable_metadata_routing=True):
        for part in parts(model):
            if has_fit_parameter(part, "groups") and hasattr(part, "set_fit_request"):
                part.set_fit_request(groups=True)
            elif _splits_patients(cv := part.get_params(deep=False).get("cv", "absent")):
                part.set_params(cv=_PatientFolds(_n_folds(cv), patients, seed))
        if _routes_groups(model):
            return model.fit(X, y, groups=patients)
    with config_context(enable_metadata_routing=False):
        return model.fit(X, y, **dict.fromkeys(_groups_parameters(model), patients))


def _routes_groups(model: BaseEstimator) -> bool:
    # Stacking hands what its members asked for to its final estimator too, which then fails.
    if any(hasattr(part, "final_estimator") for part in parts(model)):
        return False
    try:
        return _takes_groups(model, "fit")
    except NotImplementedError:
        return False


def _groups_parameters(model: BaseEstimator) -> list[str]:
    """Name the fit parameters through which a model, or its steps, take groups unrouted."""
    if isinstance(model, Pipeline):
        return [f"{name}__{p}" for name, step in model.steps for p in _groups_parameters(step)]
    return ["groups"] if has_fit_parameter(model, "groups") else []


class _PatientFolds(BaseCrossValidator):
    """Stratified folds of whole patients, for other people's estimators.

    It holds the `patients` for those that pass no groups on to their splitter.
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int, patients: NDArray, seed: int) -> None:
        self.n_splits, self.patients, self.seed = n_splits, patients, seed

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        return self.n_splits

    def split(self, X: TableLike, y: ArrayLike, groups: NDArray | None = None) -> Iterator[Split]:
        codes, patients = key_of(np.ravel(y)), self.patients if groups is None else groups
        if len(patients) != len(codes):
            raise InputError(
                "Some patients have several rows, and a cross-validation inside the model "
                "cannot be told which. Simplify the model, or keep one row for each patient."
            )
        yield from stratified_folds(codes, patients, self.n_splits, self.seed)


def _takes_groups(consumer: object, method: str) -> bool:
    return bool(get_routing_for_object(consumer).consumes(method, ["groups"]))


def _splits_patients(cv: object) -> bool:
    """Say whether `cv` makes folds without regard to groups."""
    if hasattr(cv, "get_n_splits"):
        return not _takes_groups(cv, "split")
    return cv is None or isinstance(cv, Real)


def _n_folds(cv: object) -> int:
    return int(cv) if isinstance(cv, Integral) else max(getattr(cv, "n_splits", 5), 2)
