"""Regress many outcomes on one design, on arrays. Rows are outcomes and columns samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, stats

# Columns that agree to the digits of a saved table are one column.
ROUNDING = 1e-7
# Added to a fraction before its logarithm: less than this cannot be told from none.
LEAST_FRACTION = 0.005
# The q-value under which the command, the plots and the report speak of a finding.
FOUND = 0.05


class Regression(NamedTuple):
    """A least-squares fit."""

    effects: NDArray
    """Outcomes × terms."""
    residuals: NDArray
    variance: NDArray
    """Of each outcome's residuals."""
    degrees: int
    contrasts: NDArray
    """Terms × samples: the weights that turn an outcome into its effects."""
    space: NDArray
    """An orthonormal basis of the whole design."""

    def error_factor(self, term: int) -> NDArray:
        """Return the variance of a term's effects, as a multiple of the residuals' variance.

        The usual factor is too low where a small group varies more than a large one, so the
        sandwich estimate (HC2) is taken where that is higher.
        """
        weights = self.contrasts[term] ** 2
        free = np.maximum(1 - np.sum(self.space**2, axis=1), ROUNDING)
        sandwich = np.einsum("ij,ij,j->i", self.residuals, self.residuals, weights / free)
        return np.maximum(sandwich / self.variance, weights.sum())


def basis(columns: NDArray) -> NDArray:
    """Return an orthonormal basis of columns of like size."""
    return linalg.orth(columns, ROUNDING)


def regress(outcomes: NDArray, terms: NDArray, adjusted: NDArray) -> Regression:
    """Fit the `terms` beside an orthonormal basis of all that is `adjusted` for."""
    terms = terms - adjusted @ (adjusted.T @ terms)
    contrasts, space = np.linalg.pinv(terms), np.c_[adjusted, basis(terms)]
    residuals = outcomes - (outcomes @ space) @ space.T
    degrees = len(space) - space.shape[1]
    variance = np.einsum("ij,ij->i", residuals, residuals) / degrees + ROUNDING**2
    return Regression(outcomes @ contrasts.T, residuals, variance, degrees, contrasts, space)


def infer(effects: NDArray, errors: NDArray, degrees: float, level: float) -> dict[str, NDArray]:
    """Turn effects in natural logarithms into log2, with intervals, p- and q-values."""
    reach = stats.t.isf((1 - level) / 2, degrees) * errors
    p_values = 2 * stats.t.sf(np.abs(effects) / errors, degrees)
    return {
        "effect": effects / np.log(2),
        "effect_low": (effects - reach) / np.log(2),
        "effect_high": (effects + reach) / np.log(2),
        "p_value": p_values,
        "q_value": stats.false_discovery_control(p_values),
    }
