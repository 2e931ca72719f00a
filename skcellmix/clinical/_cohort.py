"""A cohort made safe to split: its features, its outcome, and whose each row is."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .._core._alignment import align_labels
from .._core._errors import RemarkWarning, listing, warn
from .._core._estimators import made_unique
from .._core._spelling import as_text, category_key, is_number, unify_spelling
from .._core._tables import Table, TableLike, as_table
from . import _repeats
from ._cohort_checks import encode_outcome, find_event
from ._columns import is_numeric
from ._identifiers import FEWEST_IDS, IDS, announce, named_id, names_patients, non_features
from ._repeats import CHANCE, FEW_VALUES, chance_of_agreement, key_of, repeats


@dataclass(frozen=True)
class Cohort:
    """What :func:`prepare_cohort` makes of a table."""

    table: Table
    """The features, without ids and dates."""
    y: NDArray
    classes: NDArray
    event: int
    """The position of the event among the classes."""
    patients: NDArray
    """For each row its patient's number, from 0."""
    names: NDArray
    """For each row its patient's name."""
    left_out: dict[Hashable, str]
    """Why each column of the user's table is not among the features."""
    remarks: list[str]
    """Which rows were joined, and why. These name columns, and never a patient."""

    @property
    def codes(self) -> NDArray:
        """The position of each row's outcome among the classes."""
        return np.searchsorted(self.classes, self.y)

    @property
    def groups(self) -> NDArray | None:
        """The patients, or None if each has one row."""
        return self.patients if repeats(self.patients) else None


def prepare_cohort(
    X: TableLike,
    y: ArrayLike,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    id_column: str | None = "auto",
    spared: Collection[Hashable] = (),
) -> Cohort:
    """Leave out ids and dates, but for the columns `spared`, and find each row's patient.

    Rows are one patient if they share a value of `groups`, or without it an id, in the
    index or in a column. Copied rows always are.
    """
    table = as_table(X)
    if table.columns.has_duplicates:
        table = as_table(table.frame().set_axis(made_unique(table.columns), axis=1))
    outcome = _outcome(y, table)
    classes, codes = encode_outcome(outcome)
    event, frame = find_event(classes, pos_label), table.frame()
    left_out = non_features(frame, id_column) if table.has_column_names else {}
    ids = _index_levels(table.rows) + [frame[n] for n, why in left_out.items() if why == IDS]
    values = _as_numbers(frame)
    copies = _repeats.copies(values[:, ~frame.columns.isin(list(left_out))], codes)

    remarks = []
    if groups is not None:
        joining = [pd.Series(align_labels(groups, table, "groups"))]
    elif (named := named_id(frame, id_column)) is not None:
        joining = [column for column in ids if column.name == named]
    else:
        joining = _repeating_ids(ids, codes)
        remarks += [_joined(column.name) for column in joining]
    keys = [copies, *(_key(column) for column in joining)]
    if id_column is not None:
        position = _unnamed_id(frame, values, codes, _repeats.link(keys))
        if position is not None:
            column = frame.iloc[:, position]
            if table.has_column_names and _is_label(column):
                left_out[column.name] = IDS
            joining.append(column)
            keys.append(key_of(values[:, position]))
            remarks.append(f"{_joined(column.name)} They share their outcome, as an id's rows do.")
    for remark in remarks:
        warn(RemarkWarning(remark))
    if n_copies := len(copies) - len(np.unique(copies)):
        remarks.append(
            f"Of {len(copies):,} rows, {n_copies:,} copy another. A copy shares the fold of its "
            "original, and counts once in the intervals. Copies distort risks, so remove them."
        )
        # A twin or two among many rows changes nothing.
        if n_copies > 0.02 * len(copies):
            warn(RemarkWarning(remarks[-1]))

    left_out = {name: why for name, why in left_out.items() if name not in spared}
    announce(left_out, frame, id_column)
    if left_out:
        table = as_table(frame.drop(columns=list(left_out)))
    patients = _repeats.link(keys)
    by_name = sorted(ids, key=lambda c: (not names_patients(c.name), c.name is None))
    names = _names([*joining, *by_name], patients)
    return Cohort(table, outcome, classes, event, patients, names, left_out, remarks)


def seen_before(cohort: Cohort, new: pd.DataFrame) -> NDArray:
    """Flag the `new` rows that have the id of a patient of the cohort, or copy a row of it.

    Ids that are plain numbers prove nothing, since two files may each count from 1.
    """
    old = cohort.table.frame()
    values = _as_numbers(pd.concat([old.astype(object), new.astype(object)]).infer_objects())
    seen = _repeats.first_rows(_repeats.copies(values, None))[len(old) :] < len(old)
    for name in set(filter(names_patients, old.index.names)) & set(new.index.names):
        ours, theirs = (as_text(frame.index.to_frame()[name]) for frame in (old, new))
        if not ours.dropna().map(is_number).all():
            seen |= theirs.isin(ours.dropna()).to_numpy()
    return seen


def _outcome(y: ArrayLike, table: Table) -> NDArray:
    """Return the outcome, with words read as the reader of files reads them."""
    labels = pd.Series(align_labels(y, table, "The outcome")).infer_objects()
    if labels.dtype.kind in "biuf":
        return labels.to_numpy()
    return align_labels(unify_spelling(as_text(labels)).to_numpy(object), table, "The outcome")


def _joined(name: Hashable) -> str:
    source = "a name" if name is None else f"a value of {listing([name])}"
    return f"Rows that share {source} count as one patient, and are never split between folds."


def _index_levels(rows: pd.Index) -> list[pd.Series]:
    return [pd.Series(rows.get_level_values(level)) for level in range(rows.nlevels)]


def _key(column: pd.Series) -> NDArray:
    """Number ids, however they are spelt. A missing id is a patient of its own."""
    codes = pd.factorize(as_text(column).map(category_key, na_action="ignore"))[0]
    return key_of(np.where(codes < 0, np.nan, codes))


def _as_numbers(frame: pd.DataFrame) -> NDArray:
    """Number the values of text columns, so that all can be compared as one array."""
    numeric = is_numeric(frame)
    values = np.empty(frame.shape)
    values[:, numeric] = frame.loc[:, numeric].to_numpy(float, na_value=np.nan)
    for position in np.flatnonzero(~numeric):
        codes = pd.factorize(as_text(frame.iloc[:, position]))[0]
        values[:, position] = np.where(codes < 0, np.nan, codes)
    return values


def _repeating_ids(ids: list[pd.Series], codes: NDArray) -> list[pd.Series]:
    """Choose the ids that join rows. That of a surgeon or a visit should not."""
    repeating = [column for column in ids if repeats(_key(column))]
    chosen = [
        column
        for column in repeating
        if names_patients(column.name) or chance_of_agreement(_key(column), codes) < CHANCE
    ]
    if chosen or any(names_patients(column.name) for column in ids):
        return chosen
    # Unnamed numbers in an index are as often left over from joining two tables.
    named = [c for c in repeating if c.name is not None or c.dtype.kind not in "iu"]
    return sorted((c for c in named if c.nunique() >= FEWEST_IDS), key=pd.Series.nunique)[-1:]


def _unnamed_id(
    frame: pd.DataFrame, values: NDArray, codes: NDArray, patients: NDArray
) -> int | None:
    """Find the column of many values whose repeats most surely share an outcome.

    Only one row of each known patient counts, so what is already known is not found again.
    """
    rows = np.unique(patients, return_index=True)[1]
    steps = np.diff(np.sort(values[rows], axis=0), axis=0)
    n_values, n_repeats = np.sum(steps > 0, axis=0) + 1, np.sum(steps == 0, axis=0)
    found = {}
    for position in np.flatnonzero((n_values > FEW_VALUES) & (n_repeats >= 5)):
        key, label = key_of(values[rows, position]), _is_label(frame.iloc[rows, position])
        chance = chance_of_agreement(key, codes[rows], ordered=not label)
        # A measurement must stand out among all the columns, since most of them are one.
        suspect = chance < (10 * CHANCE if label else CHANCE / values.shape[1])
        if suspect and np.bincount(key).max() <= len(rows) / 5:
            found[int(position)] = (not label, chance)
    return min(found, key=found.__getitem__, default=None)


def _is_label(column: pd.Series) -> bool:
    """Say whether a column is words, or whole numbers whose repeats are adjacent rows."""
    numbers = pd.to_numeric(column.dropna().astype(object), errors="coerce")
    if numbers.isna().mean() > 0.5:
        return True
    return bool((numbers % 1 == 0).all() and (numbers.diff() != 0).sum() == numbers.nunique())


def _names(candidates: list[pd.Series], patients: NDArray) -> NDArray:
    """Name the patients by the first column that tells them apart, or by their first row."""
    first = np.unique(patients, return_index=True)[1]
    for column in candidates:
        names = column.iloc[first]
        if names.is_unique and names.notna().all():
            return names.to_numpy()[patients]
    return first[patients]
