"""Tell whether values are linear or logged, and whether they are counts, on arrays."""

from statistics import mode

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from .._rows import standardize_rows

LOG_OF_BASE = {"log2": np.log(2), "log1p": 1.0, "log10": np.log(10)}
# No logarithm of expression reaches 50, and no proportion exceeds 1.
LOG_RANGE = (1.0, 50.0)
# Logarithms have no long tail: none is this many times their 90th percentile.
LONG_TAIL = 6.0
# The same among all genes, most of which can be near zero.
LONG_TAIL_OF_ALL = 25.0
# A whole transcriptome has this many genes. If it adds up to more than TPM can, it is deep.
FEWEST_GENES, FEWEST_READS = 5000, 1.2e6


def detect_scales(signature: NDArray, shared: NDArray, whole: NDArray) -> NDArray:
    """Name the scale of each sample, a row of `shared` genes and of the `whole` table.

    None stands for a logarithm whose base is in doubt.
    """
    scales = np.full(len(whole), "linear", dtype=object)
    small = np.flatnonzero(list(map(_could_be_logged, shared, whole)))
    scales[small] = [_read_scale(signature, shared[row], whole[row]) for row in small]
    # One sample's shape can mislead, so where most are logged, all that look alike are.
    logged = scales[small] != "linear"
    if 2 * logged.sum() > len(small):
        scales[small[~logged]] = mode(scales[small[logged]])
    return scales


def _could_be_logged(shared: NDArray, whole: NDArray) -> bool:
    if not LOG_RANGE[0] < whole.max() < LOG_RANGE[1] or np.ptp(shared) == 0:
        return False
    tails = [(shared, LONG_TAIL), (whole, LONG_TAIL_OF_ALL)]
    return all(v.max() <= tail * np.quantile(v[v > 0], 0.9) for v, tail in tails)


def _read_scale(signature: NDArray, shared: NDArray, whole: NDArray) -> str | None:
    """Fit each reading to the signature, and see how well it gives back the values as written."""
    design = np.c_[signature / signature.max(), np.ones(len(signature))]
    fits = {
        scale: np.log1p(_relative_fit(design, np.expm1(shared * log))) / log
        for scale, log in LOG_OF_BASE.items()
    }
    # Linear or logged shows in the shape of the distribution, whatever the platform
    # does to single genes.
    as_linear = _shape_misfit(shared, _relative_fit(design, shared))
    if min(_shape_misfit(shared, fit) for fit in fits.values()) >= 0.5 * as_linear:
        return "linear"

    # Counts give their base away by being whole, and TPM and counts per 10,000 by their total.
    filled = np.zeros(len(LOG_OF_BASE))
    for position, (scale, log) in enumerate(LOG_OF_BASE.items()):
        linear = np.expm1(whole * log)
        shares = linear.sum() / np.array([1e4, 1e6])
        if np.isclose(shares, 1, atol=1e-3).any() or _are_whole(linear[linear < 1000]):
            return scale
        filled[position] = len(whole) >= FEWEST_GENES and any((shares > 0.5) & (shares < 1))
    # A table that lacks a few genes falls short of its total.
    if filled.any():
        return None if filled[1:].any() else "log2"
    misfit = {scale: float(np.var(shared - fit)) for scale, fit in fits.items()}
    best = min(misfit, key=misfit.__getitem__)
    if misfit[best] >= 0.97 * misfit["log2"]:
        return "log2"
    return best if misfit[best] < 0.6 * misfit["log2"] else None


def looks_logged(signature: NDArray, mixtures: NDArray) -> bool:
    """Say whether a signature has the range and the short tail of logarithms.

    That is plain in a large one with a very short tail. Otherwise it shows beside linear
    `mixtures`, or in that logged ones are fitted better with both logarithms undone.
    """
    peaks = signature.max(axis=1)
    top, middle = np.quantile(peaks, [1, 0.5])
    if len(peaks) < 20 or not LOG_RANGE[0] < top < min(LOG_RANGE[1] / 2, LONG_TAIL * middle):
        return False
    their_top, their_middle = np.quantile(mixtures.max(axis=1), [1, 0.5])
    if (
        len(peaks) >= 100 and 4 < top < 2.5 * middle
    ) or their_top * middle > 3 * top * their_middle:
        return True
    if not (LOG_RANGE[0] < their_top < LOG_RANGE[1] and mixtures.min() >= 0):
        return False
    sample = mixtures[:, mixtures.std(axis=0).argmax()]
    undone = _relative_fit(np.c_[2**signature - 1, np.ones(len(peaks))], 2**sample - 1)
    as_given = _relative_fit(np.c_[signature, np.ones(len(peaks))], sample)
    return bool(np.var(sample - np.log2(undone + 1)) < 0.8 * np.var(sample - as_given))


def are_deep(values: NDArray) -> bool:
    """Say whether linear genes × samples are whole transcriptomes of more than TPM's total."""
    return bool(len(values) >= FEWEST_GENES and np.median(values.sum(axis=0)) > FEWEST_READS)


def are_counts(values: NDArray) -> bool:
    """Say whether linear genes × samples are counts, perhaps scaled or estimated ones.

    Deep samples that are not whole numbers could also be arrays, which have neither zeros nor
    steps between their lowest values, or a multiple of TPM, whose totals are all alike.
    """
    head = values[:, :20]
    if _are_whole(head):
        return True
    if not are_deep(head):
        return False
    levels, totals = np.unique(head[:, head.sum(axis=0).argmax()]), head.sum(axis=0)
    stepped = np.median(np.diff(levels[: len(levels) // 10 + 2])) > 0.1
    alike = len(totals) > 1 and np.ptp(totals) < 0.05 * totals.max()
    return bool(stepped or (head.min() == 0 and not alike))


def _are_whole(values: NDArray) -> bool:
    """Allow for the rounding of logarithms in a file."""
    values = values[values > 0]
    are_whole = (values > 0.5) & (np.abs(values - np.rint(values)) < 0.02)
    return bool(are_whole.sum() > len(values) / 2)


def _relative_fit(design: NDArray, values: NDArray) -> NDArray:
    """Fit by non-negative least squares, with errors relative to the fitted level."""
    fitted, floor = values, 0.1 * np.median(values[values > 0])
    for _ in range(3):
        weight = 1 / (np.sqrt(values * fitted) + floor)
        rows = design * weight[:, None]
        coef = nnls(rows / rows.max(), values * weight, maxiter=50 * len(rows.T))[0]
        fitted = design @ coef / rows.max()
    return fitted


def _shape_misfit(observed: NDArray, fitted: NDArray) -> float:
    ours, theirs = standardize_rows(np.sort([observed, fitted], axis=1))
    return float(np.var(ours - theirs))
