"""Check what a signature and a table of samples have in common, and their scale."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core._errors import InputError, RemarkWarning, listing, warn
from ._scale import LOG_RANGE, TO_LINEAR, detect_scale

LOW_COVERAGE = 2 / 3


def refuse_negative(table: pd.DataFrame, role: str, remedy: str) -> None:
    """Name the first negative value of a table whose rows are genes."""
    if table.to_numpy().min() < 0:
        gene, column = np.argwhere(table.to_numpy() < 0)[0]
        raise InputError(
            f"Negative values in data: gene {listing([table.index[gene]])} is "
            f"{table.iat[gene, column]:g} in {listing([table.columns[column]])} of the "
            f"{role} table. Z-scored or batch-corrected data cannot be deconvolved; "
            f"give expression such as TPM. {remedy}"
        )


def warn_if_logged(signature: NDArray) -> None:
    """Warn of a large signature with the range and the short tail of logarithms."""
    peaks = signature.max(axis=1)
    short_tail = peaks.max() < 2.5 * np.median(peaks)
    if len(peaks) >= 100 and 4 < peaks.max() < LOG_RANGE[1] / 2 and short_tail:
        warn(
            RemarkWarning(
                f"The signature looks log-scaled (its maximum is {peaks.max():.3g}), but "
                "it must be linear. If it is in log2, pass 2**signature."
            )
        )


def marker_coverage(signature: pd.DataFrame, shared: pd.Index, least: float) -> pd.Series:
    """Return the share of each type's markers, the genes highest in it, in `shared`."""
    present = pd.Series(signature.index.isin(shared))
    coverage = present.groupby(signature.to_numpy().argmax(axis=1)).mean()
    coverage = coverage.reindex(range(signature.shape[1])).set_axis(signature.columns)
    shares = ", ".join(f"{t} {c:.0%}" for t, c in coverage.dropna().sort_values().items())
    report = (
        f"The mixtures lack {(~present).sum():,} of the signature's {len(present):,} "
        f"genes, such as {listing(signature.index[~present], 3)}. Marker coverage by "
        f"cell type: {shares}."
    )
    if (coverage < least).any():
        raise InputError(
            f"{report} That is too little for {listing(coverage.index[coverage < least])}"
            f", as min_coverage is {least:g}. Check that the two tables are not swapped. Give "
            "unfiltered mixtures, or build the signature from genes that were measured."
        )
    if (coverage < LOW_COVERAGE).any():
        warn(RemarkWarning(f"{report} Types with few markers are less sure."))
    return coverage


def sample_scales(
    signature: NDArray, shared: NDArray, mixtures: pd.DataFrame, scale: str
) -> NDArray:
    """Name each sample's scale, and say so where that means undoing a logarithm.

    `mixtures` is all genes × samples, and `shared` its rows in the signature.
    """
    values = mixtures.to_numpy()
    if scale in ("auto", "linear", "log1p"):
        hint = "If these are logarithms of values under 1, state scale='log2'."
        refuse_negative(mixtures, "mixtures", hint)
    if scale not in ("auto", "linear") and values.max() > LOG_RANGE[1]:
        raise InputError(
            f"scale is {scale!r}, but sample "
            f"{listing([mixtures.columns[values.max(axis=0).argmax()]])} reaches "
            f"{values.max():g}, which is no logarithm of expression. Use 'linear'."
        )
    if scale != "auto":
        return np.full(values.shape[1], scale)
    scales = np.array(
        [detect_scale(signature, *pair) for pair in zip(shared.T, values.T, strict=True)]
    )
    if pd.isna(scales).any():
        raise InputError(
            f"Sample {listing(mixtures.columns[pd.isna(scales)])} looks log-scaled, "
            "but its base is unclear. State the scale: 'log2', 'log1p' or 'log10'."
        )
    for found in np.unique(scales[scales != "linear"]):
        warn(
            RemarkWarning(
                f"Sample {listing(mixtures.columns[scales == found], 3)} looks "
                f"{found}-scaled, and that was undone. State the scale ('linear', 'log2', "
                "'log1p' or 'log10') to confirm or correct this."
            )
        )
    return scales


def to_linear(values: NDArray, scales: NDArray) -> NDArray:
    """Undo the logarithm of each column of `values`, in a copy if there is any."""
    logs = set(scales) - {"linear"}
    values = values.copy() if logs else values
    for scale in logs:
        values[:, scales == scale] = TO_LINEAR[scale](values[:, scales == scale])
    return values
