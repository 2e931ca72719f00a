"""Identify cells by their values, on arrays."""

import numpy as np
from numpy.typing import NDArray

from .._core._tables import Matrix, dense
from ._distances import dense_blocks


def fingerprints(cells: Matrix) -> NDArray:
    """Hash each row. Sorting by this gives an order that the given one does not affect."""
    # Hashing in integers is exact. A product of floats rounds by the row's position.
    size = cells.shape[1] * cells.dtype.itemsize // 4
    salt = np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)
    hashes = [
        np.ascontiguousarray(dense(cells[block]) + 0).view(np.uint32) @ salt
        for block in dense_blocks(cells)
    ]
    return np.concatenate(hashes)


def first_twin(cells: Matrix, hashes: NDArray | None = None) -> NDArray:
    """Return, for each row, the position of the first row with the same values."""
    hashes = fingerprints(cells) if hashes is None else hashes
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    twin = first[group]
    for row in np.flatnonzero(twin != np.arange(len(twin))):
        pair = dense(cells[[row, twin[row]]])
        if not np.array_equal(pair[0], pair[1], equal_nan=True):
            twin[row] = row
    return twin
