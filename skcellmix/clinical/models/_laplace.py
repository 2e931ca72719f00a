"""Bayesian logistic regression by Laplace's approximation, on arrays.

Time is cut into intervals, and a patient who enters interval k has the event in it with
log-odds aₖ + Φβ. A yes-or-no outcome has one interval, which is plain logistic regression.
The columns of Φ have a total variance of 1 and β is normal with SD s, so the *amplitude* s
is how far the patients' log-odds are expected to spread. Its *evidence* is the chance of
the outcomes, averaged over β, and needs no held-out patients.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit, logit, logsumexp, softmax

# From risks that hardly differ to classes that hardly overlap.
AMPLITUDES = 2.0 ** np.arange(-3, 4.5, 0.5)
# The prior falls by a factor of e with each step this large, since a cohort whose classes
# happen not to overlap would otherwise favour risks of 0 and 1.
AMPLITUDE_SCALE = 2.0
# Larger amplitudes are not tried once the log evidence has fallen this far from its best.
NEGLIGIBLE = 6.0
# Keeps the intercept of an interval without events finite, and moves no other.
INTERCEPT_PRECISION = 1e-3
# Intervals with equal numbers of events, up to the horizon and after it. A few keep most of
# what the order of the events says, and each costs an intercept.
INTERVALS_BEFORE, INTERVALS_AFTER = 4, 2
MAX_STEPS, TOLERANCE = 50, 1e-2


class Outcome(NamedTuple):
    """Patients × intervals: who had the event, and how much each patient counts there."""

    events: NDArray
    exposure: NDArray
    n_before: int = 1
    """The intervals up to the horizon."""

    @classmethod
    def from_times(cls, times: NDArray, events: NDArray, horizon: float, weights: NDArray) -> Self:
        """Cut follow-up into intervals. A patient lost within one counts for part of it."""
        early, late = (np.unique(times[events & s]) for s in (times <= horizon, times > horizon))
        cuts = [part[-1] for part in np.array_split(early, INTERVALS_BEFORE) if part.size][:-1]
        later = [part[-1] for part in np.array_split(late, INTERVALS_AFTER) if part.size]
        ends = np.array([*cuts, horizon, *later])
        starts = np.r_[0, ends[:-1]]
        ended = events[:, None] & (np.searchsorted(ends, times)[:, None] == np.arange(len(ends)))
        followed = np.clip((times[:, None] - starts) / np.maximum(ends - starts, 1e-300), 0, 1)
        followed[times[:, None] >= ends] = 1
        return cls(ended, np.where(ended, 1, followed) * weights[:, None], len(cuts) + 1)

    @property
    def rates(self) -> NDArray:
        """The share of events in each interval."""
        shares = np.sum(self.exposure * self.events, axis=0) / self.exposure.sum(axis=0).clip(1e-12)
        return np.clip(shares, 1e-9, 1 - 1e-9)

    def take(self, rows: NDArray) -> "Outcome":
        """Return the outcome of these rows."""
        return Outcome(self.events[rows], self.exposure[rows], self.n_before)

    def log_likelihood(self, log_odds: NDArray) -> float:
        """Return the log of the chance of these events."""
        return float(np.sum(self.exposure * (self.events * log_odds - np.logaddexp(0, log_odds))))

    def associations(self, X: NDArray) -> NDArray:
        """Return the squared z of each standardised column, taken alone."""
        rates = self.rates
        excess = np.sum(self.exposure * (self.events - rates), axis=1)
        return (excess @ X) ** 2 / np.sum(self.exposure * rates * (1 - rates))


class Mode(NamedTuple):
    """The most probable intercepts and β for one amplitude, and its log evidence."""

    amplitude: float
    intercepts: NDArray
    beta: NDArray
    evidence: float


def find_mode(basis: NDArray, outcome: Outcome, amplitude: float, start: Mode | None) -> Mode:
    """Climb the posterior by Newton's method."""
    k, m = outcome.events.shape[1], basis.shape[1]
    precision = np.r_[np.full(k, INTERCEPT_PRECISION), np.full(m, amplitude**-2)]

    def posterior(theta: NDArray) -> float:
        log_odds = theta[:k] + (basis @ theta[k:])[:, None]
        return outcome.log_likelihood(log_odds) - precision @ theta**2 / 2

    theta = np.r_[logit(outcome.rates), np.zeros(m)] if start is None else np.r_[start[1:3]]
    for _ in range(MAX_STEPS):
        risks = expit(theta[:k] + (basis @ theta[k:])[:, None])
        excess = outcome.exposure * (outcome.events - risks)
        variance = outcome.exposure * risks * (1 - risks)
        gradient = np.r_[excess.sum(axis=0), excess.sum(axis=1) @ basis] - precision * theta
        scaled = basis * np.sqrt(variance.sum(axis=1, keepdims=True))
        # Only the upper triangle is read.
        hessian = np.diag(precision + np.r_[variance.sum(axis=0), np.zeros(m)])
        hessian[:k, k:] = variance.T @ basis
        hessian[k:, k:] += scaled.T @ scaled
        factor = cho_factor(hessian, overwrite_a=True, check_finite=False)
        step, height = cho_solve(factor, gradient, check_finite=False), posterior(theta)
        gain = gradient @ step
        while gradient @ step > TOLERANCE and posterior(theta + step) < height:
            step /= 2
        theta = theta + step
        if gain < TOLERANCE:
            break
    evidence = posterior(theta) - np.log(np.diag(factor[0])).sum() - m * np.log(amplitude)
    return Mode(amplitude, theta[:k], theta[k:], evidence - amplitude / AMPLITUDE_SCALE)


def find_modes(basis: NDArray, outcome: Outcome, negligible: float = NEGLIGIBLE) -> list[Mode]:
    """Fit rising amplitudes, each from the last, until their evidence is negligible."""
    modes: list[Mode] = []
    for amplitude in AMPLITUDES:
        modes.append(find_mode(basis, outcome, amplitude, modes[-1] if modes else None))
        if modes[-1].evidence < max(mode.evidence for mode in modes) - negligible:
            break
    return modes


def average(modes: list[Mode]) -> Mode:
    """Average over the amplitudes by their evidence, and add that up."""
    amplitudes, intercepts, betas, evidence = map(np.array, zip(*modes, strict=True))
    shares = softmax(evidence)
    amplitude = np.exp(shares @ np.log(amplitudes))
    return Mode(amplitude, shares @ intercepts, shares @ betas, logsumexp(evidence))
