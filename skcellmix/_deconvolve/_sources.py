"""Take each table of a deconvolution from a path, or as it is."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import TypeAlias

import pandas as pd

from .._core._errors import InputError
from .._core._spelling import is_missing, to_number
from .._core._tables import TableLike, as_table
from ..io import read_expression
from ..io._table import read_text

FilePath: TypeAlias = str | PathLike[str]
Lengths: TypeAlias = FilePath | Mapping[str, float] | pd.Series | bool | None


def load(
    source: FilePath | TableLike, read: Callable[[FilePath], object] = read_expression
) -> TableLike:
    """Read a path, and leave anything else alone."""
    return read(source) if isinstance(source, str | PathLike) else source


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


def read_pairs(path: FilePath, encoding: str | None = None) -> dict[str, str]:
    """Read a mapping. A header is one more pair, which matches nothing."""
    table = read_text(path, encoding=encoding, header=None)
    if table.shape[1] < 2:
        raise InputError(f"{path} needs two columns: each name, and what it becomes.")
    pairs = table.iloc[:, :2].itertuples(index=False)
    return {old.strip(): new.strip() for old, new in pairs if new.strip()}


def read_measured(path: FilePath, encoding: str | None = None) -> pd.DataFrame:
    """Read samples × cell types. What is no number stays text, for the error to show."""

    def number(cell: str) -> float | str | None:
        if is_missing(cell):
            return None
        value = to_number(cell.strip().removesuffix("%").strip(), "," if "," in cell else ".")
        return cell if pd.isna(value) else value

    table = read_text(path, encoding=encoding)
    return table.iloc[:, 1:].map(number).set_axis(table.iloc[:, 0].str.strip())
