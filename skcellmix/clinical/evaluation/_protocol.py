"""Repeated cross-validation of a cohort: its folds and their fits."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from ..._core._errors import InputError, RemarkWarning, holding_warnings, listing, warn
from ..._core._parameters import Seed, check_number
from ..._core._tables import Table
from ..._core._tasks import run_tasks
from ..cohort._cohort import Cohort
from ..cohort._columns import find_gaps
from ..cohort._folds import patients_per_class, stratified_folds
from ..cohort._patients import first_rows
from ._fitting import fit_clone
from ._predictions import ask, tabulate

T = TypeVar("T")

# On real cohorts, more repeats change the AUC only in its third decimal.
FOLDS, N_REPEATS = 10, 3


class Fold(NamedTuple):
    """One split of a cohort, with the means to fit and test models on it."""

    cohort: Cohort
    train: NDArray
    test: NDArray
    place: dict[str, int]
    """The fold count, and the numbers of the repeat and of the fold."""
    seed: int

    def fit(self, estimator: BaseEstimator, features: Table) -> BaseEstimator:
        """Fit a clone to the training rows of these features."""
        return fit_clone(estimator, features, self.cohort, self.train, self.seed)

    def answers(self, model: BaseEstimator, features: Table) -> dict[str, NDArray]:
        """Return what a fitted model says of the held-out rows."""
        # A rare category or an extreme value must land among the held-out rows at times.
        with holding_warnings():
            said = ask(model, features.take(self.test).plain(), self.cohort.event_label)
        place = {name: np.full(len(self.test), number) for name, number in self.place.items()}
        return {"row": self.test} | place | said


def cross_answers(
    estimator: BaseEstimator,
    cohort: Cohort,
    folds: int | Sequence[int],
    n_repeats: int,
    random_state: Seed,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Return the table of :func:`cross_predict` for a prepared cohort."""
    test = partial(_fit_and_answer, estimator)
    return tabulate(cohort, run_folds(test, cohort, folds, n_repeats, random_state, n_jobs))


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
    if len(names := telling_gaps(cohort).index):
        text = (
            f"Whether {listing(names)} is blank goes with the outcome, so the gaps predict, and "
            "perhaps not the values. If it went unrecorded because of the outcome, drop it."
        )
        warn(RemarkWarning(text))
    # Those who were lost before the horizon are shared out evenly too.
    strata = np.where(cohort.weights > 0, cohort.codes, len(cohort.classes))
    strata = strata if np.sum(cohort.weights == 0) >= max(counts) else cohort.codes
    rng = check_random_state(random_state)
    plan = [
        (*split, {"folds": count, "repeat": repeat, "fold": number}, rng.randint(2**31 - 1))
        for count in counts
        for repeat, seed in enumerate(rng.randint(2**31 - 1, size=n_repeats))
        for number, split in enumerate(stratified_folds(strata, cohort.patients, count, seed))
    ]
    tasks = [(function, get_config(), cohort, *fold) for fold in plan]
    return run_tasks(_run_fold, tasks, len(tasks), label="Folds", n_jobs=n_jobs)


def telling_gaps(cohort: Cohort) -> pd.Series:
    """Return the AUC of being blank, for the columns where that goes with the outcome."""
    rows = first_rows(cohort.patients)
    rows = rows[cohort.weights[rows] > 0]
    gaps, events = find_gaps(cohort.given.frame().iloc[rows]), cohort.events[rows]
    gaps = gaps.loc[:, gaps.any() & ~gaps.all()]
    if gaps.empty or events.all() or not events.any():
        return pd.Series(dtype=float)
    lead, shares = (gaps[events].mean() - gaps[~events].mean()).abs(), gaps.mean()
    z = lead / np.sqrt(shares * (1 - shares) / (len(rows) * events.var()))
    # A lead of 0.2 alone gives an AUC of 0.6. Chance gives such a z to 1 cohort in 100.
    return 0.5 + lead[(lead > 0.2) & (z > -ndtri(0.005 / gaps.shape[1]))] / 2


def _fit_and_answer(estimator: BaseEstimator, fold: Fold) -> dict[str, NDArray]:
    return fold.answers(fold.fit(estimator, fold.cohort.given), fold.cohort.given)


def _run_fold(function: Callable[[Fold], T], config: dict[str, Any], *fold: Any) -> T:
    with config_context(**config):
        return function(Fold(*fold))
