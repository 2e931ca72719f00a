"""Codes that stand for a missing value, such as 999, and the questions about them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._errors import InputError, listing, warn_of_loss
from ._parameters import find_name
from ._roles import FEW_VALUES
from ._spelling import as_text, category_key, to_number

# "auto", a code, several, or a mapping of columns to either. The code None says: no other.
Missing: TypeAlias = Any

_NINES = [9, 99, 999, 9999, 99999, 99.9, 999.9, -1, -9, -99, -999, -9999, -99.9]
# These mean "refused" or "does not apply", in the studies that use nines.
_THEIR_KIN = [7, 8, 77, 88, 97, 98, 777, 888, 997, 998, 7777, 8888, -7, -8, -77, -88, -98, -888]


def is_asked(option: object) -> bool:
    """Say whether the user has left something unstated."""
    return isinstance(option, str) and option == "auto"


class Codes(dict[Hashable, list[Any]]):
    """The stated codes by column, where ``"*"`` is every other column."""

    def __init__(self, missing: Missing, columns: Iterable[Hashable]) -> None:
        stated = missing if isinstance(missing, Mapping) else {"*": missing}
        for name, codes in ({} if is_asked(missing) else stated).items():
            column = name if name == "*" else find_name(name, columns, "column", "missing")
            self[column] = np.ravel(np.array(codes, dtype=object)).tolist()

    def __missing__(self, name: Hashable) -> list[Any]:
        return self.get("*", [])

    def texts(self, name: Hashable) -> tuple[str, ...]:
        """Return a column's codes as text."""
        return tuple(str(code) for code in self[name] if code is not None)

    def blank(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the table with gaps in place of the codes."""
        table, amid = table.copy(deep=False), []
        for name in filter(self.texts, table.columns):
            if (coded := is_coded(table[name], self.texts(name))).any():
                numbers = pd.to_numeric(as_text(table[name]), errors="coerce")
                table[name] = table[name].mask(coded)
                if numbers[~coded].min() < numbers[coded].max() < numbers[~coded].max():
                    amid += [name] * (name not in self)
        if amid:
            remedy = self._setting({name: [] for name in amid})
            text = f"In column {listing(amid)}, a code that lies among the values counts as a gap."
            warn_of_loss(f"{text} If it is a real value there, give {remedy}.")
        return table

    def ask_about_numbers(self, table: pd.DataFrame, source: str = "The table") -> list[InputError]:
        """Ask about numbers that lie far from a column's others, unless it has no other code."""
        unsettled = [name for name in table.select_dtypes("number") if None not in self[name]]
        values = table[unsettled].to_numpy(float, na_value=np.nan)
        found = dict(zip(unsettled, map(far_codes, values.T), strict=True))
        if not (found := {name: codes for name, codes in found.items() if codes}):
            return []
        places = "; ".join(f"{listing(codes)} in {name!r}" for name, codes in [*found.items()][:8])
        gaps = self._setting({name: [*self[name], *codes] for name, codes in found.items()})
        real = self._setting({name: [*self[name], None] for name in found})
        text = (
            f"{source} has {places}, far from the other values. If that stands for a missing "
            f"value, give {gaps}. If it is real, give {real if self else '`missing=None`'}."
        )
        return [InputError(text, "missing")]

    def ask_about_words(self, words: pd.Series, place: str) -> InputError:
        """Ask about the `words` in a column of numbers."""
        name, cells = words.name, words.unique().tolist()
        text = f"{place} holds numbers, but also {listing(cells, 3)}. Make that a number."
        if len(cells) <= FEW_VALUES:
            gaps = self._setting({name: [*self[name], *cells]})
            text += f" If it stands for a missing value, give {gaps}."
        text += f" If the values are categories, give `categorical={[name]!r}`."
        return InputError(f"{text} To leave the column out, give `drop={[name]!r}`.", "categorical")

    def _setting(self, changes: Mapping[Hashable, list[Any]]) -> str:
        return f"`missing={ {**self, **changes}!r}`"


def is_coded(cells: pd.Series, codes: Sequence[str]) -> NDArray:
    """Flag the cells that hold one of the codes, however it is spelt."""
    keys = set(map(_key, codes))
    if cells.dtype.kind in "iuf":
        numbers = [key for key in keys if isinstance(key, float)]
        return np.isin(cells.to_numpy(float, na_value=np.nan), numbers)
    text = as_text(cells)
    return text.isin([cell for cell in text.dropna().unique() if _key(cell) in keys]).to_numpy()


def _key(cell: str) -> float | str:
    """Return what 9, 9.0 and 9,0 share."""
    readings = [to_number(cell, mark) for mark in ".,"]
    return next((number for number in readings if number is not None), category_key(cell))


def far_codes(values: NDArray) -> list[float]:
    """Return the numbers beyond a leap, if they look like codes or many patients share them."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 3 or (counts.max() == 1 and not np.isin(distinct, _NINES).any()):
        return []
    # Measurements scatter, so far from the others they do not meet on one value again and again.
    shared = (counts >= 3) & (distinct != 0)
    shared &= np.isin(distinct, _THEIR_KIN) | (len(distinct) > FEW_VALUES)
    suspect = np.isin(distinct, _NINES) | shared
    ends = np.isin(np.arange(len(distinct)), [0, len(distinct) - 1])
    others = distinct[~(np.isin(distinct, _NINES + _THEIR_KIN) | (shared & ends))]
    if len(others) < 2:
        return []
    # An age of 99 is an age, and the code is what comes after a leap.
    low, high = others[[0, -1]]
    tops, bottoms = distinct[distinct >= high], distinct[distinct <= low][::-1]
    leaps = np.diff(tops) >= max(high - low, 3)
    # A laboratory value may come close to 999, but does not stop there again and again.
    is_nines = distinct[-1] >= 999 and distinct[-1] in _NINES
    leaps[-1:] |= is_nines and counts[-1] >= max(3, 2 * np.median(counts))
    drops = (bottoms[1:] < 0) & (-np.diff(bottoms) >= max(0 if low >= 0 else high - low, 3))
    beyond = tops[1:][leaps.cumsum() > 0], bottoms[1:][drops.cumsum() > 0]
    far = [c for codes in beyond if np.isin(codes, distinct[suspect]).any() for c in codes.tolist()]
    return [int(code) if code % 1 == 0 else code for code in far]
