"""Decide which rows of a table are one patient."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..._core._alignment import align_labels
from ..._core._spelling import as_text, category_key
from ..._core._tables import Table
from ._columns import is_numeric
from ._identifiers import FEWEST_IDS, names_patients
from ._repeats import CHANCE, FEW_VALUES, chance_of_agreement, copies, key_of, link, repeats


def encode_groups(groups: ArrayLike | None, table: Table) -> NDArray:
    """Number the patients. Without `groups`, each row is one."""
    if groups is None:
        return np.arange(len(table.rows))
    return pd.factorize(align_labels(groups, table, "groups"))[0]


def find_patients(
    groups: ArrayLike | None, table: Table, features: NDArray, codes: NDArray
) -> NDArray:
    """Number an estimator's patients: by `groups` or else the rows' ids, and by copies."""
    levels = [level for level in index_levels(table.rows) if not level.is_unique]
    ids = repeating_ids(levels, codes) if groups is None else []
    return link([encode_groups(groups, table), copies(features, codes), *map(id_key, ids)])


def index_levels(rows: pd.Index) -> list[pd.Series]:
    return [pd.Series(rows.get_level_values(level)) for level in range(rows.nlevels)]


def id_key(column: pd.Series) -> NDArray:
    """Number ids, however they are spelt. A missing id is a patient of its own."""
    codes = pd.factorize(as_text(column).map(category_key, na_action="ignore"))[0]
    return key_of(np.where(codes < 0, np.nan, codes))


def as_numbers(frame: pd.DataFrame) -> NDArray:
    """Number the values of text columns, so that all can be compared as one array."""
    numeric = is_numeric(frame)
    values = np.empty(frame.shape)
    values[:, numeric] = frame.loc[:, numeric].to_numpy(float, na_value=np.nan)
    for position in np.flatnonzero(~numeric):
        codes = pd.factorize(as_text(frame.iloc[:, position]))[0]
        values[:, position] = np.where(codes < 0, np.nan, codes)
    return values


def repeating_ids(ids: list[pd.Series], codes: NDArray) -> list[pd.Series]:
    """Choose the ids that join rows. That of a surgeon or a visit should not."""
    repeating = [column for column in ids if repeats(id_key(column))]
    chosen = [
        column
        for column in repeating
        if names_patients(column.name) or chance_of_agreement(id_key(column), codes) < CHANCE
    ]
    if chosen or any(names_patients(column.name) for column in ids):
        return chosen
    # Unnamed numbers in an index are as often left over from joining two tables.
    named = [c for c in repeating if c.name is not None or c.dtype.kind not in "iu"]
    return sorted((c for c in named if c.nunique() >= FEWEST_IDS), key=pd.Series.nunique)[-1:]


def unnamed_id(
    frame: pd.DataFrame, values: NDArray, codes: NDArray, patients: NDArray
) -> pd.Series | None:
    """Find the column of many values whose repeats most surely share an outcome.

    Only one row of each known patient counts, so what is already known is not found again.
    """
    rows = np.unique(patients, return_index=True)[1]
    steps = np.diff(np.sort(values[rows], axis=0), axis=0)
    n_values, n_repeats = np.sum(steps > 0, axis=0) + 1, np.sum(steps == 0, axis=0)
    found = {}
    for position in np.flatnonzero((n_values > FEW_VALUES) & (n_repeats >= 5)):
        key, label = key_of(values[rows, position]), is_label(frame.iloc[rows, position])
        chance = chance_of_agreement(key, codes[rows], ordered=not label)
        # A measurement must stand out among all the columns, since most of them are one.
        suspect = chance < (10 * CHANCE if label else CHANCE / values.shape[1])
        if suspect and np.bincount(key).max() <= len(rows) / 5:
            found[int(position)] = (not label, chance)
    return frame.iloc[:, min(found, key=found.__getitem__)] if found else None


def is_label(column: pd.Series) -> bool:
    """Say whether a column is words, or whole numbers whose repeats are adjacent rows."""
    numbers = pd.to_numeric(column.dropna().astype(object), errors="coerce")
    if numbers.isna().mean() > 0.5:
        return True
    return bool((numbers % 1 == 0).all() and (numbers.diff() != 0).sum() == numbers.nunique())
