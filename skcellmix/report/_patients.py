"""Describe a cohort by outcome, without giving any one patient away."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..clinical.cohort._cohort import Cohort
from ..clinical.cohort._columns import typed

# No value is quoted that fewer patients than this stand behind.
FEWEST_PATIENTS = 5


class Characteristic(NamedTuple):
    """A feature's rows in the table of patients."""

    name: Hashable
    rows: list[tuple[str, list[str]]]
    """What is counted, and a cell for those with the event and one for the others."""
    missing: list[str]
    """The same two cells for the gaps, or none if there are no gaps."""


def first_rows(cohort: Cohort) -> tuple[pd.DataFrame, NDArray]:
    """Return each patient's first row, and whether it had the event."""
    first = np.unique(cohort.patients, return_index=True)[1]
    return typed(cohort.table.frame()).iloc[first], cohort.codes[first] == cohort.event


def describe(
    frame: pd.DataFrame, events: NDArray, columns: Iterable[Hashable]
) -> list[Characteristic]:
    """Summarise these columns among the patients with the event, and among the others."""
    described = []
    for name in columns:
        sides = frame[name][events], frame[name][~events]
        if isinstance(frame[name].dtype, pd.CategoricalDtype) or frame[name].nunique() <= 4:
            rows = [
                (label, [_count(side.dropna().isin(values)) for side in sides])
                for label, values in _categories(frame[name])
            ]
        else:
            rows = [("", [_quartiles(side.dropna()) for side in sides])]
        missing = [_count(side.isna()) for side in sides] if frame[name].isna().any() else []
        described.append(Characteristic(name, rows, missing))
    return described


def number(value: float) -> str:
    """Write three significant digits, with no exponent."""
    return np.format_float_positional(value, 3, fractional=False, trim="-").replace("-", "−")


def _categories(column: pd.Series) -> list[tuple[str, list[object]]]:
    counts = column.value_counts().sort_index()
    common, rare = counts.index[counts >= FEWEST_PATIENTS], counts.index[counts < FEWEST_PATIENTS]
    rows = [(f"{value:g}" if isinstance(value, float) else str(value), [value]) for value in common]
    if len(rare):
        return [*rows, ("rare values", list(rare))]
    # Of two categories, one says it all.
    return rows[1:] if len(rows) == 2 else rows


def _count(flags: pd.Series) -> str:
    return f"{flags.sum():,} ({flags.mean():.0%})" if len(flags) else "0"


def _quartiles(values: pd.Series) -> str:
    if len(values) < FEWEST_PATIENTS:
        return "too few"
    lower, median, upper = map(number, values.astype(float).quantile([0.25, 0.5, 0.75]))
    return f"{median} ({lower}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{upper})"
