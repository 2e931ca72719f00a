"""Each gene's dispersion θ: its own, by maximum likelihood, and that of genes of like mean."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import digamma

from ..._core._blocks import entries
from ..._core._tables import Matrix

THETA_RANGE = (0.01, 1e5)
# A gene's own θ is sought from the first number up to the second times its mean. Beyond that
# its variance is Poisson's, to a third of a percent.
LEAST_OWN, MOST_OWN = 1e-4, 300
# These halvings of that range, and a straight line between the last two, find it to about 1%.
N_HALVINGS = 5
LOESS_SPAN = 0.33
# Nearly all counts are under this, and tallying them is far cheaper than sorting them.
N_SMALL = 32


def tally_counts(counts: Matrix) -> tuple[sparse.csr_array, NDArray]:
    """Count, for each gene, the cells at each distinct count, and list those counts."""
    small, genes, large = np.zeros((N_SMALL + 1, counts.shape[1]), dtype=int), [], []
    for part in entries(counts):
        rounded = np.rint(part.values) if counts.dtype.kind == "f" else part.values
        levels = rounded.clip(0, N_SMALL).astype(np.intp)
        np.add.at(small.ravel(), levels * counts.shape[1] + part.columns, 1)
        beyond = np.flatnonzero(levels == N_SMALL)
        genes.append(part.columns[beyond])
        large.append(rounded[beyond])
    values, columns = np.unique(np.concatenate(large), return_inverse=True)
    places = np.concatenate(genes), columns
    rest = sparse.coo_array((np.ones(len(columns)), places), (counts.shape[1], len(values)))
    tally = sparse.hstack([sparse.coo_array(small[:-1].T), rest], format="csr")
    return tally, np.r_[np.arange(N_SMALL), values].astype(float)


def own_theta(
    mean: NDArray, sums: NDArray, sizes: NDArray, tally: sparse.csr_array, values: NDArray
) -> NDArray:
    """Return each gene's maximum-likelihood θ, given its `mean` and `sums`, as pools × genes."""
    # θ is finite only if the counts lie further from their means than Poisson's would.
    excess = tally @ values**2 + np.sum(mean * (sizes[:, None] * mean - 2 * sums) - sums, axis=0)
    result, wide = np.full(len(excess), THETA_RANGE[1]), (excess > 0) & sums.any(axis=0)
    mean, found, sizes = mean[:, wide], tally[wide].tocoo(), sizes.astype(np.float32)
    shortfall = (sizes[:, None] * mean - sums[:, wide]).astype(np.float32)

    def slope(log_theta: NDArray) -> NDArray:
        theta = np.exp(log_theta)
        gain = digamma(values[found.col] + theta[found.row]) - digamma(theta)[found.row]
        ratio = 1 + mean / theta.astype(np.float32)
        gain = np.bincount(found.row, found.data * gain, len(theta))
        return theta * (gain - sizes @ np.log(ratio)) + np.sum(shortfall / ratio, axis=0)

    most = np.minimum(MOST_OWN * (sizes @ mean) / sizes.sum(), THETA_RANGE[1])
    # Each end of the range, with the likelihood's slope there.
    low, high = np.array([[np.log(LEAST_OWN)], [1e-30]]), np.array([np.log(most), -1e-30 * most])
    for _ in range(N_HALVINGS):
        middle = (low[0] + high[0]) / 2
        tried = np.array([middle, slope(middle)])
        low, high = np.where(tried[1] > 0, tried, low), np.where(tried[1] > 0, high, tried)
    result[wide] = np.exp(low[0] + (high[0] - low[0]) * low[1] / (low[1] - high[1]))
    return result


def regularize_theta(mean: NDArray, theta: NDArray) -> NDArray:
    """Smooth the variance against the mean on log scales, and solve it for θ."""
    variance = 10 ** _loess(np.log10(mean), np.log10(mean + mean**2 / theta))
    # Where the smoothed variance is not above the mean, the gene is Poisson.
    excess = np.maximum(variance - mean, mean**2 / THETA_RANGE[1])
    return np.clip(mean**2 / excess, *THETA_RANGE)


def _loess(x: NDArray, y: NDArray) -> NDArray:
    """Smooth by local quadratic regression at a grid of knots, and interpolate."""
    n_near = int(LOESS_SPAN * len(x))
    if n_near < 4:
        return y
    ranked, grid = np.sort(x), np.linspace(0, 1, 60)
    knots = np.union1d(np.quantile(ranked, grid), ranked[0] + np.ptp(x) * grid)
    # A knot's nearest points are a run of the ranked ones, one of the two that centre best on it.
    firsts, lasts = ranked[: 1 - n_near], ranked[n_near - 1 :]
    runs = (np.searchsorted(firsts + lasts, 2 * knots) - [[1], [0]]).clip(0, len(firsts) - 1)
    radii = np.maximum(knots - firsts[runs], lasts[runs] - knots).min(axis=0) + 1e-9
    # Points that agree to a hundredth are taken together, at their mean.
    _, bins, sizes = np.unique(np.round(x, 2), return_inverse=True, return_counts=True)
    offsets = (np.bincount(bins, x) / sizes - knots[:, None]) / radii[:, None]
    roots = np.sqrt(sizes * (1 - np.abs(offsets) ** 3).clip(0) ** 3)
    basis = np.stack([roots, roots * offsets, roots * offsets**2], axis=2)
    smoothed = np.sum(np.linalg.pinv(basis)[:, 0] * roots * np.bincount(bins, y) / sizes, axis=1)
    return np.interp(x, knots, smoothed)
