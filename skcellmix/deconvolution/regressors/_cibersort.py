"""CIBERSORT's procedure: standardise, fit each ν and keep the best, on arrays.

The fit is a batched interior-point solver for the linear ν-SVR. For each target y it
minimises, over the weights w, the intercept b and ε,

    ½‖w‖² + C·Σᵢ cᵢ·(ν·ε + max(0, |rᵢ| − ε)),    rᵢ = yᵢ − Xᵢ·w − b,

where cᵢ is the weight of row i. Write ξᵢ for the max. Each row then has three
slacks, ξ, ξ + ε − r and ξ + ε + r, none negative, whose multipliers add up to
C·cᵢ. Mehrotra's predictor-corrector method drives every product of a slack and
its multiplier to zero. With ξ eliminated, a Newton step is a system in (w, b, ε)
alone, and as all targets share X, one matrix product forms all their systems.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..._core._blocks import row_blocks
from .._rows import Fit, concatenate, correlate_rows, standardize_rows, to_fractions

# Values in one of the solver's arrays. Larger batches fall out of the cache.
BATCH_VALUES = 32_000
# Rough fits stop early and run in single precision. That moves a null correlation by
# about 1% of their SD.
ROUGH_TOL = 1e-2
STEP_TO_BOUNDARY = 0.99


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
        weights = None if gene_weights is None else np.repeat(gene_weights[batch], n_nus, 0)
        limit = ROUGH_TOL if rough else tol
        solution = solver.solve(targets, nu, weights, tol=limit, max_iter=max_iter)
        fitted = to_fractions(solution.coef) @ signature.T
        rmse = np.sqrt(np.mean((fitted - targets) ** 2, axis=1))
        best = np.nan_to_num(rmse, nan=np.inf).reshape(-1, n_nus).argmin(axis=1)
        best += n_nus * np.arange(len(rows))
        failed = np.isnan(rmse[best])
        kept = solution.coef[best], solution.intercept[best], np.where(failed, np.nan, nu[best])
        correlation = np.where(failed, np.nan, correlate_rows(fitted[best], rows))
        n_iter, converged = (part.reshape(-1, n_nus) for part in solution[2:])
        fits.append(Fit(*kept, rmse[best], correlation, n_iter.max(axis=1), converged.min(axis=1)))
    return concatenate(fits)


def standardize_signature(signature: NDArray) -> NDArray:
    """Apply one mean and one SD to all entries."""
    return (signature - signature.mean()) / signature.std(ddof=1)


class Solution(NamedTuple):
    """One row or value per target."""

    coef: NDArray
    intercept: NDArray
    n_iter: NDArray
    converged: NDArray


class NuSVRSolver:
    """Solve many ν-SVR problems that share `X`, of shape (rows, columns)."""

    def __init__(self, X: NDArray, C: float, dtype: DTypeLike = np.float64) -> None:
        # The principal axes of X leave ‖w‖ as it is and decorrelate the columns,
        # which keeps the Newton systems accurate in single precision too.
        self.mean = X.mean(axis=0)
        centred = X - self.mean
        self.axes = np.linalg.eigh(centred.T @ centred)[1]
        self.design = np.c_[centred @ self.axes, np.ones(len(X))].astype(dtype)
        size = self.design.shape[1]
        rows, columns = np.triu_indices(size)
        self.products = self.design[:, rows] * self.design[:, columns]
        self.unpack = np.empty((size, size), dtype=np.intp)
        self.unpack[rows, columns] = self.unpack[columns, rows] = np.arange(len(rows))
        self.penalty = np.r_[np.ones(size - 1), 0.0]
        self.C = C

    def solve(
        self,
        Y: NDArray,
        nu: NDArray,
        row_weights: NDArray | None = None,
        *,
        tol: float,
        max_iter: int,
    ) -> Solution:
        """Fit each row of `Y` with its own `nu` and its own `row_weights`.

        A target is done when its duality gap per row is under `tol` times its
        typical value. Scaling by the objective instead would let a few very high
        genes loosen the fit to all the others.
        """
        dtype = self.design.dtype
        # At ν = 1 the multipliers have no interior to start from.
        nu = np.minimum(nu, 1 - 1e-6)[:, None]
        cost = self.C * (np.ones(Y.shape) if row_weights is None else row_weights)
        centre = np.median(Y, axis=1, keepdims=True)
        residual = Y - centre
        spread = np.abs(residual).mean(axis=1, keepdims=True)
        typical = np.maximum(np.median(np.abs(residual), axis=1), 0.01 * spread[:, 0])
        enough = tol * typical * cost.sum(axis=1)

        # A strictly feasible start, at w = 0 and ε = 0.
        excess = np.abs(residual) + spread
        slack = np.array([excess, excess - residual, excess + residual], dtype=dtype)
        dual = np.array([cost * (1 - nu), cost * nu / 2, cost * nu / 2], dtype=dtype)
        unknowns = np.zeros((len(Y), self.design.shape[1]))
        n_iter = np.zeros(len(Y), dtype=int)
        active = np.arange(len(Y))
        for iteration in range(max_iter + 1):
            gaps = slack * dual
            unfinished = ~(gaps.sum(axis=(0, 2)) <= enough[active])
            if not unfinished.all():
                active = active[unfinished]
                slack, dual, gaps = (a.compress(unfinished, axis=1) for a in (slack, dual, gaps))
            if not active.size or iteration == max_iter:
                break
            unknowns[active] += self._step(unknowns[active], slack, dual, gaps)
            n_iter[active] += 1

        coef = unknowns[:, :-1] @ self.axes.T
        intercept = unknowns[:, -1] + centre[:, 0] - coef @ self.mean
        return Solution(coef, intercept, n_iter, ~np.isin(np.arange(len(Y)), active))

    def _step(self, unknowns: NDArray, slack: NDArray, dual: NDArray, gaps: NDArray) -> NDArray:
        """Advance `slack` and `dual` in place, and return the change in (w, b)."""
        system = _NewtonSystem(self, dual / slack)
        stationarity = (dual[1] - dual[2]) @ self.design - self.penalty * unknowns

        # The predictor aims at a gap of zero. How far it gets sets the real aim.
        _, d_slack = system.solve(-dual, stationarity)
        relative = np.divide(d_slack, slack, out=d_slack)
        worst = np.maximum(-relative.min(axis=(0, 2)), 1 + relative.max(axis=(0, 2)))
        length = 1 / np.maximum(worst, 1)
        second_order = relative + 1
        second_order *= relative
        second_order *= gaps
        gap = gaps.sum(axis=(0, 2))
        left = np.maximum(1 - length - length**2 * second_order.sum((0, 2)) / gap, 0)
        aim = left**3 * gap / gaps[:, 0].size

        second_order += aim[:, None]
        second_order /= slack
        pull = np.subtract(second_order, dual, out=second_order)
        change, d_slack = system.solve(pull, stationarity)
        d_dual = np.subtract(pull, system.ratio * d_slack, out=pull)
        worst = -np.minimum((d_slack / slack).min(axis=(0, 2)), (d_dual / dual).min(axis=(0, 2)))
        length = (STEP_TO_BOUNDARY / np.maximum(worst, STEP_TO_BOUNDARY))[:, None]
        slack += np.multiply(d_slack, length, out=d_slack)
        dual += np.multiply(d_dual, length, out=d_dual)
        return length * change


class _NewtonSystem:
    """The normal equations in (w, b, ε) at given multiplier-to-slack ratios."""

    def __init__(self, solver: NuSVRSolver, ratio: NDArray) -> None:
        self.design, self.ratio = solver.design, ratio
        both = ratio[1] + ratio[2]
        self.inverse = 1 / (ratio[0] + both)
        self.tilt = (ratio[1] - ratio[2]) * self.inverse
        self.inside = ratio[0] * self.inverse
        width = both * self.inside
        curvature = 4 * ratio[1] * self.inverse * ratio[2] + width

        size = len(solver.penalty)
        self.matrix = np.empty((len(both), size + 1, size + 1))
        self.matrix[:, :-1, :-1] = (curvature @ solver.products)[:, solver.unpack]
        self.matrix[:, -1, :-1] = (ratio[0] * self.tilt) @ self.design
        self.matrix[:, :-1, -1] = self.matrix[:, -1, :-1]
        self.matrix[:, -1, -1] = width.sum(axis=1)
        diagonal = np.einsum("bii->bi", self.matrix)
        diagonal[:, :-1] += solver.penalty
        # Keeps the matrix invertible where the optimal b or ε is not unique.
        diagonal *= 1 + 8 * float(np.finfo(ratio.dtype).eps)

    def solve(self, pull: NDArray, stationarity: NDArray) -> tuple[NDArray, NDArray]:
        """Return the steps in (w, b) and in the slacks.

        The step in the multipliers is ``pull - ratio * (step in the slacks)``.
        """
        total = pull.sum(axis=0)
        right = np.c_[
            stationarity + (pull[1] - pull[2] - self.tilt * total) @ self.design,
            (self.inside * total - pull[0]).sum(axis=1),
        ]
        step = np.linalg.solve(self.matrix, right[..., None])[..., 0]
        change, d_epsilon = step[:, :-1], step[:, -1:].astype(pull.dtype)
        d_fit = change.astype(pull.dtype) @ self.design.T
        d_edge = total * self.inverse - self.tilt * d_fit + self.inside * d_epsilon
        d_slack = np.empty_like(pull)
        np.subtract(d_edge, d_epsilon, out=d_slack[0])
        np.add(d_edge, d_fit, out=d_slack[1])
        np.subtract(d_edge, d_fit, out=d_slack[2])
        return change, d_slack
