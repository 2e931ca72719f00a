"""Pair labels with the rows of a table, by one rule for every entry point.

Labels that carry the rows' names are paired by name. Labels without names, or with other
names, are paired by position. Where either could be meant, it is an error.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._errors import InputError, listing, warn
from ._tables import Table, TableLike, as_table, row_names

_BY_POSITION = "To pair them by position instead, pass .to_numpy()."


def align_labels(labels: TableLike, table: Table, name: str, *, complete: bool = True) -> NDArray:
    """Return one label for each row of `table`; if `complete`, with none missing.

    `name` begins the messages, as in "The outcome".
    """
    columns = align_columns(labels, table, name, complete=complete)
    if columns.shape[1] != 1:
        raise InputError(f"{name} must be one column; got shape {columns.shape}.")
    return columns.iloc[:, 0].to_numpy()


def align_columns(
    labels: TableLike, table: Table, name: str, *, complete: bool = True
) -> pd.DataFrame:
    """Do as `align_labels` for several columns, which keep their names and types."""
    given = as_table(labels)
    columns, order = given.frame(), _order(row_names(given), row_names(table), name)
    if order is not None:
        _refuse_conflicts(columns, name)
        columns = columns.iloc[order]
    if len(columns) != len(table.rows):
        raise InputError(
            f"{name} must have one value for each of the {len(table.rows):,} rows; got "
            f"{len(columns):,}. If the table is the wrong way round, transpose it."
        )
    missing = columns.isna().to_numpy()
    if complete and missing.any():
        column = missing.any(axis=0).argmax()
        which = f" {listing([columns.columns[column]])}" if columns.shape[1] > 1 else ""
        raise InputError(
            f"{name}{which} is missing for row {listing(table.rows[missing[:, column]])}. "
            "Fill it in, or remove those rows."
        )
    return columns.set_axis(table.rows)


def in_another_order(labels: TableLike, rows: pd.Index | None) -> bool:
    """Say whether `labels` carry these row names, but not row for row."""
    names = row_names(labels)
    if names is None or rows is None or names.equals(rows):
        return False
    names, rows = _as_text(names), _as_text(rows)
    return bool(rows.isin(names).all()) and not names.equals(rows)


def _order(names: pd.Index | None, rows: pd.Index | None, name: str) -> NDArray | None:
    """Return where each row's label is, or None to pair by position."""
    if names is None or rows is None or names.equals(rows):
        return None
    theirs, ours = _as_text(names), _as_text(rows)
    found = ours.isin(theirs)
    if theirs.equals(ours):
        return None
    if not found.all():
        _check_strangers(names, rows, found, name)
        return None
    if len(names) == len(rows) and (_only_counts(theirs, names) or _only_counts(ours, rows)):
        # After a shuffle, reset_index on one side alone leaves exactly this.
        raise InputError(
            f"{name} and the table number their rows in different orders "
            f"({listing(names, 3)} against {listing(rows, 3)}), which may or may not be "
            f"names. To pair them by number, pass .loc[X.index]. {_BY_POSITION}"
        )
    first = np.flatnonzero(~theirs.duplicated())
    return first[theirs[first].get_indexer(ours)]


def _as_text(names: pd.Index) -> pd.Index:
    """Spell names alike, since AnnData and the readers keep even numbers as text."""
    return pd.Index([str(name).removesuffix(".0") for name in names.tolist()], dtype=object)


def _only_counts(text: pd.Index, names: pd.Index) -> bool:
    return names.name is None and text.equals(_as_text(pd.RangeIndex(len(names))))


def _check_strangers(names: pd.Index, rows: pd.Index, found: NDArray, name: str) -> None:
    """Speak up where both sides have real names, and yet they differ."""
    if any(i.name is None and _as_text(i).str.isdigit().all() for i in (names, rows)):
        return
    if found.any():
        raise InputError(
            f"{name} is given by name, but not for row {listing(rows[~found])}. Add those "
            f"names, or remove the rows. {_BY_POSITION}"
        )
    if len(names) == len(rows):
        warn(
            f"{name} is paired with the rows by position, since their names differ "
            f"({listing(names[:2])} against {listing(rows[:2])}). Pass .to_numpy() to confirm."
        )


def _refuse_conflicts(columns: pd.DataFrame, name: str) -> None:
    if columns.index.is_unique:
        return
    kinds = columns.groupby(_as_text(columns.index)).nunique(dropna=False).max(axis=1)
    if (kinds > 1).any():
        raise InputError(
            f"{name} is in another order than the rows, and has different values under the "
            f"name {listing(kinds.index[kinds > 1])}. Put both in one order. {_BY_POSITION}"
        )
