"""Read a cohort's outcome and follow-up, and allow for those who were not followed to the end."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import type_of_target

from ..._core._alignment import align_labels
from ..._core._columns import NINES, Codes, far_codes, is_coded
from ..._core._errors import InputError, listing
from ..._core._parameters import check_number, find_name
from ..._core._spelling import as_text, category_key, unify_spelling
from ..._core._tables import Table

# With fewer on either side of the horizon, a few patients would stand in for all the others.
FEWEST_AT_HORIZON = 10


class FollowUp(NamedTuple):
    """How long each patient was followed, and the time by which the risk is wanted."""

    times: NDArray
    events: NDArray
    """Whether follow-up ended in the event, before the horizon or after it."""
    horizon: float

    def take(self, rows: NDArray) -> "FollowUp":
        """Return the follow-up of these rows."""
        return FollowUp(self.times[rows], self.events[rows], self.horizon)


def read_outcome(y: ArrayLike, table: Table, missing: tuple[str, ...]) -> pd.Series:
    """Return the outcome with its gaps. Words are read as the reader of files reads them."""
    labels = pd.Series(align_labels(y, table, "The outcome", complete=False)).infer_objects()
    # Of two values neither is a gap, whatever the features' codes are.
    blank = as_text(labels).isna() | (is_coded(labels, missing) & (labels.nunique() > 2))
    known = labels[~blank].infer_objects()
    if known.dtype.kind not in "biuf":
        declared = getattr(y, "dtype", None) == "category"
        known = as_text(known) if declared else unify_spelling(as_text(known))
    # A gap makes floats of whole numbers.
    is_whole = blank.any() and known.dtype.kind == "f" and not (known % 1).any()
    return known.astype(int) if is_whole else known


def encode_outcome(y: NDArray) -> tuple[NDArray, NDArray]:
    """Return the classes, at least two, and each row's position among them."""
    assert_all_finite(y, input_name="y")
    if (kind := type_of_target(y, input_name="y")) not in ("binary", "multiclass"):
        raise InputError(
            f"Unknown label type: {kind}. The outcome must be classes, as words or whole "
            "numbers, such as 1 for the event and 0 for none."
        )
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"The outcome has one class, {listing(classes)}. Give patients of at least two."
        )
    return classes, codes


def find_event(classes: NDArray, pos_label: object) -> int:
    """Return the position of the event among the classes, never by guessing."""
    labels = classes.tolist()
    keys = [category_key(label) for label in labels]
    if pos_label is None and (labels == [0, 1] or keys == ["0", "1"]):
        return 1
    if pos_label is None and sorted(keys) == ["false", "true"]:
        return keys.index("true")
    if pos_label is None:
        choices = " or ".join(f"`pos_label={label!r}`" for label in labels[:5])
        text = f"The outcome is coded {listing(labels)}, so it is unclear which is the event."
        raise InputError(f"{text} Give {choices}.", "pos_label")
    if keys.count(key := category_key(pos_label)) == 1:
        return keys.index(key)
    return labels.index(find_name(pos_label, labels, "outcome", "pos_label"))


def check_follow_up(
    given: pd.Series, horizon: float | None, classes: NDArray, events: NDArray, gaps: Codes
) -> FollowUp:
    """Check the times, and that enough patients have the event by the horizon, and reach it."""
    if len(classes) > 2:
        raise InputError(
            f"With follow-up times the outcome must be the event or none, but it has "
            f"{listing(classes)}. Code the others as one.",
            "time",
        )
    times = pd.to_numeric(given.astype(object), errors="coerce").to_numpy(float)
    # A patient may well be followed for 999 days, but not where all others had under 100. All
    # survivors may share the study's last day, but no event does.
    far, is_stated = far_codes(times), is_coded(given, gaps.texts(given.name))
    odd = [code for code in far if code in NINES or events[times == code].any()]
    if (doubted := np.isin(times, odd) & ~is_stated).any() and None not in gaps[given.name]:
        raise InputError(
            f"The follow-up time is {listing(odd)} in row {listing(given.index[doubted])}, far "
            "from the other values. If that stands for a missing time, fill it in or remove those "
            f"rows. If it is real, give {gaps.setting({given.name: [*gaps[given.name], None]})}."
        )
    if (blank := as_text(given).isna().to_numpy() | np.isin(times, far) & is_stated).any():
        remedy = "Fill it in, or remove those rows."
        if not events[blank].any():
            remedy = "They had no event, so fill in their time to the last contact. Keep the rows: "
            remedy += "without them, every risk would be too high."
        text = f"The follow-up time is missing for row {listing(given.index[blank])}."
        raise InputError(f"{text} {remedy}", "time")
    if (wrong := ~(np.isfinite(times) & (times >= 0))).any():
        raise InputError(
            f"The follow-up time is {listing(given[wrong], 3)} in row "
            f"{listing(given.index[wrong], 3)}. It must be a number of days, or of another unit, "
            "from 0 up. Mend or remove those rows.",
            "time",
        )
    if horizon is None:
        fault = "With follow-up times, the risk is that by a horizon, in the same unit."
    else:
        check_number("horizon", horizon, 0, above=True)
        n_early, n_reached = _sides(times, events, horizon)
        if min(n_early, n_reached) >= FEWEST_AT_HORIZON:
            return FollowUp(times, events, float(horizon))
        fault = f"Only {n_reached} patients were followed to {horizon:g} without the event"
        if n_early < n_reached:
            fault = f"Only {n_early} patients had the event by {horizon:g}"
        fault += f", and {FEWEST_AT_HORIZON} are needed. Check its unit."
    if usable := usable_horizon(times, events):
        raise InputError(f"{fault} One that these times allow is `horizon={usable:g}`.")
    text = f"No horizon has {FEWEST_AT_HORIZON} events before it and as many patients beyond it."
    raise InputError(f"{fault} {text} Add patients.", "time")


def usable_horizon(times: NDArray, events: NDArray) -> float | None:
    """Return a round horizon near the middle of follow-up that the checks allow, if any does."""
    middles = np.quantile(times, [0.5, 0.6, 0.4, 0.7, 0.3, 0.8, 0.2, 0.9, 0.1])
    rounded = (float(f"{middle:.2g}") for middle in middles if middle > 0 and times.min() >= 0)
    return next((h for h in rounded if min(_sides(times, events, h)) >= FEWEST_AT_HORIZON), None)


def _sides(times: NDArray, events: NDArray, horizon: float) -> tuple[int, int]:
    """Count the patients who had the event by the horizon, and those who reached it without."""
    early = events & (times <= horizon)
    return int(early.sum()), int(np.sum(~early & (times >= horizon)))


def kaplan_meier(times: NDArray, events: NDArray) -> tuple[NDArray, NDArray]:
    """Return the distinct times, and the share still without the event just after each."""
    steps, at_risk, ended, _ = _life_table(times, events)
    return steps, np.cumprod(1 - ended / at_risk)


def censoring_weights(times: NDArray, events: NDArray, horizon: float) -> NDArray:
    """Weigh each patient by one over the chance of being followed for as long as was needed.

    Those who were lost before the horizon get 0, and the others stand in for them. The
    weighted share of events by the horizon is then the Kaplan-Meier risk.
    """
    steps, at_risk, ended, lost = _life_table(times, events)
    # On one day, events come before losses.
    followed = np.r_[1, np.cumprod(1 - lost / np.maximum(at_risk - ended, 1))]
    chances = followed[np.searchsorted(steps, np.minimum(times, horizon))]
    return (events | (times >= horizon)) / chances


def _life_table(times: NDArray, events: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return the distinct times, and at each the patients at risk, the events and the losses."""
    steps, step, leaving = np.unique(times, return_inverse=True, return_counts=True)
    ended = np.bincount(step, events)
    return steps, leaving[::-1].cumsum()[::-1], ended, leaving - ended
