"""Read a signature, reduce it to the samples' genes, and check what is left of it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..._core._errors import (
    DataLossWarning,
    InputError,
    RemarkWarning,
    holding_warnings,
    listing,
    warn,
)
from ..._core._tables import TableLike
from ..signature._format import Signature
from ..signature._markers import LEAST_FOLD_CHANGE
from . import _genes
from ._sources import FilePath, load, load_frame
from ._units import joined_genes, to_linear

LOW_COVERAGE = 2 / 3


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


def select(signature: Signature, keys: pd.Index, wanted: pd.Index) -> Signature:
    """Return the signature with one row for each `wanted` key."""
    rows = _genes.merge_repeats(np.c_[signature.values, ~signature.anchors], keys, wanted)
    values = pd.DataFrame(rows[:, :-1], wanted, signature.values.columns)
    return replace(signature, values=values, anchors=rows[:, -1] == 0)


def marker_coverage(signature: Signature, shared: pd.Index, least: float) -> pd.Series:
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
