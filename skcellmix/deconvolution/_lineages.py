"""Sum cell types into lineages, and calibrate them on samples that were measured."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core._errors import DataLossWarning, InputError, listing, warn

Lineages: TypeAlias = Mapping[Hashable, Hashable] | pd.Series | None

# Added to a mean fraction, so that a rare type's factor does not rest on noise.
PSEUDOFRACTION = 0.01
N_ROUNDS = 100


class Calibration(NamedTuple):
    """A factor for each cell type, and whether the measurements covered it."""

    factors: NDArray
    covered: NDArray

    def apply(self, estimates: NDArray) -> NDArray:
        """Change the ratios among the covered types, and leave their sum as it is."""
        before, scaled = estimates * self.covered, estimates * self.covered * self.factors
        total = scaled.sum(axis=1, keepdims=True)
        scaled *= before.sum(axis=1, keepdims=True) / np.where(total > 0, total, 1)
        return estimates - before + scaled


def name_groups(names: pd.Index, lineages: Lineages) -> pd.Index:
    """Return the lineage of each name. One that `lineages` lacks is its own."""
    if lineages is None:
        return names
    is_map = isinstance(lineages, Mapping | pd.Series)
    if not (is_map and all(map(pd.api.types.is_scalar, dict(lineages).values()))):
        text = "Lineages must map each cell type to one group, as in {'CD4': 'T', 'CD8': 'T'}."
        raise InputError(text, "lineages")
    # Cluster numbers come back from a file as text.
    known = {str(name): group for name, group in lineages.items() if not pd.isna(group)}
    return pd.Index([known.get(str(name), name) for name in names])


def group_members(types: pd.Index, lineages: Lineages) -> pd.DataFrame:
    """Return types × lineages, with 1 where the type belongs."""
    groups = name_groups(types, lineages)
    if lineages is not None and not types.astype(str).isin(map(str, dict(lineages))).any():
        raise InputError(
            f"The lineages are for {listing(dict(lineages), 3)}, and the signature has none of "
            f"these. Map its cell types, such as {listing(types, 3)}, to their groups.",
            "lineages",
        )
    codes, names = groups.factorize()
    return pd.DataFrame(np.eye(len(names))[codes], types, names)


def calibrate(fractions: pd.DataFrame, measured: pd.DataFrame, lineages: Lineages) -> Calibration:
    """Find the factors that bring the mean `fractions` to the `measured`, by sample name."""
    n_types = fractions.shape[1]
    members, measured = _resolve(_check_measured(measured), fractions.columns, lineages)
    rows = measured.index.astype(str).get_indexer(fractions.index.astype(str))
    usable = (rows >= 0) & fractions.notna().all(axis=1).to_numpy()
    if not usable.any():
        warn(
            DataLossWarning(
                f"None of the measured samples ({listing(measured.index, 3)}) is among those "
                f"fitted ({listing(fractions.index, 3)}), so nothing is calibrated.",
                "measured",
            )
        )
        return Calibration(np.ones(n_types), np.zeros(n_types, dtype=bool))
    factors = _factors(fractions.to_numpy()[usable] @ members, measured.to_numpy()[rows[usable]])
    covered = members.sum(axis=1) > 0
    return Calibration(np.where(covered, members @ factors, 1), covered)


def _check_measured(measured: pd.DataFrame) -> pd.DataFrame:
    values = measured.apply(pd.to_numeric, errors="coerce").astype(float)
    bad = (measured.notna() & ~(np.isfinite(values) & (values >= 0))).to_numpy()
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise InputError(
            f"The measured {listing([measured.columns[column]])} of sample "
            f"{listing([measured.index[row]])} is {listing([measured.iat[row, column]])}. "
            "Give a fraction or a percentage, or leave it empty.",
            "measured",
        )
    if measured.index.has_duplicates:
        repeated = listing(measured.index[measured.index.duplicated()])
        raise InputError(f"Sample {repeated} is measured twice. Keep one row.", "measured")
    return values


def _resolve(
    measured: pd.DataFrame, types: pd.Index, lineages: Lineages
) -> tuple[NDArray, pd.DataFrame]:
    """Return types × columns, with 1 where a column covers the type, and those columns.

    Columns that are the signature's own types stand for themselves. Any others of a
    lineage are added up, and stand for all of it.
    """
    groups, names = name_groups(types, lineages).astype(str), types.astype(str)
    measured = measured.rename(columns=str)
    owners = name_groups(measured.columns, lineages).astype(str)
    members, columns = [], []
    for group in owners.intersection(groups, sort=False):
        part = measured.loc[:, owners == group]
        if part.columns.isin(names).all() and group not in part:
            members += [names == name for name in part]
            columns += [column for _, column in part.items()]
        else:
            members.append(groups == group)
            columns.append(part[group] if group in part else part.sum(axis=1, skipna=False))
    strangers = measured.columns[~owners.isin(groups)]
    if len(columns) < 2:
        raise InputError(
            "Calibration needs two or more measured cell types or lineages of the result "
            f"({listing(groups.unique())}), but the columns are {listing(measured.columns)}. "
            "Give samples in rows, and use the same names or map them to lineages.",
            "measured",
        )
    if len(strangers):
        text = f"The measured {listing(strangers)} is no cell type or lineage, and is left out."
        warn(DataLossWarning(text, "measured"))
    return np.array(members, dtype=float).T, pd.concat(columns, axis=1)


def _factors(estimated: NDArray, measured: NDArray) -> NDArray:
    """Scale each column until the mean shares agree. A gap leaves its column out of its row."""
    known = ~np.isnan(measured) & (measured > 0).any(axis=1, keepdims=True)
    estimated, target = estimated * known, _shares(np.nan_to_num(measured)).mean(axis=0)
    factors = np.ones(estimated.shape[1])
    for _ in range(N_ROUNDS):
        unscaled = _shares(estimated * factors).mean(axis=0) / factors
        factors = (target + PSEUDOFRACTION) / (unscaled + PSEUDOFRACTION)
    return factors


def _shares(rows: NDArray) -> NDArray:
    totals = rows.sum(axis=1, keepdims=True)
    return rows / np.where(totals > 0, totals, 1)
