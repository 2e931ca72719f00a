"""What a cohort's columns plainly hold: ids, dates, free text, and codes for a gap such as 999.

Nothing here looks at the outcome, or acts on a suspicion. What is in doubt stays as it is, and is
asked about.
"""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._errors import InputError, listing, warn_of_loss
from ._parameters import find_name
from ._spelling import as_text, category_key, cell_text, is_number, to_number

# Why a column is no feature. Each follows its name in a sentence.
ID, DATE, TEXT = "identifies patients", "holds dates", "holds free text"

# A column with more values than this is a measurement or a name, and no code.
FEW_VALUES = 10
# With no more values than this, a column describes the patients, however it is named.
FEW_KINDS = 4
MAX_CATEGORIES = 100

_PERSON = r"(?:patient|u?subj(?:ect)?|participant|person)"
_NUMBER = r" ?(?:id|no|nr|num|number|code|barcode)"
# Names of ids, from the surest to be a patient's.
_PATIENT = re.compile(rf"(?:^| )(?:(?:{_PERSON}|pat|pt|p){_NUMBER}|mrn)$|^{_PERSON}$")
_RECORD = re.compile(rf"^(?:id|identifier|record|(?:donor|case|record|study){_NUMBER})$")
_RECORD_OR_KIND = re.compile(r"^(?:donor|case|pat)$")
_OTHER = re.compile(
    rf"(?:^| )(?:id|identifier)$|^id |^(?:sample|specimen){_NUMBER}$|^(?:{_PERSON} ?)?name$"
)
# Many patients share one of these.
SITE = r"site|cent(?:re|er)|clinic|hospital|institution|country|region|ward"
_SHARED = re.compile(rf"\b(?:{SITE}|visit|arm|batch)(?: ?id)?$")
_DATE_NAME = re.compile(r"(?<!\bto )\b(?:date|dob|dt)\b")

_MONTH = (
    r"(?:jan|feb|fév|m[aä]r|a[pbv]r|ma[iy]|ju[nli]|aug|ago|aoû|se[pt]|o[ck]t|nov|d[eéi][cz]|ene)"
    r"(?:r?uary?|ch|il|ust|[eiyzt]|[teo]*m?ber)?\.?"
)
_DAY, _YEAR = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:1[89]|2[01])\d\d"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:{_YEAR}[-/. 年]+(?:{_DAY}|{_MONTH})"
    rf"(?:[-/. 月]+{_DAY})?|(?:{_DAY}[-/. ]+)?{_DAY}[-/. ]+{_YEAR}|{_DAY}[-/.]{_DAY}[-/.]\d\d"
    rf"|(?:{_DAY}(?:st|nd|rd|th)?[-/. ]*)?{_MONTH}[-/., ]*(?:{_DAY}[a-z]*[-/., ]+)?(?:{_YEAR}|\d\d)"
    r")(?:[月日]|[T :,]+\d\d?:.*)?",
    re.IGNORECASE,
)
# "auto", a code, several, or a mapping of columns to either. The code None says: no other.
Missing: TypeAlias = Any

NINES = [9, 99, 999, 9999, 99999, 99.9, 999.9, -1, -9, -99, -999, -9999, -99.9]
# These mean "refused" or "does not apply", in the studies that use nines.
_THEIR_KIN = [7, 8, 77, 88, 97, 98, 777, 888, 997, 998, 7777, 8888, -7, -8, -77, -88, -98, -888]


def find_roles(
    table: pd.DataFrame, *, find_ids: bool = True, is_whole: bool = True
) -> dict[Hashable, str]:
    """Return the ids, dates and free text among the columns, and which each is.

    A table that `is_whole` also shows how many values a column has. In a fold of it that number
    is a matter of luck, so there it decides nothing beyond `FEW_KINDS`.
    """
    columns = (column for _, column in _not_fractions(table).items())
    return {c.name: role for c in columns if (role := _role(c, find_ids, is_whole))}


def is_named_as_id(name: Hashable) -> bool:
    """Say whether a column's name is that of an id, be it a patient's or a sample's."""
    words = words_of(name)
    return any(p.search(words) for p in (_PATIENT, _RECORD, _OTHER)) and not is_shared(name)


def patient_rank(column: pd.Series) -> int:
    """Say how surely an id is a patient's, by its name: 2 for patient_id, 1 for ID, else 0."""
    name = words_of(column.name)
    if not any(pattern.search(name) for pattern in (_PATIENT, _RECORD, _RECORD_OR_KIND)):
        return 0
    # A yes-or-no "patient" describes the patient, and so do five kinds of "donor".
    if (n_values := column.nunique()) <= min(FEW_KINDS, len(column) / 2):
        return 0
    many = n_values > min(max(FEW_VALUES, len(column) / 6), len(column) / 2)
    return 2 if _PATIENT.search(name) else int(many or bool(_RECORD.search(name)))


def is_shared(name: Hashable) -> bool:
    """Say whether a column is named for what many patients share, such as a site."""
    return bool(_SHARED.search(words_of(name)))


def counts_rows(column: pd.Series) -> bool:
    """Say whether a column counts the rows, of which some may since have been taken out."""
    if len(column) < FEW_VALUES or not str(column.iloc[0]).removesuffix(".0").isdigit():
        return False
    steps = np.diff(pd.to_numeric(column.astype(object), errors="coerce"))
    # So many measurements, so close together, would have tied.
    widest = 3 if len(column) >= 2 * FEW_VALUES else 1
    return bool(np.all((steps >= 1) & (steps % 1 == 0)) and steps.mean() <= widest)


@lru_cache(2**16)
def words_of(name: Hashable) -> str:
    """Spell ``PatientID`` and ``patient_id`` as ``patient id``."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.sub(r"[\W_]+", " ", spaced).strip().lower()


def _not_fractions(table: pd.DataFrame) -> pd.DataFrame:
    """Pass over fractional measurements at once, since there may be thousands."""
    floats = np.array([dtype.kind == "f" for dtype in table.dtypes], dtype=bool)
    values = table.loc[:, floats].to_numpy(float, na_value=np.nan)
    floats[floats] = np.any(values > np.floor(values), axis=0)
    named = np.array([bool(_PATIENT.search(w) or _RECORD.search(w)) for w in map(words_of, table)])
    return table.loc[:, ~floats | named.astype(bool)]


def _role(column: pd.Series, find_ids: bool, is_whole: bool) -> str | None:
    name, distinct = words_of(column.name), column.dropna().unique()
    n_values, n_rows = len(distinct), len(column)
    fewest = min(FEW_VALUES if is_whole else FEW_KINDS, n_rows / 2)
    named = is_named_as_id(column.name) and n_values > fewest
    if find_ids and (named or (is_whole and patient_rank(column))):
        return ID
    cells = list(filter(None, map(cell_text, np.asarray(distinct[:20], object))))
    if column.dtype.kind in "mM" or _are_dates(cells, name):
        return DATE
    if not find_ids:
        return None
    if n_values == n_rows and counts_rows(column):
        return ID
    # Values such as "<5" and "120/80" are measurements still, and get their own error.
    worded = sum(not re.fullmatch(r"[-+<>≤≥\d ./,eE%]+", cell) for cell in cells) > len(cells) / 2
    if not worded or n_values < FEW_VALUES:
        return None
    if n_values == n_rows:
        return ID
    return TEXT if n_values > min(0.9 * n_rows, max(MAX_CATEGORIES, n_rows / 2)) else None


def _are_dates(cells: list[str], name: str) -> bool:
    """Say whether distinct cells are dates: as text, as 20190809, or as a spreadsheet's days."""
    dated = [cell.removesuffix(".0") for cell in cells if re.search(r"\d", cell)]
    as_days = r"|[1-5]\d{4}" if _DATE_NAME.search(name) else ""
    digits = re.compile(rf"{_YEAR}[01]\d[0-3]\d{as_days}")
    n_dates = sum(bool((digits if is_number(c) else _DATE).fullmatch(c)) for c in dated)
    # A stray date does not make dates of a column of yes and no.
    return n_dates > 0.8 * len(dated) and n_dates > min(len(cells) - n_dates, 4)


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
            remedy = self.setting({name: [] for name in amid})
            text = f"In column {listing(amid)}, a code that lies among the values counts as a gap."
            warn_of_loss(f"{text} If it is a real value there, give {remedy}.")
        return table

    def ask_about_numbers(self, table: pd.DataFrame, source: str, also: str = "") -> list[Any]:
        """Ask about numbers that lie far from a column's others, unless it has no other code."""
        unsettled = [name for name in table.select_dtypes("number") if None not in self[name]]
        values = table[unsettled].to_numpy(float, na_value=np.nan)
        found = dict(zip(unsettled, map(far_codes, values.T), strict=True))
        if not (found := {name: codes for name, codes in found.items() if codes}):
            return []
        places = "; ".join(f"{listing(codes)} in {name!r}" for name, codes in [*found.items()][:8])
        gaps = self.setting({name: [*self[name], *codes] for name, codes in found.items()})
        real = self.setting({name: [*self[name], None] for name in found})
        text = (
            f"{source} has {places}, far from the other values. If that stands for a missing "
            f"value, give {gaps}{also}. If it is real, give {real if self else '`missing=None`'}."
        )
        return [InputError(text, "missing")]

    def ask_about_words(self, words: pd.Series, place: str) -> InputError:
        """Ask about the `words` in a column of numbers."""
        name, cells = words.name, words.unique().tolist()
        text = f"{place} holds numbers, but also {listing(cells, 3)}. Make that a number."
        if len(cells) <= FEW_VALUES:
            gaps = self.setting({name: [*self[name], *cells]})
            text += f" If it stands for a missing value, give {gaps}."
        text += f" If the values are categories, give `categorical={[name]!r}`."
        return InputError(f"{text} To leave the column out, give `drop={[name]!r}`.", "categorical")

    def setting(self, changes: Mapping[Hashable, list[Any]]) -> str:
        """Return the words to type for these codes with some `changes`."""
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
    if len(distinct) < 3 or (counts.max() == 1 and not np.isin(distinct, NINES).any()):
        return []
    # Measurements scatter, so far from the others they do not meet on one value again and again.
    shared = (counts >= 3) & (distinct != 0)
    shared &= np.isin(distinct, _THEIR_KIN) | (len(distinct) > FEW_VALUES)
    suspect = np.isin(distinct, NINES) | shared
    ends = np.isin(np.arange(len(distinct)), [0, len(distinct) - 1])
    others = distinct[~(np.isin(distinct, NINES + _THEIR_KIN) | (shared & ends))]
    if len(others) < 2:
        return []
    # An age of 99 is an age, and the code is what comes after a leap.
    low, high = others[[0, -1]]
    tops, bottoms = distinct[distinct >= high], distinct[distinct <= low][::-1]
    leaps = np.diff(tops) >= max(high - low, 3)
    # A laboratory value may come close to 999, but does not stop there again and again.
    is_nines = distinct[-1] >= 999 and distinct[-1] in NINES
    leaps[-1:] |= is_nines and counts[-1] >= max(3, 2 * np.median(counts))
    drops = (bottoms[1:] < 0) & (-np.diff(bottoms) >= max(0 if low >= 0 else high - low, 3))
    beyond = tops[1:][leaps.cumsum() > 0], bottoms[1:][drops.cumsum() > 0]
    far = [c for codes in beyond if np.isin(codes, distinct[suspect]).any() for c in codes.tolist()]
    return [int(code) if code % 1 == 0 else code for code in far]
