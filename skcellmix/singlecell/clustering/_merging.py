"""Merge the pieces of an over-clustering that are one cell type, on arrays.

Two pieces are alike if they differ from the average cell in the same way, which is the cosine
between their centres. So what counts as a type follows the sample: small differences matter
among interneurons alone, and not within one type of a whole tissue. The number of cells
hardly enters, so a rare type stays apart and a large one comes together. However alike two
pieces look, they stay apart unless the graph joins them.
"""

import numpy as np
from numpy.typing import NDArray

from ..._core._sums import add_by_group
from ._graph import are_joined

# Pieces of a type that fills the sample lie all around the average cell. Adding this multiple
# of their variance in one coordinate to the cosine's products makes them alike.
SLACK = 5.0
# Separation is the distance between two centres, over that between two cells of one piece.
# Each unit of it costs this much similarity.
GAP_COST = 0.2
# Cutting noise gives pieces whose squared separation is up to NOISE² + CHANCE / their size.
NOISE, CHANCE = 0.4, 3.0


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
    excess = np.maximum(
        cosine - GAP_COST * np.sqrt(squared) - max_similarity, NOISE - np.sqrt(beyond_chance)
    )
    excess[a] = 0
    return excess
