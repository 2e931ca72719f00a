"""Go through a large matrix a block of rows at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._tables import Matrix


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
    rows.data, rows.indices, rows.indptr = (
        counts.data[entries],
        counts.indices[entries],
        ends - ends[0],
    )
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
