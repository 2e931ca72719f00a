"""Allow for patients who were not followed to the end, on arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class FollowUp(NamedTuple):
    """How long each patient was followed, and the time by which the risk is wanted."""

    times: NDArray
    events: NDArray
    """Whether follow-up ended in the event, before the horizon or after it."""
    horizon: float

    def take(self, rows: NDArray) -> "FollowUp":
        """Return the follow-up of these rows."""
        return FollowUp(self.times[rows], self.events[rows], self.horizon)


def kaplan_meier(times: NDArray, events: NDArray) -> tuple[NDArray, NDArray]:
    """Return the distinct times, and the share still without the event just after each."""
    steps, at_risk, ended, _ = _life_table(times, events)
    return steps, np.cumprod(1 - ended / at_risk)


def censoring_weights(times: NDArray, events: NDArray, horizon: float) -> NDArray:
    """Weigh each patient by one over the chance of being followed for as long as was needed.

    Those who were lost before the horizon get 0, and the others stand in for them. The
    weighted share of events by the horizon is then the Kaplan-Meier risk.
    """
    steps, at_risk, ended, lost = _life_table(times, events)
    # On one day, events come before losses.
    followed = np.r_[1, np.cumprod(1 - lost / np.maximum(at_risk - ended, 1))]
    chances = followed[np.searchsorted(steps, np.minimum(times, horizon))]
    return (events | (times >= horizon)) / chances


def _life_table(times: NDArray, events: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return the distinct times, and at each the patients at risk, the events and the losses."""
    steps, step, leaving = np.unique(times, return_inverse=True, return_counts=True)
    ended = np.bincount(step, events)
    return steps, leaving[::-1].cumsum()[::-1], ended, leaving - ended
