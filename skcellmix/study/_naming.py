"""Name clusters of cells by deconvolving them with a signature."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .._core._alignment import align_labels
from .._core._blocks import add_by_group
from .._core._errors import InputError, holding_warnings, listing, warn
from .._core._tables import TableLike, as_table
from ..deconvolution import Signature, estimate_fractions
from ..deconvolution._markers import Profiles, pick_markers
from ..deconvolution._rows import correlate_rows
from ..deconvolution.preparation._genes import GeneMap
from ..deconvolution.preparation._reference import read_signature
from ..deconvolution.preparation._sources import FilePath
from ..deconvolution.regressors._lognormal import level, offset
from ..singlecell._input import cluster_codes, raw_counts

UNKNOWN = "unknown"
# The confidence of a cluster that correlates at a half, and whose markers are half-way there.
LEAST_CONFIDENCE = 0.25
# A plain table of more genes than this holds more than markers.
MOST_MARKERS = 2000
# The share of a type's markers under which `deconvolve` would refuse.
SCANT = 0.2


def name_clusters(
    counts: TableLike,
    labels: TableLike,
    signature: FilePath | TableLike,
    *,
    genes: ArrayLike | None = None,
    gene_map: GeneMap = None,
) -> pd.DataFrame:
    """Name each cluster after the signature's cell type that it matches, if any.

    A cluster's counts are added up and deconvolved. Some type always gets the largest share,
    so each is also checked: the cluster must correlate with it over all markers, and express
    its own. The closest type has the highest product of that confidence and its share.

    Parameters
    ----------
    counts : sparse matrix, array, DataFrame or AnnData of shape (n_cells, n_genes)
        Raw counts.
    labels : array-like of shape (n_cells,)
        Each cell's cluster. Cells without one are passed over.
    signature : path or DataFrame of shape (n_genes, n_cell_types)
        **Rows are genes**: from :class:`SignatureBuilder`, or any table on a linear scale.
        Of a plain table with over 2,000 genes, the markers are picked first.
    genes : array-like of shape (n_genes,), optional
        Gene names, where `counts` has none.
    gene_map : dict or Series, optional
        As in :func:`deconvolve`.

    Returns
    -------
    DataFrame
        By cluster: the ``cell_type``; the ``confidence`` of the match, a score from 0 to 1,
        and under 0.25 the type is "unknown"; the ``closest`` type; and its ``share`` of
        the cluster, which is low where related types fit as well or the cluster is mixed.

    See Also
    --------
    find_markers : The genes by which to check a name.
    SignatureBuilder : Builds a signature from labelled cells.

    Examples
    --------
    >>> from skcellmix import SignatureBuilder
    >>> from skcellmix.datasets import make_counts
    >>> cells = make_counts(random_state=0)
    >>> known = cells.labels != "type 3"
    >>> builder = SignatureBuilder().fit(cells.counts[known], cells.labels[known], cells.genes)
    >>> names = name_clusters(cells.counts, cells.labels, builder.signature_, genes=cells.genes)
    >>> names["cell_type"].tolist()
    ['type 0', 'type 1', 'type 2', 'unknown']
    """
    table, values = raw_counts(counts, genes)
    if not table.has_column_names:
        raise InputError("The counts have no gene names to match the signature's.", "genes")
    labels = align_labels(labels, table, "The cluster", complete=False)
    if not (kept := pd.notna(labels)).any():
        raise InputError("No cell has a cluster. Check the labels.", "labels")
    codes = np.full(len(labels), -1)
    codes[kept], clusters = cluster_codes(labels[kept], as_table(labels[kept]))
    sums = pd.DataFrame(add_by_group(values, codes), clusters, table.columns)
    return name_sums(sums, signature, gene_map)


def name_sums(
    sums: pd.DataFrame, signature: FilePath | TableLike, gene_map: GeneMap = None
) -> pd.DataFrame:
    """Do as `name_clusters`, given the summed counts as clusters × genes."""
    signature = read_signature(signature)
    if len(signature.values) > MOST_MARKERS and not signature.built:
        signature = _markers(signature.values)
    # The warnings are about fractions. Here a poor fit is an answer: "unknown".
    with holding_warnings():
        as_counted: dict = {"scale": "linear", "joined": False, "gene_lengths": False}
        fit: dict = {"method": "lognormal", "adapt": False, "min_coverage": 0}
        result = estimate_fractions(signature, sums.T, gene_map=gene_map, **as_counted, **fit)
    if scant := [name for name, share in result.findings.coverage.items() if share < SCANT]:
        text = f"The counts lack most markers of {listing(scant)}, so the names are less sure."
        warn(f"{text} Give all genes, not only the variable ones.")
    types, fractions = result.fractions.columns.to_numpy(object), result.fractions.to_numpy()
    observed = result.samples.to_numpy().T
    fitted, matches = np.isfinite(fractions[:, 0]), np.zeros(fractions.shape)
    matches[fitted] = _confidence(result.signature, observed[fitted], fractions[fitted])
    # Without any match, the share alone decides.
    best = np.arange(len(sums)), np.argmax((matches + 1e-9) * fractions, axis=1)
    closest = np.where(fitted, types[best[1]], UNKNOWN)
    columns = {
        "cell_type": np.where(matches[best] >= LEAST_CONFIDENCE, closest, UNKNOWN),
        "confidence": matches[best],
        "closest": closest,
        "share": fractions[best],
    }
    return pd.DataFrame(columns, sums.index.rename("cluster"))


def _markers(table: pd.DataFrame) -> pd.DataFrame:
    """Return a plain table's markers. Genes that all cells share would match any cluster."""
    means = (1e6 * table / table.sum()).fillna(0).to_numpy().T
    markers = pick_markers(Profiles(means, 0 * means), np.ones(len(table), dtype=bool), None)
    return table.iloc[np.unique(np.concatenate(markers))]


def _confidence(signature: Signature, observed: NDArray, fractions: NDArray) -> NDArray:
    """Return clusters × types: a correlation, times how far the markers have gone to the type's.

    The correlation is with the fit or with the type alone, whichever is lower. It shows cells
    of another tissue. The markers show a related type that the signature lacks.
    """
    values = signature.values.to_numpy().T / offset(signature.markers.to_numpy())
    fitted, anchors = fractions @ values, signature.anchors
    # By anchors, a cluster that has no type's markers is not scaled up until it seems to.
    even = anchors if anchors.any() else ~anchors
    observed = observed * level(fitted[:, even]) / level(observed[:, even] + 1e-9)
    observed, fitted, types = (np.log1p(rows[:, ~anchors]) for rows in (observed, fitted, values))
    with_fit, matches = correlate_rows(observed, fitted), []
    for own in types:
        others = (types.sum(axis=0) - own) / (len(types) - 1)
        way = np.where(own == others, 1e-9, own - others)
        gone = np.clip((observed - others) / way, 0, 1)
        on, off = (np.average(gone, 1, side.clip(1e-9) ** 2) for side in (way, -way))
        correlation = np.minimum(correlate_rows(observed, own[None]), with_fit).clip(0)
        # Any foreign cell has other types' markers off, so those can only count against a name.
        matches.append(correlation * np.minimum(on, (on + off) / 2))
    return np.transpose(matches)
