"""A signature, and the table that carries it through files and spreadsheets.

All that a built signature says of itself is in the names of its rows, which survive rounding,
sorting and the loss of a column or of the corner cell. Other programs pass over such rows, as
they do over any gene that the samples lack.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._errors import InputError

VERSION = 2
ANCHOR = "anchor:"
FEWEST_ANCHORS = 20
CELLS, RNA, UNSTATED = "cells", "RNA", "unstated"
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
