"""Describe a cohort by outcome, without giving any one patient away."""

from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..clinical.cohort._censoring import kaplan_meier
from ..clinical.cohort._cohort import Cohort
from ..clinical.cohort._folds import patients_per_class
from ..clinical.cohort._patients import first_rows
from ..clinical.models._equation import FEWEST_PATIENTS, refuse_rare_classes


class Characteristic(NamedTuple):
    """A feature's rows in the table of patients."""

    name: Hashable
    rows: list[tuple[str, list[str]]]
    """What is counted, and a cell for each outcome. There are none if they would tell too much."""
    missing: list[str]
    """The same cells for the gaps, or none if there are no gaps."""


class Patients:
    """Each patient's first row, and whether any of their rows had the event."""

    def __init__(self, cohort: Cohort) -> None:
        first, sizes = (
            first_rows(cohort.patients),
            patients_per_class(cohort.codes, cohort.patients),
        )
        refuse_rare_classes(cohort.classes[sizes < FEWEST_PATIENTS].tolist())
        self.frame, self.n_rows = cohort.features.iloc[first], len(cohort.y)
        self.events = np.bincount(cohort.patients, cohort.events) > 0
        self.known = np.bincount(cohort.patients, cohort.weights) > 0
        others = self.known & ~self.events
        self.sides = {"With the event": self.events, "Without": others}
        if len(cohort.classes) > 2:
            codes = np.where(self.events, cohort.codes[cohort.events][0], cohort.codes[first])
            self.sides = {str(label): codes == code for code, label in enumerate(cohort.classes)}
        if not self.known.all():
            self.sides["Lost before the horizon"] = ~self.known
        self.median_follow_up = None
        if cohort.follow_up is not None:
            times, followed = kaplan_meier(cohort.follow_up.times, ~cohort.follow_up.events)
            self.median_follow_up = next(
                iter(times[:-FEWEST_PATIENTS][followed[:-FEWEST_PATIENTS] <= 0.5]), None
            )

    def describe(self, columns: Collection[Hashable]) -> list[Characteristic]:
        """Summarise these columns for each outcome."""
        described = []
        for name, column in self.frame.loc[:, self.frame.columns.isin(columns)].items():
            sides = [column[side] for side in self.sides.values()]
            if _is_coded(column):
                groups = _categories(column)
                # Of two values, one says it all. A single group would only say that few differ.
                groups = groups[1:] if len(groups) == 1 or column.nunique() == 2 else groups
                rows = [
                    (label, [_count(side.dropna().isin(values)) for side in sides])
                    for label, values in groups
                ]
            else:
                rows = [("", [_quartiles(side.dropna(), column) for side in sides])]
            missing = [_count(side.isna()) for side in sides] if column.isna().any() else []
            if 0 < column.isna().sum() < FEWEST_PATIENTS:
                missing = [f"under {FEWEST_PATIENTS} in all", *[""] * (len(sides) - 1)]
            described.append(Characteristic(name, rows, missing))
        return described


def subgroups_of(cohort: Cohort, name: Hashable) -> Iterator[tuple[str, NDArray]]:
    """Yield a feature's categories or halves, if they have enough patients of either outcome."""
    column = cohort.features[name]
    if _is_coded(column):
        groups = {label: column.isin(values) for label, values in _categories(column)}
    else:
        median = column.median()
        groups = {f"up to {median:.4g}": column <= median, f"over {median:.4g}": column > median}
    for label, flags in groups.items():
        rows = flags.to_numpy(bool, na_value=False)
        sides = (
            cohort.patients[rows & (cohort.weights > 0) & (cohort.events == e)] for e in (0, 1)
        )
        if min(len(set(side)) for side in sides) >= FEWEST_PATIENTS:
            yield label, rows


def number(value: float, digits: int = 3) -> str:
    """Write this many significant digits, with no exponent."""
    return np.format_float_positional(value, digits, fractional=False, trim="-").replace("-", "−")


def _is_coded(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) or column.nunique() <= 4


def _categories(column: pd.Series) -> list[tuple[str, list[object]]]:
    """Pool the rare values, with the next rarest if they could be found by subtraction."""
    counts = column.value_counts().loc[lambda counts: counts > 0].sort_values(kind="stable")
    n_rare = int((counts < FEWEST_PATIENTS).sum())
    n_rare += 0 < counts.iloc[:n_rare].sum() < FEWEST_PATIENTS
    common = counts.index[n_rare:].sort_values()
    rows = [(f"{value:g}" if isinstance(value, float) else str(value), [value]) for value in common]
    return [*rows, ("other values", list(counts.index[:n_rare]))] if n_rare else rows


def _count(flags: pd.Series) -> str:
    return f"{flags.sum():,} ({flags.mean():.0%})" if len(flags) >= FEWEST_PATIENTS else "too few"


def _quartiles(values: pd.Series, column: pd.Series) -> str:
    """Write the median and the quartiles, as far as enough patients lie at or beyond them."""
    if len(values) <= 2 * (FEWEST_PATIENTS - 1):
        return "too few"
    # Two digits of the spread, so that years keep all of theirs.
    spread = np.ptp(column.astype(float).quantile([0.25, 0.75]).to_numpy()) or column.std()
    decimals = 1 - int(np.floor(np.log10(spread)))
    quartiles = values.astype(float).quantile([0.25, 0.5, 0.75]).round(decimals) + 0.0
    lower, median, upper = (number(value, 12) for value in quartiles)
    if len(values) <= 4 * (FEWEST_PATIENTS - 1):
        return median
    return f"{median} ({lower}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{upper})"
