"""The diffusion map of a kernel F·Fᵀ with few features F, in linear time, on arrays.

Its eigenvectors come from a matrix of features × features. The flat kernel 1 + r, for the
correlation r, is exactly such a product: F is 1 and the cell as a centred row of unit length.
Any other kernel comes close to one, with Nyström's features of some landmark cells.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..._core._blocks import row_blocks
from ..._core._tables import Matrix, dense
from ..._core._tasks import one_blas_thread, progress
from ._dense import GlobalMap, auto_epsilon, leading_eigenpairs, make_kernel, ratio
from ._distances import BLOCK_VALUES, Distances, Metric, unit_rows

# Eigenpairs of the landmarks' kernel that stand for the whole kernel. Past a quarter
# of the landmarks they are noise, and inflate the map's trailing eigenvalues.
LANDMARK_RANK = 256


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
    return np.insert(unit_rows(dense(cells), centred), 0, 1, axis=1)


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
