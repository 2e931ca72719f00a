"""Read how long each patient was followed and how that ended, and say who was lost too soon."""

import re
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._columns import NINES, Codes, far_codes, is_asked, is_coded, words_of
from ..._core._errors import InputError, listing
from ..._core._parameters import check_number
from ..._core._spelling import as_text
from ._censoring import (
    COMPETING,
    EVENT,
    FEWEST_AT_HORIZON,
    LOST,
    Cut,
    FollowUp,
    censoring_weights,
    find_strata,
)
from ._decisions import Stated
from ._outcome import find_class, find_event
from ._schema import is_numeric

# What an outcome, or its column, is called where it means that nothing has happened.
_UNEVENTFUL = re.compile(
    r"(?:\d |is |still )?(?:cnsr|cens(?:or(?:ed|ing)?)?|alive|living|lived|surviv(?:ed|or)"
    r"|lost(?: to follow ?up)?|none|no event|\w+ free)"
)
_UNIT = re.compile(r"(hour|day|week|month|year)s?\b|\b(hr|wk|mo|yr)s?$")
_UNITS = {"hr": "hour", "wk": "week", "mo": "month", "yr": "year"}


def unit_of(name: Hashable) -> str | None:
    """Return the unit that a time's name gives, such as "months" for ``OS_MONTHS``."""
    found = _UNIT.search(words_of(name))
    return found and f"{found[1] or _UNITS[found[2]]}s"


def read_ends(classes: NDArray, name: str, stated: Stated) -> NDArray:
    """Return what each outcome is to follow-up: `LOST`, the `EVENT`, or `COMPETING`."""
    labels, event = classes.tolist(), None
    quiet = [label for label in labels if _UNEVENTFUL.fullmatch(words_of(label))]
    if stated.pos_label is None and len(labels) == 2 and _UNEVENTFUL.fullmatch(words_of(name)):
        raise InputError(
            f"The outcome is named {name!r}, so it may mark the patients who had no event. Name "
            f"the value that is the event: `pos_label={labels[0]!r}` or `pos_label={labels[1]!r}`."
        )
    if stated.pos_label is not None or len(labels) == 2:
        event = labels[find_event(classes, stated.pos_label)]
    if is_asked(stated.competing) and (event in quiet or len(labels) > 2):
        raise _ask_about_ends(classes, event, quiet or [n for n in labels if str(n) == "0"])
    ends, named = np.full(len(labels), LOST), stated.competing_outcomes
    ends[[find_class(classes, label, "competing") for label in named]] = COMPETING
    if ends[place := find_event(classes, stated.pos_label)]:
        text = f"The outcome {event!r} is the event, and cannot also compete with it."
        raise InputError(f"{text} Name only the outcomes that rule it out.", "competing")
    ends[place] = EVENT
    return ends


def _ask_about_ends(classes: NDArray, event: Any, quiet: list[Any]) -> InputError:
    labels = classes.tolist()
    possible = [label for label in labels if label not in quiet and label != event][:3]

    def rivals(event: Any) -> Iterator[str]:
        others = [label for label in labels if label != event]
        named = [label for label in others if label not in quiet]
        # Unless a name says which of them is the last contact, it may be any.
        lists = [[label for label in others if label != last] for last in others[:3]]
        lists = [named] if 0 < len(named) < len(others) else lists
        return (f"`competing={names!r}`" for names in lists if names)

    def choices(event: Any) -> list[str]:
        return [f"`pos_label={event!r}`{f' with {r}' * bool(r)}" for r in [*rivals(event)] or [""]]

    readings = " or ".join(choice for label in possible or labels[:3] for choice in choices(label))
    if event in quiet:
        rest = [label for label in labels if label != event]
        return InputError(
            f"The follow-up time runs to the event or else to the last contact, and {event!r} "
            f"sounds like no event. For the risk of another outcome, give {readings}. If the time "
            f"does run until the patient is {event!r}, give `competing={rest!r}`."
        )
    text = (
        f"Follow-up ends in {listing(labels)}, and an outcome such as death may rule another out."
    )
    if event is None:
        return InputError(f"{text} Name the event, and what competes with it: {readings}.")
    return InputError(
        f"{text} Name what rules {event!r} out: {' or '.join(rivals(event))}. If all the others "
        "could still have had it when they were last seen, give `competing=None`."
    )


def read_times(given: pd.Series, ended: NDArray, gaps: Codes) -> NDArray:
    """Check the times, given whether each `ended` in an event of any kind."""
    times = pd.to_numeric(given.astype(object), errors="coerce").to_numpy(float)
    # A patient may well be followed for 999 days, but not where all others had under 100. All
    # survivors may share the study's last day, but no event does.
    far, is_stated = far_codes(times), is_coded(given, gaps.texts(given.name))
    odd = [code for code in far if code in NINES or ended[times == code].any()]
    if (doubted := np.isin(times, odd) & ~is_stated).any() and None not in gaps[given.name]:
        raise InputError(
            f"The follow-up time is {listing(odd)} in row {listing(given.index[doubted])}, far "
            "from the other values. If that stands for a missing time, fill it in or remove those "
            f"rows. If it is real, give {gaps.setting({given.name: [*gaps[given.name], None]})}."
        )
    if (blank := as_text(given).isna().to_numpy() | np.isin(times, far) & is_stated).any():
        remedy = "Fill it in, or remove those rows."
        if not ended[blank].any():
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
    return times


def check_horizon(times: NDArray, ends: NDArray, horizon: float | None) -> float:
    """Require that enough patients have the event by the horizon, and that enough do not."""
    if horizon is None:
        fault = "With follow-up times, the risk is that by a horizon, in the same unit."
    else:
        check_number("horizon", horizon, 0, above=True)
        n_early, n_others = _sides(FollowUp.of(times, ends, horizon))
        if min(n_early, n_others) >= FEWEST_AT_HORIZON:
            return horizon
        fault = f"Only {n_others} patients were followed to {horizon:g} without the event"
        if n_early < n_others:
            fault = f"Only {n_early} patients had the event by {horizon:g}"
        fault += f", and {FEWEST_AT_HORIZON} are needed. Check its unit."
    if usable := usable_horizon(times, ends):
        raise InputError(f"{fault} One that these times allow is `horizon={usable:g}`.")
    text = f"No horizon has {FEWEST_AT_HORIZON} events before it and as many patients beyond it."
    raise InputError(f"{fault} {text} Add patients.", "time")


def usable_horizon(times: NDArray, ends: NDArray) -> float | None:
    """Return a round horizon near the middle of follow-up that the checks allow, if any does."""
    return next(_horizons(times, ends, [0.5, 0.6, 0.4, 0.7, 0.3, 0.8, 0.2, 0.9, 0.1]), None)


def _horizons(times: NDArray, ends: NDArray, quantiles: Any) -> Iterator[float]:
    rounded = (float(f"{t:.2g}") for t in np.quantile(times, quantiles) if t > 0 <= times.min())
    return (h for h in rounded if min(_sides(FollowUp.of(times, ends, h))) >= FEWEST_AT_HORIZON)


def _sides(follow_up: FollowUp) -> tuple[int, int]:
    """Count the patients who had the event by the horizon, and those known not to have."""
    stand_ins = follow_up.known if follow_up.known.all() else follow_up.reached
    return int(follow_up.events.sum()), int(np.sum(stand_ins & ~follow_up.events))


class Losses(NamedTuple):
    """How loss to follow-up differs between the patients of a cohort."""

    follow_up: FollowUp
    """With its strata."""
    features: list[Hashable]
    """Those that go with being lost."""
    short: str
    """Which patients were lost too soon to be scored, as in "centre = B", if any were."""
    horizon: float | None = None
    """If any were, a horizon that all can reach."""

    @classmethod
    def find(cls, features: pd.DataFrame, follow_up: FollowUp, shares: NDArray) -> "Losses":
        """Part the patients by what goes with being lost, and name any who fall short."""
        terms, X = _terms(features)

        def at(horizon: float) -> Losses:
            cut, strata = follow_up._replace(horizon=horizon), np.zeros(len(X), dtype=int)
            parts = list(find_strata(X, cut, shares))
            for number, (rows, _) in enumerate(parts):
                strata[rows] = number
            weights = censoring_weights(cut := cut._replace(strata=strata))
            short = [_describe(path, terms) for rows, path in parts if not weights[rows].any()]
            names = dict.fromkeys(terms[step.column][0] for _, path in parts for step in path)
            return cls(cut, list(names), ", or ".join(short))

        losses = at(follow_up.horizon)
        earlier = _horizons(follow_up.times, follow_up.ends, np.arange(0.95, 0, -0.05))
        working = (h for h in earlier if losses.short and h < follow_up.horizon and not at(h).short)
        return losses._replace(horizon=next(working, None))

    def check(self, by: str, is_fixed: bool) -> str:
        """Return the warning about them, or stop if too few others are left to be scored."""
        follow_up, remedy = self.follow_up, "No earlier horizon serves all of the patients."
        if self.horizon:
            verb = "make the model again with" if is_fixed else "give"
            remedy = f"To score them too, {verb} `horizon={self.horizon:g}`, which all can reach."
        scored = np.isin(follow_up.strata, follow_up.strata[censoring_weights(follow_up) > 0])
        text = (
            f"Hardly any of the {np.sum(~scored):,} patients with {self.short} was followed to "
            f"{by}, so their risk by then cannot be checked."
        )
        if min(_sides(follow_up.take(scored))) < FEWEST_AT_HORIZON:
            raise InputError(f"{text} Too few others are left. {remedy}", "horizon")
        return f"{text} They are left out of the scores, curves and odds ratios. {remedy}"


def _terms(features: pd.DataFrame) -> tuple[list[tuple[Hashable, Any]], NDArray]:
    """Return the numbers as they are, and an indicator for each common category."""
    numbers = features.loc[:, is_numeric(features)]
    terms = [(name, None) for name in numbers]
    columns = [np.nan_to_num(numbers.to_numpy(float, na_value=np.nan), nan=-np.inf)]
    for name, cells in features.drop(columns=numbers.columns).items():
        counts = (text := as_text(cells).fillna("blank")).value_counts().sort_index()
        for level in counts.index[counts >= FEWEST_AT_HORIZON]:
            terms.append((name, level))
            columns.append(text == level)
    return terms, np.column_stack(columns)


def _describe(path: tuple[Cut, ...], terms: list[tuple[Hashable, Any]]) -> str:
    """Put a stratum into words. A later cut on the same side of a column overrides an earlier."""
    words = {}
    for column, value, is_above in path:
        name, level = terms[column]
        side = f"{'over' if is_above else 'at most'} {value:g}"
        if level is not None or value == -np.inf:
            relation = "=" if is_above == (level is not None) else "other than"
            side = f"{relation} {level or 'blank'}"
        words[column, is_above] = f"{name} {side}"
    return " and ".join(words.values())
