"""Read the outcome of a cohort, and how long each patient was followed for it."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..._core._alignment import align_labels
from ..._core._errors import InputError, listing
from ..._core._parameters import check_number
from ..._core._spelling import as_text, unify_spelling
from ..._core._tables import Table
from ._censoring import FollowUp

# With fewer on either side of the horizon, a few patients would stand in for all the others.
FEWEST_AT_HORIZON = 10


def read_outcome(y: ArrayLike, table: Table) -> NDArray:
    """Return the outcome, with words read as the reader of files reads them."""
    labels = pd.Series(align_labels(y, table, "The outcome")).infer_objects()
    if labels.dtype.kind in "biuf":
        return labels.to_numpy()
    declared = getattr(y, "dtype", None) == "category"
    text = as_text(labels) if declared else unify_spelling(as_text(labels))
    return align_labels(text.to_numpy(object), table, "The outcome")


def read_follow_up(
    time: ArrayLike, horizon: float | None, table: Table, classes: NDArray, events: NDArray
) -> FollowUp:
    """Check the times, and that enough patients have the event by the horizon, and reach it."""
    if horizon is None:
        text = "With follow-up times, say by what time the risk is wanted, in the same unit."
        raise InputError(text, "horizon")
    check_number("horizon", horizon, 0, above=True)
    if len(classes) > 2:
        raise InputError(
            f"With follow-up times the outcome must be the event or none, but it has "
            f"{listing(classes)}. Code the others as one.",
            "time",
        )
    given = pd.Series(align_labels(time, table, "The follow-up time"))
    times = pd.to_numeric(given.astype(object), errors="coerce").to_numpy(float)
    if (wrong := ~(np.isfinite(times) & (times >= 0))).any():
        raise InputError(
            f"The follow-up time is {listing(given[wrong], 3)} in row "
            f"{listing(table.rows[wrong], 3)}. It must be a number of days, or of another unit, "
            "from 0 up. Mend or remove those rows.",
            "time",
        )
    early = events & (times <= horizon)
    if (reached := np.sum(~early & (times >= horizon))) < FEWEST_AT_HORIZON:
        latest = np.sort(times)[-FEWEST_AT_HORIZON - 1 :][0]
        raise InputError(
            f"Only {reached} patients were followed to {horizon:g} without the event, and "
            f"{FEWEST_AT_HORIZON} are needed. Check its unit, or choose a horizon before "
            f"{latest:g}.",
            "horizon",
        )
    if early.sum() < FEWEST_AT_HORIZON:
        raise InputError(
            f"Only {early.sum()} patients had the event by {horizon:g}, and {FEWEST_AT_HORIZON} "
            "are needed. Check its unit, or choose a later horizon.",
            "horizon",
        )
    return FollowUp(times, events, float(horizon))
