"""Say of each barcode whether it is a sound cell, a block of barcodes at a time."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse, special

from ..._core._alignment import align_labels
from ..._core._blocks import add_by_group, as_sparse, row_totals
from ..._core._parameters import find_name
from ..._core._tables import Table, TableLike, check_counts
from ..._core._tasks import run_tasks
from ...io._store import Block, CellStore, Part
from .._input import raw_counts

EMPTY, DYING = "empty droplet", "dying cell"
# The mitochondrial genes, by symbol in most species, and by Ensembl id in humans and mice.
_MITOCHONDRIAL = (
    r"(?i)(?:\w+_)?mt[-.:].*|ND[1-6]|ND4L|COX[1-3]|ATP[68]|CYTB"
    r"|ENSG00000(?:198(?:695|712|727|763|786|804|840|886|888|899|938)|212907|228253)(?:\.\d+)?"
    r"|ENSMUSG000000(?:643(?:41|45|51|54|56|57|58|60|63|67|68|70)|65947)(?:\.\d+)?"
)
# Droplets of up to this many counts show the soup, as in EmptyDrops (Lun et al. 2019).
SOUP_TOTAL = 100
# All the sample's RNA counts as this many more molecules of soup. It stands in where the empty
# droplets were removed, and keeps a handful of small cells from defining the soup.
PRIOR_COUNTS = 1000 * SOUP_TOTAL
# A gene stands out if it has this many times the soup's share, beyond chance among all genes.
# A cell has this many such genes: one or two can be copies of one molecule.
OWN_FOLD, OWN_CHANCE, OWN_GENES = 4, 1e-5, 3
N_LARGEST = 20
# Healthy cells of most tissues have under a tenth, however alike those of a sample are.
LEAST_MITOCHONDRIAL = 0.1


def check_cells(
    counts: TableLike,
    samples: ArrayLike | None = None,
    *,
    mitochondrial: Sequence[Hashable] | None = None,
    genes: ArrayLike | None = None,
) -> pd.DataFrame:
    """Find the empty droplets and the dying cells, judging each sample by itself.

    An empty droplet has under a tenth of a typical cell's counts (up to half, if the gap
    between the two lies there) and no genes of its own, which the free RNA around the cells
    cannot explain. A dying cell's mitochondrial share is over 10%, and 3 SD above the median.

    Parameters
    ----------
    counts : sparse matrix, array, DataFrame, Counts or AnnData of shape (n_cells, n_genes)
        Raw counts, with or without the empty droplets.
    samples : array-like of shape (n_cells,), optional
        Each cell's sample. By default ``counts.obs["sample"]``, if there is one.
    mitochondrial : sequence of str, optional
        The mitochondrial genes. By default those named like ``MT-CO1`` or ``mt-Co1``, or by
        their human or mouse Ensembl ids.
    genes : array-like of shape (n_genes,), optional
        Gene names, where `counts` has none.

    Returns
    -------
    DataFrame
        A row for each barcode: its ``total`` count, its number of ``genes``, its
        ``mitochondrial`` share (NaN if no such gene is known), whether it should be ``kept``,
        and if not, the ``reason``: "empty droplet" or "dying cell".

    See Also
    --------
    cluster_cells : Leaves these barcodes out, and clusters the others.

    Examples
    --------
    >>> import pandas as pd
    >>> from skcellmix import check_cells
    >>> counts = pd.DataFrame({"ACTB": [900, 950, 990, 9, 400], "MT-CO1": [30, 40, 20, 0, 500]})
    >>> check_cells(counts)["reason"].tolist()
    [nan, nan, nan, 'empty droplet', 'dying cell']
    """
    table, matrix = raw_counts(counts, genes)
    if samples is None:
        samples = getattr(counts, "obs", {}).get("sample", np.zeros(len(table.rows)))
    labels = pd.Categorical(align_labels(samples, table, "samples"))
    part = Part(as_sparse(matrix), np.arange(matrix.shape[1]))
    store = CellStore([part], pd.DataFrame(index=table.rows), table.columns)
    return check_store(store, labels, mitochondrial)[0]


def check_store(
    store: CellStore,
    samples: pd.Categorical,
    mitochondrial: Sequence[Hashable] | None = None,
    n_jobs: int | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Do as `check_cells` for cells that may be on the disk. Also return each sample's limits."""
    names = store.var_names
    if mitochondrial is None:
        genes = np.asarray(names.astype(str).str.fullmatch(_MITOCHONDRIAL))
    else:
        genes = names.isin([find_name(n, names, "gene", "mitochondrial") for n in mitochondrial])
    cells, soups = _measure(store, samples, genes, n_jobs)
    codes, totals, shares = samples.codes, cells["total"].to_numpy(), cells["mitochondrial"]
    blocks = store.blocks()
    tasks = ((block, totals[block.cells], soups, codes[block.cells]) for block in blocks)
    flags = run_tasks(_have_own_genes, tasks, "Droplets", n_jobs, len(blocks))
    has_own = np.concatenate(list(flags))
    members = shares.groupby(codes).indices.values()
    least = np.array([_least_total(totals[rows], has_own[rows]) for rows in members])
    empty = ~has_own & (totals < least[codes]) | (totals == 0)

    most = shares[~empty].groupby(codes[~empty]).agg(_most_mitochondrial)
    most = most.reindex(range(len(least))).to_numpy()
    reasons = np.select([empty, shares > most[codes]], [0, 1], -1)
    reason = pd.Categorical.from_codes(reasons, [EMPTY, DYING])
    cells = cells.assign(kept=reasons < 0, reason=reason)
    return cells, pd.DataFrame({"total": least, "mitochondrial": most}, samples.categories)


def _measure(
    store: CellStore, samples: pd.Categorical, mitochondrial: NDArray, n_jobs: int | None
) -> tuple[pd.DataFrame, NDArray]:
    """Return the measures of each barcode, and each gene's share of each sample's free RNA."""
    blocks, cells, genes = store.blocks(), store.obs.index, store.var_names
    tasks = ((b, cells[b.cells], genes, samples.codes[b.cells], mitochondrial) for b in blocks)
    measures, sums = [], np.zeros((len(samples.categories), 2, len(genes)))
    for own, present, added in run_tasks(_measure_block, tasks, "Checks", n_jobs, len(blocks)):
        measures.append(own)
        sums[present] += added
    # One more of each gene, since a gene that was not seen is not impossible.
    in_all = sums.sum(axis=1) + 1
    soups = sums[:, 1] + PRIOR_COUNTS * in_all / in_all.sum(axis=1, keepdims=True)
    return pd.concat(measures).set_axis(store.obs.index), soups / soups.sum(axis=1, keepdims=True)


def _measure_block(
    block: Block, names: pd.Index, genes: pd.Index, samples: NDArray, mitochondrial: NDArray
) -> tuple[pd.DataFrame, NDArray, NDArray]:
    """Also return the samples present, and the sums of their other and their small barcodes."""
    counts: sparse.csr_array = block.read()
    counts = check_counts(counts, Table(counts, names, genes, True, True, is_oriented=True))
    totals = row_totals(counts)
    known = (totals > 0) & mitochondrial.any()
    measures = {
        "total": totals,
        "genes": np.diff((counts if counts.data.all() else counts > 0).indptr).astype(np.int32),
        "mitochondrial": counts @ mitochondrial.astype(float) / np.where(known, totals, np.nan),
    }
    present, codes = np.unique(samples, return_inverse=True)
    sums = add_by_group(counts, 2 * codes + (totals <= SOUP_TOTAL), 2 * len(present))
    return pd.DataFrame(measures), present, sums.reshape(len(present), 2, -1)


def _least_total(totals: NDArray, has_own: NDArray) -> float:
    """Return the total under which a barcode without genes of its own is an empty droplet.

    That is a tenth of a typical cell's, as in Cell Ranger. If the barcodes thin out further
    before half of it, the empty droplets reach that far.
    """
    ordered = np.sort(totals)
    # Empty droplets can outnumber the cells and hold most of the molecules. So the typical cell
    # is the median of the sure ones: those with own genes and, should all be alike, the largest.
    typical = np.median(totals[has_own | (totals >= ordered[-N_LARGEST:][0])])
    limits = typical * np.geomspace(1 / 10, 1 / 2, 17)
    nearby = np.searchsorted(ordered, 1.3 * limits) - np.searchsorted(ordered, limits / 1.3)
    return float(limits[nearby.argmin()])


def _have_own_genes(block: Block, totals: NDArray, soups: NDArray, samples: NDArray) -> NDArray:
    """Flag the barcodes with genes that the soup of their sample cannot explain."""
    counts = block.read()
    # One molecule proves nothing, however rare its gene.
    entries = np.flatnonzero(counts.data > 1)
    rows = np.arange(len(totals)).repeat(np.diff(np.searchsorted(entries, counts.indptr)))
    found = counts.data[entries]
    expected = totals[rows] * soups[samples[rows], counts.indices[entries]]
    high = np.flatnonzero(found > OWN_FOLD * expected)
    own = high[special.gammainc(found[high], expected[high]) < OWN_CHANCE]
    return np.bincount(rows[own], minlength=len(totals)) >= OWN_GENES


def _most_mitochondrial(shares: NDArray) -> float:
    """Return the mitochondrial share above which a cell is dying: 3 SD above the median.

    The SD is estimated from the median deviation, which the dying cells hardly move.
    """
    median = np.median(shares)
    return max(median + 3 * 1.4826 * np.median(np.abs(shares - median)), LEAST_MITOCHONDRIAL)
