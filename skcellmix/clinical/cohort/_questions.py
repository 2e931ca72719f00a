"""Ask about the columns that read two ways. A suspicion stops a run, and changes nothing."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc

from ..._core._errors import DataLossWarning, InputError, listing, warn
from ..._core._roles import FEW_VALUES, counts_rows, patient_rank, words_of
from ..._core._spelling import as_text
from ._columns import is_numeric
from ._patients import first_rows, id_key, index_levels

# What is less likely than this is not put down to chance.
CHANCE = 1e-3
# Fewer values than this are stages or sites, and not patients.
FEWEST_PATIENTS, MANY_PATIENTS = 6, 20

_UNIT = r"(?:time|days?|weeks?|months?|years?)"
_FOLLOW_UP = re.compile(
    rf"^(?:time|days|weeks|months|tt[dep])(?: {_UNIT})?$|\b(?:follow ?up|futime|lenfol|stime)\b"
    rf"|(?:^|{_UNIT} )(?:fu|surv(?:ival)?|os|[pdre]fs|dss)(?: ?{_UNIT}|$)"
    rf"|\b(?:survival|event|censor(?:ing)?|observation) ?{_UNIT}|^overall survival$"
    rf"|{_UNIT} ?(?:to|until) ?(?:death|event|last|relapse|recurrence|progression|censor)"
)
_FIRST_PART = r"^[^\W_]*[\W_]+"
_LAST_PART = r"[\W_]+[^\W_]*$|(?<=\d)[^\W\d_]+\d*$"


def ask_about_follow_up(features: pd.DataFrame) -> None:
    """Stop at a feature that is named like the time to the outcome."""
    for name in features.columns[is_numeric(features)]:
        if _FOLLOW_UP.search(words_of(name)) and features[name].nunique() > FEW_VALUES:
            raise InputError(
                f"Column {name!r} looks like the follow-up time, which is not known at the start "
                "and gives the outcome away. If it is, name it as the time, with a horizon, or "
                "drop it. If it is a feature, say that the time is none.",
                "time",
            )


def ask_about_serials(features: pd.DataFrame, *, by_order: bool = False) -> None:
    """Stop at whole numbers that never repeat, and go in equal steps or, `by_order`, only rise."""
    numeric = features.loc[:, is_numeric(features)]
    values = numeric.to_numpy(float, na_value=np.nan)
    steps, counts = np.diff(np.sort(values, axis=0), axis=0), np.sum(~np.isnan(values), axis=0)
    distinct = ~np.any(values > np.floor(values), axis=0) & ~np.any(steps == 0, axis=0)
    # Measurements so crowded would have tied.
    serial = np.sum(steps == np.fmin.reduce(steps, axis=0, initial=np.inf), axis=0) > np.minimum(
        counts / 2, 12
    )
    if by_order:
        serial |= np.sum(np.diff(values, axis=0) > 0, axis=0) > 0.9 * len(values)
    if (found := distinct & serial & (counts >= 2 * FEW_VALUES)).any():
        raise InputError(
            f"Column {listing(numeric.columns[found])} may be a running number, which can give "
            "the outcome away. If it is, name it as the id or drop it. If it is a measurement, "
            "say that the id is none.",
            "id_column",
        )


def check_blank_ids(ids: pd.Series) -> None:
    """Stop at an id that is often blank, and warn of one that seldom is."""
    text, name = as_text(ids), listing([ids.name or "the index"])
    blank = f"The id {name} is blank in {text.isna().sum():,} rows"
    if text.isna().mean() > 0.1:
        raise InputError(
            f"{blank}. If they belong to the patient above, fill the id in. If each row is a "
            "patient, drop the column and say that the id is none.",
            "id_column",
        )
    if text.isna().any():
        warn(DataLossWarning(f"{blank}, so each of those counts as a patient. Fill it in."))


def ask_about_patients(
    who: pd.Series | None,
    ids: list[pd.Series],
    features: pd.DataFrame,
    dropped: pd.DataFrame,
    codes: NDArray,
) -> None:
    """Stop where a patient may have several rows, and the id `who` does not say so."""
    labels = [who] if who is not None else [*index_levels(features.index), *ids]
    labels = [c for c in labels if c is who or (c.is_unique and not counts_rows(c))]
    if who is None or (who.is_unique and patient_rank(who) < 2):
        # Beside what may be the patient's id, a dozen values are kinds of tumour.
        known = any(not re.search("sample|specimen", words_of(c.name)) for c in labels)
        others = [c for c in ids if c.name not in features and c.name not in dropped]
        columns = pd.concat([features, *others, dropped.apply(_numbers_if_any)], axis=1)
        name = _sharing_outcome(columns, codes, MANY_PATIENTS if known else FEWEST_PATIENTS)
        crowded = features.select_dtypes("category").nunique() >= max(MANY_PATIENTS, len(codes) / 6)
        suspects = [c.name for c in others if c.dropna().duplicated().any()]
        suspects = [] if known else [*suspects, *crowded.index[crowded]]
        if name is not None or suspects:
            sign = "may be one patient's" if name is None else "nearly always share their outcome"
            raise InputError(
                f"Rows that share a value of {listing(suspects[:1] if name is None else [name])} "
                f"{sign}. A model recognises a patient whom it has seen, so if a patient has "
                "several rows, name the id. If each row is a patient, say that the id is none.",
                "id_column",
            )
    for label in labels:
        check_blank_ids(label)
        _ask_about_visits(label, codes)


def _ask_about_visits(ids: pd.Series, codes: NDArray) -> None:
    """Stop at ids such as P01_V1, whose stems have few endings, or else share an outcome."""
    rows = np.intersect1d(first_rows(id_key(ids)), np.flatnonzero(as_text(ids).notna()))
    cells = as_text(ids).iloc[rows]
    for part in (_LAST_PART, _FIRST_PART):
        stems, ends = cells.str.replace(part, "", regex=True), cells.str.extract(f"({part})")[0]
        if not FEWEST_PATIENTS <= stems.nunique() < len(cells):
            continue
        # A first part with few values is as often the site.
        few = part == _LAST_PART and ends.nunique() <= min(2 * stems.nunique(), len(cells) / 3)
        if few or chance_of_agreement(pd.factorize(stems)[0], codes[rows]) < CHANCE:
            alike = cells[stems == stems[stems.duplicated()].iloc[0]].iloc[:2]
            raise InputError(
                f"In {listing([ids.name or 'the index'])}, {listing(alike)} may be visits of one "
                "patient. If so, add a column with the patient alone, and name it as the id. If "
                "they are different patients, name this one.",
                "id_column",
            )


def _sharing_outcome(frame: pd.DataFrame, codes: NDArray, fewest: int) -> Hashable:
    """Name a column of at least `fewest` values whose repeats share their outcome, if any."""
    values = as_numbers(frame)
    steps = np.diff(np.sort(values, axis=0), axis=0)
    n_values, n_repeats = np.sum(steps > 0, axis=0) + 1, np.sum(steps == 0, axis=0)
    found, numeric = [], is_numeric(frame)
    for i in np.flatnonzero((n_values >= fewest) & (n_repeats >= 5)):
        key = np.unique(values[:, i], return_inverse=True, equal_nan=False)[1]
        measured = numeric[i] and np.count_nonzero(np.diff(key)) > key.max()
        # A measurement must stand out among all the columns, since most of them are one.
        limit = CHANCE / frame.shape[1] if measured else CHANCE
        if chance_of_agreement(key, codes, ordered=measured) < limit:
            found.append((measured, i))
    return frame.columns[min(found)[1]] if found else None


def _numbers_if_any(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    return numbers if numbers.count() > column.count() / 2 else column


def find_copies(features: pd.DataFrame, codes: NDArray) -> NDArray | None:
    """Number the rows so that copies share a number, if rows were copied wholesale.

    Among a few coded columns, different patients are often identical. So copies are far more
    than chance makes, and nearly always share their outcome.
    """
    key = row_keys(features)
    if not FEW_VALUES < key.max() + 1 < len(key) or chance_of_agreement(key, codes) > CHANCE:
        return None
    # How many twins each row would have if the columns were independent.
    expected = np.full(len(key), len(key) - 1.0)
    for column in as_numbers(features).T:
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected *= counts[inverse] / len(key)
    return key if np.sum(np.bincount(key)[key] - 1) > 3 * expected.sum() else None


def row_keys(frame: pd.DataFrame) -> NDArray:
    """Number the distinct rows."""
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(row.tobytes(), len(seen)) for row in as_numbers(frame) + 0.0])


def as_numbers(frame: pd.DataFrame) -> NDArray:
    """Number the values of text columns, so that all can be compared as one array."""
    numeric, values = is_numeric(frame), np.empty(frame.shape)
    values[:, numeric] = frame.loc[:, numeric].to_numpy(float, na_value=np.nan)
    for i in np.flatnonzero(~numeric):
        column = frame.iloc[:, i]
        values[:, i] = np.where(column.isna(), np.nan, id_key(column))
    return values


def chance_of_agreement(key: NDArray, codes: NDArray, *, ordered: bool = False) -> float:
    """Return how likely rows with one key are to share their outcome so often by chance.

    It is 1 unless nine in ten do, in every class. If the key is `ordered`, chance is how often
    the next key has that outcome too, so a good predictor is no surprise.
    """
    counts = np.zeros((key.max() + 1, codes.max() + 1))
    np.add.at(counts, (key, codes), 1)
    sizes, outcomes = counts.sum(axis=1), counts.argmax(axis=1)
    repeated = sizes > 1
    pure = repeated & (counts.max(axis=1) == sizes)
    if not pure.any() or np.any(counts[pure].sum(0) < 0.9 * counts[repeated].sum(0)):
        return 1.0
    shares = np.bincount(outcomes)[outcomes] / len(outcomes)
    by_chance = np.mean((shares ** (sizes - 1))[repeated])
    if ordered:
        by_chance = max(by_chance, np.mean((outcomes == np.roll(outcomes, 1))[repeated]))
    return float(bdtrc(pure.sum() - 1, repeated.sum(), by_chance))
