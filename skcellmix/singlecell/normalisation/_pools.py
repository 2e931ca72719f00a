"""Pool cells whose covariates nearly agree, on arrays.

A gene's likelihood is linear in its counts, so a fit needs only each pool's size and summed
counts. A few hundred pools stand for any number of cells, batches and covariates.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core._sums import add_by_group
from .._sampling import farthest_first, nearest_centre, refine_centres

# Cells are pooled where their covariates agree to this many SDs, if that makes few pools.
POOL_WIDTH = 0.1
MAX_POOLS = 256
# Every gene follows the cell's total, and few follow another covariate as closely.
DEPTH_WEIGHT = 3.0


class Design(NamedTuple):
    """What is known of each cell, or of each pool, apart from its counts."""

    terms: NDArray
    """Columns of SD 1 or 0 that get a slope: the log total, other numbers, then indicators."""
    batch: NDArray
    """Which intercept applies."""

    def take(self, rows: NDArray | slice) -> "Design":
        """Return some of the rows."""
        return Design(self.terms[rows], self.batch[rows])


def assign_pools(design: Design, n_numeric: int, sample: NDArray) -> NDArray:
    """Number each cell's pool, in order of batch. No pool mixes categories.

    Where a fine grid would make too many, pools form around k-means centres of the `sample`.
    """
    numbers = design.terms[:, :n_numeric]
    categories = _number_rows(np.c_[design.batch, design.terms[:, n_numeric:] > 0])
    pools = _number_rows(np.c_[categories, np.rint(numbers / POOL_WIDTH)])
    n_categories = categories.max() + 1
    n_centres = max(MAX_POOLS // n_categories, 6 * n_numeric)
    if pools.max() < n_centres * n_categories:
        return pools
    numbers = numbers * np.r_[DEPTH_WEIGHT, np.ones(n_numeric - 1)]
    # Half of the centres start among typical cells, and half among the most unusual.
    some = numbers[sample]
    typical = some[np.linspace(0, len(some) - 1, n_centres // 2).astype(int)]
    unusual = farthest_first(some, nearest_centre(some, typical)[1], n_centres // 2)
    centres = refine_centres(some, np.r_[typical, unusual])
    return _number_rows(np.c_[categories, nearest_centre(numbers, centres)[0]])


def pool_design(design: Design, pools: NDArray) -> tuple[Design, NDArray]:
    """Return each pool's mean design, and the covariance of the terms within pools."""
    sizes = np.bincount(pools)
    means = add_by_group(design.terms, pools) / sizes[:, None]
    batch = np.empty(len(sizes), dtype=np.intp)
    batch[pools] = design.batch
    deviations = design.terms - means[pools]
    return Design(means, batch), deviations.T @ deviations / len(pools)


def _number_rows(rows: NDArray) -> NDArray:
    """Number the distinct rows, in order of the first column."""
    codes = np.zeros(len(rows), dtype=np.intp)
    for column in rows.T.astype(np.intp):
        codes = np.unique(codes * (np.ptp(column) + 1) + column, return_inverse=True)[1]
    return codes
