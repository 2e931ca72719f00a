"""Find out whether samples are logarithms or read counts, and say what follows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core._errors import InputError, RemarkWarning, listing, warn
from ._genes import refuse_negative
from ._mark import is_built, is_from_reads
from ._scale import LOG_RANGE, TO_LINEAR, detect_scale, looks_logged

# A whole transcriptome that adds up to more than TPM can is a library of reads.
FEWEST_GENES, FEWEST_READS = 5000, 1.2e6


def sample_scales(
    signature: NDArray, shared: NDArray, mixtures: pd.DataFrame, scale: str
) -> NDArray:
    """Name each sample's scale, and say so where that means undoing a logarithm.

    `mixtures` is all genes × samples, and `shared` its rows in the signature.
    """
    values = mixtures.to_numpy()
    if scale in ("auto", "linear", "log1p"):
        hint = " If these are logarithms of values under 1, state the scale."
        refuse_negative(mixtures, "mixtures", hint, "scale")
    if scale not in ("auto", "linear") and values.max() > LOG_RANGE[1]:
        raise InputError(
            f"The scale is given as {scale!r}, but sample "
            f"{listing([mixtures.columns[values.max(axis=0).argmax()]])} reaches "
            f"{values.max():g}, which is no logarithm of expression. Use 'linear'.",
            "scale",
        )
    if scale != "auto":
        return np.full(values.shape[1], scale)
    scales = np.array(
        [detect_scale(signature, *pair) for pair in zip(shared.T, values.T, strict=True)]
    )
    if pd.isna(scales).any():
        raise InputError(
            f"Sample {listing(mixtures.columns[pd.isna(scales)])} looks log-scaled, "
            "but its base is unclear. State the scale: 'log2', 'log1p' or 'log10'.",
            "scale",
        )
    for found in np.unique(scales[scales != "linear"]):
        warn(
            RemarkWarning(
                f"Sample {listing(mixtures.columns[scales == found], 3)} looks "
                f"{found}-scaled, and that was undone. State the scale ('linear', 'log2', "
                "'log1p' or 'log10') to confirm or correct this.",
                "scale",
            )
        )
    return scales


def to_linear(values: NDArray, scales: NDArray, from_one: NDArray) -> NDArray:
    """Undo the logarithm of each column of `values`, in a copy if there is any.

    The columns flagged `from_one` had 1 added first, as "log1p" always had.
    """
    logs = set(scales) - {"linear"}
    values = values.copy() if logs else values
    for scale in logs:
        columns = scales == scale
        added = from_one[columns] * (scale != "log1p")
        values[:, columns] = TO_LINEAR[scale](values[:, columns]) - added
    return values


def refuse_logged_signature(signature: NDArray, shared: NDArray) -> None:
    """Stop at a signature in logarithms, whose fractions would be wrong and look right."""
    if looks_logged(signature, shared):
        raise InputError(
            f"The signature looks log-scaled (its maximum is {signature.max():.3g}), but it "
            "must be linear. Undo the logarithm: for log2, raise 2 to each value. If it is "
            "linear after all, multiply it by 100, which changes no fraction."
        )


def choose_lengths(
    given: Mapping[str, float] | pd.Series | bool | None,
    in_file: Mapping[str, float],
    signature: pd.DataFrame,
    mixtures: NDArray,
) -> pd.Series | None:
    """Return the gene lengths to divide the samples by, if any.

    A file's own are used unasked only on counts, and only where the signature is known to
    carry no length. Counts that stay as they are get a warning.
    """
    if given is False:
        return None
    counts = are_counts(mixtures)
    if given is None:
        if not counts or is_from_reads(signature):
            return None
        if not (in_file and is_built(signature)):
            if _are_deep(mixtures) and not are_counts(signature.to_numpy()):
                _warn_of_counts(bool(in_file))
            return None
    lengths = _check_lengths(in_file if given is None or given is True else given)
    if np.allclose(mixtures.sum(axis=0), 1e6, rtol=1e-3) and not counts:
        text = (
            "The samples add up to a million and are divided by gene length. That is right "
            "for counts per million, and wrong for TPM, which is divided already."
        )
        warn(RemarkWarning(text, "gene_lengths"))
    return lengths


def are_counts(values: NDArray) -> bool:
    """Say whether most values above zero are whole numbers, as estimated counts also are."""
    head = values[:, :20]
    head = head[head > 0]
    return bool(np.sum(head == np.rint(head)) > len(head) / 2)


def _are_deep(mixtures: NDArray) -> bool:
    return len(mixtures) >= FEWEST_GENES and np.median(mixtures.sum(axis=0)) > FEWEST_READS


def _check_lengths(given: Mapping[str, float] | pd.Series) -> pd.Series:
    if not isinstance(given, Mapping | pd.Series) or not len(given):
        raise InputError(
            "There are no gene lengths. Give a dict, a Series or a file of genes and their "
            "lengths, or samples from a file that has a column of them.",
            "gene_lengths",
        )
    stated = pd.Series(given).dropna()
    lengths = pd.to_numeric(stated, errors="coerce")
    bad = ~(np.isfinite(lengths) & (lengths >= 0))
    if bad.any():
        text = f"The length of gene {listing(stated.index[bad])} is not a positive number."
        raise InputError(text, "gene_lengths")
    return lengths[lengths > 0]


def _warn_of_counts(has_lengths: bool) -> None:
    remedy = "ask for the file's gene lengths to be used" if has_lengths else "give gene lengths"
    warn(
        RemarkWarning(
            "The samples look like read counts, in which long genes count more than they do in "
            "TPM or in single cells' UMIs. Against such a signature, that can move a fraction "
            f"by ten percentage points or more. Give TPM, or {remedy}. If the samples are UMI "
            "counts, or the signature is in read counts too, turn lengths off to confirm it.",
            "gene_lengths",
        )
    )
