"""From coordinates to communities in their graph, and to a rule that labels any cell."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from .._sampling import first_twin
from . import _graph
from ._borders import Clouds, settle_borders
from ._merging import merge_pieces

# Louvain's resolution before pieces are merged.
FINE_RESOLUTION = 2.0
# Beyond this many coordinates, a covariance for each cluster costs too much.
BORDER_COORDINATES = 200
VOTERS = 10


def find_communities(
    points: NDArray, k: int, resolution: float | str, max_similarity: float, seed: int
) -> tuple[sparse.csr_array, NDArray]:
    """Return the graph, and each cell's community: -1 if it has no edge, unless none has."""
    neighbors = NearestNeighbors(n_neighbors=k).fit(points).kneighbors(return_distance=False)
    if fine := isinstance(resolution, str):
        graph = _graph.jaccard_graph(np.c_[np.arange(len(points)), neighbors], least=2)
    else:
        graph = _graph.jaccard_graph(neighbors)
    if not graph.nnz:
        return graph, np.zeros(len(points), dtype=int)
    joined = np.diff(graph.indptr) > 0
    labels = _graph.louvain(graph, FINE_RESOLUTION if fine else float(resolution), seed)
    if fine:
        labels[joined] = merge_pieces(points[joined], labels[joined], max_similarity)
    return graph, np.where(joined, labels, -1)


class Voters(NamedTuple):
    """Cells of the graph, and their labels."""

    search: NearestNeighbors
    labels: NDArray

    def predict(self, points: NDArray) -> NDArray:
        """Return the label that each point's nearest voters give it."""
        distances, nearest = self.search.kneighbors(points)
        return _graph.vote(self.labels[nearest], distances)

    def relabel(self, names: NDArray) -> "Voters":
        """Give label i the name ``names[i]``."""
        return self._replace(labels=names[self.labels])


def make_labeller(
    members: NDArray, communities: NDArray, others: NDArray, k: int, resolution: float | str
) -> Clouds | Voters:
    """Return what labels any cell, given the communities of the graph's `members`."""
    seeds, labels = members[communities >= 0], communities[communities >= 0]
    if resolution == "auto" and members.shape[1] <= BORDER_COORDINATES:
        return settle_borders(seeds, labels, np.r_[members, others])
    search = NearestNeighbors(n_neighbors=min(VOTERS, k, len(seeds))).fit(seeds)
    return Voters(search, labels[first_twin(seeds)])


def cluster_again(
    points: NDArray, k: int, resolution: float | str, max_similarity: float, seed: int
) -> NDArray:
    """Return a label for every cell of a resample."""
    communities = find_communities(points, k, resolution, max_similarity, seed)[1]
    return make_labeller(points, communities, points[:0], k, resolution).predict(points)
