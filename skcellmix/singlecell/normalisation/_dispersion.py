"""Each gene's negative-binomial θ, shared among genes of similar mean, on arrays."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import digamma

THETA_RANGE = (0.01, 1e5)
LOESS_SPAN = 0.33


def tally_counts(counts: sparse.csr_array) -> tuple[sparse.csr_array, NDArray]:
    """Count, for each gene, the cells at each distinct count, and list those counts."""
    # Nearly all counts are small, and tallying them is far cheaper than sorting them.
    n_genes, n_small = counts.shape[1], 32
    rounded = np.rint(counts.data) if counts.dtype.kind == "f" else counts.data
    slots = counts.indices * np.intp(n_small + 1)
    slots += np.minimum(rounded, n_small).astype(np.int8)
    small = np.bincount(slots, minlength=n_genes * (n_small + 1)).reshape(n_genes, -1)
    large = np.flatnonzero(rounded >= n_small)
    values, columns = np.unique(rounded[large], return_inverse=True)
    rest = sparse.coo_array(
        (np.ones(len(columns)), (counts.indices[large], columns)), shape=(n_genes, len(values))
    )
    tally = sparse.hstack([sparse.coo_array(small[:, :-1]), rest], format="csr")
    return tally, np.r_[np.arange(n_small), values]


def own_theta(
    mean: NDArray, sums: NDArray, sizes: NDArray, tally: sparse.csr_array, values: NDArray
) -> NDArray:
    """Return each gene's maximum-likelihood θ, given its `mean` and `sums` in each pool."""
    n_genes, entries, shortfall = len(mean), tally.tocoo(), sizes * mean - sums

    def slope(log_theta: NDArray) -> NDArray:
        theta = np.exp(log_theta)
        gain = digamma(values[entries.col] + theta[entries.row]) - digamma(theta)[entries.row]
        return (
            np.bincount(entries.row, entries.data * gain, n_genes)
            - np.log1p(mean / theta[:, None]) @ sizes
            + np.sum(shortfall / (mean + theta[:, None]), axis=1)
        )

    # Twelve halvings of this range find θ to 0.3%.
    low, high = np.full(n_genes, np.log(1e-4)), np.full(n_genes, np.log(THETA_RANGE[1]))
    for _ in range(12):
        middle = (low + high) / 2
        rising = slope(middle) > 0
        low, high = np.where(rising, middle, low), np.where(rising, high, middle)
    # A gene that these cells lack shows no excess over Poisson.
    return np.where(sums.any(axis=1), np.exp((low + high) / 2), THETA_RANGE[1])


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
    grid = np.linspace(0, 1, 60)
    knots = np.union1d(np.quantile(x, grid), x.min() + np.ptp(x) * grid)
    smoothed = []
    for knot in knots:
        distance = np.abs(x - knot)
        radius = np.partition(distance, n_near - 1)[n_near - 1] + 1e-9
        near = distance < radius
        root_weight = (1 - (distance[near] / radius) ** 3) ** 1.5
        basis = np.vander((x[near] - knot) / radius, 3) * root_weight[:, None]
        smoothed.append(np.linalg.lstsq(basis, y[near] * root_weight, rcond=None)[0][2])
    return np.interp(x, knots, smoothed)
