"""Bring samples to the signature's genes and scale, in the same way for every batch."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

from ..._core._errors import InputError, listing
from ..signature._format import Signature
from . import _genes, _matching, _units
from ._sources import Lengths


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
        matched = _matching.select(signature, ours, shared)
        # CIBERSORT's sig.score leaves in the 1 that was added before the logarithm.
        self.keep_one = self.needs_median and not signature.built
        values, scales = _units.to_linear(matched.values, mixtures, keys, self.scale, self.keep_one)

        gaps = _units.joined_genes(matched.values, values, keys, self.joined)
        self.keys = keys.where(~gaps, None)
        file_lengths = (in_file or {}).get("gene_lengths", {})
        self.lengths = _units.choose_lengths(self.gene_lengths, file_lengths, matched, values)
        if self.naming and self.lengths is not None:
            naming = self.naming._replace(known=keys)
            self.lengths = _matching.lengths_by_key(self.lengths, naming, shared)
            self.keys = self.keys.where(keys.isin(self.lengths.index), None)
        unsettled = self.gene_lengths is None and self.lengths is None
        self.may_be_reads = unsettled and _units.may_be_reads(matched, values)

        shared = shared[shared.isin(self.keys)]
        whole = _matching.select(signature, ours, ours.dropna().unique())
        self.coverage = _matching.marker_coverage(whole, shared, self.min_coverage)
        self.signature = _matching.select(signature, ours, shared)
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
        values, scales = _units.to_linear(signature, mixtures, keys, self.scale, self.keep_one)
        if self.joined is None and (gaps := _units.padded_genes(signature, values, keys)).any():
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
