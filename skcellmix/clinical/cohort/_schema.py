"""What is known of a cohort's table, and the one way to apply that to new patients."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._columns import Codes, is_coded
from ..._core._errors import InputError, holding_warnings, listing, warn, warn_of_loss
from ..._core._parameters import find_name
from ..._core._spelling import as_text, category_key, cell_text, split_numbers, to_numbers
from ..._core._tables import TableLike, as_table, made_unique
from ._scaling import REACH, usual_ranges

# What a feature is. Any other role says why a column is none.
NUMBER, CATEGORY, RAW = "holds numbers", "holds categories", "is read by the model itself"
TIME, DROPPED = "is the follow-up time", "was dropped on request"

# A value is far if it lies this many SDs from the typical one.
FAR = 6.0

_are_new = ContextVar("are_new", default=True)
_TRUTHS = {"false": "0", "true": "1"}


class Column(NamedTuple):
    """What is known of one column."""

    name: Hashable
    role: str = NUMBER
    missing: tuple[str, ...] = ()
    """The codes that stand for a gap."""
    levels: tuple[str, ...] = ()
    """The categories."""
    decimal: str = "."
    typical: float = np.nan
    limits: tuple[float, ...] | None = None
    """`REACH` SDs either side of the typical value. A column of two values has none."""
    log: bool = False
    """Whether the SDs are those of the logarithm."""
    bounds: tuple[float, ...] | None = None
    """For a column of codes, the numbers that can still be one."""
    optional: bool = False
    """Whether half of the patients or more lack a value, so that a new one may well."""

    def read(self, cells: pd.Series) -> tuple[Any, list[str]]:
        """Return numbers or categories with their gaps, and the cells that are neither."""
        cells = cells.mask(is_coded(cells, self.missing)) if self.missing else cells
        if self.role == CATEGORY:
            codes, unseen = category_codes(cells, self.levels)
            return pd.Categorical.from_codes(codes, list(self.levels)), unseen
        if self.role == RAW or cells.dtype.kind in "biuf":
            return cells, []
        text = as_text(cells).map(lambda cell: _TRUTHS.get(cell.lower(), cell), na_action="ignore")
        _, numbers, words = best_reading(text, self.decimal)
        # Among the grades 1, 2 and 3, a "3a" is a new category. A "<5" is not.
        if not all(word[0].isdigit() and word[1:].isalpha() for word in words):
            raise InputError(
                f"Column {self.name!r} held numbers in training, but now has "
                f"{listing(words.unique(), 3)}. Make those numbers, or leave them blank."
            )
        return numbers, words.unique().tolist()


@dataclass(frozen=True)
class Schema:
    """What was decided about a table of patients, which a fitted model keeps.

    Attributes
    ----------
    columns : tuple
        For each column its ``name``, its ``role``, its ``missing`` codes, and its ``levels``
        or its usual range.
    id_columns : tuple
        The columns that were stated to say whose each row is.
    outcome, event, horizon : optional
        The outcome's name, the class that is the event, and the time by which risks hold.
    unit : str, optional
        That of the horizon, where the time's name gives it.
    competing, censored : tuple
        With follow-up, the outcomes that rule the event out, and those that only end follow-up.
    """

    columns: tuple[Column, ...]
    id_columns: tuple[Hashable, ...] = ()
    outcome: str | None = None
    event: Any = None
    horizon: float | None = None
    unit: str | None = None
    competing: tuple[Any, ...] = ()
    censored: tuple[Any, ...] = ()

    @property
    def features(self) -> list[Column]:
        """The columns that a model learns from."""
        return [column for column in self.columns if column.role in (NUMBER, CATEGORY, RAW)]

    @property
    def feature_names(self) -> list[Hashable]:
        """The names of the `features`."""
        return [column.name for column in self.features]

    @property
    def left_out(self) -> dict[Hashable, str]:
        """Why each of the others is no feature."""
        return {c.name: c.role for c in self.columns if c.role not in (NUMBER, CATEGORY, RAW)}

    @property
    def time(self) -> Hashable:
        """The column of follow-up times, or None."""
        return next((column.name for column in self.columns if column.role == TIME), None)

    def duration(self, time: float | None = None) -> str:
        """Write a time, or else the horizon, with its unit if that is known."""
        time = self.horizon if time is None else time
        unit = self.unit or ""
        return f"{time:,g} {unit.removesuffix('s') if time == 1 else unit}".strip()

    def learn(self, features: pd.DataFrame, weights: NDArray, fewest: int = 0) -> Self:
        """Add the categories and the usual ranges of these patients, as `read` gives them.

        With `fewest`, a category or a column is left out unless so many patients stand behind it.
        """
        numeric = [column.name for column in self.features if column.role == NUMBER]
        ranges = usual_ranges(_numbers(features[numeric]), weights, fewest)
        learned: dict[Hashable, Any] = dict(zip(numeric, ranges, strict=True))
        recorded = np.average(features.notna().to_numpy(), axis=0, weights=weights)
        for column, share in zip(self.features, recorded.tolist(), strict=True):
            facts = learned.get(column.name, {}) | {"optional": share <= 0.5}
            if column.role == CATEGORY:
                codes = features[column.name].cat.codes.to_numpy(int)
                sizes = np.bincount(codes + 1, weights, len(column.levels) + 1)[1:]
                common = np.flatnonzero((sizes > 0) & (sizes >= fewest - 1e-9))
                facts["levels"] = tuple(column.levels[i] for i in common)
                facts["n_differing"] = sizes[common].sum() - sizes.max(initial=0)
            if facts.pop("n_differing", np.inf) < fewest - 1e-9:
                facts = {"role": f"differs in fewer than {fewest} patients", "levels": ()}
            learned[column.name] = column._replace(**facts)
        return replace(self, columns=tuple(learned.get(c.name, c) for c in self.columns))

    def read(self, X: TableLike) -> pd.DataFrame:
        """Return the features, as numbers or categories. What cannot be read is a gap.

        They are found by name, and may come in any order and among other columns.
        """
        frame, features, names = as_frame(X), self.features, self.feature_names
        frame = frame[find_columns(names, frame.columns)].set_axis(names, axis=1)
        # Most columns are plain numbers, and there may be thousands.
        plain = is_numeric(frame) & np.array([c.role != CATEGORY for c in features], dtype=bool)
        codes = to_numbers([*{code.replace(",", ".") for c in features for code in c.missing}])
        plain[plain] = ~np.isin(_numbers(frame.loc[:, plain]), codes).any(axis=0)
        for position in np.flatnonzero(~plain):
            cells, unseen = features[position].read(frame.iloc[:, position])
            frame.isetitem(position, cells)
            _warn_of_unseen(names[position], unseen)

        numeric = [column for column in features if column.role == NUMBER]
        values = _numbers(frame[[column.name for column in numeric]])
        if infinite := _names(numeric, np.isinf(values).any(axis=0)):
            raise InputError(f"Column {listing(infinite)} has infinite values. Make them missing.")
        low, high = _ends([column.bounds for column in numeric])
        strange = (values < low) | (values > high)
        for i in np.flatnonzero(strange.any(axis=0)):
            _check_coding(numeric[i], values[:, i], strange[:, i])
            frame[numeric[i].name] = np.where(strange[:, i], np.nan, values[:, i])
        return frame

    def apply(self, X: TableLike) -> pd.DataFrame:
        """Do as `read` for new patients, and say where they do not fit."""
        if not _are_new.get():
            with holding_warnings():
                return self.read(X)
        frame = self.read(X)
        usual = frame[[column.name for column in self.features if not column.optional]]
        names, blank = usual.columns, usual.isna().to_numpy().all(axis=0)
        if blank.sum() >= max(len(names) / 2, 2):
            raise InputError(
                f"No new patient has a value in column {listing(names[blank], 10)}, which are "
                f"{blank.sum()} of the model's {len(names)} features. Fill them in, or make the "
                "model again without them."
            )
        # Among a few patients, a column may be blank by chance.
        if blank.any() and len(frame) >= 10:
            text = f"Column {listing(names[blank])} is blank for all, so all get its typical value."
            warn_of_loss(text)
        if len(lacking := frame.index[~self.has_enough(frame)]):
            text = f"Patient {listing(lacking)} lacks most features, so any risk would be a guess."
            warn_of_loss(text)
        _warn_of_far_values([column for column in self.features if column.role == NUMBER], frame)
        return frame

    def blank_codes(self, X: TableLike) -> TableLike:
        """Return a table as it is, but for gaps in place of the codes."""
        frame = as_frame(X)
        codes = Codes({c.name: c.missing for c in self.features if c.name in frame}, frame.columns)
        return codes.blank(frame) if as_table(X).has_column_names else codes.blank(frame).to_numpy()

    def has_enough(self, features: pd.DataFrame) -> NDArray:
        """Flag the patients who have at least half of the features that most patients have."""
        gaps = features[[c.name for c in self.features if not c.optional]].isna().to_numpy()
        return gaps.sum(axis=1) <= gaps.shape[1] / 2


@contextmanager
def as_known_patients() -> Iterator[None]:
    """Skip the checks of new patients. A fold's, or an inner fold's, were checked as a cohort."""
    token = _are_new.set(False)
    try:
        yield
    finally:
        _are_new.reset(token)


def as_frame(X: TableLike) -> pd.DataFrame:
    """Return any table of patients as a DataFrame whose columns have distinct names."""
    table = as_table(X)
    return table.frame().set_axis(made_unique(table.columns), axis=1).infer_objects()


def is_numeric(frame: pd.DataFrame) -> NDArray:
    """Flag the columns whose type is a number or a boolean."""
    return np.array([dtype.kind in "biuf" for dtype in frame.dtypes], dtype=bool)


def find_columns(names: Sequence[Hashable], columns: pd.Index) -> list[Hashable]:
    """Return the `columns` that a model's features are, forgiving spaces and letter case."""
    if absent := [name for name in names if not has_column(name, columns)]:
        raise InputError(
            f"The new patients have no column {listing(absent, 10)}, which the model needs. Add "
            "it, blank where it is unknown, or make the model without it."
        )
    return [name if name in columns else find_name(name, columns, "column") for name in names]


def has_column(name: Hashable, columns: pd.Index) -> bool:
    """Say whether a name is among the columns, in any letter case."""
    folded = (str(column).strip().casefold() for column in columns)
    return name is not None and (name in columns or str(name).strip().casefold() in folded)


def best_reading(text: pd.Series, mark: str = ".") -> tuple[str, pd.Series, pd.Series]:
    """Return the decimal mark that leaves fewest words, and the numbers and words that it gives."""
    marks = mark, "," if mark == "." else "."
    return min(((m, *split_numbers(text, m)) for m in marks), key=lambda reading: len(reading[2]))


def category_codes(column: pd.Series, levels: Sequence[str]) -> tuple[NDArray, list[str]]:
    """Return each cell's position among `levels` or −1, and the cells that are new.

    Another spelling counts where it can mean only one of them.
    """
    codes, cells = pd.factorize(column)
    exact, keys = {c: i for i, c in enumerate(levels)}, list(map(_key, levels))
    near = {key: i for i, key in enumerate(keys) if keys.count(key) == 1}
    text = list(map(cell_text, cells))
    found = [exact.get(cell, near.get(_key(cell), -1)) if cell else -1 for cell in text]
    unseen = [cell for cell, code in zip(text, found, strict=True) if cell and code < 0]
    return np.array([*found, -1])[codes], unseen


def indicators(cells: pd.Series) -> NDArray:
    """Return a column of 0 and 1 for each category, with NaN for the gaps."""
    codes = cells.cat.codes.to_numpy()[:, None]
    return np.where(codes < 0, np.nan, codes == np.arange(len(cells.cat.categories)))


def _key(cell: str) -> str:
    return _TRUTHS.get(key := category_key(cell), key)


def _numbers(frame: pd.DataFrame) -> NDArray:
    return frame.to_numpy(float, na_value=np.nan)


def _names(columns: list[Column], flags: NDArray) -> list[Hashable]:
    return [columns[i].name for i in np.flatnonzero(flags)]


def _ends(pairs: list[tuple[float, ...] | None]) -> NDArray:
    return np.reshape([pair or (np.nan, np.nan) for pair in pairs], (-1, 2)).T


def _warn_of_unseen(name: Hashable, cells: Sequence[object]) -> None:
    if cells:
        text = f"Column {name!r} has {listing(cells)}, which few or none of the cohort had, so it"
        warn_of_loss(f"{text} counts as missing. Check its spelling and its coding.")


def _check_coding(column: Column, values: NDArray, strange: NDArray) -> None:
    """Name codes that the cohort never had. Where 0 and 1 became 1 and 2, no 1 can be trusted."""
    unseen, known = np.unique(values[strange]), np.unique(values[~strange & ~np.isnan(values)])
    codes = [int(code) if code % 1 == 0 else code for code in unseen.tolist()]
    if not column.limits and len(known) == 1 and min(strange.sum(), np.sum(values == known)) >= 3:
        low, high = column.bounds or ()
        raise InputError(
            f"Column {column.name!r} was coded {low:g} and {high:g} in the cohort, but now has "
            f"{known[0]:g} and {listing(codes)}. Code it as the cohort did."
        )
    _warn_of_unseen(column.name, codes)


def _warn_of_far_values(columns: list[Column], frame: pd.DataFrame) -> None:
    """Name the values that lie far out, and the columns in which many lie beyond the limits."""
    values = _numbers(frame[[c.name for c in columns]]).copy()
    low, high = _ends([c.limits for c in columns])
    typical = np.array([c.typical for c in columns])
    values[:, ~np.isnan(_ends([c.bounds for c in columns])[0])] = np.nan
    log = np.array([c.log for c in columns], dtype=bool)
    # Unless it is logged, an amount can shrink tenfold and yet lie within a few SDs.
    far = (values > 0) & (values < low / 2) & ~log
    # Where a column had one value or two, a new one is measured against their size.
    high = np.where(np.isnan(high), typical + np.maximum(np.abs(typical), 1), high)
    scaled = np.vstack([typical, high, values])
    scaled[:, log] = np.log(np.where(scaled[:, log] > 0, scaled[:, log], np.nan))
    distances = REACH * np.abs(scaled[2:] - scaled[0]) / (scaled[1] - scaled[0])
    # A skewed column has so wide a range that other units fit inside it.
    out = distances > REACH - 0.5
    far |= (distances > FAR) | out & (out.sum(0) >= np.maximum(np.sum(distances >= 0, 0) / 5, 5))
    if names := _names(columns, far.any(axis=0)):
        warn(
            f"Column {listing(names)} lies far outside its usual range in row "
            f"{listing(frame.index[far.any(axis=1)])}. Check its units and its coding."
        )
