"""Many small logistic regressions at once, on arrays.

Firth's penalty (Biometrika 80:27, 1993) keeps a slope finite even where every patient of
a category had the event, and removes most of the bias of a small sample. The penalised
log-likelihood is Σ wᵢ·log P(yᵢ) + ½·log det(information).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ..._core._blocks import row_blocks

MAX_STEPS, TOLERANCE = 100, 1e-5
# No step moves a patient's log-odds by more than this, or it could overshoot.
LONGEST_STEP = 3.0
# Models are fitted in blocks of about this many values, which stay in the cache.
BLOCK_VALUES = 2**16


class _Models(NamedTuple):
    """Models × terms × patients, in which a model's last term is the one asked about."""

    X: NDArray
    events: NDArray
    weights: NDArray

    def climb(self, beta: NDArray, level: NDArray | None = None, side: int = 0) -> list[NDArray]:
        """Find the peak, or the end on one `side` of the contour at `level`.

        This is Venzon and Moolgavkar's method (Applied Statistics 37:87, 1988). Return the
        coefficients, NaN if they do not settle, the height and the last term's variance.
        """
        beta, active = beta.copy(), np.arange(len(beta))
        heights, variances = np.zeros((2, len(beta)))
        for _ in range(MAX_STEPS):
            X, weights = self.X[active], self.weights[active]
            log_odds = (beta[active, None] @ X)[:, 0]
            risks = expit(log_odds)
            spread = risks * (1 - risks)
            information = _products(X, weights * spread)
            inverse = np.linalg.inv(information)
            leverage = weights * spread * np.sum(X * (inverse @ X), axis=1)
            excess = weights * (self.events - risks) + leverage * (0.5 - risks)
            gradient = (X @ excess[..., None])[..., 0]
            fit = np.sum(weights * (self.events * log_odds - np.logaddexp(0, log_odds)), axis=1)
            heights[active] = fit + np.linalg.slogdet(information)[1] / 2
            variances[active] = inverse[:, -1, -1]
            # The penalty acts as added patients, who add to the curvature.
            inverse = np.linalg.inv(_products(X, (weights + leverage) * spread))
            step = (inverse @ gradient[..., None])[..., 0]
            if level is not None:
                room = 2 * (heights - level)[active] + np.sum(gradient * step, axis=1)
                push = side * np.sqrt(np.maximum(room, 0) / inverse[:, -1, -1])
                step += push[:, None] * inverse[:, -1]
            size = np.abs((step[:, None] @ X)[:, 0] * (weights > 0)).max(axis=1)
            beta[active] += step / np.maximum(size / LONGEST_STEP, 1)[:, None]
            active = active[size > TOLERANCE]
            if not active.size:
                break
        beta[active] = np.nan
        return [beta, heights, variances]

    def estimate(self, z: float) -> NDArray:
        """Return the last term's slope, its standard error and, given `z`, its profile limits."""
        beta, heights, variances = self.climb(np.zeros(self.X.shape[:2]))
        columns = [beta[:, -1], np.sqrt(variances)]
        for side in (-1, 1) if z else ():
            end = self.climb(np.nan_to_num(beta), heights - z**2 / 2, side)[0]
            columns.append(end[:, -1] + 0 * beta[:, -1])
        return np.array(columns)


def logistic_slopes(X: NDArray, events: NDArray, weights: NDArray, z: float = 0) -> NDArray:
    """Return each column's slope of the log-odds when alone, and its standard error.

    Given `z`, two more rows hold the limits of the profile-likelihood interval. Gaps are left
    out. A column that is constant, or whose fit does not settle, gets NaN.
    """
    weights = weights * ~np.isnan(X.T)
    values, sd = standardize(X.T, weights)
    results = np.full((4 if z else 2, len(sd)), np.nan)
    varying = np.flatnonzero(sd)
    for block in row_blocks(len(varying), BLOCK_VALUES // len(X)):
        used = varying[block]
        terms = np.stack([np.ones_like(values[used]), values[used]], axis=1)
        results[:, used] = _Models(terms, events, weights[used]).estimate(z) / sd[used]
    return results


def adjusted_slopes(X: NDArray, events: NDArray, weights: NDArray, z: float) -> NDArray:
    """Do as `logistic_slopes` for one model of all the columns. A gap counts as the mean."""
    values, sd = standardize(X.T, weights * ~np.isnan(X.T))
    terms = np.r_[np.ones((1, len(X))), values]
    turns = np.array([np.roll(terms, -1 - last, axis=0) for last in range(1, len(terms))])
    return _Models(turns, events, np.tile(weights, (len(turns), 1))).estimate(z) / sd


def standardize(rows: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Return the rows with mean 0, SD 1 and 0 for gaps, and their SDs: 0 for a constant."""
    shares = weights / weights.sum(axis=1, keepdims=True).clip(1e-300)
    rows = np.nan_to_num(rows - np.nansum(shares * rows, axis=1, keepdims=True))
    sd = np.sqrt(np.sum(shares * rows**2, axis=1))
    sd[sd < 1e-12] = 0
    return rows / np.where(sd, sd, np.inf)[:, None], sd


def _products(X: NDArray, weights: NDArray) -> NDArray:
    # The trace of a ridge keeps a model that has strayed from stopping all the others.
    return (X * weights[:, None]) @ X.transpose(0, 2, 1) + 1e-12 * np.eye(X.shape[1])
