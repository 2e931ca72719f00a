"""Turn the labels of a reference, or CIBERSORT's class table, into codes of cell types."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._alignment import align_labels
from ..._core._errors import DataLossWarning, InputError, RemarkWarning, listing, warn
from ..._core._tables import Table, TableLike, as_table

# Past this many labels, they are names of cells rather than of types.
MOST_TYPES = 500
# Fewer single cells than this leave most genes of a type unseen.
FEWEST_CELLS = 10


def type_codes(y: TableLike, table: Table, usable: NDArray) -> tuple[NDArray, pd.Index]:
    """Return the code of each row's type, -1 where it has none, and the sorted types."""
    given = as_table(y)
    if given.shape[1] > 1:
        labels = _from_classes(as_table(y, names_first=True).frame(), table)
    else:
        labels = pd.Series(align_labels(y, table, "The cell type", complete=False), dtype=object)
        labels = labels.map(lambda name: name.strip() or None if isinstance(name, str) else name)
        if (gaps := labels.isna().to_numpy()).any():
            warn(
                DataLossWarning(
                    f"Cell {listing(table.rows[gaps], 3)} has no label and is left out of the "
                    "signature."
                )
            )
    codes, types = pd.factorize(labels.where(usable), sort=True)
    types = pd.Index(types.tolist())
    if types.dtype.kind == "f" and (types == types.round()).all():
        # A gap has made floats of cluster numbers.
        types = types.astype(int)
    if not 2 <= len(types) <= MOST_TYPES:
        raise InputError(
            f"A signature needs at least two cell types, and at most {MOST_TYPES}; got "
            f"{listing(types) or 'none'}. Check that the labels are the cells' types."
        )
    sizes = np.bincount(codes[codes >= 0])
    if sizes.min() < FEWEST_CELLS <= sizes.max() / 2:
        warn(
            RemarkWarning(
                f"Cell type {listing(types[sizes < FEWEST_CELLS])} has under {FEWEST_CELLS} rows. "
                "So few single cells give a noisy profile, which can halve its fraction. Check "
                "the label's spelling, merge it with a related type, or leave it out."
            )
        )
    if sizes.max() == 1:
        warn(
            RemarkWarning(
                f"Each of {listing(types)} is taken for a cell type of its own, with one profile. "
                "If some are replicates, give them one label, or give CIBERSORT's class file.",
                "y",
            )
        )
    return codes, types


def _from_classes(classes: pd.DataFrame, table: Table) -> pd.Series:
    """Read types × rows, where 1 is in the class, 2 is not and 0 is to be ignored."""
    values = classes.apply(pd.to_numeric, errors="coerce")
    if values.shape[1] != len(table.rows) or not values.isin([0, 1, 2]).all(axis=None):
        raise InputError(
            "The labels must be one column, or a class table: a row for each cell type, with "
            f"0, 1 or 2 for each of the {len(table.rows):,} profiles. Got {classes.shape[0]:,} "
            f"rows of {classes.shape[1]:,} values."
        )
    if table.has_row_names and values.columns.is_unique and table.rows.isin(values.columns).all():
        values = values[table.rows]
    inside = (values == 1).to_numpy()
    if (inside.sum(axis=0) > 1).any():
        twice = listing(table.rows[inside.sum(axis=0) > 1])
        raise InputError(f"Profile {twice} is in more than one class. Give it one 1.")
    if not inside.any(axis=1).all():
        empty = listing(classes.index[~inside.any(axis=1)])
        raise InputError(f"Class {empty} has no profile. Give it a 1, or remove its row.")
    if not inside.any(axis=0).all():
        outside = listing(table.rows[~inside.any(axis=0)])
        warn(DataLossWarning(f"Profile {outside} is in no class, and is left out."))
    return pd.Series(classes.index[inside.argmax(axis=0)], dtype=object).where(inside.any(axis=0))
