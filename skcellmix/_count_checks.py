"""Input checks for cells × genes tables, which may be sparse and very large."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from ._checks import check_finite, listing, row_names

_WHERE_COUNTS_ARE = "AnnData usually keeps raw counts in .layers['counts'] or .raw.X."


def unwrap(counts: Any) -> Any:
    """Return the matrix in an AnnData or a DataFrame, and anything else as it is."""
    if hasattr(counts, "var_names"):
        return counts.X
    if not isinstance(counts, pd.DataFrame):
        return counts
    return sparse.csr_array(counts.sparse.to_coo()) if hasattr(counts, "sparse") else counts.values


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


def check_counts(estimator: BaseEstimator, X: Any, reset: bool = True, **limits: int) -> Any:
    """Validate raw counts for `estimator`, and return them as CSR or as an array."""
    names = getattr(X, "var_names", getattr(X, "columns", None))
    named = X if names is None else pd.DataFrame(columns=_made_unique(pd.Index(names)))
    counts = check_array(unwrap(X), accept_sparse="csr", ensure_all_finite=False, **limits)
    validate_data(estimator, named, reset=reset, skip_check_array=True)
    check_finite(counts, X, "cell", "gene", "Counts cannot be missing; use 0.")
    if sparse.issparse(counts) and not counts.has_canonical_format:
        counts = counts.copy()
        counts.sum_duplicates()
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


def _made_unique(names: pd.Index) -> pd.Index:
    """Number repeated symbols, as AnnData does. scikit-learn refuses repeats."""
    if names.is_unique:
        return names
    turns = pd.Series(names).groupby(names, dropna=False).cumcount()
    return pd.Index([f"{n}-{t}" if t else str(n) for n, t in zip(names, turns, strict=True)])
