"""Take each table of a deconvolution from a path, or as it is."""

from collections.abc import Mapping
from os import PathLike
from typing import TypeAlias

import pandas as pd

from .._core._errors import InputError
from .._core._tables import TableLike, as_table
from ..io import read_expression

Lengths: TypeAlias = str | PathLike[str] | Mapping[str, float] | pd.Series | bool | None


def load(source: str | PathLike[str] | TableLike) -> TableLike:
    """Read a path, and leave a table alone."""
    return read_expression(source) if isinstance(source, str | PathLike) else source


def load_lengths(source: Lengths | TableLike) -> Mapping[str, float] | pd.Series | bool | None:
    """Return the lengths in a file or a table: its column of lengths, or its only column."""
    if source is None or isinstance(source, bool | Mapping | pd.Series):
        return source
    source = load(source)
    if lengths := getattr(source, "attrs", {}).get("gene_lengths"):
        return lengths
    table = as_table(source, names_first=True)
    if table.shape[1] != 1 or not table.has_row_names:
        raise InputError("Give the genes' names and one column of lengths.", "gene_lengths")
    return table.frame().iloc[:, 0]
