"""Rank the columns of a cohort, on arrays."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from ..._core._blocks import row_blocks

BLOCK_VALUES = 2**22


def promise(X: NDArray, codes: NDArray, weights: NDArray) -> NDArray:
    """Return how strongly each column goes with the classes, alone or in a pair, as a z².

    From weights near 0, neighbourhood components first gain from a column whose level or
    whose distance from its middle differs between the classes, and then from two whose
    product does. Each is tested here, and pays for the number of tries that it had.
    """
    X = _standardized(X, weights)
    folded, n_columns = _standardized(np.abs(X), weights), X.shape[1]
    best = np.zeros(n_columns)
    # Of two classes, either says it all.
    classes = range(int(codes.max() == 1), codes.max() + 1)
    for code in classes:
        excess = weights * ((codes == code) - np.average(codes == code, weights=weights))
        alone = (excess @ X) ** 2, (excess @ folded) ** 2
        best = np.maximum.reduce([best, *(z / (excess @ excess) for z in alone)])
        left = (X * excess[:, None]).astype(np.float32)
        right, squares = X.astype(np.float32), np.square(X, dtype=np.float32)
        for block in row_blocks(n_columns, BLOCK_VALUES // n_columns):
            pairs = (left[:, block].T @ right) ** 2 / (left[:, block].T ** 2 @ squares + 1e-12)
            best[block] = np.maximum(best[block], pairs.max(axis=1) - 2 * np.log(n_columns))
    return np.maximum(best - 2 * np.log(len(classes)), 0)


def shortlist(squares: NDArray, fewest: int, most: int) -> NDArray:
    """Return the best columns by `promise`, for as long as half can be expected to be real.

    This is Benjamini and Hochberg's rule. Each column had three tries.
    """
    order = np.argsort(-squares, kind="stable")
    by_chance = 3 * len(squares) * chdtrc(1, squares[order])
    places = np.arange(1, len(order) + 1)
    return np.sort(order[: np.clip(places[by_chance <= places / 2].max(initial=0), fewest, most)])


def by_feature(weights: NDArray, features: NDArray) -> NDArray:
    """Give each feature the largest weight among its columns."""
    largest = np.zeros(features.max() + 1)
    np.maximum.at(largest, features, weights)
    return largest


def _standardized(X: NDArray, weights: NDArray) -> NDArray:
    X = X - np.average(X, axis=0, weights=weights)
    return X / np.sqrt(np.average(X**2, axis=0, weights=weights) + 1e-12)
