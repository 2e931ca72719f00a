"""The limits of a sound cell within one sample, on arrays."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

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


def least_total(totals: NDArray, has_own: NDArray) -> float:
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


def soup_shares(in_droplets: NDArray, in_all: NDArray) -> NDArray:
    """Return each gene's share of the free RNA, from two sums of counts."""
    # One more of each gene, since a gene that was not seen is not impossible.
    soup = in_droplets + PRIOR_COUNTS * (in_all + 1) / (in_all + 1).sum()
    return soup / soup.sum()


def has_own_genes(
    counts: sparse.csr_array, totals: NDArray, soups: NDArray, samples: NDArray
) -> NDArray:
    """Flag the barcodes with genes that the soup of their sample cannot explain."""
    # One molecule proves nothing, however rare its gene.
    entries = np.flatnonzero(counts.data > 1)
    rows = np.arange(len(totals)).repeat(np.diff(np.searchsorted(entries, counts.indptr)))
    found, expected = (
        counts.data[entries],
        totals[rows] * soups[samples[rows], counts.indices[entries]],
    )
    high = np.flatnonzero(found > OWN_FOLD * expected)
    own = high[special.gammainc(found[high], expected[high]) < OWN_CHANCE]
    return np.bincount(rows[own], minlength=len(totals)) >= OWN_GENES


def most_mitochondrial(shares: NDArray) -> float:
    """Return the mitochondrial share above which a cell is dying: 3 SD above the median.

    The SD is estimated from the median deviation, which the dying cells hardly move.
    """
    median = np.median(shares)
    return max(median + 3 * 1.4826 * np.median(np.abs(shares - median)), LEAST_MITOCHONDRIAL)
