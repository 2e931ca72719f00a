"""Give each sample its group, covariates and pair, and check that the groups can be compared."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._alignment import align_columns
from ..._core._errors import InputError, listing, warn_of_loss
from ..._core._parameters import find_name
from ..._core._spelling import as_text, split_numbers, to_numbers
from ..._core._tables import TableLike, as_table
from ._regression import basis


class Design(NamedTuple):
    """What is known of the samples that have a group."""

    rows: NDArray
    """Their positions among all samples."""
    groups: pd.Series
    """Categorical, with the baseline first."""
    covariates: pd.DataFrame
    pairs: pd.Series | None
    adjusted: NDArray
    """An orthonormal basis of the intercept, the pairs and the covariates."""

    @property
    def indicators(self) -> NDArray:
        """A column of 0 and 1 for each group but the baseline."""
        return pd.get_dummies(self.groups, drop_first=True).to_numpy(float)

    def stack(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        """Join a table for each group but the baseline, and say in each row what is compared."""
        baseline, *others = self.groups.cat.categories
        named = [t.assign(group=g, baseline=baseline) for t, g in zip(tables, others, strict=True)]
        return pd.concat(named)[["group", "baseline", *tables[0].columns]]


def make_design(
    fractions: pd.DataFrame,
    groups: TableLike,
    covariates: TableLike = None,
    pairs: TableLike = None,
    baseline: Hashable = None,
    categorical: Sequence[Hashable] = (),
) -> Design:
    """Check what the user knows of the samples. One without a group or fractions is left out."""
    samples = fractions.index
    labels = _one_column(groups, samples, "groups")
    lacking = {"group": labels.isna(), "fractions": fractions.isna().all(axis=1)}
    for what, lacks in lacking.items():
        if lacks.any():
            text = f"Sample {listing(samples[lacks])} has no {what}, and is left out."
            warn_of_loss(text)
    rows = np.flatnonzero(~np.any(list(lacking.values()), axis=0))
    given = pd.DataFrame(index=samples)
    given = given if covariates is None else by_sample(covariates, samples, "covariates")
    asked = [categorical] if isinstance(categorical, str) else categorical
    stated = [find_name(name, [labels.name, *given], "column", "categorical") for name in asked]
    labels = _check_groups(_as_categories(labels.iloc[rows], "Groups", stated), baseline)

    table, terms = pd.DataFrame(index=labels.index), []
    if pairs is not None:
        pairs = _complete(_one_column(pairs, samples, "pairs").iloc[rows], "The pair", "pairs")
        terms.append((pairs.astype("category"), "pairs", _NO_PAIRS))
        if (alone := ~pairs.duplicated(keep=False)).any() and not alone.all():
            text = f"Sample {listing(pairs.index[alone])} has no partner, so it tells nothing."
            warn_of_loss(text, "pairs")
    for name, column in given.iloc[rows].items():
        what = f"Covariate {listing([name])}"
        table[name] = _complete(_as_variable(column, stated), what, "covariates")
        terms.append((table[name], "covariates", f"{what} {_CONFOUNDED}"))

    design = Design(rows, labels, table, pairs, basis(np.ones((len(rows), 1))))
    indicators = design.indicators
    for column, parameter, fault in terms:
        design = design._replace(adjusted=basis(np.c_[design.adjusted, _as_columns(column)]))
        used = design.adjusted.shape[1] + indicators.shape[1]
        if basis(np.c_[design.adjusted, indicators]).shape[1] < used:
            raise InputError(fault, parameter)
        if used == len(rows):
            text = f"{len(rows)} samples are too few for these {parameter}. Adjust for less."
            raise InputError(text, parameter)
    return design


_NO_PAIRS = (
    "The pairs do not link the groups: a pair is one subject's samples from different groups. "
    "If a subject has several samples in one group only, average them first."
)
_CONFOUNDED = (
    "tells the samples' groups, alone or with the covariates before it, so its effect and the "
    "group's cannot be told apart. Leave it out, and bear in mind that it may explain any finding."
)


def by_sample(given: TableLike, samples: pd.Index, parameter: str) -> pd.DataFrame:
    """Return a row of `given` for each sample: by name if it has names, and else in order."""
    if isinstance(given, str) or given is None:
        text = f"The {parameter} must be given for each sample, as in sheet[...]; got {given!r}."
        raise InputError(text, parameter)
    if isinstance(given, Mapping):
        is_column = all(map(pd.api.types.is_scalar, given.values()))
        given = pd.Series(given) if is_column else pd.DataFrame(given)
    table = as_table(given).frame()
    names = samples
    if table.index.name is not None or not table.index.equals(pd.RangeIndex(len(table))):
        given, names = _check_names(table, samples, parameter)
    rows = as_table(pd.DataFrame(index=names))
    return align_columns(given, rows, f"The list of {parameter}", complete=False).set_axis(samples)


def _check_names(
    table: pd.DataFrame, samples: pd.Index, parameter: str
) -> tuple[pd.DataFrame, pd.Index]:
    """Return the samples' rows and names, spelt alike. Named rows are never taken by position."""
    theirs, ours = (n.astype(str).str.strip().rename("sample") for n in (table.index, samples))
    spare = table.index[~theirs.isin(ours)]
    if not ours.isin(theirs).all():
        instead = f", but there are for {listing(spare, 3)}" if len(spare) else ""
        raise InputError(
            f"There are no {parameter} for sample {listing(samples[~ours.isin(theirs)], 3)}"
            f"{instead}. Give each sample of the mixtures a row, under the same name.",
            parameter,
        )
    if len(twice := ours[ours.duplicated() | ours.isin(theirs[theirs.duplicated()])]):
        text = f"Two samples are named {listing(twice.unique())}. Give each a name of its own."
        raise InputError(text, parameter)
    if len(spare) and parameter == "groups":
        text = f"Sample {listing(spare)} has a group but is not in the mixtures, and is left out."
        warn_of_loss(text, parameter)
    return table.set_axis(theirs)[theirs.isin(ours)], ours


def _as_variable(column: pd.Series, stated: list[Hashable]) -> pd.Series:
    """Return a covariate as numbers or as categories, and ask where it has both."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if column.name in stated:
        return as_text(column).astype("category")
    if column.dtype.kind == "M":
        return (column - column.min()).dt.days.astype(float)
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float).replace([-np.inf, np.inf], np.nan)
    text = as_text(column)
    numbers, words = split_numbers(text)
    if len(words) and numbers.count():
        raise InputError(
            f"Covariate {listing([column.name])} has numbers, but is {listing(words[:1])} for "
            f"sample {listing(words.index[:1])}. If it is a measurement, put a number there. "
            f"If its values are categories, give `categorical={[*stated, column.name]}`."
        )
    what = f"In covariate {listing([column.name])},"
    return _as_categories(text, what, stated) if len(words) else numbers


def _one_column(given: TableLike, samples: pd.Index, parameter: str) -> pd.Series:
    table = by_sample(given, samples, parameter)
    if table.shape[1] != 1:
        raise InputError(f"The {parameter} must be one column; got {table.shape[1]}.", parameter)
    name = table.columns[0]
    column = table.iloc[:, 0].rename(name if isinstance(name, str) else parameter)
    is_text = column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype)
    return as_text(column) if is_text else column


def _check_groups(groups: pd.Series, baseline: Hashable) -> pd.Series:
    """Return the categories that occur, with the baseline first."""
    groups = groups.cat.remove_unused_categories()
    names, sizes = groups.cat.categories, groups.value_counts(sort=False)
    if len(names) < 2:
        raise InputError(f"Two groups are needed; got {listing(names) or 'none'}.", "groups")
    if (sizes < 2).any():
        raise InputError(
            f"Group {listing(names[sizes < 2])} has one sample, which shows nothing of how "
            "samples vary. Each group needs two or more: merge it with another, or leave that "
            "sample's group empty.",
            "groups",
        )
    first = names[0] if baseline is None else find_name(baseline, names, "group", "baseline")
    return groups.cat.reorder_categories([first, *names.drop([first])])


def _as_categories(column: pd.Series, what: str, stated: list[Hashable]) -> pd.Series:
    """Return stated categories as they are, and others sorted, with "2" before "10"."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.name in stated:
        return column.astype("category")
    names = column.astype("category").cat.categories
    spelt = names.astype(str)
    if len(alike := names[spelt.str.casefold().duplicated(keep=False)]):
        raise InputError(
            f"{what} {listing(alike)} differ only in letter case. If they are the same, spell "
            f"them alike. If not, give `categorical={[*stated, column.name]}`."
        )
    order = np.argsort(to_numbers(spelt.tolist()), kind="stable")
    return column.astype(pd.CategoricalDtype(names[order]))


def _complete(column: pd.Series, what: str, parameter: str) -> pd.Series:
    if column.isna().any():
        raise InputError(
            f"{what} is missing for sample {listing(column.index[column.isna()])}. Fill it in, "
            "or leave that sample out by leaving its group empty.",
            parameter,
        )
    return column


def _as_columns(column: pd.Series) -> NDArray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.get_dummies(column).to_numpy(float)
    return ((column - column.min()) / (np.ptp(column.to_numpy()) or 1)).to_numpy()
