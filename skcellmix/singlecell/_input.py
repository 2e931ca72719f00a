"""What the stages are given: raw counts, the labels of cells, and new cells' genes."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

from .._core._alignment import align_labels
from .._core._blocks import as_sparse
from .._core._errors import InputError, listing, warn_of_loss
from .._core._tables import UNCHECKED, Matrix, Table, TableLike, as_table, check_counts, made_unique
from ..io._store import CellStore, Part


def raw_counts(counts: TableLike, genes: ArrayLike | None = None) -> tuple[Table, Matrix]:
    """Return the table of cells × genes, and its checked values."""
    table = as_table(counts, names_first=True, counts=True).with_columns(genes)
    return table, check_counts(check_array(table.matrix(), **UNCHECKED), table)


def as_store(counts: TableLike, genes: ArrayLike | None = None) -> tuple[Table, CellStore]:
    """Do as `raw_counts`, for work that goes a block of cells at a time."""
    table, matrix = raw_counts(counts, genes)
    part = Part(as_sparse(matrix), np.arange(matrix.shape[1]))
    return table, CellStore([part], pd.DataFrame(index=table.rows), table.columns)


def cluster_codes(labels: ArrayLike, table: Table) -> tuple[NDArray, pd.Index]:
    """Number each cell's cluster, and list the clusters, with "2" before "10" and "2_10"."""
    found = pd.Series(align_labels(labels, table, "labels")).infer_objects()
    clusters = pd.Index(pd.factorize(found, sort=True)[1], name="cluster")
    if clusters.astype(str).str.fullmatch(r"\d+(?:_\d+)*").all():
        numbers = [[*map(int, name.split("_"))] for name in clusters.astype(str)]
        clusters = clusters[sorted(range(len(numbers)), key=numbers.__getitem__)]
    return clusters.get_indexer(found), clusters


def in_fitted_order(
    estimator: BaseEstimator, table: Table, used: NDArray | slice = slice(None)
) -> tuple[Table, NDArray]:
    """Return `table` with the fitted genes in their order, and flag those that it lacks.

    These are filled with zeros. Lacking over half of the `used` genes is an error. Where
    either side has no names, the table is left to scikit-learn's check by position.
    """
    fitted = pd.Index(getattr(estimator, "feature_names_in_", ()))
    given = made_unique(table.columns)
    if fitted.empty or given.inferred_type != "string" or given.equals(fitted):
        return table, np.zeros(estimator.n_features_in_, dtype=bool)
    positions = pd.Series(range(len(given)), given).groupby(level=0).first().reindex(fitted)
    absent = positions.isna().to_numpy()
    needed = absent[used]
    missing = (
        f"{absent.sum():,} of the {len(fitted):,} genes in the fit are missing "
        f"({listing(fitted[absent], 3)}), with {needed.sum():,} of the {len(needed):,} in use."
    )
    if needed.mean() > 0.5:
        raise InputError(
            f"{missing} The new cells have {listing(given, 3)}. Name the genes alike in both, "
            "or fit again on those that they share."
        )
    if absent.any():
        warn_of_loss(f"{missing} The cells are placed without them.")
    found = table.matrix()[:, positions.fillna(0).to_numpy(dtype=int)]
    if isinstance(found, sparse.csr_array):
        found.data[absent[found.indices]] = 0
    else:
        found[:, absent] = 0
    return replace(table, values=found, columns=fitted), absent
