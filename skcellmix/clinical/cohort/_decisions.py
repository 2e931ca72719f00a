"""Decide what each column of a cohort is: from what is stated, and then from what is plain."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._core._columns import DATE, ID, MAX_CATEGORIES, TEXT, Codes, Missing, find_roles, is_asked
from ..._core._errors import InputError, listing, warn_of_loss
from ..._core._parameters import find_name
from ..._core._spelling import as_text, reads_two_ways, unify_spelling
from ._schema import CATEGORY, DROPPED, NUMBER, RAW, TIME, Column, Schema, best_reading, is_numeric

# "auto", None, the name of a column, or a time for each row.
Time: TypeAlias = Any
# "auto", None, an outcome, or several.
Competing: TypeAlias = Any
Names: TypeAlias = Sequence[Hashable]


@dataclass(frozen=True)
class Stated:
    """What the user says of a table. The fields are as in :func:`evaluate_classifier`."""

    pos_label: object = None
    groups: ArrayLike | None = None
    id_column: Any = "auto"
    time: Time = "auto"
    horizon: float | None = None
    competing: Competing = "auto"
    missing: Missing = "auto"
    keep: Names = ()
    drop: Names = ()
    categorical: Names = ()
    drop_blank_outcomes: bool = False

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Take the statements from a function's arguments, or an estimator's parameters."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def spelt_as(self, frame: pd.DataFrame, settled: Schema | None = None) -> Self:
        """Spell every column as the table does. The id becomes a list of them, if it is stated."""
        columns = known_columns(frame, settled)

        def find(names: Any, parameter: str, known: dict = columns) -> list[Hashable]:
            names = [names] if isinstance(names, str | int) else names
            return [n if n in known else find_name(n, known, "column", parameter) for n in names]

        lists = ("keep", "drop", "categorical")
        spelt: dict[str, Any] = {name: find(getattr(self, name), name) for name in lists}
        if isinstance(self.time, str) and not is_asked(self.time):
            (spelt["time"],) = find(self.time, "time")
        if (ids := self.id_column) is not None and not is_asked(ids):
            known = columns | dict.fromkeys(filter(None, frame.index.names))
            # "centre,id" is two columns, unless one is called so.
            if isinstance(ids, str) and ids not in known:
                ids = ids.rsplit(",", 1 if ids.rpartition(",")[0] in known else -1)
            spelt["id_column"] = find(ids, "id_column", known)
        return replace(self, **spelt)

    @property
    def ids(self) -> list[Hashable]:
        """The columns that were named as the id, once they are spelt."""
        return self.id_column if isinstance(self.id_column, list) else []

    @property
    def times(self) -> list[Hashable]:
        """The column of follow-up times, if they are one."""
        return [self.time] if isinstance(self.time, str | int) and not is_asked(self.time) else []

    @property
    def competing_outcomes(self) -> list[Any]:
        """The outcomes that were named as ruling the event out."""
        if self.competing is None or is_asked(self.competing):
            return []
        return [self.competing] if np.isscalar(self.competing) else list(self.competing)

    def adding(self, parameter: str, names: Names) -> str:
        """Return the words to type, to add these columns to `keep` or to `drop`."""
        return f"`{parameter}={[*dict.fromkeys([*getattr(self, parameter), *names])]!r}`"


class Decisions(NamedTuple):
    """What `decide` makes of a table."""

    schema: Schema
    features: pd.DataFrame
    """As the schema reads them."""
    found: dict[Hashable, str]
    """The plain ids, dates and free text, whatever the user has done with them."""
    questions: list[InputError]

    def announce(self, stated: Stated) -> None:
        """Warn of the columns that are left out unasked, and require that one is left."""
        unasked = {n: role for n, role in self.schema.left_out.items() if n not in stated.ids}
        for role in (DATE, TEXT, ID):
            names = [name for name in unasked if unasked[name] == role]
            text = f"Column {listing(names)} {role}"
            if names and not self.schema.features:
                raise InputError(f"{text}, and no feature is left. Add some.")
            if names and role == DATE:
                warn_of_loss(f"{text} and is left out. A number of days can be used.")
            elif names:
                advice = f"If it is a feature, give {stated.adding('keep', names)}."
                warn_of_loss(f"{text}, so it is left out. {advice}", "id_column")
        if not self.schema.features:
            raise InputError("The table has no features beside the outcome. Add some.")


def decide(
    frame: pd.DataFrame,
    stated: Stated,
    settled: Schema | None = None,
    *,
    is_whole: bool = True,
    is_raw: bool = False,
) -> Decisions:
    """Give each column its role and its codes for a gap, and gather what reads two ways.

    `stated` is spelt as the table is. What has been `settled` for a column holds, unless more is
    stated. A model that `is_raw` reads by itself whatever is no plain number.
    """
    earlier = {column.name: column for column in settled.features} if settled else {}
    unsettled = frame.drop(columns=[n for n in frame if n in earlier and earlier[n].role != RAW])
    found = find_roles(unsettled, find_ids=stated.id_column is not None, is_whole=is_whole)
    kept, declared = {*stated.keep, *stated.categorical}, set(stated.categorical)
    declared |= {name for name, column in earlier.items() if column.role == CATEGORY}
    # Of "centre,id", the centre is still a feature.
    roles = found | dict.fromkeys(stated.ids[-1:], ID)
    roles = {name: role for name, role in roles.items() if name not in kept}
    roles |= dict.fromkeys(stated.drop, DROPPED)
    roles |= dict.fromkeys(stated.times, TIME)

    codes = Codes(stated.missing, known_columns(frame, settled))
    codes |= {n: [*codes[n], *c.missing] for n, c in earlier.items() if c.missing and n in frame}
    cells = codes.blank(frame.drop(columns=[name for name in roles if name in frame]))
    columns, questions = {}, []
    for name, numeric in zip(cells, is_numeric(cells), strict=True):
        decimal = earlier[name].decimal if name in earlier else "."
        column = Column(name, NUMBER, codes.texts(name), decimal=decimal)
        was_raw = is_whole and name in earlier and earlier[name].role == RAW
        if was_raw or (is_raw and name not in declared and (not numeric or name in found)):
            column = column._replace(role=RAW)
        elif name in declared or not numeric:
            column, words = _read_words(column, cells[name], name in declared)
            if len(words):
                questions.append(codes.ask_about_words(words, f"Column {name!r}"))
                cells[name] = cells[name].mask(as_text(cells[name]).isin(words).to_numpy())
            if len(column.levels) > MAX_CATEGORIES:
                text = f"Column {name!r} {found.get(name, TEXT)}, of over {MAX_CATEGORIES} kinds."
                remedy = f"Turn it into a number, or give {stated.adding('drop', [name])}."
                questions.append(InputError(f"{text} {remedy}"))
        columns[name] = column
    schema = Schema(tuple(columns.get(name) or Column(name, roles[name]) for name in frame))
    features = schema.read(cells)
    questions += codes.ask_about_numbers(features, "The table") if is_whole else []
    return Decisions(schema, features, found, questions)


def known_columns(frame: pd.DataFrame, settled: Schema | None) -> dict[Hashable, None]:
    """Return the names that a statement may use. It may have been made of the whole cohort."""
    names = [settled.outcome, *(column.name for column in settled.columns)] if settled else []
    return dict.fromkeys([*frame, *filter(None, names)])


def _read_words(column: Column, cells: pd.Series, is_declared: bool) -> tuple[Column, pd.Series]:
    """Find the numbers or the categories in text, and any words that stand among numbers.

    Declared categories, and those of a column of the type "category", are taken as they are spelt.
    """
    text = as_text(cells)
    if not (is_declared or isinstance(cells.dtype, pd.CategoricalDtype)):
        mark, numbers, words = best_reading(text, column.decimal)
        are_numbers = words.empty and (numbers.notna().any() or text.isna().all())
        if are_numbers or reads_two_ways(numbers, words):
            return column._replace(decimal=mark), words
        text = unify_spelling(text)
    # A stated order says which category the others are compared with.
    order = getattr(cells.dtype, "categories", np.sort(text.dropna().unique()))
    levels = as_text(pd.Series(order)).drop_duplicates()
    present = tuple(levels[levels.isin(text.dropna())])
    return column._replace(role=CATEGORY, levels=present), text.iloc[:0]
