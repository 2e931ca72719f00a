"""Score a classifier by the study's protocol, without leakage."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from ._metrics import FoldResult
from ._protocol import Fold, Protocol


def evaluate_classifier(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    folds: int | Sequence[int] = (3, 5, 10),
    n_repeats: int = 50,
    pos_label: Any = None,
    groups: ArrayLike | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    *,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Score a classifier by repeated, stratified cross-validation.

    The whole of `estimator` is fitted again in each fold, so put imputation, scaling
    and feature selection inside it. The intervals reflect the number of patients,
    and do not shrink with `n_repeats`.

    Parameters
    ----------
    estimator : classifier or Pipeline
        It is cloned. Steps without a `random_state` get one from this function's.
    X : array-like of shape (n_patients, n_features)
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
        The patient of each row. A patient's rows stay in one fold, in the inner folds
        of steps that take ``groups`` too, and count once in the intervals.
    random_state : int, RandomState or None, default=None
        Seed.
    n_jobs : int or None, default=None
        Number of joblib workers. Results do not depend on it.
    confidence : float, default=0.95
        Level of the intervals.

    Returns
    -------
    DataFrame
        By fold count: ``accuracy``, ``sensitivity``, ``specificity``,
        ``balanced_accuracy`` and ``auc``, each with ``_low`` and ``_high``; and
        ``majority_accuracy``, what always answering the commonest class scores.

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
    protocol = Protocol(X, y, folds, n_repeats, pos_label, groups, confidence)
    results = protocol.run(_fit_and_answer, estimator, random_state, n_jobs)
    summaries = [protocol.summarize(answers) for answers in results.values()]
    return pd.DataFrame(summaries, pd.Index(list(results), name="folds"))


def _fit_and_answer(fold: Fold, estimator: Any) -> FoldResult:
    return fold.answers(fold.fit(estimator, fold.X_train), fold.X_test)
