"""Codes that stand for a missing value, such as 999."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._errors import DataLossWarning, InputError, listing, warn
from ._parameters import find_name
from ._spelling import as_text, category_key, to_number

# "auto", None, a code, several, or a mapping of columns to either.
Missing: TypeAlias = Any

_NINES = [9, 99, 999, 9999, 99999, 99.9, 999.9, -1, -9, -99, -999, -9999, -99.9]
# These mean "refused" or "does not apply", in the studies that use nines.
_THEIR_KIN = [7, 8, 77, 88, 97, 98, 777, 888, 997, 998, 7777, 8888, -7, -8, -77, -88, -98, -888]


def is_asked(missing: Missing) -> bool:
    """Say whether the user has left the codes unstated."""
    return isinstance(missing, str) and missing == "auto"


def blank_codes(table: pd.DataFrame, missing: Missing) -> pd.DataFrame:
    """Return the table with gaps in place of the stated codes."""
    if missing is None or is_asked(missing):
        return table
    stated = dict(missing) if isinstance(missing, Mapping) else {"*": missing}
    codes = dict.fromkeys(table, stated.pop("*", ()))
    own = {find_name(name, table, "column", "missing"): stated[name] for name in stated}
    codes |= own
    table, amid = table.copy(), []
    for name, column in table.items():
        keys, text = {_key(str(code)) for code in np.ravel(codes[name])}, as_text(column)
        coded = text.isin([cell for cell in text.dropna().unique() if _key(cell) in keys])
        if coded.any():
            table[name] = column.mask(coded.to_numpy())
            numbers = pd.to_numeric(text, errors="coerce")
            if numbers[~coded].min() < numbers[coded].max() < numbers[~coded].max():
                amid += [name] * (name not in own)
    if amid:
        remedy = "If it is a real value there, give the codes by column."
        text = f"In column {listing(amid)}, a code that lies among the values counts as missing."
        warn(DataLossWarning(f"{text} {remedy}", "missing"))
    return table


def suspect_codes(table: pd.DataFrame) -> dict[Hashable, list[float]]:
    """Return, by column, the usual codes for a gap that lie far from all its other numbers."""
    numeric = ((name, column) for name, column in table.items() if column.dtype.kind in "iuf")
    found = {name: _far_codes(column.to_numpy(float, na_value=np.nan)) for name, column in numeric}
    return {name: codes for name, codes in found.items() if codes}


def ask_about_codes(table: pd.DataFrame, source: str = "The table") -> None:
    """Stop at numbers that may stand for gaps."""
    if found := suspect_codes(table):
        places = [f"{listing(codes)} in {name!r}" for name, codes in found.items()]
        raise InputError(
            f"{source} has {'; '.join(places[:8])}, far from the other values. If that stands "
            "for a missing value, name the code. If it is real, say that there is none.",
            "missing",
        )


def _key(cell: str) -> float | str:
    """Return what 9, 9.0 and 9,0 share."""
    readings = [to_number(cell, mark) for mark in ".,"]
    return next((number for number in readings if number is not None), category_key(cell))


def _far_codes(values: NDArray) -> list[float]:
    if not (values[:, None] == _NINES).any():
        return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    others = distinct[~np.isin(distinct, _NINES + _THEIR_KIN)]
    if len(others) < 2:
        return []
    # An age of 99 is an age, and the code is what comes after a leap.
    low, high = others[[0, -1]]
    tops, bottoms = distinct[distinct >= high], distinct[distinct <= low][::-1]
    leaps = np.diff(tops) >= max(high - low, 3)
    # A laboratory value may come close to 999, but does not stop there again and again.
    leaps[-1:] |= distinct[-1] >= 999 and counts[-1] >= max(3, 2 * np.median(counts))
    drops = (bottoms[1:] < 0) & (-np.diff(bottoms) >= max(0 if low >= 0 else high - low, 3))
    beyond = tops[1:][leaps.cumsum() > 0], bottoms[1:][drops.cumsum() > 0]
    far = [code for codes in beyond if np.isin(codes, _NINES).any() for code in codes.tolist()]
    return [int(code) if code % 1 == 0 else code for code in far]
