"""Apply a fitted model to new patients, and score it on those whose outcome is known."""

from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..._core._columns import ID, Codes, Missing, find_roles, is_asked
from ..._core._errors import (
    InputError,
    ask_all,
    holding_warnings,
    listing,
    recording_warnings,
    warn,
)
from ..._core._spelling import as_text, category_key, is_number
from ..._core._tables import TableLike, as_table
from ..cohort._cohort import Cohort, prepare_cohort
from ..cohort._decisions import Competing, Stated, Time, known_columns
from ..cohort._outcome import find_event, read_outcome
from ..cohort._patients import as_numbers, index_levels, row_keys
from ..cohort._schema import RAW, Column, Schema, as_frame, category_codes, find_columns, has_column
from ..models._equation import Equation
from ._predictions import ask, score_predictions, tabulate

Model: TypeAlias = BaseEstimator | Equation | str | PathLike[str]


def predict_risks(
    model: Model,
    X: TableLike,
    *,
    pos_label: object = None,
    id_column: str | None = "auto",
    missing: Missing = "auto",
    cohort: TableLike = None,
) -> pd.DataFrame:
    """Give each new patient's risk, after checking that the patients fit the model.

    Warnings name new categories, codes that a column never had, and values far outside its usual
    range. A patient who lacks most features gets no risk.

    Parameters
    ----------
    model : classifier, Pipeline, Equation or its path
        Fitted, best by :func:`fit_classifier`.
    X : table of shape (n_patients, n_features)
        Named columns may come in any order, and among others.
    pos_label, id_column, missing
        As in :func:`evaluate_classifier`, for what the model does not know already.
    cohort : table, optional
        The patients that the model was trained on, to name any who are in `X` too.

    Returns
    -------
    DataFrame
        By the patients' ids, or else by the index of `X`: the ``risk`` of the event, with three
        classes or more the ``risk of`` each, the ``prediction``, and ``features_missing``.

    See Also
    --------
    validate_classifier : How well the risks held, where the outcomes are known.

    Examples
    --------
    >>> from skcellmix import fit_classifier, make_cohort_pipeline
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(n_features=5, random_state=0)
    >>> model = fit_classifier(make_cohort_pipeline(), cohort.data[:80], cohort.target[:80])
    >>> predict_risks(model, cohort.data[80:]).columns.tolist()
    ['risk', 'prediction', 'features_missing']
    """
    fitted = Fitted.of(model)
    new = fitted.under_ids(X, id_column)
    codes = Codes(missing, known_columns(new, fitted.schema))
    new, event = codes.blank(new), fitted.event(pos_label)
    if fitted.by_name:
        with holding_warnings():
            known = fitted.schema.blank_codes(new[fitted.schema.feature_names])
        ask_all(codes.ask_about_numbers(known, "The table of new patients"))
    features, answers = fitted.answer(new, event)
    if cohort is not None:
        _seen_before(fitted.read(cohort), features)
    table = pd.DataFrame(answers).set_index("row")
    # As objects, so that a gap does not turn the class 1 into 1.0.
    risks = table.filter(like="risk").assign(prediction=table["prediction"].astype(object))
    risks = risks.reindex(range(len(new))).set_axis(new.index)
    return risks.assign(features_missing=features.isna().sum(axis=1).to_numpy())


def validate_classifier(
    fitted: Model,
    X: TableLike,
    y: ArrayLike,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    *,
    confidence: float = 0.95,
    id_column: str | None = "auto",
    time: Time = "auto",
    horizon: float | None = None,
    competing: Competing = "auto",
    missing: Missing = "auto",
    drop_blank_outcomes: bool = False,
    cohort: TableLike = None,
    return_predictions: bool = False,
) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
    """Score a fitted model on an outside cohort, without fitting anything again.

    Parameters
    ----------
    fitted : classifier, Pipeline, Equation or its path
        It must not have been trained on these patients.
    X : table of shape (n_patients, n_features)
        Features. Named columns may come in any order, and among others. Patients who
        lack most of the model's are left out, with a warning.
    y, pos_label, groups, confidence, id_column, time, horizon, competing, missing
        As in :func:`evaluate_classifier`. The event, the time's column, the horizon and the
        competing events are by default the model's own, if it knows them.
    drop_blank_outcomes
        As in :func:`evaluate_classifier`.
    cohort : table, optional
        The patients that it was trained on. Any who are in `X` too are named and left out.
    return_predictions : bool, default=False
        Also return each patient's answers, for the plots of risks.

    Returns
    -------
    scores : DataFrame
        One row, with the columns of :func:`evaluate_classifier`.
    predictions : DataFrame
        If asked for: the table of :func:`cross_predict`, without ``folds``.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(400, 5, 100, random_state=0)
    >>> X, y = cohort.data, cohort.target
    >>> scores = validate_classifier(GaussianNB().fit(X[:100], y[:100]), X[100:], y[100:])
    >>> bool(scores.loc["outside", "auc_low"] > 0.8)
    True
    """
    stated, model = Stated.among(locals()), Fitted.of(fitted)
    seen = None if cohort is None else model.read(cohort)
    predictions = model.test(model.prepare(X, y, stated, seen))
    scores = score_predictions(predictions, confidence)
    return (scores, predictions) if return_predictions else scores


class Fitted(NamedTuple):
    """Any fitted model, with the schema by which it reads new patients."""

    classifier: Any
    schema: Schema
    classes: NDArray
    by_name: bool
    """Whether its columns have names. Otherwise they go by position."""

    @classmethod
    def of(cls, model: Model) -> "Fitted":
        """Take a model of any kind. One that kept no schema knows only its columns' names."""
        model = Equation.load(model) if isinstance(model, str | PathLike) else model
        equation = getattr(model, "equation_", model)
        if isinstance(equation, Equation):
            return cls(equation, equation.schema, equation.classes_, True)
        check_is_fitted(model)
        inner: Any = getattr(model, "best_estimator_", model)
        first = inner[0] if hasattr(inner, "steps") else inner
        schema = getattr(model, "schema_", None) or getattr(first, "schema_", None)
        names = getattr(model, "feature_names_in_", range(getattr(model, "n_features_in_", 0)))
        schema = schema or Schema(tuple(Column(name, RAW) for name in names))
        return cls(model, schema, np.asarray(model.classes_), hasattr(model, "feature_names_in_"))

    def event(self, pos_label: object) -> object:
        """Return the class that is the event."""
        wanted = self.schema.event if pos_label is None else pos_label
        return self.classes.tolist()[find_event(self.classes, wanted)]

    def named(self, X: TableLike) -> pd.DataFrame:
        """Return a table with the features under the model's names, or else in its order."""
        table = as_table(X)
        frame, names = as_frame(table), self.schema.feature_names
        if isinstance(self.classifier, Equation) or (self.by_name and table.has_column_names):
            theirs = find_columns(names, frame.columns)
            return frame.rename(columns=dict(zip(theirs, names, strict=True)))
        inputs = self._inputs or list(frame)
        if len(inputs) != frame.shape[1]:
            raise InputError(f"The model needs {len(inputs)} columns; got {frame.shape[1]}.")
        return frame.set_axis(inputs, axis=1)

    def under_ids(self, X: TableLike, id_column: str | None = "auto") -> pd.DataFrame:
        """Do as `named`, with the patients' ids for an index if the table has any."""
        frame = self.named(X)
        ids = Stated(id_column=(id_column := self._ids(frame, id_column))).spelt_as(frame).ids
        if is_asked(id_column):
            roles = find_roles(frame.drop(columns=self.schema.feature_names))
            ids = [name for name, role in roles.items() if role == ID]
        rows = [frame[name].astype(object) for name in ids if name in frame]
        return frame.set_index(rows) if rows else frame

    def read(self, X: TableLike) -> pd.DataFrame:
        """Return the features of patients who have been checked before, under their ids."""
        with holding_warnings():
            return self.schema.read(self.under_ids(X))

    def answer(self, new: pd.DataFrame, event: object) -> tuple[pd.DataFrame, dict[str, NDArray]]:
        """Return the features, and the answers and ``row`` of each patient who has enough."""
        # Each of the model's methods would give the same warnings again.
        with recording_warnings():
            features = self.schema.apply(new)
            if not (rows := np.flatnonzero(self.schema.has_enough(features))).size:
                raise InputError("No new patient has half of the model's features. Fill them in.")
            table = pd.concat([features, new.drop(columns=features.columns)], axis=1)
            table = table.reindex(columns=self._inputs or None).iloc[rows]
            said = ask(self.classifier, table if self.by_name else table.to_numpy(), event)
        return features, {"row": rows, "repeat": 0 * rows, "fold": 0 * rows} | said

    def prepare(
        self, X: TableLike, y: ArrayLike, stated: Stated, seen: pd.DataFrame | None
    ) -> Cohort:
        """Prepare another cohort, with its outcome as the model spells it, less those `seen`."""
        table = as_table(X)
        frame, schema = self.named(table), self.schema
        gaps = Codes(stated.missing, known_columns(frame, schema))
        outcome = read_outcome(y, table, gaps.texts(schema.outcome)).reindex(range(len(frame)))
        if is_asked(stated.time) and schema.horizon is not None:
            if not has_column(schema.time, frame.columns):
                raise InputError(
                    f"The model's risks are those by {schema.horizon:g}, so it needs the follow-up "
                    "times. Give `time=COLUMN`, or `time=None` if the outcome is that by then."
                )
            stated = replace(stated, time=schema.time)
        if stated.horizon is None and stated.time is not None:
            stated = replace(stated, horizon=schema.horizon)
        features = schema.feature_names or list(frame)
        others = list(frame.columns.difference(features, sort=False))
        event, ids = self.event(stated.pos_label), self._ids(frame, stated.id_column)
        stated = replace(stated, pos_label=event, id_column=ids, keep=features, drop=others)
        labels, stated = self._outcomes(outcome, stated)
        named = replace(table, values=frame, columns=frame.columns)
        outside = prepare_cohort(named, labels, replace(stated, categorical=()), settled=schema)
        if outside.follow_up is not None:
            y = np.array([self._other(event), event], self.classes.dtype)[1 * outside.events]
            facts = replace(outside.schema, event=event)
            outside = replace(outside, schema=facts, y=y, classes=np.unique(y))
        if seen is None:
            return outside
        new = outside.features.set_axis(pd.Index(outside.names, name="id"))
        rows = np.flatnonzero(~_seen_before(seen, new))
        if not rows.size:
            raise InputError("Every new patient is in the cohort too. Give others.")
        n_seen = len(outside.y) - len(rows)
        remark = f"Another {n_seen:,} rows are of patients in the cohort, and were left out."
        return outside.take(rows, remark) if n_seen else outside

    def test(self, outside: Cohort) -> pd.DataFrame:
        """Return the table of :func:`cross_predict` for a cohort from `prepare`."""
        return tabulate(outside, [self.answer(outside.features, outside.schema.event)[1]])

    def _outcomes(self, outcome: pd.Series, stated: Stated) -> tuple[NDArray, Stated]:
        """Spell another cohort's outcomes as the model's were, and state which of them compete."""
        schema, event = self.schema, stated.pos_label
        own = [*(schema.censored or schema.competing or self.classes.tolist()), *schema.competing]
        named = [*schema.competing] if is_asked(stated.competing) else stated.competing_outcomes
        known = list({category_key(label): label for label in [*named, event, *own]}.values())
        codes = pd.Index(known, dtype=object).get_indexer(outcome.astype(object))
        codes = np.where(codes < 0, category_codes(outcome, list(map(str, known)))[0], codes)
        if unknown := outcome[codes < 0].dropna().unique().tolist():
            text = f"The outcome has {listing(unknown)}, but the model knows only {listing(known)}."
            text += f" If that rules the event out, give `competing={[*named, *unknown]!r}`." * (
                stated.horizon is not None
            )
            raise InputError(
                f"{text} If it is another word for one of those, spell it as they are."
            )
        labels = np.array([*known, np.nan], dtype=object)[codes]
        if schema.horizon is None:
            return labels, stated
        if stated.time is None:
            return np.where((labels == event) | (codes < 0), labels, self._other(event)), stated
        present = set(map(category_key, labels))
        return labels, replace(stated, competing=[n for n in named if category_key(n) in present])

    def _other(self, event: object) -> Any:
        """Return the class of those without the event."""
        return next(label for label in self.classes.tolist() if label != event)

    def _ids(self, frame: pd.DataFrame, id_column: Any) -> Any:
        """Take the id that was stated for the cohort, if the new patients have it."""
        ids = list(self.schema.id_columns)
        is_there = ids and all(has_column(name, frame.columns) for name in ids)
        return ids if is_there and is_asked(id_column) else id_column

    @property
    def _inputs(self) -> list[Any]:
        """The columns that the classifier takes, if it says."""
        names = self.schema.feature_names or range(getattr(self.classifier, "n_features_in_", 0))
        return list(getattr(self.classifier, "feature_names_in_", names))


def _seen_before(old: pd.DataFrame, new: pd.DataFrame) -> NDArray:
    """Flag and name the `new` rows that copy an `old` one, or do but for gaps under its id.

    Equal rows prove nothing where the cohort's own patients are often alike. Nor does an id by
    itself, since two hospitals may each count from P1, so that gets only a warning.
    """
    both = pd.concat([old.astype(object), new[old.columns].astype(object)]).infer_objects()
    values, namesakes = as_numbers(both), np.zeros(len(new), dtype=bool)
    ours, theirs = (pd.Index(keys) for keys in np.split(row_keys(values), [len(old)]))
    seen = theirs.isin(ours) & (ours.duplicated().mean() < 0.01)
    names = (as_text(level).dropna().items() for level in index_levels(old.index))
    rows = {name: row for level in names for row, name in level if not is_number(name)}
    for level in index_levels(new.index):
        twins = np.array([rows.get(name, -1) for name in as_text(level)], dtype=int)
        differs = (np.abs(values[twins] - values[len(old) :]) > 0).any(axis=1)
        seen, namesakes = seen | (twins >= 0) & ~differs, namesakes | (twins >= 0)
    if seen.any():
        text = f"Patient {listing(new.index[seen])} is in the cohort too, so the model has seen "
        warn(f"{text}the outcome. Such risks flatter, and are not validated.")
    if (namesakes := namesakes & ~seen).any():
        text = f"Patient {listing(new.index[namesakes])} has an id of the cohort, but other values."
        warn(f"{text} If it is the same person, the risk flatters: remove the row.")
    return seen
