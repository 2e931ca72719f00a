"""CIBERSORT's procedure on arrays: standardise, fit each ν and keep the best.

Here a signature is genes × cell types and mixtures are samples × genes.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core._blocks import row_blocks
from .._core._tasks import run_tasks
from ._nusvr import NuSVRSolver

# Values in one of the solver's arrays. Larger batches fall out of the cache.
BATCH_VALUES = 32_000
BATCHES_PER_TASK = 4
# Permuted and resampled fits feed only ranks and quantiles, so they stop early and
# run in single precision. That moves a null correlation by about 1% of their SD.
ROUGH_TOL = 1e-2


class Settings(NamedTuple):
    """What every fit of one run has in common."""

    nus: Sequence[float]
    C: float
    tol: float
    max_iter: int


class Fit(NamedTuple):
    """One row or value per sample, on the standardised scale."""

    weights: NDArray
    intercept: NDArray
    nu: NDArray
    rmse: NDArray
    correlation: NDArray
    n_iter: NDArray
    converged: NDArray


def standardize_signature(signature: NDArray) -> NDArray:
    """Apply one mean and one SD to all entries."""
    return (signature - signature.mean()) / signature.std(ddof=1)


def standardize_rows(rows: NDArray) -> NDArray:
    """Give each row mean 0 and SD 1. A constant row becomes zeros."""
    centred = rows - rows.mean(axis=-1, keepdims=True)
    spread = centred.std(axis=-1, ddof=1, keepdims=True)
    varies = np.ptp(rows, axis=-1, keepdims=True) > 0
    return np.divide(centred, spread, out=np.zeros_like(centred), where=varies)


def to_fractions(weights: NDArray) -> NDArray:
    """Clip weights at zero and divide by their sum; NaN where none is positive."""
    clipped = np.maximum(weights, 0)
    total = clipped.sum(axis=-1, keepdims=True)
    return clipped / np.where(total > 0, total, np.nan)


def goodness_of_fit(
    signature: NDArray, mixtures: NDArray, weights: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the RMSE and the correlation, given standardised tables."""
    fitted = to_fractions(weights) @ signature.T
    rmse = np.sqrt(np.mean((fitted - mixtures) ** 2, axis=-1))
    products = np.sum(standardize_rows(fitted) * mixtures, axis=-1)
    return rmse, np.where(np.isnan(rmse), np.nan, products / (len(signature) - 1))


def fit_mixtures(
    signature: NDArray, mixtures: NDArray, settings: Settings, n_jobs: int | None
) -> Fit:
    """Fit every sample to full precision."""
    signature = standardize_signature(signature)
    blocks = _task_blocks(len(mixtures), signature, settings)
    tasks = ((signature, mixtures[block], settings) for block in blocks)
    return _concatenate(run_tasks(_fit_rows, tasks, len(blocks), label="Samples", n_jobs=n_jobs))


def null_correlations(
    signature: NDArray,
    mixtures: NDArray,
    settings: Settings,
    n_permutations: int,
    seed: int,
    n_jobs: int | None,
) -> NDArray:
    """Return the sorted correlations of samples drawn from the pooled values."""
    signature = standardize_signature(signature)
    pool = mixtures[np.ptp(mixtures, axis=1) > 0].ravel()
    if not (n_permutations and pool.size):
        return np.empty(0)
    rng = np.random.default_rng(seed)

    def draw(block: slice) -> NDArray:
        rows = range(block.start, block.stop)
        return np.array([rng.choice(pool, len(signature), replace=False) for _ in rows])

    blocks = _task_blocks(n_permutations, signature, settings)
    tasks = ((signature, draw(block), settings, True) for block in blocks)
    fits = run_tasks(_fit_rows, tasks, len(blocks), label="Permutations", n_jobs=n_jobs)
    # A draw with no positive weight explains nothing, so it ranks last.
    return np.sort(np.nan_to_num(_concatenate(fits).correlation, nan=-1.0))


def p_values(correlation: NDArray, null: NDArray) -> NDArray:
    """Return (1 + null values ≥ r) / (1 + null values), or NaN without a null."""
    p = (1 + len(null) - np.searchsorted(null, correlation)) / (1 + len(null))
    return np.where(np.isnan(correlation) | (len(null) == 0), np.nan, p)


def resampled_weights(
    signature: NDArray,
    mixtures: NDArray,
    settings: Settings,
    n_resamples: int,
    seed: int,
    n_jobs: int | None,
) -> Iterator[NDArray]:
    """Yield, for each sample, its weights under a Bayesian bootstrap of the genes.

    All samples get the same gene weights, so none depends on its batch.
    """
    signature = standardize_signature(signature)
    shape = (n_resamples, len(signature))
    gene_weights = np.random.default_rng(seed).exponential(size=shape)
    tasks = ((signature, mixture, settings, gene_weights) for mixture in mixtures)
    return run_tasks(_resample, tasks, len(mixtures), label="Intervals", n_jobs=n_jobs)


def _resample(
    signature: NDArray, mixture: NDArray, settings: Settings, gene_weights: NDArray
) -> NDArray:
    copies = np.broadcast_to(mixture, gene_weights.shape)
    return _fit_rows(signature, copies, settings, True, gene_weights).weights


def _batch_size(signature: NDArray, settings: Settings) -> int:
    return max(1, BATCH_VALUES // (len(signature) * len(settings.nus)))


def _task_blocks(n_rows: int, signature: NDArray, settings: Settings) -> list[slice]:
    return row_blocks(n_rows, BATCHES_PER_TASK * _batch_size(signature, settings))


def _concatenate(fits: Any) -> Fit:
    return Fit(*map(np.concatenate, zip(*fits, strict=True)))


def _fit_rows(
    signature: NDArray,
    mixtures: NDArray,
    settings: Settings,
    rough: bool = False,
    gene_weights: NDArray | None = None,
) -> Fit:
    solver = NuSVRSolver(signature, settings.C, np.float32 if rough else np.float64)
    n_nus = len(settings.nus)
    fits = []
    for batch in row_blocks(len(mixtures), _batch_size(signature, settings)):
        # Sums round by memory order, and sending a slice to a worker changes that.
        rows = standardize_rows(np.ascontiguousarray(mixtures[batch]))
        targets = np.repeat(rows, n_nus, axis=0)
        nu = np.tile(settings.nus, len(rows))
        solution = solver.solve(
            targets,
            nu,
            None if gene_weights is None else np.repeat(gene_weights[batch], n_nus, 0),
            tol=ROUGH_TOL if rough else settings.tol,
            max_iter=settings.max_iter,
        )
        rmse, correlation = goodness_of_fit(signature, targets, solution.coef)
        best = np.nan_to_num(rmse, nan=np.inf).reshape(-1, n_nus).argmin(axis=1)
        best += n_nus * np.arange(len(rows))
        fits.append(
            Fit(
                solution.coef[best],
                solution.intercept[best],
                np.where(np.isnan(rmse), np.nan, nu)[best],
                rmse[best],
                correlation[best],
                solution.n_iter.reshape(-1, n_nus).max(axis=1),
                solution.converged.reshape(-1, n_nus).min(axis=1),
            )
        )
    return _concatenate(fits)
