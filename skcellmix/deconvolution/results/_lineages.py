"""Sum cell types into lineages, and calibrate them on samples that were measured."""

from collections.abc import Hashable, Mapping
from difflib import get_close_matches
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._errors import InputError, listing, warn_of_loss
from ..._core._spelling import category_key
from .._rows import to_fractions

Lineages: TypeAlias = Mapping[Hashable, Hashable] | pd.Series | None

# Added to a mean fraction, so that a rare type's factor does not rest on noise.
PSEUDOFRACTION = 0.01
N_ROUNDS = 100
# The part of a type's squared error that differs between samples, which no factor can remove.
UNSHARED = 1 / 4


class Calibration(NamedTuple):
    """How the fractions of cell types become the result's columns."""

    members: pd.DataFrame
    """Types × lineages, with 1 where the type belongs."""
    factors: NDArray
    covered: NDArray
    """Flags the types that the measurements covered."""
    n_measured: int = 0
    misfit: float = 0.0
    """The mean square of the measured samples' errors, as angles, after the factors."""

    def apply(self, fractions: NDArray) -> NDArray:
        """Change the ratios among the covered types, but not their sum, and add up lineages."""
        before = fractions * self.covered
        scaled = _shares(before * self.factors) * before.sum(axis=1, keepdims=True)
        return (fractions - before + scaled) @ self.members.to_numpy()

    def remaining(self, variance: NDArray, fractions: NDArray) -> NDArray:
        """Return what the measurements leave of each sample's `variance`, in each column."""
        n, variance = max(self.n_measured, 1), variance[:, None]
        # What they show is weighed against a guess that is worth two more samples.
        left = (n * self.misfit + 2 * UNSHARED * variance) / (n + 1) * (1 + 1 / n)
        settled = np.outer(fractions @ self.covered, ~self.covered @ self.members.to_numpy() == 0)
        return settled * left + (1 - settled) * variance


def to_angle(fractions: NDArray) -> NDArray:
    """Return the arcsine of the root, on which rare and common types err about alike."""
    return np.arcsin(np.sqrt(np.clip(fractions, 0, 1)))


def name_groups(names: pd.Index, lineages: Lineages) -> pd.Index:
    """Return each name's lineage, forgiving case and spaces. One that it lacks is its own."""
    if lineages is None:
        return names
    is_map = isinstance(lineages, Mapping | pd.Series)
    if not (is_map and all(map(pd.api.types.is_scalar, dict(lineages).values()))):
        text = "Lineages must map each cell type to one group, as in {'CD4': 'T', 'CD8': 'T'}."
        raise InputError(text, "lineages")
    # Cluster numbers come back from a file as text.
    exact = {str(name): group for name, group in lineages.items() if not pd.isna(group)}
    own = set(map(str, names))
    loose = {category_key(name): group for name, group in exact.items() if name not in own}
    return pd.Index([exact.get(str(name), loose.get(category_key(name), name)) for name in names])


def group_members(types: pd.Index, lineages: Lineages) -> pd.DataFrame:
    """Return types × lineages, with 1 where the type belongs."""
    codes, names = name_groups(types, lineages).factorize()
    if lineages is not None:
        _check_keys(types, list(dict(lineages)))
    return pd.DataFrame(np.eye(len(names))[codes], types, names)


def calibrate(
    fractions: pd.DataFrame, measured: pd.DataFrame | None, lineages: Lineages
) -> Calibration:
    """Find the factors that bring the mean `fractions` to the `measured`, by sample name."""
    ones = np.ones(fractions.shape[1])
    plain = Calibration(group_members(fractions.columns, lineages), ones, ones == 0)
    if measured is None:
        return plain
    if measured.index.has_duplicates:
        repeated = listing(measured.index[measured.index.duplicated()])
        raise InputError(f"Sample {repeated} is measured twice. Keep one row.", "measured")
    measured = check_shares(measured, measured.notna().to_numpy(), "measured")
    members, measured = _resolve(measured, fractions.columns, lineages)
    rows = measured.index.astype(str).get_indexer(fractions.index.astype(str))
    usable = (rows >= 0) & fractions.notna().all(axis=1).to_numpy()
    if not usable.any():
        warn_of_loss(
            f"None of the measured samples ({listing(measured.index, 3)}) is among those "
            f"fitted ({listing(fractions.index, 3)}), so nothing is calibrated.",
            "measured",
        )
        return plain
    estimated, truth = fractions.to_numpy()[usable] @ members, measured.to_numpy()[rows[usable]]
    # A gap leaves its column out of its row.
    known = ~np.isnan(truth) & (truth > 0).any(axis=1, keepdims=True)
    estimated, truth = estimated * known, _shares(np.nan_to_num(truth))
    factors = np.ones(estimated.shape[1])
    for _ in range(N_ROUNDS):
        unscaled = _shares(estimated * factors).mean(axis=0) / factors
        factors = (truth.mean(axis=0) + PSEUDOFRACTION) / (unscaled + PSEUDOFRACTION)
    errors = to_angle(_shares(estimated * factors)) - to_angle(truth)
    covered, misfit = members.sum(axis=1) > 0, np.sum(errors**2) / max(known.sum(), 1)
    factors = np.where(covered, members @ factors, 1)
    return Calibration(plain.members, factors, covered, len(truth), misfit)


def _check_keys(types: pd.Index, keys: list[Hashable]) -> None:
    """Ask about a key that matches no type, but is much like one that has no key."""
    ours, theirs = ({category_key(name): name for name in names} for names in (types, keys))
    strays = theirs.keys() - ours.keys()
    if len(strays) == len(theirs):
        raise InputError(
            f"The lineages are for {listing(keys, 3)}, and the signature has none of "
            f"these. Map its cell types, such as {listing(types, 3)}, to their groups.",
            "lineages",
        )
    # A list that is mostly of other references' labels has many near misses.
    cutoff = 0.9 if len(strays) > len(theirs) / 2 + 1 else 0.6
    for name in sorted(ours.keys() - theirs.keys()):
        for near in get_close_matches(name, strays, 1, cutoff):
            raise InputError(
                f"The lineages name {theirs[near]!r}, which the signature lacks, but not its "
                f"cell type {ours[name]!r}. If that is meant, correct the spelling. If not, map "
                f"{ours[name]!r} to itself.",
                "lineages",
            )


def check_shares(table: pd.DataFrame, needed: NDArray, parameter: str) -> pd.DataFrame:
    """Return samples × types as numbers, or name the first `needed` one that is no share."""
    values = table.apply(pd.to_numeric, errors="coerce").astype(float)
    for row, column in np.argwhere(needed & ~(np.isfinite(values) & (values >= 0)).to_numpy()):
        raise InputError(
            f"The fraction of {listing([table.columns[column]])} in sample "
            f"{listing([table.index[row]])} is {listing([table.iat[row, column]])}. Give a "
            "fraction or a percentage for each cell type, and no other columns.",
            parameter,
        )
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
            "Give samples in rows, and use the same names or map them with `lineages=FILE`.",
            "measured",
        )
    if len(strangers):
        text = f"The measured {listing(strangers)} is no cell type or lineage, and is left out."
        warn_of_loss(text, "measured")
    return np.array(members, dtype=float).T, pd.concat(columns, axis=1)


def _shares(rows: NDArray) -> NDArray:
    return np.nan_to_num(to_fractions(rows))
