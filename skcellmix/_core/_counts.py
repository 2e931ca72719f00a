"""Check that a table of cells × genes holds raw counts. It may be sparse and very large."""

import numpy as np
from scipy import sparse

from ._errors import InputError, listing
from ._tables import Matrix, Table

WHERE_COUNTS_ARE = "AnnData usually keeps raw counts in .layers['counts'] or .raw.X."
# What check_array or validate is told of counts, before check_counts.
COUNT_OPTIONS = {"accept_sparse": "csr", "ensure_all_finite": False}


def check_counts(counts: Matrix, table: Table) -> Matrix:
    """Refuse values of `table` that are missing, negative or logged. Sum split entries."""
    table.check_finite(counts, "cell", "gene", "Counts cannot be missing; use 0.")
    if isinstance(counts, sparse.csr_array) and not counts.has_canonical_format:
        counts = counts.copy()
        counts.sum_duplicates()
    values = counts.data if isinstance(counts, sparse.csr_array) else counts
    if values.size and values.min() < 0:
        raise InputError(
            "Negative values in data, first in cell "
            f"{listing(table.rows[(counts < 0).nonzero()[0][:1]])}: it is scaled or "
            f"corrected, but raw counts are needed. {WHERE_COUNTS_ARE}",
        )
    if counts.shape[1] >= 20 and is_fractional(counts) and 1 < values.max() < 20:
        raise InputError(
            f"The values look log-normalised (fractional, at most {values.max():.3g}), "
            f"but raw counts are needed. {WHERE_COUNTS_ARE} If these are fractional "
            "counts, round them."
        )
    return counts


def is_fractional(counts: Matrix) -> bool:
    """Say whether the first thousand cells hold anything but whole numbers."""
    head = counts[:1000]
    values = head.data if isinstance(head, sparse.csr_array) else head
    return bool(values.dtype.kind == "f" and np.any(values != np.rint(values)))
