"""Turn a table of covariates into batches and numeric columns."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._alignment import align_columns
from ..._core._errors import InputError, listing, warn
from ..._core._tables import Table, TableLike
from ._negative_binomial import Design

# Limits on categories: in the covariate that has most, and in each of the others.
MAX_BATCHES, MAX_INDICATORS = 1000, 200


def covariate_table(covariates: TableLike | None, cells: Table) -> pd.DataFrame:
    """Return one checked column for each covariate, in the order of the cells."""
    if covariates is None:
        return pd.DataFrame(index=cells.rows)
    return align_columns(covariates, cells, "Covariate").infer_objects()


class Scaling(NamedTuple):
    """Each column's mean and SD. A constant column becomes 0, in new cells too."""

    centre: NDArray
    spread: NDArray

    @classmethod
    def of(cls, terms: NDArray) -> "Scaling":
        """Measure the columns."""
        centre, spread = terms.mean(axis=0), terms.std(axis=0)
        return cls(centre, np.where(spread > 1e-9 * np.abs(centre), spread, np.inf))

    def apply(self, terms: NDArray) -> NDArray:
        """Return the columns in SDs."""
        return (terms - self.centre) / self.spread


class Coding:
    """What `fit` learns of the covariates.

    The one with most categories gives the batches, each with its own intercept. Any other
    categories become indicator columns, which cost more.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.names = list(table.columns)
        self.numeric = [name for name in table if pd.api.types.is_numeric_dtype(table[name])]
        shares = {
            name: values.astype(str).value_counts(normalize=True).sort_index()
            for name, values in table.drop(columns=self.numeric).items()
        }
        self.shares = dict(sorted(shares.items(), key=lambda item: -len(item[1])))
        for rank, (name, found) in enumerate(self.shares.items()):
            # With a category for nearly every cell, nothing would be left to cluster.
            limit = min(MAX_INDICATORS if rank else MAX_BATCHES, max(len(table) // 2, 2))
            if len(found) > limit:
                raise InputError(
                    f"Covariate {name!r} has {len(found):,} categories, and the limit is "
                    f"{limit:,} for {len(table):,} cells. If it is a measurement, give it "
                    "as a covariate of numbers, and not as the batch."
                )
        self.n_batches = len(next(iter(self.shares.values()), ()))
        self.scaling = Scaling.of(self._raw(table)[0])

    def encode(self, table: pd.DataFrame) -> Design:
        """Return the numbers and indicators in SDs, and each cell's batch: -1 if it is new."""
        if set(table.columns) != set(self.names):
            raise InputError(
                f"The model was fitted with covariates [{listing(self.names)}] and now has "
                f"[{listing(table.columns)}]. Pass the same ones; in a Pipeline, call "
                "sklearn.set_config(enable_metadata_routing=True) so that they get here.",
                "covariates",
            )
        terms, batch = self._raw(table)
        return Design(self.scaling.apply(terms), batch)

    def _raw(self, table: pd.DataFrame) -> Design:
        columns = [_finite(table[name]) for name in self.numeric]
        codes = {name: self._codes(name, table[name]) for name in self.shares}
        for name in list(codes)[1:]:
            shares = enumerate(self.shares[name].iloc[1:], 1)
            columns += [np.where(codes[name] < 0, share, codes[name] == i) for i, share in shares]
        batch = next(iter(codes.values()), np.zeros(len(table), dtype=np.intp))
        return Design(np.reshape(columns, (len(columns), len(table))).T, batch)

    def _codes(self, name: Hashable, values: pd.Series) -> NDArray:
        codes = self.shares[name].index.get_indexer(values.astype(str))
        if (codes < 0).any():
            warn(
                f"Covariate {name!r} has category {listing(values[codes < 0].unique())}, "
                "which was not there in fit, so it is taken as the average of those that "
                "were. To remove its own effect, fit again with its cells."
            )
        return codes


def _finite(column: pd.Series) -> NDArray:
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float)
    if not np.isfinite(values).all():
        raise InputError(
            f"Covariate {column.name!r} is not a finite number for cell "
            f"{listing(column.index[~np.isfinite(values)])}. Correct it."
        )
    return values
