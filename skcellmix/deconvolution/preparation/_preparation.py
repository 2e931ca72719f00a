"""Bring samples to the signature's genes and scale, in the same way for every batch."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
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
from ..._core._parameters import check_choice, check_flags, check_number
from ..._core._tables import TableLike
from .._rows import find_gaps
from ..signature._format import Signature
from ..signature._markers import LEAST_FOLD_CHANGE
from . import _genes, _scale
from ._sources import FilePath, Lengths, load, load_frame, load_lengths

LOW_COVERAGE = 2 / 3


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
    needs_median: bool

    def __post_init__(self) -> None:
        check_flags(quantile_normalize=self.quantile_normalize, joined=self.joined or False)
        check_number("min_coverage", self.min_coverage, 0, 1)

    def fit(
        self, signature: Signature, mixtures: pd.DataFrame, in_file: Mapping[str, Mapping] | None
    ) -> tuple[pd.DataFrame, Findings]:
        """Learn from genes × samples, and return them as `apply` would.

        `in_file` is what their file said of the genes. None matches genes by position.
        """
        self.genes, self.naming = mixtures.index, None
        ours = keys = shared = pd.RangeIndex(len(mixtures))
        if in_file is not None:
            aliases = in_file.get("gene_aliases", {})
            self.naming = _genes.Naming.choose(
                signature.values.index, mixtures.index, self.gene_map, aliases
            )
            ours, keys = self.naming.known, self.naming.keys(mixtures.index)
            shared = self.naming.shared(keys)
            _genes.check_overlap(signature.values, mixtures, len(shared))
        elif not len(signature.values) == len(mixtures) > 1 or not isinstance(
            self.gene_lengths, bool | None
        ):
            raise InputError(
                f"X has {len(mixtures)} feature(s) and the signature {len(signature.values)} "
                "genes. Give both as DataFrames, so that genes and their lengths are matched "
                "by name; in a Pipeline, call set_output(transform='pandas')."
            )
        self.signature = _select(signature, ours, shared)
        # CIBERSORT's sig.score leaves in the 1 that was added before the logarithm.
        self.keep_one = self.needs_median and not signature.built
        values, scales = to_linear(self.signature.values, mixtures, keys, self.scale, self.keep_one)

        self.lengths = self._choose_lengths(values, keys, (in_file or {}).get("gene_lengths", {}))
        keys = keys.where(~self._joined_genes(values, keys), None)
        self.keys = (
            keys if self.lengths is None else keys.where(keys.isin(self.lengths.index), None)
        )
        shared = shared[shared.isin(self.keys)]
        whole = _select(signature, ours, ours.dropna().unique())
        self.coverage = _marker_coverage(whole, shared, self.min_coverage)
        self.signature = _select(signature, ours, shared)
        self.quantile_target: NDArray | None = None
        self.median: float | None = None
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
        values, scales = to_linear(self.signature.values, mixtures, keys, self.scale, self.keep_one)
        return self._normalize(values, keys, mixtures, scales, learn=False)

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
        if self.quantile_normalize:
            if learn:
                self.quantile_target = np.sort(rows[cohort], axis=1).mean(axis=0)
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

    def _choose_lengths(
        self, values: NDArray, keys: pd.Index, in_file: Mapping
    ) -> pd.Series | None:
        """Return the length of each key, if the samples are to be divided by it.

        A file's own are used unasked only on counts, and only where the signature is known to
        carry no length. Deep counts that stay as they are set `may_be_reads`.
        """
        given, signature = self.gene_lengths, self.signature
        self.may_be_reads = False
        if given is False or not self.naming:
            return None
        counts = _scale.are_counts(values)
        if given is None and not (
            counts and in_file and signature.built and not signature.from_reads
        ):
            alike = (
                signature.from_reads
                if signature.built
                else _scale.are_counts(signature.values.to_numpy())
            )
            self.may_be_reads = counts and _scale.are_deep(values) and not alike
            return None
        if np.allclose(values.sum(axis=0), 1e6, rtol=1e-3) and not counts:
            text = (
                "The samples add up to a million and are divided by gene length. That is right "
                "for counts per million, and wrong for TPM, which is divided already."
            )
            warn(RemarkWarning(text, "gene_lengths"))
        lengths = load_lengths(in_file if given is None or given is True else given)
        with holding_warnings():
            lengths = lengths.groupby(self.naming._replace(known=keys).keys(lengths.index)).max()
        missing = signature.values.index.difference(lengths.index)
        if len(missing) > len(signature.values) / 2:
            raise InputError(
                f"There is no length for gene {listing(missing, 3)}. The lengths are named "
                f"{listing(lengths.index, 3)}; name them as the samples' genes are.",
                "gene_lengths",
            )
        if len(missing):
            text = f"Gene {listing(missing, 3)} has no length and is left out."
            warn(DataLossWarning(text, "gene_lengths"))
        return lengths

    def _joined_genes(self, values: NDArray, keys: pd.Index) -> NDArray:
        """Flag the rows to leave out, since their zeros were never measured."""
        if self.joined is not None and not self.joined:
            return np.zeros(len(values), dtype=bool)
        signature, n_samples = self.signature.values, values.shape[1]
        shared = _genes.merge_repeats(values, keys, signature.index)
        floor = (signature / signature.sum()).min(axis=1).to_numpy()
        # One odd sample does not take genes from the others.
        gaps = find_gaps(values.T, shared.T, floor, max(min(2, n_samples), n_samples / 10))
        if self.joined:
            return gaps | ~values.any(axis=1)
        if gaps.any():
            text = (
                f"Gene {listing(self.genes[gaps], 3)} is 0 throughout, in all or many samples, "
                "though every cell type has some of these. That comes of joining tables with "
                "different genes, so they are left out. If the zeros were measured, say that "
                "nothing was joined."
            )
            warn(DataLossWarning(text, "joined"))
        return gaps


def read_signature(source: FilePath | TableLike) -> Signature:
    """Return a signature of floats, none negative, with one column for each type."""
    table = _genes.check_table(load_frame(source), "signature", "cell type")
    _genes.refuse_negative(table, "signature", " It must be linear.")
    if table.columns.has_duplicates:
        raise InputError(
            "The signature repeats cell type "
            f"{listing(table.columns[table.columns.duplicated()].unique())}"
            ". If its columns are cells, build a signature from them first."
        )
    return Signature.from_table(table)


def match_profiles(
    profiles: FilePath | TableLike,
    mixtures: FilePath | TableLike,
    *,
    scale: str = "auto",
    gene_map: _genes.GeneMap = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a profile for each row of `mixtures`, NaN if there is none, and the linear samples."""
    reference, source = read_signature(profiles), load(mixtures)
    mixtures = _genes.check_table(load_frame(source), "mixtures", "sample")
    aliases = getattr(source, "attrs", {}).get("gene_aliases", {})
    naming = _genes.Naming.choose(reference.values.index, mixtures.index, gene_map, aliases)
    keys = naming.keys(mixtures.index)
    shared = naming.shared(keys)
    _genes.check_overlap(reference.values, mixtures, len(shared))
    matched = _select(reference, naming.known, shared).values
    # A thousand genes show the scale as well as all do.
    values, _ = to_linear(matched[:: len(shared) // 1000 + 1], mixtures, keys, scale)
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
    scales = np.full(values.shape[1], scale, dtype=object)
    if scale == "auto":
        scales[:] = [_scale.detect_scale(design, *p) for p in zip(shared.T, values.T, strict=True)]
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


def quantile_normalize(samples: NDArray, target: NDArray) -> NDArray:
    """Give each row the values of `target`. Ties take the value at their mean rank, as in R."""
    ranks = np.arange(1, len(target) + 1)
    return np.array([np.interp(rankdata(row), ranks, target) for row in samples])


def _select(signature: Signature, keys: pd.Index, wanted: pd.Index) -> Signature:
    """Return the signature with one row for each `wanted` key."""
    rows = _genes.merge_repeats(np.c_[signature.values, ~signature.anchors], keys, wanted)
    values = pd.DataFrame(rows[:, :-1], wanted, signature.values.columns)
    return replace(signature, values=values, anchors=rows[:, -1] == 0)


def _marker_coverage(signature: Signature, shared: pd.Index, least: float) -> pd.Series:
    """Return the share of each type's markers, the genes highest in it, that is in `shared`."""
    markers = signature.markers
    if signature.anchors.any():
        # Close relatives share markers, and RNA content is no part of being one.
        markers = markers / signature.values[signature.anchors].mean()
        owns = markers.gt(markers.max(axis=1) / LEAST_FOLD_CHANGE, axis=0)
    else:
        highest = markers.to_numpy().argmax(axis=1)[:, None] == np.arange(markers.shape[1])
        owns = pd.DataFrame(highest, markers.index, markers.columns)
    present = owns.index.isin(shared)
    coverage = owns[present].sum() / owns.sum()
    shares = ", ".join(f"{t} {c:.0%}" for t, c in coverage.dropna().sort_values().items())
    report = (
        f"The mixtures lack {(~present).sum():,} of the signature's {len(present):,} marker "
        f"genes, such as {listing(owns.index[~present], 3)}. Coverage by cell type: {shares}."
    )
    if (coverage < least).any() or not present.any():
        raise InputError(
            f"{report} That is too little for {listing(coverage.index[coverage <= least])}"
            f", as the limit is {least:.0%}. Check that the two tables are not swapped. Give "
            "unfiltered mixtures, or build the signature from genes that were measured.",
            "min_coverage",
        )
    if (coverage < LOW_COVERAGE).any():
        warn(RemarkWarning(f"{report} Types with few markers are less sure."))
    return coverage
