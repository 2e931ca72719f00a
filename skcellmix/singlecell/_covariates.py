"""Turn a table of covariates into numeric columns."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core._alignment import align_columns
from .._core._errors import InputError, listing

MAX_TERMS = 200

Levels = dict[Any, pd.Index | None]


def covariate_table(covariates: Any, X: Any, n_cells: int) -> pd.DataFrame:
    """Return one checked column for each covariate, in the order of the cells."""
    if covariates is None:
        return pd.DataFrame(index=range(n_cells))
    return align_columns(covariates, X, "Covariate").infer_objects()


def learn_levels(table: pd.DataFrame) -> Levels:
    """List the categories of each covariate, or None for a numeric one."""
    levels: Levels = {
        name: None if pd.api.types.is_numeric_dtype(values) else pd.Index(values.unique())
        for name, values in table.items()
    }
    for name, categories in levels.items():
        if categories is not None and len(categories) > MAX_TERMS:
            raise InputError(
                f"Covariate {name!r} has {len(categories):,} categories, and the limit "
                f"is {MAX_TERMS}. If it is a measurement, give it as numbers."
            )
    return levels


def encode(table: pd.DataFrame, levels: Levels) -> list[NDArray]:
    """Return numbers as they are, and an indicator for each category but the first."""
    if set(table.columns) != set(levels):
        raise InputError(
            f"The model was fitted with covariates [{listing(levels)}] and now has "
            f"[{listing(table.columns)}]. Pass the same covariates=; in a Pipeline, call "
            "sklearn.set_config(enable_metadata_routing=True) so that they get here."
        )
    columns = []
    for name, categories in levels.items():
        if categories is None:
            columns.append(table[name].to_numpy(dtype=float))
            if not np.isfinite(columns[-1]).all():
                raise InputError(f"Covariate {name!r} has infinite values. Correct them.")
            continue
        codes = categories.get_indexer(table[name])
        if (codes < 0).any():
            raise InputError(
                f"Covariate {name!r} has category {listing(table[name][codes < 0].unique())}"
                ", which was not there in fit. Fit on cells from every category."
            )
        columns += [(codes == code).astype(float) for code in range(1, len(categories))]
    return columns
