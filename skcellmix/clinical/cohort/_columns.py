"""Read a column of a cohort as numbers or as categories, however it is spelt."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._errors import InputError, listing
from ..._core._spelling import (
    as_text,
    category_key,
    is_measurement,
    split_numbers,
    unify_spelling,
)

MAX_CATEGORIES = 100
_TRUTHS = {"false": "0", "true": "1"}


def is_numeric(frame: pd.DataFrame) -> NDArray:
    """Flag the columns whose type is a number or a boolean."""
    return np.array([dtype.kind in "biuf" for dtype in frame.dtypes], dtype=bool)


def learn_column(column: pd.Series) -> tuple[list[str] | None, str]:
    """Return a text column's categories, or None if it holds numbers, and its decimal mark."""
    text = as_text(column)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        readings = {mark: split_numbers(text, mark) for mark in ".,"}
        mark = min(readings, key=lambda mark: len(readings[mark][1]))
        numbers, words = readings[mark]
        if words.empty and (numbers.notna().any() or text.isna().all()):
            return None, mark
        if is_measurement(numbers, words):
            raise InputError(
                f"Column {column.name!r} holds numbers, but also {listing(words.unique(), 3)}. "
                "Make those numbers or leave them blank, or give the column the type 'category'."
            )
    categories = sorted(unify_spelling(text).dropna().unique())
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"Column {column.name!r} holds free text, with over {MAX_CATEGORIES} categories. "
            "Drop it, or turn it into a number."
        )
    return categories or [""], "."


def to_numbers(column: pd.Series, mark: str) -> tuple[NDArray, list[str]]:
    """Return a text column's numbers, with the decimal `mark` if that fits, and its words."""
    text = as_text(column).map(lambda cell: _TRUTHS.get(cell.lower(), cell), na_action="ignore")
    readings = [split_numbers(text, tried) for tried in (mark, "," if mark == "." else ".")]
    numbers, words = min(readings, key=lambda reading: len(reading[1]))
    return numbers.to_numpy(), words.unique().tolist()


def category_codes(column: pd.Series, categories: list[str]) -> tuple[NDArray, list[str]]:
    """Return each cell's position among `categories` or −1, and the cells that are new."""
    codes, cells = pd.factorize(column)
    known = {category_key(category): code for code, category in enumerate(categories)}
    text = as_text(pd.Series(cells, dtype=object))
    found = np.array([-1 if pd.isna(cell) else known.get(category_key(cell), -1) for cell in text])
    return np.append(found, -1).astype(int)[codes], text[found < 0].dropna().tolist()


def typed(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a table whose columns are either numeric or categorical, with their gaps."""
    frame = frame.infer_objects().copy()
    for position in np.flatnonzero(~is_numeric(frame)):
        column = frame.iloc[:, position]
        categories, mark = learn_column(column)
        if categories is None:
            frame.isetitem(position, to_numbers(column, mark)[0])
        else:
            codes = category_codes(column, categories)[0]
            frame.isetitem(position, pd.Categorical.from_codes(codes, categories))
    return frame
