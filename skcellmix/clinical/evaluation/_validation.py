"""Cross-validate a classifier, and fit it to a whole cohort as each fold was fitted."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from ..._core._columns import Missing
from ..._core._parameters import Seed, check_number
from ..._core._tables import TableLike
from ..cohort._cohort import prepare_cohort
from ..cohort._decisions import Competing, Names, Stated, Time
from ..cohort._encoder import RawTableEstimator
from ..cohort._models import entrances
from ._fitting import fit_clone
from ._predictions import score_predictions, tabulate
from ._protocol import N_REPEATS, Fold, Folds, run_folds


def evaluate_classifier(
    estimator: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    folds: Folds = "auto",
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
    competing: Competing = "auto",
    missing: Missing = "auto",
    keep: Names = (),
    drop: Names = (),
    categorical: Names = (),
    drop_blank_outcomes: bool = False,
) -> pd.DataFrame:
    """Score a classifier by repeated, stratified cross-validation.

    The whole of `estimator` is fitted again in each fold, so put imputation, scaling
    and feature selection inside it. The intervals reflect the number of patients,
    and do not shrink with `n_repeats`.

    Rows that share an id, in the index or in a column, are one patient. Our own estimators get
    no ids, dates or free text. Any other model gets the columns that you gave, less those that
    you say to leave out, and the run asks before it would get one of that kind. All that reads
    two ways raises one error, which gives both readings and the words to type for each.

    Parameters
    ----------
    estimator : classifier or Pipeline
        It is cloned, and none of its parameters is changed.
    X : table of shape (n_patients, n_features)
        Features.
    y : array-like of shape (n_patients,)
        Outcome. With more than two classes, sensitivity, specificity and AUC are for
        the event against the rest.
    folds : int, sequence of int, splitter, list of splits or "auto", default="auto"
        Fold counts, or any ``cv`` of scikit-learn's. "auto" is 10, or the number of patients in
        the smallest class if that is fewer.
    n_repeats : int, default=3
        Shuffles of each fold count. The study's protocol is ``folds=(3, 5, 10), n_repeats=50``.
        A splitter or a list is run once, as it is.
    pos_label : optional
        The event. Needed unless the labels are 0 and 1, or booleans.
    groups : array-like of shape (n_patients,), optional
        The patient of each row, in place of any id. A patient's rows stay in one fold,
        and count once in the intervals. Steps and splitters inside `estimator` get the
        groups if they request them, as ours and ``StratifiedGroupKFold`` do.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and the steps whose own `random_state` is None.
    n_jobs : int or None, default=None
        Number of joblib workers. Results do not depend on it.
    confidence : float, default=0.95
        Level of the intervals.
    id_column : str, list of str, "auto" or None, default="auto"
        The column that identifies patients, or the columns that do so together, as in
        ``"centre,id"``. "auto" takes a plain one. None says that no column is an id.
    time : str, array-like of shape (n_patients,), "auto" or None, default="auto"
        How long each patient was followed, or the column that says so. `y` then says
        whether that time ended in the event, and risks and scores are for the event by
        `horizon`. The classifier must take ``sample_weight``. "auto" asks about a column
        that is named like such a time, and None says that there is none.
    horizon : float, optional
        The time by which the risk is wanted, in the unit of `time`.
    competing : outcome, list of outcomes, "auto" or None, default="auto"
        The outcomes that end follow-up and rule the event out, such as death from another cause.
        The risk is then the cumulative incidence. "auto" asks if `y` has over two values, and
        None says that all but the event are only the last contact.
    missing : code, list of codes, mapping, "auto" or None, default="auto"
        Codes for a gap, such as 999, as in :func:`~skcellmix.io.read_cohort`.
    keep, drop, categorical : sequence of str, default=()
        Columns that are features whatever they look like, that are none, and whose numbers are
        only names. A dropped id still says whose each row is.
    drop_blank_outcomes : bool, default=False
        Leave out the rows that have no outcome, and count them in a warning.

    Returns
    -------
    DataFrame
        By fold count: ``accuracy``, ``sensitivity``, ``specificity``,
        ``balanced_accuracy``, ``auc`` and the predictive values ``ppv`` and ``npv``, each
        with ``_low`` and ``_high``; and ``majority_accuracy``, what always answering the
        commonest class scores. If the model gives risks: ``brier``, ``brier_skill``,
        ``calibration_slope`` and ``observed_expected`` with their intervals, the
        ``event_rate`` and ``mean_risk`` whose ratio that is, and the ``cutoff`` above which
        a risk was flagged. With follow-up, also the ``concordance`` index with its interval.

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
    options = dict(locals())
    check_number("confidence", options.pop("confidence"), 0, 0.999, above=True)
    return score_predictions(cross_predict(**options), confidence)


def cross_predict(
    estimator: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    folds: Folds = "auto",
    n_repeats: int = N_REPEATS,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    *,
    id_column: str | None = "auto",
    time: Time = "auto",
    horizon: float | None = None,
    competing: Competing = "auto",
    missing: Missing = "auto",
    keep: Names = (),
    drop: Names = (),
    categorical: Names = (),
    drop_blank_outcomes: bool = False,
) -> pd.DataFrame:
    """Return each patient's answers from models that were trained without that patient.

    :func:`score_predictions`, :func:`compare_predictions` and the plots of risks read this
    table, so nothing is fitted twice.

    Parameters
    ----------
    estimator, X, y, folds, n_repeats, pos_label, groups, random_state, n_jobs
        As in :func:`evaluate_classifier`. The folds do not depend on `estimator`.
    id_column, time, horizon, competing, missing, keep, drop, categorical, drop_blank_outcomes
        As in :func:`evaluate_classifier`.

    Returns
    -------
    DataFrame
        A row for each row of `X` in each repeat of each fold count: the ``patient``'s id,
        the ``row``'s position in `X`, ``folds``, ``repeat``, ``fold``, the ``truth``,
        whether that is the ``event``, the ``prediction``, a ``score`` that rises with the
        event, and its ``risk``, which is NaN for a model without ``predict_proba``.
        With three classes or more, also the ``risk of`` each. With follow-up, also the
        censoring ``weight``, the ``time``, whether the event was ``observed`` at that time or a
        ``competing`` one, the ``horizon`` and its ``unit``, and the ``stratum`` of patients
        who were lost alike. That is −1 for those who were lost too soon to be scored.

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
    cohort = prepare_cohort(X, y, Stated.among(locals()), estimator)
    task = partial(_fit_and_answer, estimator)
    return tabulate(cohort, run_folds(task, cohort, folds, n_repeats, random_state, n_jobs))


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
    competing: Competing = "auto",
    missing: Missing = "auto",
    keep: Names = (),
    drop: Names = (),
    categorical: Names = (),
    drop_blank_outcomes: bool = False,
) -> BaseEstimator:
    """Fit a classifier to a whole cohort, just as each fold of a cross-validation fits it.

    Unlike the classifier's own ``fit``, this allows for follow-up and for repeated patients.

    Parameters
    ----------
    estimator, X, y, pos_label, groups, random_state, id_column, time, horizon, competing
        As in :func:`evaluate_classifier`.
    missing, keep, drop, categorical, drop_blank_outcomes
        As in :func:`evaluate_classifier`.

    Returns
    -------
    classifier
        A fitted clone, whose ``feature_names_in_`` lack the columns that were left out. It keeps
        what is known of the table, such as the codes for a gap, in a ``schema_``. A model
        without our encoder could not blank those codes, so it is returned in a Pipeline whose
        first step does.

    See Also
    --------
    predict_risks : Applies it to new patients.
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
    cohort = prepare_cohort(X, y, Stated.among(locals()), estimator)
    fitted = fit_clone(estimator, cohort.given, cohort, slice(None), random_state)
    schema = cohort.schema.learn(cohort.features, np.ones(len(cohort.y)))
    reads_codes = all(isinstance(first, RawTableEstimator) for first in entrances(estimator))
    if any(column.missing for column in schema.features) and not reads_codes:
        gaps = FunctionTransformer(schema.blank_codes).fit(cohort.given.plain())
        fitted = Pipeline([("missing", gaps), *getattr(fitted, "steps", [("classifier", fitted)])])
    fitted.schema_ = schema
    return fitted


def _fit_and_answer(estimator: BaseEstimator, fold: Fold) -> dict[str, NDArray]:
    return fold.answers(fold.fit(estimator, fold.cohort.given), fold.cohort.given)
