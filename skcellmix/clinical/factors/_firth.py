"""Many logistic regressions on one variable each, on arrays.

Firth's penalty (Biometrika 80:27, 1993) keeps a slope finite even where every patient of
a category had the event, and removes most of the bias of a small sample.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

MAX_STEPS, TOLERANCE = 200, 1e-6


def logistic_slopes(X: NDArray, events: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Return each column's slope of the log-odds, and its standard error.

    Gaps are left out. A column that is constant, or whose fit does not settle, gets NaN.
    """
    weights = weights[:, None] * ~np.isnan(X)
    with np.errstate(divide="ignore", invalid="ignore"):
        X = np.nan_to_num(X - np.nansum(weights * X, axis=0) / weights.sum(axis=0))
        sd = np.sqrt(np.sum(weights * X**2, axis=0) / weights.sum(axis=0))
        X = X / np.where(sd > 1e-12, sd, np.nan)
        intercept, slope = np.zeros((2, X.shape[1]))
        for _ in range(MAX_STEPS):
            risk = expit(intercept + slope * X)
            variance = weights * risk * (1 - risk)
            total = variance.sum(axis=0)
            centre = np.sum(variance * X, axis=0) / total
            information = np.sum(variance * (X - centre) ** 2, axis=0)
            leverage = variance * (1 / total + (X - centre) ** 2 / information)
            excess = weights * (events[:, None] - risk) + leverage * (0.5 - risk)
            step = np.sum(excess * (X - centre), axis=0) / information
            steps = np.array([excess.sum(axis=0) / total - step * centre, step])
            size = np.abs(steps).max(axis=0)
            # Half steps, since the penalty can double the curvature where a category is rare.
            intercept, slope = [intercept, slope] + steps / np.maximum(2, size)
            if not np.any(size > TOLERANCE):
                break
        return np.where(size > TOLERANCE, np.nan, slope / sd), information**-0.5 / sd
