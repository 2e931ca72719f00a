"""Tables of feature subsets × models × fold counts, all on the same folds."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ..._core._errors import InputError, holding_warnings
from ..._core._parameters import Seed, check_choice, check_number, find_name
from ..._core._tables import TableLike, as_table
from ..cohort._cohort import Cohort, prepare_cohort
from ..cohort._encoder import CohortEncoder
from ..factors._odds import clearest, odds_ratios
from ..models._logistic import RidgeLogistic
from ..models._search import sigma_of
from ..models._svc import BayesSVC
from ..selection._ranking import by_feature
from ..selection._selector import NCASelector
from ._predictions import KEYS, score_predictions, tabulate
from ._protocol import Fold, run_folds


class _Tables(NamedTuple):
    scores: pd.DataFrame
    features: pd.DataFrame


class SubsetComparison(_Tables):
    """What :func:`compare_feature_subsets` returns.

    Attributes
    ----------
    scores : DataFrame
        By subset, model and fold count: the columns of :func:`evaluate_classifier`, and
        the median over folds of ``n_features``, and of an SVM's ``sigma`` and ``box``.
    features : DataFrame
        By column of `X`, best first: its mean ``weight``, the share of folds in which it
        was ``selected`` and was in each ``top k``, and its clearest ``contrast`` and
        ``odds_ratio`` from :func:`estimate_odds_ratios`, unadjusted for selection.
    predictions : DataFrame
        The table of :func:`cross_predict`, with the columns ``subset`` and ``model``.
    """

    predictions: pd.DataFrame
    # For the report.
    cohort: Cohort
    plan: "Plan"


class Plan(NamedTuple):
    """What each fold is to fit, and the settings that a report states."""

    selector: NCASelector
    models: dict[str, BaseEstimator]
    sizes: Sequence[int]
    fixed: dict[str, NDArray]
    confidence: float
    random_state: Seed


class _Outcome(NamedTuple):
    """What one fold gives: columns of the table of features, and an entry for each fit."""

    features: dict[str, NDArray]
    answers: list[dict[str, NDArray]]
    settings: list[dict[str, object]]


def compare_feature_subsets(
    X: TableLike,
    y: ArrayLike,
    *,
    sizes: Sequence[int] = (1, 2, 3, 4, 5),
    subsets: Mapping[str, Sequence[Hashable]] | None = None,
    models: Sequence[str] | Mapping[str, BaseEstimator] = ("untuned", "tuned"),
    selector: NCASelector | None = None,
    classifier: BaseEstimator | None = None,
    folds: int | Sequence[int] = (3, 5, 10),
    n_repeats: int = 50,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    random_state: Seed = None,
    n_jobs: int | None = None,
    id_column: str | None = "auto",
) -> SubsetComparison:
    """Compare all features, the selected ones and named subsets, on the same folds.

    Each fold imputes, encodes and fits the selector once, on its training patients
    only. The subsets are ``all``, ``selected`` (the selector's own choice), each
    ``top k`` by weight, and those in `subsets`. A column of categories counts as one
    feature. The best row of the table flatters, having been picked from several.

    Parameters
    ----------
    X : table of shape (n_patients, n_features)
        Features, which may have gaps and words.
    y : array-like of shape (n_patients,)
        Outcome.
    sizes : sequence of int, default=(1, 2, 3, 4, 5)
        Sizes of the subsets chosen inside each fold. Any above n_features are skipped.
    subsets : mapping of str to list of columns, optional
        Fixed subsets. Their scores are honest only if they were named before
        anyone looked at these patients' outcomes.
    models : sequence of str, or mapping of str to classifier, default=("untuned", "tuned")
        "untuned" is ``SVC`` with its defaults, on standardised features and with the
        class weights of `classifier`. "tuned" is `classifier`, and "logistic" is
        :class:`RidgeLogistic`. A mapping names classifiers of your own.
    selector : NCASelector, optional
        Replaces the default.
    classifier : classifier, optional
        Replaces the default `BayesSVC`.
    folds, n_repeats, pos_label, groups, confidence, random_state, n_jobs, id_column
        As in :func:`evaluate_classifier`.

    Returns
    -------
    SubsetComparison
        It unpacks into the DataFrames ``scores`` and ``features``, and keeps the
        ``predictions`` behind them.

    Examples
    --------
    >>> from skcellmix import compare_feature_subsets
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(n_features=8, random_state=0)
    >>> scores, features = compare_feature_subsets(
    ...     cohort.data, cohort.target, models=["untuned"], folds=3, n_repeats=1, random_state=0
    ... )
    >>> set(features.index[:3]) == set(cohort.risk_factors)
    True
    """
    check_number("confidence", confidence, 0, 0.999, above=True)
    for size in sizes:
        check_number("sizes", size, 1, integer=True)
    cohort = prepare_cohort(X, y, pos_label, groups, id_column)
    columns = cohort.table.columns
    sizes = [size for size in sizes if size <= len(columns)]
    plan = Plan(
        NCASelector() if selector is None else selector,
        _models(models, BayesSVC() if classifier is None else classifier),
        sizes,
        _fixed_subsets(subsets or {}, columns, sizes),
        confidence,
        random_state,
    )
    ratios = clearest(odds_ratios(cohort, confidence))
    outcomes = list(
        run_folds(partial(_compare, plan), cohort, folds, n_repeats, random_state, n_jobs)
    )
    by_fit = zip(*(outcome.answers for outcome in outcomes), strict=True)
    predictions = tabulate(cohort, (piece for pieces in by_fit for piece in pieces))
    settings = pd.DataFrame([row for outcome in outcomes for row in outcome.settings])
    scores = score_predictions(predictions, confidence).join(settings.groupby(list(KEYS)).median())
    means = {n: np.mean([o.features[n] for o in outcomes], axis=0) for n in outcomes[0].features}
    features = pd.DataFrame(means, columns.rename("feature")).join(ratios)

    result = SubsetComparison(
        scores, features.sort_values("weight", ascending=False, kind="stable")
    )
    result.predictions, result.cohort, result.plan = predictions, cohort, plan
    return result


def _models(
    models: Sequence[str] | Mapping[str, BaseEstimator], classifier: BaseEstimator
) -> dict[str, BaseEstimator]:
    if models and isinstance(models, Mapping):
        return dict(models)
    svc = SVC(class_weight=getattr(classifier, "class_weight", "balanced"))
    known = {
        "untuned": make_pipeline(StandardScaler(), svc),
        "tuned": classifier,
        "logistic": RidgeLogistic(),
    }
    for name in models or [""]:
        check_choice("models", name, known)
    return {name: known[name] for name in models}


def _fixed_subsets(
    subsets: Mapping[str, Sequence[Hashable]], columns: pd.Index, sizes: Sequence[int]
) -> dict[str, NDArray]:
    fixed = {}
    for name, wanted in subsets.items():
        if name in ("all", "selected", *(f"top {size}" for size in sizes)):
            raise InputError(f"The subset name {name!r} is taken. Choose another.")
        if isinstance(wanted, str) or not len(wanted):
            raise InputError(f"Subset {name!r} must be a list of columns; got {wanted!r}.")
        fixed[name] = columns.isin([find_name(column, columns, "column") for column in wanted])
    return fixed


def _compare(plan: Plan, fold: Fold) -> _Outcome:
    table = fold.cohort.table
    encoder = (
        CohortEncoder(id_column=None).set_output(transform="pandas").fit(table.take(fold.train))
    )
    with holding_warnings():
        named = encoder.transform(table)
    selector, sources = fold.fit(plan.selector, as_table(named)), encoder.sources_
    weights = by_feature(selector.feature_weights_, sources)
    ranks = np.argsort(np.argsort(-weights, kind="stable"))
    chosen = {"selected": by_feature(selector.get_support(), sources) > 0}
    chosen |= {f"top {size}": ranks < size for size in plan.sizes}

    outcome = _Outcome({"weight": weights} | chosen, [], [])
    for subset, mask in {"all": ranks >= 0, **chosen, **plan.fixed}.items():
        for name, model in plan.models.items():
            columns = as_table(named.to_numpy()[:, mask[sources]])
            fitted = fold.fit(model, columns)
            key = {"subset": subset, "model": name}
            labels = {level: np.full(len(fold.test), value, object) for level, value in key.items()}
            outcome.answers.append(labels | fold.answers(fitted, columns))
            size = {"folds": fold.place["folds"], "n_features": mask.sum()}
            outcome.settings.append(key | size | _kernel(fitted))
    return outcome


def _kernel(model: BaseEstimator) -> dict[str, float]:
    """Return the σ and box of a `BayesSVC`, or of a default ``SVC`` behind a scaler."""
    match getattr(model, "steps", None):
        case [(_, StandardScaler() as scaler), (_, SVC(kernel="rbf", gamma="scale") as svc)]:
            gamma = 1 / max(np.sum(scaler.var_ > 0), 1)
            return {"sigma": float(sigma_of(gamma)), "box": svc.C}
    return {"sigma": getattr(model, "sigma_", np.nan), "box": getattr(model, "box_", np.nan)}
