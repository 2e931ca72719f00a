"""Learn what each batch does to each gene, within cells that match across batches, on arrays.

A batch's mean mixes its effect with the types that it happens to hold. So the batches are first
laid over each other, by the cells that are each other's nearest (Haghverdi et al. 2018). The
cells are then cut into groups, and a count is expected to be the cell's total, times the gene's
share in its group, times the gene's factor in its batch. A group that one batch has to itself
says nothing of the factors, and stays as it is.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._core._blocks import add_by_group, add_precisely, as_sparse, row_totals, sum_by_group
from ..._core._tables import Matrix
from ..._core._tasks import one_blas_thread
from .._sampling import nearest_centre, refine_centres

N_NEIGHBORS, N_ROUNDS = 10, 3
# Groups are broad, so that what the shifts leave of a batch's effect does not get its own.
N_GROUPS = 10
# Genes are brought to a mean of their factors that leans this hard towards the lowest.
POWER = 4
N_STEPS = 30


@one_blas_thread()
def match_cells(places: NDArray, batch: NDArray, sample: NDArray) -> NDArray:
    """Return each cell's group. The `sample` of cells has some of every batch."""
    places = _unit(places)
    some, own = places[sample], batch[sample]
    shifts = np.zeros((batch.max() + 1, places.shape[1]), places.dtype)
    for _ in range(N_ROUNDS):
        pairs = _mutual_neighbors(_unit(some - shifts[own]), own)
        links = add_by_group(add_by_group(pairs, own).T, own)
        pulls = add_by_group(pairs.sum(axis=1)[:, None] * some - pairs @ some, own)
        # The shifts that bring the pairs closest, by least squares, and leave the centre in place.
        shifts[:] = np.linalg.lstsq(np.diag(links.sum(axis=1)) - links, pulls, rcond=None)[0]
        shifts -= shifts[own].mean(axis=0)
    moved = _unit(places - shifts[batch])
    starts = sample[:: -(-len(sample) // N_GROUPS)]
    return nearest_centre(moved, refine_centres(moved[sample], moved[starts]))[0]


def _unit(points: NDArray) -> NDArray:
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)


def _mutual_neighbors(points: NDArray, batch: NDArray) -> sparse.csr_array:
    """Return cells × cells: 1 where two, of different batches, are among each other's nearest."""
    near = np.zeros((len(points), len(points)), dtype=bool)
    for code in np.unique(batch):
        members = np.flatnonzero(batch == code)
        k, products = min(N_NEIGHBORS, -(-len(members) // 5)), points @ points[members].T
        is_nearest = products >= np.partition(products, -k, axis=1)[:, [-k]]
        near[members] = is_nearest.T & (batch != code)
    return sparse.csr_array(near & near.T, dtype=float)


@one_blas_thread()
def fit_factors(counts: sparse.csr_array, batch: NDArray, groups: NDArray) -> NDArray:
    """Return batches × genes: what to divide the counts by. A last row is for a new batch."""
    by_batch, by_group = add_precisely(counts, batch), sum_by_group(counts, groups)
    depths = sparse.coo_array((row_totals(counts), (batch, groups))).toarray()
    # One expressing cell's worth of counts pulls each factor towards 1, so that a few stray
    # cells of another type do not set the factors of its markers.
    prior = np.maximum(by_group.squares.sum(axis=0) / np.maximum(by_batch.sum(axis=0), 1), 1)
    factors = np.ones_like(by_batch)
    for _ in range(N_STEPS):
        shares = by_group.sums / np.maximum(depths.T @ factors, 1e-12)
        factors = (by_batch + prior) / (depths @ shares + prior)
    # Counts are scaled down rather than up, which would inflate noise and cannot fill in zeros.
    level = np.average(factors**-POWER, axis=0, weights=np.bincount(batch)) ** (1 / POWER)
    return (np.pad(factors, [(0, 1), (0, 0)], constant_values=1) * level).astype(np.float32)


def take_off(counts: Matrix, batch: NDArray, factors: NDArray) -> sparse.csr_array:
    """Divide each cell's counts by the factors of its batch."""
    counts = as_sparse(counts)
    values = counts.data.astype(np.float32)
    for cell, code in enumerate(batch):
        entries = slice(*counts.indptr[cell : cell + 2])
        values[entries] /= factors[code, counts.indices[entries]]
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)
