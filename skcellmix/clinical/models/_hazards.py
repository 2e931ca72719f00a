"""Risks by a horizon, from a hazard for each kind of event, on arrays.

Time is cut into intervals. In each, a patient's hazard is exp(the interval's intercept + a score),
as in Cox's model, and the patient counts for as long as they were followed. So loss to follow-up
may depend on the features, and one kind of event is a loss to the other's model. Nothing after the
horizon is used. Features whose effect changes before it get slopes of their own in each interval.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from ..cohort._censoring import COMPETING, EVENT, LOST, FollowUp, life_table
from ._laplace import Outcome
from ._surfaces import Surface, fit_line, fit_ridge

Fit: TypeAlias = Callable[[NDArray, Outcome, NDArray], Surface]

# Each has as many events. A few keep most of what their order says, and each costs an intercept.
N_INTERVALS = 4
# A logistic regression of events against this many moments without one for each unit of exposure
# is Poisson's regression, whose rate is that many times the odds.
MOMENTS = 20.0


class Hazard(NamedTuple):
    """The hazard of one kind of event."""

    lasting: Surface
    changes: list[Surface]
    """What is added to that in each interval, if any effect changes with time."""

    def log_odds(self, X: NDArray) -> NDArray:
        """Return patients × intervals × 1."""
        changes = np.hstack([change.scores(X) for change in self.changes]) if self.changes else 0
        return self.lasting.scores(X) + changes


class Hazards(NamedTuple):
    """The event's hazard, and that of any competing events."""

    causes: list[Hazard]
    lengths: NDArray
    """Of the intervals, in units of exposure."""
    event: int
    """Its position among the two classes."""

    @property
    def amplitude(self) -> float:
        """That of the event's hazard."""
        return self.causes[0].lasting.amplitude

    def risks(self, X: NDArray) -> NDArray:
        """Return each patient's chance of being in each class at the horizon.

        The event's is the sum, over the intervals, of being free so far and then having it.
        """
        odds = np.exp(np.dstack([cause.log_odds(X) for cause in self.causes]).clip(-50, 50))
        totals = MOMENTS * self.lengths * odds.sum(axis=2)
        leaving = np.exp(totals - totals.cumsum(axis=1)) * -np.expm1(-totals)
        risks = np.sum(leaving * odds[..., 0] / odds.sum(axis=2), axis=1).clip(0, 1)
        return np.c_[1 - risks, risks] if self.event else np.c_[risks, 1 - risks]

    def as_lines(self, X: NDArray, weights: NDArray) -> NDArray:
        """Do as `Surface.as_lines`, for the logistic regression that is nearest to these risks."""
        surfaces = [part for cause in self.causes for part in (cause.lasting, *cause.changes)]
        slopes = np.hstack([surface.slopes for surface in surfaces])
        return fit_line(X, self.risks(X), weights, slopes).as_lines(X, weights)


def fit_hazards(fit: Fit, X: NDArray, follow_up: FollowUp, weights: NDArray, event: int) -> Hazards:
    """Have `fit` learn each kind of event from the exposures."""
    ends, (exposures, last, lengths) = follow_up.ends_by_horizon, _intervals(follow_up, weights)
    causes = []
    for cause in (EVENT, COMPETING) if weights @ (ends == COMPETING) else (EVENT,):
        ended = (ends == cause)[:, None] & (last[:, None] == np.arange(len(lengths)))
        outcome = Outcome(np.dstack([ended, MOMENTS * exposures]) * weights[:, None, None])
        lasting = fit(X, outcome, weights)
        causes.append(Hazard(lasting, _fit_changes(X, outcome, lasting, weights)))
    return Hazards(causes, lengths, event)


def _intervals(follow_up: FollowUp, weights: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return each patient's exposure in each interval and last interval, and their lengths.

    The clock is the whole cohort's cumulative hazard, on which events come evenly. Those who have
    an event are exposed for half of that day, which keeps coarse times, such as years, right.
    """
    counted, ends = weights > 0, follow_up.ends_by_horizon
    steps, at_risk, ended = life_table(follow_up.times, ends, weights)
    leaving = ended[EVENT] + ended[COMPETING]
    ticks = leaving / (at_risk - leaving / 2).clip(1e-300)
    step = np.searchsorted(steps, follow_up.times)
    exits = ticks.cumsum()[step] - (ends != LOST) * ticks[step] / 2
    parts = np.array_split(np.unique(step[counted & (ends != LOST)]), N_INTERVALS)
    edges = np.r_[0, ticks.cumsum()[[part[-1] for part in parts if part.size]]]
    exposures = np.clip(exits[:, None] - edges[:-1], 0, np.diff(edges))
    return exposures, np.searchsorted(edges, exits) - 1, np.diff(edges)


def _fit_changes(X: NDArray, outcome: Outcome, lasting: Surface, weights: NDArray) -> list[Surface]:
    """Fit each interval anew to the features that go with what the lasting effects leave over."""
    scores, n = lasting.scores(X), outcome.counts.shape[1]
    intervals = [Outcome(outcome.counts[:, [t]], scores[:, [t]]) for t in range(n)]
    strengths = np.sum([interval.leftovers(X) for interval in intervals], axis=0)
    changing = strengths > chdtri(max(n - 1, 1), 0.05 / X.shape[1])
    return [fit_ridge(X, part, weights, changing) for part in intervals] if changing.any() else []
