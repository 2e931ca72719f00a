"""Match a signature with a table of samples, and check what the two have in common."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core._errors import (
    DataLossWarning,
    InputError,
    RemarkWarning,
    holding_warnings,
    listing,
    warn,
)
from . import _genes
from ._anchors import find_anchors
from ._markers import LEAST_FOLD_CHANGE

LOW_COVERAGE = 2 / 3


class Naming(NamedTuple):
    """How the samples' genes become keys: rows with one key are one gene."""

    aliases: Mapping[str, str]
    gene_map: _genes.GeneMap

    def renamed(self, genes: pd.Index) -> pd.Index:
        """Return `genes` under their aliases."""
        return genes.map(lambda gene: self.aliases.get(gene, gene)) if self.aliases else genes


def check_signature(signature: pd.DataFrame) -> pd.DataFrame:
    """Return a signature as floats, none negative, with one column for each type."""
    signature = _genes.check_table(signature, "signature", "cell type")
    _genes.refuse_negative(signature, "signature", " It must be linear.")
    if signature.columns.has_duplicates:
        raise InputError(
            "The signature repeats cell type "
            f"{listing(signature.columns[signature.columns.duplicated()].unique())}"
            ". If its columns are cells, build a signature from them first."
        )
    return signature


def choose_naming(
    signature: pd.Index, genes: pd.Index, aliases: Mapping[str, str], gene_map: _genes.GeneMap
) -> Naming:
    """Use a file's second column of gene names if it matches the signature better."""

    def overlap(naming: Naming) -> int:
        with holding_warnings():
            ours, theirs = _genes.match_genes(signature, naming.renamed(genes), gene_map)
        return len(ours.dropna().intersection(theirs.dropna()))

    plain = Naming({}, gene_map)
    return max(plain, Naming(aliases, gene_map), key=overlap) if aliases else plain


def lengths_by_key(lengths: pd.Series, naming: Naming, keys: pd.Index, ours: pd.Index) -> pd.Series:
    """Return the lengths of the samples' `keys`, and say which of `ours` have none."""
    with holding_warnings():
        theirs = _genes.match_genes(keys.dropna(), naming.renamed(lengths.index), naming.gene_map)[
            1
        ]
    lengths = lengths.groupby(theirs).max()
    needed = ours.dropna().intersection(keys.dropna())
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


def marker_coverage(signature: pd.DataFrame, shared: pd.Index, least: float) -> pd.Series:
    """Return the share of each type's markers that is in `shared`."""
    owns = pd.DataFrame(_ownership(signature.to_numpy()), signature.index, signature.columns)
    owns = owns[owns.any(axis=1)]
    present = owns.index.isin(shared)
    coverage = owns[present].sum() / owns.sum()
    shares = ", ".join(f"{t} {c:.0%}" for t, c in coverage.dropna().sort_values().items())
    report = (
        f"The mixtures lack {(~present).sum():,} of the signature's {len(present):,} marker "
        f"genes, such as {listing(owns.index[~present], 3)}. Coverage by cell type: {shares}."
    )
    if (coverage < least).any():
        raise InputError(
            f"{report} That is too little for {listing(coverage.index[coverage < least])}"
            f", as the limit is {least:.0%}. Check that the two tables are not swapped. Give "
            "unfiltered mixtures, or build the signature from genes that were measured.",
            "min_coverage",
        )
    if (coverage < LOW_COVERAGE).any():
        warn(RemarkWarning(f"{report} Types with few markers are less sure."))
    return coverage


def _ownership(signature: NDArray) -> NDArray:
    """Flag each type's markers: the genes highest in it.

    In a built signature close relatives share markers, and RNA content is no part of it.
    """
    anchors = find_anchors(signature)
    if not anchors.any():
        return signature.argmax(axis=1)[:, None] == np.arange(signature.shape[1])
    profiles = signature / signature[anchors].mean(axis=0)
    return (LEAST_FOLD_CHANGE * profiles > profiles.max(axis=1, keepdims=True)) & ~anchors[:, None]
