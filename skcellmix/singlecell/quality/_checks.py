"""Say of each barcode whether it is a sound cell, a block of barcodes at a time."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse, special

from ..._core._alignment import align_labels
from ..._core._blocks import add_by_group, row_totals
from ..._core._errors import InputError, listing, warn
from ..._core._parameters import check_number, find_name
from ..._core._tables import Table, TableLike, check_counts, is_fractional, refuse_logs
from ..._core._tasks import run_tasks
from ...io._store import Block, CellStore
from .._input import as_store
from . import _limits

EMPTY, DYING = "empty droplet", "dying cell"
# The mitochondrial genes, by symbol in most species, and by Ensembl id in humans and mice.
_MITOCHONDRIAL = (
    r"(?i)(?:[\w-]*[_-])?mt[-.:].*|ND[1-6]|ND4L|COX[1-3]|ATP[68]|CYTB|nduo-\d|ndfl-4|ctc-\d|ctb-1|atp-6"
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
# Barcodes are compared by octaves of their total. Each gives this many counts, or barcodes.
OCTAVE_COUNTS, OCTAVE_BARCODES = 50_000, 20
# A sample is named if it has under this much of the others' depth or number of cells, or if the
# share that it lost exceeds theirs by the second number.
FAR_LESS, FAR_MORE = 0.1, 0.25
_LOSSES = [
    ("empty", "barcodes as empty droplets", "min_total=NUMBER"),
    ("dying", "cells as dying", "max_mitochondrial=SHARE"),
]


def check_cells(
    counts: TableLike,
    samples: ArrayLike | None = None,
    *,
    min_total: float | None = None,
    max_mitochondrial: float | None = None,
    mitochondrial: Sequence[Hashable] | None = None,
    genes: ArrayLike | None = None,
) -> pd.DataFrame:
    """Find the empty droplets and the dying cells, judging each sample by itself.

    Empty droplets are sought only in a sample that shows some: a crowd of barcodes with next to
    no counts, or small ones that are all alike. They have under a tenth to a half of a typical
    cell's counts, and no genes that the free RNA cannot explain. Dying cells have a mitochondrial
    share over 10%, and cells of such a share have lost much of their other RNA. A warning names
    any sample that seems to have failed, or that lost far more than the others.

    Parameters
    ----------
    counts : sparse matrix, array, DataFrame, Counts or AnnData of shape (n_cells, n_genes)
        Raw counts, with or without the empty droplets.
    samples : array-like of shape (n_cells,), optional
        Each cell's sample. By default ``counts.obs["sample"]``, if there is one.
    min_total : float, optional
        Barcodes with fewer counts are empty droplets, and no others are. 0 keeps all.
    max_mitochondrial : float, optional
        Cells with a higher share, from 0 to 1, are dying, and no others are. 1 keeps all.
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
    table, store = as_store(counts, genes)
    if samples is None:
        samples = getattr(counts, "obs", {}).get("sample", np.full(len(table.rows), "all"))
    labels = pd.Categorical(align_labels(samples, table, "samples")).remove_unused_categories()
    return check_store(store, labels, min_total, max_mitochondrial, mitochondrial)[0]


def check_store(
    store: CellStore,
    samples: pd.Categorical,
    min_total: float | None,
    max_mitochondrial: float | None,
    mitochondrial: Sequence[Hashable] | None,
    n_jobs: int | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame, NDArray]:
    """Do as `check_cells` for cells on the disk. Also return each sample's limits and sums."""
    check_number("min_total", min_total, 0, also=(None,))
    check_number("max_mitochondrial", max_mitochondrial, 0, 1, also=(None,))
    genes = _mitochondrial_genes(store.var_names, mitochondrial)
    if max_mitochondrial not in (None, 1) and not genes.any():
        raise InputError(
            "No gene is named like MT-CO1, so the mitochondrial limit cannot be applied. Name "
            "those genes with `mitochondrial=GENES`, or do without: `max_mitochondrial=1`."
        )
    cells, sums, soups = _measure(store, samples, genes, n_jobs)
    totals, shares = cells["total"].to_numpy(), cells["mitochondrial"].to_numpy()
    members = list(cells.groupby(samples.codes).indices.values())
    if min_total is None:
        empty, least = _find_empty(store, samples, totals, soups, ~genes, n_jobs)
    else:
        empty, least = totals < min_total, np.full(len(members), float(min_total))
    if max_mitochondrial is None:
        filled = [rows[~empty[rows] & (totals[rows] > 0)] for rows in members]
        most = np.array([_limits.most_mitochondrial(shares[rows], totals[rows]) for rows in filled])
    else:
        most = np.full(len(members), float(max_mitochondrial))
    reasons = np.select([empty, shares > most[samples.codes]], [0, 1], -1)
    reason = pd.Categorical.from_codes(reasons, [EMPTY, DYING])
    cells = cells.assign(kept=reasons < 0, reason=reason)
    _name_odd_samples(cells, samples)
    return cells, pd.DataFrame({"total": least, "mitochondrial": most}, samples.categories), sums


def _mitochondrial_genes(names: pd.Index, stated: Sequence[Hashable] | None) -> NDArray:
    if stated is None:
        return np.asarray(names.astype(str).str.fullmatch(_MITOCHONDRIAL))
    return names.isin([find_name(name, names, "gene", "mitochondrial") for name in stated])


def _measure(
    store: CellStore, samples: pd.Categorical, mitochondrial: NDArray, n_jobs: int | None
) -> tuple[pd.DataFrame, NDArray, NDArray]:
    """Return the measures of each barcode, each sample's sums, and the shares of its free RNA."""
    blocks, cells, genes = store.blocks(), store.obs.index, store.var_names
    tasks = ((b, cells[b.cells], genes, samples.codes[b.cells], mitochondrial) for b in blocks)
    measures, sums = [], np.zeros((len(samples.categories), 2, len(genes)))
    for own, present, added in run_tasks(_measure_block, tasks, "Checks", n_jobs, len(blocks)):
        measures.append(own)
        sums[present] += added
    # One more of each gene, since a gene that was not seen is not impossible.
    in_all = sums.sum(axis=1) + 1
    soups = sums[:, 1] + PRIOR_COUNTS * in_all / in_all.sum(axis=1, keepdims=True)
    soups /= soups.sum(axis=1, keepdims=True)
    table = pd.concat(measures).set_axis(cells)
    # A block of nothing but empty droplets has small values too, so all are judged together.
    refuse_logs(len(genes), table.pop("fractional").any(), table.pop("highest").max())
    return table, sums.sum(axis=1), soups


def _measure_block(
    block: Block, names: pd.Index, genes: pd.Index, samples: NDArray, mitochondrial: NDArray
) -> tuple[pd.DataFrame, NDArray, NDArray]:
    """Also return the samples present, and the sums of their other and their small barcodes."""
    counts: sparse.csr_array = block.read()
    counts = check_counts(counts, Table(counts, names, genes, True, True, True), is_whole=False)
    totals = row_totals(counts)
    known = (totals > 0) & mitochondrial.any()
    measures = {
        "total": totals,
        "highest": counts.data.max(initial=0),
        "fractional": is_fractional(counts),
        "genes": np.diff((counts if counts.data.all() else counts > 0).indptr).astype(np.int32),
        "mitochondrial": counts @ mitochondrial.astype(float) / np.where(known, totals, np.nan),
    }
    present, codes = np.unique(samples, return_inverse=True)
    sums = add_by_group(counts, 2 * codes + (totals <= SOUP_TOTAL), 2 * len(present))
    return pd.DataFrame(measures), present, sums.reshape(len(present), 2, -1)


def _find_empty(
    store: CellStore,
    samples: pd.Categorical,
    totals: NDArray,
    soups: NDArray,
    nuclear: NDArray,
    n_jobs: int | None,
) -> tuple[NDArray, NDArray]:
    """Flag the empty droplets, and return each sample's limit: 0 if it shows none."""
    codes, bands = samples.codes, _limits.octaves(totals)
    by_sample = pd.Series(totals).groupby(codes)
    ranks = pd.Series(totals).groupby([codes, bands]).cumcount().to_numpy()
    chosen = (totals > 1) & (ranks < np.maximum(OCTAVE_COUNTS >> bands, OCTAVE_BARCODES))
    reach, counts = np.zeros(len(soups)), store.take(chosen, n_jobs)[:, nuclear]
    for code, rows in pd.Series(bands[chosen]).groupby(codes[chosen]).indices.items():
        reach[code] = _limits.soup_reach(counts[rows], bands[chosen][rows])
    failed = np.isinf(reach) & (by_sample.median() <= SOUP_TOTAL).to_numpy()
    # Barcodes that are all alike show nothing by that, unless they are also small.
    reach[np.isinf(reach)] = 0
    suspect = (reach > 0) | by_sample.agg(_limits.is_unfiltered).to_numpy()

    blocks = [block for block in store.blocks() if suspect[codes[block.cells]].any()]
    tasks = ((block, totals[block.cells], soups, codes[block.cells]) for block in blocks)
    flags = run_tasks(_have_own_genes, tasks, "Droplets", n_jobs, len(blocks))
    has_own, least = np.zeros(len(totals), dtype=bool), np.zeros(len(soups))
    for block, own in zip(blocks, flags, strict=True):
        has_own[block.cells] = own
    for code in np.flatnonzero(suspect):
        rows = by_sample.indices[code]
        least[code] = _limits.least_total(totals[rows], has_own[rows], reach[code])
    if not failed.all():
        least[failed] = by_sample.max()[failed] + 1
    else:
        warn(
            f"Sample {listing(samples.categories)} seems to have failed: its barcodes are small "
            "and all alike, as empty droplets are. If they are cells, give `min_total=1`."
        )
    return ~has_own & (totals < least[codes]) | (totals == 0), least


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


def _name_odd_samples(cells: pd.DataFrame, samples: pd.Categorical) -> None:
    """Warn of each sample that kept next to nothing, or lost far more than the others."""
    empty = cells["reason"] == EMPTY
    columns = {
        "kept": cells["kept"],
        "depth": cells["total"].where(cells["kept"]),
        "empty": empty,
        "dying": (cells["reason"] == DYING).astype(float).mask(empty),
    }
    ways = {"kept": "sum", "depth": "median", "empty": "mean", "dying": "mean"}
    table = pd.DataFrame(columns).groupby(samples, observed=True).agg(ways)
    for name, own in table.iterrows() if len(table) > 1 else ():
        usual, sample = table.drop(name).median(), f"Sample {listing([name])}"
        if own["empty"] > 0.5 and own["kept"] < FAR_LESS * usual["kept"]:
            warn(
                f"{sample} seems to have failed: {own['kept']:,.0f} of its barcodes are sound "
                f"cells, against {usual['kept']:,.0f} in the others. To set the limit yourself, "
                "give `min_total=NUMBER`."
            )
        elif own["depth"] < FAR_LESS * usual["depth"]:
            warn(
                f"{sample} may have failed: its cells have {own['depth']:,.0f} counts, against "
                f"{usual['depth']:,.0f} in the others. To leave out shallow cells, give "
                "`min_total=NUMBER`."
            )
        for fate, what, limit in _LOSSES:
            if own["kept"] and own[fate] > usual[fate] + FAR_MORE:
                warn(
                    f"{sample} lost {own[fate]:.0%} of its {what}, against {usual[fate]:.0%} in "
                    f"the others, which can bias a comparison. To set the limit, give `{limit}`."
                )
