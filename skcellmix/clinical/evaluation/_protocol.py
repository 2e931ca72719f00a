"""Repeated cross-validation of a cohort: its folds and their fits."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state

from ..._core._errors import InputError, holding_warnings, listing
from ..._core._parameters import Seed, check_number
from ..._core._tables import TableLike
from ..._core._tasks import run_tasks
from ..cohort._cohort import Cohort
from ..cohort._folds import fit_by_patient, patients_per_class, stratified_folds
from ._predictions import ask

T = TypeVar("T")


class Fold(NamedTuple):
    """One split of a cohort, with the means to fit and test models on it."""

    cohort: Cohort
    train: NDArray
    test: NDArray
    place: dict[str, int]
    """The fold count, and the numbers of the repeat and of the fold."""
    seed: int

    def features(self) -> tuple[TableLike, TableLike]:
        """Return the training rows and the held-out rows."""
        return self.cohort.table.take(self.train).plain(), self.cohort.table.take(self.test).plain()

    def fit(self, estimator: BaseEstimator, X: TableLike) -> BaseEstimator:
        """Fit a clone to the training rows' features."""
        groups = None if self.cohort.groups is None else self.cohort.groups[self.train]
        return fit_clone(estimator, X, self.cohort.y[self.train], groups, self.seed)

    def answers(self, model: BaseEstimator, X: TableLike) -> dict[str, NDArray]:
        """Return what a fitted model says of the held-out rows' features."""
        # A rare category or an extreme value must land among the held-out rows at times.
        with holding_warnings():
            said = ask(model, X, self.cohort.classes, self.cohort.event)
        place = {name: np.full(len(self.test), number) for name, number in self.place.items()}
        return {"row": self.test} | place | said


def fit_clone(
    estimator: BaseEstimator, X: TableLike, y: NDArray, groups: NDArray | None, seed: int
) -> BaseEstimator:
    """Fit a clone, seeding every step that has no seed, and keeping patients whole."""
    model = clone(estimator)
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return fit_by_patient(model.set_params(**dict.fromkeys(unseeded, seed)), X, y, groups, seed)


def run_folds(
    function: Callable[[Fold], T],
    cohort: Cohort,
    folds: int | Sequence[int],
    n_repeats: int,
    random_state: Seed,
    n_jobs: int | None,
) -> Iterator[T]:
    """Yield ``function(fold)`` for every fold of every repeat of every fold count."""
    counts = list(dict.fromkeys(np.ravel(folds).tolist()))
    for count in counts or [folds]:
        check_number("folds", count, 2, integer=True)
    check_number("n_repeats", n_repeats, 1, 10_000, integer=True)
    sizes = patients_per_class(cohort.codes, cohort.patients)
    if sizes.min() < max(counts):
        raise InputError(
            f"Class {listing([cohort.classes[sizes.argmin()]])} has {sizes.min()} patients, too "
            f"few for {max(counts)} folds. Use fewer folds, or merge classes.",
            "folds",
        )
    rng = check_random_state(random_state)
    plan = [
        (*split, {"folds": count, "repeat": repeat, "fold": number}, rng.randint(2**31 - 1))
        for count in counts
        for repeat, seed in enumerate(rng.randint(2**31 - 1, size=n_repeats))
        for number, split in enumerate(stratified_folds(cohort.codes, cohort.patients, count, seed))
    ]
    tasks = [(function, get_config(), cohort, *fold) for fold in plan]
    return run_tasks(_run_fold, tasks, len(tasks), label="Folds", n_jobs=n_jobs)


def _run_fold(function: Callable[[Fold], T], config: dict[str, Any], *fold: Any) -> T:
    with config_context(**config):
        return function(Fold(*fold))
