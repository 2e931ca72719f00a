"""Take each table of a deconvolution from a path, or as it is."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import TypeAlias

import numpy as np
import pandas as pd

from ..._core._errors import InputError, listing
from ..._core._spelling import is_missing, to_number
from ..._core._tables import TableLike, as_table
from ...io import read_expression
from ...io._library import fetch_lengths, fetch_profiles, names_a_table
from ...io._table import read_text

FilePath: TypeAlias = str | PathLike[str]
Lengths: TypeAlias = FilePath | Mapping[str, float] | pd.Series | bool | None


def load(
    source: FilePath | TableLike, read: Callable[[FilePath], object] = read_expression
) -> TableLike:
    """Read a path, and leave anything else alone."""
    return read(source) if isinstance(source, str | PathLike) else source


def load_frame(
    source: FilePath | TableLike, read: Callable[[FilePath], object] = read_expression
) -> pd.DataFrame:
    """Return a path or any kind of table as a DataFrame."""
    return as_table(load(source, read), names_first=True).frame()


def load_lengths(given: Lengths | TableLike) -> pd.Series:
    """Return the lengths in a mapping, or a table's column of lengths, or its only column."""
    source = fetch_lengths(given) if names_a_table(given) else load(given)
    source = getattr(source, "attrs", {}).get("gene_lengths", source)
    if not isinstance(source, Mapping | pd.Series):
        table = as_table(source, names_first=True)
        if table.shape[1] != 1 or not table.has_row_names:
            raise InputError("Give the genes' names and one column of lengths.", "gene_lengths")
        source = table.frame().iloc[:, 0]
    if not len(source):
        raise InputError(
            "There are no gene lengths. Give a table of genes and their lengths with "
            "`gene_lengths=FILE`, or leave the values as they are with `gene_lengths=False`."
        )
    stated = pd.Series(source).dropna()
    lengths = pd.to_numeric(stated, errors="coerce")
    if (bad := ~(np.isfinite(lengths) & (lengths >= 0))).any():
        text = f"The length of gene {listing(stated.index[bad])} is not a positive number."
        raise InputError(text, "gene_lengths")
    return lengths[lengths > 0]


def load_lineages(source: FilePath | TableLike, encoding: str | None = None) -> TableLike:
    """Return a ready reference's groups or a file's, and leave any mapping alone."""
    if names_a_table(source):
        return fetch_profiles(source).groups
    return load(getattr(source, "lineages", source), lambda path: read_pairs(path, encoding))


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
