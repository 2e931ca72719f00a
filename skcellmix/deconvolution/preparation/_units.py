"""Undo logarithms, divide by gene length and find padded zeros, or ask about them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._errors import DataLossWarning, InputError, RemarkWarning, listing, warn
from ..._core._parameters import check_choice
from .._rows import find_gaps
from ..signature._format import Signature
from . import _genes, _scale
from ._sources import Lengths, load_lengths

# Gene lengths alone scatter markers twice as far as this, so closer samples carry none.
LENGTHLESS_SCATTER = 0.3


def to_linear(
    signature: pd.DataFrame,
    mixtures: pd.DataFrame,
    keys: pd.Index,
    scale: str,
    keep_one: bool = False,
) -> tuple[NDArray, NDArray]:
    """Return genes × samples with any logarithm undone, and each sample's scale."""
    check_choice("scale", scale, ["auto", "linear", *_scale.LOG_OF_BASE])
    values, design = mixtures.to_numpy(), signature.to_numpy()
    shared = _genes.merge_repeats(values, keys, signature.index)
    if _scale.looks_logged(design, shared):
        raise InputError(
            f"The signature looks log-scaled (its maximum is {design.max():.3g}), but it "
            "must be linear. Undo the logarithm: for log2, raise 2 to each value. If it is "
            "linear after all, multiply it by 100, which changes no fraction."
        )
    if scale in ("auto", "linear", "log1p"):
        hint = " If these are logarithms of values under 1, state the scale."
        _genes.refuse_negative(mixtures, "mixtures", hint, "scale")
    if scale not in ("auto", "linear") and values.max() > _scale.LOG_RANGE[1]:
        raise InputError(
            f"The scale is given as {scale!r}, but sample "
            f"{listing([mixtures.columns[values.max(axis=0).argmax()]])} reaches "
            f"{values.max():g}, which is no logarithm of expression. Use 'linear'.",
            "scale",
        )
    stated = np.full(values.shape[1], scale, dtype=object)
    scales = _scale.detect_scales(design, shared.T, values.T) if scale == "auto" else stated
    if pd.isna(scales).any():
        raise InputError(
            f"Sample {listing(mixtures.columns[pd.isna(scales)])} looks log-scaled, "
            "but its base is unclear. State the scale: 'log2', 'log1p' or 'log10'.",
            "scale",
        )
    logs = sorted(set(scales) - {"linear"})
    values = values.copy() if logs else values
    for found in logs:
        logged = values[:, scales == found]
        # A lowest value of 0 shows that 1 was added.
        added = found == "log1p" or (logged.min(axis=0) == 0) & (not keep_one)
        values[:, scales == found] = np.exp(logged * _scale.LOG_OF_BASE[found]) - added
        if scale == "auto":
            text = (
                f"Sample {listing(mixtures.columns[scales == found], 3)} looks "
                f"{found}-scaled, and that was undone. State the scale ('linear', 'log2', "
                "'log1p' or 'log10') to confirm or correct this."
            )
            warn(RemarkWarning(text, "scale"))
    return values, scales


def choose_lengths(
    given: Lengths, in_file: Mapping[str, float], signature: Signature, values: NDArray
) -> pd.Series | None:
    """Return the gene lengths to divide linear genes × samples by, if any.

    A file's own are used unasked only on counts, and only where the signature is known to
    carry no length.
    """
    unasked = in_file and signature.built and not signature.from_reads
    if given is False or (given is None and not (unasked and _scale.are_counts(values))):
        return None
    if np.allclose(values.sum(axis=0), 1e6, rtol=1e-3) and not _scale.are_counts(values):
        text = (
            "The samples add up to a million and are divided by gene length. That is right "
            "for counts per million, and wrong for TPM, which is divided already."
        )
        warn(RemarkWarning(text, "gene_lengths"))
    return load_lengths(in_file if given is None or given is True else given)


def may_be_reads(signature: Signature, values: NDArray) -> bool:
    """Say whether the samples are deep counts, and the signature is not."""
    if signature.from_reads or not (_scale.are_deep(values) and _scale.are_counts(values)):
        return False
    return signature.built or not _scale.are_counts(signature.values.to_numpy())


def ask_about_reads(scatter: NDArray) -> None:
    """Stop at such counts, unless they lie too close to their fit to carry gene length."""
    if (scatter > LENGTHLESS_SCATTER).any():
        raise InputError(
            "The samples look like counts. In read counts long genes count more than they do "
            "in TPM or in single cells' UMIs, which can move a fraction by ten percentage "
            "points: give the gene lengths, or TPM. If the samples are UMI or 3' counts or "
            "FPKM, or the signature is in read counts too, turn the lengths off.",
            "gene_lengths",
        )


def padded_genes(signature: pd.DataFrame, values: NDArray, keys: pd.Index) -> NDArray:
    """Flag the rows of genes × samples whose zeros look as if they were never measured."""
    shared, n_samples = _genes.merge_repeats(values, keys, signature.index), values.shape[1]
    floor = (signature / signature.sum()).min(axis=1).to_numpy()
    # One odd sample does not take genes from the others.
    return find_gaps(values.T, shared.T, floor, 1 / 40, max(min(2, n_samples), n_samples / 10))


def joined_genes(
    signature: pd.DataFrame, values: NDArray, keys: pd.Index, joined: bool | None
) -> NDArray:
    """Flag the rows to leave out, by what the user says of a join."""
    if joined is not None and not joined:
        return np.zeros(len(values), dtype=bool)
    gaps = padded_genes(signature, values, keys)
    if joined:
        return gaps | ~values.any(axis=1)
    if gaps.any():
        text = (
            f"Gene {listing(keys[gaps], 3)} is 0 in all samples, or in a whole group of them, "
            "though every cell type has some of these. That comes of joining tables with "
            "different genes, so they are left out. If the zeros were measured, say that "
            "nothing was joined."
        )
        warn(DataLossWarning(text, "joined"))
    return gaps
