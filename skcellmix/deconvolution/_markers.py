"""Average cells by type and pick the genes of a signature, on arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core._blocks import add_precisely, sum_by_group
from .._core._tables import Matrix
from ._rows import find_gaps

FEWEST_ANCHORS = 20
# A marker is at least this many times as high in its type as in another.
LEAST_FOLD_CHANGE = 1.5
# Added to both sides of a fold change, in counts per million, so that a gene seen
# in a handful of cells does not outrank a well-measured one.
PSEUDOCOUNT = 10.0
# With few types, each pair gives more, so that a type's rankings give this many in all.
MARKERS_PER_PAIR, PICKS_PER_TYPE = 12, 100
ANCHOR_POOL = 2000
# A joined reference is looked for in this many runs, by this many rows of each.
N_RUNS, RUN_ROWS = 10, 100


class Profiles(NamedTuple):
    """Expression per million and its standard error, as cell types × genes."""

    mean: NDArray
    error: NDArray


def type_profiles(counts: Matrix, totals: NDArray, codes: NDArray) -> Profiles:
    """Pool each type's cells, and scale them to a million. Code -1 skips a cell."""
    sums = add_precisely(counts, codes)
    depth = sums.sum(axis=1, keepdims=True)
    mean = sums / depth
    # The variance of the cells' shares, each cell weighing as much as its total.
    scaled = sum_by_group(counts, codes, 1 / np.sqrt(np.where(totals > 0, totals, 1)))
    variance = np.maximum(scaled.squares / depth - mean**2, 0)
    error = np.sqrt(variance / np.maximum(scaled.sizes - 1, 1)[:, None])
    return Profiles(1e6 * mean, 1e6 * error)


def joined_genes(counts: Matrix, codes: NDArray) -> NDArray:
    """Flag the genes that one part of a joined reference lacks.

    A part is some of the types, or a run of rows. A gene that only one type has is a marker.
    """
    by_type = add_precisely(counts, codes)
    rows = np.flatnonzero(codes >= 0)[:: len(codes) // (N_RUNS * RUN_ROWS) + 1]
    by_run = add_precisely(counts[rows], np.arange(len(rows)) * N_RUNS // len(rows))
    sums = np.r_[by_type, by_run]
    shares = sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-300)
    # A type should have what is common wherever it occurs, and a run what every type has.
    common = shares.min(axis=0, where=sums > 0, initial=1) * (np.sum(by_type > 0, axis=0) > 1)
    parts = (by_type, common), (by_run, shares[: len(by_type)].min(axis=0))
    return np.any([find_gaps(sums, sums, least, 1 / 20, 1) for sums, least in parts], axis=0)


def pick_markers(profiles: Profiles, usable: NDArray, n_markers: int | None) -> list[NDArray]:
    """Return each type's markers among the `usable` genes, best first.

    A type ranks the genes against each other type in turn, by a cautious fold change. So
    it keeps its lineage's markers, which a close relative would otherwise cancel. It takes
    the best of every ranking, then the second best, and so on: `n_markers` genes, or with
    None the first MARKERS_PER_PAIR of each ranking.
    """
    genes = np.flatnonzero(usable)
    mean = profiles.mean[:, genes] + PSEUDOCOUNT
    cautious = mean - 2 * profiles.error[:, genes]
    depth = min(n_markers or max(MARKERS_PER_PAIR, PICKS_PER_TYPE // (len(mean) - 1)), len(genes))
    markers = []
    for own, least in zip(mean, cautious, strict=True):
        fold = np.where(own > mean, least / mean, 0)
        top = np.argpartition(-fold, depth - 1, axis=1)[:, :depth]
        fold = np.take_along_axis(fold, top, axis=1)
        rank = (-fold).argsort(axis=1).argsort(axis=1)
        good = fold > (0 if n_markers else LEAST_FOLD_CHANGE)
        order = np.lexsort([-fold[good], rank[good]])
        picks = top[good][order]
        first = np.sort(np.unique(picks, return_index=True)[1])
        markers.append(genes[picks[first[:n_markers]]])
    return markers


def pick_anchors(profiles: Profiles, usable: NDArray) -> NDArray:
    """Return the tenth of the best-expressed `usable` genes that differ least between types."""
    genes = np.flatnonzero(usable & profiles.mean.any(axis=0))
    genes = genes[np.argsort(-profiles.mean[:, genes].mean(axis=0), kind="stable")[:ANCHOR_POOL]]
    spread = np.log(profiles.mean[:, genes] + PSEUDOCOUNT).std(axis=0)
    n_anchors = len(genes) // 10
    return genes[np.argsort(spread, kind="stable")[: n_anchors * (n_anchors >= FEWEST_ANCHORS)]]
