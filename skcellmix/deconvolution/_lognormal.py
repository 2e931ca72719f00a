"""A batched solver for mixtures whose errors are factors, on arrays.

With rᵢ = log(yᵢ + c) − log(Sᵢ·w + c) over n genes, it minimises for each sample y

    n/2 · log Σᵢ vᵢ·h(rᵢ) − a · Σₖ log(wₖ / Σw),    w > 0.

The first term is the likelihood of log-normal errors of unknown size. The offset c keeps
genes near zero from deciding. h(r) is r², but only linear far above the fit, since RNA
that the signature lacks can only add. The second term is a weak prior on the fractions: it
divides a share between types that the data cannot tell apart, and fades as the fit gets exact.
A Newton step has one unknown for each cell type, and all samples take it together.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._core._blocks import row_blocks
from ._anchors import find_anchors
from ._fractions import Fit, concatenate, correlate_rows

BATCH_VALUES = 250_000
# c, as a share of the median marker's mean over the types.
OFFSET = 0.03
# a
PRIOR = 1.5
# Where h turns from a square into a line: a gene at seven times its fit.
KNEE = 2.0
# The variance of a gene's error that all types share, beside that of each type's own.
SHARED_VARIANCE = 0.5
ROUGH_TOL = 1e-3


class LogNormal(NamedTuple):
    """The method's settings."""

    tol: float
    max_iter: int
    prior: float = PRIOR

    def batch_size(self, signature: NDArray) -> int:
        """Return the number of samples that are best solved together."""
        return max(4, BATCH_VALUES // signature.size)

    def for_resampling(self, signature: NDArray, mixture: NDArray) -> Self:
        """All but drop the prior, so that an interval also spans what the prior has added."""
        return self._replace(prior=self.prior / 10)

    def fit_rows(
        self,
        signature: NDArray,
        mixtures: NDArray,
        rough: bool = False,
        gene_weights: NDArray | None = None,
    ) -> Fit:
        """Fit each row of `mixtures`, with its own row of `gene_weights`."""
        markers = ~find_anchors(signature)
        unit = offset(signature[markers])
        design = signature[markers] / unit
        trust, tol = _trust(design), ROUGH_TOL if rough else self.tol
        fits = []
        for batch in row_blocks(len(mixtures), self.batch_size(signature)):
            # Sums round by memory order, and sending a slice to a worker changes that.
            whole = np.ascontiguousarray(mixtures[batch])
            flat = np.ptp(whole[:, markers], axis=1) == 0
            rows = np.where(flat[:, None], design.mean(axis=1), whole[:, markers])
            scale = level(rows) / level(design.mean(axis=1))
            observed = np.log1p(rows / scale)
            drawn = np.ones(whole.shape) if gene_weights is None else gene_weights[batch]
            coef, n_iter, converged = solve(
                design, observed, trust * drawn[:, markers], self.prior, tol, self.max_iter
            )
            fitted = np.log1p(coef @ design.T)
            # Only the prior gives weight to a type that expresses nothing.
            coef *= ~flat[:, None] * design.any(axis=0) * scale / unit
            spread = np.where(flat, 1, whole.std(axis=1, ddof=1))
            fits.append(
                Fit(
                    coef * signature.std(ddof=1) / spread[:, None],
                    (signature.mean() * coef.sum(axis=1) - whole.mean(axis=1)) / spread,
                    np.full(len(rows), np.nan),
                    np.where(flat, np.nan, np.sqrt(np.mean((observed - fitted) ** 2, axis=1))),
                    np.where(flat, np.nan, correlate_rows(observed, fitted)),
                    n_iter,
                    converged,
                )
            )
        return concatenate(fits)


def offset(signature: NDArray) -> float:
    """Return c, in the units of `signature`."""
    means = signature.mean(axis=1)
    return OFFSET * float(np.median(means[means > 0]))


def level(rows: NDArray) -> NDArray:
    """Return the geometric mean of each row, kept above zero by a hundredth of its mean."""
    lifted = rows + 0.01 * rows.mean(axis=-1, keepdims=True)
    return np.exp(np.log(lifted).mean(axis=-1, keepdims=True))


def _trust(design: NDArray) -> NDArray:
    """Return v. Each type's level of a gene errs on its own, so shared genes err less."""
    totals = design.sum(axis=1, keepdims=True)
    shares = design / np.where(totals > 0, totals, 1)
    trust = (totals[:, 0] > 0) / (SHARED_VARIANCE + np.sum(shares**2, axis=1))
    return trust / trust.mean()


def solve(
    design: NDArray,
    observed: NDArray,
    gene_weights: NDArray,
    prior: float,
    tol: float,
    max_iter: int,
) -> tuple[NDArray, NDArray, NDArray]:
    """Return w, the steps taken and whether they sufficed, for each row of `observed`.

    `design` is S / c and `observed` is log(y / c + 1). A sample is done when a full step
    would move no fraction by `tol`. A step that does not help is tried at half the length.
    """
    n_samples, n_types = len(observed), design.shape[1]
    coef = np.full((n_samples, n_types), 1 / n_types)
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
