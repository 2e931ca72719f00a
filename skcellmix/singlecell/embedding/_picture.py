"""Flatten coordinates into a picture of all cells, in a time that hardly grows with them."""

import numpy as np
from numpy.typing import NDArray
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors

from .._sampling import sample_widely

# Cells in the t-SNE, of which a small distant group gets the second number.
TSNE_CELLS, TSNE_LEAST = 1500, 7
N_NEIGHBORS = 5


def flatten(points: NDArray) -> NDArray:
    """Return two coordinates for every cell: a t-SNE of some, with the others set among them."""
    if points.shape[1] == 2:
        return points
    rows = sample_widely(points, TSNE_CELLS, TSNE_LEAST, np.random.RandomState(0))
    model = TSNE(perplexity=min(30, (len(rows) - 1) / 3), max_iter=500, angle=0.8, random_state=0)
    places = model.fit(points[rows]).embedding_
    if len(rows) == len(points):
        return places
    distances, nearest = (
        NearestNeighbors(n_neighbors=N_NEIGHBORS).fit(points[rows]).kneighbors(points)
    )
    around = places[nearest]
    # Neighbours that the picture has put elsewhere would pull a cell into the void between.
    apart = np.linalg.norm(around - np.median(around, axis=1, keepdims=True), axis=2)
    weights = (apart <= 2 * np.median(apart, axis=1, keepdims=True)) / (distances**2 + 1e-30)
    return np.einsum("ij,ijk->ik", weights / weights.sum(axis=1, keepdims=True), around)
