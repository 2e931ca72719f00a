"""Clinical tables, with a row for each patient."""

from collections.abc import Hashable, Sequence
from os import PathLike

import numpy as np
import pandas as pd

from .._core._errors import DataLossWarning, InputError, RemarkWarning, listing, warn
from .._core._gaps import Missing, ask_about_codes, blank_codes, is_asked
from .._core._parameters import find_name
from .._core._roles import find_roles, patient_rank
from .._core._spelling import as_text, reads_two_ways, split_numbers, unify_spelling
from ._gene_table import TOTALS
from ._table import TableFile


def read_cohort(
    path: str | PathLike[str],
    *,
    id_column: str | None = "auto",
    categorical: Sequence[str] = (),
    drop: Sequence[str] = (),
    missing: Missing = "auto",
    names: Sequence[str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    sep: str | None = None,
    header: int | str | None = "auto",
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
        a feature. "auto" takes those that plainly are ids, and says so.
    categorical : sequence of str, default=()
        Columns to read as categories even if they hold numbers, and just as they are spelt.
    drop : sequence of str, default=()
        Columns to leave out. A patient's id still becomes the index.
    missing : code, list of codes, mapping, "auto" or None, default="auto"
        What else stands for a gap, as in ``[999, "refused"]``, or by column, as in
        ``{"smoker": 9}``, where ``"*"`` is every other column. "auto" asks about a 999 or
        its like that lies far from a column's other values. None says that there is none.
    names : sequence of str, optional
        Column names, for a file without a header.
    encoding, decimal, sheet, sep, header
        As in :func:`read_expression`.

    Returns
    -------
    DataFrame of shape (n_patients, n_columns)

    See Also
    --------
    skcellmix.evaluate_classifier : Scores a model on such a table.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "cohort.csv")
    ...     _ = path.write_text("code,age,smoker\\nA,61,Yes\\nB,999,yes\\nC,47,?\\n")
    ...     read_cohort(path, id_column="code", missing=999).reset_index()
      code   age smoker
    0    A  61.0    Yes
    1    B   NaN    Yes
    2    C  47.0    NaN
    """
    file = TableFile(
        path, encoding=encoding, decimal=decimal, sheet=sheet, sep=sep, header=header, names=names
    )
    text = pd.DataFrame({name: as_text(cells) for name, cells in _named(file).items()}, copy=False)
    text = _without_totals(text, file)
    dropped = [find_name(name, text, "column", "drop") for name in drop]
    declared = [find_name(name, text, "column", "categorical") for name in categorical]
    ids = _index_columns(text, id_column, declared, dropped)
    if ids and id_column == "auto":
        remark = (
            f"{file.path}: column {listing(ids)} identifies patients, so it is not a "
            "feature. Name the id column, or none, to confirm or correct this."
        )
        warn(RemarkWarning(remark, "id_column"))
    rows = text[ids].set_index(ids).index if ids else pd.RangeIndex(len(text))
    for name in {*ids, *dropped}:
        del text[name]
    cells = blank_codes(text, missing)
    file.decimal_mark(c.dropna().to_frame() for n, c in cells.items() if n not in declared)
    cohort = pd.DataFrame(
        {n: _parse(c, n in declared, file) for n, c in cells.items()},
        index=text.index,
        copy=False,
    )
    if is_asked(missing):
        ask_about_codes(cohort, str(file.path))
    cohort.index = rows
    return cohort


def _index_columns(
    text: pd.DataFrame, id_column: str | None, declared: list[str], dropped: list[str]
) -> list[Hashable]:
    """Return the ids that name the rows.

    Rows that share a name count as one patient, so a surgeon's id must stay a column.
    """
    if id_column != "auto":
        return [] if id_column is None else [find_name(id_column, text, "column", "id_column")]
    ids = find_roles(text, id_column, declared).ids
    return [n for n in ids if patient_rank(text[n]) or (text[n].is_unique and n not in dropped)]


def _named(file: TableFile) -> pd.DataFrame:
    text = file.text()
    names: list[str] = []
    for position, name in enumerate(file.header):
        if name or (text[position] != "").any():
            names.append(name or f"column {len(names) + 1}")
        else:
            del text[position]
    text.columns = names
    if text.columns.has_duplicates:
        raise InputError(
            f"{file.path} has more than one column named "
            f"{listing(text.columns[text.columns.duplicated()].unique())}. Rename them."
        )
    return text


def _without_totals(text: pd.DataFrame, file: TableFile) -> pd.DataFrame:
    """Drop a last row of totals. "Total" is also a gastrectomy, so the table must agree."""
    if text.empty or str(text.iat[-1, 0]).lower() not in TOTALS:
        return text
    labels = text.iloc[:-1, 0].dropna()
    among_ids = len(labels) > 10 and labels.is_unique
    among_numbers = split_numbers(labels, ".")[1].empty or split_numbers(labels, ",")[1].empty
    columns = (split_numbers(c, mark)[0] for mark in ".," for _, c in text.items())
    adds_up = any(
        (numbers[:-1] > 0).sum() > 2 and np.isclose(numbers[:-1].sum(), numbers.iloc[-1], 1e-3)
        for numbers in (column.reset_index(drop=True) for column in columns)
    )
    if not (among_ids or among_numbers or adds_up):
        return text
    warn(DataLossWarning(f"{file.path}, line {text.index[-1]} holds totals and is left out."))
    return text.iloc[:-1]


def _parse(cells: pd.Series, declared: bool, file: TableFile) -> pd.Series:
    if declared:
        return cells.astype("category")
    numbers, words = split_numbers(cells, file.decimal or ".")
    values = numbers.to_numpy()
    if words.empty and (not np.isnan(values).all() or cells.nunique() < 2):
        whole = np.all(values == values.round()) and np.abs(values).max() < 2**53
        return numbers.astype("int64") if whole else numbers
    if reads_two_ways(numbers, words):
        raise InputError(
            f"{file.path}, line {words.index[0]}: column {cells.name!r} holds numbers, but "
            f"here it is {words.iloc[0]!r}. Make it a number, or name it as a code for a "
            "missing value, or name the column as categorical.",
            "categorical",
        )
    return unify_spelling(cells).astype("category")
