"""A cohort made safe to split: its features, its outcome, and whose each row is."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..._core._alignment import align_labels
from ..._core._errors import RemarkWarning, listing, warn
from ..._core._estimators import made_unique
from ..._core._spelling import as_text, is_number, unify_spelling
from ..._core._tables import Table, TableLike, as_table
from ._checks import encode_outcome, find_event
from ._columns import is_numeric
from ._identifiers import IDS, announce, named_id, names_patients, non_features
from ._patients import as_numbers, id_key, index_levels, is_label, repeating_ids, unnamed_id
from ._repeats import copies, first_rows, link, repeats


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
    ids = index_levels(table.rows) + [frame[n] for n, why in left_out.items() if why == IDS]
    values = as_numbers(frame)
    originals = copies(values[:, ~frame.columns.isin(list(left_out))], codes)

    found = []
    if groups is not None:
        joining = [pd.Series(align_labels(groups, table, "groups"))]
    elif (named := named_id(frame, id_column)) is not None:
        joining = [column for column in ids if column.name == named]
    else:
        joining, found = [], repeating_ids(ids, codes)
    patients = link([originals, *map(id_key, joining + found)])
    unnamed = None if id_column is None else unnamed_id(frame, values, codes, patients)
    if unnamed is not None:
        if table.has_column_names and is_label(unnamed):
            left_out[unnamed.name] = IDS
        found.append(unnamed)
        patients = link([patients, id_key(unnamed)])
    remarks = _remarks(found, originals)
    if id_column == "auto" and groups is None and not found:
        _doubt_categories(frame.drop(columns=list(left_out)))

    left_out = {name: why for name, why in left_out.items() if name not in spared}
    announce(left_out, frame, id_column)
    if left_out:
        table = as_table(frame.drop(columns=list(left_out)))
    by_name = sorted(ids, key=lambda c: (not names_patients(c.name), c.name is None))
    names = _names([*joining, *found, *by_name], patients)
    return Cohort(table, outcome, classes, event, patients, names, left_out, remarks)


def seen_before(cohort: Cohort, new: pd.DataFrame) -> NDArray:
    """Flag the `new` rows that have the id of a patient of the cohort, or copy a row of it.

    Ids that are plain numbers prove nothing, since two files may each count from 1.
    """
    old = cohort.table.frame()
    values = as_numbers(pd.concat([old.astype(object), new.astype(object)]).infer_objects())
    seen = first_rows(copies(values, None))[len(old) :] < len(old)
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


def _remarks(ids: list[pd.Series], originals: NDArray) -> list[str]:
    """Warn of the rows that were joined unasked, and return the words."""
    sources = ["a name" if c.name is None else f"a value of {listing([c.name])}" for c in ids]
    remarks = [
        f"Rows that share {source} count as one patient, and are never split between folds."
        for source in sources
    ]
    for remark in remarks:
        warn(RemarkWarning(remark, "id_column"))
    if n_copies := len(originals) - len(np.unique(originals)):
        remarks.append(
            f"Of {len(originals):,} rows, {n_copies:,} copy another. A copy shares the fold of "
            "its original, and counts once in the intervals. Copies distort risks."
        )
        # A twin or two among many rows changes nothing.
        if n_copies > 0.02 * len(originals):
            warn(RemarkWarning(f"{remarks[-1]} Remove them if you can."))
    return remarks


def _doubt_categories(frame: pd.DataFrame) -> None:
    """Name columns of many small categories: an id, if the outcome changes between visits."""
    text = frame.loc[:, ~is_numeric(frame)]
    many = [name for name in text if text[name].nunique() >= max(20, len(frame) / 6)]
    doubtful = [name for name in many if not as_text(frame[name]).dropna().map(is_number).all()]
    if doubtful:
        warn(
            RemarkWarning(
                f"Column {listing(doubtful)} has many categories of a few rows each, and is "
                "used as a feature. If it identifies patients, name it as the id.",
                "id_column",
            )
        )


def _names(candidates: list[pd.Series], patients: NDArray) -> NDArray:
    """Name the patients by the first column that tells them apart, or by their first row."""
    first = np.unique(patients, return_index=True)[1]
    for column in candidates:
        names = column.iloc[first]
        if names.is_unique and names.notna().all():
            return names.to_numpy()[patients]
    return first[patients]
