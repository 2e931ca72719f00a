"""The table of held-out answers, and the scores that follow from it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from ..._core._errors import InputError, listing
from ..._core._parameters import check_number
from ..._core._tables import TableLike
from ..cohort._cohort import Cohort
from ._metrics import Answers, differences, summarize

# One set of scores is computed for each combination of those that a table has.
KEYS = ("subset", "model", "folds")
_PLACE = ["repeat", "fold", "row"]
_NEEDED = ["patient", *_PLACE, "truth", "event", "prediction", "score", "risk"]


def ask(model: BaseEstimator, X: TableLike, classes: NDArray, event: int) -> dict[str, NDArray]:
    """Return a fitted model's prediction, and its score and risk for the event."""
    prediction = np.asarray(model.predict(X))
    risk = np.full(len(prediction), np.nan)
    score = (prediction == classes[event]).astype(float)
    if hasattr(model, "predict_proba"):
        score = risk = np.asarray(model.predict_proba(X))[:, event]
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X))
        score = (np.c_[-scores, scores] if scores.ndim == 1 else scores)[:, event]
    return {"prediction": prediction, "score": score, "risk": risk}


def tabulate(cohort: Cohort, pieces: Iterable[dict[str, NDArray]]) -> pd.DataFrame:
    """Join the answers for some rows each, and add who those are and what befell them."""
    pieces = list(pieces)
    columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    rows, answers = columns["row"], {n: columns.pop(n) for n in ("prediction", "score", "risk")}
    truth = {"truth": cohort.y[rows], "event": (cohort.codes == cohort.event)[rows]}
    return pd.DataFrame({"patient": cohort.names[rows]} | columns | truth | answers)


def score_predictions(predictions: pd.DataFrame, confidence: float = 0.95) -> pd.DataFrame:
    """Score a table of held-out answers.

    Parameters
    ----------
    predictions : DataFrame
        From :func:`cross_predict`, or the ``predictions`` of :func:`compare_feature_subsets`.
    confidence : float, default=0.95
        Level of the intervals.

    Returns
    -------
    DataFrame
        The table of :func:`evaluate_classifier`, with a row for each subset, model and
        fold count that `predictions` has.
    """
    check_number("confidence", confidence, 0, 0.999, above=True)
    return _by_key(predictions, [summarize(answers(p), confidence) for p in split(predictions)])


def compare_predictions(
    predictions: pd.DataFrame, baseline: pd.DataFrame, confidence: float = 0.95
) -> pd.DataFrame:
    """Say by how much a model leads another on the same folds.

    The intervals reflect which patients were tested, but not which were trained on. So take
    an interval that only just excludes 0 as no proof.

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

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988). Comparing the areas under two or more
    correlated receiver operating characteristic curves. Biometrics 44:837.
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
    event = part["event"].to_numpy(bool)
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
    )


def _fold_count(part: pd.DataFrame) -> int | None:
    return part["folds"].iloc[0] if "folds" in part else None


def _by_key(predictions: pd.DataFrame, rows: list[dict[str, float]]) -> pd.DataFrame:
    keys = [key for key in KEYS if key in predictions]
    if not keys:
        return pd.DataFrame(rows, pd.Index(["outside"], name="cohort"))
    return pd.DataFrame(rows, predictions[keys].drop_duplicates().set_index(keys).index)
