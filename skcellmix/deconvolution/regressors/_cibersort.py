"""CIBERSORT's procedure: standardise, fit each ν and keep the best, on arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..._core._blocks import row_blocks
from .._rows import correlate_rows, standardize_rows, to_fractions
from ._fit import Fit, concatenate
from ._nusvr import NuSVRSolver

# Values in one of the solver's arrays. Larger batches fall out of the cache.
BATCH_VALUES = 32_000
# Rough fits stop early and run in single precision. That moves a null correlation by
# about 1% of their SD.
ROUGH_TOL = 1e-2


def fit_cibersort(
    signature: NDArray,
    mixtures: NDArray,
    rough: bool = False,
    gene_weights: NDArray | None = None,
    *,
    nus: Sequence[float],
    C: float,
    tol: float,
    max_iter: int,
) -> Fit:
    """Fit each row of `mixtures`. With rows of `gene_weights`, they are copies of one sample."""
    if gene_weights is not None:
        # Intervals cover no better for trying other values than the sample's own.
        own = fit_cibersort(signature, mixtures[:1], nus=nus, C=C, tol=tol, max_iter=max_iter).nu
        nus = nus if np.isnan(own[0]) else own.tolist()
    # With many types, reading the table of products costs more than leaving the cache.
    size = max(1, max(BATCH_VALUES // len(signature), signature.shape[1]) // len(nus))
    signature = standardize_signature(signature)
    solver = NuSVRSolver(signature, C, np.float32 if rough else np.float64)
    n_nus = len(nus)
    fits = []
    for batch in row_blocks(len(mixtures), size):
        # Sums round by memory order, and sending a slice to a worker changes that.
        rows = standardize_rows(np.ascontiguousarray(mixtures[batch]))
        targets = np.repeat(rows, n_nus, axis=0)
        nu = np.tile(nus, len(rows))
        solution = solver.solve(
            targets,
            nu,
            None if gene_weights is None else np.repeat(gene_weights[batch], n_nus, 0),
            tol=ROUGH_TOL if rough else tol,
            max_iter=max_iter,
        )
        fitted = to_fractions(solution.coef) @ signature.T
        rmse = np.sqrt(np.mean((fitted - targets) ** 2, axis=1))
        best = np.nan_to_num(rmse, nan=np.inf).reshape(-1, n_nus).argmin(axis=1)
        best += n_nus * np.arange(len(rows))
        failed = np.isnan(rmse[best])
        fits.append(
            Fit(
                solution.coef[best],
                solution.intercept[best],
                np.where(failed, np.nan, nu[best]),
                rmse[best],
                np.where(failed, np.nan, correlate_rows(fitted[best], rows)),
                solution.n_iter.reshape(-1, n_nus).max(axis=1),
                solution.converged.reshape(-1, n_nus).min(axis=1),
            )
        )
    return concatenate(fits)


def standardize_signature(signature: NDArray) -> NDArray:
    """Apply one mean and one SD to all entries."""
    return (signature - signature.mean()) / signature.std(ddof=1)
