"""Leading eigenpairs of a large dense symmetric matrix.

ARPACK multiplies one vector at a time, so it waits on memory and can miss a
repeated eigenvalue. Block Lanczos reads the matrix once for many vectors.
"""

import numpy as np
from numpy.typing import NDArray

from .._core._tasks import progress

BLOCK = 16
DENSE_SIZE = 400


def leading_eigenpairs(matrix: NDArray, k: int, rough: bool = False) -> tuple[NDArray, NDArray]:
    """Return the `k` largest eigenvalues, falling, and their vectors as columns.

    With `rough`, the search ends at a subspace of 2k dimensions, converged or not.
    """
    n = len(matrix)
    if n <= max(DENSE_SIZE, 4 * k + BLOCK):
        values, vectors = np.linalg.eigh(matrix.astype(np.float64))
        return values[::-1][:k], vectors[:, ::-1][:, :k]

    tol = 1e-5 if matrix.dtype == np.float64 else 1e-4
    start = np.random.default_rng(0).standard_normal((n, BLOCK))
    basis = np.empty((min(n, 12 * k + 4 * BLOCK), n))
    basis[:BLOCK] = np.linalg.qr(start)[0].T
    projected = np.zeros((0, 0))
    for size in progress(iter(range(BLOCK, n + 1, BLOCK)), "Eigenvectors"):
        known = basis[:size]
        image = (known[-BLOCK:].astype(matrix.dtype) @ matrix).astype(np.float64)
        projected = np.pad(projected, (0, BLOCK))
        projected[-BLOCK:] = image @ known.T
        image -= projected[-BLOCK:] @ known
        last = size + BLOCK > n or (rough and size >= 2 * k)
        if last or (size >= 3 * k and size % (3 * BLOCK) == 0):
            values, mixes = np.linalg.eigh(projected)
            values, mixes = values[::-1][:k], mixes[:, ::-1][:, :k]
            errors = np.linalg.norm(mixes[-BLOCK:].T @ image, axis=1)
            if last or errors.max() <= tol * abs(values[0]):
                break
        if size + BLOCK > len(basis):
            basis = np.concatenate([basis, np.empty((min(size, n - size), n))])
        basis[size : size + BLOCK] = _orthonormal(image, known)
    return values, known.T @ mixes


def _orthonormal(rows: NDArray, known: NDArray) -> NDArray:
    rows = np.linalg.qr(rows.T)[0].T
    # Normalising magnifies what rounding left of the known directions.
    rows -= (rows @ known.T) @ known
    return np.linalg.qr(rows.T)[0].T
