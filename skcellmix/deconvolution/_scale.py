"""Tell whether a sample or a signature is linear or logged, on arrays.

Samples are judged one at a time, so a sample's answer never depends on its batch.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from ._fractions import standardize_rows

TO_LINEAR: dict[str, Callable[[NDArray], NDArray]] = {
    "log2": np.exp2,
    "log1p": np.expm1,
    "log10": lambda values: 10.0**values,
}
_LOG_OF_BASE = {"log2": np.log(2), "log1p": 1.0, "log10": np.log(10)}
# No logarithm of expression reaches 50, and no proportion exceeds 1.
LOG_RANGE = (1.0, 50.0)
# Logarithms have no long tail: none is this many times their 90th percentile.
LONG_TAIL = 6.0
# The same among all genes, most of which can be near zero.
LONG_TAIL_OF_ALL = 25.0


def detect_scale(signature: NDArray, shared: NDArray, whole: NDArray) -> str | None:
    """Name the scale of a sample from its `shared` genes and its `whole` profile.

    Small values alone prove nothing, so each reading is fitted to the signature and
    judged by how well it gives back the values as they were written. Returns None
    for a logarithm whose base is in doubt.
    """
    if not LOG_RANGE[0] < whole.max() < LOG_RANGE[1] or np.ptp(shared) == 0:
        return "linear"
    for values, tail in [(shared, LONG_TAIL), (whole, LONG_TAIL_OF_ALL)]:
        if values.max() > tail * np.quantile(values[values > 0], 0.9):
            return "linear"
    design = np.c_[signature / signature.max(), np.ones(len(signature))]
    fits = {
        scale: np.log1p(_relative_fit(design, np.expm1(shared * log))) / log
        for scale, log in _LOG_OF_BASE.items()
    }
    # Linear or logged shows in the shape of the distribution, whatever the platform
    # does to single genes.
    as_linear = _shape_misfit(shared, _relative_fit(design, shared))
    if min(_shape_misfit(shared, fit) for fit in fits.values()) >= 0.5 * as_linear:
        return "linear"

    # TPM and counts per 10,000 give their base away by their total.
    for scale, log in _LOG_OF_BASE.items():
        if np.isclose(np.expm1(whole * log).sum(), [1e4, 1e6], rtol=1e-3).any():
            return scale
    misfit = {scale: float(np.var(shared - fit)) for scale, fit in fits.items()}
    best = min(misfit, key=misfit.__getitem__)
    if misfit[best] >= 0.97 * misfit["log2"]:
        return "log2"
    return best if misfit[best] < 0.6 * misfit["log2"] else None


def looks_logged(signature: NDArray, mixtures: NDArray) -> bool:
    """Say whether a signature has the range and the short tail of logarithms.

    That is plain in a large one. In a small one it shows beside linear `mixtures`.
    """
    peaks = signature.max(axis=1)
    if len(peaks) < 20 or not LOG_RANGE[0] < peaks.max() < LOG_RANGE[1] / 2:
        return False
    top, middle = np.quantile(peaks, [1, 0.5])
    if len(peaks) >= 100 and 4 < top < 2.5 * middle:
        return True
    their_top, their_middle = np.quantile(mixtures.max(axis=1), [1, 0.5])
    return bool(top < LONG_TAIL * middle and their_top * middle > 3 * top * their_middle)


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
