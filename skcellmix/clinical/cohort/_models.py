"""What a user's model says of the table, and which of its columns the model is to get."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaggingClassifier

from ..._core._columns import is_asked
from ..._core._errors import InputError, listing
from ._decisions import Decisions, Stated
from ._encoder import RawTableEstimator
from ._training import CohortClassifier


def parts_of(model: BaseEstimator | None) -> list[BaseEstimator]:
    """Return a model and every estimator inside it, those that a search may try included."""
    return [model, *(part for child in _children(model) for part in parts_of(child))]


def learners(model: BaseEstimator) -> list[BaseEstimator]:
    """Return the classifiers inside a model that learn its risks, and hold no others that do."""
    # Bagging draws its rows by their weights, whatever its members take.
    children = [] if isinstance(model, BaggingClassifier) else _children(model)
    if hasattr(model, "steps"):
        return learners(model.steps[-1][1])
    inner = [part for child in children if is_classifier(child) for part in learners(child)]
    return inner or [model]


def _children(model: BaseEstimator | None) -> list[BaseEstimator]:
    def within(value: object) -> Iterator[BaseEstimator]:
        if isinstance(value, BaseEstimator):
            yield value
        elif isinstance(value, list | tuple | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from within(item)

    return list(within(model.get_params(deep=False))) if isinstance(model, BaseEstimator) else []


def entrances(model: BaseEstimator) -> list[BaseEstimator]:
    """Return the estimators inside a model that get the table as it comes."""
    steps = [step for _, step in getattr(model, "steps", []) if hasattr(step, "fit")]
    inner = steps[:1]
    # A wrapper of anyone else's might pick columns by itself.
    if not steps and type(model).__module__.startswith(("sklearn.", "skopt.")):
        inner = [part for _, part in getattr(model, "estimators", []) if hasattr(part, "fit")]
        inner += [model.final_estimator] if getattr(model, "passthrough", False) else []
        inner += [model.estimator] if hasattr(getattr(model, "estimator", None), "fit") else []
    return [first for part in inner for first in entrances(part)] or [model]


class Handover:
    """The terms on which a model takes a table.

    Ours find their features by name, and get no others. Any other model gets the table as the user
    gave it, less what the user said to leave out, since it may count on each column's place.
    """

    def __init__(self, model: BaseEstimator | None, columns: pd.Index) -> None:
        self.firsts, self.columns = [] if model is None else entrances(model), columns
        ours = RawTableEstimator | CohortClassifier
        self.is_foreign = not all(isinstance(first, ours) for first in self.firsts)
        self.picks, self.parts = _picks(self.firsts, columns), parts_of(model)
        self.takes_the_rest = self.is_foreign and not all(map(_lists_all, self.firsts))

    def stating(self, stated: Stated, frame: pd.DataFrame) -> Stated:
        """Add what the model states: its encoder's parameters, and the columns that it picks."""
        for first in (first for first in self.firsts if isinstance(first, RawTableEstimator)):
            own = Stated.among(first.get_params()).spelt_as(frame)
            stated = replace(
                stated,
                id_column=own.ids if own.ids and is_asked(stated.id_column) else stated.id_column,
                missing=own.missing if is_asked(stated.missing) else stated.missing,
                keep=[*stated.keep, *own.keep],
                drop=[*stated.drop, *own.drop],
                categorical=[*stated.categorical, *own.categorical],
            )
        used = [name for name, is_used in self.picks if is_used]
        ids = [name for name in stated.ids[-1:] if name not in stated.keep]
        self.stated, self.withheld = stated, [*stated.drop, *stated.times, *ids]
        if both := [name for name in used if name in self.withheld and name not in stated.ids]:
            raise InputError(
                f"The model picks column {listing(both)}, which is the follow-up time or was "
                "dropped. Take it out of the model's ColumnTransformer."
            )
        unused = [name for name, _ in self.picks if name not in used]
        if self.is_foreign and not self.takes_the_rest:
            unused = list(self.columns.difference(used, sort=False))
        return replace(stated, keep=[*stated.keep, *used], drop=[*stated.drop, *unused])

    def given(self, decisions: Decisions) -> list[Hashable]:
        """Return the columns that the model gets."""
        if not self.is_foreign:
            return list(decisions.features)
        shifts = not self.takes_the_rest and self._shifts(self.withheld)
        return list(self._without([] if shifts else self.withheld))

    def ask(self, decisions: Decisions) -> Iterator[InputError]:
        """Ask before the model gets what is no feature, or loses count of its columns."""
        left_out, stated = decisions.schema.left_out, self.stated
        unused = [*self.withheld, *(name for name, _ in self.picks)]
        remedy = "have it pick its columns by name, or move that to the end and count again"
        if self.takes_the_rest and self._shifts(self.withheld):
            yield InputError(
                "The model picks columns by their position, which leaving out "
                f"{listing(n for n in self.withheld if n in left_out)} would shift. So {remedy}."
            )
        if self.takes_the_rest and (names := [name for name in left_out if name not in unused]):
            drop = f"give {stated.adding('drop', names)}, which moves the later columns up"
            leave = remedy if self._shifts(names) else drop
            yield InputError(
                f"Column {' and '.join(f'{n!r} {left_out[n]}' for n in names)}, and your model "
                f"would get it. To keep it from the model, {leave}. If the model is meant to get "
                f"it, give {stated.adding('keep', names)}."
            )

    def _without(self, names: list[Hashable]) -> pd.Index:
        picked = [name for name, _ in self.picks]
        return self.columns.drop([n for n in names if n not in picked], errors="ignore")

    def _shifts(self, names: list[Hashable]) -> bool:
        # A later step's positions are the table's too, unless an earlier one has picked.
        steps = self.parts if self.takes_the_rest else self.firsts
        return _picks(steps, self._without(names)) != _picks(steps, self.columns)


def _picks(steps: list[BaseEstimator], columns: pd.Index) -> list[tuple[Hashable, bool]]:
    """Return the columns that a ``ColumnTransformer`` lists, and whether it uses each."""
    listed = [part for s in steps if isinstance(s, ColumnTransformer) for part in s.transformers]
    return [
        (name, not (isinstance(step, str) and step == "drop"))
        for _, step, key in listed
        for name in (() if callable(key) else _picked(key, columns))
    ]


def _lists_all(step: BaseEstimator) -> bool:
    """Say whether a step uses no column but those that it lists."""
    if not isinstance(step, ColumnTransformer):
        return False
    return step.remainder == "drop" and not any(callable(key) for *_, key in step.transformers)


def _picked(key: Any, columns: pd.Index) -> pd.Index:
    if isinstance(key, slice):
        is_named = isinstance(key.start or key.stop, str)
        return columns[columns.slice_indexer(key.start, key.stop) if is_named else key]
    key = np.ravel(key)
    if key.dtype.kind in "bi":
        places = np.flatnonzero(key) if key.dtype.kind == "b" else key
        return columns[places[places < len(columns)]]
    return columns.intersection(key, sort=False)
