"""Draw cells into simulated bulk samples, on arrays."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def draw_cells(
    codes: NDArray, n_samples: int, n_cells: int, rng: np.random.RandomState
) -> tuple[sparse.csr_array, NDArray]:
    """Return how often each sample holds each cell, and the samples' fractions.

    `codes` numbers the cells' types from 0. Proportions are uniform on the simplex.
    """
    n_types = codes.max() + 1
    shares = rng.dirichlet(np.ones(n_types), n_samples)
    sizes = np.array([rng.multinomial(n_cells, share) for share in shares])
    rows = np.concatenate([np.repeat(np.arange(n_samples), size) for size in sizes.T])
    cells = np.concatenate(
        [rng.choice(np.flatnonzero(codes == t), n) for t, n in enumerate(sizes.sum(0))]
    )
    drawn = sparse.coo_array((np.ones(len(cells)), (rows, cells)), shape=(n_samples, len(codes)))
    return drawn.tocsr(), sizes / n_cells
