"""Clinical tables, with a row for each patient."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from os import PathLike

import numpy as np
import pandas as pd

from .._core._errors import InputError, RemarkWarning, listing, warn
from .._core._parameters import find_name
from ..clinical._identifiers import id_columns
from ._numbers import MISSING, to_number
from ._table import Table, clean_name

# Missing among numbers, but a result of their own among words.
_DASHES = frozenset(["-", "--", ".", "\u2013", "\u2014"])


def read_cohort(
    path: str | PathLike[str],
    *,
    id_column: str | None = "auto",
    categorical: Sequence[str] = (),
    drop: Sequence[str] = (),
    names: Sequence[str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table of patients, as a hospital exports it.

    Blanks, ``?``, ``NA``, ``N/A``, ``NaN`` and ``NULL`` are missing, and stay so;
    ``None`` is a category. Text columns become categorical, and spellings that differ
    only in letter case are one category. Nothing is imputed or encoded here, since
    that belongs inside the folds: see :class:`~skcellmix.CohortEncoder`.

    Parameters
    ----------
    path : path
        A CSV or TSV file, perhaps gzipped, or an ``.xlsx`` workbook.
    id_column : str, "auto" or None, default="auto"
        The column that identifies patients. It becomes the index, so that it is not
        a feature. "auto" finds such columns, and says which it took.
    categorical : sequence of str, default=()
        Columns to read as categories even if they hold numbers.
    drop : sequence of str, default=()
        Columns to leave out.
    names : sequence of str, optional
        Column names, for a file without a header.
    encoding, decimal, sheet
        As in :func:`read_expression`.

    Returns
    -------
    DataFrame of shape (n_patients, n_columns)
    """
    table = Table(path, encoding, decimal, sheet, names)
    lines, rows = zip(*table.rows(), strict=True)
    text = pd.DataFrame(rows, lines, table.header, dtype=object).map(clean_name)
    text = text.loc[:, (text.columns != "") | (text != "").any()]
    text.columns = [name or f"column {i}" for i, name in enumerate(text.columns, 1)]
    if text.columns.has_duplicates:
        raise InputError(
            f"{table.path} has more than one column named "
            f"{listing(text.columns[text.columns.duplicated()].unique())}. Rename them."
        )
    text = text.drop(columns=[find_name(name, text.columns, "column") for name in drop])
    text = text.mask(text.map(str.lower).isin(MISSING))

    if id_column == "auto":
        ids = id_columns(text)
    else:
        ids = [] if id_column is None else [find_name(id_column, text.columns, "column")]
    if ids and id_column == "auto":
        warn(
            RemarkWarning(
                f"{table.path}: column {listing(ids)} identifies patients, so it is not a "
                "feature. Set id_column to its name, or to None, to confirm or correct this."
            )
        )
    forced = [find_name(name, text.columns, "column") for name in categorical]
    cohort = pd.DataFrame(
        {
            name: _categories(cells) if name in forced else _parse(cells, table)
            for name, cells in text.drop(columns=ids).items()
        },
        index=text.index,
    )
    if ids:
        return pd.concat([text[ids], cohort], axis=1).set_index(ids)
    return cohort.reset_index(drop=True)


def _parse(cells: pd.Series, table: Table) -> pd.Series:
    present = cells[cells.notna() & ~cells.isin(_DASHES)]
    numbers = present.map(lambda cell: to_number(cell, table.decimal)).astype(float)
    if numbers.notna().all():
        numbers = numbers.reindex(cells.index)
        whole = np.all(numbers % 1 == 0) and numbers.abs().max() < 2**53
        return numbers.astype("int64") if whole else numbers
    # Grades such as 1, 2, 3a are categories. A measurement with a "<5" in it is not.
    if numbers.notna().mean() > 0.5 and (
        numbers.nunique() > 5 or not numbers.dropna().isin(range(11)).all()
    ):
        line = numbers.index[numbers.isna()][0]
        raise InputError(
            f"{table.path}, line {line}: column {cells.name!r} holds numbers, but here "
            f"it is {cells[line]!r}. Make it a number or leave it blank, or name the "
            "column as categorical."
        )
    return _categories(cells)


def _categories(cells: pd.Series) -> pd.Series:
    """Make categories, each under the commonest of its spellings."""
    counts = Counter(cells.dropna())
    ordered = sorted(counts, key=lambda cell: (counts[cell], cell.istitle(), cell))
    spelling = {_folded(cell): cell for cell in ordered}
    return cells.map({c: spelling[_folded(c)] for c in counts}).astype("category")


def _folded(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).casefold().removesuffix(".")
