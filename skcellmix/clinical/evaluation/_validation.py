"""Test a classifier on patients that it has not seen."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.utils.validation import check_is_fitted

from ..._core._alignment import align_labels
from ..._core._errors import InputError, holding_warnings, listing, warn
from ..._core._parameters import Seed, check_number, find_name
from ..._core._tables import Table, TableLike, as_table
from ..cohort._checks import find_event
from ..cohort._cohort import prepare_cohort
from ..cohort._columns import category_codes
from ..cohort._folds import parts
from ._predictions import ask, score_predictions, tabulate
from ._protocol import Fold, run_folds


def evaluate_classifier(
    estimator: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    folds: int | Sequence[int] = (3, 5, 10),
    n_repeats: int = 50,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    *,
    confidence: float = 0.95,
    id_column: str | None = "auto",
) -> pd.DataFrame:
    """Score a classifier by repeated, stratified cross-validation.

    The whole of `estimator` is fitted again in each fold, so put imputation, scaling
    and feature selection inside it. The intervals reflect the number of patients,
    and do not shrink with `n_repeats`.

    Columns of ids and dates are left out, unless a ``ColumnTransformer`` names them. Rows
    that share an id, in the index or in a column, are one patient, and so are copied rows.

    Parameters
    ----------
    estimator : classifier or Pipeline
        It is cloned. Steps without a `random_state` get one from this function's.
    X : table of shape (n_patients, n_features)
        Features.
    y : array-like of shape (n_patients,)
        Outcome. With more than two classes, sensitivity, specificity and AUC are for
        the event against the rest.
    folds : int or sequence of int, default=(3, 5, 10)
        Fold counts.
    n_repeats : int, default=50
        Shuffles of each.
    pos_label : optional
        The event. Needed unless the labels are 0 and 1, or booleans.
    groups : array-like of shape (n_patients,), optional
        The patient of each row, in place of any id. A patient's rows stay in one fold,
        also in every split inside `estimator`, and count once in the intervals.
    random_state : int, RandomState or None, default=None
        Seed.
    n_jobs : int or None, default=None
        Number of joblib workers. Results do not depend on it.
    confidence : float, default=0.95
        Level of the intervals.
    id_column : str, "auto" or None, default="auto"
        The column that identifies patients. Others that look like ids are left out as
        well, with a warning, unless this is None.

    Returns
    -------
    DataFrame
        By fold count: ``accuracy``, ``sensitivity``, ``specificity``,
        ``balanced_accuracy`` and ``auc``, each with ``_low`` and ``_high``; and
        ``majority_accuracy``, what always answering the commonest class scores. If the
        model gives risks: ``brier``, ``brier_skill`` and ``calibration_slope`` with their
        intervals, ``mean_risk`` and ``event_rate``.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skcellmix import evaluate_classifier
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=0)
    >>> scores = evaluate_classifier(GaussianNB(), cohort.data, cohort.target, n_repeats=2)
    >>> scores["majority_accuracy"].round(3).to_dict()
    {3: 0.778, 5: 0.778, 10: 0.778}
    """
    check_number("confidence", confidence, 0, 0.999, above=True)
    options = folds, n_repeats, pos_label, groups, random_state, n_jobs
    predictions = cross_predict(estimator, X, y, *options, id_column=id_column)
    return score_predictions(predictions, confidence)


def cross_predict(
    estimator: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    folds: int | Sequence[int] = (3, 5, 10),
    n_repeats: int = 50,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    *,
    id_column: str | None = "auto",
) -> pd.DataFrame:
    """Return each patient's answers from models that were trained without that patient.

    :func:`score_predictions`, :func:`compare_predictions` and the plots of risks read this
    table, so nothing is fitted twice.

    Parameters
    ----------
    estimator, X, y, folds, n_repeats, pos_label, groups, random_state, n_jobs, id_column
        As in :func:`evaluate_classifier`. The folds do not depend on `estimator`.

    Returns
    -------
    DataFrame
        A row for each row of `X` in each repeat of each fold count: the ``patient``'s id,
        the ``row``'s position in `X`, ``folds``, ``repeat``, ``fold``, the ``truth``,
        whether that is the ``event``, the ``prediction``, a ``score`` that rises with the
        event, and its ``risk``, which is NaN for a model without ``predict_proba``.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=0)
    >>> cross_predict(GaussianNB(), cohort.data, cohort.target, folds=5, n_repeats=2).shape
    (180, 10)
    """
    cohort = prepare_cohort(X, y, pos_label, groups, id_column, _named_columns(estimator))
    test = partial(_fit_and_answer, estimator)
    return tabulate(cohort, run_folds(test, cohort, folds, n_repeats, random_state, n_jobs))


def validate_classifier(
    fitted: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    *,
    confidence: float = 0.95,
    id_column: str | None = "auto",
    return_predictions: bool = False,
) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
    """Score a fitted model on an outside cohort, without fitting anything again.

    Parameters
    ----------
    fitted : classifier or Pipeline
        It must not have been trained on these patients.
    X : table of shape (n_patients, n_features)
        Features. Named columns may come in any order, and among others.
    y, pos_label, groups, confidence, id_column
        As in :func:`evaluate_classifier`.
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
    check_is_fitted(fitted)
    table, classes = as_table(X), np.asarray(fitted.classes_)
    event, outcome = find_event(classes, pos_label), _as_classes(y, table, classes)
    cohort = prepare_cohort(table, outcome, classes[event], groups, id_column, table.columns)
    # Each of the model's methods would give the same warnings.
    with holding_warnings() as held:
        said = ask(fitted, training_columns(fitted, table), classes, event)
    for warning in {str(warning): warning for warning in held}.values():
        warn(warning)
    rows = np.arange(len(outcome))
    predictions = tabulate(cohort, [{"row": rows, "repeat": 0 * rows, "fold": 0 * rows} | said])
    scores = score_predictions(predictions, confidence)
    return (scores, predictions) if return_predictions else scores


def training_columns(fitted: BaseEstimator, table: Table) -> TableLike:
    """Return the columns that a model was trained on, in its order, where both have names."""
    names = getattr(fitted, "feature_names_in_", None)
    if names is None or not table.has_column_names:
        return table.plain()
    found = [n if n in table.columns else find_name(n, table.columns, "column") for n in names]
    return table.frame()[found].set_axis(names, axis=1)


def _as_classes(y: ArrayLike, table: Table, classes: NDArray) -> NDArray:
    """Return the outcome as the model spells it."""
    outcome = pd.Series(align_labels(y, table, "The outcome"))
    if outcome.isin(classes).all():
        return outcome.to_numpy().astype(classes.dtype)
    codes = category_codes(outcome, list(map(str, classes)))[0]
    if codes.min() < 0:
        raise InputError(
            f"The outcome has {listing(outcome[codes < 0].unique())}, but the model knows "
            f"only {listing(classes)}. Code both cohorts alike."
        )
    return classes[codes]


def _fit_and_answer(estimator: BaseEstimator, fold: Fold) -> dict[str, NDArray]:
    train, test = fold.features()
    return fold.answers(fold.fit(estimator, train), test)


def _named_columns(estimator: BaseEstimator) -> list[Hashable]:
    """Return the columns that the model asks for by name, and would fail without."""
    steps = [part for part in parts(estimator) if isinstance(part, ColumnTransformer)]
    return [name for step in steps for *_, names in step.transformers for name in np.ravel(names)]
