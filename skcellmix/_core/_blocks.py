"""Go through a large matrix a block of rows at a time, and sum it by groups of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._tables import Matrix, dense
from ._tasks import progress

# So many values stay in the cache, where arithmetic is several times as fast.
CACHE_VALUES = 2**16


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


class Entries(NamedTuple):
    """The values that are stored for a few rows, with their columns."""

    rows: slice
    lengths: NDArray
    columns: NDArray
    values: NDArray

    def spread(self, by_row: NDArray) -> NDArray:
        """Give each entry the item of its row."""
        return by_row[self.rows].repeat(self.lengths)


def entries(counts: Matrix) -> Iterator[Entries]:
    """Go through the stored values of a matrix, as many at a time as stay in the cache."""
    for rows in row_blocks(counts.shape[0], CACHE_VALUES * counts.shape[0] // (counts.size + 1)):
        if isinstance(counts, sparse.csr_array):
            ends = counts.indptr[rows.start : rows.stop + 1]
            own = slice(ends[0], ends[-1])
            columns = counts.indices[own].astype(np.intp)
            yield Entries(rows, np.diff(ends), columns, counts.data[own])
        else:
            found = counts[rows] != 0
            yield Entries(rows, found.sum(axis=1), found.nonzero()[1], counts[rows][found])


def row_totals(counts: Matrix) -> NDArray:
    """Sum each row in double precision, without converting the whole matrix."""
    if not isinstance(counts, sparse.csr_array):
        return counts.sum(axis=1, dtype=float)
    totals = np.zeros(counts.shape[0])
    for block in row_blocks(len(totals), 2048):
        rows = take_rows(counts, block)
        filled = np.flatnonzero(np.diff(rows.indptr))
        totals[block][filled] = np.add.reduceat(rows.data, rows.indptr[filled], dtype=float)
    return totals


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
    totals, starts = _slots(codes, n_groups, counts.shape[1], 1)
    for part in entries(counts):
        np.add.at(totals.ravel(), part.spread(starts) + part.columns, part.values.astype(float))
    return totals[0, 1:]


def sum_by_group(
    counts: Matrix, codes: NDArray, scale: NDArray | None = None, n_groups: int = 0
) -> GroupSums:
    """Sum the cells of each code from 0, each multiplied by its `scale`. -1 skips a cell."""
    totals, starts = _slots(codes, n_groups, counts.shape[1], 3)
    for part in progress(entries(counts), "Sums by group"):
        slots, values = part.spread(starts) + part.columns, part.values.astype(float)
        if scale is not None:
            values *= part.spread(scale)
        for total, terms in zip(totals, (values, values**2, 1.0 * (values != 0)), strict=True):
            np.add.at(total.ravel(), slots, terms)
    return GroupSums(np.bincount(codes[codes >= 0], minlength=n_groups), *totals[:, 1:])


def _slots(codes: NDArray, n_groups: int, n_genes: int, n_sums: int) -> tuple[NDArray, NDArray]:
    """Return zeros to add to, and where each row's group starts. The first is for skipped rows."""
    shape = n_sums, max(n_groups, codes.max(initial=-1) + 1) + 1, n_genes
    return np.zeros(shape), (codes.astype(np.intp) + 1) * n_genes
