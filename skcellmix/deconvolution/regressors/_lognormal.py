"""A batched solver for mixtures whose errors are factors, on arrays.

With rᵢ = log(yᵢ + c) − log(Sᵢ·w + c) over n genes, it minimises for each sample y

    n/2 · log Σᵢ vᵢ·h(rᵢ) − a · Σₖ log(wₖ / Σw),    w > 0.

The first term is the likelihood of log-normal errors of unknown size. The offset c keeps
genes near zero from deciding. h(r) is r², but only linear far above the fit, since RNA
that the signature lacks can only add. The second term is a weak prior on the fractions: it
divides a share between types that the data cannot tell apart, and fades as the fit gets exact.
A Newton step has one unknown for each cell type, and all samples take it together.

Most of r is the platform's factor on each gene. That acts as noise in S, and so flattens the
differences between samples. Since it is the same in all of them, a cohort reveals it. An
adapted fit multiplies S by these factors, and has one more column for an array's background.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core._blocks import row_blocks
from ..._core._tasks import progress
from .._rows import Fit, concatenate, correlate_rows, scatter

BATCH_VALUES = 250_000
# c, as a share of the median marker's mean over the types.
OFFSET = 0.03
# a. Once gene factors hold the types apart, and in refits that show how far the data alone
# could go, it is all but dropped.
PRIOR, WEAK_PRIOR = 1.5, 0.15
# Where h turns from a square into a line: a gene at seven times its fit.
KNEE = 2.0
# The variance of a gene's error that all types share, beside that of each type's own.
SHARED_VARIANCE = 0.5
ROUGH_TOL = 1e-3
# A sample that lies further than this from its fit, sevenfold, is not of the signature's tissue.
MOST_SCATTER = 2.0
# The factors hardly change after this many rounds, or with more samples than this.
N_ROUNDS, MOST_SAMPLES = 3, 50
# No gene counts as measured better than this variance, which is an error of a quarter.
LEAST_VARIANCE = 0.05


def fit_lognormal(
    signature: NDArray,
    mixtures: NDArray,
    rough: bool = False,
    gene_weights: NDArray | None = None,
    *,
    platform: NDArray | None,
    tol: float,
    max_iter: int,
) -> Fit:
    """Fit each row of `mixtures`. A `platform` has the genes' factors and weights as two rows."""
    prior = PRIOR if platform is None and gene_weights is None else WEAK_PRIOR
    tol = ROUGH_TOL if rough else tol
    unit = offset(signature)
    design = signature / unit
    model, trust = _adapted(design, platform)
    fits = []
    for batch in row_blocks(len(mixtures), _batch_size(design)):
        # Sums round by memory order, and sending a slice to a worker changes that.
        whole = np.ascontiguousarray(mixtures[batch])
        flat = np.ptp(whole, axis=1) == 0
        rows = np.where(flat[:, None], design.mean(axis=1), whole)
        scale = level(rows) / level(design.mean(axis=1))
        observed = np.log1p(rows / scale)
        drawn = np.ones(whole.shape) if gene_weights is None else gene_weights[batch]
        coef, n_iter, converged = solve(model, observed, trust * drawn, prior, tol, max_iter)
        # The factors could explain away anything, so the fit is judged without them.
        coef = coef[:, : design.shape[1]]
        fitted = np.log1p(coef @ design.T)
        # Only the prior gives weight to a type that expresses nothing.
        coef *= ~flat[:, None] * design.any(axis=0) * scale / unit
        spread = np.where(flat, 1, whole.std(axis=1, ddof=1))
        scaled = coef * signature.std(ddof=1) / spread[:, None]
        intercept = (signature.mean() * coef.sum(axis=1) - whole.mean(axis=1)) / spread
        rmse = np.sqrt(np.mean((observed - fitted) ** 2, axis=1))
        rmse, r = np.where(flat, np.nan, [rmse, correlate_rows(observed, fitted)])
        fits.append(Fit(scaled, intercept, np.nan * spread, rmse, r, n_iter, converged))
    return concatenate(fits)


def learn_platform(signature: NDArray, mixtures: NDArray) -> NDArray | None:
    """Return each gene's factor and weight, or None if under two samples fit the signature.

    A round fits the samples and moves each gene by its mean residual. A gene that still
    varies between the samples weighs less.
    """
    design = signature / offset(signature)
    rows = mixtures[np.ptp(mixtures, axis=1) > 0]
    if len(rows) > MOST_SAMPLES:
        # Spread over the totals, so that the samples' order plays no part.
        picks = np.linspace(0, len(rows) - 1, MOST_SAMPLES).astype(int)
        rows = rows[np.argsort(rows.sum(axis=1))[picks]]
    if len(rows) < 2:
        return None
    observed = np.log1p(rows * level(design.mean(axis=1)) / level(rows))
    platform, coef = np.ones((2, len(design))), np.ones((len(rows), design.shape[1] + 1))
    coef /= coef.shape[1]
    for prior in progress([PRIOR, *[WEAK_PRIOR] * (N_ROUNDS - 1)], "Gene factors"):
        model, trust = _adapted(design, platform)
        for batch in row_blocks(len(coef), _batch_size(design)):
            weights = np.broadcast_to(trust, observed[batch].shape)
            coef[batch] = solve(model, observed[batch], weights, prior, 1e-5, 50, coef[batch])[0]
        fits = distance(observed, np.log1p(coef[:, :-1] @ design.T)) < MOST_SCATTER
        observed, coef = observed[fits], coef[fits]
        if len(coef) < 2:
            return None
        residual = observed - np.log1p(coef @ model.T)
        variance = residual.var(axis=0)
        # With few samples, part of the mean is their own noise.
        platform[0] *= np.exp(residual.mean(axis=0) * (1 - 1 / len(coef)))
        platform[1] = 1 / (variance + np.median(variance) + LEAST_VARIANCE)
    return platform


def find_second_platform(observed: NDArray, fitted: NDArray) -> NDArray:
    """Flag the smaller of two clusters of rows, if the markers lie differently around their fits.

    Three or more rows must stand apart from the rest, and by twofold in the typical marker. A
    disease moves fewer genes, and patients by degrees.
    """
    high = fitted.min(axis=0) >= np.median(fitted.min(axis=0))
    observed, fitted = (
        np.log(x + 0.05 * x.mean(axis=0) + 1e-12) for x in (observed / level(observed), fitted)
    )
    ratios = (observed - fitted)[:, high]
    ratios -= np.median(ratios, axis=1, keepdims=True)
    ratios -= ratios.mean(axis=0)
    scores = ratios @ np.linalg.svd(ratios[:: len(ratios) // 200 + 1], full_matrices=False)[2][0]
    gaps = np.diff(ranked := np.sort(scores))
    side = scores > ranked[gaps.argmax()]
    side = side if side.mean() <= 0.5 else ~side
    if side.sum() < 3 or gaps.max() < gaps.sum() / 2:
        return np.zeros_like(side)
    return side & (
        scatter((ratios[side].mean(axis=0) - ratios[~side].mean(axis=0))[None]) > np.log(2)
    )


def distance(observed: NDArray, fitted: NDArray) -> NDArray:
    """Return the scatter of each row of logarithms, over the half that is fitted highest.

    Low genes differ with any platform's background. High ones are missed only where the
    cells are not the signature's.
    """
    high = fitted >= np.median(fitted, axis=1, keepdims=True)
    return scatter(np.where(high, observed - fitted, np.nan))


def offset(signature: NDArray) -> float:
    """Return c, in the units of `signature`."""
    means = signature.mean(axis=1)
    return OFFSET * float(np.median(means[means > 0]))


def level(rows: NDArray) -> NDArray:
    """Return the geometric mean of each row, kept above zero by a hundredth of its mean."""
    lifted = rows + 0.01 * rows.mean(axis=-1, keepdims=True)
    return np.exp(np.log(lifted).mean(axis=-1, keepdims=True))


def _batch_size(design: NDArray) -> int:
    return max(4, BATCH_VALUES // design.size)


def _adapted(design: NDArray, platform: NDArray | None) -> tuple[NDArray, NDArray]:
    """Return the columns to fit, and v. Each type errs on its own, so shared genes err less."""
    totals = design.sum(axis=1, keepdims=True)
    shares = design / np.where(totals > 0, totals, 1)
    trust = (totals[:, 0] > 0) / (SHARED_VARIANCE + np.sum(shares**2, axis=1))
    if platform is not None:
        # The background is like a cell type that has every gene at the median marker's level.
        design = np.c_[design * platform[0, :, None], np.full(len(design), 1 / OFFSET)]
        trust *= platform[1]
    return design, trust / trust.mean()


def solve(
    design: NDArray,
    observed: NDArray,
    gene_weights: NDArray,
    prior: float,
    tol: float,
    max_iter: int,
    first: NDArray | None = None,
) -> tuple[NDArray, NDArray, NDArray]:
    """Return w, the steps taken and whether they sufficed, for each row of `observed`.

    `design` is S / c and `observed` is log(y / c + 1). w starts at `first`, or even. A sample
    is done when a full step would move no fraction by `tol`. A step that does not help is
    tried at half the length.
    """
    n_samples, n_types = len(observed), design.shape[1]
    coef = np.full((n_samples, n_types), 1 / n_types) if first is None else first.copy()
    length, n_iter = np.ones((n_samples, 1)), np.zeros(n_samples, dtype=int)
    converged = np.zeros(n_samples, dtype=bool)
    active = np.arange(n_samples)
    point = _evaluate(design, observed, gene_weights, prior, coef)
    for _ in range(max_iter):
        start = coef[active]
        step = _newton_step(design, start, point)
        trial = start * np.maximum(1 + length[active] * step, 0.1)
        tried = _evaluate(design, observed[active], gene_weights[active], prior, trial)
        better = tried.objective <= point.objective + 1e-12 * len(design)
        coef[active[better]] = trial[better]
        length[active] = np.minimum(length[active] * np.where(better, 2, 0.5)[:, None], 1)
        n_iter[active] += 1
        done = np.abs(start * step).max(axis=1) < tol * start.sum(axis=1)
        converged[active[done]] = True
        for new, old in zip(tried, point, strict=True):
            new[~better] = old[~better]
        active, point = active[~done], _Point(*(part[~done] for part in tried))
        if not active.size:
            break
    return coef, n_iter, converged


class _Point(NamedTuple):
    """The objective at some w, and the loss's derivatives by each fitted value."""

    objective: NDArray
    barrier: NDArray
    """The weight of the prior against half the sum of squares."""
    pull: NDArray
    curvature: NDArray


def _evaluate(
    design: NDArray, observed: NDArray, gene_weights: NDArray, prior: float, coef: NDArray
) -> _Point:
    fitted = coef @ design.T + 1
    residual = observed - np.log(fitted)
    capped = np.minimum(residual, KNEE)
    variance = np.mean(gene_weights * capped * (2 * residual - capped), axis=1) + 1e-14
    evenness = np.log(coef / coef.sum(axis=1, keepdims=True)).sum(axis=1)
    # The true curvature is negative for a gene that lies far under its fit.
    curvature = np.maximum((residual < KNEE) + capped, 0.1)
    return _Point(
        len(design) / 2 * np.log(variance) - prior * evenness,
        prior * variance,
        gene_weights * capped / fitted,
        gene_weights * curvature / fitted**2,
    )


def _newton_step(design: NDArray, coef: NDArray, point: _Point) -> NDArray:
    """Return the step as a multiple of each weight."""
    n_types = coef.shape[1]
    barrier = point.barrier[:, None]
    pull = coef * (point.pull @ design) - barrier * n_types * coef / coef.sum(axis=1, keepdims=True)
    hessian = (design.T * point.curvature[:, None, :]) @ design
    hessian *= coef[:, :, None] * coef[:, None, :]
    diagonal = np.einsum("bii->bi", hessian)
    # A weight that is pushed towards zero takes the curvature that it will have there.
    diagonal += np.maximum(-pull, barrier) + 1e-12 * diagonal
    return np.linalg.solve(hessian, (pull + barrier)[..., None])[..., 0]
