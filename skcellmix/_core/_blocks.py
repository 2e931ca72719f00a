"""Go through a large matrix a block of rows at a time, and sum it by groups of rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._tables import Matrix, dense
from ._tasks import progress

BLOCK_ROWS = 2048


def row_blocks(n_rows: int, size: int) -> list[slice]:
    """Cut `n_rows` into consecutive slices of `size` rows, and of at least one."""
    size = max(1, size)
    return [slice(i, min(i + size, n_rows)) for i in range(0, n_rows, size)]


def take_rows(counts: Any, block: slice) -> Any:
    """Return ``counts[block]``, which must not be written to.

    For CSR this spares the scan of columns and the copy that SciPy makes.
    """
    if not isinstance(counts, sparse.csr_array):
        return counts[block]
    ends = counts.indptr[block.start : block.stop + 1]
    entries = slice(ends[0], ends[-1])
    rows = sparse.csr_array((len(ends) - 1, counts.shape[1]), dtype=counts.dtype)
    rows.data, rows.indices = counts.data[entries], counts.indices[entries]
    rows.indptr = ends - ends[0]
    return rows


def as_sparse(counts: Matrix) -> sparse.csr_array:
    """Return CSR, without the copy that SciPy's constructor makes of a block of rows."""
    if isinstance(counts, sparse.csr_array):
        return counts
    return sparse.csr_array(counts.astype(np.float32) if counts.dtype == np.float16 else counts)


def row_totals(counts: Matrix) -> NDArray:
    """Sum each row in double precision, without converting the whole matrix."""
    ones = np.ones(counts.shape[1])
    blocks = row_blocks(counts.shape[0], 2048)
    return np.concatenate([take_rows(counts, block) @ ones for block in blocks])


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


def add_precisely(counts: Matrix, codes: NDArray, n_groups: int = 0) -> NDArray:
    """Do as `add_by_group` in double precision, without converting the whole matrix."""
    blocks, n = row_blocks(len(codes), 4096), max(n_groups, codes.max() + 1)
    parts = (add_by_group(take_rows(counts, b).astype(float), codes[b], n) for b in blocks)
    return sum(parts, np.zeros(()))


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
