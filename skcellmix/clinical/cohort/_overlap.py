"""Find the new patients whom a model has already seen."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._errors import InputError, RemarkWarning, listing, warn
from ..._core._parameters import find_name
from ..._core._spelling import as_text, is_number
from ._cohort import Cohort
from ._patients import index_levels
from ._questions import as_numbers, row_keys


def seen_before(cohort: Cohort, new: pd.DataFrame) -> NDArray:
    """Flag and name the `new` rows that copy one of the cohort, or do but for gaps under its id.

    Equal rows prove nothing where the cohort's own patients are often alike. Nor does an id by
    itself, since two hospitals may each count from P1, so that gets only a warning.
    """
    old = cohort.table.frame()
    both = pd.concat([old.astype(object), new[old.columns].astype(object)]).infer_objects()
    ours, theirs = (pd.Index(keys) for keys in np.split(row_keys(both), [len(old)]))
    seen = theirs.isin(ours) & (ours.duplicated().mean() < 0.01)
    names = as_text(pd.Series(cohort.names)).dropna()
    rows = {name: row for row, name in names.items() if not is_number(name)}
    values, namesakes = as_numbers(both), np.zeros(len(new), dtype=bool)
    for level in index_levels(new.index):
        twins = np.array([rows.get(name, -1) for name in as_text(level)], dtype=int)
        differs = (np.abs(values[twins] - values[len(old) :]) > 0).any(axis=1)
        seen, namesakes = seen | (twins >= 0) & ~differs, namesakes | (twins >= 0)
    if seen.any():
        text = f"Patient {listing(new.index[seen])} is in the cohort too, so the model has seen "
        warn(RemarkWarning(f"{text}the outcome. Such risks flatter, and are not validated."))
    if (namesakes := namesakes & ~seen).any():
        text = f"Patient {listing(new.index[namesakes])} has an id of the cohort, but other values."
        warn(RemarkWarning(f"{text} If it is the same person, the risk flatters: remove the row."))
    return seen


def unseen(cohort: Cohort, outside: Cohort) -> Cohort:
    """Return the `outside` cohort without the patients who are in `cohort`."""
    new = outside.table.frame().rename(
        columns=lambda n: find_name(n, cohort.table.columns, "column")
    )
    rows = np.flatnonzero(~seen_before(cohort, new.set_axis(pd.Index(outside.names, name="id"))))
    if not rows.size:
        raise InputError("Every external patient is in the cohort too. Give others.", "external")
    n_seen = len(new) - len(rows)
    remark = f"Another {n_seen:,} rows are of patients in the cohort, and were left out."
    return replace(
        outside,
        given=outside.given.take(rows),
        y=outside.y[rows],
        patients=pd.factorize(outside.patients[rows])[0],
        remarks=[*outside.remarks, *[remark] * (n_seen > 0)],
        names=outside.names[rows],
        follow_up=outside.follow_up and outside.follow_up.take(rows),
    )
