"""The diffusion map of one kernel width for all cells, on arrays.

With K = exp(−d²/ε), or 2 − d where ε is infinite, and D its row sums, the map needs the
leading eigenvectors of D^-½·K·D^-½. Every cell, old or new, then gets its coordinates as a
ratio of two weighted sums over its row of the kernel.

For a kernel F·Fᵀ with few features F, the eigenvectors come from a matrix of features × features,
in linear time. The flat kernel 1 + r, for the correlation r, is exactly such a product: F is 1 and
the cell as a centred row of unit length. Any other kernel comes close to one, with Nyström's
features of some landmark cells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from ..._core._blocks import CACHE_VALUES, row_blocks
from ..._core._errors import InputError, warn
from ..._core._tables import Matrix, dense
from ..._core._tasks import one_blas_thread, progress
from .._sampling import dense_blocks
from ._distances import BLOCK_VALUES, Distances, Metric, undefined_distances, unit_rows

# A cell whose kernel row adds up to no more than this, itself aside, is cut off. It
# would claim a coordinate for itself, so it is placed as a new cell would be.
ISOLATED = 1e-6
MAX_RESTARTS = 300
# Eigenpairs of the landmarks' kernel that stand for the whole kernel. Past a quarter
# of the landmarks they are noise, and inflate the map's trailing eigenvalues.
LANDMARK_RANK = 256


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
            warn(f"{text} A wider kernel avoids this: `epsilon=WIDTH`.")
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
        raise undefined_distances(metric)
    if not np.any(reach > ISOLATED):
        raise InputError(
            f"With a kernel width of {epsilon:g} no cell reaches another. Raise it, or use "
            "`epsilon='auto'`."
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


def fit_flat(cells: Matrix, rows: NDArray, centred: bool, k: int) -> GlobalMap:
    """Return the map of these `rows` of `cells`, with `k` eigenpairs."""
    features = partial(_flat_features, centred=centred)
    blocks = row_blocks(len(rows), BLOCK_VALUES // cells.shape[1])
    values, weights = _solve(lambda b: features(cells[rows[b]]), blocks, min(k, len(rows) - 1))
    return GlobalMap(features, weights, values, np.inf)


def fit_landmarks(
    cells: Matrix, rows: NDArray, landmarks: NDArray, metric: Metric, epsilon: float | None, k: int
) -> tuple[GlobalMap, NDArray]:
    """Return the map of these `rows` of `cells`, and ψ·λ for them."""
    if epsilon is None:
        # Landmarks favour remote cells, so the width comes from an even sample.
        even = np.linspace(0, len(rows) - 1, len(landmarks)).astype(int)
        epsilon = auto_epsilon(Distances(cells[rows[even]], metric).among())
    kernel, square = make_kernel(cells[landmarks], metric, epsilon)
    square[~kernel.connected] = square[:, ~kernel.connected] = 0
    rank = min(max(LANDMARK_RANK, 2 * k), max(len(landmarks) // 4, 10))
    values, vectors = leading_eigenpairs(square, rank)
    # The kernel is not positive definite, and only its positive part has a root.
    positive = values > 1e-6 * values[0]
    to_features = (vectors[:, positive] / np.sqrt(values[positive])).astype(square.dtype)

    features, scale = np.empty((len(rows), positive.sum()), square.dtype), np.empty((len(rows), 1))
    blocks = row_blocks(len(rows), BLOCK_VALUES // max(len(landmarks), cells.shape[1]))
    for block in progress(blocks, "Landmarks"):
        relative, scale[block, 0] = kernel.relative(cells[rows[block]])
        features[block] = relative @ to_features
    values, weights = _solve(lambda block: features[block] * scale[block], blocks, k)
    projected = np.concatenate([ratio(features[block] @ weights) for block in blocks])
    return GlobalMap(kernel, to_features @ weights, values, epsilon), projected


def _flat_features(cells: Matrix, centred: bool) -> NDArray:
    features = np.ones((cells.shape[0], 1 + cells.shape[1]), cells.dtype)
    for block in dense_blocks(cells):
        features[block, 1:] = unit_rows(dense(cells[block]), centred)
    return features


def _solve(
    features: Callable[[slice], NDArray], blocks: list[slice], k: int
) -> tuple[NDArray, NDArray]:
    """Return the eigenvalues and a map's weights, given the features of each block of cells."""
    total = np.sum([features(block).sum(axis=0, dtype=float) for block in blocks], axis=0)
    trivial = total / np.linalg.norm(total)
    gram = -2 * np.outer(trivial, trivial)
    for block in progress(blocks, "Diffusion kernel"):
        part = features(block)
        part /= np.sqrt(np.maximum(part @ total.astype(part.dtype), 1))[:, None]
        gram += part.T @ part
    # Threads only slow products this small, and badly so on a busy machine.
    with one_blas_thread():
        values, mixes = leading_eigenpairs(gram, min(k, len(total) - 1))
    return values, np.c_[mixes * np.sqrt(np.abs(values)) * np.linalg.norm(total), total]
