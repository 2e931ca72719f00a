"""Distances from a block of cells to a fixed set of reference cells."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import euclidean_distances

from ..._core._blocks import row_blocks
from ..._core._tables import Matrix, dense
from .._sampling import dense_blocks

Metric: TypeAlias = str | Callable[[NDArray, NDArray], float]

ANGULAR = ("correlation", "cosine")
BLOCK_VALUES = 2**21


class Distances:
    """Measure by `metric` against `reference`, dense or CSR, of which a copy is kept.

    Correlations and cosines are one matrix product. A pair whose correlation is undefined
    counts as uncorrelated. Other metrics are SciPy's and scikit-learn's.
    """

    def __init__(self, reference: Matrix, metric: Metric) -> None:
        self.metric, self.n_cells = metric, reference.shape[0]
        self.angular, self.centred = metric in ANGULAR, metric != "cosine"
        gappy = [_has_gap(dense(reference[block])) for block in dense_blocks(reference)]
        self.gappy = np.flatnonzero(np.concatenate(gappy))
        if self.angular and not sparse.issparse(reference):
            self.reference = unit_rows(reference, self.centred)
            self.gaps = np.isnan(reference[self.gappy])
            return
        self.reference = reference.copy()
        if self.angular:
            blocks = (dense(reference[block]) for block in dense_blocks(reference))
            self.inverse_norm = np.concatenate([_centre(b, self.centred)[1] for b in blocks])

    def __call__(self, cells: Matrix) -> NDArray:
        """Return cells × reference cells."""
        cells = dense(cells).astype(self.reference.dtype, copy=False)
        if not self.angular:
            return self._by_blocks(self._between, cells, np.arange(self.n_cells))
        similarity = unit_rows(cells, self.centred) @ self.reference.T
        if sparse.issparse(self.reference):
            # One side is centred already, so the other needs only its norm.
            similarity = np.ascontiguousarray(similarity * self.inverse_norm)
        # Only the pairs in which a cell has a gap need the slow formula.
        if self.gappy.size:
            similarity[:, self.gappy] = self._by_blocks(_pairwise_complete, cells, self.gappy)
        if (gappy := _has_gap(cells)).any():
            everyone = np.arange(self.n_cells)
            similarity[gappy] = self._by_blocks(_pairwise_complete, cells[gappy], everyone)
        return np.subtract(1, similarity, out=similarity)

    def fill(self, cells: Matrix, out: NDArray) -> None:
        """Fill `out` with the distances among `cells`, which are the reference."""
        if self.angular and not sparse.issparse(cells):
            # NumPy computes only half of a product with its own transpose.
            np.subtract(1, np.matmul(self.reference, self.reference.T, out=out), out=out)
            for block in self.blocks(len(self.gappy)):
                rows = self.gappy[block]
                out[rows] = 1 - self._by_blocks(
                    _pairwise_complete, cells[rows], np.arange(len(out))
                )
                out[:, rows] = out[rows].T
        else:
            for block in self.blocks(self.n_cells):
                out[block] = self(cells[block])
        np.fill_diagonal(out, 0)

    def blocks(self, n_cells: int) -> list[slice]:
        """Cut cells into blocks whose distances take little memory."""
        size = min(BLOCK_VALUES // max(self.reference.shape), self.n_cells // 32)
        return row_blocks(n_cells, max(size, 64))

    def _by_blocks(
        self, measure: Callable[[NDArray, NDArray], NDArray], cells: NDArray, among: NDArray
    ) -> NDArray:
        blocks = row_blocks(len(among), BLOCK_VALUES // cells.shape[1])
        parts = [measure(cells, self._reference_rows(among[block])) for block in blocks]
        return np.hstack(parts).astype(cells.dtype, copy=False)

    def _reference_rows(self, rows: NDArray) -> NDArray:
        """Return some reference cells, dense, with their gaps."""
        values = dense(self.reference[rows])
        if self.angular and not sparse.issparse(self.reference):
            gappy = np.isin(rows, self.gappy)
            gaps = self.gaps[np.searchsorted(self.gappy, rows[gappy])]
            values[gappy] = np.where(gaps, np.nan, values[gappy])
        return values

    def _between(self, a: NDArray, b: NDArray) -> NDArray:
        if self.metric == "euclidean":
            # Measured from among the cells, an offset in the data costs no precision.
            return euclidean_distances(*(np.subtract(x, b[0], dtype=np.float64) for x in (a, b)))
        return cdist(a, b, "cityblock" if self.metric == "manhattan" else self.metric)


def constant_rows(cells: Matrix) -> NDArray:
    """Flag the cells that have fewer than two different values."""
    return ~np.concatenate([_varies(dense(cells[block])) for block in dense_blocks(cells)])


def unit_rows(cells: NDArray, centred: bool) -> NDArray:
    """Return rows whose products are correlations, or cosines. Gaps become zeros."""
    rows, inverse_norm = _centre(cells, centred)
    rows *= inverse_norm[:, None]
    return rows


def _has_gap(cells: NDArray) -> NDArray:
    return np.isnan(cells.sum(axis=1))


def _varies(cells: NDArray) -> NDArray:
    return np.fmax.reduce(cells, axis=1) > np.fmin.reduce(cells, axis=1)


def _centre(cells: NDArray, centred: bool) -> tuple[NDArray, NDArray]:
    """Return a copy, perhaps centred, and its rows' inverse norms: 0 if undefined."""
    mean = cells.mean(axis=1, keepdims=True)
    rows = cells - centred * mean
    if (gappy := np.isnan(mean[:, 0])).any():
        known = np.ma.masked_invalid(cells[gappy])
        rows[gappy] = (known - known.mean(axis=1, keepdims=True)).filled(0)
    norm = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    defined = _varies(cells) if centred else norm > 0
    return rows, np.divide(1, norm, out=np.zeros_like(norm), where=defined)


def _pairwise_complete(a: NDArray, b: NDArray) -> NDArray:
    """Correlate each pair of rows over the columns that both have."""
    has_a, has_b = (~np.isnan(a)).astype(float), (~np.isnan(b)).astype(float)
    a, b = (unit_rows(rows.astype(float), centred=True) for rows in (a, b))
    n = np.maximum(has_a @ has_b.T, 1)
    sum_a, sum_b = a @ has_b.T, has_a @ b.T
    square_a, square_b = a**2 @ has_b.T, has_a @ (b**2).T
    spread_a, spread_b = square_a - sum_a**2 / n, square_b - sum_b**2 / n
    defined = (spread_a > 1e-12 * square_a) & (spread_b > 1e-12 * square_b)
    covariance = a @ b.T - sum_a * sum_b / n
    return np.where(defined, covariance, 0) / np.sqrt(np.where(defined, spread_a * spread_b, 1))
