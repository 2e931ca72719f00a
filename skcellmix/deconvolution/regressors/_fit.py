"""What a method finds for many samples, on arrays."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Fit(NamedTuple):
    """One row or value per sample. Weights and intercept are on the standardised scale."""

    weights: NDArray
    intercept: NDArray
    nu: NDArray
    rmse: NDArray
    correlation: NDArray
    n_iter: NDArray
    converged: NDArray


def concatenate(fits: Iterable[Fit]) -> Fit:
    """Join the fits of consecutive batches."""
    return Fit(*map(np.concatenate, zip(*fits, strict=True)))


def p_values(correlation: NDArray, null: NDArray) -> NDArray:
    """Return (1 + null values ≥ r) / (1 + null values), or NaN without a null."""
    p = (1 + len(null) - np.searchsorted(null, correlation)) / (1 + len(null))
    return np.where(np.isnan(correlation) | (len(null) == 0), np.nan, p)
