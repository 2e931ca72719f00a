"""Test a classifier on patients that it has not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.utils.validation import check_is_fitted

from ..._core._gaps import Missing
from ..._core._parameters import Seed, check_number
from ..._core._tables import TableLike, as_table
from ..cohort._cohort import Time, prepare_cohort
from ._fitting import fit_clone, parts
from ._outside import outside_predictions, prepare_outside
from ._predictions import score_predictions
from ._protocol import FOLDS, N_REPEATS, cross_answers


def evaluate_classifier(
    estimator: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    folds: int | Sequence[int] = FOLDS,
    n_repeats: int = N_REPEATS,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    *,
    confidence: float = 0.95,
    id_column: str | None = "auto",
    time: Time = "auto",
    horizon: float | None = None,
    missing: Missing = "auto",
) -> pd.DataFrame:
    """Score a classifier by repeated, stratified cross-validation.

    The whole of `estimator` is fitted again in each fold, so put imputation, scaling
    and feature selection inside it. The intervals reflect the number of patients,
    and do not shrink with `n_repeats`.

    Columns of ids and dates are left out, unless a ``ColumnTransformer`` names them. Rows
    that share an id, in the index or in a column, are one patient. A column that reads two
    ways raises an error that gives both readings, and the parameter that settles it.

    Parameters
    ----------
    estimator : classifier or Pipeline
        It is cloned. Steps without a `random_state` get one from this function's.
    X : table of shape (n_patients, n_features)
        Features.
    y : array-like of shape (n_patients,)
        Outcome. With more than two classes, sensitivity, specificity and AUC are for
        the event against the rest.
    folds : int or sequence of int, default=10
        Fold counts.
    n_repeats : int, default=3
        Shuffles of each. The study's protocol is ``folds=(3, 5, 10), n_repeats=50``.
    pos_label : optional
        The event. Needed unless the labels are 0 and 1, or booleans.
    groups : array-like of shape (n_patients,), optional
        The patient of each row, in place of any id. A patient's rows stay in one fold,
        and count once in the intervals. Steps and splitters inside `estimator` get the
        groups if they request them, as ours and ``StratifiedGroupKFold`` do.
    random_state : int, RandomState or None, default=None
        Seed.
    n_jobs : int or None, default=None
        Number of joblib workers. Results do not depend on it.
    confidence : float, default=0.95
        Level of the intervals.
    id_column : str, "auto" or None, default="auto"
        The column that identifies patients. Others that plainly are ids are left out as
        well, with a warning. None says that no column is an id.
    time : str, array-like of shape (n_patients,), "auto" or None, default="auto"
        How long each patient was followed, or the column that says so. `y` then says
        whether that time ended in the event, and risks and scores are for the event by
        `horizon`. The classifier must take ``sample_weight``. "auto" asks about a column
        that is named like such a time, and None says that there is none.
    horizon : float, optional
        The time by which the risk is wanted, in the unit of `time`.
    missing : code, list of codes, mapping, "auto" or None, default="auto"
        Codes for a gap, such as 999, as in :func:`~skcellmix.io.read_cohort`.

    Returns
    -------
    DataFrame
        By fold count: ``accuracy``, ``sensitivity``, ``specificity``,
        ``balanced_accuracy``, ``auc`` and the predictive values ``ppv`` and ``npv``, each
        with ``_low`` and ``_high``; and ``majority_accuracy``, what always answering the
        commonest class scores. If the model gives risks: ``brier``, ``brier_skill``,
        ``calibration_slope`` and ``observed_expected`` with their intervals, the
        ``event_rate`` and ``mean_risk`` whose ratio that is, and the ``cutoff`` above which
        a risk was flagged.

    See Also
    --------
    cross_predict : The answers behind these scores.
    validate_classifier : Scores on another cohort.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skcellmix import evaluate_classifier
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=0)
    >>> scores = evaluate_classifier(GaussianNB(), cohort.data, cohort.target)
    >>> scores["majority_accuracy"].round(3).to_dict()
    {10: 0.778}
    """
    check_number("confidence", confidence, 0, 0.999, above=True)
    options = folds, n_repeats, pos_label, groups, random_state, n_jobs
    predictions = cross_predict(
        estimator, X, y, *options, id_column=id_column, time=time, horizon=horizon, missing=missing
    )
    return score_predictions(predictions, confidence)


def cross_predict(
    estimator: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    folds: int | Sequence[int] = FOLDS,
    n_repeats: int = N_REPEATS,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    *,
    id_column: str | None = "auto",
    time: Time = "auto",
    horizon: float | None = None,
    missing: Missing = "auto",
) -> pd.DataFrame:
    """Return each patient's answers from models that were trained without that patient.

    :func:`score_predictions`, :func:`compare_predictions` and the plots of risks read this
    table, so nothing is fitted twice.

    Parameters
    ----------
    estimator, X, y, folds, n_repeats, pos_label, groups, random_state, n_jobs
        As in :func:`evaluate_classifier`. The folds do not depend on `estimator`.
    id_column, time, horizon, missing
        As in :func:`evaluate_classifier`.

    Returns
    -------
    DataFrame
        A row for each row of `X` in each repeat of each fold count: the ``patient``'s id,
        the ``row``'s position in `X`, ``folds``, ``repeat``, ``fold``, the ``truth``,
        whether that is the ``event``, the ``prediction``, a ``score`` that rises with the
        event, and its ``risk``, which is NaN for a model without ``predict_proba``.
        With three classes or more, also the ``risk of`` each. With follow-up, also the
        censoring ``weight``, the ``time``, whether an event was ``observed`` at that time,
        and the ``horizon``.

    See Also
    --------
    skcellmix.plotting.plot_calibration : One of the plots of this table.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=0)
    >>> cross_predict(GaussianNB(), cohort.data, cohort.target, folds=5, n_repeats=2).shape
    (180, 10)
    """
    stated = _stated_by(estimator, id_column, time=time, horizon=horizon, missing=missing)
    cohort = prepare_cohort(X, y, pos_label, groups, **stated)
    return cross_answers(estimator, cohort, folds, n_repeats, random_state, n_jobs)


def fit_classifier(
    estimator: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    random_state: Seed = None,
    *,
    id_column: str | None = "auto",
    time: Time = "auto",
    horizon: float | None = None,
    missing: Missing = "auto",
) -> BaseEstimator:
    """Fit a classifier to a whole cohort, just as each fold of a cross-validation fits it.

    Unlike the classifier's own ``fit``, this allows for follow-up and for repeated patients.

    Parameters
    ----------
    estimator, X, y, pos_label, groups, random_state, id_column, time, horizon, missing
        As in :func:`evaluate_classifier`.

    Returns
    -------
    classifier
        A fitted clone, whose ``feature_names_in_`` lack the ids, the dates and the time.

    See Also
    --------
    validate_classifier : Scores it on other patients.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(300, 5, 120, follow_up=1000, random_state=0)
    >>> X, y = cohort.data, cohort.target
    >>> model = fit_classifier(GaussianNB(), X, y, time=cohort.time, horizon=365)
    >>> model.predict_proba(X).shape
    (300, 2)
    """
    stated = _stated_by(estimator, id_column, time=time, horizon=horizon, missing=missing)
    cohort = prepare_cohort(X, y, pos_label, groups, **stated)
    return fit_clone(estimator, cohort.given, cohort, slice(None), random_state)


def validate_classifier(
    fitted: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    *,
    confidence: float = 0.95,
    id_column: str | None = "auto",
    time: Time = "auto",
    horizon: float | None = None,
    missing: Missing = "auto",
    return_predictions: bool = False,
) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
    """Score a fitted model on an outside cohort, without fitting anything again.

    Parameters
    ----------
    fitted : classifier or Pipeline
        It must not have been trained on these patients.
    X : table of shape (n_patients, n_features)
        Features. Named columns may come in any order, and among others. Patients who
        lack most of the model's are left out, with a warning.
    y, pos_label, groups, confidence, id_column, time, horizon, missing
        As in :func:`evaluate_classifier`.
    return_predictions : bool, default=False
        Also return each patient's answers, for the plots of risks.

    Returns
    -------
    scores : DataFrame
        One row, with the columns of :func:`evaluate_classifier`.
    predictions : DataFrame
        If asked for: the table of :func:`cross_predict`, without ``folds``.

    See Also
    --------
    evaluate_classifier : Scores within one cohort.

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
    model = getattr(fitted, "feature_names_in_", None), np.asarray(fitted.classes_)
    stated = {"id_column": id_column, "time": time, "horizon": horizon, "missing": missing}
    cohort = prepare_outside(*model, as_table(X), y, pos_label, groups=groups, **stated)
    predictions = outside_predictions(fitted, cohort)
    scores = score_predictions(predictions, confidence)
    return (scores, predictions) if return_predictions else scores


def _stated_by(estimator: BaseEstimator, id_column: str | None, **stated: Any) -> dict[str, Any]:
    """Add what the model says of the columns: the id, and those that it asks for by name."""
    features = []
    for part in parts(estimator):
        if isinstance(part, ColumnTransformer):
            features += [name for *_, names in part.transformers for name in np.ravel(names)]
        elif id_column == "auto":
            id_column = getattr(part, "id_column", None) or "auto"
    return stated | {"id_column": id_column, "features": features}
