"""Input checks for cells × genes tables, which may be sparse and very large."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from ._checks import check_finite, listing, row_names
from ._progress import row_blocks

_WHERE_COUNTS_ARE = "AnnData usually keeps raw counts in .layers['counts'] or .raw.X."


def unwrap(counts: Any) -> Any:
    """Return the matrix in an AnnData or a sparse DataFrame; anything else as it is."""
    if hasattr(counts, "var_names"):
        return counts.X
    if isinstance(counts, pd.DataFrame) and hasattr(counts, "sparse"):
        return sparse.csr_array(counts.sparse.to_coo())
    return counts


def name_genes(counts: Any, genes: Any, n_genes: int) -> pd.Index:
    """Return `genes` if given, else the names in `counts`, else the positions."""
    if genes is None:
        genes = getattr(counts, "var_names", getattr(counts, "columns", range(n_genes)))
    if len(genes) != n_genes:
        raise ValueError(
            f"genes has {len(genes):,} names for {n_genes:,} columns. Rows must be "
            "cells and columns genes."
        )
    return pd.Index(genes)


def check_counts(
    estimator: BaseEstimator, X: Any, reset: bool = True, **limits: int
) -> Any:
    """Validate raw counts for `estimator`, and return them as CSR or as an array."""
    named = pd.DataFrame(columns=X.var_names) if hasattr(X, "var_names") else X
    counts = check_array(
        unwrap(X), accept_sparse="csr", ensure_all_finite=False, **limits
    )
    validate_data(estimator, named, reset=reset, skip_check_array=True)
    check_finite(counts, X, "cell", "gene", "Counts cannot be missing; use 0.")
    values = counts.data if sparse.issparse(counts) else counts
    if values.size and values.min() < 0:
        raise ValueError(
            "Negative values in data, first in cell "
            f"{listing(row_names(X, (counts < 0).nonzero()[0][:1]))}: it is scaled or "
            f"corrected, but raw counts are needed. {_WHERE_COUNTS_ARE}"
        )
    if counts.shape[1] >= 20 and is_fractional(counts) and 1 < values.max() < 20:
        raise ValueError(
            f"The values look log-normalised (fractional, at most {values.max():.3g}), "
            f"but raw counts are needed. {_WHERE_COUNTS_ARE} If these are fractional "
            "counts, round them."
        )
    return counts


def is_fractional(counts: Any) -> bool:
    """Say whether the first thousand cells hold anything but whole numbers."""
    head = counts[:1000]
    values = head.data if sparse.issparse(head) else head
    return bool(values.dtype.kind == "f" and np.any(values != np.rint(values)))


def row_totals(counts: Any) -> NDArray:
    """Sum each row in double precision, without converting the whole matrix."""
    ones = np.ones(counts.shape[1])
    blocks = row_blocks(counts.shape[0], 2048)
    return np.concatenate([counts[block] @ ones for block in blocks])
