"""Settle the borders between clusters by giving each a Student distribution, on arrays.

A graph draws ragged borders, and lets a small cluster keep the stragglers of a large one.
Weighing each cluster by its size and shape returns them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ..._core._tasks import one_blas_thread

# A cluster's covariance is blended with this many cells' worth of the clusters' common one.
PRIOR_CELLS = 1000
# More rounds move little, and would let clusters drift from what the graph found.
N_ROUNDS = 8
# Heavy tails let a large cluster keep its odd cells, which a small broad one would collect.
FREEDOM = 10


class Clouds(NamedTuple):
    """Each cluster's label, centre, whitening matrix and log weight."""

    labels: NDArray
    centres: NDArray
    whiteners: NDArray
    offsets: NDArray

    def predict(self, points: NDArray) -> NDArray:
        """Return each point's likeliest cluster."""
        distances = np.empty((len(self.labels), len(points)))
        for out, centre, whitener in zip(distances, self.centres, self.whiteners, strict=True):
            white = (points - centre) @ whitener
            np.einsum("ij,ij->i", white, white, out=out)
        surprise = (FREEDOM + points.shape[1]) / 2 * np.log1p(distances / FREEDOM)
        return self.labels[np.argmax(self.offsets[:, None] - surprise, axis=0)]

    def relabel(self, names: NDArray) -> "Clouds":
        """Give label i the name ``names[i]``, and drop the clusters whose name is -1."""
        kept = names[self.labels] >= 0
        return Clouds(*(part[kept] for part in self._replace(labels=names[self.labels])))


@one_blas_thread()
def settle_borders(seeds: NDArray, labels: NDArray, points: NDArray) -> Clouds:
    """Start from `seeds` with their `labels`, then assign `points` and refit, a few times."""
    clouds = _fit_clouds(seeds, labels)
    for _ in range(N_ROUNDS - 1):
        clouds = _fit_clouds(points, clouds.predict(points))
    return clouds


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
