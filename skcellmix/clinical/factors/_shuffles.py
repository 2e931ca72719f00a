"""Compare features with the strongest that shuffled outcomes give, on arrays.

This is Westfall and Young's max-T test. It allows for the number of features and for their
correlation, and assumes nothing about their distributions.
"""

import numpy as np
from numpy.typing import NDArray

from ..._core._blocks import row_blocks
from ..._core._sums import add_by_group
from ._firth import standardize

# Enough for p-values down to 0.001.
N_SHUFFLES = 999
BLOCK_COLUMNS = 512


def shuffled_p_values(
    X: NDArray, events: NDArray, weights: NDArray, patients: NDArray, rng: np.random.RandomState
) -> tuple[NDArray, NDArray]:
    """Return each column's |z|, and the share of shuffles in which any column is as strong.

    Whole patients are shuffled, with their weights, and each has the mean of the rows' values.
    """
    excess = np.bincount(patients, weights * (events - np.average(events, weights=weights)))
    counted = np.bincount(patients, weights) > 0
    shuffles = [rng.permutation(excess[counted]) for _ in range(N_SHUFFLES)]
    outcomes = np.array([excess[counted], *shuffles])
    squares, strengths, strongest = outcomes**2, np.zeros(X.shape[1]), np.zeros(len(outcomes))
    for block in row_blocks(X.shape[1], BLOCK_COLUMNS):
        counts = add_by_group(1.0 * ~np.isnan(X[:, block]), patients)[counted]
        means = add_by_group(np.nan_to_num(X[:, block]), patients)[counted] / counts.clip(1)
        present = 1.0 * (counts > 0)
        values = standardize(np.where(present, means, np.nan).T, present.T)[0].T
        # The outcome's spread is taken among those who have a value, since gaps may go with it.
        n = present.sum(axis=0).clip(1)
        spread = squares @ present - (outcomes @ present) ** 2 / n
        z = np.abs(outcomes @ values) / np.sqrt(np.maximum(spread, 1e-9))
        strengths[block], strongest = z[0], np.maximum(strongest, z.max(axis=1))
    return strengths, np.mean(strongest[:, None] >= strengths - 1e-9, axis=0)
