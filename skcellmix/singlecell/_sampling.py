"""Find identical cells, and sample cells so that small distant groups are kept, on arrays.

The cells are divided into regions, some of which are placed on whatever lies farthest from
the others. A uniform sample is then topped up until no region is short of cells.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import vq

from .._core._blocks import CACHE_VALUES, add_by_group, row_blocks, take_rows
from .._core._tables import Matrix, dense
from .._core._tasks import one_blas_thread

# Each round adds this many centres, found among this many cells.
N_ROUNDS, N_CENTRES, N_CANDIDATES = 5, 20, 1000


def dense_blocks(cells: Matrix) -> list[slice]:
    """Cut `cells` into blocks that stay in the cache once they are dense."""
    return row_blocks(cells.shape[0], max(CACHE_VALUES // cells.shape[1], 32))


def order_cells(counts: Matrix) -> NDArray:
    """Sort cells roughly by depth, and by their counts alone, so row order does not matter."""
    weights = np.random.default_rng(0).uniform(1, 2, counts.shape[1])
    keys = [take_rows(counts, block) @ weights for block in row_blocks(counts.shape[0], 256)]
    return np.argsort(np.concatenate(keys))


def fingerprints(cells: Matrix) -> NDArray:
    """Hash each row. Sorting by this gives an order that the given one does not affect."""
    # Hashing in integers is exact. A product of floats rounds by the row's position.
    size = cells.shape[1] * cells.dtype.itemsize // 4
    salt = np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)
    hashes = [
        np.ascontiguousarray(dense(cells[block]) + 0).view(np.uint32) @ salt
        for block in dense_blocks(cells)
    ]
    return np.concatenate(hashes)


def first_twin(cells: Matrix, hashes: NDArray | None = None) -> NDArray:
    """Return, for each row, the position of the first row with the same values."""
    hashes = fingerprints(cells) if hashes is None else hashes
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    twin = first[group]
    for row in np.flatnonzero(twin != np.arange(len(twin))):
        pair = dense(cells[[row, twin[row]]])
        if not np.array_equal(pair[0], pair[1], equal_nan=True):
            twin[row] = row
    return twin


def turns(groups: NDArray) -> NDArray:
    """Count, for each cell, the earlier cells of its group."""
    ranks, sizes = np.empty(len(groups), dtype=np.intp), np.bincount(groups)
    starts = (sizes.cumsum() - sizes).repeat(sizes)
    ranks[np.argsort(groups, kind="stable")] = np.arange(len(groups)) - starts
    return ranks


def take_in_turn(order: NDArray, groups: NDArray, size: int) -> NDArray:
    """Return `size` of the cells in `order`, to which their groups give one in turn."""
    return order[np.argsort(turns(groups[order]), kind="stable")[:size]]


@one_blas_thread()
def sample_widely(points: NDArray, size: int, least: int, rng: np.random.RandomState) -> NDArray:
    """Return `size` positions in order, with `least` of each region where there is room."""
    order = rng.permutation(len(points))
    regions = _find_regions(points, order)[order]
    reserved = turns(regions) < min(least, size // (2 * N_ROUNDS * N_CENTRES))
    return np.sort(np.r_[order[reserved], order[~reserved]][:size])


def nearest_centre(points: NDArray, centres: NDArray) -> tuple[NDArray, NDArray]:
    """Return each point's nearest centre, and its distance."""
    parts = [vq(points[b], centres, check_finite=False) for b in row_blocks(len(points), 4096)]
    nearest, distances = zip(*parts, strict=True)
    return np.concatenate(nearest), np.concatenate(distances)


def refine_centres(points: NDArray, centres: NDArray) -> NDArray:
    """Take five steps of k-means, dropping centres left empty. Rough centres are enough."""
    for _ in range(5):
        nearest = np.unique(nearest_centre(points, centres)[0], return_inverse=True)[1]
        means = add_by_group(points, nearest) / np.bincount(nearest)[:, None]
        centres = means.astype(points.dtype)
    return centres


def farthest_first(points: NDArray, distances: NDArray, n: int) -> NDArray:
    """Pick, `n` times, the point farthest from the old centres and those picked."""
    picked = []
    for _ in range(n):
        picked.append(points[distances.argmax()])
        distances = np.minimum(distances, np.linalg.norm(points - picked[-1], axis=1))
    return np.array(picked)


def _find_regions(points: NDArray, shuffled: NDArray) -> NDArray:
    centres = refine_centres(points[shuffled[:N_CANDIDATES]], points[shuffled[:N_CENTRES]])
    regions, distances = nearest_centre(points, centres)
    for turn in range(1, N_ROUNDS):
        far = np.argsort(distances)[-N_CANDIDATES:]
        starts = farthest_first(points[far], distances[far], N_CENTRES)
        centres = refine_centres(points[far], starts)
        nearest, nearer = nearest_centre(points, centres)
        regions = np.where(nearer < distances, turn * N_CENTRES + nearest, regions)
        distances = np.minimum(nearer, distances)
    return regions
