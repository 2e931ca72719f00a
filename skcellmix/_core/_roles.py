"""What each column of a cohort is, as far as that is stated or plain.

Nothing here looks at the outcome, or acts on a suspicion. What is in doubt stays a feature,
until ``clinical.cohort`` asks about it.
"""

import re
from collections.abc import Collection, Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from ._errors import DataLossWarning, InputError, listing, warn
from ._parameters import find_name
from ._spelling import cell_text, is_number

# Why a column is no feature. Each follows its name in a sentence.
ID, DATE, TEXT = "identifies patients", "holds dates", "holds free text"
TIME, DROPPED = "is the follow-up time", "was dropped on request"

# A column with more values than this is a measurement or a name, and no code.
FEW_VALUES = 10
MAX_CATEGORIES = 100

_PERSON = r"(?:patient|u?subj(?:ect)?|participant|person)"
_NUMBER = r" ?(?:id|no|nr|num|number|code|barcode)"
# Names of ids, from the surest to be a patient's.
_PATIENT = re.compile(rf"(?:^| )(?:(?:{_PERSON}|pat|pt|p){_NUMBER}|mrn)$|^{_PERSON}$")
_RECORD = re.compile(rf"^(?:id|identifier|(?:donor|case|record|study){_NUMBER})$")
_RECORD_OR_KIND = re.compile(r"^(?:donor|case|record|pat)$")
_OTHER = re.compile(
    rf"(?:^| )(?:id|identifier)$|^id |^(?:sample|specimen){_NUMBER}$|^(?:{_PERSON} ?)?name$"
)
# Many patients share one of these.
_SHARED = re.compile(r"\b(?:site|cent(?:re|er)|clinic|hospital|ward|visit|arm|batch)(?: ?id)?$")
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


class Roles(NamedTuple):
    """The role of each column of a cohort. Those that are not left out are features."""

    left_out: dict[Hashable, str]
    """Why each of the other columns is no feature."""
    stated: Hashable = None
    """The column, or the level of the index, that the user named as the patient's id."""

    @property
    def ids(self) -> list[Hashable]:
        """The columns that identify something: a patient, a sample, a surgeon or a row."""
        return [name for name, why in self.left_out.items() if why == ID]

    def announce(self, columns: Collection[Hashable]) -> None:
        """Warn of the columns that are left out unasked, and require that one is left."""
        for why in (DATE, TEXT, ID):
            names = [n for n, role in self.left_out.items() if role == why and n != self.stated]
            text = f"Column {listing(names)} {why}"
            if names and len(self.left_out) == len(columns):
                raise InputError(f"{text}, and no feature is left. Add some.")
            if names and why == DATE:
                warn(DataLossWarning(f"{text} and is left out. A number of days can be used."))
            elif names:
                advice = "Name the id column, or none, to confirm or correct this."
                warn(DataLossWarning(f"{text}, so it is left out. {advice}", "id_column"))
        if len(self.left_out) == len(columns):
            raise InputError("The table has no features beside the outcome. Add some.")


def find_roles(
    table: pd.DataFrame, id_column: str | None, features: Collection[Hashable] = ()
) -> Roles:
    """Find the ids, dates and free text among the columns that are not stated `features`."""
    columns = [column for name, column in _not_fractions(table).items() if name not in features]
    left_out = {c.name: why for c in columns if (why := _role(c, id_column is not None))}
    if id_column in ("auto", None):
        return Roles(left_out)
    stated = find_name(id_column, [*table, *filter(None, table.index.names)], "column", "id_column")
    return Roles(left_out | ({stated: ID} if stated in table else {}), stated)


def patient_rank(column: pd.Series) -> int:
    """Say how surely an id is a patient's, by its name: 2 for patient_id, 1 for ID, else 0."""
    name = words_of(column.name)
    if not any(pattern.search(name) for pattern in (_PATIENT, _RECORD, _RECORD_OR_KIND)):
        return 0
    # A yes-or-no "patient" describes the patient, and so do five kinds of "donor".
    if (n_values := column.nunique()) <= min(4, len(column) / 2):
        return 0
    many = n_values > min(max(FEW_VALUES, len(column) / 6), len(column) / 2)
    return 2 if _PATIENT.search(name) else int(many or bool(_RECORD.search(name)))


def is_shared(name: Hashable) -> bool:
    """Say whether a column is named for what many patients share, such as a site."""
    return bool(_SHARED.search(words_of(name)))


def counts_rows(column: pd.Series) -> bool:
    """Say whether a column counts the rows, one by one."""
    if len(column) < FEW_VALUES or not str(column.iloc[0]).removesuffix(".0").isdigit():
        return False
    return bool((np.diff(pd.to_numeric(column.astype(object), errors="coerce")) == 1).all())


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
    named = np.array(
        [bool(_PATIENT.search(w) or _RECORD.search(w)) for w in map(words_of, table)], bool
    )
    return table.loc[:, ~floats | named]


def _role(column: pd.Series, find_ids: bool) -> str | None:
    name, distinct = words_of(column.name), column.dropna().unique()
    n_values, n_rows = len(distinct), len(column)
    named = _OTHER.search(name) and not is_shared(name) and n_values > min(FEW_VALUES, n_rows / 2)
    if find_ids and (named or patient_rank(column)):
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
