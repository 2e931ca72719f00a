"""Recognise the columns that identify patients or date them, and are no features."""

import re
from typing import Any

import numpy as np
import pandas as pd

_ID_NAME = re.compile(
    r"(?:^|[\W_])(?:id|mrn|identifier)$|^id[\W_]|^unnamed: 0$"
    r"|^(?:patient|subject|participant|case|record|sample|study|pat|p)[\W_]*"
    r"(?:id|no|nr|number|code|name)\.?$|^(?:patient|subject|participant|name)$",
    re.IGNORECASE,
)
_DATE = re.compile(r"\d{1,4}[-/. ](?:\d\d?|[A-Za-z]{3})[-/. ]\d{2,4}(?!\d)")


def holds_dates(column: pd.Series) -> bool:
    """Say whether a column has dates, as such or as text, and nothing else."""
    values = column.dropna()
    return column.dtype.kind in "mM" or (
        len(values) > 0 and all(map(_DATE.match, map(str, values)))
    )


def id_columns(table: pd.DataFrame) -> list[Any]:
    """Return the columns that are named like ids, count the rows, or never repeat."""
    return [name for name, column in table.items() if _is_id(str(name), column)]


def _is_id(name: str, column: pd.Series) -> bool:
    # A "site id" or a yes-or-no "patient" has few values, and describes the patient.
    if _ID_NAME.search(name) and column.nunique() > min(10, len(column) / 2):
        return True
    if len(column) < 10 or column.nunique() < len(column):
        return False
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    if numbers.notna().all():
        return bool(np.all(np.diff(np.sort(numbers)) == 1))
    return bool(column.astype(str).str.contains(r"[^\W\deE]").mean() > 0.5)
