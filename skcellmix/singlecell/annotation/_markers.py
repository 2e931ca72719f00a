"""Find the genes that set each cluster apart."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_array

from ..._core._alignment import align_labels
from ..._core._blocks import row_totals
from ..._core._counts import COUNT_OPTIONS, check_counts
from ..._core._errors import InputError
from ..._core._parameters import check_number, find_name
from ..._core._sums import GroupSums, sum_by_group
from ..._core._tables import Table, TableLike, as_table

# Added to both means of a fold change, in counts per cell of median depth.
PSEUDOCOUNT = 0.1


class Profiles(NamedTuple):
    """Each cluster's sums over its cells, which are scaled to the median depth."""

    clusters: pd.Index
    genes: pd.Index
    sums: GroupSums


def find_markers(
    counts: TableLike,
    labels: ArrayLike,
    n_markers: int | None = 50,
    *,
    genes: ArrayLike | None = None,
) -> pd.DataFrame:
    """List the genes that each cluster expresses more than all other cells do.

    A marker's mean, less two standard errors, exceeds the mean outside the cluster. Markers
    are ranked by the log of that ratio times the share of the cluster in which they are
    detected. There are no p-values, since clusters differ by construction.

    Parameters
    ----------
    counts : sparse matrix, array, DataFrame, Counts or AnnData of shape (n_cells, n_genes)
        Raw counts.
    labels : array-like of shape (n_cells,)
        Each cell's cluster.
    n_markers : int or None, default=50
        Most markers to list for a cluster. None lists all.
    genes : array-like of shape (n_genes,), optional
        Gene names, where `counts` has none.

    Returns
    -------
    DataFrame
        A row for each ``cluster`` and ``gene``, best first within a cluster. ``fold_change``
        is the ratio of the means inside and outside, with cells scaled to the median depth
        and 0.1 added to both. ``detected_inside`` and ``detected_outside`` are the shares of
        cells with a count. A lone cluster has no markers.

    Examples
    --------
    >>> import pandas as pd
    >>> from skcellmix import find_markers
    >>> counts = pd.DataFrame({"HBB": [0, 0, 0, 1, 9, 8], "CD3E": [8, 9, 7, 8, 0, 0]})
    >>> find_markers(counts, ["T", "T", "T", "T", "red", "red"])["gene"].tolist()
    ['CD3E', 'HBB']
    """
    check_number("n_markers", n_markers, 1, integer=True, also=(None,))
    return rank_markers(cluster_profiles(counts, labels, genes), n_markers)


def cluster_profiles(counts: TableLike, labels: ArrayLike, genes: ArrayLike | None) -> Profiles:
    """Check the input of `find_markers`, and sum it by cluster."""
    table = as_table(counts, names_first=True).with_columns(genes)
    matrix = check_counts(check_array(table.matrix(), **COUNT_OPTIONS), table)
    codes, clusters = cluster_codes(labels, table)
    totals = row_totals(matrix)
    totals[totals == 0] = np.median(totals[totals > 0]) if totals.any() else 1
    return Profiles(
        clusters, table.columns, sum_by_group(matrix, codes, np.median(totals) / totals)
    )


def rank_markers(profiles: Profiles, n_markers: int | None) -> pd.DataFrame:
    """Return the table of `find_markers`."""
    groups, sizes = profiles.sums, profiles.sums.sizes[:, None]
    others = np.maximum(sizes.sum() - sizes, 1)
    outside = (groups.sums.sum(axis=0) - groups.sums) / others + PSEUDOCOUNT
    surely = np.maximum(groups.mean - 2 * np.sqrt(groups.variance / sizes), 0) + PSEUDOCOUNT
    score = np.log(surely / outside) * groups.detected / sizes * (len(sizes) > 1)
    best = np.argsort(-score, axis=1, kind="stable")[:, :n_markers]
    cluster, rank = np.nonzero(np.take_along_axis(score, best, axis=1) > 0)
    measures = {
        "fold_change": (groups.mean + PSEUDOCOUNT) / outside,
        "detected_inside": groups.detected / sizes,
        "detected_outside": (groups.detected.sum(axis=0) - groups.detected) / others,
    }
    gene = best[cluster, rank]
    return pd.DataFrame(
        {"cluster": profiles.clusters[cluster], "gene": profiles.genes[gene]}
        | {name: values[cluster, gene] for name, values in measures.items()}
    )


def cluster_codes(labels: ArrayLike, table: Table) -> tuple[NDArray, pd.Index]:
    """Number each cell's cluster, and list the clusters, with "2" before "10"."""
    found = pd.Series(align_labels(labels, table, "labels")).infer_objects()
    clusters = pd.Index(pd.factorize(found, sort=True)[1], name="cluster")
    if clusters.astype(str).str.isdecimal().all():
        clusters = clusters[np.argsort(clusters.astype(float))]
    return clusters.get_indexer(found), clusters


def name_markers(markers: str | Sequence[Hashable], genes: pd.Index) -> list[Hashable]:
    """Return the markers as `genes` spells them."""
    wanted = [markers] if isinstance(markers, str) else list(markers)
    if not wanted:
        raise InputError("No marker is given. Name at least one gene.", "markers")
    if isinstance(genes, pd.RangeIndex) and isinstance(wanted[0], str):
        raise InputError(
            f"Marker {wanted[0]!r} is a name, but the counts have no gene names. Give them.",
            "genes",
        )
    return list(dict.fromkeys(find_name(name, genes, "marker gene", "markers") for name in wanted))
