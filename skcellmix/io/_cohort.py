"""Clinical tables, with a row for each patient."""

from collections.abc import Collection, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from .._core._columns import ID, Codes, Missing, find_roles, is_named_as_id, patient_rank
from .._core._errors import InputError, ask_all, listing, warn, warn_of_loss
from .._core._parameters import find_name
from .._core._spelling import as_text, reads_two_ways, split_numbers, unify_spelling
from ._expression import TOTALS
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
        its like that lies far from a column's other values, and the code None says that there
        is no other. The table that is returned has gaps, and no trace of the codes. For a
        model to know them in new patients, give them to :func:`~skcellmix.fit_classifier` too.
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
    file = TableFile(path, encoding, decimal, sheet, sep, header, names)
    text = _text(file)
    dropped = [find_name(name, text, "column", "drop") for name in drop]
    declared = [find_name(name, text, "column", "categorical") for name in categorical]
    ids = _index_columns(text.drop(columns=declared) if id_column == "auto" else text, id_column)
    ids = [n for n in ids if n not in dropped or id_column != "auto" or patient_rank(text[n])]
    if ids and id_column == "auto":
        remark = (
            f"{file.path}: column {listing(ids)} identifies patients, so it is not a feature. To "
            f"confirm that, give `id_column={ids[0]!r}`. If no column does, give `id_column=None`."
        )
        warn(remark, "id_column")
    codes = Codes(missing, text.columns)
    cohort, questions = _parse(codes.blank(text.drop(columns=ids + dropped)), declared, file), []
    for name in cohort.columns[cohort.dtypes == np.dtype(object)]:
        numbers, words = split_numbers(as_text(cohort[name]))
        is_category = name in declared or not reads_two_ways(numbers, words)
        if not is_category:
            place = f"{file.path}, line {words.index[0]}: column {name!r}"
            questions.append(codes.ask_about_words(words, place))
        cells = cohort[name] if name in declared else unify_spelling(cohort[name].dropna())
        cohort[name] = cells.astype("category") if is_category else numbers
    ask_all([*questions, *codes.ask_about_numbers(cohort, str(file.path))])
    return cohort.set_axis(text.set_index(ids).index if ids else pd.RangeIndex(len(text)))


def read_patients(
    path: str | PathLike[str], spelt: Collection[object], **options: Any
) -> pd.DataFrame:
    """Read a table of patients, with rows numbered from 1, and decide nothing about its columns.

    Ids, and the columns named in `spelt`, stay as they are written. `options` are the file's.
    """
    text = _text(file := TableFile(path, **options))
    spelt = {str(name).strip().casefold() for name in spelt}
    kept = [name for name in text if name.casefold() in spelt or is_named_as_id(name)]
    return _parse(text, kept, file).set_axis(pd.RangeIndex(1, len(text) + 1))


def _index_columns(text: pd.DataFrame, id_column: str | None) -> list[Any]:
    """Return the ids that name the rows.

    Rows that share a name count as one patient, so a surgeon's id must stay a column.
    """
    if id_column != "auto":
        return [] if id_column is None else [find_name(id_column, text, "column", "id_column")]
    ids = [name for name, role in find_roles(text).items() if role == ID]
    return [name for name in ids if patient_rank(text[name]) or text[name].is_unique]


def _text(file: TableFile) -> pd.DataFrame:
    """Return the named columns as text with gaps, by line number."""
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
    return _without_totals(pd.DataFrame({n: as_text(c) for n, c in text.items()}, copy=False), file)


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
    warn_of_loss(f"{file.path}, line {text.index[-1]} holds totals and is left out.")
    return text.iloc[:-1]


def _parse(text: pd.DataFrame, spelt: Collection[str], file: TableFile) -> pd.DataFrame:
    """Turn the columns of numbers into numbers, by the file's decimal mark. Others stay text."""
    mark = file.decimal_mark(c.dropna().to_frame() for n, c in text.items() if n not in spelt)

    def parse(cells: pd.Series) -> pd.Series:
        numbers, words = split_numbers(cells, mark)
        values = numbers.to_numpy()
        if words.empty and (not np.isnan(values).all() or cells.nunique() < 2):
            whole = np.all(values == values.round()) and np.abs(values).max() < 2**53
            return numbers.astype("int64") if whole else numbers
        # A number among words gets a point, since only the file knows its decimal mark.
        marked = numbers.notna() & cells.str.contains("[.,]", na=False) & (mark == ",")
        return cells.mask(marked, numbers.astype(str))

    columns = {name: cells if name in spelt else parse(cells) for name, cells in text.items()}
    return pd.DataFrame(columns, index=text.index, copy=False)
