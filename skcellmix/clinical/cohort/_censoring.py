"""Follow-up that was cut short, and how those who stayed stand in for the lost, on arrays.

A new drug or a late centre has shorter follow-up, so one curve of loss will not serve all. The
patients are parted into *strata* by the features that go with being lost, and each stratum has
its own Kaplan-Meier curve. Loss must then be unrelated to risk only among like patients.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

# How follow-up ends. A competing event rules the event out, and a loss does not.
LOST, EVENT, COMPETING = 0, 1, 2
# With fewer on either side of the horizon, a few patients would stand in for all the others.
FEWEST_AT_HORIZON = 10
# A stratum may lack a stand-in for this share of its patients. And one patient may stand in for
# ten others, or for this share of a larger cohort, beyond which the scores would be that one's.
MOST_UNKNOWN, MOST_FOR_ONE = 0.1, 0.05
# The cuts of one measurement are alike, and count as this many tests at most.
MOST_TESTS = 10
# So that there are 64 strata at most.
MOST_CUTS = 6


class FollowUp(NamedTuple):
    """How long each patient was followed, and the time by which the risk is wanted."""

    times: NDArray
    ends: NDArray
    """How it ended, before the horizon or after it: `LOST`, `EVENT` or `COMPETING`."""
    horizon: float
    strata: NDArray

    @classmethod
    def of(cls, times: NDArray, ends: NDArray, horizon: float) -> Self:
        """Put all patients in one stratum."""
        return cls(times, ends.astype(int), float(horizon), np.zeros(len(times), dtype=int))

    @property
    def ends_by_horizon(self) -> NDArray:
        """As `ends`, if all follow-up had stopped at the horizon."""
        return np.where(self.times <= self.horizon, self.ends, LOST)

    @property
    def events(self) -> NDArray:
        """Whether the event was seen by the horizon."""
        return self.ends_by_horizon == EVENT

    @property
    def reached(self) -> NDArray:
        """Whether the patient was followed to the horizon with no event of any kind."""
        return (self.ends_by_horizon == LOST) & (self.times >= self.horizon)

    @property
    def known(self) -> NDArray:
        """Whether it is known what befell the patient by the horizon."""
        return (self.ends != LOST) | (self.times >= self.horizon)

    def take(self, rows: NDArray) -> Self:
        """Return the follow-up of these rows."""
        return self._replace(times=self.times[rows], ends=self.ends[rows], strata=self.strata[rows])

    def followed(self, times: NDArray) -> NDArray:
        """Return the chance of not being lost before each time, or before the horizon.

        On one day, events come before losses.
        """
        steps, at_risk, ended = life_table(self.times, self.ends)
        exposed = at_risk - ended[EVENT] - ended[COMPETING]
        chances = np.r_[1, np.cumprod(1 - ended[LOST] / np.maximum(exposed, 1))]
        return chances[np.searchsorted(steps, np.minimum(times, self.horizon))]

    def weights(self) -> NDArray:
        """Return one over the chance of being followed as long as was needed, or 0 for the lost."""
        return self.known / self.followed(self.times)

    def falls_short(self, n_cohort: float = np.inf) -> bool:
        """Say whether too few were followed to the horizon to stand in for those who were lost."""
        weights = self.weights()
        if self.reached.any():
            return bool(weights.max() > max(FEWEST_AT_HORIZON, MOST_FOR_ONE * n_cohort))
        # If the last one left had the event, that tells no more of the others than a loss does.
        unknown = len(weights) - weights.sum() + max(weights.max() - 1, 0)
        return bool(unknown > MOST_UNKNOWN * len(weights))

    def by_stratum(self) -> Iterator[tuple[NDArray, Self]]:
        """Yield the rows and the follow-up of each stratum."""
        for stratum in np.unique(self.strata):
            rows = np.flatnonzero(self.strata == stratum)
            yield rows, self.take(rows)


def censoring_weights(follow_up: FollowUp) -> NDArray:
    """Weigh the patients whose state is known, so that they stand in for the lost of their stratum.

    A stratum's weighted share of events is then the Aalen-Johansen risk, which without competing
    events is Kaplan and Meier's. Where no one can stand in, the whole stratum gets 0.
    """
    weights = np.zeros(len(follow_up.times))
    for rows, stratum in follow_up.by_stratum():
        if len(rows) == len(weights) or not stratum.falls_short(len(weights)):
            weights[rows] = (own := stratum.weights()) / own.mean()
    return weights


def incidence(cohort: FollowUp, rows: NDArray) -> tuple[NDArray, NDArray]:
    """Return these rows' distinct times, and the share who have had the event just after each.

    This is Aalen and Johansen's curve, with the strata weighed as if none had lost anyone.
    """
    steps = np.unique(cohort.times[rows])
    at_risk, ended = np.zeros(len(steps)), np.zeros((3, len(steps)))
    for members, stratum in cohort.by_stratum():
        own = cohort.take(np.intersect1d(members, rows))
        _, present, leaving = life_table(own.times, own.ends, steps=steps)
        chances = stratum.followed(steps).clip(1e-300)
        at_risk, ended = at_risk + present / chances, ended + leaving / chances
    free = np.cumprod(1 - (ended[EVENT] + ended[COMPETING]) / at_risk)
    return steps, np.cumsum(np.r_[1, free[:-1]] * ended[EVENT] / at_risk)


def life_table(
    times: NDArray, ends: NDArray, weights: NDArray | None = None, steps: NDArray | None = None
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the distinct times, the patients at risk at each, and by each end those who leave."""
    steps = np.unique(times) if steps is None else steps
    cells = ends * len(steps) + np.searchsorted(steps, times)
    ended = np.bincount(cells, weights, 3 * len(steps)).reshape(3, -1)
    return steps, ended.sum(axis=0)[::-1].cumsum()[::-1], ended


def expected_events(times: NDArray, events: NDArray, weights: NDArray) -> NDArray:
    """Return the hazard that each patient went through, if all share one (Nelson and Aalen's)."""
    steps, at_risk, ended = life_table(times, 1 * events, weights)
    return np.cumsum(ended[EVENT] / at_risk)[np.searchsorted(steps, times)]


class Cut(NamedTuple):
    """One side of a value in a column."""

    column: int
    value: float
    is_above: bool


def find_strata(
    X: NDArray, follow_up: FollowUp, weights: NDArray, cuts: tuple[Cut, ...] = ()
) -> Iterator[tuple[NDArray, tuple[Cut, ...]]]:
    """Part the patients where that most clearly parts the losses, and so on within each part.

    Yield each stratum's rows, and the cuts that lead to it. `X` has −inf for its gaps.
    """
    is_last = len(cuts) == MOST_CUTS or (cuts and follow_up.falls_short())
    if is_last or not (cut := _clearest_cut(X, follow_up, weights)):
        yield np.arange(len(X)), cuts
        return
    for side in (cut, cut._replace(is_above=True)):
        rows = np.flatnonzero((X[:, cut.column] > cut.value) == side.is_above)
        for inner, path in find_strata(X[rows], follow_up.take(rows), weights[rows], (*cuts, side)):
            yield rows[inner], path


def _clearest_cut(X: NDArray, follow_up: FollowUp, weights: NDArray) -> Cut | None:
    """Find the cut with the largest log-rank statistic, unless chance gives that to 1 in 20."""
    lost = ~follow_up.known
    if not lost.any():
        return None
    expected, order = expected_events(follow_up.times, lost, weights), np.argsort(X, axis=0)
    # This blend takes the skew out of a small count's statistic.
    parts = weights * np.array([lost - expected, (lost + 2 * expected) / 3, np.ones(len(X))])
    excess, variance, size = (part[order].cumsum(axis=0)[:-1] for part in parts)
    X = np.take_along_axis(X, order, axis=0)
    allowed = (X[1:] > X[:-1]) & (np.minimum(size, weights.sum() - size) > FEWEST_AT_HORIZON - 0.5)
    if not allowed.any():
        return None
    z = allowed * np.abs(excess) / np.sqrt((variance - variance**2 / parts[1].sum()).clip(1e-9))
    n_tests = allowed.sum(axis=0).clip(max=MOST_TESTS).sum()
    row, column = np.unravel_index(z.argmax(), z.shape)
    return (
        Cut(int(column), X.item(row, column), False) if z.max() > -ndtri(0.025 / n_tests) else None
    )
