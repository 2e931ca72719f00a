"""Say whose each row is, from what is stated or plain."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..._core._alignment import align_labels
from ..._core._errors import InputError, listing
from ..._core._roles import Roles, counts_rows, is_shared, patient_rank
from ..._core._spelling import as_text, category_key
from ..._core._tables import Table


def find_patients(groups: ArrayLike | None, table: Table) -> NDArray:
    """Number an estimator's patients: by `groups`, or else by the id in the index."""
    if groups is not None:
        return pd.factorize(align_labels(groups, table, "groups"))[0]
    ids = None if table.rows.is_unique and table.rows.nlevels == 1 else patient_id([], table.rows)
    return np.arange(len(table.rows)) if ids is None else id_key(ids)


def index_levels(rows: pd.Index) -> list[pd.Series]:
    """Return the levels of an index. Numbers without a name only count rows, and are left out."""
    levels = [pd.Series(rows.get_level_values(level)) for level in range(rows.nlevels)]
    return [level for level in levels if level.name is not None or level.dtype.kind not in "iu"]


def stated_id(frame: pd.DataFrame, roles: Roles) -> pd.Series:
    """Return the column, or the level of the index, that the user named."""
    name = roles.stated
    return frame[name] if name in frame else pd.Series(frame.index.get_level_values(name))


def patient_id(columns: list[pd.Series], rows: pd.Index) -> pd.Series | None:
    """Choose the patient's id among columns of ids and the index, or ask if two disagree."""
    levels = index_levels(rows)
    ranked = [(patient_rank(column), column) for column in [*levels, *columns]]
    best = max((rank for rank, _ in ranked), default=0)
    rivals = [column for rank, column in ranked if rank == best > 0]
    # Whatever its name, the user has made this the name of the rows.
    if rows.nlevels == len(levels) == 1 and not rows.is_unique and not is_shared(rows.name):
        rivals += [level for level in levels if level.nunique() > 4]
    rivals = [column for column in rivals if not counts_rows(column)] or rivals
    if len({id_key(column).tobytes() for column in rivals}) > 1:
        counts = [f"{listing([c.name or 'the index'])} ({c.nunique():,})" for c in rivals]
        raise InputError(
            f"The ids {' and '.join(dict.fromkeys(counts))} count different numbers of patients. "
            "Name the one whose rows must stay together.",
            "id_column",
        )
    return rivals[0] if rivals else None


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
