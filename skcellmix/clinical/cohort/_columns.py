"""Read the columns of a cohort as numbers or as categories, however they are spelt."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._errors import DataLossWarning, InputError, listing, warn
from ..._core._roles import MAX_CATEGORIES
from ..._core._spelling import (
    as_text,
    category_key,
    cell_text,
    reads_two_ways,
    split_numbers,
    unify_spelling,
)

_TRUTHS = {"false": "0", "true": "1"}


def is_numeric(frame: pd.DataFrame) -> NDArray:
    """Flag the columns whose type is a number or a boolean."""
    return np.array([dtype.kind in "biuf" for dtype in frame.dtypes], dtype=bool)


def learn_column(column: pd.Series) -> tuple[list[str] | None, str]:
    """Return a text column's categories, or None if it holds numbers, and its decimal mark.

    A column of the type "category" has been declared, and is taken as it is spelt.
    """
    text = as_text(column)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        mark, numbers, words = _best_reading(text, ".")
        if words.empty and (numbers.notna().any() or text.isna().all()):
            return None, mark
        if reads_two_ways(numbers, words):
            raise InputError(
                f"Column {column.name!r} holds numbers, but also {listing(words.unique(), 3)}. "
                "Make those numbers or leave them blank, or give the column the type 'category'."
            )
        text = unify_spelling(text)
    categories = sorted(text.dropna().unique())
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"Column {column.name!r} holds free text, with over {MAX_CATEGORIES} categories. "
            "Drop it, or turn it into a number."
        )
    return categories or [""], "."


def typed(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a table whose columns are either numeric or categorical, with their gaps."""
    frame = frame.infer_objects().copy()
    for position in np.flatnonzero(~is_numeric(frame)):
        column = frame.iloc[:, position]
        categories, mark = learn_column(column)
        if categories is None:
            frame.isetitem(position, _numbers(column, mark))
        elif not isinstance(column.dtype, pd.CategoricalDtype):
            codes = category_codes(column, categories)[0]
            frame.isetitem(position, pd.Categorical.from_codes(codes, categories))
        elif (gaps := as_text(column).isna()).sum() > column.isna().sum():
            frame.isetitem(position, column.mask(gaps.to_numpy()).cat.remove_unused_categories())
    return frame


def indicated(categories: list[str] | None) -> list[str] | list[None]:
    """Return the categories that get a column of their own; [None] for numbers."""
    if categories is None:
        return [None]
    return categories[1:] if len(categories) == 2 else categories


def encode(
    frame: pd.DataFrame,
    categories: Sequence[list[str] | None],
    decimal_marks: Sequence[str] | None = None,
) -> NDArray:
    """Return the numbers and the indicators of these `categories`, with NaN for gaps."""
    sources = np.repeat(np.arange(len(categories)), [len(indicated(c)) for c in categories])
    encoded = np.empty((len(frame), len(sources)))
    plain = is_numeric(frame) & np.array([c is None for c in categories])
    encoded[:, plain[sources]] = frame.loc[:, plain].to_numpy(float, na_value=np.nan)
    for i in np.unique(sources[~plain[sources]]):
        column, known = frame.iloc[:, i], categories[i]
        if known is None:
            values = _numbers(column, decimal_marks[i] if decimal_marks else ".")[:, None]
        else:
            codes, unseen = category_codes(column, known)
            values = np.where(codes[:, None] < 0, np.nan, np.eye(len(known))[codes])
            _warn_of_unseen(column.name, unseen)
        encoded[:, sources == i] = values[:, -len(indicated(known)) :]
    if (infinite := np.isinf(encoded).any(axis=0)).any():
        names = listing(frame.columns[sources[infinite]])
        raise InputError(f"Column {names} has infinite values. Make them missing.")
    return encoded


def category_codes(column: pd.Series, categories: list[str]) -> tuple[NDArray, list[str]]:
    """Return each cell's position among `categories` or −1, and the cells that are new.

    Another spelling counts where it can mean only one of them.
    """
    codes, cells = pd.factorize(column.values)
    exact, keys = {c: i for i, c in enumerate(categories)}, list(map(category_key, categories))
    near = {key: i for i, key in enumerate(keys) if keys.count(key) == 1}
    text = list(map(cell_text, cells))
    found = [exact.get(cell, near.get(category_key(cell), -1)) if cell else -1 for cell in text]
    unseen = [cell for cell, code in zip(text, found, strict=True) if cell and code < 0]
    return np.array([*found, -1])[codes], unseen


def find_gaps(frame: pd.DataFrame) -> pd.DataFrame:
    """Flag the missing values, however they are spelt."""
    gaps, words = frame.isna(), frame.columns[~is_numeric(frame)]
    gaps[words] = frame[words].apply(as_text).isna()
    return gaps


def check_blank_columns(gaps: pd.DataFrame) -> None:
    """Name the features that all new patients lack, and refuse to fill in half of them."""
    names, blank = gaps.columns, gaps.to_numpy().all(axis=0)
    if blank.sum() >= max(len(names) / 2, 2):
        raise InputError(
            f"No new patient has a value in column {listing(names[blank], 10)}, which are "
            f"{blank.sum()} of the model's {len(names)} features. Fill them in, or make the model "
            "again without them."
        )
    # Among a few patients, a column may be blank by chance.
    if blank.any() and len(gaps) >= 10:
        text = f"Column {listing(names[blank])} is blank for all, so all get its typical value."
        warn(DataLossWarning(text))


def have_enough(gaps: pd.DataFrame) -> NDArray:
    """Flag the new patients who have at least half of the features, and name the others."""
    check_blank_columns(gaps)
    enough = gaps.to_numpy().sum(axis=1) <= gaps.shape[1] / 2
    if not enough.any():
        raise InputError("Every new patient lacks most of the model's features. Fill them in.")
    if not enough.all():
        text = f"Patient {listing(gaps.index[~enough])} lacks most features, and gets no risk."
        warn(DataLossWarning(text))
    return enough


def _best_reading(text: pd.Series, mark: str) -> tuple[str, pd.Series, pd.Series]:
    """Return the decimal mark that leaves fewest words, and the numbers and words that it gives."""
    marks = mark, "," if mark == "." else "."
    return min(((m, *split_numbers(text, m)) for m in marks), key=lambda reading: len(reading[2]))


def _numbers(column: pd.Series, mark: str) -> NDArray:
    """Return the numbers in a text column that is known to hold some."""
    text = as_text(column).map(lambda cell: _TRUTHS.get(cell.lower(), cell), na_action="ignore")
    _, numbers, words = _best_reading(text, mark)
    # Among the grades 1, 2 and 3, a "3a" is a new category. A "<5" is not.
    if not all(word[0].isdigit() and word[1:].isalpha() for word in words):
        raise InputError(
            f"Column {column.name!r} held numbers in training, but now has "
            f"{listing(words.unique(), 3)}. Make those numbers, or leave them blank."
        )
    _warn_of_unseen(column.name, words.unique().tolist())
    return numbers.to_numpy()


def _warn_of_unseen(name: Hashable, cells: list[str]) -> None:
    if cells:
        text = f"Column {name!r} has {listing(cells)}, which no training patient had, so it "
        warn(DataLossWarning(f"{text}counts as missing. Check its spelling."))
