"""Say whose each row is, from what is stated or plain, and ask where that is in doubt."""

import re
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtrc, ndtri

from ..._core._columns import (
    FEW_KINDS,
    FEW_VALUES,
    ID,
    SITE,
    TEXT,
    counts_rows,
    is_shared,
    patient_rank,
    words_of,
)
from ..._core._errors import InputError, listing
from ..._core._spelling import as_text, category_key
from ._decisions import Decisions, Stated
from ._schema import is_numeric

# What is less likely than this is not put down to chance.
CHANCE = 1e-3
# Fewer values than this are stages or sites, and not patients.
FEWEST_PATIENTS, MANY_PATIENTS = 6, 20

_FIRST_PART = r"^[^\W_]*[\W_]+"
_LAST_PART = r"[\W_]+[^\W_]*$|(?<=\d)[^\W\d_]+\d*$"
_VISIT = re.compile(r"visit|time|day|week|month|year|period|cycle|wave|eye|side|rep|sample|lesion")


class Whose(NamedTuple):
    """What `find_patients` makes of a table."""

    patients: NDArray
    """For each row its patient's number, from 0."""
    names: NDArray
    """For each row its patient's name."""
    remarks: dict[str, str]
    """Which rows were joined and why, each with its advice, if the user should be warned."""
    questions: list[InputError]


def find_patients(
    frame: pd.DataFrame, decisions: Decisions, codes: NDArray, stated: Stated
) -> Whose:
    """Number the patients, given each row's outcome as `codes`. Any groups are in row order."""
    ids = [frame[name] for name, role in decisions.found.items() if role == ID]
    levels, groups = index_levels(frame.index), stated.groups
    questions: list[InputError] = []
    if groups is not None:
        rivals = [pd.Series(groups)]
    elif stated.ids:
        rivals = [_stated_id(frame, stated.ids)]
        questions += _Doubts(frame, decisions.features, codes, decisions, stated).blanks(rivals[0])
    else:
        rivals = _plain_ids(ids, levels)
    who, is_stated = next(iter(rivals), None), groups is not None or bool(stated.ids)
    patients = np.arange(len(frame)) if who is None else id_key(who)
    remarks = _remarks(who, patients, is_stated) if groups is None or repeats(patients) else {}

    has_ids = who is not None or any(column.is_unique for column in ids)
    merged = _with_copies(patients, decisions.features, codes, has_ids or stated.id_column is None)
    if n_copies := patients.max() - merged.max():
        remark = f"Of {len(frame):,} rows, {n_copies:,} copy another"
        if is_stated:
            remark += " under an id of their own, which flatters the scores."
        else:
            remark += ". Each counts as one patient with its original, but copies distort risks."
        remarks[remark] = "Remove them if you can."
    if not is_stated and stated.id_column is not None:
        # Copies would pass for a patient's rows, and hide the real ones.
        rows = np.isin(patients, patients[first_rows(merged)])
        doubts = _Doubts(frame[rows], decisions.features[rows], codes[rows], decisions, stated)
        questions += doubts.ask([rival[rows] for rival in rivals])
    patients = patients if is_stated else merged
    return Whose(patients, _names([*rivals, *levels, *ids], patients), remarks, questions)


def index_levels(rows: pd.Index) -> list[pd.Series]:
    """Return the levels of an index. Numbers without a name only count rows, and are left out."""
    levels = [pd.Series(rows.get_level_values(level)) for level in range(rows.nlevels)]
    return [level for level in levels if level.name is not None or level.dtype.kind not in "iu"]


def id_key(column: pd.Series) -> NDArray:
    """Number ids as they first appear, however they are spelt. Each blank is one of its own."""
    codes = pd.factorize(as_text(column).map(category_key, na_action="ignore"))[0]
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def first_rows(patients: NDArray) -> NDArray:
    """Return the position of each patient's first row."""
    return np.unique(patients, return_index=True)[1]


def repeats(patients: NDArray) -> bool:
    """Say whether any patient has several rows."""
    return len(np.unique(patients)) < len(patients)


def as_numbers(frame: pd.DataFrame) -> NDArray:
    """Number the values of text columns, so that all can be compared as one array."""
    numeric, values = is_numeric(frame), np.empty(frame.shape)
    values[:, numeric] = frame.loc[:, numeric].to_numpy(float, na_value=np.nan)
    for i in np.flatnonzero(~numeric):
        column = frame.iloc[:, i]
        values[:, i] = np.where(column.isna(), np.nan, id_key(column))
    return values


def row_keys(values: NDArray) -> NDArray:
    """Number the distinct rows."""
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(row.tobytes(), len(seen)) for row in values + 0.0])


def _stated_id(frame: pd.DataFrame, names: list[Hashable]) -> pd.Series:
    """Return one id made of these columns or index levels, which is blank where any of them is."""
    parts = [frame[n] if n in frame else pd.Series(frame.index.get_level_values(n)) for n in names]
    first, *others = (as_text(part).reset_index(drop=True) for part in parts)
    return first.str.cat(others, ", ").rename(",".join(map(str, names))) if others else parts[0]


def _plain_ids(ids: list[pd.Series], levels: list[pd.Series]) -> list[pd.Series]:
    """Return what is surest to be the patient's id. Several may disagree."""
    ranked = [(patient_rank(column), column) for column in [*levels, *ids]]
    best = max((rank for rank, _ in ranked), default=0)
    rivals = [column for rank, column in ranked if rank == best > 0]
    # Whatever its name, the user has made this the name of the rows.
    rivals += [level for level in _repeating_index(levels) if _is_many(level)]
    return [column for column in rivals if not counts_rows(column)] or rivals


def _repeating_index(levels: list[pd.Series]) -> list[pd.Series]:
    unshared = [c for c in levels if not (c.is_unique or is_shared(c.name) or patient_rank(c))]
    return [level for level in unshared if len(levels) == 1 and level.nunique() > FEW_KINDS]


def _is_many(column: pd.Series) -> bool:
    return column.nunique() >= max(MANY_PATIENTS, len(column) / 6)


def _remarks(who: pd.Series | None, patients: NDArray, is_stated: bool) -> dict[str, str]:
    remarks = {}
    if who is not None and (n_blank := as_text(who).isna().sum()):
        text = f"The id is blank in {n_blank:,} rows, so each of those counts as a patient."
        remarks[text] = "Fill it in."
    if who is not None and repeats(patients):
        source = "an id" if who.name is None else f"a value of {listing([who.name])}"
        text = f"Rows that share {source} count as one patient, and are never split up."
        remarks[text] = "" if is_stated else f"To confirm that, give {_naming(who)}."
    return remarks


def _names(candidates: list[pd.Series], patients: NDArray) -> NDArray:
    """Name the patients by the first column that tells them apart, or by their first row."""
    first = first_rows(patients)
    for column in candidates:
        names = column.iloc[first]
        if names.is_unique and names.notna().all():
            return names.to_numpy()[patients]
    return first[patients]


def _with_copies(
    patients: NDArray, features: pd.DataFrame, codes: NDArray, are_named: bool
) -> NDArray:
    """Give one number to patients who share a row, if rows were plainly copied wholesale.

    Among a few coded columns, different patients are often identical, but only the usual ones.
    Copies are made of unusual rows too, and nearly always share their outcome. Where the rows
    `are_named` as different patients, only measurements can show otherwise.
    """
    values = as_numbers(features)
    rows = first_rows(row_keys(np.c_[patients, values]))
    key = row_keys(values := values[rows])
    if not FEW_VALUES < key.max() + 1 < len(key) or _chance(key, codes[rows]) > CHANCE:
        return patients
    # How many twins each distinct row would have if the columns were independent.
    distinct, twins = values[first_rows(key)], np.bincount(key) - 1
    expected, most_values = np.full(len(distinct), len(key) - 1.0), 0
    for column in distinct.T:
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected *= counts[inverse] / len(distinct)
        most_values = max(most_values, len(counts))
    is_rare = expected <= min(np.median(expected), 0.05)
    if np.mean(is_rare[twins > 0]) < 0.25 or (are_named and most_values <= 2 * FEW_VALUES):
        return patients
    ends = patients[rows], patients[rows[first_rows(key)]][key]
    links = sparse.coo_array((np.ones(len(key)), ends), (patients.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][patients]


class _Doubts(NamedTuple):
    """The questions about rows, where a patient may have several, or an id several patients."""

    frame: pd.DataFrame
    features: pd.DataFrame
    codes: NDArray
    decisions: Decisions
    stated: Stated

    def ask(self, rivals: list[pd.Series]) -> Iterator[InputError]:
        """Ask them all, given the columns that are surest to be the patient's id."""
        if len({id_key(column).tobytes() for column in rivals}) > 1:
            counts = [f"{_title(c)} ({c.nunique():,})" for c in rivals]
            yield InputError(
                f"The ids {' and '.join(counts)} count different numbers of patients. Name the one "
                f"whose rows must stay together: {' or '.join(map(_naming, rivals))}."
            )
            return
        ids = [name for name, role in self.decisions.found.items() if role == ID]
        others = [*index_levels(self.frame.index), *(self.frame[name] for name in ids)]
        labels = rivals[:1] or [c for c in others if c.is_unique and not counts_rows(c)]
        if not rivals or (rivals[0].is_unique and patient_rank(rivals[0]) < 2):
            # Beside what may be the patient's id, a dozen values are kinds of tumour.
            known = any(not re.search("sample|specimen", words_of(c.name)) for c in labels)
            yield from self.repeats(ids, known)
        elif not rivals[0].is_unique:
            yield from islice(self.restarts(rivals[0]), 1)
        for label in labels:
            yield from self.blanks(label)
            yield from islice(self.visits(label), 1)

    def each_row(self) -> str:
        """Return the words for "each row is a patient", which must not make features of the ids."""
        names = [n for n, role in self.decisions.schema.left_out.items() if role in (ID, TEXT)]
        return "`id_column=None`" + f" and {self.stated.adding('drop', names)}" * bool(names)

    def blanks(self, ids: pd.Series) -> Iterator[InputError]:
        """Ask about an id that many rows lack."""
        if (blank := as_text(ids).isna()).mean() > 0.1:
            yield InputError(
                f"The id {_title(ids)} is blank in {blank.sum():,} rows. If they belong to the "
                f"patient above, fill it in. If each row is a patient, give {self.each_row()}."
            )

    def repeats(self, ids: list[Hashable], known: bool) -> Iterator[InputError]:
        """Ask about columns whose repeated values may each be one patient's."""
        frame, features, codes, _, stated = self
        features = features.drop(columns=[*stated.keep, *stated.categorical], errors="ignore")
        unused = frame[[*dict.fromkeys([*ids, *stated.drop])]].apply(_numbers_if_any)
        columns = pd.concat([unused, features.drop(columns=ids, errors="ignore")], axis=1)
        fewest = MANY_PATIENTS if known else FEWEST_PATIENTS
        suspects = [columns[name] for name in _sharing_outcome(columns, features, codes, fewest)]
        sign = "nearly always share their outcome" if suspects else "may be one patient's"
        if not known:
            used = (frame[name] for name in ids if name not in stated.drop)
            suspects += [column for column in used if not column.dropna().is_unique]
            words = features.loc[:, ~is_numeric(features)]
            suspects += [c for name, c in words.items() if _is_many(c) and not is_shared(name)]
            suspects += _repeating_index(index_levels(frame.index))
        if names := [*dict.fromkeys(column.name for column in suspects)]:
            otherwise = stated.adding("keep", names) if {*names} <= {*features} else self.each_row()
            yield InputError(
                f"Rows that share a value of {_title(suspects[0])} {sign}. A model recognises a "
                f"patient whom it has seen, so if that is the patient, give {_naming(suspects[0])}"
                f". If each row is a patient, give {otherwise}."
            )

    def restarts(self, ids: pd.Series) -> Iterator[InputError]:
        """Ask about ids that come again at another site, or in unlike rows further down."""
        key, frame = id_key(ids), self.frame
        levels = [level for level in index_levels(frame.index) if not level.is_unique]
        parts = frame.loc[:, frame.nunique().between(2, len(frame) / 5)].items()
        for site in [*levels, *(column for _, column in parts)]:
            sites, words = pd.factorize(site, use_na_sentinel=False)[0], words_of(site.name)
            rows = first_rows(key * (sites.max() + 1) + sites)
            # Of the ids beyond the largest site's, most have been used before.
            n_again, n_later = len(rows) - key.max() - 1, len(rows) - np.bincount(sites[rows]).max()
            if site.name in (None, ids.name) or n_again <= n_later / 2:
                continue
            is_block = np.count_nonzero(np.diff(sites)) == sites.max() and not _VISIT.search(words)
            others = as_numbers(self.features.drop(columns=site.name, errors="ignore"))
            pairs = key[rows], np.c_[others, self.codes][rows], sites[rows]
            is_unlike = is_block and n_again >= MANY_PATIENTS and not _alike(*pairs)
            if re.search(rf"\b(?:{SITE})\b", words) or is_unlike:
                both = f"`id_column={f'{site.name},{ids.name}'!r}`" if ids.name else "each an id"
                yield InputError(
                    f"The ids in {_title(ids)} come again under another value of {site.name!r}. If "
                    f"they are different patients, give {both}. If not, give {_naming(ids)}."
                )

    def visits(self, ids: pd.Series) -> Iterator[InputError]:
        """Ask about ids such as P01_V1, whose stems have few endings, or else share an outcome."""
        rows = np.intersect1d(first_rows(id_key(ids)), np.flatnonzero(as_text(ids).notna()))
        cells = as_text(ids).iloc[rows]
        for part in (_LAST_PART, _FIRST_PART):
            stems, ends = cells.str.replace(part, "", regex=True), cells.str.extract(f"({part})")[0]
            if not FEWEST_PATIENTS <= stems.nunique() < len(cells):
                continue
            # A first part with few values is as often the site.
            few = part == _LAST_PART and ends.nunique() <= min(2 * stems.nunique(), len(cells) / 3)
            if few or _chance(pd.factorize(stems)[0], self.codes[rows]) < CHANCE:
                alike = cells[stems == stems[stems.duplicated()].iloc[0]].iloc[:2]
                yield InputError(
                    f"In {_title(ids)}, {listing(alike)} may be visits of one patient. If so, add "
                    "a column with the patient alone, and give `id_column=COLUMN`. If they are "
                    f"different patients, give {_naming(ids)}."
                )


def _title(column: pd.Series) -> str:
    return "the index" if column.name is None else listing([column.name])


def _naming(column: pd.Series) -> str:
    return "`groups=X.index`" if column.name is None else f"`id_column={column.name!r}`"


def _sharing_outcome(
    columns: pd.DataFrame, features: pd.DataFrame, codes: NDArray, fewest: int
) -> list[Hashable]:
    """Name the columns of at least `fewest` values whose repeats share their outcome."""
    values = as_numbers(columns)
    steps = np.diff(np.sort(values, axis=0), axis=0)
    n_values, n_repeats = np.sum(steps > 0, axis=0) + 1, np.sum(steps == 0, axis=0)
    found, numeric = [], is_numeric(columns)
    for i in np.flatnonzero((n_values >= fewest) & (n_repeats >= 5)):
        name, key = columns.columns[i], np.unique(values[:, i], False, True, equal_nan=False)[1]
        measured = numeric[i] and np.count_nonzero(np.diff(key)) > key.max()
        # A measurement must stand out among all the columns, since most of them are one.
        if _chance(key, codes, ordered=measured) >= CHANCE / (columns.shape[1] if measured else 1):
            continue
        # A cause of death has values for one outcome, and a birth weight's runs from one outcome
        # to the other. Both share the outcome because they tell it, unless the rows are alike.
        by_value = codes[first_rows(key)][: n_values[i]]
        tells = np.count_nonzero(np.diff(by_value)) <= codes.max() if numeric[i] else False
        tells |= np.sum(np.bincount(by_value) > 1) < 2
        others = as_numbers(features.drop(columns=name, errors="ignore"))
        if not tells or _alike(key, others, codes, 0.7):
            found.append((measured, i))
    return [columns.columns[i] for _, i in sorted(found)]


def _alike(key: NDArray, values: NDArray, within: NDArray, least: float = 0.0) -> bool:
    """Say whether, `within` groups, rows with one key agree in any column beyond chance."""
    # Shuffled, since neighbours in a sorted table are alike anyway.
    order = np.lexsort([np.random.default_rng(0).random(len(key)), key])
    pairs = np.flatnonzero(np.diff(key[order]) == 0)
    ranks = pd.DataFrame(values).groupby(within).rank(pct=True)
    ranks = (ranks - ranks.groupby(within).transform("mean")).fillna(0).to_numpy()
    first, second = ranks[order[pairs]], ranks[order[pairs + 1]]
    agreement = 2 * np.sum(first * second, axis=0) / np.sum(first**2 + second**2, axis=0).clip(1e-9)
    by_chance = -ndtri(0.01 / max(values.shape[1], 1)) / np.sqrt(len(pairs))
    return bool(np.any(agreement > max(least, min(by_chance, 0.99))))


def _numbers_if_any(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    return numbers if numbers.count() > column.count() / 2 else column


def _chance(key: NDArray, codes: NDArray, *, ordered: bool = False) -> float:
    """Return how likely rows with one key are to share their outcome so often by chance.

    It is 1 unless nine in ten do, in every class. If the key is `ordered`, chance is how often
    the next key has that outcome too, so a good predictor is no surprise.
    """
    counts = np.zeros((key.max() + 1, codes.max() + 1))
    np.add.at(counts, (key, codes), 1)
    sizes, outcomes = counts.sum(axis=1), counts.argmax(axis=1)
    repeated = sizes > 1
    pure = repeated & (counts.max(axis=1) == sizes)
    if pure.sum() < 3 or np.any(counts[pure].sum(0) < 0.9 * counts[repeated].sum(0)):
        return 1.0
    shares = np.bincount(outcomes)[outcomes] / len(outcomes)
    by_chance = np.mean((shares ** (sizes - 1))[repeated])
    if ordered:
        by_chance = max(by_chance, np.mean((outcomes == np.roll(outcomes, 1))[repeated]))
    return float(bdtrc(pure.sum() - 1, repeated.sum(), by_chance))
