"""Regularised negative-binomial regression of every gene, on arrays.

The likelihood is linear in the counts, so cells with the same covariates can be
pooled: a fit needs only each pool's size and summed counts. With the cell's total
as the one covariate, some sixty pools stand for any number of cells.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import digamma

from .._core._blocks import row_blocks, take_rows
from .._core._tasks import run_tasks

CLIP = 30.0
THETA_RANGE = (0.01, 1e5)
# Cells are pooled where their covariates agree to this many SDs.
POOL_WIDTH = 0.1
# The θ curve is an average over thousands of genes; more cells do not move it.
THETA_CELLS = 5000
LOESS_SPAN = 0.33
# Values in a dense block: one that stays in the cache, and one task's worth.
CACHE_VALUES, TASK_VALUES = 2**16, 2**23


class Pools(NamedTuple):
    """Groups of cells: their mean design row, their size and their summed counts."""

    design: NDArray
    sizes: NDArray
    counts: Any


def fit_genes(
    counts: Any, design: NDArray, cells: NDArray, genes: NDArray, n_jobs: int | None
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the coefficients, the regularised θ and the residuals' RMS of `genes`.

    The model is fitted on `cells`. The first column of `design` is ones, and the
    others have SD 1 or 0.
    """
    pools = _pool(counts, design, cells, genes)
    sample = cells[:: -(-len(cells) // THETA_CELLS)]
    sampled = pools if len(sample) == len(cells) else _pool(counts, design, sample, genes)
    histogram, values = _histogram(sparse.csr_array(counts[sample]), genes)
    own_theta = _by_gene(_own_theta, sampled, histogram, n_jobs, values)
    theta = regularize_theta(pools.counts.sum(axis=1) / len(cells), own_theta)
    coef = _by_gene(_regress, pools, theta, n_jobs)

    # Most counts are zero, so take them all as zero, by pools, and correct the rest.
    squares = _by_gene(_zero_squares, pools, np.c_[coef, theta], n_jobs)
    all_coef, all_theta = (np.zeros((counts.shape[1], coef.shape[1])), np.ones(counts.shape[1]))
    all_coef[genes], all_theta[genes] = coef, theta
    for excess in by_cell(_excess_squares, counts, design, (all_coef, all_theta), n_jobs):
        squares += excess[genes]
    return coef, theta, np.sqrt(np.maximum(squares, 0) / len(cells))


def by_cell(
    function: Callable[..., NDArray],
    counts: Any,
    design: NDArray,
    model: tuple[NDArray, ...],
    n_jobs: int | None,
) -> Iterator[NDArray]:
    """Yield ``function(counts, design, *model)`` for consecutive blocks of cells."""
    blocks = row_blocks(len(design), TASK_VALUES // counts.shape[1])
    tasks = ((take_rows(counts, block), design[block], *model) for block in blocks)
    return run_tasks(
        function, tasks, len(blocks), label="Residuals", n_jobs=n_jobs, prefer="threads"
    )


def regularize_theta(mean: NDArray, theta: NDArray) -> NDArray:
    """Smooth the variance against the mean on log scales, and solve it for θ."""
    variance = 10 ** loess(np.log10(mean), np.log10(mean + mean**2 / theta))
    # Where the smoothed variance is not above the mean, the gene is Poisson.
    excess = np.maximum(variance - mean, mean**2 / THETA_RANGE[1])
    return np.clip(mean**2 / excess, *THETA_RANGE)


def loess(x: NDArray, y: NDArray) -> NDArray:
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


def residuals(
    counts: Any, design: NDArray, genes: NDArray, coef: NDArray, theta: NDArray
) -> NDArray:
    """Return the clipped Pearson residuals of `genes`, in single precision."""
    selected = counts[:, genes].astype(np.float32)
    values = selected.toarray() if sparse.issparse(selected) else selected
    design, coef = design.astype(np.float32), coef.astype(np.float32)
    inverse_theta = (1 / theta).astype(np.float32)
    for block in row_blocks(len(values), CACHE_VALUES // len(genes)):
        mean = design[block] @ coef.T
        np.exp(np.clip(mean, -40, 40, out=mean), out=mean)
        spread = mean * inverse_theta
        spread += 1
        spread *= mean
        part = values[block]
        part -= mean
        part /= np.sqrt(spread, out=spread)
        np.clip(part, -CLIP, CLIP, out=part)
    return values


def _excess_squares(counts: Any, design: NDArray, coef: NDArray, theta: NDArray) -> NDArray:
    """Sum, by gene, what each non-zero count adds to the squared residual of a zero."""
    counts = sparse.csr_array(counts)
    total, inverse_theta = np.zeros(len(theta)), (1 / theta).astype(np.float32)
    design, coef = design.T.astype(np.float32), coef.T.astype(np.float32)
    for block in row_blocks(counts.shape[0], CACHE_VALUES * counts.shape[0] // (counts.nnz + 1)):
        ends = counts.indptr[block.start : block.stop + 1]
        genes = counts.indices[ends[0] : ends[-1]].astype(np.intp)
        exponent = coef[0][genes]
        for slopes, values in zip(coef[1:], design[1:, block], strict=True):
            exponent += slopes[genes] * values.repeat(np.diff(ends))
        mean = np.exp(exponent.clip(-40, 40))
        variance = mean * (1 + mean * inverse_theta[genes])
        errors = counts.data[ends[0] : ends[-1]].astype(np.float32) - mean
        excess = np.minimum(errors**2 / variance, CLIP**2) - np.minimum(mean**2 / variance, CLIP**2)
        total += np.bincount(genes, excess, len(total))
    return total


def _zero_squares(design: NDArray, sizes: NDArray, _: Any, model: NDArray) -> NDArray:
    """Sum, by gene, the squared residuals that counts of zero would have."""
    mean = np.exp(np.minimum(model[:, :-1] @ design.T, 40))
    return np.minimum(mean / (1 + mean / model[:, -1:]), CLIP**2) @ sizes


def _pool(counts: Any, design: NDArray, cells: NDArray, genes: NDArray) -> Pools:
    """Pool the cells. The counts come back as genes × pools."""
    bins = np.rint(design[cells] / POOL_WIDTH).astype(np.int64)
    order = np.lexsort(bins.T)
    cells, bins = cells[order], bins[order]
    first = np.r_[True, (bins[1:] != bins[:-1]).any(axis=1)]
    # Pools also end where blocks do, so that one block is in memory at a time.
    blocks = row_blocks(len(cells), 4096)
    first[[block.start for block in blocks]] = True
    sums = []
    for block in blocks:
        size = block.stop - block.start
        starts = np.r_[np.flatnonzero(first[block]), size].astype(np.int32)
        members = sparse.csr_array((np.ones(size), np.arange(size, dtype=np.int32), starts))
        sums.append(sparse.csr_array(members @ counts[cells[block]]))
    starts = np.flatnonzero(first)
    sizes = np.diff(np.r_[starts, len(cells)])
    means = np.add.reduceat(design[cells], starts) / sizes[:, None]
    return Pools(means, sizes, sparse.vstack(sums, format="csr").T.tocsr()[genes])


def _histogram(counts: sparse.csr_array, genes: NDArray) -> tuple[Any, NDArray]:
    """Count, for each gene, the cells at each distinct count, and list those counts."""
    rounded = np.rint(counts.data).astype(np.int64)
    # Nearly all counts are small, and tallying them is far cheaper than sorting them.
    n_genes, n_small = counts.shape[1], 32
    slots = counts.indices * np.int64(n_small + 1) + np.minimum(rounded, n_small)
    small = np.bincount(slots, minlength=n_genes * (n_small + 1)).reshape(n_genes, -1)
    large = rounded >= n_small
    values, columns = np.unique(rounded[large], return_inverse=True)
    rest = sparse.coo_array(
        (np.ones(len(columns)), (counts.indices[large], columns)), shape=(n_genes, len(values))
    )
    histogram = sparse.hstack([sparse.coo_array(small[:, :-1]), rest], format="csr")
    return histogram[genes], np.r_[np.arange(n_small), values]


def _by_gene(
    function: Callable[..., NDArray],
    pools: Pools,
    per_gene: Any,
    n_jobs: int | None,
    *shared: NDArray,
) -> NDArray:
    blocks = row_blocks(pools.counts.shape[0], max(32, CACHE_VALUES // len(pools.sizes)))
    tasks = (
        (pools.design, pools.sizes, pools.counts[block], per_gene[block], *shared)
        for block in blocks
    )
    parts = run_tasks(function, tasks, len(blocks), label="Genes", n_jobs=n_jobs, prefer="threads")
    return np.concatenate(list(parts))


def _regress(design: NDArray, sizes: NDArray, counts: Any, theta: NDArray) -> NDArray:
    """Fit a log-link GLM to each row of `counts` by Newton's method."""
    sums, n_terms = counts.toarray(), design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    coef = np.zeros((len(sums), n_terms))
    coef[:, 0] = np.log(np.maximum(sums.sum(axis=1), 1e-3) / sizes.sum())
    # A faint ridge keeps the fit finite for a gene that one batch lacks entirely.
    ridge = 1e-3 * np.r_[1e-6, np.ones(n_terms - 1)]
    active = np.arange(len(sums))
    for _ in range(50):
        y, inverse_theta = sums[active], 1 / theta[active, None]
        mean = np.exp(np.minimum(coef[active] @ design.T, 40))
        damping = 1 / (1 + mean * inverse_theta)
        gradient = ((y - sizes * mean) * damping) @ design - ridge * coef[active]
        curvature = ((sizes + y * inverse_theta) * mean * damping**2) @ products
        hessian = curvature.reshape(-1, n_terms, n_terms) + np.diag(ridge)
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        longest = np.abs(step).max(axis=1)
        coef[active] += step / np.maximum(2 * longest, 1)[:, None]
        active = active[longest > 1e-4]
        if not active.size:
            break
    return coef


def _own_theta(
    design: NDArray, sizes: NDArray, counts: Any, histogram: Any, values: NDArray
) -> NDArray:
    """Return each gene's maximum-likelihood θ at the means of its Poisson fit."""
    n_genes = counts.shape[0]
    coef = _regress(design, sizes, counts, np.full(n_genes, np.inf))
    mean = np.exp(np.minimum(coef @ design.T, 40))
    shortfall = sizes * mean - counts.toarray()
    tally = histogram.tocoo()

    def slope(log_theta: NDArray) -> NDArray:
        theta = np.exp(log_theta)
        gain = digamma(values[tally.col] + theta[tally.row]) - digamma(theta)[tally.row]
        return (
            np.bincount(tally.row, tally.data * gain, n_genes)
            - np.log1p(mean / theta[:, None]) @ sizes
            + np.sum(shortfall / (mean + theta[:, None]), axis=1)
        )

    # Twelve halvings of this range find θ to 0.3%.
    low, high = np.full(n_genes, np.log(1e-4)), np.full(n_genes, np.log(THETA_RANGE[1]))
    for _ in range(12):
        middle = (low + high) / 2
        rising = slope(middle) > 0
        low, high = np.where(rising, middle, low), np.where(rising, high, middle)
    return np.exp((low + high) / 2)
