"""Read markers and contaminants from each cluster's sums over its cells."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_array

from ..._core._blocks import GroupSums, add_by_group, row_totals, sum_by_group
from ..._core._errors import InputError, listing
from ..._core._parameters import check_number, find_name
from ..._core._tables import UNCHECKED, Matrix, TableLike, as_table, dense
from .._input import cluster_codes, raw_counts

# Added to both means of a fold change, in counts per cell of median depth.
PSEUDOCOUNT = 0.1


class Profiles(NamedTuple):
    """Each cluster's sums over its cells, which are scaled to the median depth."""

    clusters: pd.Index
    genes: pd.Index
    sums: GroupSums

    def columns(self, markers: str | Sequence[Hashable]) -> pd.Series:
        """Give each marker's column: of genes that share its symbol, the most detected."""
        detected = self.sums.detected.sum(axis=0)
        names = _name_markers(markers, self.genes)
        return pd.Series([np.where(self.genes == n, detected, -1).argmax() for n in names], names)


def find_markers(
    counts: TableLike,
    labels: ArrayLike,
    n_markers: int | None = 50,
    *,
    within: ArrayLike | None = None,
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
    within : array-like of shape (n_cells,), optional
        Each cell's cluster, where `labels` are subclusters. A subcluster is then compared
        with its siblings alone.
    genes : array-like of shape (n_genes,), optional
        Gene names, where `counts` has none.

    Returns
    -------
    DataFrame
        A row for each ``cluster`` and ``gene``, best first within a cluster. ``fold_change``
        is the ratio of the means inside and outside, with cells scaled to the median depth
        and 0.1 added to both. ``detected_inside`` and ``detected_outside`` are the shares of
        cells with a count. A lone cluster has no markers, nor has a lone subcluster.

    See Also
    --------
    find_subclusters : Finer labels, for use with `within`.
    skcellmix.plotting.plot_markers : Draws the markers as dots.

    Examples
    --------
    >>> import pandas as pd
    >>> from skcellmix import find_markers
    >>> counts = pd.DataFrame({"HBB": [0, 0, 0, 1, 9, 8], "CD3E": [8, 9, 7, 8, 0, 0]})
    >>> find_markers(counts, ["T", "T", "T", "T", "red", "red"])["gene"].tolist()
    ['CD3E', 'HBB']
    """
    check_number("n_markers", n_markers, 1, integer=True, also=(None,))
    table, matrix = raw_counts(counts, genes)
    codes, clusters = cluster_codes(labels, table)
    parents = None if within is None else _parents(codes, cluster_codes(within, table)[0], clusters)
    sums = sum_scaled(matrix, codes, len(clusters))
    return rank_markers(Profiles(clusters, table.columns, sums), n_markers, parents)


def find_contaminants(
    counts: TableLike,
    labels: ArrayLike,
    markers: str | Sequence[Hashable],
    min_detection: float = 1 / 3,
    *,
    genes: ArrayLike | None = None,
) -> pd.DataFrame:
    """Flag each cluster in which a contaminant's marker gene is widely detected.

    Parameters
    ----------
    counts : sparse matrix, array, DataFrame, Counts or AnnData of shape (n_cells, n_genes)
        Raw counts, or any values in which zero means not detected.
    labels : array-like of shape (n_cells,)
        Each cell's cluster.
    markers : str or sequence
        Marker genes by name, or by position where the genes have no names.
    min_detection : float, default=1/3
        A cluster is a contaminant if any marker is detected in over this share of it.
    genes : array-like of shape (n_genes,), optional
        Gene names, where `counts` has none.

    Returns
    -------
    DataFrame
        By cluster: its ``size``, each marker's detection rate, and ``contaminant``.

    See Also
    --------
    find_markers : The genes that set each cluster apart.
    skcellmix.plotting.plot_marker_detection : Draws this table.

    Examples
    --------
    >>> import pandas as pd
    >>> from skcellmix import find_contaminants
    >>> counts = pd.DataFrame({"HBB": [0, 0, 0, 1, 9, 4], "CD3E": [2, 1, 3, 1, 0, 0]})
    >>> find_contaminants(counts, [0, 0, 0, 0, 1, 1], ["HBB"]).to_dict("list")
    {'size': [4, 2], 'HBB': [0.25, 1.0], 'contaminant': [False, True]}
    """
    check_number("min_detection", min_detection, 0, 1)
    table = as_table(counts, names_first=True, counts=True).with_columns(genes)
    matrix = check_array(table.matrix(), **UNCHECKED)
    codes, clusters = cluster_codes(labels, table)
    names = pd.Index(_name_markers(markers, table.columns))
    wanted = table.columns.isin(names)
    values = dense(matrix[:, wanted])
    if (faulty := ~(values >= 0).all(axis=0)).any():
        raise InputError(
            f"Marker {listing(table.columns[wanted][faulty])} has missing or negative values, "
            "as scaled data and residuals do. Detection is read from raw counts; give those."
        )
    # A symbol that stands for several genes is detected where any of them is.
    values = add_by_group(values.T.astype(float), names.get_indexer(table.columns[wanted])).T
    profiles = Profiles(clusters, names, sum_by_group(values, codes))
    return flag_contaminants(profiles, list(names), min_detection)


def sum_scaled(
    counts: Matrix, codes: NDArray, n_groups: int, depth: float | None = None
) -> GroupSums:
    """Sum the cells of each code, scaled to a total of `depth`: by default their median."""
    totals = row_totals(counts)
    depth = depth or (np.median(totals[totals > 0]) if totals.any() else 1.0)
    return sum_by_group(counts, codes, depth / np.where(totals > 0, totals, 1), n_groups)


def rank_markers(
    profiles: Profiles, n_markers: int | None, parents: NDArray | None = None
) -> pd.DataFrame:
    """Return the table of `find_markers`. Groups are compared within each code of `parents`."""
    groups, sizes = profiles.sums, profiles.sums.sizes[:, None]
    parents = np.zeros(len(sizes), dtype=int) if parents is None else parents
    family = groups.merge(parents)
    n_outside = family.sizes[parents, None] - sizes
    others = np.maximum(n_outside, 1)
    outside = (family.sums[parents] - groups.sums) / others + PSEUDOCOUNT
    surely = np.maximum(groups.mean - 2 * np.sqrt(groups.variance / sizes), 0) + PSEUDOCOUNT
    score = np.log(surely / outside) * groups.detected / sizes * (n_outside > 0)
    best = []
    for row in score:
        raised = np.flatnonzero(row > 0)
        best.append(raised[np.argsort(-row[raised], kind="stable")[:n_markers]])
    cluster, gene = np.arange(len(best)).repeat([*map(len, best)]), np.concatenate(best)
    measures = {
        "fold_change": (groups.mean + PSEUDOCOUNT) / outside,
        "detected_inside": groups.detected / sizes,
        "detected_outside": (family.detected[parents] - groups.detected) / others,
    }
    names = {"cluster": profiles.clusters[cluster], "gene": profiles.genes[gene]}
    return pd.DataFrame(names | {name: values[cluster, gene] for name, values in measures.items()})


def flag_contaminants(
    profiles: Profiles, markers: str | Sequence[Hashable], min_detection: float = 1 / 3
) -> pd.DataFrame:
    """Return the table of `find_contaminants`."""
    columns, groups = profiles.columns(markers), profiles.sums
    rates = groups.detected[:, columns] / groups.sizes[:, None]
    table = pd.DataFrame(rates, profiles.clusters, columns.index)
    table.insert(0, "size", groups.sizes)
    return table.assign(contaminant=(rates > min_detection).any(axis=1))


def _parents(codes: NDArray, within: NDArray, subclusters: pd.Index) -> NDArray:
    """Return the one cluster in which each subcluster lies."""
    parents = within[np.unique(codes, return_index=True)[1]]
    if (strays := parents[codes] != within).any():
        raise InputError(
            f"Subcluster {listing(subclusters[np.unique(codes[strays])])} has cells in more "
            "than one cluster. Give the finer labels first, and the clusters that hold them "
            "as `within=CLUSTERS`."
        )
    return parents


def _name_markers(markers: str | Sequence[Hashable], genes: pd.Index) -> list[Hashable]:
    """Return the markers as `genes` spells them."""
    wanted = [markers] if isinstance(markers, str) else list(markers)
    if not wanted:
        raise InputError("No marker is given. Name at least one gene.", "markers")
    if isinstance(genes, pd.RangeIndex) and isinstance(wanted[0], str):
        raise InputError(
            f"Marker {wanted[0]!r} is a name, but the counts have no gene names. Give them "
            "with `genes=NAMES`."
        )
    return list(dict.fromkeys(find_name(name, genes, "marker gene", "markers") for name in wanted))
