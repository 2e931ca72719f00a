"""A cohort made safe to split: its features, its outcome, and whose each row is."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from ..._core._alignment import align_labels
from ..._core._columns import ID, Codes, is_asked
from ..._core._errors import InputError, ask_all, gathering, listing, warn, warn_of_loss
from ..._core._parameters import check_flags
from ..._core._tables import Table, TableLike, as_table
from . import _follow_up, _outcome, _questions
from ._censoring import COMPETING, EVENT, LOST, FollowUp, censoring_weights
from ._decisions import Stated, decide, known_columns
from ._models import Handover
from ._patients import find_patients, repeats
from ._schema import Schema, as_frame, is_numeric


@dataclass(frozen=True)
class Cohort:
    """What :func:`prepare_cohort` makes of a table."""

    schema: Schema
    features: pd.DataFrame
    """As the schema reads them."""
    given: Table
    """What the user's model gets."""
    rows: NDArray
    """Each row's position in the user's table."""
    y: NDArray
    """The outcome; with follow-up, as far as it had been seen by the horizon."""
    classes: NDArray
    patients: NDArray
    """For each row its patient's number, from 0."""
    names: NDArray
    """For each row its patient's name."""
    remarks: list[str]
    """Which rows were joined or left out, and why. These name columns, and never a patient."""
    n_blank: int
    """The rows that were left out for want of an outcome."""
    follow_up: FollowUp | None = None
    losses: _follow_up.Losses | None = None

    @property
    def codes(self) -> NDArray:
        """The position of each row's outcome among the classes."""
        return np.searchsorted(self.classes, self.y)

    @property
    def events(self) -> NDArray:
        """Whether each row has the event."""
        return self.y == self.schema.event

    @property
    def groups(self) -> NDArray | None:
        """The patients, or None if each has one row."""
        return self.patients if repeats(self.patients) else None

    @property
    def shares(self) -> NDArray:
        """The share of a patient that each row is."""
        return 1 / np.bincount(self.patients)[self.patients]

    @cached_property
    def weights(self) -> NDArray:
        """How much each row counts: 1, or with follow-up its censoring weight."""
        return np.ones(len(self.y)) if self.follow_up is None else censoring_weights(self.follow_up)

    @property
    def scored(self) -> NDArray:
        """Whether a row counts in the scores, by itself or through those who stand in for it."""
        strata = self.follow_up.strata if self.follow_up else np.arange(len(self.y))
        return np.isin(strata, strata[self.weights > 0])

    def take(self, rows: NDArray, remark: str) -> Self:
        """Return these rows, with a remark on the others."""
        return replace(
            self,
            features=self.features.iloc[rows],
            given=self.given.take(rows),
            rows=self.rows[rows],
            y=self.y[rows],
            patients=pd.factorize(self.patients[rows])[0],
            names=self.names[rows],
            follow_up=self.follow_up and self.follow_up.take(rows),
            remarks=[*self.remarks, remark],
        )


def prepare_cohort(
    X: TableLike,
    y: ArrayLike,
    stated: Stated,
    model: BaseEstimator | None = None,
    settled: Schema | None = None,
    needs_horizon: bool = True,
) -> Cohort:
    """Decide the role of each column and the patient of each row, or ask all that is in doubt.

    `model` is the user's, which will be fitted. `settled` is the schema of one that has been.
    Unless it `needs_horizon`, follow-up may be taken whole, and is not prepared for scoring.
    """
    check_flags(drop_blank_outcomes=stated.drop_blank_outcomes)
    table, name = as_table(X), getattr(y, "name", None)
    frame, name = as_frame(table), name if isinstance(name, str) else None
    handover = Handover(model, frame.columns)
    stated = stated.spelt_as(frame)
    unit = _follow_up.unit_of([*stated.times, getattr(stated.time, "name", None)][0])
    stated, times = _find_times(stated, frame, table)
    stated = handover.stating(stated, frame)
    if not table.has_column_names:
        missing = None if is_asked(stated.missing) else stated.missing
        stated = replace(stated, keep=list(frame), missing=missing)
    gaps = Codes(stated.missing, [*known_columns(frame, settled), name or "y"])
    stated = replace(stated, missing={key: gaps[key] for key in gaps if key in frame or key == "*"})

    outcome, questions = _known_outcomes(y, table, gaps, name or "y", stated.drop_blank_outcomes)
    rows, labels = outcome.index.to_numpy(), outcome.to_numpy()
    classes, codes = _outcome.encode_outcome(labels)
    times, frame = None if times is None else times.iloc[rows], frame.iloc[rows]
    n_asked = len(questions)
    ends = _find_ends(classes, codes, name, stated, times is not None, questions)
    ended, follow_up = ends[codes] == EVENT, None
    # Until the event is known, its patients cannot be counted against the horizon.
    so_far, asks_horizon = stated, needs_horizon
    if len(questions) > n_asked and times is not None and stated.horizon is not None:
        so_far, asks_horizon = replace(stated, horizon=None), False
    with gathering(questions):
        follow_up = _read_follow_up(times, ends[codes], so_far, gaps, asks_horizon)

    decisions = decide(frame, stated, settled, is_raw=handover.is_foreign)
    groups = None if stated.groups is None else align_labels(stated.groups, table, "groups")[rows]
    whose = find_patients(frame, decisions, codes, replace(stated, groups=groups))
    doubted = decisions.features.drop(columns=[*stated.keep, *stated.categorical], errors="ignore")
    has_id = groups is not None or bool(stated.ids) or ID in decisions.found.values()
    questions += [*decisions.questions, *handover.ask(decisions), *whose.questions]
    questions += _questions.ask_about_follow_up(doubted, ended, times, stated)
    if times is not None:
        others = frame.drop(columns=stated.times)
        questions += _questions.ask_about_intervals(others, times, whose.patients, stated)
    if stated.id_column is not None:
        questions += _questions.ask_about_serials(doubted, stated, by_order=not has_id)
    if times is not None or len(classes) == 2:
        questions += _questions.ask_about_giveaways(doubted, ends[codes], stated)
    ask_all(questions)

    decisions.announce(stated)
    for remark, advice in whose.remarks.items():
        if advice:
            warn(f"{remark} {advice}", "id_column")
    facts = {"event": classes.tolist()[np.argmax(ends == EVENT)], "outcome": name, "unit": unit}
    schema = replace(decisions.schema, id_columns=tuple(stated.ids), **facts)
    given = _given(table.take(rows), frame, decisions.features, handover.given(decisions))
    who = whose.patients, whose.names, list(whose.remarks), table.shape[0] - len(rows)
    cohort = Cohort(schema, decisions.features, given, rows, labels, classes, *who)
    if follow_up is not None:
        cohort = _by_the_horizon(cohort, follow_up, ends)
    return _with_losses(cohort, settled is not None) if needs_horizon else cohort


def _find_ends(
    classes: NDArray,
    codes: NDArray,
    name: str | None,
    stated: Stated,
    is_followed: bool,
    questions: list[InputError],
) -> NDArray:
    """Return which class is the event, and which compete with it, or add to the `questions`."""
    # Until the user names the event, the other questions take the rarest class for it.
    event = int(np.bincount(codes).argmin())
    # With follow-up, the event is asked about together with the other outcomes.
    with gathering([] if is_followed else questions):
        event = _outcome.find_event(classes, stated.pos_label)
    if is_followed:
        with gathering(questions):
            return _follow_up.read_ends(classes, name or "", stated)
    return EVENT * (np.arange(len(classes)) == event)


def _read_follow_up(
    given: pd.Series | None, ends: NDArray, stated: Stated, gaps: Codes, needs_horizon: bool
) -> FollowUp | None:
    if given is not None:
        times = _follow_up.read_times(given.rename([*stated.times, "*"][0]), ends != LOST, gaps)
        if stated.horizon is None and not needs_horizon:
            return FollowUp.of(times, ends, np.inf)
        return FollowUp.of(times, ends, _follow_up.check_horizon(times, ends, stated.horizon))
    text = "needs each patient's follow-up time. Give `time=COLUMN`"
    if not needs_horizon:
        raise InputError(f"A hazard ratio {text}.")
    if stated.competing_outcomes or stated.horizon is not None:
        what = "A competing event" if stated.competing_outcomes else "A horizon"
        raise InputError(f"{what} {text}, or leave it out.")
    return None


def _by_the_horizon(cohort: Cohort, follow_up: FollowUp, ends: NDArray) -> Cohort:
    """Make two classes, the event by the horizon and all else, given what each outcome `ends`."""
    competing, censored = (tuple(cohort.classes[ends == end].tolist()) for end in (COMPETING, LOST))
    schema = replace(
        cohort.schema, horizon=follow_up.horizon, competing=competing, censored=censored
    )
    others = [*censored, *competing]
    other = " or ".join(others) if isinstance(schema.event, str) else others[0]
    y = np.array([other, schema.event], dtype=cohort.y.dtype)[1 * follow_up.events]
    return replace(cohort, schema=schema, y=y, classes=np.unique(y), follow_up=follow_up)


def _with_losses(cohort: Cohort, is_fixed: bool) -> Cohort:
    """Find how loss to follow-up differs, and warn of any patients who cannot be scored."""
    if cohort.follow_up is None:
        return cohort
    losses = _follow_up.Losses.find(cohort.features, cohort.follow_up, cohort.shares)
    if losses.short:
        warn_of_loss(losses.check(cohort.schema.duration(), is_fixed), "horizon")
    return replace(cohort, follow_up=losses.follow_up, losses=losses)


def _known_outcomes(
    y: ArrayLike, table: Table, gaps: Codes, name: str, drop_blank: bool
) -> tuple[pd.Series, list[InputError]]:
    """Return the outcomes under their rows' positions, and the question about any blank ones."""
    outcome = _outcome.read_outcome(y, table, gaps.texts(name)).rename(name)
    leave_out = "`drop_blank_outcomes=True`, which leaves those rows out"
    coded = gaps.ask_about_numbers(outcome.to_frame(), "The outcome", f" and {leave_out}")
    blank, questions = table.rows.delete(outcome.index), coded
    if len(blank):
        text = f"The outcome is missing for row {listing(blank)}"
        if drop_blank:
            warn_of_loss(f"{text}, so those {len(blank):,} are left out.")
        else:
            questions = [*coded, InputError(f"{text}. Fill it in, or give {leave_out}.")]
    # Until its classes are settled, nothing else can be asked.
    ask_all(questions if coded or outcome.nunique() < 2 else [])
    return outcome, questions


def _find_times(
    stated: Stated, frame: pd.DataFrame, table: Table
) -> tuple[Stated, pd.Series | None]:
    """Return the times, and leave out the columns that hold them, even if they came apart."""
    if stated.time is None or is_asked(stated.time):
        return stated, None
    is_named = isinstance(stated.time, str)
    given = frame[stated.time] if is_named else stated.time
    times = pd.Series(align_labels(given, table, "The follow-up time", complete=False), frame.index)
    numbers = frame.loc[:, is_numeric(frame)]
    values = pd.to_numeric(times.astype(object), errors="coerce").to_numpy(float)[:, None]
    same = numbers.columns[(numbers.to_numpy(float, na_value=np.nan) == values).all(axis=0)]
    names = [*dict.fromkeys([*[stated.time] * is_named, *same])] or [stated.time]
    return replace(stated, time=names[0], drop=[*stated.drop, *names[1:]]), times


def _given(
    table: Table, frame: pd.DataFrame, features: pd.DataFrame, names: list[Hashable]
) -> Table:
    """Return these columns, in the kind of table that the user gave."""
    frame = pd.concat([features, frame.drop(columns=features.columns)], axis=1)[names]
    if table.has_column_names:
        return replace(table, values=frame, columns=frame.columns)
    return table if frame.equals(table.frame()) else as_table(frame.to_numpy())
