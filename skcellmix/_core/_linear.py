"""Regress many outcomes on one design, on arrays. Rows are outcomes and columns samples.

Groups of unequal variance and subjects with several samples are one problem. The variance of an
effect is the sandwich estimate by subject (CR2), with Satterthwaite's degrees of freedom (Bell
and McCaffrey 2002). For two groups of one size that is Student's test, paired or not.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, ndimage, special, stats

from ._blocks import add_by_group

# Columns that agree to the digits of a saved table are one column.
ROUNDING = 1e-7
# The q-value under which the commands, the plots and the reports speak of a finding.
FOUND = 0.05


class Estimate(NamedTuple):
    """One term's effect on each outcome, in natural logarithms."""

    effects: NDArray
    variances: NDArray
    degrees: float

    def widened(self, variances: NDArray) -> "Estimate":
        """Add the variance of an error that the samples do not show."""
        return self._replace(variances=self.variances + self._as_estimated(variances))

    def at_least(self, variances: NDArray) -> "Estimate":
        """Raise the variances to those of an error that is known to be there."""
        return self._replace(variances=np.maximum(self.variances, self._as_estimated(variances)))

    def _as_estimated(self, variances: NDArray) -> NDArray:
        """Scale known variances so that Student's 95% interval gives them the normal one.

        The degrees of freedom stay. Satterthwaite's for the sum would be far too many whenever
        a few samples agree by chance.
        """
        return variances * (stats.norm.isf(0.025) / stats.t.isf(0.025, self.degrees)) ** 2

    def tests(self, confidence: float) -> dict[str, NDArray]:
        """Return the effects in log2, with their intervals, p-values and q-values."""
        errors = np.sqrt(self.variances)
        reach = stats.t.isf((1 - confidence) / 2, self.degrees) * errors
        p_values = 2 * stats.t.sf(np.abs(self.effects) / errors, self.degrees)
        q_values, tested = p_values.copy(), ~np.isnan(p_values)
        q_values[tested] = stats.false_discovery_control(p_values[tested])
        return {
            "effect": self.effects / np.log(2),
            "effect_low": (self.effects - reach) / np.log(2),
            "effect_high": (self.effects + reach) / np.log(2),
            "p_value": p_values,
            "q_value": q_values,
        }


class LinearModel:
    """Least squares on the `terms` that are tested, an intercept, and what is `adjusted` for.

    Both are samples × columns. `subjects` numbers the subjects from 0, in the order in which they
    first appear. Terms that vary within most subjects are estimated within them, as if each
    subject had a column of its own. Time and memory are linear in the samples.
    """

    def __init__(self, terms: NDArray, adjusted: NDArray, subjects: NDArray) -> None:
        n = len(subjects)
        self._subjects, self._sizes = subjects, np.bincount(subjects)
        units = _spans(terms)
        terms, adjusted = terms / units, np.c_[np.ones(n), adjusted / _spans(adjusted)]
        inside = self._centre(terms.T).T
        varied = np.bincount(subjects, np.abs(inside).sum(axis=1)) > ROUNDING
        self.within = bool(varied.mean() >= 0.5 and _basis(inside).shape[1] == terms.shape[1])
        """Whether each subject is compared with itself."""
        if self.within:
            terms, adjusted = inside, self._centre(adjusted.T).T
        others = _basis(adjusted)
        terms = terms - others @ (others.T @ terms)
        self._space = np.c_[others, _basis(terms)]
        self.is_confounded = self._space.shape[1] < others.shape[1] + terms.shape[1]
        self.contrasts = np.linalg.pinv(terms) / units[:, None]
        """Terms × samples: the weights that turn an outcome into its effects."""
        n_columns, n_inside = self._space.shape[1], _basis(self._centre(self._space.T).T).shape[1]
        between = len(self._sizes) - (n_columns - n_inside)
        self.n_free = n - len(self._sizes) - n_columns if self.within else between
        """The number of independent residuals. Between subjects, each subject counts once."""

    def residuals(self, outcomes: NDArray) -> NDArray:
        """Return what the design leaves of each outcome, in the precision that it came in."""
        outcomes = self._centre(outcomes) if self.within else outcomes
        space = self._space.astype(outcomes.dtype)
        return outcomes - (outcomes @ space) @ space.T

    def estimate(self, outcomes: NDArray, order: NDArray | None = None) -> list[Estimate]:
        """Return an estimate for each term.

        Given the `order` of many outcomes by their level, such as genes, they lend each other
        their variances. A few samples can decide the sandwich and agree by chance, so what is
        lent to an outcome is never less than all of its own residuals suggest.
        """
        residuals, estimates = self.residuals(outcomes), []
        squares = _sum_of_squares(residuals)
        for contrast, weights in zip(self.contrasts, self._sandwich_weights(), strict=True):
            size, degrees = np.linalg.norm(weights), self._degrees(weights)
            variances = _sum_of_squares(
                self._sum(residuals * (weights / size).astype(outcomes.dtype))
            )
            if order is not None:
                pooled, lent = moderate(squares, self.n_free, order)
                pooled *= _trend(variances / squares, order)
                variances, lent = moderate(variances, degrees, order, lent, pooled)
                degrees += lent
            estimates.append(Estimate(outcomes @ contrast, variances * size**2, degrees))
        return estimates

    def _sum(self, outcomes: NDArray) -> NDArray:
        """Add up each subject's samples."""
        if len(self._sizes) == len(self._subjects):
            return outcomes
        return add_by_group(outcomes.T, self._subjects).T

    def _centre(self, outcomes: NDArray) -> NDArray:
        means = self._sum(outcomes) / self._sizes.astype(outcomes.dtype)
        return outcomes - means[:, self._subjects]

    def _sandwich_weights(self) -> NDArray:
        """Return the contrasts, with each subject's part times its block of (I − H)^(−1/2)."""
        weights, order = self.contrasts.copy(), np.argsort(self._subjects, kind="stable")
        for size in np.unique(self._sizes):
            rows = order[self._sizes[self._subjects[order]] == size].reshape(-1, size)
            axes, lengths, _ = np.linalg.svd(self._space[rows], full_matrices=False)
            free = 1 - lengths**2
            gains = np.where(free > ROUNDING, free, np.inf) ** -0.5 - 1
            along = np.einsum("tsi,sia->tsa", weights[:, rows], axes)
            weights[:, rows] += np.einsum("tsa,sia->tsi", along * gains, axes)
        return weights

    def _degrees(self, weights: NDArray) -> float:
        """Return tr(G)² / tr(G²), where G is the covariance of the subjects' scores.

        G is a diagonal matrix less one of low rank, so it is never formed.
        """
        diagonal, low = self._sum(weights[None] ** 2)[0], self._sum(self._space.T * weights)
        lost = np.sum(low**2, axis=0)
        squares = diagonal @ (diagonal - 2 * lost) + np.sum((low @ low.T) ** 2)
        return float(np.sum(diagonal - lost) ** 2 / squares)


def moderate(
    variances: NDArray,
    degrees: float,
    order: NDArray,
    most: float = 200,
    least: NDArray | float = 0,
) -> tuple[NDArray, float]:
    """Shrink each variance towards that of its neighbours in `order`, by empirical Bayes.

    Also return the degrees of freedom that they lend it, up to the `most`. What it is shrunk
    towards is not under the `least`.
    """
    logs = np.log(variances) - special.digamma(degrees / 2) + np.log(degrees / 2)
    trend = _trend(logs, order)
    excess = np.var(logs - trend) - special.polygamma(1, degrees / 2)
    # Twice the inverse of the trigamma function, nearly.
    lent = min(2 / max(excess, ROUNDING) + 1, most)
    prior = np.exp(trend + special.digamma(lent / 2)) / (lent / 2)
    shrunk = (lent * np.maximum(prior, least) + degrees * variances) / (lent + degrees)
    # A gene such as XIST varies far more than any neighbour, and its own residuals prove it.
    is_outlier = variances * degrees > shrunk * stats.chi2.isf(0.001, degrees)
    return np.where(is_outlier, variances, shrunk), lent


def _trend(values: NDArray, order: NDArray) -> NDArray:
    trend = np.empty(len(values))
    trend[order] = ndimage.uniform_filter1d(values[order], max(len(values) // 20, 100))
    return trend


def _sum_of_squares(rows: NDArray) -> NDArray:
    return np.einsum("ij,ij->i", rows, rows).astype(float) + ROUNDING**2


def _spans(columns: NDArray) -> NDArray:
    spans = np.ptp(columns, axis=0)
    return np.where(spans > 0, spans, np.inf)


def _basis(columns: NDArray) -> NDArray:
    """Return an orthonormal basis of columns whose values span about 1, or nothing."""
    axes, lengths, _ = linalg.svd(columns, full_matrices=False)
    return axes[:, lengths > ROUNDING * np.sqrt(len(columns))]
