"""A signature, and the table that carries it through files and spreadsheets.

All that a built signature says of itself is in the names of its rows, which survive rounding,
sorting and the loss of a column or of the corner cell. Other programs pass over such rows, as
they do over any gene that the samples lack.
"""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..._core._errors import InputError, listing, warn
from .._markers import (
    FEWEST_ANCHORS,
    LEAST_FOLD_CHANGE,
    PSEUDOCOUNT,
    Profiles,
    pick_anchors,
    pick_markers,
)
from . import _genes
from ._genes import ANCHOR

VERSION = 2
LOW_COVERAGE = 2 / 3
CELLS, RNA, UNSTATED = "cells", "RNA", "unstated"
# Ribosomal, mitochondrial, haemoglobin and two nuclear genes, of humans and mice. Their
# level depends more on the protocol than on the cell.
PROTOCOL_GENES = (
    r"RP[LS]\d+[AXYL]?\d?|RPLP\d|RPSA|MT-.*|MTRNR.*|HB[ABDEGMQZ]\d?|HB[AB]-.*|MALAT1|NEAT1"
)
_MARK = re.compile(r"skcellmix[-._]signature[-._]v(\d+)(.*)", re.IGNORECASE)


@dataclass(frozen=True)
class Signature:
    """Genes × cell types, and what is known of them."""

    values: pd.DataFrame
    anchors: NDArray
    """Flags the genes that all cells express alike. They measure foreign RNA, and are not fit."""
    built: bool = False
    """Whether :class:`SignatureBuilder` made it."""
    shares: str = UNSTATED
    """What the fractions are shares of."""
    from_reads: bool = False
    """Whether it was made from read counts, and so carries gene length as they do."""
    is_whole: bool = False
    """Whether it still has every gene, so that its markers can be picked among the user's."""
    citation: str = ""
    lineages: dict[str, str] | None = None
    """A ready reference's own groups."""

    @classmethod
    def whole(cls, profiles: pd.DataFrame, shares: str = RNA, from_reads: bool = False) -> Self:
        """Take every gene's mean in each type, in counts per million."""
        return cls(profiles, np.zeros(len(profiles), dtype=bool), True, shares, from_reads, True)

    def picked(self) -> Self:
        """Reduce a whole one to its markers and anchors."""
        # In a table of means, absent genes look perfectly even, and would pass for anchors.
        means, (genes, types) = self.values.to_numpy().T, self.values.axes
        profiles = Profiles(means, 0 * means)
        return self.reduced(*pick_genes(profiles, genes, types, floor=PSEUDOCOUNT))

    def reduced(self, markers: list[NDArray], anchors: NDArray, content: ArrayLike = 1) -> Self:
        """Keep these rows. An anchor gets one level, times each type's RNA `content`."""
        rows = np.r_[pd.unique(np.concatenate(markers)), anchors]
        is_anchor, values = np.isin(rows, anchors), self.values.iloc[rows].copy()
        levels = (values[is_anchor] / content).to_numpy().mean(axis=1)
        values[is_anchor] = np.outer(levels, np.broadcast_to(content, values.shape[1]))
        return replace(self, values=values, anchors=is_anchor, is_whole=False)

    @property
    def markers(self) -> pd.DataFrame:
        """The rows that tell the cell types apart."""
        return self.values[~self.anchors]

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        """Read any table of genes × cell types."""
        names = [str(name).strip() for name in table.index.tolist()]
        marks = list(map(_MARK.search, names))
        mark = next(filter(None, marks), _MARK.search(str(table.index.name)))
        anchors = np.array([name.lower().startswith(ANCHOR) for name in names], dtype=bool)
        if not (mark or anchors.any()):
            return cls(table, anchors)
        version, words = (int(mark[1]), mark[2].lower()) if mark else (VERSION, "")
        if version > VERSION:
            raise InputError(
                f"The signature has format {version}, from a later skcellmix. Upgrade, or build "
                "the signature again."
            )
        shares = next((kind for kind in (CELLS, RNA) if kind.lower() in words), UNSTATED)
        if version == 1:
            anchors, shares = _first_format(table.to_numpy(dtype=float))
        else:
            rows = zip(table.index, names, anchors, strict=True)
            table = table.set_axis([name[len(ANCHOR) :] if a else g for g, name, a in rows])
        genes = np.array([found is None for found in marks], dtype=bool)
        return cls(table[genes], anchors[genes], True, shares, "reads" in words)

    def to_table(self) -> pd.DataFrame:
        """Return the table. Its corner repeats the mark, so that earlier releases refuse it."""
        if not self.built:
            return self.values
        mark = f"skcellmix-signature-v{VERSION}-{self.shares}" + "-reads" * self.from_reads
        rows = zip(self.values.index, self.anchors, strict=True)
        names = [f"{ANCHOR}{gene}" if anchor else gene for gene, anchor in rows]
        values = np.r_[self.values, np.ones((1, self.values.shape[1]))]
        return pd.DataFrame(values, pd.Index([*names, mark], name=mark), self.values.columns)


def pick_genes(
    profiles: Profiles,
    names: pd.Index,
    types: pd.Index,
    n_markers: int | None = None,
    floor: float = 0,
) -> tuple[list[NDArray], NDArray]:
    """Return the positions of each type's markers, and of anchors with a mean over `floor`."""
    usable = ~names.astype(str).str.fullmatch(PROTOCOL_GENES, case=False)
    markers, highest = pick_markers(profiles, usable, n_markers), profiles.mean.argmax(axis=0)
    if any(bare := [not (highest[genes] == code).any() for code, genes in enumerate(markers)]):
        text = f"No marker is highest in cell type {listing(types[bare])}, so its fraction will be"
        warn(f"{text} unreliable. Merge it with the type it resembles.")
    usable[np.concatenate(markers)] = False
    return markers, pick_anchors(profiles, usable & (profiles.mean.mean(axis=0) > floor))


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
    can_fit = present.sum() >= 2
    if (coverage < least).any() or not can_fit:
        lower = f" To go on with so few, give `min_coverage={100 * coverage.min() // 1 / 100}`."
        raise InputError(
            f"{report} That is too little for {listing(coverage.index[coverage <= least])}"
            f", as the limit is {least:.0%}. Check that the two tables are not swapped. Give "
            "unfiltered mixtures, or build the signature from genes that were measured."
            + (lower if can_fit else ""),
            "min_coverage",
        )
    if (coverage < LOW_COVERAGE).any():
        warn(f"{report} Types with few markers are less sure.")
    return coverage


def _first_format(values: NDArray) -> tuple[NDArray, str]:
    """Return the anchors and the kind of share, which format 1 left to the numbers.

    Its anchors are one level times each type's RNA content, so their rows are proportional,
    within the rounding of seven digits.
    """
    shares = values / np.where(values.min(axis=1) > 0, values.sum(axis=1), np.nan)[:, None]
    keys = shares @ np.sqrt(np.linspace(0, 1, values.shape[1]))
    ranked = np.sort(keys)
    last = ranked[FEWEST_ANCHORS - 1 :]
    crowded = last[last - ranked[: len(last)] < 1e-6]
    if not crowded.size or np.ptp(crowded) > 1e-6:
        return np.zeros(len(values), dtype=bool), UNSTATED
    anchors = np.abs(keys - crowded[0]) < 1e-6
    return anchors, RNA if np.ptp(shares[anchors]) < 1e-6 else CELLS
