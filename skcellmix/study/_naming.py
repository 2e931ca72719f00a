"""Name clusters of cells by deconvolving them with a signature."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .._core._alignment import align_labels
from .._core._blocks import add_by_group
from .._core._errors import InputError, holding_warnings, listing, warn
from .._core._tables import TableLike, as_table
from ..deconvolution import Signature, estimate_fractions
from ..deconvolution._rows import correlate_rows
from ..deconvolution.preparation._genes import GeneMap
from ..deconvolution.preparation._reference import doubt_species, read_signature
from ..deconvolution.preparation._sources import FilePath, load_lineages
from ..deconvolution.regressors._lognormal import level, offset
from ..deconvolution.results._lineages import Lineages, group_members
from ..singlecell._input import cluster_codes, raw_counts

UNKNOWN = "unknown"
# The confidence of a cluster that correlates at a half, and whose markers are half-way there,
# and the most that the study alone can give.
LEAST_CONFIDENCE, MOST_VOUCHED = 0.25, 2 / 3
# A study is of the reference's tissue if a cluster departs from the others as a type does, with
# this correlation. It then holds the types that are matched by this share of its best match.
LEAST_AGREEMENT, LEAST_OF_BEST = 0.4, 0.5
# A cluster that has under this much of a type's own markers, beside the cluster that has most,
# is of another type.
LEAST_LEVEL = 1 / 20
# A type is told from the others of its lineage if the standing of its own markers, times the
# cluster's likeness to it, comes to this much of the best in the study.
SURE = 0.75
# A gene weighs as this power of its lead, so that a dozen markers or so carry the weight.
POWER = 4
# Of two types that fit alike, the closer is the one whose own markers the cluster has. Each
# e-fold by which it falls short of another cluster in those costs this much, in logs.
SHORTFALL_COST = 0.1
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
    lineages: Lineages = None,
) -> pd.DataFrame:
    """Name each cluster after the signature's cell type that it matches, if any.

    A cluster's counts are added up and deconvolved. What all clusters differ by from their fits
    is taken off as the platform's, and the closest type is sought in the rest. Some type is
    always closest, so its markers are checked against the other clusters of the study, where
    the platform cancels. Give all clusters at once, therefore.

    Parameters
    ----------
    counts : sparse matrix, array, DataFrame or AnnData of shape (n_cells, n_genes)
        Raw counts.
    labels : array-like of shape (n_cells,)
        Each cell's cluster. Cells without one are passed over.
    signature : path or DataFrame of shape (n_genes, n_cell_types)
        **Rows are genes**: from :class:`SignatureBuilder`, or any table on a linear scale.
        Of a plain table with over 2,000 genes, the markers are picked first. Or a name of
        :func:`fetch_reference`.
    genes : array-like of shape (n_genes,), optional
        Gene names, where `counts` has none.
    gene_map : dict or Series, optional
        As in :func:`deconvolve`.
    lineages : dict or Series, optional
        Each type's lineage, as in ``{"CD4 T": "T", "CD8 T": "T"}``. A cluster that is surely of
        a lineage, but not surely of one of its types, is named after the lineage. A ready
        reference brings its own.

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
    return name_sums(sums, signature, gene_map, lineages)


def name_sums(
    sums: pd.DataFrame,
    signature: FilePath | TableLike,
    gene_map: GeneMap = None,
    lineages: Lineages = None,
) -> pd.DataFrame:
    """Do as `name_clusters`, given the summed counts as clusters × genes."""
    signature = read_signature(signature)
    if len(signature.values) > MOST_MARKERS and not signature.built:
        # Genes that all cells share would match any cluster, so its markers are picked.
        signature = Signature.whole((1e6 * signature.values / signature.values.sum()).fillna(0))
    doubt_species(signature, sums.columns)
    if lineages is None and signature.lineages:
        # A ready reference's group of one type is only another spelling of it.
        groups = pd.Series(signature.lineages)
        lineages = groups[groups.duplicated(keep=False)].to_dict() or None
    lineages = load_lineages(lineages)
    # The warnings are about fractions. Here a poor fit is an answer: "unknown".
    with holding_warnings():
        as_counted: dict = {"scale": "linear", "joined": False, "gene_lengths": False}
        fit: dict = {"method": "lognormal", "adapt": False, "min_coverage": 0}
        by_number = sums.reset_index(drop=True).T
        result = estimate_fractions(signature, by_number, gene_map=gene_map, **as_counted, **fit)
    if scant := [name for name, share in result.findings.coverage.items() if share < SCANT]:
        text = f"The counts lack most markers of {listing(scant)}, so the names are less sure."
        warn(f"{text} Give all genes, not only the variable ones.")
    types, fractions = result.fractions.columns.to_numpy(object), result.fractions.to_numpy()
    members = group_members(result.fractions.columns, lineages)
    fitted = np.isfinite(fractions[:, 0])
    best, confidence, is_sure = (np.zeros(len(sums), kind) for kind in (int, float, bool))
    if fitted.any():
        logs = _to_logs(result.signature, result.samples.to_numpy().T[fitted], fractions[fitted])
        judged = _judge(members.to_numpy().argmax(axis=1), *logs)
        best[fitted], confidence[fitted], is_sure[fitted] = judged
    names = np.where(is_sure, types[best], members.idxmax(axis=1).to_numpy(object)[best])
    columns = {
        "cell_type": np.where(confidence >= LEAST_CONFIDENCE, names, UNKNOWN),
        "confidence": confidence,
        "closest": np.where(fitted, types[best], UNKNOWN),
        "share": fractions[np.arange(len(sums)), best],
    }
    return pd.DataFrame(columns, sums.index.rename("cluster"))


def _to_logs(signature: Signature, counts: NDArray, fractions: NDArray) -> list[NDArray]:
    """Return log markers: the clusters', theirs with one count more, their fits', the types'."""
    values = signature.values.to_numpy().T / offset(signature.markers.to_numpy())
    fitted, anchors = fractions @ values, signature.anchors
    # By anchors, a cluster that has no type's markers is not scaled up until it seems to.
    even = anchors if anchors.any() else ~anchors
    scale = level(fitted[:, even]) / level(counts[:, even] + 1e-9)
    tables = scale * counts, scale * (counts + 1), fitted, values
    return [np.log1p(rows[:, ~anchors]) for rows in tables]


def _judge(
    lineage: NDArray, observed: NDArray, at_most: NDArray, fitted: NDArray, types: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Return each cluster's closest type, the confidence in its lineage, and if it is sure."""
    average, alone = types.mean(axis=0), np.eye(len(types), dtype=bool)
    own, kin = (_weights(types - _rest(types, m)) for m in (alone, lineage[:, None] == lineage))
    # Two measures within the study: the log level of a type's markers beside the cluster that has
    # most of them, and a gene's standing between its lowest cluster and its highest.
    own_level, kin_level = (x - x.max(axis=0) for x in (observed @ own.T, observed @ kin.T))
    standing = (observed - observed.min(axis=0)) / (np.ptp(observed, axis=0) + 1e-9)

    likeness = _correlate(observed - np.mean(observed - fitted, axis=0) - average, types - average)
    closest = np.argmax(likeness.clip(1e-9) * np.exp(SHORTFALL_COST * own_level), axis=1)
    best, matches = (np.arange(len(observed)), closest), _matches(observed, fitted, types)
    # A distant platform lowers all matches alike, but leaves the differences between clusters.
    # Few markers agree by chance, so two standard errors are taken off.
    agreement = _correlate(observed - observed.mean(axis=0), types - average).max()
    if agreement - 2 / np.sqrt(len(average)) >= LEAST_AGREEMENT:
        # The markers of a type that is not in the study stand highest in some cluster even so.
        is_held = matches.max(axis=0) >= LEAST_OF_BEST * matches.max()
        vouched = MOST_VOUCHED * is_held * (standing @ _weights(types - average).T)
        confidence = np.maximum(matches, vouched)[best]
    else:  # The clusters are all of one kind, or foreign. Only those of one kind share markers.
        confidence = (matches * np.exp(kin_level / 2))[best]
    confidence *= np.exp(-(_family_shortfall(observed, at_most, types)[best] ** 2))
    confidence *= kin_level[best] > np.log(LEAST_LEVEL)
    relative = likeness / likeness.max(axis=0).clip(1e-9)
    return closest, confidence, (relative * (standing @ own.T))[best] > SURE


def _family_shortfall(observed: NDArray, at_most: NDArray, types: NDArray) -> NDArray:
    """Return clusters × types: by how much, in logs, it lacks what a type and all like it share.

    So NK cells lack the CD3 of all T types. A gene counts as far as some cluster shows it.
    """
    apart = types - types.mean(axis=0)
    families = _correlate(apart, apart) >= 0
    shared = np.array([types[family].min(axis=0) for family in families])
    weights = _weights(shared - _rest(types, families), 2)
    due = shared - (types.max(axis=0) - observed.max(axis=0)).clip(0)
    return np.array([np.sum(weights * (due - row).clip(0), axis=1) for row in at_most])


def _rest(types: NDArray, groups: NDArray) -> NDArray:
    """Return each gene's highest level outside each group, which is a mask of types."""
    return np.array([types[~group].max(axis=0, initial=0) for group in groups])


def _correlate(rows: NDArray, types: NDArray) -> NDArray:
    return np.transpose([correlate_rows(rows, row[None]) for row in types])


def _weights(leads: NDArray, power: int = POWER) -> NDArray:
    weights = leads.clip(1e-9) ** power
    return weights / weights.sum(axis=1, keepdims=True)


def _matches(observed: NDArray, fitted: NDArray, types: NDArray) -> NDArray:
    """Return clusters × types: a correlation, times how far the markers have gone to the type's.

    The correlation is with the fit or with the type alone, whichever is lower. It shows cells
    of another tissue. The markers show a related type that the signature lacks.
    """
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
