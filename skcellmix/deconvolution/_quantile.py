"""Quantile normalisation, with ties as in R's preprocessCore, on arrays."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata


def quantile_target(samples: NDArray) -> NDArray:
    """Return the mean of the sorted rows."""
    return np.sort(samples, axis=1).mean(axis=0)


def quantile_normalize(samples: NDArray, target: NDArray) -> NDArray:
    """Give each row the values of `target`. Ties take the value at their mean rank."""
    ranks = np.arange(1, len(target) + 1)
    return np.array([np.interp(rankdata(row), ranks, target) for row in samples])
