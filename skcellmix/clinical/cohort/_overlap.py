"""Find the new patients whom a model has already seen."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._errors import RemarkWarning, listing, warn
from ..._core._spelling import as_text, is_number
from ._cohort import Cohort
from ._patients import index_levels
from ._questions import row_keys


def seen_before(cohort: Cohort, new: pd.DataFrame) -> NDArray:
    """Flag and name the `new` rows that have an id of the cohort, or copy one of its rows.

    Ids that are plain numbers prove nothing, since two files may each count from 1. Nor do
    equal rows, where the cohort's own patients are often alike.
    """
    old = cohort.table.frame()
    both = pd.concat([old.astype(object), new[old.columns].astype(object)]).infer_objects()
    ours, theirs = (pd.Index(keys) for keys in np.split(row_keys(both), [len(old)]))
    seen = theirs.isin(ours) & (ours.duplicated().mean() < 0.01)
    names = [name for name in as_text(pd.Series(cohort.names)).dropna() if not is_number(name)]
    for level in index_levels(new.index):
        seen |= as_text(level).isin(names).to_numpy()
    if seen.any():
        text = f"Patient {listing(new.index[seen])} is in the cohort too, so the model has seen "
        warn(RemarkWarning(f"{text}the outcome. Such risks flatter, and are not validated."))
    return seen
