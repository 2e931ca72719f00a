"""A regression equation that scores patients without the cohort, and its file."""

import json
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from ..._core._errors import DataLossWarning, InputError, RemarkWarning, listing, warn
from ..._core._parameters import find_name
from ..._core._tables import TableLike, as_table, made_unique
from ...io._text import check_file, check_size
from ...io._write import write_outputs
from ..cohort._columns import category_codes, check_blank_columns, encode

FORMAT, VERSION = "skcellmix-equation", 1
MOST_BYTES = 2**22


@dataclass(frozen=True)
class Measurement:
    """A column of numbers: held within limits, perhaps logged, and less its typical value."""

    column: str
    typical: float
    limits: list[float] | None
    log: bool
    coefficients: list[list[float]]

    def design(self, values: NDArray) -> NDArray:
        """Return the one column that the coefficients multiply, with NaN for gaps."""
        values = values[:, None]
        held = np.clip(values, *(self.limits or (-np.inf, np.inf)))
        if np.sum(np.abs(held - values) > 0) > max(np.sum(~np.isnan(values)) / 2, 2):
            text = f"Most values of {self.column!r} are far from the cohort's. Check their units."
            warn(RemarkWarning(text))
        return np.log(held / self.typical) if self.log else held - self.typical

    def words(self) -> list[str]:
        """Say what that column is."""
        sign = "−" if self.typical >= 0 else "+"
        low, high = self.limits or (0, 1)
        # Enough digits to tell the limits apart, as for calendar years.
        digits = 4 if self.log else 4 + int(np.log10(1 + abs(self.typical) / (high - low)))
        typical = f"{abs(self.typical):.{digits}g}"
        term = f"ln(value / {typical})" if self.log else f"value {sign} {typical}"
        held = f", with the value held between {low:.{digits}g} and {high:.{digits}g}"
        return [term + held if self.limits else term]


@dataclass(frozen=True)
class Category:
    """A column of words. Each level's effect is against the cohort's average."""

    column: str
    levels: list[str]
    coefficients: list[list[float]]

    def design(self, cells: pd.Series) -> NDArray:
        """Return an indicator for each level, with NaN for gaps."""
        codes, unseen = category_codes(cells, self.levels)
        if unseen:
            text = (
                f"Column {self.column!r} has {listing(unseen)}, which few or none of the cohort "
                "had, so it counts as average. Check its spelling."
            )
            warn(DataLossWarning(text))
        return np.where(codes[:, None] < 0, np.nan, np.eye(len(self.levels))[codes])

    def words(self) -> list[str]:
        """Say what those columns are."""
        return [f"1 if {level}" for level in self.levels]


@dataclass(frozen=True)
class Equation:
    """A logistic regression in the features' own units, which holds no patient's values.

    Get one from ``RiskEquation().fit(X, y).equation_`` or from `load`.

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

    Attributes
    ----------
    columns : list of str
        The columns that it needs.
    formula : str
        How to get a risk from its `table`.

    See Also
    --------
    RiskEquation : The estimator that fits it.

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
    terms: list[Measurement | Category]
    outcome: str | None = None
    event: Any = None
    horizon: float | None = None

    @property
    def columns(self) -> list[str]:
        return [term.column for term in self.terms]

    @property
    def formula(self) -> str:
        event = self.classes[1] if self.event is None else self.event
        risk = f"Call the sum S: the chance of {event!r} is 1 / (1 + exp(−S))."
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
        frame = named_frame(X)
        present = set(frame.columns.str.strip().str.casefold())
        if absent := [name for name in self.columns if name.strip().casefold() not in present]:
            raise InputError(
                f"The equation needs column {listing(absent, 10)}. Add it, or rename it."
            )
        names = [find_name(column, frame, "column") for column in self.columns]
        scores = np.tile(np.array(self.intercepts, dtype=float), (len(frame), 1))
        gaps = np.zeros((len(frame), len(names)), dtype=bool)
        numeric = [isinstance(term, Measurement) for term in self.terms]
        for i, (term, cells) in enumerate(
            zip(self.terms, read(frame[names], numeric), strict=True)
        ):
            scores += np.nan_to_num(term.design(cells)) @ term.coefficients
            gaps[:, i] = pd.isna(cells)
        check_blank_columns(pd.DataFrame(gaps, columns=names))
        if (empty := gaps.sum(axis=1) > len(names) / 2).any():
            text = f"Patient {listing(frame.index[empty])} lacks most of the equation's features."
            warn(DataLossWarning(f"{text} A risk from the rest means little."))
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
        return np.array(self.classes)[np.argmax(self.risks(X) / self.rates, axis=1)]

    def table(self) -> pd.DataFrame:
        """Lay the equation out for print.

        Returns
        -------
        DataFrame
            By feature, after the intercept: the ``term`` in words and its ``coefficient``
            for the `event` or else the second class. With more classes, each has one.
        """
        rows = [("Intercept", "1"), *((t.column, words) for t in self.terms for words in t.words())]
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
        fields: dict[str, Any] = {"format": FORMAT, "version": VERSION} | asdict(self)
        terms = ",\n".join(f"  {_dump(term)}" for term in fields.pop("terms"))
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
            _require(version == VERSION, "its version is unknown")
            terms = [(Category if "levels" in t else Measurement)(**t) for t in fields.pop("terms")]
            equation = cls(**fields, terms=terms)
            _check(equation)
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

        Returns
        -------
        None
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


def named_frame(X: TableLike) -> pd.DataFrame:
    """Return a table whose columns have distinct names, as text."""
    frame = as_table(X).frame().infer_objects()
    return frame.set_axis(made_unique(frame.columns.astype(str)), axis=1)


def read(frame: pd.DataFrame, numeric: list[bool]) -> list[NDArray | pd.Series]:
    """Return the columns: those flagged as numbers, however they are spelt, and the rest as is."""
    numbers = iter(encode(frame.loc[:, numeric], [None] * sum(numeric)).T if any(numeric) else ())
    return [next(numbers) if flag else frame.iloc[:, i] for i, flag in enumerate(numeric)]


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
    _numbers([equation.n_patients, equation.horizon or 0], (2,), "the patients and the horizon")
    _require(len(set(equation.columns)) == len(equation.terms), "a column has two terms")
    for term in equation.terms:
        name, levels = repr(term.column), term.levels if isinstance(term, Category) else [""]
        _require(all(isinstance(t, str) for t in [term.column, *levels]), f"{name} is not text")
        _numbers(term.coefficients, (len(levels), k), name)
        if isinstance(term, Measurement):
            low, high, typical = _numbers([*(term.limits or [0, 1]), term.typical], (3,), name)
            sound = low < high and term.log in (False, min(low, typical) > 0)
            _require(sound, f"the limits of {name} are impossible")
