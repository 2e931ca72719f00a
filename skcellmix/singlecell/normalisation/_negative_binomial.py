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

from ..._core._blocks import (
    CACHE_VALUES,
    add_by_group,
    add_precisely,
    entries,
    row_blocks,
    take_rows,
)
from ..._core._tables import Matrix, dense
from ..._core._tasks import one_blas_thread, run_tasks
from .._sampling import farthest_first, nearest_centre, order_cells, refine_centres
from ._dispersion import own_theta, regularize_theta, tally_counts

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
# The values of one task.
TASK_VALUES = 2**23


class Design(NamedTuple):
    """What is known of each cell, apart from its counts."""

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


class Pools:
    """The pools' sizes and mean design, and the sums over pools that Newton's method takes."""

    def __init__(self, design: Design, pools: NDArray) -> None:
        self.sizes = np.bincount(pools)
        self.terms = add_by_group(design.terms, pools) / self.sizes[:, None]
        self.batch = np.empty(len(self.sizes), dtype=np.intp)
        self.batch[pools] = design.batch
        deviations = design.terms - self.terms[pools]
        self.within = deviations.T @ deviations / len(pools)
        """The covariance of the terms within pools."""
        self.products = np.einsum("pi,pj->ijp", self.terms, self.terms)
        self.by_batch = sparse.csr_array(self.batch == np.arange(self.batch[-1] + 1)[:, None]) * 1.0
        self.by_batch_and_term = sparse.vstack([self.by_batch * t for t in self.terms.T], "csr")

    def mean(self, intercepts: NDArray, slopes: NDArray) -> NDArray:
        """Return a cell's expected counts in single precision, as pools × genes."""
        exponent = np.dot(self.terms.astype(np.float32), slopes.T.astype(np.float32))
        exponent += intercepts.T.astype(np.float32, order="C")[self.batch]
        return np.exp(exponent.clip(-40, 40, out=exponent), out=exponent)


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
    codes = assign_pools(design, n_numeric, sample)
    pools, sums = Pools(design, codes), add_precisely(counts, codes)
    sampled, sample_sums = counts, sums
    if len(sample) < len(codes):
        sampled = counts[sample]
        sample_sums = add_precisely(sampled, codes[sample], len(sums))
    tally, values = tally_counts(sampled)
    sample_sizes = np.bincount(codes[sample], minlength=len(sums))
    blocks = row_blocks(len(genes), max(32, 2 * CACHE_VALUES // len(sums)))

    def by_gene(function: Callable[[slice], tuple]) -> list[NDArray]:
        tasks = [(block,) for block in blocks]
        parts = run_tasks(function, tasks, "Genes", n_jobs, prefer="threads")
        return [np.concatenate(columns) for columns in zip(*parts, strict=True)]

    # Each gene starts out in proportion to all of them.
    first = np.zeros(design.terms.shape[1])
    depths = np.log(sums.sum(axis=1) / pools.sizes)
    first[0] = pools.sizes * pools.terms[:, 0] @ depths / len(codes)

    def fit_poisson(block: slice) -> tuple[NDArray, NDArray, NDArray]:
        own = genes[block]
        model = _start(sums.take(own, 1), pools, first)
        _regress(model, sums.take(own, 1), pools, UNBOUNDED)
        mean, found = pools.mean(*model[:2]), sample_sums.take(own, 1)
        return *model[:2], own_theta(mean, found, sample_sizes, tally[own], values)

    intercepts, slopes, own = by_gene(fit_poisson)
    poisson = Model(intercepts, slopes, regularize_theta(sums.sum(axis=0)[genes] / len(codes), own))

    def refit(block: slice) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Also return convergence, and the squared residuals that zeros would have."""
        model = Model(*(part.copy() for part in poisson.take(block)))
        converged = _regress(model, sums.take(genes[block], 1), pools, bounds)
        mean = pools.mean(*model[:2])
        squares = pools.sizes @ np.minimum(mean / (1 + mean / model.theta), CLIP**2)
        return *model[:2], converged, squares

    intercepts, slopes, converged, squares = by_gene(refit)
    # A pool's mean count exceeds that of its mean cell by half the variance of the exponent.
    intercepts -= np.sum(slopes @ pools.within * slopes, axis=1, keepdims=True) / 2
    model = Model(intercepts, slopes, poisson.theta)

    # Most counts are zero, so they were all taken as zero, by pools. Correct the rest.
    position = np.zeros(counts.shape[1], dtype=np.intp)
    position[genes] = np.arange(len(genes))
    for excess in by_cell(_excess_squares, counts, design, (model.take(position),), n_jobs):
        squares += excess[genes]
    return model, np.sqrt(np.maximum(squares, 0) / len(codes)), converged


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
    values = dense(counts[:, genes]).astype(np.float32, order="C")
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
    size = np.abs(errors)
    size *= 1 / compression
    np.square(size, out=spread)
    spread += 1
    size += np.sqrt(spread, out=spread)
    np.log(size, out=size)
    size *= compression
    return np.copysign(size, errors, out=errors)


def _start(sums: NDArray, pools: Pools, slopes: NDArray) -> Model:
    """Return the Poisson model in which all genes have these slopes."""
    overall, weight = _prior(sums, pools)
    exposures = pools.by_batch @ (pools.sizes * np.exp(pools.terms @ slopes))
    ratios = (pools.by_batch @ sums + weight) / (np.outer(exposures, np.exp(overall)) + weight)
    theta = np.full(len(overall), np.inf)
    return Model((overall + np.log(ratios)).T, np.tile(slopes, (len(overall), 1)), theta)


def _prior(sums: NDArray, pools: Pools) -> tuple[NDArray, float]:
    """Return the overall log mean, and the counts with which it pulls on each intercept.

    One count keeps the fit finite for a gene that a batch lacks, and steady in a small batch.
    """
    return np.log(sums.sum(axis=0) / pools.sizes.sum()), float(pools.batch.any())


def _regress(model: Model, sums: NDArray, pools: Pools, bounds: NDArray) -> NDArray:
    """Improve `model` in place by Newton's method, and flag the genes that converged.

    `sums` is pools × genes. The intercepts' block of the Hessian is diagonal. It is eliminated,
    so that a step solves only for the slopes, however many batches there are.
    """
    (overall, weight), n_terms = _prior(sums, pools), pools.terms.shape[1]
    sums, sizes = sums.astype(np.float32), pools.sizes.astype(np.float32)[:, None]
    # A faint ridge keeps the slope finite for a gene seen only at one end of a covariate.
    ridge = 1e-3
    active = np.arange(len(overall))
    model.slopes[:, 0] = model.slopes[:, 0].clip(*bounds)
    for _ in range(MAX_STEPS):
        now, y = model.take(active), sums.take(active, 1)
        mean, inverse_theta = pools.mean(*now[:2]), (1 / now.theta).astype(np.float32)
        damping = 1 / (1 + mean * inverse_theta)
        # Covariates that nearly repeat the batches need double precision from here on.
        error = ((y - sizes * mean) * damping).astype(float)
        curvature = ((sizes + y * inverse_theta) * mean * damping**2).astype(float)
        pull = weight * np.exp(now.intercepts.T - overall[active], dtype=np.float32, order="C")
        diagonal = pools.by_batch @ curvature + pull
        alone = (pools.by_batch @ error + weight - pull) / diagonal
        cross = (pools.by_batch_and_term @ curvature).reshape(n_terms, *diagonal.shape)
        coupling = cross / diagonal
        hessian = pools.products @ curvature - np.einsum("ibg,jbg->ijg", coupling, cross)
        gradient = pools.terms.T @ error - ridge * now.slopes.T - np.sum(cross * alone, axis=1)
        inverse = np.linalg.inv(hessian.T + ridge * np.eye(n_terms))
        turn = np.einsum("gij,jg->gi", inverse, gradient)
        # The first slope stops at its bound, and the others make up for that as best they can.
        reached = now.slopes[:, :1] + turn[:, :1]
        turn += (reached.clip(*bounds) - reached) * inverse[:, 0] / inverse[:, :1, 0]
        shift = alone - np.einsum("ibg,gi->bg", coupling, turn)
        longest = np.maximum(np.abs(shift).max(axis=0), np.abs(turn).max(axis=1))
        brake = np.maximum(longest, 1)
        model.intercepts[active] += (shift / brake).T
        model.slopes[active] += turn / brake[:, None]
        # The error that is left is about half the square of the last step.
        active = active[~(longest < 0.03)]
        if not active.size:
            break
    return ~np.isin(np.arange(len(overall)), active)


def _excess_squares(counts: Matrix, design: Design, model: Model) -> NDArray:
    """Sum, by gene, what each non-zero count adds to the squared residual of a zero."""
    intercepts, slopes, theta = (np.ascontiguousarray(part.T, np.float32) for part in model)
    total, inverse_theta, terms = np.zeros(len(theta)), 1 / theta, design.terms.astype(np.float32)
    starts = design.batch * len(theta)
    for part in entries(counts):
        genes = part.columns
        exponent = intercepts.take(part.spread(starts) + genes)
        for slope, values in zip(slopes, terms.T, strict=True):
            exponent += slope.take(genes) * part.spread(values)
        mean = np.exp(exponent.clip(-40, 40))
        variance = mean * (1 + mean * inverse_theta.take(genes))
        errors = part.values.astype(np.float32) - mean
        excess = (errors**2 / variance).clip(0, CLIP**2) - (mean**2 / variance).clip(0, CLIP**2)
        total += np.bincount(genes, excess, len(total))
    return total
