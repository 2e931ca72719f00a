"""The diffusion map of one kernel width for all cells, as published, on arrays.

With K = exp(−d²/ε), or 2 − d where ε is infinite, and D its row sums, the map needs the
leading eigenvectors of D^-½·K·D^-½. Every cell, old or new, then gets its coordinates as a
ratio of two weighted sums over its row of the kernel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from ..._core._blocks import row_blocks
from ..._core._errors import InputError, RemarkWarning, warn
from ..._core._tables import Matrix
from ..._core._tasks import progress
from ._distances import BLOCK_VALUES, Distances, Metric

# A cell whose kernel row adds up to no more than this, itself aside, is cut off. It
# would claim a coordinate for itself, so it is placed as a new cell would be.
ISOLATED = 1e-6
CACHE_VALUES = 2**16
MAX_RESTARTS = 300


@dataclass(frozen=True)
class Kernel:
    """The kernel from any cells to the reference cells, of which some may be cut off."""

    distances: Distances
    epsilon: float
    connected: NDArray

    def __call__(self, cells: Matrix) -> NDArray:
        """Return the rows of `cells`, over their largest values."""
        return self.relative(cells)[0]

    def relative(self, cells: Matrix) -> tuple[NDArray, NDArray]:
        """Return kernel rows over their largest values, so none vanishes, and those."""
        rows = self.distances(cells)
        if np.isinf(self.epsilon):
            return np.maximum(2 - rows, ISOLATED) * self.connected, np.ones(len(rows))
        rows *= rows
        rows[:, ~self.connected] = np.inf
        nearest = rows.min(axis=1, keepdims=True)
        rows -= nearest
        rows *= -1 / self.epsilon
        return _exp(rows), np.exp(nearest[:, 0].astype(np.float64) / -self.epsilon)


class GlobalMap(NamedTuple):
    """A fitted map. `weights` turns a cell's features into ψ·λ times its row sum, then that sum."""

    features: Callable[[Matrix], NDArray]
    weights: NDArray
    eigenvalues: NDArray
    epsilon: float

    def project(self, cells: Matrix, rows: NDArray) -> NDArray:
        """Return ψ·λ for these `rows` of `cells`."""
        size = max(BLOCK_VALUES // 8 // max(cells.shape[1], len(self.weights)), 128)
        blocks = progress(row_blocks(len(rows), size), "Placing cells")
        weights = self.weights.astype(cells.dtype)
        return np.concatenate([ratio(self.features(cells[rows[b]]) @ weights) for b in blocks])


def ratio(sums: NDArray) -> NDArray:
    """Divide by the last column, a row sum of the kernel, which has 1 from the cell itself."""
    return np.divide(sums[:, :-1], np.maximum(sums[:, -1:], 1), dtype=np.float64)


def leading_eigenpairs(matrix: NDArray, k: int) -> tuple[NDArray, NDArray]:
    """Return a symmetric matrix's `k` largest eigenvalues, falling, and their vectors."""
    n = len(matrix)
    if n > max(400, 8 * k):
        # The search waits on memory, and symv reads only half of the matrix.
        symv = linalg.get_blas_funcs("symv", (matrix,))
        product = LinearOperator((n, n), lambda v: symv(1, matrix.T, v), dtype=matrix.dtype)
        start = np.random.default_rng(0).standard_normal(n).astype(matrix.dtype)
        try:
            values, vectors = eigsh(
                product, k, which="LA", v0=start, tol=1e-7, maxiter=MAX_RESTARTS
            )
            return values[::-1].astype(float), vectors[:, ::-1].astype(float)
        except ArpackNoConvergence:
            text = "The fast eigensolver did not converge, so a slow and exact one takes over."
            warn(RemarkWarning(f"{text} A wider kernel avoids this.", "epsilon"))
    values, vectors = linalg.eigh(matrix.astype(float), driver="evd", overwrite_a=True)
    return values[::-1][:k], vectors[:, ::-1][:, :k]


def fit_exact(
    cells: Matrix, metric: Metric, epsilon: float | None, k: int
) -> tuple[GlobalMap, NDArray]:
    """Return the map with `k` eigenpairs, and ψ·λ for `cells`, in one n × n array."""
    kernel, square = make_kernel(cells, metric, epsilon)
    n, connected = len(square), kernel.connected
    root = np.sqrt(square @ connected.astype(square.dtype)) * connected
    inverse_root = np.divide(1, root, out=np.zeros_like(root), where=connected)
    trivial = root / np.linalg.norm(root)
    # Moving the trivial eigenvalue from 1 to −1 leaves the vector that separates two
    # unconnected groups, whose eigenvalue is 1 too, well defined.
    for block in row_blocks(n, CACHE_VALUES // n):
        rows = square[block]
        rows *= inverse_root
        rows *= inverse_root[block, None]
        rows -= np.outer(2 * trivial[block], trivial)
    cut_off = np.flatnonzero(~connected)
    square[cut_off, cut_off] = -1
    values, vectors = leading_eigenpairs(square, min(k, connected.sum() - 1))

    to_psi = (inverse_root * np.linalg.norm(root))[:, None]
    model = GlobalMap(kernel, np.c_[vectors * to_psi, connected], values, kernel.epsilon)
    # One more step of the walk is what `project` computes, to the last digits.
    projected = (square @ vectors.astype(square.dtype)) * to_psi.astype(np.float64)
    if cut_off.size:
        projected[cut_off] = model.project(cells, cut_off)
    return model, projected


def make_kernel(cells: Matrix, metric: Metric, epsilon: float | None) -> tuple[Kernel, NDArray]:
    """Return the kernel to `cells`, and its values among them."""
    distances, n = Distances(cells, metric), cells.shape[0]
    square, reach = distances.among(), np.empty(n)
    epsilon = auto_epsilon(square) if epsilon is None else epsilon
    for block in row_blocks(n, CACHE_VALUES // n):
        rows = square[block]
        if np.isinf(epsilon):
            np.subtract(2, rows, out=rows)
        else:
            rows *= rows
            rows *= -1 / epsilon
            _exp(rows)
        np.fill_diagonal(rows[:, block], 0)
        reach[block] = rows.sum(axis=1)
    np.fill_diagonal(square, 2 if np.isinf(epsilon) else 1)
    if not np.isfinite(reach).all():
        raise InputError(f"Some {metric} distances are undefined. Use another metric.", "metric")
    if not np.any(reach > ISOLATED):
        raise InputError(
            f"With a kernel width of {epsilon:g} no cell reaches another. Raise it, or use 'auto'.",
            "epsilon",
        )
    return Kernel(distances, epsilon, reach > ISOLATED), square


def auto_epsilon(distances: NDArray) -> float:
    """Return twice the squared median distance to the ⌈n/100⌉-th nearest cell."""
    n = len(distances)
    k = min(max(2, -(-n // 100)), n - 1)
    blocks = [distances[block] for block in row_blocks(n, CACHE_VALUES // n)]
    reach = np.concatenate([np.partition(rows, k, axis=1)[:, k].copy() for rows in blocks])
    rounding = 1e-6 * np.median(blocks[0].max(axis=1))
    if np.median(reach) <= rounding:
        # Most cells have k duplicates, so count only the cells that differ.
        for rows, out in zip(blocks, np.split(reach, np.cumsum([*map(len, blocks)])), strict=False):
            position = np.minimum((rows <= rounding).sum(axis=1) + k - 1, n - 1)
            out[:] = np.sort(rows, axis=1)[np.arange(len(rows)), position]
    return 2 * float(np.median(reach)) ** 2 or 1.0


def _exp(values: NDArray) -> NDArray:
    # The floor keeps out subnormal numbers, which slow every later product.
    return np.exp(np.maximum(values, -60, out=values), out=values)
