"""What both methods do with many samples, permutations and resamples, on arrays.

Here a signature is genes × cell types and mixtures are samples × genes.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from ..._core._blocks import row_blocks
from ..._core._tasks import run_tasks

BATCHES_PER_TASK = 4


class Fit(NamedTuple):
    """One row or value per sample. Weights and intercept are on the standardised scale."""

    weights: NDArray
    intercept: NDArray
    nu: NDArray
    rmse: NDArray
    correlation: NDArray
    n_iter: NDArray
    converged: NDArray


class Method(Protocol):
    """A way to fit samples, with its settings."""

    def batch_size(self, signature: NDArray) -> int:
        """Return the number of samples that are best solved together."""

    def for_resampling(self, signature: NDArray, mixture: NDArray) -> Self:
        """Return the settings with which to refit this sample for its intervals."""

    def fit_rows(
        self,
        signature: NDArray,
        mixtures: NDArray,
        rough: bool = False,
        gene_weights: NDArray | None = None,
    ) -> Fit:
        """Fit each row. `rough` fits feed only ranks and quantiles, and may stop early."""


def concatenate(fits: Iterable[Fit]) -> Fit:
    """Join the fits of consecutive batches."""
    return Fit(*map(np.concatenate, zip(*fits, strict=True)))


def fit_mixtures(method: Method, signature: NDArray, mixtures: NDArray, n_jobs: int | None) -> Fit:
    """Fit every sample to full precision."""
    blocks = row_blocks(len(mixtures), BATCHES_PER_TASK * method.batch_size(signature))
    tasks = ((signature, mixtures[block]) for block in blocks)
    fits = run_tasks(method.fit_rows, tasks, len(blocks), label="Samples", n_jobs=n_jobs)
    return concatenate(fits)


def null_correlations(
    method: Method,
    signature: NDArray,
    mixtures: NDArray,
    n_permutations: int,
    seed: int,
    n_jobs: int | None,
) -> NDArray:
    """Return the sorted correlations of samples drawn from the pooled values."""
    pool = mixtures[np.ptp(mixtures, axis=1) > 0].ravel()
    if not pool.size:
        return np.empty(0)
    rng = np.random.default_rng(seed)

    def draw(block: slice) -> NDArray:
        rows = range(block.start, block.stop)
        return np.array([rng.choice(pool, len(signature), replace=False) for _ in rows])

    blocks = row_blocks(n_permutations, BATCHES_PER_TASK * method.batch_size(signature))
    tasks = ((signature, draw(block), True) for block in blocks)
    fits = run_tasks(method.fit_rows, tasks, len(blocks), label="Permutations", n_jobs=n_jobs)
    # A draw with no positive weight explains nothing, so it ranks last.
    return np.sort(np.nan_to_num(concatenate(fits).correlation, nan=-1.0))


def p_values(correlation: NDArray, null: NDArray) -> NDArray:
    """Return (1 + null values ≥ r) / (1 + null values), or NaN without a null."""
    p = (1 + len(null) - np.searchsorted(null, correlation)) / (1 + len(null))
    return np.where(np.isnan(correlation) | (len(null) == 0), np.nan, p)


def resampled_weights(
    method: Method,
    signature: NDArray,
    mixtures: NDArray,
    n_resamples: int,
    seed: int,
    n_jobs: int | None,
) -> Iterator[NDArray]:
    """Yield, for each sample, its weights under a Bayesian bootstrap of the genes.

    All samples get the same gene weights, so none depends on its batch.
    """
    gene_weights = np.random.default_rng(seed).exponential(size=(n_resamples, len(signature)))
    tasks = ((method, signature, mixture, gene_weights) for mixture in mixtures)
    return run_tasks(_resample, tasks, len(mixtures), label="Intervals", n_jobs=n_jobs)


def _resample(
    method: Method, signature: NDArray, mixture: NDArray, gene_weights: NDArray
) -> NDArray:
    copies = np.broadcast_to(mixture, gene_weights.shape)
    return (
        method.for_resampling(signature, mixture)
        .fit_rows(signature, copies, True, gene_weights)
        .weights
    )
