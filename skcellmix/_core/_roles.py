"""The columns of a cohort that are plainly no features: ids, dates and free text.

Nothing here looks at the outcome, or acts on a suspicion. What is in doubt stays a feature,
until ``clinical.cohort`` asks about it.
"""

import re
from collections.abc import Hashable
from functools import lru_cache

import numpy as np
import pandas as pd

from ._spelling import cell_text, is_number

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
