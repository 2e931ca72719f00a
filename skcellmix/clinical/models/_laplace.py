"""Bayesian logistic regression by Laplace's approximation, on arrays.

A patient falls in each class with the softmax of (aₜ + Φβ)·C, where the rows of C contrast the
classes. Each interval t of follow-up has its own intercepts, and a plain logistic regression has
one. The columns of Φ have a total variance of 1 and β is normal with SD s, so the *amplitude* s
is how far patients' log-odds are expected to spread.
Its *evidence* is the chance of the outcomes, averaged over β, and needs no held-out patients.
"""

from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, helmert
from scipy.special import logsumexp, softmax

# From risks that hardly differ to classes that hardly overlap.
AMPLITUDES = 2.0 ** np.arange(-3, 4.5, 0.5)
# The prior falls by a factor of e with each step this large, since a cohort whose classes
# happen not to overlap would otherwise favour risks of 0 and 1.
AMPLITUDE_SCALE = 2.0
# Larger amplitudes are not tried once the log evidence has fallen this far from its best.
NEGLIGIBLE = 6.0
# Keeps the intercept of an interval without events finite, and moves no other.
INTERCEPT_PRECISION = 1e-3
MAX_STEPS, TOLERANCE = 50, 1e-2


@cache
def contrasts(n_classes: int) -> NDArray:
    """Return C, scaled so that the log-odds between any two classes have the amplitude."""
    return helmert(n_classes) / np.sqrt(2)


class Outcome(NamedTuple):
    """Patients × intervals × classes: how much each patient counts for ending there."""

    counts: NDArray
    offsets: NDArray | float = 0.0
    """The scores that are known already, by patient, interval and contrast."""

    @property
    def rates(self) -> NDArray:
        """The share of each class in each interval."""
        totals = self.counts.sum(axis=0) + 1e-9
        return totals / totals.sum(axis=1, keepdims=True)

    def slopes(self, risks: NDArray) -> tuple[NDArray, NDArray]:
        """Return the log-likelihood's gradient and curvature in each patient and interval."""
        turn, exposure = contrasts(risks.shape[-1]).T, np.einsum("ptc->pt", self.counts)[..., None]
        means = np.tensordot(risks, turn, 1)
        squares = np.tensordot(risks, turn[:, None] * turn[..., None], 1)
        spread = squares - means[..., None] * means[..., None, :]
        return np.tensordot(self.counts, turn, 1) - exposure * means, exposure[..., None] * spread

    def associations(self, X: NDArray) -> NDArray:
        """Return the squared z of each standardised column alone, averaged over the contrasts."""
        excess, curvature = self.slopes(self.rates)
        scores = excess.sum(axis=1).T @ X
        return np.mean(scores * np.linalg.solve(curvature.sum(axis=(0, 1)), scores), axis=0)

    def leftovers(self, X: NDArray) -> NDArray:
        """Return each column's squared z beyond the offsets, for two classes and one interval."""
        excess, curvature = map(np.ravel, self.slopes(np.exp(log_risks(np.asarray(self.offsets)))))
        # With the events' own count in the variance, one event in a rare group is no surprise.
        variances = curvature + excess / 3
        centred = X - variances @ X / variances.sum()
        return (excess @ centred) ** 2 / (variances @ centred**2).clip(1e-9)


class Mode(NamedTuple):
    """The most probable intercepts and β for one amplitude, and its log evidence."""

    amplitude: float
    intercepts: NDArray
    beta: NDArray
    evidence: float


def log_risks(scores: NDArray) -> NDArray:
    """Return the log of each class's chance, from a score for each contrast."""
    # NumPy sums over a short first axis many times as fast as over a short last one.
    logs = contrasts(scores.shape[-1] + 1).T.dot(scores.reshape(-1, scores.shape[-1]).T)
    logs -= logs.max(axis=0)
    logs -= np.log(np.exp(logs).sum(axis=0))
    return logs.T.reshape(*scores.shape[:-1], -1)


def find_mode(basis: NDArray, outcome: Outcome, amplitude: float, start: Mode | None) -> Mode:
    """Climb the posterior by Newton's method."""
    (_, k, n_classes), m = outcome.counts.shape, basis.shape[1]
    precision = np.r_[np.full(k, INTERCEPT_PRECISION), np.full(m, amplitude**-2)][:, None]

    def posterior(theta: NDArray) -> tuple[float, NDArray]:
        logs = log_risks(outcome.offsets + theta[:k] + (basis @ theta[k:])[:, None])
        return np.sum(outcome.counts * logs) - np.sum(precision * theta**2) / 2, np.exp(logs)

    levels = 2 * np.log(outcome.rates) @ contrasts(n_classes).T
    flat = levels * np.isscalar(outcome.offsets), np.zeros((m, n_classes - 1))
    theta = np.vstack(flat if start is None else (start.intercepts, start.beta))
    height, risks = posterior(theta)
    for _ in range(MAX_STEPS):
        excess, curvature = outcome.slopes(risks)
        gradient = np.vstack([excess.sum(axis=0), basis.T @ excess.sum(axis=1)]) - precision * theta
        factor = cho_factor(_hessian(basis, curvature, precision), check_finite=False)
        step = cho_solve(factor, gradient.T.ravel(), check_finite=False).reshape(-1, k + m).T
        gain = np.sum(gradient * step)
        while (new := posterior(theta + step))[0] < height and np.sum(gradient * step) > TOLERANCE:
            step /= 2
        theta, (height, risks) = theta + step, new
        if gain < TOLERANCE:
            break
    occam = np.log(np.diag(factor[0])).sum() + theta[k:].size * np.log(amplitude)
    return Mode(amplitude, theta[:k], theta[k:], height - occam - amplitude / AMPLITUDE_SCALE)


def find_modes(basis: NDArray, outcome: Outcome) -> list[Mode]:
    """Fit rising amplitudes, each from the last, until their evidence is negligible."""
    modes: list[Mode] = []
    for amplitude in AMPLITUDES:
        modes.append(find_mode(basis, outcome, amplitude, modes[-1] if modes else None))
        if modes[-1].evidence < max(mode.evidence for mode in modes) - NEGLIGIBLE:
            break
    return modes


def average(modes: list[Mode]) -> Mode:
    """Average over the amplitudes by their evidence, and add that up."""
    amplitudes, intercepts, betas, evidence = map(np.array, zip(*modes, strict=True))
    shares = softmax(evidence)
    amplitude = np.exp(shares @ np.log(amplitudes))
    intercepts, beta = (np.tensordot(shares, values, 1) for values in (intercepts, betas))
    return Mode(amplitude, intercepts, beta, logsumexp(evidence))


def _hessian(basis: NDArray, curvature: NDArray, precision: NDArray) -> NDArray:
    """Return its upper triangle, in a block for each two contrasts."""
    (_, k, d, _), size = curvature.shape, len(precision)
    hessian = np.diag(np.tile(precision[:, 0], d)).reshape(d, size, d, size)
    for a, b in combinations_with_replacement(range(d), 2):
        block, weights = hessian[a, :, b], curvature[..., a, b]
        block[:k, :k] += np.diag(weights.sum(axis=0))
        block[:k, k:] = weights.T @ basis
        block[k:, :k] = block[:k, k:].T
        totals = weights.sum(axis=1, keepdims=True)
        # A matrix times itself takes half the time.
        left = basis * (np.sqrt(np.abs(totals)) if a == b else totals)
        block[k:, k:] += left.T @ (left if a == b else basis)
    return hessian.reshape(d * size, -1)
