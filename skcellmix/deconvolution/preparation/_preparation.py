"""Bring samples to the signature's genes and scale, in the same way for every batch."""

from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

from ..._core._errors import InputError, holding_warnings, listing, warn, warn_of_loss
from ..._core._parameters import check_choice
from ..._core._tables import TableLike
from .._rows import find_gaps
from . import _genes, _scale
from ._reference import doubt_species, read_signature
from ._signature import Signature, marker_coverage, select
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


class Samples:
    """Bulk samples with genes in rows, and what has been decided about them.

    The methods take a reference's rows that the samples have, and the key of each of their own.
    """

    def __init__(self, given: pd.DataFrame, in_file: Mapping[str, Mapping]) -> None:
        self.given = _genes.check_table(given, "mixtures", "sample")
        self.in_file = in_file
        """What their file said of the genes."""
        self.values = self.given.to_numpy()
        self.scales = np.empty(0, dtype=object)
        """Each sample's. It is empty until the `values` have been made linear."""
        self.gaps = np.zeros(len(given), dtype=bool)
        """Flags the genes that some samples were never measured for."""
        self.keys = given.index
        """What each gene is called in the signature, once it has been matched."""
        self.lengths = np.ones(len(given))
        """Each gene's, or NaN, where the `values` are read counts to be divided by them."""

    @classmethod
    def read(cls, source: FilePath | TableLike) -> Self:
        """Take a path or any table. Samples are returned as they are."""
        if isinstance(source, cls):
            return source
        source = load(source)
        return cls(load_frame(source), getattr(source, "attrs", {}))

    def undo_logarithms(
        self, reference: pd.DataFrame, keys: pd.Index, scale: str, keep_one: bool = False
    ) -> None:
        """Refuse a logged reference. The first one decides the samples' scale."""
        check_choice("scale", scale, ["auto", "linear", *_scale.LOG_OF_BASE])
        given, design, names = self.given.to_numpy(), reference.to_numpy(), self.given.columns
        shared = _genes.merge_repeats(given, keys, reference.index)
        if _scale.looks_logged(design, shared):
            raise InputError(
                f"The signature looks log-scaled (its maximum is {design.max():.3g}), but it "
                "must be linear. Undo the logarithm: for log2, raise 2 to each value. If it is "
                "linear after all, multiply it by 100, which changes no fraction."
            )
        if self.scales.size:
            return
        if scale in ("auto", "linear", "log1p"):
            hint = " If these are logarithms, give their base: `scale='log2'` or `scale='log10'`."
            _genes.refuse_negative(self.given, "mixtures", hint, "scale")
        if scale not in ("auto", "linear") and given.max() > _scale.LOG_RANGE[1]:
            raise InputError(
                f"The scale is given as {scale!r}, but sample "
                f"{listing([names[given.max(axis=0).argmax()]])} reaches {given.max():g}, which "
                "is no logarithm of expression. Give `scale='linear'`."
            )
        stated = np.full(len(names), scale, dtype=object)
        scales = _scale.detect_scales(design, shared.T, given.T) if scale == "auto" else stated
        if pd.isna(scales).any():
            raise InputError(
                f"Sample {listing(names[pd.isna(scales)])} looks log-scaled, but its base is "
                "unclear. Give `scale='log2'` for base 2, `scale='log1p'` for natural "
                "logarithms, or `scale='log10'` for base 10."
            )
        logs = sorted(set(scales) - {"linear"})
        self.values, self.scales = given.copy() if logs else given, scales
        for found in logs:
            logged = given[:, scales == found]
            # A lowest value of 0 shows that 1 was added.
            added = found == "log1p" or (logged.min(axis=0) == 0) & (not keep_one)
            self.values[:, scales == found] = np.exp(logged * _scale.LOG_OF_BASE[found]) - added
            if scale == "auto":
                confirm = f" If all samples are so, `scale={found!r}` confirms it."
                text = (
                    f"Sample {listing(names[scales == found], 3)} looks {found}-scaled, and that "
                    "was undone. If it is linear, give `scale='linear'`."
                )
                warn(text + confirm * (len(set(scales)) == 1), "scale")

    def padded(self, reference: pd.DataFrame, keys: pd.Index) -> NDArray:
        """Flag the rows whose zeros look as if they were never measured."""
        shared, n = _genes.merge_repeats(self.values, keys, reference.index), self.values.shape[1]
        floor = (reference / reference.sum()).min(axis=1).to_numpy()
        # One odd sample does not take genes from the others.
        return find_gaps(self.values.T, shared.T, floor, 1 / 40, max(min(2, n), n / 10))

    def find_joined(self, reference: pd.DataFrame, keys: pd.Index, joined: bool | None) -> None:
        """Add to the `gaps`. Profiles can show a join that a signature has too few genes for."""
        if joined:
            self.gaps |= self.padded(reference, keys) | ~self.values.any(axis=1)
        elif joined is None and (new := self.padded(reference, keys) & ~self.gaps).any():
            self.gaps |= new
            warn_of_loss(
                f"Gene {listing(keys[new], 3)} is 0 in all samples, or in a whole group of them, "
                "though every cell type has some of these. That comes of joining tables with "
                "different genes, so they are left out: `joined=True` confirms it. If the zeros "
                "were measured, give `joined=False`."
            )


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
        self, signature: Signature, samples: Samples, by_name: bool
    ) -> tuple[pd.DataFrame, Findings]:
        """Learn from the samples, and return them as `apply` would."""
        self.genes, self.needs_median = samples.given.index, self.absolute == "sig.score"
        self.naming: _genes.Naming | None = None
        self.quantile_target: NDArray | None = None
        self.median: float | None = None
        ours, keys, shared = self._match(signature.values, samples, by_name)
        doubt_species(signature, self.genes)
        matched = select(signature, ours, _some(shared) if signature.is_whole else shared)
        # CIBERSORT's sig.score leaves in the 1 that was added before the logarithm.
        self.keep_one = self.needs_median and not signature.built
        samples.undo_logarithms(matched.values, keys, self.scale, self.keep_one)
        samples.find_joined(matched.values, keys, self.joined)
        self.keys = keys.where(~samples.gaps, None)

        values, file_lengths = samples.values, samples.in_file.get("gene_lengths", {})
        own = file_lengths if by_name else {}
        self.lengths = choose_lengths(self.gene_lengths, own, matched, values)
        if self.naming and self.lengths is not None:
            naming = self.naming._replace(known=keys)
            # A gene that is not yet a marker is no loss.
            with holding_warnings() if signature.is_whole else nullcontext():
                self.lengths = lengths_by_key(self.lengths, naming, shared)
            self.keys = self.keys.where(keys.isin(self.lengths.index), None)
        unsettled = self.gene_lengths is None and self.lengths is None
        self.may_be_reads = unsettled and may_be_reads(matched, values)

        shared = shared[shared.isin(self.keys)]
        if signature.is_whole:
            signature = select(signature, ours, shared).picked()
            ours = shared = signature.values.index
        listed = select(signature, ours, ours.dropna().unique())
        self.coverage = marker_coverage(listed, shared, self.min_coverage)
        self.signature = select(signature, ours, shared)
        return self._normalize(samples, self.keys, learn=True)

    def apply(self, samples: Samples) -> tuple[pd.DataFrame, Findings]:
        """Reduce other samples to linear, normalised values of the shared genes."""
        keys = self.keys
        if self.naming and not samples.given.index.equals(self.genes):
            needed = self._needed(learn=False)
            keys = _genes.respell(self.naming.keys(samples.given.index), needed)
            if len(missing := needed[~needed.isin(keys)]):
                raise InputError(
                    f"Gene {listing(missing)} was there in fit and is missing now. Give the "
                    "same genes, with patients in rows, or fit on the genes that both have."
                )
        signature = self.signature.values
        samples.undo_logarithms(signature, keys, self.scale, self.keep_one)
        if self.joined is None and (gaps := samples.padded(signature, keys)).any():
            raise InputError(
                f"Gene {listing(keys[gaps].dropna(), 3)} is 0 in these samples, though every cell "
                "type has some of these. If they were not measured, fit on the genes that all "
                "samples have. If they were, fit with `joined=False`."
            )
        return self._normalize(samples, keys, learn=False)

    def _match(
        self, signature: pd.DataFrame, samples: Samples, by_name: bool
    ) -> tuple[pd.Index, pd.Index, pd.Index]:
        """Return the keys of the signature's rows, those of the samples', and the shared ones."""
        mixtures, in_file = samples.given, samples.in_file
        if by_name:
            self.naming, keys, shared = _genes.match(signature, mixtures, self.gene_map, in_file)
            return self.naming.known, keys, shared
        lengthless = self.gene_lengths is None or self.gene_lengths is False
        if len(signature) == len(mixtures) > 1 and lengthless:
            return (pd.RangeIndex(len(mixtures)),) * 3
        raise InputError(
            f"X has {len(mixtures)} feature(s) and the signature {len(signature)} "
            "genes. Give both as DataFrames, so that genes and their lengths are matched "
            "by name; in a Pipeline, call set_output(transform='pandas')."
        )

    def _needed(self, learn: bool) -> pd.Index:
        """Return the keys that the result depends on: the signature's, or all."""
        median = self.needs_median and (learn or self.lengths is not None)
        whole = self.quantile_normalize or median
        return self.keys.dropna().unique() if whole else self.signature.values.index

    def _normalize(
        self, samples: Samples, keys: pd.Index, learn: bool
    ) -> tuple[pd.DataFrame, Findings]:
        needed, shared = self._needed(learn), self.signature.values.index
        rows, samples.keys = _genes.merge_repeats(samples.values, keys, needed).T, keys
        if self.lengths is not None:
            samples.lengths = self.lengths.reindex(keys).to_numpy()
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
            dict(Counter(map(str, samples.scales))),
            self.lengths is not None,
            _genes.id_type(samples.given.index),
            len(shared),
            self.coverage.dropna().to_dict(),
        )
        prepared = pd.DataFrame(rows.T[needed.get_indexer(shared)], shared, samples.given.columns)
        return prepared, findings


def quantile_normalize(samples: NDArray, target: NDArray) -> NDArray:
    """Give each row the values of `target`. Ties take the value at their mean rank, as in R."""
    ranks = np.arange(1, len(target) + 1)
    return np.array([np.interp(rankdata(row), ranks, target) for row in samples])


def match_profiles(
    source: FilePath | TableLike,
    samples: Samples,
    gene_map: _genes.GeneMap,
    joined: bool | None,
    scale: str = "auto",
) -> pd.DataFrame:
    """Return a profile for each row of the `samples`, NaN if there is none, and prepare them."""
    profiles, given = read_signature(source), samples.given
    # After a signature, the samples' names have had their warnings.
    with holding_warnings() if samples.scales.size else nullcontext():
        naming, keys, shared = _genes.match(profiles.values, given, gene_map, samples.in_file)
    matched = select(profiles, naming.known, shared).values
    some = matched.loc[_some(shared)]
    samples.undo_logarithms(some, keys, scale)
    samples.find_joined(some, keys, joined)
    return matched.reindex(keys).set_axis(samples.given.index)


def _some(genes: pd.Index) -> pd.Index:
    """A thousand genes show the scale and a join as well as all do."""
    return genes[:: len(genes) // 1000 + 1]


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
        warn(
            "The samples add up to a million and are divided by gene length. That is right "
            "for counts per million, and wrong for TPM, which is divided already. For TPM, give "
            "`gene_lengths=False`."
        )
    return load_lengths(in_file if given is None or given is True else given)


def may_be_reads(signature: Signature, values: NDArray) -> bool:
    """Say whether the samples are deep counts, and the signature is not."""
    if signature.from_reads or not (_scale.are_deep(values) and _scale.are_counts(values)):
        return False
    return signature.built or not _scale.are_counts(signature.values.to_numpy())


def ask_about_reads(scatter: NDArray, samples: Samples) -> None:
    """Stop at such counts, unless they lie too close to their fit to carry gene length."""
    if (scatter > LENGTHLESS_SCATTER).any():
        own = ", or `gene_lengths=True` for their own file's" * ("gene_lengths" in samples.in_file)
        raise InputError(
            "The samples look like counts. In read counts long genes count more than they do "
            "in TPM or in single cells' UMIs, which can move a fraction by ten percentage "
            f"points. For read counts, give the genes' lengths: `gene_lengths=FILE`{own}, where "
            "human or mouse in place of a file takes ready ones. If the "
            "samples are UMI or 3' counts or FPKM, or the signature is in read counts too, give "
            "`gene_lengths=False`."
        )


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
        warn_of_loss(text, "gene_lengths")
    return lengths
