"""Recognise the columns that identify patients or date them, and are no features."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..._core._errors import DataLossWarning, InputError, listing, warn
from ..._core._parameters import find_name
from ..._core._spelling import as_text, is_number
from ._repeats import FEW_VALUES

IDS, DATES = "identifies patients or holds free text", "holds dates"
# Fewer values than this are sites or groups, and not patients.
FEWEST_IDS = 5

_PERSON = r"(?:patient|u?subj(?:ect)?|participant|person|donor|case|record|pat|pt|p)"
_NUMBER = r"(?:id|no|nr|num|number|code|name|barcode)"
_PATIENT_NAME = re.compile(rf"(?:^| )(?:{_PERSON} ?{_NUMBER}|mrn)$|^(?!p$|pt$){_PERSON}$")
_ID_NAME = re.compile(
    rf"(?:^| )(?:id|identifier)$|^id |^(?:sample|study|specimen) ?{_NUMBER}$|^(?:name|unnamed 0)$"
)
# Many patients share one of these.
_SHARED_NAME = re.compile(r"\b(?:site|cent(?:re|er)|clinic|ward|visit|arm|batch) ?id$")
_DATE_NAME = re.compile(r"\b(?:date|dob|dt)\b")

_MONTH = (
    r"(?:jan|feb|fév|m[aä]r|a[pbv]r|ma[iy]|ju[nli]|aug|ago|aoû|se[pt]|o[ck]t|nov|d[eéi][cz]|ene)"
    r"[^\W\d]{0,6}\.?"
)
_DAY, _YEAR = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:1[89]|2[01])\d\d"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:{_YEAR}[-/. 年]+(?:{_DAY}|{_MONTH})"
    rf"(?:[-/. 月]+{_DAY})?|(?:{_DAY}[-/. ]+)?{_DAY}[-/. ]+{_YEAR}|{_DAY}[-/.]{_DAY}[-/.]\d\d"
    rf"|(?:{_DAY}(?:st|nd|rd|th)?[-/. ]*)?{_MONTH}[-/., ]*(?:{_DAY}[a-z]*[-/., ]+)?(?:{_YEAR}|\d\d)"
    r")(?:$|[T :,月日])",
    re.IGNORECASE,
)


def id_columns(table: pd.DataFrame) -> list[Hashable]:
    """Return the columns that are named like ids, number the rows, or hardly repeat."""
    return [name for name, column in _suspects(table).items() if _is_id(column)]


def names_patients(name: Hashable) -> bool:
    """Say whether a column's name says that it identifies people."""
    return bool(_PATIENT_NAME.search(_words(name)))


def named_id(table: pd.DataFrame, id_column: str | None) -> Hashable:
    """Return the column or the level of the index that the user named as the id, if any."""
    if id_column in ("auto", None):
        return None
    return find_name(id_column, [*table, *filter(None, table.index.names)], "column", "id_column")


def non_features(table: pd.DataFrame, id_column: str | None) -> dict[Hashable, str]:
    """Map each column of ids to `IDS`, and each of dates to `DATES`."""
    ids = [] if id_column is None else id_columns(table)
    if (named := named_id(table, id_column)) is not None and named in table:
        ids.append(named)
    dates = [name for name, column in _suspects(table).items() if holds_dates(column)]
    return dict.fromkeys(dates, DATES) | dict.fromkeys(ids, IDS)


def announce(left_out: dict[Hashable, str], table: pd.DataFrame, id_column: str | None) -> None:
    """Warn of the columns that are left out, but for one that the user named."""
    is_empty, named = len(left_out) == table.shape[1], named_id(table, id_column)
    left_out = {name: why for name, why in left_out.items() if name != named or is_empty}
    for reason in dict.fromkeys(left_out.values()):
        text = f"Column {listing(n for n, why in left_out.items() if why == reason)} {reason}"
        if is_empty:
            raise InputError(f"{text}, and no feature is left. Add some.")
        if reason == DATES:
            warn(DataLossWarning(f"{text} and is left out. A number of days can be used."))
        else:
            advice = "Name the id column, or none, to confirm or correct this."
            warn(DataLossWarning(f"{text}, so it is left out. {advice}", "id_column"))


def holds_dates(column: pd.Series) -> bool:
    """Say whether a column has dates: as such, as text, or as numbers of days."""
    if column.dtype.kind in "mM":
        return True
    if column.dtype.kind in "iuf":
        values = column.dropna()
        if values.empty or values.min() < 10_000:
            return False
        compact = values.astype(str).str.fullmatch(rf"{_YEAR}[01]\d[0-3]\d(?:\.0)?").all()
        return bool(compact or _DATE_NAME.search(_words(column.name)))
    cells = [cell for cell in _distinct(column) if re.search(r"\d", cell)]
    dates = sum(bool(_DATE.match(cell)) and not is_number(cell) for cell in cells)
    return dates > 0.8 * len(cells)


def _suspects(table: pd.DataFrame) -> pd.DataFrame:
    """Pass over fractional measurements at once, since there may be thousands."""
    floats = np.array([dtype.kind == "f" for dtype in table.dtypes], dtype=bool)
    values = table.loc[:, floats].to_numpy(float, na_value=np.nan)
    floats[floats] = np.any(values > np.floor(values), axis=0)
    return table.loc[:, ~floats | np.array([names_patients(n) for n in table], dtype=bool)]


def _is_id(column: pd.Series) -> bool:
    name, n_values, n_rows = _words(column.name), column.nunique(), len(column)
    # A yes-or-no "patient" has few values, and describes the patient.
    if _PATIENT_NAME.search(name) and n_values > min(FEWEST_IDS - 1, n_rows / 2):
        return True
    named = _ID_NAME.search(name) and not _SHARED_NAME.search(name)
    if named and n_values > min(FEW_VALUES, n_rows / 2):
        return True
    if n_values < FEW_VALUES or n_values <= n_rows / 2:
        return False
    cells = _distinct(column)
    if sum(map(is_number, cells[:20])) < len(cells[:20]) / 2:
        # Values such as "<5" and "120/80" are measurements still, and get their own error.
        worded = np.mean([not re.fullmatch(r"[<>≤≥]?[\d ./,]+%?", cell) for cell in cells])
        return bool(worded > 0.5 and n_values >= min(n_rows, 20) and not holds_dates(column))
    return n_values == n_rows and _counts_rows(pd.to_numeric(column.astype(object), "coerce"))


def _counts_rows(numbers: pd.Series) -> bool:
    """Say whether numbers that never repeat were handed out, and not measured."""
    if not (numbers % 1 == 0).all():
        return False
    span = numbers.max() - numbers.min() + 1
    # Measurements so crowded would have tied a dozen times.
    crowded = len(numbers) ** 2 / (2 * span) > 12
    rising = len(numbers) >= 20 and numbers.is_monotonic_increasing
    return bool(span == len(numbers) or crowded or rising)


def _distinct(column: pd.Series) -> list[str]:
    return as_text(column.drop_duplicates().head(200)).dropna().tolist()


def _words(name: Hashable) -> str:
    """Spell ``PatientID`` and ``patient_id`` as ``patient id``."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.sub(r"[\W_]+", " ", spaced).strip().lower()
