"""The shared-neighbour Jaccard graph and Louvain's communities, on arrays."""

import random
import threading

import igraph
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# igraph draws from one generator for the whole process, and takes no seed.
_IGRAPH_LOCK = threading.Lock()
# The edges of one cell in 200, such as a doublet, do not join its group to another.
STRAY_SHARE = 0.005


def jaccard_graph(neighbors: NDArray, least: int = 1) -> sparse.csr_array:
    """Join every pair of cells that share s ≥ `least` of k neighbours, by s / (2k − s)."""
    n, k = neighbors.shape
    index = np.int32 if n * k < 2**31 else np.int64
    starts = np.arange(0, n * k + 1, k, dtype=index)
    lists = sparse.csr_array(
        (np.ones(n * k), neighbors.ravel().astype(index), starts), shape=(n, n)
    )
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
            communities = network.community_multilevel(
                weights=edges.data.tolist(), resolution=float(resolution)
            )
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
