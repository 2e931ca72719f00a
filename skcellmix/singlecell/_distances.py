"""Distances from a block of cells to a fixed set of reference cells."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist

from .._core._blocks import row_blocks

BLOCK_VALUES = 2**21


class Distances:
    """Measure by `metric` against `reference`, dense or CSR, of which a copy is kept.

    A pair whose correlation is undefined counts as uncorrelated.
    """

    def __init__(self, reference: Any, metric: Any) -> None:
        self.metric, self.n_cells = metric, reference.shape[0]
        self.gappy = has_nan(reference)
        self.angular, self.centred = (metric in ("correlation", "cosine"), metric != "cosine")
        if self.angular and not sparse.issparse(reference):
            self.reference = _unit_rows(reference, self.centred)
            return
        self.reference = reference.copy()
        if self.angular:
            self.inverse_norm = np.concatenate(
                [
                    _centre(dense(reference[block]), self.centred)[1]
                    for block in dense_blocks(reference)
                ]
            )

    def __call__(self, cells: Any) -> NDArray:
        """Return cells × reference cells."""
        cells = dense(cells).astype(self.reference.dtype, copy=False)
        if not self.angular:
            return self._against_blocks(cells)
        cells = _unit_rows(cells, self.centred)
        if self.gappy or has_nan(cells):
            return self._against_blocks(cells)
        similarity = cells @ self.reference.T
        if sparse.issparse(self.reference):
            # One side is centred already, so the other needs only its norm.
            similarity = np.ascontiguousarray(similarity * self.inverse_norm)
        return np.subtract(1, similarity, out=similarity)

    def fill(self, cells: Any, out: NDArray) -> None:
        """Fill `out` with the distances among `cells`, which are the reference."""
        if self.angular and not (self.gappy or sparse.issparse(cells)):
            # NumPy computes only half of a product with its own transpose.
            np.subtract(1, np.matmul(self.reference, self.reference.T, out=out), out=out)
        else:
            for block in self.blocks(cells):
                out[block] = self(cells[block])
        np.fill_diagonal(out, 0)

    def blocks(self, cells: Any) -> list[slice]:
        """Cut `cells` into blocks whose distances take little memory."""
        values = BLOCK_VALUES // (4 if self.gappy else 1)
        size = min(values // max(self.n_cells, cells.shape[1]), self.n_cells // 32)
        return row_blocks(cells.shape[0], max(size, 64))

    def _against_blocks(self, cells: NDArray) -> NDArray:
        parts = [
            self._between(cells, dense(self.reference[block]))
            for block in dense_blocks(self.reference)
        ]
        return np.hstack(parts).astype(cells.dtype, copy=False)

    def _between(self, a: NDArray, b: NDArray) -> NDArray:
        if self.metric == "correlation":
            return 1 - _pairwise_complete(a, b)
        if self.metric == "euclidean":
            # Measured from among the cells, an offset in the data costs no precision.
            a, b = (np.subtract(rows, b[0], dtype=np.float64) for rows in (a, b))
            squares = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
            return np.sqrt(np.maximum(squares, 0))
        return cdist(a, b, "cityblock" if self.metric == "manhattan" else self.metric)


def dense(cells: Any) -> NDArray:
    """Return a block of cells as an array."""
    return cells.toarray() if sparse.issparse(cells) else cells


def dense_blocks(cells: Any) -> list[slice]:
    """Cut `cells` into blocks that are small enough to make dense."""
    return row_blocks(cells.shape[0], BLOCK_VALUES // cells.shape[1])


def has_nan(cells: Any) -> bool:
    """Say whether any value is missing."""
    return bool(np.isnan((cells.data if sparse.issparse(cells) else cells).sum()))


def constant_rows(cells: Any) -> NDArray:
    """Flag the cells that have fewer than two different values."""
    blocks = (dense(cells[block]) for block in dense_blocks(cells))
    return ~np.concatenate([_varies(block) for block in blocks])


def _varies(cells: NDArray) -> NDArray:
    return np.fmax.reduce(cells, axis=1) > np.fmin.reduce(cells, axis=1)


def _centre(cells: NDArray, centred: bool) -> tuple[NDArray, NDArray]:
    """Return a copy, perhaps centred, and its rows' inverse norms: 0 if undefined."""
    if has_nan(cells):
        mean = np.nansum(cells, axis=1) / np.maximum((~np.isnan(cells)).sum(axis=1), 1)
        rows = cells - mean[:, None].astype(cells.dtype)
        known = np.nan_to_num(rows)
    else:
        rows = known = cells - centred * cells.mean(axis=1, keepdims=True)
    norm = np.sqrt(np.einsum("ij,ij->i", known, known))
    defined = _varies(cells) if centred else norm > 0
    return rows, np.divide(1, norm, out=np.zeros_like(norm), where=defined)


def _unit_rows(cells: NDArray, centred: bool) -> NDArray:
    rows, inverse_norm = _centre(cells, centred)
    rows *= inverse_norm[:, None]
    return rows


def _pairwise_complete(a: NDArray, b: NDArray) -> NDArray:
    """Correlate each pair of rows over the columns that both have."""
    has_a, has_b = (~np.isnan(a)).astype(float), (~np.isnan(b)).astype(float)
    a, b = np.nan_to_num(a.astype(float)), np.nan_to_num(b.astype(float))
    n = np.maximum(has_a @ has_b.T, 1)
    sum_a, sum_b = a @ has_b.T, has_a @ b.T
    square_a, square_b = a**2 @ has_b.T, has_a @ (b**2).T
    spread_a, spread_b = square_a - sum_a**2 / n, square_b - sum_b**2 / n
    defined = (spread_a > 1e-12 * square_a) & (spread_b > 1e-12 * square_b)
    covariance = a @ b.T - sum_a * sum_b / n
    return np.where(defined, covariance, 0) / np.sqrt(np.where(defined, spread_a * spread_b, 1))
