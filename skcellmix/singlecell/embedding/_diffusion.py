"""The diffusion map from a kernel between cells, exact or by landmarks, on arrays.

With K = exp(−d²/ε), or 2 − d where ε is infinite, and D its row sums, the map needs the
leading eigenvectors of D^-½·K·D^-½. Both methods end in one form, from which every cell, old
or new, gets its coordinates: a ratio of two weighted sums over its row of the kernel.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from ..._core._blocks import row_blocks
from ..._core._errors import InputError, RemarkWarning, warn
from ..._core._tables import Matrix
from ..._core._tasks import progress
from ._distances import Distances, Metric

# A cell whose kernel row adds up to no more than this, itself aside, is cut off. It
# would claim a coordinate for itself, so it is placed as a new cell would be.
ISOLATED = 1e-6
# Eigenpairs of the landmarks' kernel that stand for the whole kernel. Past a quarter
# of the landmarks they are noise, and inflate the map's trailing eigenvalues.
LANDMARK_RANK = 256
CACHE_VALUES = 2**16
MAX_RESTARTS = 300


class DiffusionMap(NamedTuple):
    """A fitted map. `numerator` and `denominator` have a row per reference cell."""

    distances: Distances
    epsilon: float
    eigenvalues: NDArray
    connected: NDArray
    numerator: NDArray
    denominator: NDArray

    def project(self, cells: Matrix) -> NDArray:
        """Return ψ·λ for each of `cells`."""
        weights = np.c_[self.numerator, self.denominator, self.connected]
        parts = []
        for block in progress(self.distances.blocks(cells.shape[0]), "Placing cells"):
            kernel = _relative_kernel(self, cells[block])[0]
            sums = kernel @ weights.astype(kernel.dtype)
            parts.append(sums[:, :-2] / _degree(sums)[:, None])
        return np.concatenate(parts, dtype=np.float64)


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
) -> tuple[DiffusionMap, NDArray]:
    """Return the map with `k` eigenpairs, and ψ·λ for `cells`, in one n × n array."""
    n = cells.shape[0]
    distances, epsilon, kernel, connected = _kernel(cells, metric, epsilon)
    root = np.sqrt(kernel @ connected.astype(kernel.dtype)) * connected
    inverse_root = np.divide(1, root, out=np.zeros_like(root), where=connected)
    trivial = root / np.linalg.norm(root)
    # Moving the trivial eigenvalue from 1 to −1 leaves the vector that separates two
    # unconnected groups, whose eigenvalue is 1 too, well defined.
    for block in row_blocks(n, CACHE_VALUES // n):
        rows = kernel[block]
        rows *= inverse_root
        rows *= inverse_root[block, None]
        rows -= np.outer(2 * trivial[block], trivial)
    cut_off = np.flatnonzero(~connected)
    kernel[cut_off, cut_off] = -1
    values, vectors = leading_eigenpairs(kernel, min(k, connected.sum() - 1))

    to_psi = (inverse_root * np.linalg.norm(root))[:, None]
    model = DiffusionMap(distances, epsilon, values, connected, vectors * to_psi, connected)
    # One more step of the walk is what `project` computes, to the last digits.
    projected = (kernel @ vectors.astype(kernel.dtype)) * to_psi.astype(np.float64)
    if cut_off.size:
        projected[cut_off] = model.project(cells[cut_off])
    return model, projected


def fit_landmarks(
    cells: Matrix, rows: NDArray, landmarks: NDArray, metric: Metric, epsilon: float | None, k: int
) -> tuple[DiffusionMap, NDArray]:
    """Do as `fit_exact` for `rows`, with K ≈ F·Fᵀ for Nyström features F of `landmarks`."""
    if epsilon is None:
        # Landmarks favour remote cells, so the width comes from an even sample.
        even = np.linspace(0, len(rows) - 1, len(landmarks)).astype(int)
        epsilon = _auto_epsilon(_among(cells[rows[even]], metric)[1])
    distances, epsilon, kernel, connected = _kernel(cells[landmarks], metric, epsilon)
    kernel[~connected] = kernel[:, ~connected] = 0
    rank = min(max(LANDMARK_RANK, 2 * k), max(len(landmarks) // 4, 10))
    values, vectors = leading_eigenpairs(kernel, rank)
    # The kernel is not positive definite, and only its positive part has a root.
    positive = values > 1e-6 * values[0]
    to_features = vectors[:, positive] / np.sqrt(values[positive])

    n, empty = len(rows), np.empty(0)
    model = DiffusionMap(distances, epsilon, empty, connected, empty, empty)
    weights = np.c_[to_features, connected].astype(kernel.dtype)
    sums, scale = np.empty((n, weights.shape[1]), dtype=kernel.dtype), np.empty(n)
    total = np.zeros(positive.sum())
    for block in progress(distances.blocks(n), "Diffusion kernel"):
        relative, scale[block] = _relative_kernel(model, cells[rows[block]])
        sums[block] = relative @ weights
        total += scale[block] @ sums[block, :-1]
    total *= connected.sum() / n

    # The eigenvectors of (D^-½·F)·(D^-½·F)ᵀ come from the small product the other way.
    blocks = row_blocks(n, 8192)
    degree = np.concatenate([_degree(np.c_[sums[b, :-1] @ total, sums[b, -1]]) for b in blocks])
    gram = np.zeros((len(total), len(total)))
    for block in blocks:
        features = sums[block, :-1] * np.sqrt(scale[block] / degree[block])[:, None]
        gram += features.T @ features
    gram *= connected.sum() / n
    trivial = total / np.linalg.norm(total)
    values, mixes = np.linalg.eigh(gram - 2 * np.outer(trivial, trivial))
    k = min(k, len(total) - 1)
    values, mixes = values[::-1][:k], mixes[:, ::-1][:, :k]
    mixes = mixes * np.sqrt(np.abs(values)) * np.linalg.norm(total)

    projected = np.concatenate([sums[b, :-1] @ mixes / degree[b, None] for b in blocks])
    numerator, denominator = to_features @ mixes, to_features @ total
    return model._replace(
        eigenvalues=values, numerator=numerator, denominator=denominator
    ), projected


def _among(cells: Matrix, metric: Metric) -> tuple[Distances, NDArray]:
    """Return the measure, and the distances among `cells`."""
    distances, among = Distances(cells, metric), np.empty((cells.shape[0],) * 2, dtype=cells.dtype)
    distances.fill(cells, among)
    return distances, among


def _kernel(
    cells: Matrix, metric: Metric, epsilon: float | None
) -> tuple[Distances, float, NDArray, NDArray]:
    """Return the measure, ε, the kernel among `cells`, and which are not isolated."""
    n = cells.shape[0]
    distances, kernel = _among(cells, metric)
    epsilon = _auto_epsilon(kernel) if epsilon is None else epsilon
    reach = np.empty(n)
    for block in row_blocks(n, CACHE_VALUES // n):
        rows = kernel[block]
        if np.isinf(epsilon):
            np.subtract(2, rows, out=rows)
        else:
            rows *= rows
            rows *= -1 / epsilon
            _exp(rows)
        np.fill_diagonal(rows[:, block], 0)
        reach[block] = rows.sum(axis=1)
    np.fill_diagonal(kernel, 2 if np.isinf(epsilon) else 1)
    if not np.isfinite(reach).all():
        raise InputError(f"Some {metric} distances are undefined. Use another metric.", "metric")
    if not np.any(reach > ISOLATED):
        raise InputError(
            f"With a kernel width of {epsilon:g} no cell reaches another. Raise it, or use 'auto'.",
            "epsilon",
        )
    return distances, epsilon, kernel, reach > ISOLATED


def _auto_epsilon(distances: NDArray) -> float:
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


def _relative_kernel(model: DiffusionMap, cells: Matrix) -> tuple[NDArray, NDArray]:
    """Return kernel rows over their largest values, so none vanishes, and those."""
    rows = model.distances(cells)
    if np.isinf(model.epsilon):
        return np.maximum(2 - rows, ISOLATED) * model.connected, np.ones(len(rows))
    rows *= rows
    rows[:, ~model.connected] = np.inf
    nearest = rows.min(axis=1, keepdims=True)
    rows -= nearest
    rows *= -1 / model.epsilon
    return _exp(rows), np.exp(nearest[:, 0].astype(np.float64) / -model.epsilon)


def _exp(values: NDArray) -> NDArray:
    # The floor keeps out subnormal numbers, which slow every later product.
    return np.exp(np.maximum(values, -60, out=values), out=values)


def _degree(sums: NDArray) -> NDArray:
    """Take the modelled row sum, unless it is far below the plain one beside it.

    The two agree in the exact method. Landmarks can model a remote cell's as negative.
    """
    return np.maximum(sums[:, -2], 0.25 * sums[:, -1])
