"""A cohort made safe to split: its features, its outcome, and whose each row is."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..._core._alignment import align_labels
from ..._core._errors import InputError, RemarkWarning, listing, warn
from ..._core._gaps import Missing, ask_about_codes, blank_codes, is_asked
from ..._core._parameters import find_name
from ..._core._roles import DROPPED, TIME, Roles, find_roles
from ..._core._tables import Table, TableLike, as_table, made_unique
from . import _questions
from ._censoring import FollowUp, censoring_weights
from ._checks import encode_outcome, find_event
from ._columns import is_numeric, typed
from ._outcome import read_follow_up, read_outcome
from ._patients import first_rows, id_key, index_levels, patient_id, repeats, stated_id

# "auto", None, the name of a column, or a time for each row.
Time: TypeAlias = Any


@dataclass(frozen=True)
class Cohort:
    """What :func:`prepare_cohort` makes of a table."""

    given: Table
    """The features as they came, for the user's own estimator."""
    y: NDArray
    """The outcome; with follow-up, as far as it had been seen by the horizon."""
    classes: NDArray
    event: int
    """The position of the event among the classes."""
    patients: NDArray
    """For each row its patient's number, from 0."""
    names: NDArray
    """For each row its patient's name."""
    follow_up: FollowUp | None
    roles: Roles
    remarks: list[str]
    """Which rows were joined, and why. These name columns, and never a patient."""

    @cached_property
    def table(self) -> Table:
        """The features, each of which is numeric or categorical, with its gaps."""
        frame = self.given.frame()
        return self.given if is_numeric(frame).all() else replace(self.given, values=typed(frame))

    @property
    def event_label(self) -> object:
        """The class that is the event."""
        return self.classes.tolist()[self.event]

    @property
    def time_name(self) -> Hashable:
        """The column of follow-up times, if it was one."""
        return next((name for name, why in self.roles.left_out.items() if why == TIME), "time")

    @property
    def codes(self) -> NDArray:
        """The position of each row's outcome among the classes."""
        return np.searchsorted(self.classes, self.y)

    @property
    def events(self) -> NDArray:
        """Whether each row has the event."""
        return self.codes == self.event

    @property
    def groups(self) -> NDArray | None:
        """The patients, or None if each has one row."""
        return self.patients if repeats(self.patients) else None

    @property
    def weights(self) -> NDArray:
        """How much each row counts: 1, or with follow-up its censoring weight."""
        if self.follow_up is None:
            return np.ones(len(self.y))
        return censoring_weights(*self.follow_up)


def prepare_cohort(
    X: TableLike,
    y: ArrayLike,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    id_column: str | None = "auto",
    *,
    time: Time = "auto",
    horizon: float | None = None,
    missing: Missing = "auto",
    features: Collection[Hashable] = (),
    drop: Collection[Hashable] = (),
) -> Cohort:
    """Decide the role of each column and the patient of each row, or ask.

    The columns in `features` are features whatever they look like. Those in `drop` are none,
    but may still say who the patient is.
    """
    table = as_table(X)
    frame = table.frame().set_axis(made_unique(table.columns), axis=1).infer_objects()
    outcome = read_outcome(y, table)
    classes, codes = encode_outcome(outcome)
    event = find_event(classes, pos_label)

    found = find_roles(frame, id_column) if table.has_column_names else Roles({})
    left_out = {name: why for name, why in found.left_out.items() if name not in features}
    left_out |= dict.fromkeys(drop, DROPPED)
    if isinstance(time, str) and not is_asked(time):
        time = frame[find_name(time, frame, "column", "time")]
        left_out[time.name] = TIME
    follow_up = None
    if time is not None and not is_asked(time):
        follow_up = read_follow_up(time, horizon, table, classes, codes == event)
        outcome = np.where(follow_up.times <= follow_up.horizon, outcome, classes[1 - event])
        numbers = frame.loc[:, is_numeric(frame)]
        same = (numbers.to_numpy(float, na_value=np.nan) == follow_up.times[:, None]).all(axis=0)
        left_out |= dict.fromkeys(numbers.columns[same], TIME)
    elif horizon is not None:
        raise InputError("A horizon needs each patient's follow-up time. Name its column.", "time")
    roles = found._replace(left_out=left_out)
    kept = blank_codes(frame.drop(columns=list(left_out)), missing)

    ids = [frame[name] for name in found.ids]
    if groups is not None:
        who = pd.Series(align_labels(groups, table, "groups"))
    elif roles.stated is not None:
        _questions.check_blank_ids(who := stated_id(frame, roles))
    else:
        who = patient_id(ids, frame.index)
    is_stated = groups is not None or roles.stated is not None
    patients = np.arange(len(codes)) if who is None else id_key(who)
    copies = None if repeats(patients) else _questions.find_copies(kept, codes)
    if table.has_column_names:
        doubted = typed(kept.drop(columns=list(features), errors="ignore"))
        if time is not None:
            _questions.ask_about_follow_up(doubted)
        if is_asked(missing):
            ask_about_codes(pd.concat([doubted, kept.drop(columns=doubted.columns)], axis=1))
        if id_column is not None:
            _questions.ask_about_serials(doubted, by_order=who is None)
        if id_column is not None and not is_stated and copies is None:
            dropped = frame[[name for name in drop if name not in found.left_out]]
            _questions.ask_about_patients(who, ids, doubted, dropped, codes)
    roles.announce(frame.columns)

    remarks = _remarks(who, patients, copies, is_stated)
    patients = patients if is_stated or copies is None else copies
    names = _names([*([] if who is None else [who]), *index_levels(frame.index), *ids], patients)
    if table.has_column_names or not kept.equals(frame):
        table = replace(table, values=kept, columns=kept.columns)
    return Cohort(table, outcome, classes, event, patients, names, follow_up, roles, remarks)


def _remarks(
    who: pd.Series | None, patients: NDArray, copies: NDArray | None, is_stated: bool
) -> list[str]:
    """Say which rows count as one patient, and warn unless the user said so."""
    if copies is not None:
        remark = f"Of {len(copies):,} rows, {len(copies) - copies.max() - 1:,} copy another"
        if is_stated:
            remark += " under an id of their own, which flatters the scores."
        else:
            remark += ". Each counts as one patient with its original, but copies distort risks."
        warn(RemarkWarning(f"{remark} Remove them if you can."))
        return [remark]
    if who is None or not repeats(patients):
        return []
    source = "an id" if who.name is None else f"a value of {listing([who.name])}"
    remark = f"Rows that share {source} count as one patient, and are never split up."
    if not is_stated:
        warn(RemarkWarning(remark, "id_column"))
    return [remark]


def _names(candidates: list[pd.Series], patients: NDArray) -> NDArray:
    """Name the patients by the first column that tells them apart, or by their first row."""
    first = first_rows(patients)
    for column in candidates:
        names = column.iloc[first]
        if names.is_unique and names.notna().all():
            return names.to_numpy()[patients]
    return first[patients]
