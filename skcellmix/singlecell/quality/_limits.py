"""The evidence that a sample has empty droplets or dying cells, and its limits, on arrays."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._core._blocks import add_by_group, row_totals

N_LARGEST = 20
# No caller of cells leaves many barcodes with under this many counts.
NEXT_TO_NONE = 10
# Barcodes are alike if their genes' shares vary by no more than this relative variance, and
# surely by less than the second. Cells of a single type have about 0.2 to 2.
ALIKE, SURELY_ALIKE = 0.05, 0.25
# Healthy cells of most tissues have under a tenth, however alike those of a sample are.
LEAST_MITOCHONDRIAL = 0.1
# Dying cells have leaked: they keep under this much of the other RNA that sound ones have.
LEAKED = 0.6


def octaves(totals: NDArray) -> NDArray:
    """Return the power of 2 under each total."""
    return np.log2(np.maximum(totals, 1)).astype(np.intp)


def is_unfiltered(totals: NDArray) -> bool:
    """Say if a tenth of the barcodes hold next to nothing, or if nine tenths are dwarfed."""
    largest = np.median(np.sort(totals)[-N_LARGEST:])
    return bool(np.mean(totals < NEXT_TO_NONE) > 0.1 or np.mean(totals < largest / 20) > 0.9)


def soup_reach(counts: sparse.csr_array, bands: NDArray) -> float:
    """Return the total up to which barcodes are draws from one soup: 0, or infinite if all are.

    Two molecules of a gene then share a barcode no more often than any two molecules do. Among
    cells they do so more often. `bands` has the octave of each barcode.
    """
    totals, pairs = row_totals(counts), counts.astype(float)
    pairs.data *= pairs.data - 1
    sums = [add_by_group(part, bands) for part in (counts, pairs, totals * (totals - 1))]
    excess, error = _excess_pairs(*(part.cumsum(axis=0) for part in sums))
    alike = (np.abs(excess) - 2 * error < ALIKE) & (excess + 2 * error < SURELY_ALIKE)
    if alike[-1]:
        return np.inf
    return np.max(2.0 ** bands[alike[bands]], initial=0)


def _excess_pairs(sums: NDArray, pairs: NDArray, all_pairs: NDArray) -> tuple[NDArray, NDArray]:
    """For groups × genes, return how far pairs exceed chance, and the standard error of that."""
    molecules, repeated = sums.sum(axis=1), sums > 1
    chance = all_pairs / np.maximum(molecules * (molecules - 1.0), 1)
    expected = np.maximum(chance * np.sum(sums - 1, axis=1, where=repeated), 1e-9)
    found = np.sum(pairs / np.maximum(sums, 1), axis=1, where=repeated)
    error = np.sqrt(2 * chance * repeated.sum(axis=1)) / expected
    # Fewer than ten barcodes have most pairs within them, however much they differ.
    return found / expected - 1, np.where((error > 0) & (chance < 0.1), error, np.inf)


def least_total(totals: NDArray, has_own: NDArray, reach: float) -> float:
    """Return the total under which a barcode without genes of its own is an empty droplet.

    That is a tenth of a typical cell's, as in Cell Ranger, or the `reach` of the soup. If the
    barcodes thin out further before half of it, the empty droplets go that far.
    """
    ordered = np.sort(totals)
    # Empty droplets can outnumber the cells and hold most of the molecules. So the typical cell
    # is the median of the sure ones: those with own genes and, should all be alike, the largest.
    typical = np.median(totals[has_own | (totals >= ordered[-N_LARGEST:][0])]) or 1
    limits = np.geomspace(np.clip(reach, typical / 10, typical / 2), typical / 2, 17)
    nearby = np.searchsorted(ordered, 1.3 * limits) - np.searchsorted(ordered, limits / 1.3)
    return float(limits[nearby.argmin()])


def most_mitochondrial(shares: NDArray, totals: NDArray) -> float:
    """Return the mitochondrial share above which a cell is dying.

    It starts from the cells of low share, however few they are. It rises past the cells of higher
    share for as long as these have kept their other RNA, as a healthy type has.
    """
    if not len(shares) or np.isnan(shares).any():
        return np.nan
    order = np.argsort(shares)
    shares, rna = shares[order], np.log1p(totals * (1 - shares))[order]
    n_sound = max(np.searchsorted(shares, LEAST_MITOCHONDRIAL, "right"), len(shares) // 20, 1)
    limit = max(_upper_end(shares[:n_sound]), LEAST_MITOCHONDRIAL)
    surplus = np.r_[0, np.cumsum(rna[n_sound:] - np.median(rna[:n_sound]) - np.log(LEAKED))]
    n_healthy = surplus.argmax()
    if surplus[n_healthy] > 2 * rna[:n_sound].std() * np.sqrt(n_healthy):
        return max(limit, _upper_end(shares[n_sound : n_sound + n_healthy]))
    return limit


def _upper_end(shares: NDArray) -> float:
    """Return 3 SD above the median. The SD is from the median deviation, which few cells move."""
    median = np.median(shares)
    return float(median + 3 * 1.4826 * np.median(np.abs(shares - median)))
