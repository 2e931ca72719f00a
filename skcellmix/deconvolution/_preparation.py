"""Bring samples to the signature's genes and scale, in the same way for every batch."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core._errors import InputError
from . import _genes, _matching, _units
from ._mark import is_built
from ._quantile import quantile_normalize, quantile_target


class Samples(NamedTuple):
    """Shared genes × samples, ready to fit, and what was found on the way."""

    values: pd.DataFrame
    findings: dict[str, object]


@dataclass
class Preparation:
    """The options of :class:`CellFractionTransformer`, and what it learns before any fit."""

    scale: str
    quantile_normalize: bool
    needs_median: bool
    quantile_target: NDArray | None = None
    median: float | None = None
    lengths: pd.Series | None = None
    signature: pd.DataFrame = field(init=False)
    coverage: pd.Series = field(init=False)

    def match(
        self,
        signature: pd.DataFrame,
        mixtures: pd.DataFrame,
        naming: _matching.Naming | None,
        lengths: pd.Series | None,
        min_coverage: float,
    ) -> None:
        """Find the genes that the tables share: by position, without a `naming`."""
        self.naming, self.genes = naming, mixtures.index
        if naming:
            genes = naming.renamed(mixtures.index)
            ours, self.keys = _genes.match_genes(signature.index, genes, naming.gene_map)
        elif len(signature) == len(mixtures) > 1 and lengths is None:
            ours = self.keys = pd.RangeIndex(len(signature))
        else:
            raise InputError(
                f"X has {len(mixtures)} feature(s) and the signature {len(signature)} "
                "genes. Give both as DataFrames, so that genes and their lengths are matched "
                "by name; in a Pipeline, call set_output(transform='pandas')."
            )
        _genes.check_overlap(signature, mixtures, len(ours.dropna().intersection(self.keys)))
        if naming and lengths is not None:
            self.lengths = _matching.lengths_by_key(lengths, naming, self.keys, ours)
            self.keys = self.keys.where(self.keys.isin(self.lengths.index), None)
        shared = ours.dropna().intersection(self.keys.dropna()).sort_values()
        merged = _genes.merge_repeats(signature.to_numpy(), ours).set_axis(
            signature.columns, axis=1
        )
        self.coverage = _matching.marker_coverage(merged, shared, min_coverage)
        self.signature = merged.loc[shared].rename_axis(signature.index.name)

    def apply(self, mixtures: pd.DataFrame, learn: bool) -> Samples:
        """Reduce genes × samples to linear, normalised values of the shared genes."""
        keys, shared = self.keys, self.signature.index
        per_length = self.lengths is not None
        whole = self.quantile_normalize or (self.needs_median and (learn or per_length))
        needed = keys.dropna().unique() if whole else shared
        if self.naming and not mixtures.index.equals(self.genes):
            genes = self.naming.renamed(mixtures.index)
            keys = _genes.keys_among(needed, genes, self.naming.gene_map)
        rows = keys.isin(needed)
        merged = _genes.merge_repeats(mixtures.to_numpy()[rows], keys[rows])
        values, rows = merged.to_numpy(), merged.index.get_indexer(shared)
        if learn:
            _units.refuse_logged_signature(self.signature.to_numpy(), values[rows])
        scales = _units.sample_scales(self.signature.to_numpy(), values[rows], mixtures, self.scale)
        # A lowest value of 0 shows that 1 was added. CIBERSORT's sig.score leaves it in.
        keep_one = self.needs_median and not is_built(self.signature)
        from_one = (mixtures.to_numpy().min(axis=0) == 0) & (not keep_one)
        values = _units.to_linear(values, scales, from_one).T
        if self.lengths is not None:
            values = values / self.lengths[merged.index].to_numpy()
            totals = values.sum(axis=1, keepdims=True)
            values *= 1e6 / np.where(totals > 0, totals, 1)
        if learn and whole:
            self._learn_cohort(values)
        if self.quantile_target is not None:
            values = quantile_normalize(values, self.quantile_target)
        findings: dict[str, object] = {
            "scale": dict(Counter(map(str, scales))),
            "gene_lengths": per_length,
            "id_type": _genes.id_type(mixtures.index),
            "shared_genes": len(shared),
            "coverage": self.coverage.dropna().to_dict(),
        }
        return Samples(pd.DataFrame(values[:, rows].T, shared, mixtures.columns), findings)

    def _learn_cohort(self, values: NDArray) -> None:
        varies = np.ptp(values, axis=1) > 0
        cohort = values[varies] if varies.any() else values
        if self.quantile_normalize:
            self.quantile_target = quantile_target(cohort)
            cohort = quantile_normalize(cohort, self.quantile_target)
        self.median = max(float(np.median(cohort)), 1.0)
