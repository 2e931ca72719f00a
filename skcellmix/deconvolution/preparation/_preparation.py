"""Bring samples to the signature's genes and scale, in the same way for every batch."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

from ..._core._errors import (
    DataLossWarning,
    InputError,
    RemarkWarning,
    holding_warnings,
    listing,
    warn,
)
from ..._core._parameters import check_choice
from ..._core._tables import TableLike
from .._rows import find_gaps
from . import _genes, _scale
from ._signature import Signature, marker_coverage, read_signature, select
from ._sources import FilePath, Lengths, load, load_frame, load_lengths

# Gene lengths alone scatter markers twice as far as this, so closer samples carry none.
LENGTHLESS_SCATTER = 0.3


class Findings(NamedTuple):
    """What was found out about the samples."""

    scale: dict[str, int]
    gene_lengths: bool
    id_type: str
    shared_genes: int
    coverage: dict[str, float]


@dataclass
class Preparation:
    """Options of :class:`CellFractionTransformer`, and what it learns before any fit."""

    scale: str
    gene_map: _genes.GeneMap
    min_coverage: float
    gene_lengths: Lengths
    joined: bool | None
    quantile_normalize: bool
    absolute: str | None

    def fit(
        self, signature: Signature, mixtures: pd.DataFrame, in_file: Mapping[str, Mapping] | None
    ) -> tuple[pd.DataFrame, Findings]:
        """Learn from genes × samples, and return them as `apply` would.

        `in_file` is what their file said of the genes. None matches genes by position.
        """
        self.genes, self.needs_median = mixtures.index, self.absolute == "sig.score"
        self.naming: _genes.Naming | None = None
        self.quantile_target: NDArray | None = None
        self.median: float | None = None
        ours, keys, shared = self._match(signature.values, mixtures, in_file)
        matched = select(signature, ours, shared)
        # CIBERSORT's sig.score leaves in the 1 that was added before the logarithm.
        self.keep_one = self.needs_median and not signature.built
        values, scales = to_linear(matched.values, mixtures, keys, self.scale, self.keep_one)

        gaps = joined_genes(matched.values, values, keys, self.joined)
        self.keys = keys.where(~gaps, None)
        file_lengths = (in_file or {}).get("gene_lengths", {})
        self.lengths = choose_lengths(self.gene_lengths, file_lengths, matched, values)
        if self.naming and self.lengths is not None:
            naming = self.naming._replace(known=keys)
            self.lengths = lengths_by_key(self.lengths, naming, shared)
            self.keys = self.keys.where(keys.isin(self.lengths.index), None)
        unsettled = self.gene_lengths is None and self.lengths is None
        self.may_be_reads = unsettled and may_be_reads(matched, values)

        shared = shared[shared.isin(self.keys)]
        whole = select(signature, ours, ours.dropna().unique())
        self.coverage = marker_coverage(whole, shared, self.min_coverage)
        self.signature = select(signature, ours, shared)
        return self._normalize(values, self.keys, mixtures, scales, learn=True)

    def apply(self, mixtures: pd.DataFrame) -> tuple[pd.DataFrame, Findings]:
        """Reduce genes × samples to linear, normalised values of the shared genes."""
        keys = self.keys
        if self.naming and not mixtures.index.equals(self.genes):
            needed = self._needed(learn=False)
            keys = _genes.respell(self.naming.keys(mixtures.index), needed)
            if len(missing := needed[~needed.isin(keys)]):
                raise InputError(
                    f"Gene {listing(missing)} was there in fit and is missing now. Give the "
                    "same genes, with patients in rows, or fit on the genes that both have."
                )
        signature = self.signature.values
        values, scales = to_linear(signature, mixtures, keys, self.scale, self.keep_one)
        if self.joined is None and (gaps := padded_genes(signature, values, keys)).any():
            raise InputError(
                f"Gene {listing(keys[gaps].dropna(), 3)} is 0 in these samples, though every cell "
                "type has some of these. If they were not measured, fit on the genes that all "
                "samples have. If they were, say that nothing was joined.",
                "joined",
            )
        return self._normalize(values, keys, mixtures, scales, learn=False)

    def _match(
        self, signature: pd.DataFrame, mixtures: pd.DataFrame, in_file: Mapping[str, Mapping] | None
    ) -> tuple[pd.Index, pd.Index, pd.Index]:
        """Return the keys of the signature's rows, those of the samples', and the shared ones."""
        if in_file is None:
            lengthless = self.gene_lengths is None or self.gene_lengths is False
            if len(signature) == len(mixtures) > 1 and lengthless:
                return (pd.RangeIndex(len(mixtures)),) * 3
            raise InputError(
                f"X has {len(mixtures)} feature(s) and the signature {len(signature)} "
                "genes. Give both as DataFrames, so that genes and their lengths are matched "
                "by name; in a Pipeline, call set_output(transform='pandas')."
            )
        self.naming, keys, shared = _genes.match(signature, mixtures, self.gene_map, in_file)
        return self.naming.known, keys, shared

    def _needed(self, learn: bool) -> pd.Index:
        """Return the keys that the result depends on: the signature's, or all."""
        median = self.needs_median and (learn or self.lengths is not None)
        whole = self.quantile_normalize or median
        return self.keys.dropna().unique() if whole else self.signature.values.index

    def _normalize(
        self, values: NDArray, keys: pd.Index, mixtures: pd.DataFrame, scales: NDArray, learn: bool
    ) -> tuple[pd.DataFrame, Findings]:
        needed, shared = self._needed(learn), self.signature.values.index
        rows = _genes.merge_repeats(values, keys, needed).T
        if self.lengths is not None:
            rows = rows / self.lengths[needed].to_numpy()
            totals = rows.sum(axis=1, keepdims=True)
            rows *= 1e6 / np.where(totals > 0, totals, 1)
        varies = np.ptp(rows, axis=1) > 0
        cohort = varies if varies.any() else ~varies
        if learn and self.quantile_normalize:
            self.quantile_target = np.sort(rows[cohort], axis=1).mean(axis=0)
        if self.quantile_target is not None:
            rows = quantile_normalize(rows, self.quantile_target)
        if learn and self.needs_median:
            self.median = max(float(np.median(rows[cohort])), 1.0)
        findings = Findings(
            dict(Counter(map(str, scales))),
            self.lengths is not None,
            _genes.id_type(mixtures.index),
            len(shared),
            self.coverage.dropna().to_dict(),
        )
        return pd.DataFrame(rows.T[needed.get_indexer(shared)], shared, mixtures.columns), findings


def quantile_normalize(samples: NDArray, target: NDArray) -> NDArray:
    """Give each row the values of `target`. Ties take the value at their mean rank, as in R."""
    ranks = np.arange(1, len(target) + 1)
    return np.array([np.interp(rankdata(row), ranks, target) for row in samples])


def match_profiles(
    profiles: FilePath | TableLike,
    mixtures: FilePath | TableLike,
    scale: str = "auto",
    gene_map: _genes.GeneMap = None,
    joined: bool | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a profile for each row of `mixtures`, NaN if there is none, and the linear samples.

    A gene that some samples were never measured for is 0 in all.
    """
    reference, source = read_signature(profiles), load(mixtures)
    mixtures = _genes.check_table(load_frame(source), "mixtures", "sample")
    in_file = getattr(source, "attrs", {})
    naming, keys, shared = _genes.match(reference.values, mixtures, gene_map, in_file)
    matched = select(reference, naming.known, shared).values
    # A thousand genes show the scale and a join as well as all do.
    some = matched[:: len(shared) // 1000 + 1]
    values, _ = to_linear(some, mixtures, keys, scale)
    if (gaps := joined_genes(some, values, keys, joined)).any():
        values = values * ~gaps[:, None]
    linear = pd.DataFrame(values, mixtures.index, mixtures.columns, copy=False)
    return matched.reindex(keys).set_axis(mixtures.index), linear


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


def lengths_by_key(lengths: pd.Series, naming: _genes.Naming, needed: pd.Index) -> pd.Series:
    """Return the lengths under their keys, and say which of the `needed` keys have none."""
    with holding_warnings():
        lengths = lengths.groupby(naming.keys(lengths.index)).max()
    missing = needed.difference(lengths.index)
    if len(missing) > len(needed) / 2:
        raise InputError(
            f"There is no length for gene {listing(missing, 3)}. The lengths are named "
            f"{listing(lengths.index, 3)}; name them as the samples' genes are.",
            "gene_lengths",
        )
    if len(missing):
        text = f"Gene {listing(missing, 3)} has no length and is left out."
        warn(DataLossWarning(text, "gene_lengths"))
    return lengths
