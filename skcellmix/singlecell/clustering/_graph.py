"""Cut the shared-neighbour graph by Louvain's method, and merge pieces of one type, on arrays.

Two pieces are alike if they differ from the average cell in the same way, which is the cosine
between their centres. So what counts as a type follows the sample: small differences matter
among interneurons alone, and not within one type of a whole tissue. The number of cells
hardly enters, so a rare type stays apart and a large one comes together. However alike two
pieces look, they stay apart unless the graph joins them.
"""

import random
import threading

import igraph
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._core._blocks import add_by_group

# igraph draws from one generator for the whole process, and takes no seed.
_IGRAPH_LOCK = threading.Lock()
# The edges of one cell in 200, such as a doublet, do not join its group to another.
STRAY_SHARE = 0.005
# Pieces of a type that fills the sample lie all around the average cell. Adding this multiple
# of their variance in one coordinate to the cosine's products makes them alike.
SLACK = 5.0
# Separation is the distance between two centres, over that between two cells of one piece.
# Each unit of it costs this much similarity.
GAP_COST = 0.2
# Cutting noise gives pieces whose squared separation is up to NOISE² + CHANCE / their size.
NOISE, CHANCE = 0.4, 3.0


def jaccard_graph(neighbors: NDArray, least: int = 1) -> sparse.csr_array:
    """Join every pair of cells that share s ≥ `least` of k neighbours, by s / (2k − s)."""
    n, k = neighbors.shape
    index = np.int32 if n * k < 2**31 else np.int64
    starts = np.arange(0, n * k + 1, k, dtype=index)
    lists = sparse.csr_array((np.ones(n * k), neighbors.ravel().astype(index), starts), (n, n))
    graph = (lists @ lists.T).tocsr()
    graph.data[graph.data < least] = 0
    graph.setdiag(0)
    graph.eliminate_zeros()
    graph.data /= 2 * k - graph.data
    return graph


def louvain(graph: sparse.csr_array, resolution: float, seed: int) -> NDArray:
    """Return each cell's community."""
    edges = sparse.triu(graph, format="coo")
    # Python's own integers build the graph several times faster than an array.
    pairs = zip(edges.row.tolist(), edges.col.tolist(), strict=True)
    network = igraph.Graph(graph.shape[0], pairs)
    with _IGRAPH_LOCK:
        igraph.set_random_number_generator(random.Random(int(seed)))
        try:
            weights = edges.data.tolist()
            communities = network.community_multilevel(weights, resolution=float(resolution))
        finally:
            igraph.set_random_number_generator(random)
    return np.array(communities.membership)


def sum_links(graph: sparse.csr_array, labels: NDArray) -> NDArray:
    """Return the weight of the edges between each two groups of cells, and within each."""
    edges, size = graph.tocoo(), labels.max() + 1
    ends = labels[edges.row], labels[edges.col]
    return sparse.coo_array((edges.data, ends), shape=(size, size)).toarray()


def are_joined(links: NDArray) -> NDArray:
    """Flag the pairs of groups that have more between them than a few stray edges."""
    weights = links.sum(axis=1)
    return links > STRAY_SHARE * np.minimum.outer(weights, weights)


def modularity(links: NDArray) -> float:
    """Return Newman's modularity, at resolution 1, or 0 for a graph without edges."""
    shares = links / (links.sum() or 1)
    return float(np.trace(shares) - np.sum(shares.sum(axis=1) ** 2))


def best_overlaps(labels: NDArray, other: NDArray, n_clusters: int) -> NDArray:
    """Return each cluster's highest Jaccard overlap with a cluster of `other`."""
    shape = (n_clusters, other.max() + 1)
    both = sparse.coo_array((np.ones(len(labels)), (labels, other)), shape).toarray()
    either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
    return np.where(both.any(axis=1), (both / np.maximum(either, 1)).max(axis=1), np.nan)


def merge_pieces(
    points: NDArray, pieces: NDArray, links: NDArray, max_similarity: float
) -> NDArray:
    """Merge the most similar two joined pieces, until none exceed `max_similarity`.

    `links` is the weight of the edges between each two pieces. Return each piece's cluster.
    """
    points, links = points - points.mean(axis=0), links.copy()
    # A row for each piece: its size, its summed squares, and its summed cells.
    sums = add_by_group(np.c_[np.ones(len(points)), np.sum(points**2, axis=1), points], pieces)
    owner = np.arange(len(sums))
    excess = np.array([_excess(sums, a, max_similarity) for a in range(len(sums))])
    while (allowed := excess * are_joined(links)).max() > 0:
        a, b = divmod(int(allowed.argmax()), len(sums))
        sums[a] += sums[b]
        links[a] += links[b]
        links[:, a] += links[:, b]
        links[b] = links[:, b] = 0
        owner[owner == b] = a
        excess[a] = excess[:, a] = _excess(sums, a, max_similarity)
    return owner


def _excess(sums: NDArray, a: int, max_similarity: float) -> NDArray:
    """Score piece `a` against each piece. Above 0, the two should be merged."""
    sizes, centres = sums[:, 0], sums[:, 2:] / sums[:, :1]
    lengths = np.sum(centres**2, axis=1)
    variances = np.maximum(sums[:, 1] / sizes - lengths, 1e-12 * lengths + 1e-100)
    spread = variances + variances[a]
    slack = SLACK * spread / (2 * centres.shape[1])
    cosine = (centres @ centres[a] + slack) / np.sqrt((lengths + slack) * (lengths[a] + slack))
    squared = np.sum((centres - centres[a]) ** 2, axis=1) / spread
    beyond_chance = np.maximum(squared - CHANCE * (1 / sizes + 1 / sizes[a]) / 2, 0)
    similarity = cosine - GAP_COST * np.sqrt(squared)
    excess = np.maximum(similarity - max_similarity, NOISE - np.sqrt(beyond_chance))
    excess[a] = 0
    return excess
