"""Risks as a function of the features, on arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, softmax

from ._laplace import Outcome, average, contrasts, find_mode, find_modes, log_risks

# In the model of a few strong features, the share of the variance that all others keep.
SHARE_OF_THE_REST = 0.2


class Part(NamedTuple):
    """A sum of the features, or with `landmarks`, of Gaussian bumps around those."""

    coefficients: NDArray
    scales: NDArray
    landmarks: NDArray | None = None

    def __call__(self, X: NDArray) -> NDArray:
        X = X * self.scales
        return (X if self.landmarks is None else _kernel(X, self.landmarks)) @ self.coefficients


class Surface(NamedTuple):
    """The intercepts of each interval, and the parts that are added to them."""

    intercepts: NDArray
    parts: list[Part]
    amplitude: float

    @property
    def slopes(self) -> NDArray:
        """Without landmarks, what each feature adds to each contrast."""
        return np.sum([part.coefficients * part.scales[:, None] for part in self.parts], axis=0)

    def scores(self, X: NDArray) -> NDArray:
        """Return patients × intervals × contrasts."""
        return self.intercepts + np.sum([part(X) for part in self.parts], axis=0)[:, None]

    def risks(self, X: NDArray) -> NDArray:
        """Return each patient's chance of being in each class."""
        return np.exp(log_risks(self.scores(X)[:, 0]))

    def as_lines(self, X: NDArray, weights: NDArray) -> NDArray:
        """Return the intercept and the slopes of each class's score, on the training patients."""
        return np.vstack([self.intercepts, self.slopes]) @ contrasts(self.slopes.shape[1] + 1)


def linear(X: NDArray, scales: NDArray) -> Part:
    """Expand into the features themselves, turned so that there are no more than patients."""
    return Part(np.linalg.qr((X * scales).T)[0], scales)


def gaussian(X: NDArray, scales: NDArray, landmarks: NDArray) -> Part:
    """Expand into columns whose products are a Gaussian kernel (Nyström's method).

    Its σ is the root mean square distance between patients, so it bends, but gently.
    """
    scales = scales / np.sqrt(2 * scales @ scales)
    points = X[landmarks] * scales
    values, vectors = np.linalg.eigh(_kernel(points, points))
    kept = values > 1e-5 * values[-1]
    return Part(vectors[:, kept] / np.sqrt(values[kept]), scales, points)


class Basis:
    """The columns of an expansion on the training patients, centred, with a total variance of 1."""

    def __init__(self, part: Part, X: NDArray, weights: NDArray) -> None:
        columns = part(X)
        means = np.average(columns, axis=0, weights=weights)
        spread = np.sqrt(np.average((columns - means) ** 2, axis=0, weights=weights).sum())
        spread = spread if spread > 1e-9 else np.inf
        self.columns, self.means = (columns - means) / spread, means / spread
        self.part = part._replace(coefficients=part.coefficients / spread)


def fit_ridge(
    X: NDArray, outcome: Outcome, weights: NDArray, used: NDArray | bool = True
) -> Surface:
    """Average linear models of the `used` features over their amplitudes."""
    basis = Basis(linear(X, np.ones(X.shape[1]) * used), X, weights)
    mode = average(find_modes(basis.columns, outcome))
    return _surface(mode.intercepts, [(basis, mode.beta)], mode.amplitude)


def fit_line(X: NDArray, risks: NDArray, weights: NDArray, slopes: NDArray) -> Surface:
    """Combine a few sets of `slopes` into the logistic regression that is nearest to the risks."""
    basis = Basis(Part(slopes, np.ones(X.shape[1])), X, weights)
    mode = find_mode(basis.columns, Outcome((risks * weights[:, None])[:, None]), 1e3, None)
    return _surface(mode.intercepts, [(basis, mode.beta)], mode.amplitude)


def fit_average(
    X: NDArray, outcome: Outcome, weights: NDArray, expand: Callable[[NDArray, NDArray], Part]
) -> Surface:
    """Average a model in which many features matter a little with one in which few matter much.

    Neither's evidence gains from its look at the outcome. The first leans towards the
    features that go with it, but is judged with all features equal. The second pays for
    the number of ways in which its features could have been picked.
    """
    centred = X - np.average(X, axis=0, weights=weights)
    strengths, varies = outcome.associations(centred), np.ptp(X[weights > 0], axis=0) > 0
    equal = 1.0 * (varies | ~varies.any())
    plain = Basis(expand(X, equal), X, weights)
    judged = average(find_modes(plain.columns, outcome))
    # A feature's variance follows the expected size of its effect, which is about √(1 + z²).
    leaning = Basis(expand(X, equal * (1 + strengths) ** 0.25), X, weights)
    many = find_mode(leaning.columns, outcome, judged.amplitude, None)

    picked, price = _strongest(strengths, int(equal.sum()), weights.sum(), many.beta.shape[1])
    strong = Basis(Part(1.0 * (np.arange(X.shape[1])[:, None] == picked), equal), X, weights)
    sizes = np.repeat([1 - SHARE_OF_THE_REST, SHARE_OF_THE_REST], [len(picked), len(plain.means)])
    few = average(find_modes(np.c_[strong.columns, plain.columns] * np.sqrt(sizes), outcome))

    first, second = softmax([judged.evidence, few.evidence - price])
    betas = first * many.beta, *np.split(second * few.beta * np.sqrt(sizes)[:, None], [len(picked)])
    intercepts = first * many.intercepts + second * few.intercepts
    fits = list(zip([leaning, strong, plain], betas, strict=True))
    return _surface(intercepts, fits, first * many.amplitude + second * few.amplitude)


def _strongest(
    strengths: NDArray, n: int, n_patients: float, n_contrasts: int
) -> tuple[NDArray, float]:
    """Pick the few of `n` features that best repay it, and return the log of their price."""
    order = np.argsort(-strengths, kind="stable")
    counts = np.arange(1, max(min(n // 2, int(np.sqrt(n_patients))), 1) + 1)
    prices = gammaln(n + 1) - gammaln(counts + 1) - gammaln(n - counts + 1)
    variances = np.maximum(np.cumsum(strengths[order])[: len(counts)] / counts, 1)
    best = np.argmax(n_contrasts * counts / 2 * (variances - 1 - np.log(variances)) - prices)
    return order[: counts[best]], prices[best]


def _surface(intercepts: NDArray, fits: list[tuple[Basis, NDArray]], amplitude: float) -> Surface:
    shift = sum(basis.means @ beta for basis, beta in fits)
    parts = [b.part._replace(coefficients=b.part.coefficients @ beta) for b, beta in fits]
    return Surface(intercepts - shift, parts, float(amplitude))


def _kernel(X: NDArray, points: NDArray) -> NDArray:
    exponents = X @ points.T
    exponents -= np.sum(X**2, axis=1)[:, None] / 2
    exponents -= np.sum(points**2, axis=1) / 2
    return np.exp(exponents, out=exponents)
