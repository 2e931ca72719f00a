"""The table of held-out answers, the scores that follow from it, and scorers for searches."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.metrics import make_scorer, recall_score

from ..._core._errors import InputError, listing
from ..._core._parameters import check_number
from ..._core._tables import TableLike
from ..cohort._censoring import COMPETING, EVENT, FollowUp
from ..cohort._cohort import Cohort
from ..cohort._outcome import find_event
from ._metrics import Answers, differences, summarize

# One set of scores is computed for each combination of those that a table has.
KEYS = ("subset", "model", "folds")
_PLACE = ["repeat", "fold", "row"]
_NEEDED = ["patient", *_PLACE, "truth", "event", "prediction", "score", "risk"]


def ask(model: BaseEstimator, X: TableLike, label: object) -> dict[str, NDArray]:
    """Return a fitted model's prediction, and its score and risk for the class `label`."""
    prediction, classes = np.asarray(model.predict(X)), list(model.classes_)
    if label not in classes:
        raise InputError(
            f"A training fold has no outcome {label!r}. Give stratified folds.", "folds"
        )
    event = classes.index(label)
    risks = np.full((len(prediction), len(classes)), np.nan)
    score = (prediction == classes[event]).astype(float)
    if has_risks := hasattr(model, "predict_proba"):
        risks = np.asarray(model.predict_proba(X))
        score = risks[:, event]
    # With more classes, one's decision value means something only against the others'.
    if hasattr(model, "decision_function") and (len(classes) == 2 or not has_risks):
        scores = np.asarray(model.decision_function(X))
        scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
        score = scores[:, event] - np.delete(scores, event, axis=1).max(axis=1)
        score /= 2 if len(classes) == 2 else 1
    said = {"prediction": prediction, "score": score, "risk": risks[:, event]}
    return said | {f"risk of {c}": risks[:, i] for i, c in enumerate(classes) if len(classes) > 2}


def tabulate(cohort: Cohort, pieces: Iterable[dict[str, NDArray]]) -> pd.DataFrame:
    """Join the answers for some rows each, and add who those are and what befell them."""
    pieces = list(pieces)
    table = pd.DataFrame({n: np.concatenate([piece[n] for piece in pieces]) for n in pieces[0]})
    rows = table["row"].to_numpy()
    table["row"] = cohort.rows[rows]
    table.insert(0, "patient", cohort.names[rows])
    table.insert(table.columns.get_loc("prediction"), "truth", cohort.y[rows])
    table.insert(table.columns.get_loc("prediction"), "event", cohort.events[rows])
    if cohort.follow_up is None:
        return table
    times, ends, horizon, strata = cohort.follow_up.take(rows)
    table = table.assign(weight=cohort.weights[rows], time=times, observed=ends == EVENT)
    table = table.assign(competing=ends == COMPETING, horizon=horizon, unit=cohort.schema.unit)
    return table.assign(stratum=np.where(cohort.scored[rows], strata, -1))


def follow_up_of(table: pd.DataFrame) -> FollowUp:
    """Return the follow-up that `tabulate` wrote. Without its last columns, it is the plainest."""
    ends = EVENT * table["observed"] + COMPETING * table.get("competing", 0)
    follow_up = FollowUp.of(table["time"].to_numpy(), ends.to_numpy(), table["horizon"].iloc[0])
    return follow_up._replace(strata=np.asarray(table.get("stratum", follow_up.strata)))


def scored(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the patients who were lost too soon to be scored."""
    return table[table["stratum"] >= 0] if "stratum" in table else table


def score_predictions(
    predictions: pd.DataFrame, confidence: float = 0.95, *, by_class: bool = False
) -> pd.DataFrame:
    """Score a table of held-out answers.

    Parameters
    ----------
    predictions : DataFrame
        From :func:`cross_predict`, or the ``predictions`` of :func:`compare_feature_subsets`.
    confidence : float, default=0.95
        Level of the intervals.
    by_class : bool, default=False
        Score each class in turn against the rest. The model must give risks.

    Returns
    -------
    DataFrame
        The table of :func:`evaluate_classifier`, with a row for each subset, model and
        fold count that `predictions` has, and if asked for, each class.

    See Also
    --------
    compare_predictions : The lead of one model over another.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skcellmix import cross_predict
    >>> X, y = load_iris(return_X_y=True)
    >>> answers = cross_predict(GaussianNB(), X, y, 5, 1, pos_label=0, random_state=0)
    >>> score_predictions(answers, by_class=True)["auc"].round(1).to_dict()
    {(0, 5): 1.0, (1, 5): 1.0, (2, 5): 1.0}
    """
    check_number("confidence", confidence, 0, 0.999, above=True)
    if by_class:
        classes = sorted(predictions["truth"].unique().tolist())
        tables = {c: score_predictions(with_event(predictions, c), confidence) for c in classes}
        return pd.concat(tables, names=["class"])
    return _by_key(predictions, [summarize(answers(p), confidence) for p in split(predictions)])


def compare_predictions(
    predictions: pd.DataFrame, baseline: pd.DataFrame, confidence: float = 0.95
) -> pd.DataFrame:
    """Say by how much a model leads another on the same folds.

    The intervals allow for the luck of which patients were tested, and of which were trained
    on. Between two equally good methods, at most about one in twenty excludes 0.

    Parameters
    ----------
    predictions, baseline : DataFrame
        From :func:`cross_predict` with the same patients, `folds`, `n_repeats` and
        integer `random_state`. `baseline` is of one model.
    confidence : float, default=0.95
        Level of the intervals.

    Returns
    -------
    DataFrame
        By fold count: ``auc_difference``, which is positive where the model leads, and
        ``brier_difference``, which is negative there. Each has ``_low`` and ``_high``.

    See Also
    --------
    RidgeLogistic : The usual baseline.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988). Comparing the areas under two or more
    correlated receiver operating characteristic curves. Biometrics 44:837.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skcellmix import cross_predict
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(n_features=5, random_state=0)
    >>> ours, theirs = (
    ...     cross_predict(model, cohort.data, cohort.target, 5, 1, random_state=0)
    ...     for model in (GaussianNB(), DummyClassifier())
    ... )
    >>> bool(compare_predictions(ours, theirs).loc[5, "auc_difference_low"] > 0)
    True
    """
    check_number("confidence", confidence, 0, 0.999, above=True)
    others = {_fold_count(part): part.sort_values(_PLACE) for part in split(baseline)}
    if len(others) < len(split(baseline)):
        raise InputError("The baseline holds several models. Take the rows of one.", "baseline")
    rows = []
    for part in (part.sort_values(_PLACE) for part in split(predictions)):
        other = others.get(_fold_count(part), part[:0])
        if not np.array_equal(part[[*_PLACE, "event"]], other[[*_PLACE, "event"]]):
            raise InputError(
                "The two models were not tested on the same folds. Give both the same "
                "patients, event, fold counts, repeats and seed.",
                "random_state",
            )
        rows.append(differences(answers(part), answers(other), confidence))
    return _by_key(predictions, rows)


def with_event(predictions: pd.DataFrame, label: object) -> pd.DataFrame:
    """Return the same answers with another class as the event."""
    event = predictions["truth"] == label
    if event.equals(predictions["event"]):
        return predictions
    # The times are those to the cohort's own event.
    predictions = predictions.drop(columns="time", errors="ignore")
    risk = predictions.get(f"risk of {label}", 1 - predictions["risk"])
    if risk.isna().any():
        raise InputError("Scores for each class need a classifier that has predict_proba.")
    return predictions.assign(event=event, score=risk, risk=risk)


def split(predictions: pd.DataFrame) -> list[pd.DataFrame]:
    """Return the rows of each model at each fold count."""
    if missing := [name for name in _NEEDED if name not in predictions]:
        raise InputError(f"The table lacks {listing(missing)}. Give what cross_predict returns.")
    if predictions.empty:
        raise InputError("The table of predictions has no rows. Check how they were picked.")
    keys = [key for key in KEYS if key in predictions]
    return [part for _, part in predictions.groupby(keys, sort=False)] if keys else [predictions]


def answers(part: pd.DataFrame) -> Answers:
    """Turn one model's rows into arrays of numbers."""
    event = (part := scored(part))["event"].to_numpy(bool)
    if event.all() or not event.any():
        raise InputError("Scores need patients both with and without the event.")
    truth = part["truth"].to_numpy()
    codes = pd.factorize(np.concatenate([truth[event][:1], truth, part["prediction"]]))[0]
    return Answers(
        codes[1 : len(part) + 1],
        codes[len(part) + 1 :],
        part["score"].to_numpy(float),
        part["risk"].to_numpy(float),
        pd.factorize(part["patient"])[0],
        part.groupby(["repeat", "fold"]).ngroup().to_numpy(),
        part["weight"].to_numpy(float) if "weight" in part else np.ones(len(part)),
        bool(_fold_count(part)),
        np.where(event, part["time"], np.inf) if "time" in part else None,
    )


def _fold_count(part: pd.DataFrame) -> int | None:
    return part["folds"].iloc[0] if "folds" in part else None


def _by_key(predictions: pd.DataFrame, rows: list[dict[str, float]]) -> pd.DataFrame:
    keys = [key for key in KEYS if key in predictions]
    if not keys:
        return pd.DataFrame(rows, pd.Index(["outside"], name="cohort"))
    return pd.DataFrame(rows, predictions[keys].drop_duplicates().set_index(keys).index)


def sensitivity_scorer(pos_label: object = None) -> Callable[..., float]:
    """Return a scorer for the share of events that are predicted as events.

    Parameters
    ----------
    pos_label : optional
        The event. Needed unless the labels are 0 and 1, or booleans.

    Returns
    -------
    callable
        For the ``scoring`` of any search or cross-validation.

    See Also
    --------
    specificity_scorer : The same for the other patients.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skcellmix import sensitivity_scorer
    >>> X, y = [[0], [1], [2]], ["died", "lived", "lived"]
    >>> sensitivity_scorer("died")(DummyClassifier().fit(X, y), X, y)
    0.0
    """
    return make_scorer(_rate, event=pos_label, among_events=True)


def specificity_scorer(pos_label: object = None) -> Callable[..., float]:
    """Return a scorer for the share of other patients not predicted as events.

    Parameters
    ----------
    pos_label : optional
        The event. Needed unless the labels are 0 and 1, or booleans.

    Returns
    -------
    callable
        For the ``scoring`` of any search or cross-validation.

    See Also
    --------
    sensitivity_scorer : The same for the patients with the event.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skcellmix import specificity_scorer
    >>> X, y = [[0], [1], [2]], ["died", "lived", "lived"]
    >>> specificity_scorer("died")(DummyClassifier().fit(X, y), X, y)
    1.0
    """
    return make_scorer(_rate, event=pos_label, among_events=False)


def _rate(y_true: ArrayLike, y_pred: ArrayLike, event: object, among_events: bool) -> float:
    truth, predicted = np.ravel(y_true), np.ravel(y_pred)
    classes = np.union1d(truth, predicted)
    # A fold may hold one class only, and then proves nothing about a named event.
    if event is None or len(classes) > 1:
        classes = np.union1d(classes, [0, 1]) if set(classes) < {0, 1} else classes
        event = classes[find_event(classes, event)]
    events, flagged = truth == event, predicted == event
    return recall_score(events, flagged, pos_label=among_events, zero_division=np.nan)
