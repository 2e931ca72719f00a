"""Distances from a block of cells to a fixed set of reference cells."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import euclidean_distances

from ..._core._blocks import row_blocks
from ..._core._errors import InputError
from ..._core._tables import Matrix, dense

Metric: TypeAlias = str | Callable[[NDArray, NDArray], float]

ANGULAR = ("correlation", "cosine")
BLOCK_VALUES = 2**21


class Distances:
    """Measure by `metric` against `reference`, of which a dense copy is kept.

    Correlations and cosines are one matrix product. A pair whose correlation is undefined
    counts as uncorrelated. Other metrics are SciPy's and scikit-learn's.
    """

    def __init__(self, reference: Matrix, metric: Metric) -> None:
        reference, self.metric = dense(reference), metric
        self.gaps, self.reference = np.isnan(reference), self._prepare(reference).copy()

    def __call__(self, cells: Matrix) -> NDArray:
        """Return cells × reference cells."""
        cells = dense(cells).astype(self.reference.dtype, copy=False)
        return self._measure(self._prepare(cells), np.isnan(cells))

    def among(self) -> NDArray:
        """Return the distances among the reference cells."""
        result = self._measure(self.reference, self.gaps)
        np.fill_diagonal(result, 0)
        return result

    def _prepare(self, cells: NDArray) -> NDArray:
        return unit_rows(cells, self.metric == "correlation") if self.metric in ANGULAR else cells

    def _measure(self, cells: NDArray, gaps: NDArray) -> NDArray:
        reference, size = self.reference, BLOCK_VALUES // len(self.reference)
        if self.metric not in ANGULAR:
            result = np.empty((len(cells), len(reference)), dtype=cells.dtype)
            for block in row_blocks(len(cells), size):
                result[block] = self._between(cells[block])
            return result
        result = cells @ reference.T
        # Only the pairs in which a cell has a gap need the slow formula.
        ours, theirs = (cells, gaps), (reference, self.gaps)
        for out, (a, a_gaps), (b, b_gaps) in [(result, ours, theirs), (result.T, theirs, ours)]:
            gappy = np.flatnonzero(a_gaps.any(axis=1))
            for rows in (gappy[block] for block in row_blocks(len(gappy), size)):
                out[rows] = _pairwise_complete(a[rows], ~a_gaps[rows], b, ~b_gaps)
        return np.subtract(1, result, out=result)

    def _between(self, a: NDArray) -> NDArray:
        b = self.reference
        if self.metric == "euclidean":
            # Measured from among the cells, an offset in the data costs no precision.
            return euclidean_distances(*(np.subtract(x, b[0], dtype=np.float64) for x in (a, b)))
        return cdist(a, b, "cityblock" if self.metric == "manhattan" else self.metric)


def undefined_distances(metric: Metric) -> InputError:
    """Return the error for a metric that gave NaN."""
    text = f"Some {metric} distances are undefined. Use another metric, such as `metric='auto'`."
    return InputError(text, "metric")


def varies(cells: NDArray) -> NDArray:
    """Flag the cells that have two different values."""
    return np.fmax.reduce(cells, axis=1) > np.fmin.reduce(cells, axis=1)


def unit_rows(cells: NDArray, centred: bool) -> NDArray:
    """Return rows whose products are correlations, or cosines: 0 if undefined, and at gaps."""
    mean = cells.mean(axis=1, keepdims=True)
    rows = cells - centred * mean
    if (gappy := np.isnan(mean[:, 0])).any():
        known = np.ma.masked_invalid(cells[gappy])
        rows[gappy] = (known - known.mean(axis=1, keepdims=True)).filled(0)
    norm = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    defined = varies(cells) if centred else norm > 0
    rows *= np.divide(1, norm, out=np.zeros_like(norm), where=defined)[:, None]
    return rows


def _pairwise_complete(a: NDArray, has_a: NDArray, b: NDArray, has_b: NDArray) -> NDArray:
    """Correlate each pair of rows over the columns that both have. The others hold 0."""
    a, has_a, b, has_b = (np.asarray(part, dtype=float) for part in (a, has_a, b, has_b))
    n = np.maximum(has_a @ has_b.T, 1)
    sum_a, sum_b = a @ has_b.T, has_a @ b.T
    square_a, square_b = a**2 @ has_b.T, has_a @ (b**2).T
    spread_a, spread_b = square_a - sum_a**2 / n, square_b - sum_b**2 / n
    defined = (spread_a > 1e-12 * square_a) & (spread_b > 1e-12 * square_b)
    covariance = a @ b.T - sum_a * sum_b / n
    return np.where(defined, covariance, 0) / np.sqrt(np.where(defined, spread_a * spread_b, 1))
