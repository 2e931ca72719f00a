"""A regression equation that scores patients without the cohort, and its file."""

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from ..._core._errors import InputError, listing
from ..._core._tables import TableLike
from ...io._text import check_file, check_size
from ...io._write import write_outputs
from ..cohort._schema import CATEGORY, NUMBER, TIME, Column, Schema, indicators

FORMAT, VERSION = "skcellmix-equation", 3
MOST_BYTES = 2**22
# Nothing that is handed on tells of fewer patients than this.
FEWEST_PATIENTS = 5

# What the file holds of a column, beside its name and its coefficients.
_STORED = {
    NUMBER: ["typical", "limits", "log", "bounds", "decimal", "missing", "optional"],
    CATEGORY: ["levels", "missing", "optional"],
}
# What format 1 did not record.
_UNRECORDED: dict[str, Any] = {"bounds": None, "decimal": ".", "missing": [], "optional": False}
# What formats 1 and 2 did not.
_SINCE_3: dict[str, Any] = {"unit": None, "competing": [], "censored": []}


class Term(NamedTuple):
    """A column, and what each column of its `design_of` adds to each class's score."""

    column: Column
    coefficients: list[list[float]]


def design_of(column: Column, cells: pd.Series) -> NDArray:
    """Return the columns that the coefficients multiply, with NaN for gaps.

    A number is held within its limits, perhaps logged, and less its typical value.
    """
    if column.role == CATEGORY:
        return indicators(cells)
    values = cells.to_numpy(float, na_value=np.nan)[:, None]
    low, high = column.limits or (-np.inf, np.inf)
    held = np.clip(values, low, high)
    return np.log(held / column.typical) if column.log else held - column.typical


def refuse_rare_classes(classes: Sequence[object], cohort: str = "cohort") -> None:
    """Stop before a report or a model tells of an outcome that only a few patients had."""
    if len(classes):
        raise InputError(
            f"Fewer than {FEWEST_PATIENTS} patients have the outcome {listing(classes)} in the "
            f"{cohort}, and a report or a saved model would tell of them. Merge it with another "
            f"outcome if there is a third, or hand on nothing of this {cohort}."
        )


@dataclass(frozen=True)
class Equation:
    """A logistic regression in the features' own units, which holds no patient's values.

    Get one as the ``equation_`` of a fitted :class:`RiskEquation`, or from `load`.

    Parameters
    ----------
    classes, rates : list
        The outcomes, and each one's share of the cohort.
    n_patients : int
        The size of the cohort.
    intercepts : list of float
        Each class's score for a typical patient. Risks are the softmax of the scores.
    terms : list
        For each column, how it is read, and what it adds to each class's score.
    outcome, event, horizon : optional
        The outcome's name, the class that is the event, and the time by which risks hold.
    time, id_columns : optional
        The columns of the follow-up time and of the ids, where the cohort had them.
    rare_classes : list, optional
        The outcomes of fewer than five patients. With any, it cannot be saved.
    unit, competing, censored : optional
        The horizon's unit, the outcomes that rule the event out, and those that only end
        follow-up. With a competing outcome, the risk is the cumulative incidence.

    Attributes
    ----------
    schema : Schema
        How new patients are read.
    columns : list of str
        The columns that it needs.
    formula : str
        How to get a risk from its `table`.

    Examples
    --------
    >>> from skcellmix import RiskEquation
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(n_features=5, random_state=0)
    >>> text = RiskEquation().fit(cohort.data, cohort.target).equation_.to_json()
    >>> Equation.from_json(text).risks(cohort.data).shape
    (90, 2)
    """

    classes: list[Any]
    rates: list[float]
    n_patients: int
    intercepts: list[float]
    terms: list[Term]
    outcome: str | None = None
    event: Any = None
    horizon: float | None = None
    time: str | None = None
    id_columns: list[str] = field(default_factory=list)
    rare_classes: list[Any] = field(default_factory=list)
    unit: str | None = None
    competing: list[Any] = field(default_factory=list)
    censored: list[Any] = field(default_factory=list)

    @property
    def columns(self) -> list[Any]:
        return [term.column.name for term in self.terms]

    @property
    def classes_(self) -> NDArray:
        return np.array(self.classes)

    @property
    def schema(self) -> Schema:
        columns = [term.column for term in self.terms] + [Column(self.time, TIME)] * bool(self.time)
        facts = tuple(self.id_columns), self.outcome, self.event, self.horizon, self.unit
        return Schema(tuple(columns), *facts, tuple(self.competing), tuple(self.censored))

    @property
    def formula(self) -> str:
        event = self.classes[1] if self.event is None else self.event
        by = f" by {self.schema.duration()}" if self.horizon else ""
        by += f", before any {listing(self.competing)}," * bool(self.competing)
        risk = f"Call the sum S: the chance of {event!r}{by} is 1 / (1 + exp(−S))."
        if len(self.classes) > 2:
            risk = "Do so for each class: its risk is exp(its sum), over the total of those."
        return (
            "Multiply each term by its coefficient, and add them all to the intercept. A missing "
            f"value, or a category that is not listed, adds nothing. {risk}"
        )

    def risks(self, X: TableLike) -> NDArray:
        """Return each patient's risk of each class.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            It may have gaps, words and other columns, in any order.

        Returns
        -------
        ndarray of shape (n_patients, n_classes)
        """
        features = self.schema.apply(X)
        scores = np.tile(np.array(self.intercepts, dtype=float), (len(features), 1))
        for column, coefficients in self.terms:
            scores += np.nan_to_num(design_of(column, features[column.name])) @ coefficients
        return softmax(scores, axis=1)

    def predict(self, X: TableLike) -> NDArray:
        """Return the class whose risk is highest against its share of the cohort.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            As for `risks`.

        Returns
        -------
        ndarray of shape (n_patients,)
        """
        return self.classes_[np.argmax(self.risks(X) / self.rates, axis=1)]

    # So that it is scored as any fitted classifier is.
    predict_proba = risks

    def table(self) -> pd.DataFrame:
        """Lay the equation out for print.

        Returns
        -------
        DataFrame
            By feature, after the intercept: the ``term`` in words and its ``coefficient``
            for the `event` or else the second class. With more classes, each has one.
        """
        rows = [("Intercept", "1")] + [(c.name, w) for c, _ in self.terms for w in _words(c)]
        values = np.vstack([self.intercepts, *(term.coefficients for term in self.terms)])
        names = self.classes
        if len(names) == 2:
            sign = -1 if self.event == names[0] else 1
            values, names = sign * np.diff(values), ["coefficient"]
        table = pd.DataFrame(rows, columns=["feature", "term"])
        return pd.concat([table, pd.DataFrame(values, columns=names)], axis=1).set_index("feature")

    def to_json(self) -> str:
        """Write the stored format, with a line for each term.

        Returns
        -------
        str
        """
        refuse_rare_classes(self.rare_classes)
        fields = {"format": FORMAT, "version": VERSION} | vars(self) | {"columns": self.columns}
        del fields["terms"], fields["rare_classes"]
        stored = (
            {"column": c.name} | {n: getattr(c, n) for n in _STORED[c.role]} | {"coefficients": own}
            for c, own in self.terms
        )
        terms = ",\n".join(f"  {_dump(term)}" for term in stored)
        head = "".join(f' "{name}": {_dump(value)},\n' for name, value in fields.items())
        return f'{{\n{head} "terms": [\n{terms}\n ]\n}}\n'

    @classmethod
    def from_json(cls, text: str | bytes, name: str = "The equation") -> Self:
        """Read the stored format. Nothing in it is run.

        Parameters
        ----------
        text : str or bytes
            What `to_json` wrote.
        name : str, default="The equation"
            What to call it in errors.

        Returns
        -------
        Equation
        """
        remedy = "Get another copy, or write it again from the cohort."
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is damaged, or is not JSON ({error}). {remedy}") from error
        if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
            raise InputError(f"{name} is not an equation that skcellmix wrote. {remedy}")
        version = fields.pop("version", None)
        if isinstance(version, int) and version > VERSION:
            raise InputError(
                f"{name} is in a newer format (version {version}) than this skcellmix reads "
                f"({VERSION}). Upgrade skcellmix."
            )
        try:
            _require(version in (1, 2, VERSION), "its version is unknown")
            unrecorded = _UNRECORDED if version == 1 else {}
            terms = [_term(unrecorded | term) for term in fields.pop("terms")]
            if version == 1:
                fields |= {"time": None, "id_columns": [], "columns": [c.name for c, _ in terms]}
            fields |= deepcopy(_SINCE_3) if version < 3 else {}
            columns, equation = fields.pop("columns"), cls(**fields, terms=terms)
            _require(len(fields) == len(vars(equation)) - 2, "a field is missing")
            _check(equation)
            _require(columns == equation.columns, "its terms are not those of its columns")
        except InputError as error:
            raise InputError(f"{name} is damaged: {error}. {remedy}") from error
        except (KeyError, TypeError, ValueError) as error:
            fault = "a field is missing, unknown or of the wrong kind"
            raise InputError(f"{name} is damaged: {fault} ({error}). {remedy}") from error
        return equation

    def save(self, path: str | PathLike[str]) -> None:
        """Write it to a file, whole or not at all.

        Parameters
        ----------
        path : str or path
            Usually ``model.json``.
        """
        write_outputs({Path(path): self.to_json()})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read it from a file.

        Parameters
        ----------
        path : str or path
            From `save`, or from ``skcellmix evaluate --model``.

        Returns
        -------
        Equation
        """
        check_file(path := Path(path))
        check_size(path, path.stat().st_size, MOST_BYTES)
        return cls.from_json(path.read_bytes(), str(path))


def _words(column: Column) -> list[str]:
    """Say what each column of `design_of` is."""
    if column.role == CATEGORY:
        return [f"1 if {level}" for level in column.levels]
    sign, (low, high) = "−" if column.typical >= 0 else "+", column.limits or (0, 1)
    # Enough digits to tell the limits apart, as for calendar years.
    digits = 4 if column.log else 4 + int(np.log10(1 + abs(column.typical) / (high - low)))
    typical = f"{abs(column.typical):.{digits}g}"
    words = f"ln(value / {typical})" if column.log else f"value {sign} {typical}"
    held = f", with the value held between {low:.{digits}g} and {high:.{digits}g}"
    return [words + held * bool(column.limits)]


def _term(stored: dict[str, Any]) -> Term:
    role = CATEGORY if "levels" in stored else NUMBER
    facts: dict = {n: tuple(v) if isinstance(v := stored[n], list) else v for n in _STORED[role]}
    return Term(Column(stored["column"], role, **facts), stored["coefficients"])


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=np.generic.item)


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise InputError(fault)


def _numbers(values: object, shape: tuple[int, ...], name: str) -> NDArray:
    array = np.array(values)
    sound = array.shape == shape and array.dtype.kind in "if" and np.isfinite(array).all()
    _require(sound, f"the numbers of {name} are missing, or are too few or too many")
    return array


def _check(equation: Equation) -> None:
    """Require every field to have the kind and the size that scoring relies on."""
    classes, k = equation.classes, len(equation.classes)
    _require(isinstance(classes, list) and len(set(classes)) == k > 1, "its classes are not a list")
    _require(equation.event in [None, *classes], "its event is none of its classes")
    _require(_numbers(equation.rates, (k,), "the rates").min() > 0, "a rate is not positive")
    _numbers(equation.intercepts, (k,), "the intercepts")
    _numbers([equation.n_patients], (1,), "the patients")
    _numbers([1 if equation.horizon is None else equation.horizon], (1,), "the horizon")
    names = [name for name in (equation.outcome, equation.time, equation.unit) if name is not None]
    _require(_are_texts(names, equation.id_columns), "its outcome, time or id is not text")
    lists = equation.competing, equation.censored
    are_labels = all(isinstance(x, list) and all(map(np.isscalar, x)) for x in lists)
    _require(are_labels, "its competing or censored outcomes are not a list")
    _require(len(set(equation.columns)) == len(equation.terms), "a column has two terms")
    for column, coefficients in equation.terms:
        name, is_number = repr(column.name), column.role == NUMBER
        _require(_are_texts([column.name], column.levels, column.missing), f"{name} is not text")
        sound = column.decimal in (".", ",") and isinstance(column.optional, bool)
        _require(sound and isinstance(column.log, bool), f"a setting of {name} is impossible")
        _numbers(coefficients, (1 if is_number else len(column.levels), k), name)
        for pair in (column.bounds, column.limits) if is_number else ():
            ends = (0, 1) if pair is None else pair
            low, high, typical = _numbers([*ends, column.typical], (3,), name)
            _require(low < high, f"the limits of {name} are impossible")
        _require(not column.log or min(low, typical) > 0, f"the limits of {name} are impossible")


def _are_texts(*lists: Any) -> bool:
    return all(isinstance(x, list | tuple) and all(isinstance(t, str) for t in x) for x in lists)
