"""Give each sample its group, covariates and subject, and check that they can be compared."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._alignment import align_columns
from ._columns import FEW_VALUES, is_named_as_id, is_shared
from ._errors import InputError, ask_all, listing, warn, warn_of_loss
from ._linear import LinearModel
from ._parameters import find_name
from ._spelling import as_text, category_key, split_numbers, to_numbers
from ._tables import TableLike, as_table

# What a measurement is compared with, in place of a baseline group.
PER_UNIT = "per unit"
# Grades and stages are numbered up to here. A longer run of numbers may count subjects.
MOST_GRADES = 5


class Design(NamedTuple):
    """What is known of the samples that are compared."""

    rows: NDArray
    """Their positions among all samples."""
    groups: pd.Series
    """Categorical with the baseline first, or a measurement."""
    covariates: pd.DataFrame
    pairs: pd.Series | None
    interaction: pd.Series | None
    terms: list[dict[str, Any]]
    """What each of the model's terms compares: its ``group`` and ``baseline``, and in an
    interaction its ``level`` and ``baseline_level``."""
    model: LinearModel

    @property
    def is_trend(self) -> bool:
        """Whether the groups are a measurement."""
        return is_measurement(self.groups)

    @property
    def directions(self) -> tuple[str, str]:
        """What a positive effect and a negative one say of a type or a gene."""
        if self.interaction is not None:
            return "has a higher ratio", "has a lower ratio"
        return ("rises", "falls") if self.is_trend else ("is higher", "is lower")

    @property
    def sides(self) -> pd.Series:
        """The groups. A measurement is cut in two at its mean, for summaries and plots."""
        if not self.is_trend:
            return self.groups
        name, mean = self.groups.name, self.groups.mean()
        labels = [f"{name} up to {mean:.3g}", f"{name} over {mean:.3g}"]
        return pd.cut(self.groups, [-np.inf, mean, np.inf], labels=labels)

    def without(self, flags: NDArray) -> "Design":
        """Return the design of the other samples, whose `rows` are positions in this one."""
        columns = [self.groups, *(column for _, column in self.covariates.items())]
        columns += [] if self.interaction is None else [self.interaction]
        return make_design(
            self.groups.index,
            self.groups,
            self.covariates if self.covariates.shape[1] else None,
            pairs=self.pairs,
            interaction=self.interaction,
            categorical=[column.name for column in columns if not is_measurement(column)],
            numeric=[column.name for column in columns if is_measurement(column)],
            faults={"cannot be used": flags},
        )

    def stack(self, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
        """Join a table for each term, and say in each row what is compared."""
        named = [table.assign(**term) for table, term in zip(tables, self.terms, strict=True)]
        return pd.concat(named)[[*self.terms[0], *tables[0].columns]]

    def rows_of(self, table: pd.DataFrame, number: int) -> pd.DataFrame:
        """Take one term's table out of a `stack` again."""
        return table.iloc[np.arange(len(table)).reshape(len(self.terms), -1)[number]]


def make_design(
    samples: pd.Index,
    groups: TableLike,
    covariates: TableLike = None,
    *,
    pairs: TableLike = None,
    interaction: TableLike = None,
    baseline: Hashable = None,
    categorical: Sequence[Hashable] = (),
    numeric: Sequence[Hashable] = (),
    faults: Mapping[str, NDArray] | None = None,
) -> Design:
    """Check what the user knows of the samples, and set up its linear model.

    A sample without a group is left out, and named. So are those that `faults` flags, whose keys
    finish the sentence "Sample 'A' ...".
    """
    labels = _one_column(groups, samples, "groups")
    kept = np.ones(len(samples), dtype=bool)
    for fault, flags in {"has no group": labels.isna().to_numpy(), **(faults or {})}.items():
        if (kept & flags).any():
            warn_of_loss(f"Sample {listing(samples[kept & flags])} {fault}, and is left out.")
        kept &= ~flags
        if not kept.any():
            raise InputError(
                f"Every sample that is left {fault}, so none can be compared.", "groups"
            )
    labels, subjects = labels[kept], np.arange(kept.sum())
    if pairs is not None:
        pairs = _complete(_one_column(pairs, samples, "pairs")[kept], "The pair", "pairs")
        subjects, distinct = pd.factorize(pairs)
        _check_spelling(distinct, "Subjects", "give them clearly different names", "pairs")
    if interaction is not None:
        interaction = _one_column(interaction, samples, "interaction")[kept]
    given = pd.DataFrame(index=samples)
    given = (given if covariates is None else by_sample(covariates, samples, "covariates"))[kept]

    tested = [labels] if interaction is None else [labels, interaction]
    names = [*(column.name for column in tested), *given]
    kinds = _Kinds(_stated(categorical, names, "categorical"), _stated(numeric, names, "numeric"))
    if both := [name for name in kinds.numeric if name in kinds.categorical]:
        raise InputError(f"Column {listing(both)} is also given as categorical.", "numeric")
    labels = _with_baseline(kinds.tested(labels, subjects, "groups"), baseline)
    table = kinds.covariates(given)
    terms = _terms(labels, "group", "baseline")
    columns, adjusted = _as_columns(labels), np.empty((len(labels), 0))
    if interaction is not None:
        interaction = kinds.tested(interaction, subjects, "interaction")
        _check_cells(labels, interaction, subjects)
        levels = _as_columns(interaction)
        terms = [a | b for a, b in product(terms, _terms(interaction, "level", "baseline_level"))]
        adjusted = np.c_[columns, levels]
        columns = (columns[:, :, None] * levels[:, None, :]).reshape(len(labels), -1)

    model = _check_model(LinearModel(columns, adjusted, subjects), tested[-1].name, "interaction")
    for name, column in table.items():
        adjusted = np.c_[adjusted, _as_columns(column)]
        model = _check_model(LinearModel(columns, adjusted, subjects), name, "covariates")
    if model.within and (alone := np.bincount(subjects)[subjects] == 1).any():
        text = f"Sample {listing(labels.index[alone])} has no partner, so it tells nothing."
        warn_of_loss(text, "pairs")
    elif not model.within and 0 < np.mean(labels.groupby(subjects).nunique() > 1) < 0.5:
        warn(
            "Under half of the subjects have samples in several groups, so subjects are not "
            "compared with themselves. If they should be, check the spelling of their names.",
            "pairs",
        )
    return Design(np.flatnonzero(kept), labels, table, pairs, interaction, terms, model)


def name_term(term: Mapping[str, Any]) -> str:
    """Put a term, or a row of results, in words: "ill against healthy", or "per unit of age"."""
    sides = [(term["group"], term["baseline"])]
    sides += [(term["level"], term["baseline_level"])] if "level" in term else []
    words = (f"{b} of {a}" if b == PER_UNIT else f"{a} against {b}" for a, b in sides)
    return ", compared for ".join(words)


def is_measurement(column: pd.Series) -> bool:
    """Say whether a column of a `Design` has numbers, and not categories."""
    return not isinstance(column.dtype, pd.CategoricalDtype)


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
            f"{instead}. Give each sample a row, under the same name.",
            parameter,
        )
    # A sheet may have a row for each of a sample's sequencing runs.
    table = table.set_axis(theirs)[theirs.isin(ours)]
    table = table[~table.set_axis(range(table.shape[1]), axis=1).reset_index().duplicated().values]
    if len(twice := ours[ours.duplicated() | ours.isin(table.index[table.index.duplicated()])]):
        text = f"Two samples are named {listing(twice.unique())}. Give each a name of its own."
        raise InputError(f"{text} If they are one sample, make its rows agree.", parameter)
    if len(spare) and parameter == "groups":
        text = f"Sample {listing(spare)} has a group but no data, and is left out."
        warn_of_loss(text, parameter)
    return table, ours


def _one_column(given: TableLike, samples: pd.Index, parameter: str) -> pd.Series:
    table = by_sample(given, samples, parameter)
    if table.shape[1] != 1:
        raise InputError(f"The {parameter} must be one column; got {table.shape[1]}.", parameter)
    name = table.columns[0]
    column = table.iloc[:, 0].rename(name if isinstance(name, str) else parameter)
    is_text = column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype)
    return as_text(column) if is_text else column


def _check_spelling(names: pd.Index, what: str, remedy: str, parameter: str | None = None) -> None:
    if len(alike := names[pd.Index(map(category_key, names)).duplicated(keep=False)]):
        raise InputError(
            f"{what} {listing(alike)} differ only in letter case, spaces or a full stop. If they "
            f"are the same, spell them alike. If not, {remedy}.",
            parameter,
        )


class _Kinds(NamedTuple):
    """The columns that the user has stated to be categories or numbers. The others are read."""

    categorical: list[Hashable]
    numeric: list[Hashable]

    def tested(self, column: pd.Series, subjects: NDArray, parameter: str) -> pd.Series:
        """Return groups or levels. Numbers are a measurement if they are many, or seldom shared."""
        what, sizes = parameter.title(), pd.Series(subjects).groupby(column.to_numpy()).nunique()
        if len(sizes) < 2:
            text = f"Two groups are needed; got {listing(sizes.index) or 'none'}."
            raise InputError(text, parameter)
        numbers = ~np.isnan(to_numbers(sizes.index.astype(str).tolist()))
        many = len(sizes) > FEW_VALUES or (len(sizes) > 2 and (sizes < 2).mean() > 0.5)
        is_amount = column.name in self.numeric or (many and numbers.mean() > 0.5)
        column = self._read(column, "Column") if is_amount else self._as_categories(column, what)
        if not is_measurement(column) and (sizes < 2).any():
            unit = "sample" if len(set(subjects)) == len(subjects) else "subject"
            text = (
                f"Group {listing(sizes.index[sizes < 2])} has one {unit}, which shows nothing of "
                f"how {unit}s vary. Each group needs two or more: merge it with another, or leave "
                "that sample's group empty."
            )
            if numbers.all() and column.name not in self.categorical:
                text += f" If these are measurements, give {self._say('numeric', column)}."
            raise InputError(text, parameter)
        return _complete(column, f"Column {listing([column.name])}", parameter)

    def covariates(self, given: pd.DataFrame) -> pd.DataFrame:
        """Return each as numbers or as categories, and ask at once about all that could be both."""
        table, questions = pd.DataFrame(index=given.index), []
        for name, column in given.items():
            what = f"Covariate {listing([name])}"
            try:
                column = table[name] = _complete(
                    self._read(column, "Covariate"), what, "covariates"
                )
            except InputError as question:
                questions.append(question)
                continue
            if is_measurement(column) and name not in self.numeric and _may_be_codes(column):
                text = (
                    f"{what} has the numbers {column.min():.0f} to {column.max():.0f}. If they "
                    f"only name subjects or batches, give {self._say('categorical', column)}. If "
                    f"they are amounts, give {self._say('numeric', column)}."
                )
                questions.append(InputError(text))
        ask_all(questions)
        return table

    def _say(self, kind: str, column: pd.Series) -> str:
        return f"`{kind}={[*getattr(self, kind), column.name]}`"

    def _read(self, column: pd.Series, role: str) -> pd.Series:
        """Return a column as numbers if it has only those, and ask where it has words too."""
        name, is_numeric = listing([column.name]), column.name in self.numeric
        what = f"In {role.lower()} {name},"
        if column.name in self.categorical or not (is_measurement(column) or is_numeric):
            return self._as_categories(column, what)
        if column.dtype.kind == "M":
            return (column - column.min()).dt.days.astype(float)
        if pd.api.types.is_numeric_dtype(column):
            return column.astype(float).replace([-np.inf, np.inf], np.nan)
        text = as_text(column)
        numbers, words = split_numbers(text)
        if len(words) and (numbers.count() or is_numeric):
            other = f" If its values are categories, give {self._say('categorical', column)}."
            raise InputError(
                f"{role} {name} has numbers, but is {listing(words[:1])} for sample "
                f"{listing(words.index[:1])}. If it is a measurement, put a number there."
                + other
                * (not is_numeric)
            )
        return self._as_categories(text, what) if len(words) else numbers

    def _as_categories(self, column: pd.Series, what: str) -> pd.Series:
        """Return given categories as they are, and others sorted, with "2" before "10"."""
        if not is_measurement(column):
            return column.cat.remove_unused_categories()
        column = as_text(column) if column.dtype.kind == "O" else column
        names = column.astype("category").cat.categories
        if column.name not in self.categorical:
            _check_spelling(names, what, f"give {self._say('categorical', column)}")
        order = np.argsort(to_numbers(names.astype(str).tolist()), kind="stable")
        return column.astype(pd.CategoricalDtype(names[order]))


def _stated(some: Sequence[Hashable], names: list[Hashable], parameter: str) -> list[Hashable]:
    some = [some] if isinstance(some, str) else some
    return [find_name(name, names, "column", parameter) for name in some]


def _may_be_codes(column: pd.Series) -> bool:
    """Say whether repeated whole numbers are named like an id, or count up from the start."""
    values = np.unique(column)
    if not 2 < len(values) <= 2 * len(column) / 3 or (values % 1).any():
        return False
    counts_up = values[0] in (0, 1) and values[-1] > MOST_GRADES and (np.diff(values) == 1).all()
    return bool(counts_up or is_named_as_id(column.name) or is_shared(column.name))


def _with_baseline(groups: pd.Series, baseline: Hashable) -> pd.Series:
    if baseline is None:
        return groups
    if is_measurement(groups):
        raise InputError(
            f"Column {listing([groups.name])} is taken for a measurement, which has no baseline. "
            "Leave the baseline out, or give groups of two or more subjects each.",
            "baseline",
        )
    first = find_name(baseline, groups.cat.categories, "group", "baseline")
    return groups.cat.reorder_categories([first, *groups.cat.categories.drop([first])])


def _check_cells(groups: pd.Series, levels: pd.Series, subjects: NDArray) -> None:
    if is_measurement(groups) or is_measurement(levels):
        return
    sizes = pd.Series(subjects).groupby([groups.array, levels.array], observed=False).nunique()
    for (group, level), size in sizes[sizes < 2].items():
        raise InputError(
            f"An interaction needs two or more subjects in each group at each level, but group "
            f"{listing([group])} has {size} where {listing([levels.name])} is {listing([level])}. "
            "Merge levels, or leave those samples' groups empty.",
            "interaction",
        )


def _check_model(model: LinearModel, name: Hashable, parameter: str) -> LinearModel:
    """Blame the column that was added last, if the model can no longer test its terms."""
    if model.is_confounded:
        what = "Covariate" if parameter == "covariates" else "Column"
        raise InputError(
            f"{what} {listing([name])} tells the samples' groups, alone or with the columns before "
            "it, so its effect and the group's cannot be told apart. Leave it out, and bear in "
            "mind that it may explain any finding.",
            parameter,
        )
    if model.n_free < 1:
        text = f"There are too few subjects to allow for {listing([name])}. Adjust for less."
        raise InputError(text, parameter)
    return model


def _complete(column: pd.Series, what: str, parameter: str) -> pd.Series:
    if column.isna().any():
        raise InputError(
            f"{what} is missing for sample {listing(column.index[column.isna()])}. Fill it in, "
            "or leave that sample out by leaving its group empty.",
            parameter,
        )
    return column


def _terms(column: pd.Series, key: str, baseline_key: str) -> list[dict[str, Any]]:
    first, *others = [PER_UNIT, column.name] if is_measurement(column) else column.cat.categories
    return [{key: other, baseline_key: first} for other in others]


def _as_columns(column: pd.Series) -> NDArray:
    columns = column.to_frame() if is_measurement(column) else pd.get_dummies(column).iloc[:, 1:]
    return (columns - columns.mean()).to_numpy(float)
