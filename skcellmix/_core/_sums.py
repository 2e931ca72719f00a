"""Sums over groups of cells, straight from sparse counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._blocks import as_sparse, row_blocks, take_rows
from ._tables import Matrix, dense
from ._tasks import progress

BLOCK_ROWS = 2048


@dataclass(frozen=True)
class GroupSums:
    """Each group's number of cells, and three sums as groups × genes.

    The sums of several blocks of cells add up to those of all.
    """

    sizes: NDArray
    sums: NDArray
    squares: NDArray
    detected: NDArray
    """The number of cells with a value other than zero."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(np.add, vars(self).values(), vars(other).values()))

    def merge(self, codes: NDArray) -> Self:
        """Add up the groups that share a code, as subclusters add up to their clusters."""
        return type(self)(*(add_by_group(values, codes) for values in vars(self).values()))

    @property
    def mean(self) -> NDArray:
        """The mean value of a cell."""
        return self.sums / self.sizes[:, None]

    @property
    def variance(self) -> NDArray:
        """The variance between cells, or 0 for a single cell."""
        spread = np.maximum(self.squares - self.sums * self.mean, 0)
        return spread / np.maximum(self.sizes - 1, 1)[:, None]


def add_by_group(values: Matrix, codes: NDArray, n_groups: int = 0) -> NDArray:
    """Add up the rows of each code from 0. A code of -1 skips its row."""
    rows = np.flatnonzero(codes >= 0)
    ones = np.ones(len(rows), dtype=values.dtype if values.dtype.kind == "f" else np.int64)
    # Wide indices would have SciPy copy those of sparse values.
    places = codes[rows].astype(np.int32), rows.astype(np.int32)
    members = sparse.csr_array((ones, places), (max(n_groups, codes.max() + 1), len(codes)))
    return dense(members @ values)


def sum_by_group(
    counts: Matrix, codes: NDArray, scale: NDArray | None = None, n_groups: int = 0
) -> GroupSums:
    """Sum the cells of each code from 0, each multiplied by its `scale`. -1 skips a cell."""
    sizes, n_genes = np.bincount(codes[codes >= 0], minlength=n_groups), counts.shape[1]
    # Skipped cells go to a first row, which is dropped.
    totals = np.zeros((3, (len(sizes) + 1) * n_genes))
    for block in progress(row_blocks(len(codes), BLOCK_ROWS), "Sums by group"):
        cells = as_sparse(take_rows(counts, block))
        lengths = np.diff(cells.indptr)
        slots = ((codes[block].astype(np.intp) + 1) * n_genes).repeat(lengths) + cells.indices
        values = cells.data * (1.0 if scale is None else scale[block].repeat(lengths))
        values = values.astype(np.float64, copy=False)
        for total, weights in zip(totals, (values, values**2, values != 0), strict=True):
            total += np.bincount(slots, weights, len(total))
    return GroupSums(sizes, *totals.reshape(3, -1, n_genes)[:, 1:])
