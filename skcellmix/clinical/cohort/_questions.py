"""Ask about the features that may give the outcome away. A suspicion changes nothing."""

import re
from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

from ..._core._columns import FEW_VALUES, words_of
from ..._core._errors import InputError, listing
from ._censoring import COMPETING, EVENT, LOST
from ._decisions import Stated
from ._follow_up import usable_horizon
from ._patients import repeats
from ._schema import is_numeric

# Where more columns than this each tell the outcome, the classes are simply far apart.
MOST_GIVEAWAYS = 3

_UNIT = r"(?:time|days?|weeks?|wks?|months?|\bmos?|years?|yrs?)"
_ENDPOINT = r"(?:os|[pdrem]fs|dss|[pd]fi)"
# Names that are a follow-up time's, whatever the values.
_FOLLOW_UP = re.compile(
    rf"^(?:time|days|months|tt[a-z]|t? ?stop)(?: {_UNIT})?$|\b(?:follow ?up|lenfol)\b"
    rf"|(?:^|{_UNIT} )(?:fu|surv(?:ival)?|{_ENDPOINT})(?: ?{_UNIT}|$)|^[a-z]{{1,2}}time$"
    rf"|\b(?:survival|event|censor(?:ing)?|observation|{_ENDPOINT}) ?{_UNIT}|^overall survival$"
    rf"|{_UNIT} ?(?:to|until) ?(?:death|event|last|relapse|recurrence|progression|censor)"
)
# Names of any length of time, and of those that are over when follow-up begins.
_DURATION = re.compile(rf"time|(?:days|weeks|months|years)\b|\b{_UNIT}\b|^dur|^t[12]?$|surv|exit")
_BEFOREHAND = re.compile(
    r"\bage|birth|gest|pregnan|pack|smok|educ|school|since|prior|before|^pro ?time|thromb|clot"
)
_START = re.compile(rf"(?:{_UNIT} ?|t ?)?(?:start|begin|entry|enter)(?: ?{_UNIT})?")
_OTHER_OUTCOME = re.compile(rf"{_ENDPOINT}(?: status| event)?$")
_EVENT = re.compile(r"recur|relaps|progress|event|censor|stat(?:us)?$")


def ask_about_follow_up(
    features: pd.DataFrame, events: NDArray, times: pd.Series | None, stated: Stated
) -> Iterator[InputError]:
    """Ask about what may be the time to the outcome, or to another outcome, or that outcome."""
    numbers = features.loc[:, is_numeric(features)].astype(float)
    whole = ~np.any(numbers.to_numpy() % 1 > 0, axis=0)
    named = [bool(_DURATION.search(w) or _FOLLOW_UP.search(w)) for w in map(words_of, numbers)]
    suspects = numbers.loc[:, whole | np.array(named, dtype=bool)].items()
    found = [name for name, column in suspects if _is_follow_up(column, events, times)]
    # Another outcome is named as the usual ones are, or stands beside a second time.
    places = features.columns.get_indexer(found * (len(found) + (times is not None) > 1))
    others = [
        name
        for place, name in enumerate(features if found or times is not None else ())
        if _OTHER_OUTCOME.match(words_of(name))
        or (_EVENT.search(words_of(name)) and np.any(np.abs(places - place) == 1))
        if features[name].nunique() == 2
    ]
    found = [] if stated.time is None else found
    if not (names := found + others):
        return
    text = (
        f"Column {listing(names, 10)} looks like a follow-up time or its outcome, which is not "
        "known at the start and gives the outcome away. "
    )
    for name in found if times is None else ():
        if horizon := usable_horizon(numbers[name].to_numpy(), events):
            rest = [other for other in names if other != name]
            dropping = f", with {stated.adding('drop', rest)}" * bool(rest)
            text += (
                f"If {name!r} is the time to this outcome, give `time={name!r}` and a horizon "
                f"such as `horizon={horizon:g}`{dropping}. "
            )
            break
    text += f"To leave it out, give {stated.adding('drop', names)}. If it was known at the start, "
    remedy = "`time=None`" if times is None and found[:1] == names else stated.adding("keep", names)
    yield InputError(f"{text}give {remedy}.", "time")


def _is_follow_up(column: pd.Series, events: NDArray, times: pd.Series | None) -> bool:
    """Say whether a column is named as follow-up is, or behaves as it does.

    Follow-up reaches down towards zero, which weeks of pregnancy and clotting times do not. It
    is cut short by the event, and one outcome's time is often another's.
    """
    words, known = words_of(column.name), column.notna().to_numpy()
    if column.nunique() <= FEW_VALUES:
        return False
    is_often_the_time = times is not None and np.mean(column.array == times.array) > 0.2
    if _FOLLOW_UP.search(words) or is_often_the_time:
        return True
    values, events = column.to_numpy()[known], events[known]
    if not 0 <= values.min() < values.max() / 4 or _BEFOREHAND.search(words):
        return False
    is_duration, ranks = bool(_DURATION.search(words)), rankdata(values) / len(values)
    if re.search(rf"{_UNIT} ?(?:to|until)\b", words) or events.all() or not events.any():
        return is_duration
    lead = ranks[~events].mean() - ranks[events].mean()
    # Under any other name, it must count hundreds of days and all but tell the outcome.
    is_long = values.max() > max(300, 30 * values.min())
    least = 0.1 if is_duration else 0.35 if is_long else 1
    return bool(lead > max(least, 2.5 / np.sqrt(12 * events.var() * len(events))))


def ask_about_intervals(
    frame: pd.DataFrame, times: pd.Series, patients: NDArray, stated: Stated
) -> Iterator[InputError]:
    """Ask about a column that says when each row's follow-up starts, which must be at 0.

    It takes up where the patient's last row stopped, or else is named so and is never the later.
    """
    numbers = frame.loc[:, is_numeric(frame)].drop(columns=stated.keep, errors="ignore")
    starts = numbers.to_numpy(float, na_value=np.nan)
    stops = pd.to_numeric(times.astype(object), errors="coerce").to_numpy(float)
    order = np.lexsort([stops, patients]) if repeats(patients) else np.arange(len(stops))
    for i in np.flatnonzero((starts <= stops[:, None]).all(axis=0) & (starts > 0).any(axis=0)):
        name, start = numbers.columns[i], starts[order, i]
        links = (start[1:] == stops[order][:-1])[start[1:] > start.min()]
        is_named = _START.fullmatch(words_of(name)) and name not in stated.drop
        if (links.sum() >= 5 and links.mean() > 0.8 and np.any(start < stops[order])) or is_named:
            yield InputError(
                f"Column {name!r} seems to say when each row's follow-up starts. Such start-stop "
                "rows cannot be used, since every time must run from the patient's own start. Give "
                "one row for each patient, with the features of the first row, the outcome of the "
                "last, and the time from the first start to the last stop. If it is a measurement, "
                f"give {stated.adding('keep', [name])}."
            )


def ask_about_serials(
    features: pd.DataFrame, stated: Stated, *, by_order: bool = False
) -> Iterator[InputError]:
    """Ask about distinct whole numbers that go in equal steps or, `by_order`, only rise."""
    numeric = features.loc[:, is_numeric(features)]
    values = numeric.to_numpy(float, na_value=np.nan)
    steps, counts = np.diff(np.sort(values, axis=0), axis=0), np.sum(~np.isnan(values), axis=0)
    distinct = ~np.any(values > np.floor(values), axis=0) & ~np.any(steps == 0, axis=0)
    # Measurements so crowded would have tied.
    n_least = np.sum(steps == np.fmin.reduce(steps, axis=0, initial=np.inf), axis=0)
    serial = n_least > np.minimum(counts / 2, 12)
    if by_order:
        serial |= np.sum(np.diff(values, axis=0) > 0, axis=0) > 0.9 * len(values)
    if names := numeric.columns[distinct & serial & (counts >= 2 * FEW_VALUES)].tolist():
        yield InputError(
            f"Column {listing(names)} may be a running number, which can give the outcome away. "
            f"If it is, give {stated.adding('drop', names)}. If it is a measurement, give "
            f"{stated.adding('keep', names)}."
        )


def ask_about_giveaways(
    features: pd.DataFrame, ends: NDArray, stated: Stated
) -> Iterator[InputError]:
    """Ask about a column that tells the event, or events of any kind, as a cause of death does."""
    outcomes = [ends == EVENT] + [ends != LOST] * bool(np.any(ends == COMPETING))
    told = [events for events in outcomes if min(events.sum(), np.sum(~events)) >= FEW_VALUES]
    names = [*dict.fromkeys(name for events in told for name in find_giveaways(features, events))]
    if 0 < len(names) <= MOST_GIVEAWAYS:
        yield InputError(
            f"Column {listing(names)} gives the outcome away: by itself it tells nearly every "
            "patient's. If it defines the outcome or was recorded after it, give "
            f"{stated.adding('drop', names)}. If it was known at the start, give "
            f"{stated.adding('keep', names)}."
        )


def find_giveaways(features: pd.DataFrame, events: NDArray, slack: float = 0.001) -> list[Hashable]:
    """Name the columns that tell the outcome but for some `slack` in the AUC.

    A cut-off may do that, or one word, or the blanks that the living have for a cause of death.
    """
    numbers, recorded = features.loc[:, is_numeric(features)].astype(float), features.notna()
    ranks = numbers.rank(pct=True).fillna(0.5)
    lead = (ranks[events].mean() - ranks[~events].mean()).abs()
    for name, cells in features.loc[:, ~is_numeric(features)].items():
        shares = pd.crosstab(pd.factorize(cells)[0], events, normalize="columns").loc[0:]
        lead[name] = (shares[True] - shares[False]).abs().max() / 2
    only_events = (recorded[~events].mean() <= 0.02) & (recorded[events].mean() >= 0.5)
    return features.columns[(lead.reindex(features.columns) > 0.5 - slack) | only_events].tolist()
