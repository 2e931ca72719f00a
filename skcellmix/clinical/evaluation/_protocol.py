"""Repeated cross-validation of a cohort: its folds and their fits."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Number
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from ..._core._columns import is_asked
from ..._core._errors import InputError, holding_warnings, listing, warn
from ..._core._parameters import Seed, check_number
from ..._core._tables import Table
from ..._core._tasks import run_tasks
from ..cohort._cohort import Cohort
from ..cohort._folds import Split, Splitter, given_folds, patients_per_class, stratified_folds
from ..cohort._patients import first_rows
from ..cohort._schema import as_known_patients
from ._fitting import fit_clone
from ._predictions import ask

T = TypeVar("T")
Folds: TypeAlias = str | Splitter | Sequence[int]

# On real cohorts, more repeats change the AUC only in its third decimal.
FOLDS, N_REPEATS = 10, 3


class Fold(NamedTuple):
    """One split of a cohort, with the means to fit and test models on it."""

    cohort: Cohort
    train: NDArray
    test: NDArray
    place: dict[str, int]
    """The fold count, and the numbers of the repeat and of the fold."""
    seed: int | None

    def fit(self, estimator: BaseEstimator, features: Table) -> BaseEstimator:
        """Fit a clone to the training rows of these features."""
        return fit_clone(estimator, features, self.cohort, self.train, self.seed)

    def answers(self, model: BaseEstimator, features: Table) -> dict[str, NDArray]:
        """Return what a fitted model says of the held-out rows."""
        # A rare category or an extreme value must land among the held-out rows at times.
        with holding_warnings(), as_known_patients():
            said = ask(model, features.take(self.test).plain(), self.cohort.schema.event)
        place = {name: np.full(len(self.test), number) for name, number in self.place.items()}
        return {"row": self.test} | place | said


def run_folds(
    function: Callable[[Fold], T],
    cohort: Cohort,
    folds: Folds,
    n_repeats: int,
    random_state: Seed,
    n_jobs: int | None,
) -> Iterator[T]:
    """Yield ``function(fold)`` for every fold of every repeat of every fold count."""
    check_number("n_repeats", n_repeats, 1, 10_000, integer=True)
    rng = check_random_state(random_state)
    given = not are_counts(folds)
    splits = _given(cohort, folds) if given else _shuffled(cohort, folds, n_repeats, rng)
    draw = (lambda: None) if random_state is None else partial(rng.randint, 2**31 - 1)
    tasks = [(function, get_config(), cohort, *split, draw()) for split in splits]
    if len(names := telling_gaps(cohort).index):
        warn(
            f"Whether {listing(names)} is blank goes with the outcome, so the gaps predict, and "
            "perhaps not the values. If it went unrecorded because of the outcome, give "
            f"`drop={names.tolist()!r}`."
        )
    return run_tasks(_run_fold, tasks, "Folds", n_jobs)


def are_counts(folds: Any) -> bool:
    """Tell numbers of folds from a splitter, or from splits."""
    items = folds if isinstance(folds, list | tuple | range | np.ndarray) else [folds]
    return all(isinstance(item, Number | str | None) for item in items)


def _shuffled(
    cohort: Cohort, folds: Any, n_repeats: int, rng: np.random.RandomState
) -> Iterator[tuple[NDArray, NDArray, dict[str, int]]]:
    sizes = patients_per_class(cohort.codes, cohort.patients)
    counts = np.clip([sizes.min()], 2, FOLDS) if is_asked(folds) else np.ravel(folds)
    counts = list(dict.fromkeys(counts.tolist()))
    for count in counts or [folds]:
        check_number("folds", count, 2, integer=True, also=("auto",))
    if sizes.min() < max(counts):
        fewer = f"Give `folds={sizes.min()}`, or merge" if sizes.min() > 1 else "Merge"
        raise InputError(
            f"Class {listing([cohort.classes[sizes.argmin()]])} has {sizes.min()} patients, too "
            f"few for {max(counts)} folds. {fewer} classes.",
            "folds",
        )
    # Those who were lost before the horizon are shared out evenly too.
    strata = np.where(cohort.weights > 0, cohort.codes, len(cohort.classes))
    strata = strata if np.sum(cohort.weights == 0) >= max(counts) else cohort.codes
    for count in counts:
        for repeat, seed in enumerate(rng.randint(2**31 - 1, size=n_repeats)):
            for number, split in enumerate(stratified_folds(strata, cohort.patients, count, seed)):
                yield *split, {"folds": count, "repeat": repeat, "fold": number}


def _given(cohort: Cohort, folds: Any) -> Iterator[tuple[NDArray, NDArray, dict[str, int]]]:
    """Yield the user's splits. A new repeat begins where a row is held out again."""
    if not hasattr(folds, "split"):
        # They count the rows of the user's table, of which some may have had no outcome.
        places, given = pd.Index(cohort.rows), np.arange(len(cohort.y) + cohort.n_blank)
        found = ([places.get_indexer(given[side]) for side in split] for split in folds)
        folds = [(train[train >= 0], test[test >= 0]) for train, test in found]
    splits: list[Split] = given_folds(folds, cohort.y, cohort.names, "folds")
    if not any(0 < cohort.events[test].sum() < len(test) for _, test in splits):
        text = "No split holds out both outcomes, and the AUC compares them within a split"
        warn(f"{text}, so it is NaN. Give a number of folds, such as `folds=10`.")
    repeat, held_out = 0, np.zeros(len(cohort.y), dtype=bool)
    for number, (train, test) in enumerate(splits):
        if np.isin(test, train).any() or not (train.size and test.size):
            text = f"Split {number} has a row on both sides, or none on one side."
            raise InputError(f"{text} Give the positions of two separate sets of rows.", "folds")
        if held_out[test].any():
            repeat, held_out[:] = repeat + 1, False
        held_out[test] = True
        yield train, test, {"folds": len(splits), "repeat": repeat, "fold": number}


def telling_gaps(cohort: Cohort) -> pd.Series:
    """Return the AUC of being blank, for the columns where that goes with the outcome."""
    rows = first_rows(cohort.patients)
    rows = rows[cohort.weights[rows] > 0]
    gaps, events = cohort.features.iloc[rows].isna(), cohort.events[rows]
    gaps = gaps.loc[:, gaps.any() & ~gaps.all()]
    if gaps.empty or events.all() or not events.any():
        return pd.Series(dtype=float)
    sides = [(gaps[side], cohort.weights[rows][side]) for side in (events, ~events)]
    first, second = (side.T @ weights / weights.sum() for side, weights in sides)
    lead, shares = (first - second).abs(), gaps.mean()
    z = lead / np.sqrt(shares * (1 - shares) * sum(w @ w / w.sum() ** 2 for _, w in sides))
    # A lead of 0.2 alone gives an AUC of 0.6. Chance gives such a z to 1 cohort in 100.
    return 0.5 + lead[(lead > 0.2) & (z > -ndtri(0.005 / gaps.shape[1]))] / 2


def _run_fold(function: Callable[[Fold], T], config: dict[str, Any], *fold: Any) -> T:
    with config_context(**config):
        return function(Fold(*fold))
