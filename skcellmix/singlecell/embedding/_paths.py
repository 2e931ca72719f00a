"""Pseudotime: the shortest path from the root through near neighbours, on arrays.

The cells of a time course form an island for each time point, joined by a few stray cells or
by none. A random walk would spend all its time at such a gap. A path crosses it by a bridge.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra, minimum_spanning_tree
from scipy.spatial.distance import cdist

from ._distances import Metric

# A stage has at least this many cells, and a bridge joins as many pairs of them.
STAGE_CELLS = 10
# No bridge is longer than this many times the radius of its two stages, noise included.
WIDEST_GAP = 3.0
# Paths start from at most this many cells of the root, and gaps are measured between this many.
ROOT_CELLS, SHORE_CELLS = 50, 500


def step_costs(distances: NDArray, nearest: NDArray) -> NDArray:
    """Return the cost of each cell's step to each of its `nearest`, which begin with itself."""
    shared = [np.isin(nearest[row], row).mean(axis=1) for row in nearest]
    return _cost(distances, np.array(shared))


def _cost(distances: NDArray, shared: NDArray | float) -> NDArray:
    """Much of a length is noise, so its root counts. A short cut has few neighbours `shared`."""
    return np.sqrt(distances) / np.maximum(shared, 0.01) ** 2


def add_bridges(
    steps: sparse.csr_array, places: NDArray, metric: Metric, noise: float
) -> sparse.csr_array:
    """Join each stage to its nearest, as a tree. `steps` has the cost of each step to a neighbour.

    A stage is a set of cells that are each other's neighbours, which a stray cell is not.
    """
    stages = connected_components(steps.minimum(steps.T))[1]
    members = [
        np.flatnonzero(stages == s) for s in np.flatnonzero(np.bincount(stages) >= STAGE_CELLS)
    ]
    shores = [rows[:: -(-len(rows) // SHORE_CELLS)] for rows in members]
    radii = [cdist(places[rows], places[rows], metric).mean() / 2 for rows in shores]
    gaps, bridges = np.zeros((len(shores), len(shores))), {}
    for a, b in combinations(range(len(shores)), 2):
        distances = cdist(places[shores[a]], places[shores[b]], metric)
        starts = np.argsort(distances.min(axis=1))[:STAGE_CELLS]
        lengths, ends = distances[starts].min(axis=1), distances[starts].argmin(axis=1)
        if lengths.mean() < WIDEST_GAP * (radii[a] + radii[b] + noise):
            gaps[a, b] = lengths.mean()
            bridges[a, b] = _cost(lengths, 1 / 2), (shores[a][starts], shores[b][ends])
    for pair in zip(*minimum_spanning_tree(gaps).nonzero(), strict=True):
        bridge = sparse.csr_array(bridges[min(pair), max(pair)], steps.shape)
        steps = steps - steps.multiply(bridge > 0) + bridge
    return steps


def time_from(roots: NDArray, steps: sparse.csr_array) -> NDArray:
    """Return each cell's mean path from the nearer half of the `roots` that reach it, or NaN."""
    times, islands = np.full(steps.shape[0], np.nan), connected_components(steps, directed=False)[1]
    for island in np.unique(islands[roots]):
        starts, rows = roots[islands[roots] == island], islands == island
        starts = starts[:: -(-len(starts) // ROOT_CELLS)]
        paths = np.sort(dijkstra(steps, False, starts)[:, rows], axis=0)
        times[rows] = paths[: -(-len(starts) // 2)].mean(axis=0)
    return times
