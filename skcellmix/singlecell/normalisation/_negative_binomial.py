"""Regularised negative-binomial regression of every gene, on arrays.

A cell's expected count is exp(its batch's intercept + its terms · the slopes). Its θ is shared
among genes of similar mean.

A gene's likelihood is linear in its counts, so cells whose covariates nearly agree are pooled.
A few hundred pools stand for any number of cells, batches and covariates.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import digamma

from ..._core._blocks import add_by_group, add_precisely, as_sparse, row_blocks, take_rows
from ..._core._tables import Matrix, dense
from ..._core._tasks import one_blas_thread, run_tasks
from .._sampling import farthest_first, nearest_centre, order_cells, refine_centres

# Cells are pooled where their covariates agree to this many SDs, if that makes few pools.
POOL_WIDTH = 0.1
MAX_POOLS = 256
# Every gene follows the cell's total, and few follow another covariate as closely.
DEPTH_WEIGHT = 3.0
T = TypeVar("T")

CLIP = 30.0
MAX_STEPS = 100
UNBOUNDED = np.array([-np.inf, np.inf])
# The θ curve is an average over thousands of genes; more cells do not move it.
THETA_CELLS = 5000
THETA_RANGE = (0.01, 1e5)
LOESS_SPAN = 0.33
# Values in a dense block: one that stays in the cache, and one task's worth.
CACHE_VALUES, TASK_VALUES = 2**16, 2**23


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


class Model(NamedTuple):
    """A row for each gene."""

    intercepts: NDArray
    slopes: NDArray
    theta: NDArray

    def take(self, genes: NDArray | slice) -> "Model":
        """Return the model of some genes."""
        return Model(*(part[genes] for part in self))

    def mean(self, design: Design) -> NDArray:
        """Return the expected counts, as genes × rows of `design`."""
        exponent = self.intercepts[:, design.batch] + self.slopes @ design.terms.T
        return np.exp(np.minimum(exponent, 40))


@one_blas_thread()
def fit_genes(
    counts: Matrix,
    design: Design,
    n_numeric: int,
    genes: NDArray,
    bounds: NDArray,
    n_jobs: int | None,
) -> tuple[Model, NDArray, NDArray]:
    """Return the model of `genes`, their residuals' RMS, and which of the fits converged.

    The first slope, which is on the log total, stays within `bounds`.
    """
    sample = order_cells(counts)[:: -(-counts.shape[0] // THETA_CELLS)]
    pools = assign_pools(design, n_numeric, sample)
    pooled, within = pool_design(design, pools)
    sizes = np.bincount(pools)
    sums = add_precisely(counts, pools).T[genes]
    blocks = row_blocks(len(genes), max(32, CACHE_VALUES // len(sizes)))

    def by_gene(function: Callable[..., tuple], *rows: Matrix, shared: tuple) -> list[NDArray]:
        tasks = ((*(part[block] for part in rows), *shared) for block in blocks)
        parts = run_tasks(function, tasks, "Genes", n_jobs, len(blocks), prefer="threads")
        return [np.concatenate(columns) for columns in zip(*parts, strict=True)]

    sampled = as_sparse(counts[sample])
    tally, values = _tally_counts(sampled)
    sample_sums = add_precisely(sampled, pools[sample], len(sizes)).T[genes]
    shared = values, np.bincount(pools[sample], minlength=len(sizes)), pooled, sizes
    *start, own = by_gene(_fit_poisson, sums, sample_sums, tally[genes], shared=shared)
    theta = _regularize_theta(sums.sum(axis=1) / len(pools), own)
    intercepts, slopes, converged, squares = by_gene(
        _fit_negative_binomial, sums, *start, theta, shared=(pooled, sizes, bounds)
    )
    # A pool's mean count exceeds that of its mean cell by half the variance of the exponent.
    intercepts -= np.sum(slopes @ within * slopes, axis=1, keepdims=True) / 2
    model = Model(intercepts, slopes, theta)

    # Most counts are zero, so they were all taken as zero, by pools. Correct the rest.
    position = np.zeros(counts.shape[1], dtype=np.intp)
    position[genes] = np.arange(len(genes))
    for excess in by_cell(_excess_squares, counts, design, (model.take(position),), n_jobs):
        squares += excess[genes]
    return model, np.sqrt(np.maximum(squares, 0) / len(pools)), converged


def by_cell(
    function: Callable[..., T], counts: Matrix, design: Design, shared: tuple, n_jobs: int | None
) -> Iterator[T]:
    """Yield ``function(counts, design, *shared)`` for consecutive blocks of cells."""
    blocks = row_blocks(counts.shape[0], TASK_VALUES // counts.shape[1])
    tasks = ((take_rows(counts, block), design.take(block), *shared) for block in blocks)
    return run_tasks(function, tasks, "Residuals", n_jobs, len(blocks), prefer="threads")


def residuals(
    counts: Matrix, design: Design, genes: NDArray, model: Model, compression: float | None
) -> NDArray:
    """Return the clipped Pearson residuals of `genes`, in single precision."""
    values = dense(counts[:, genes].astype(np.float32))
    intercepts = np.ascontiguousarray(model.intercepts.T)
    theta = model.theta.astype(np.float32)
    for block in row_blocks(len(values), CACHE_VALUES // len(genes)):
        # Summed in double precision, so that a cell's place in its block leaves no trace.
        exponent = np.dot(design.terms[block], model.slopes.T)
        exponent += intercepts[design.batch[block]]
        mean = exponent.astype(np.float32)
        np.exp(np.clip(mean, -40, 40, out=mean), out=mean)
        values[block] = pearson_residuals(values[block] - mean, mean, theta, compression)
    return values


def pearson_residuals(
    errors: NDArray, mean: NDArray, theta: NDArray, compression: float | None
) -> NDArray:
    """Divide `errors` in place by the SD of counts of this `mean`, then clip and compress them."""
    spread = mean / theta
    spread += 1
    spread *= mean
    errors /= np.sqrt(spread, out=spread)
    np.clip(errors, -CLIP, CLIP, out=errors)
    if compression is None:
        return errors
    # This is c·asinh(r / c), several times faster than by ``np.arcsinh``.
    size = np.abs(errors) / np.float32(compression)
    return np.copysign(np.float32(compression) * np.log(size + np.sqrt(size * size + 1)), errors)


def _fit_poisson(
    sums: NDArray,
    sample_sums: NDArray,
    tally: sparse.csr_array,
    values: NDArray,
    sample_sizes: NDArray,
    pools: Design,
    sizes: NDArray,
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the Poisson intercepts and slopes, and each gene's own θ in the sample."""
    slopes = np.zeros((len(sums), pools.terms.shape[1]))
    overall, weight = _prior(sums, pools, sizes)
    expected = np.exp(overall) * _by_batch(sizes, pools)
    intercepts = overall + np.log((_by_batch(sums, pools) + weight) / (expected + weight))
    model = Model(intercepts, slopes, np.full(len(sums), np.inf))
    _regress(model, sums, pools, sizes, UNBOUNDED)
    theta = _own_theta(model.mean(pools), sample_sums, sample_sizes, tally, values)
    return model.intercepts, model.slopes, theta


def _fit_negative_binomial(
    sums: NDArray,
    intercepts: NDArray,
    slopes: NDArray,
    theta: NDArray,
    pools: Design,
    sizes: NDArray,
    bounds: NDArray,
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Refit. Also return convergence, and the squared residuals that zeros would have."""
    model = Model(intercepts.copy(), slopes.copy(), theta)
    converged = _regress(model, sums, pools, sizes, bounds)
    mean = model.mean(pools)
    squares = np.minimum(mean / (1 + mean / theta[:, None]), CLIP**2) @ sizes
    return model.intercepts, model.slopes, converged, squares


def _by_batch(values: NDArray, pools: Design) -> NDArray:
    """Sum the last axis, of pools, within each batch."""
    return np.add.reduceat(values, np.flatnonzero(np.diff(pools.batch, prepend=-1)), axis=-1)


def _prior(sums: NDArray, pools: Design, sizes: NDArray) -> tuple[NDArray, float]:
    """Return the overall log mean, and the counts with which it pulls on each intercept.

    One count keeps the fit finite for a gene that a batch lacks, and steady in a small batch.
    """
    return np.log(sums.sum(axis=1, keepdims=True) / sizes.sum()), float(pools.batch.any())


def _regress(
    model: Model, sums: NDArray, pools: Design, sizes: NDArray, bounds: NDArray
) -> NDArray:
    """Improve `model` in place by Newton's method, and flag the genes that converged.

    The intercepts' block of the Hessian is diagonal. It is eliminated, so that a step
    solves only for the slopes, however many batches there are.
    """
    terms, n_terms = pools.terms, pools.terms.shape[1]
    products = (terms[:, :, None] * terms[:, None, :]).reshape(len(terms), -1)
    overall, weight = _prior(sums, pools, sizes)
    # A faint ridge keeps the slope finite for a gene seen only at one end of a covariate.
    ridge = 1e-3
    active = np.arange(len(sums))
    for _ in range(MAX_STEPS):
        model.slopes[:, 0] = model.slopes[:, 0].clip(*bounds)
        now, y = model.take(active), sums[active]
        mean, inverse_theta = now.mean(pools), 1 / now.theta[:, None]
        damping = 1 / (1 + mean * inverse_theta)
        error = (y - sizes * mean) * damping
        curvature = (sizes + y * inverse_theta) * mean * damping**2
        pull = weight * np.exp(now.intercepts - overall[active])
        diagonal = _by_batch(curvature, pools) + pull
        alone = (_by_batch(error, pools) + weight - pull) / diagonal
        cross = np.stack([_by_batch(curvature * term, pools) for term in terms.T], axis=1)
        coupling = cross / diagonal[:, None]
        hessian = (curvature @ products).reshape(-1, n_terms, n_terms) + ridge * np.eye(n_terms)
        gradient = (error @ terms - ridge * now.slopes)[..., None] - cross @ alone[..., None]
        # A slope that presses against its bound is held there.
        hessian[now.slopes[:, 0] == bounds[(gradient[:, 0, 0] > 0).astype(int)], 0, 0] = 1e30
        turn = np.linalg.solve(hessian - coupling @ cross.swapaxes(1, 2), gradient)
        shift = alone - np.sum(coupling * turn, axis=1)
        longest = np.maximum(np.abs(shift).max(axis=1), np.abs(turn).max(axis=(1, 2)))
        brake = np.maximum(longest, 1)[:, None]
        model.intercepts[active] += shift / brake
        model.slopes[active] += turn[..., 0] / brake
        # The error that is left is about the square of the last step.
        active = active[~(longest < 3e-3)]
        if not active.size:
            break
    return ~np.isin(np.arange(len(sums)), active)


def _excess_squares(counts: Matrix, design: Design, model: Model) -> NDArray:
    """Sum, by gene, what each non-zero count adds to the squared residual of a zero."""
    counts = as_sparse(counts)
    intercepts, slopes, theta = (np.ascontiguousarray(part.T, np.float32) for part in model)
    total, inverse_theta, terms = np.zeros(len(theta)), 1 / theta, design.terms.astype(np.float32)
    for block in row_blocks(counts.shape[0], CACHE_VALUES * counts.shape[0] // (counts.nnz + 1)):
        ends = counts.indptr[block.start : block.stop + 1]
        genes, lengths = counts.indices[ends[0] : ends[-1]].astype(np.intp), np.diff(ends)
        exponent = intercepts.take((design.batch[block] * len(theta)).repeat(lengths) + genes)
        for slope, values in zip(slopes, terms[block].T, strict=True):
            exponent += slope.take(genes) * values.repeat(lengths)
        mean = np.exp(exponent.clip(-40, 40))
        variance = mean * (1 + mean * inverse_theta.take(genes))
        errors = counts.data[ends[0] : ends[-1]].astype(np.float32) - mean
        excess = np.minimum(errors**2 / variance, CLIP**2) - np.minimum(mean**2 / variance, CLIP**2)
        total += np.bincount(genes, excess, len(total))
    return total


def _tally_counts(counts: sparse.csr_array) -> tuple[sparse.csr_array, NDArray]:
    """Count, for each gene, the cells at each distinct count, and list those counts."""
    # Nearly all counts are small, and tallying them is far cheaper than sorting them.
    n_genes, n_small = counts.shape[1], 32
    rounded = np.rint(counts.data) if counts.dtype.kind == "f" else counts.data
    slots = counts.indices * np.intp(n_small + 1)
    slots += np.minimum(rounded, n_small).astype(np.int8)
    small = np.bincount(slots, minlength=n_genes * (n_small + 1)).reshape(n_genes, -1)
    large = np.flatnonzero(rounded >= n_small)
    values, columns = np.unique(rounded[large], return_inverse=True)
    places = counts.indices[large], columns
    rest = sparse.coo_array((np.ones(len(columns)), places), shape=(n_genes, len(values)))
    tally = sparse.hstack([sparse.coo_array(small[:, :-1]), rest], format="csr")
    return tally, np.r_[np.arange(n_small), values]


def _own_theta(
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


def _regularize_theta(mean: NDArray, theta: NDArray) -> NDArray:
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
