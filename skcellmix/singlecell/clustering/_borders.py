"""Settle the borders between clusters by giving each a Student distribution, on arrays.

A graph draws ragged borders, and lets a small cluster keep the stragglers of a large one.
Weighing each cluster by its size and shape returns them. No cell leaves its island, which is
a set of clusters that the graph joins, since no such distribution fits a ring or a crescent.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ..._core._tasks import one_blas_thread
from .._sampling import nearest_centre

# A cluster's covariance is blended with this many cells' worth of the clusters' common one.
PRIOR_CELLS = 1000
# More rounds move little, and would let clusters drift from what the graph found.
N_ROUNDS = 8
# Heavy tails let a large cluster keep its odd cells, which a small broad one would collect.
FREEDOM = 10
BEACONS_A_ROUND = 200


class Clouds(NamedTuple):
    """Each cluster's label, centre, whitening matrix and log weight."""

    labels: NDArray
    centres: NDArray
    whiteners: NDArray
    offsets: NDArray

    def likeliest(self, points: NDArray, allowed: NDArray) -> NDArray:
        """Return each point's likeliest cluster, of those `allowed` (labels × points)."""
        distances = np.full((len(self.labels), len(points)), np.inf)
        for out, label, centre, whitener in zip(distances, *self[:3], strict=True):
            white = (points[allowed[label]] - centre) @ whitener
            out[allowed[label]] = np.einsum("ij,ij->i", white, white)
        surprise = (FREEDOM + points.shape[1]) / 2 * np.log1p(distances / FREEDOM)
        return self.labels[np.argmax(self.offsets[:, None] - surprise, axis=0)]


class Borders(NamedTuple):
    """What labels any cell. Its nearest beacon says which of the clouds it may join."""

    beacons: NDArray
    allowed: NDArray
    clouds: Clouds

    def predict(self, points: NDArray) -> NDArray:
        """Return each point's cluster."""
        nearest = nearest_centre(points, self.beacons)[0]
        return self.clouds.likeliest(points, self.allowed[:, nearest])


@one_blas_thread()
def settle_borders(seeds: NDArray, labels: NDArray, islands: NDArray, points: NDArray) -> Borders:
    """Start from `seeds` with their `labels`, then assign `points` and refit, a few times.

    `islands` has the island of each label.
    """
    chosen = _choose_beacons(seeds, islands[labels])
    allowed = islands[:, None] == islands[labels[chosen]]
    reachable = allowed[:, nearest_centre(points, seeds[chosen])[0]]
    clouds = _fit_clouds(seeds, labels)
    for _ in range(N_ROUNDS - 1):
        clouds = _fit_clouds(points, clouds.likeliest(points, reachable))
    used = np.isin(clouds.labels, clouds.likeliest(points, reachable))
    return Borders(seeds[chosen], allowed, Clouds(*(part[used] for part in clouds)))


def _choose_beacons(seeds: NDArray, islands: NDArray) -> NDArray:
    """Flag a few of the seeds, such that the nearest of them is on every seed's own island."""
    chosen, lost = np.zeros(len(seeds), dtype=bool), np.arange(len(seeds))
    while lost.size:
        chosen[lost[:: -(-len(lost) // BEACONS_A_ROUND)]] = True
        nearest = nearest_centre(seeds, seeds[chosen])[0]
        lost = np.flatnonzero((islands[chosen][nearest] != islands) & ~chosen)
    return chosen


def _fit_clouds(points: NDArray, labels: NDArray) -> Clouds:
    (n, d), (names, sizes) = points.shape, np.unique(labels, return_counts=True)
    groups = [points[labels == name] for name in names]
    centres = np.array([cells.mean(axis=0) for cells in groups])
    scatters = np.array([(x - c).T @ (x - c) for x, c in zip(groups, centres, strict=True)])
    # The common covariance leans towards a sphere, so that it has an inverse for any cells.
    pooled = scatters.sum(axis=0)
    variance = np.trace(pooled) / (n * d) + 1e-12 * points.var(axis=0).mean() or 1.0
    common = (pooled + d * variance * np.eye(d)) / (n + d)
    roots = np.linalg.cholesky(
        (scatters + PRIOR_CELLS * common) / (sizes + PRIOR_CELLS)[:, None, None]
    )
    whiteners = np.array([linalg.solve_triangular(root, np.eye(d), lower=True).T for root in roots])
    log_volumes = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    return Clouds(names, centres, whiteners, np.log(sizes) - log_volumes)
