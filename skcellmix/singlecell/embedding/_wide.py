"""The diffusion map of the widest kernel, exact for any number of cells, on arrays.

The walk steps between two cells in proportion to 1 + r, their correlation plus one. With U
the cells as centred rows of unit length, that kernel is F·Fᵀ for F = [1, U]. Its eigenvectors
therefore come from a matrix of genes × genes, and no cell needs to be left out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core._blocks import row_blocks
from ..._core._tables import Matrix, dense
from ..._core._tasks import one_blas_thread, progress
from ._diffusion import leading_eigenpairs
from ._distances import BLOCK_VALUES, dense_blocks, unit_rows


class WideMap(NamedTuple):
    """A fitted map. `weights` turns a row of F into ψ·λ times its row sum, then that sum."""

    centred: bool
    eigenvalues: NDArray
    weights: NDArray
    epsilon: float = np.inf

    # Threads only slow products this small, and badly so on a busy machine.
    @one_blas_thread()
    def project(self, cells: Matrix) -> NDArray:
        """Return ψ·λ for each of `cells`."""
        slopes = self.weights[1:].astype(cells.dtype)
        result = np.empty((cells.shape[0], len(self.eigenvalues)))
        for block in progress(dense_blocks(cells), "Placing cells"):
            sums = self.weights[0] + unit_rows(dense(cells[block]), self.centred) @ slopes
            result[block] = sums[:, :-1] / np.maximum(sums[:, -1:], 1)
        return result


def fit_wide(cells: Matrix, rows: NDArray, centred: bool, k: int) -> WideMap:
    """Return the map of these `rows` of `cells`, with `k` eigenpairs."""
    n, n_genes = len(rows), cells.shape[1]
    blocks = [rows[block] for block in row_blocks(n, BLOCK_VALUES // n_genes)]
    total = np.zeros(n_genes)
    for block in blocks:
        total += unit_rows(dense(cells[block]), centred).sum(axis=0)
    gram = np.zeros((n_genes + 1, n_genes + 1))
    for block in progress(blocks, "Diffusion kernel"):
        features = unit_rows(dense(cells[block]), centred)
        inverse_root = 1 / np.sqrt(n + features @ total.astype(features.dtype))
        features *= inverse_root[:, None]
        gram[0] += np.r_[inverse_root @ inverse_root, inverse_root @ features]
        gram[1:, 1:] += features.T @ features
    gram[:, 0] = gram[0]

    total = np.r_[n, total]
    trivial = total / np.linalg.norm(total)
    gram -= 2 * np.outer(trivial, trivial)
    with one_blas_thread():
        values, mixes = leading_eigenpairs(gram, min(k, n - 1, n_genes))
    weights = mixes * np.sqrt(np.abs(values)) * np.linalg.norm(total)
    return WideMap(centred, values, np.c_[weights, total])
