"""Models × feature subsets × fold counts on the same folds: the kept result, and its verdict."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ..._core._columns import Missing
from ..._core._errors import InputError, listing
from ..._core._parameters import Seed, check_choice, check_number, find_name
from ..._core._tables import TableLike, as_table
from ..cohort._cohort import Cohort, prepare_cohort
from ..cohort._decisions import Competing, Names, Stated, Time
from ..cohort._encoder import CohortEncoder
from ..cohort._questions import find_giveaways
from ..factors._contrasts import by_strength
from ..factors._hazards import hazard_ratios
from ..factors._odds import odds_ratios
from ..models._equation import Equation
from ..models._recipe import make_cohort_pipeline
from ..models._regression import RiskEquation
from ..models._search import sigma_of
from ..models._svc import BayesSVC
from ..selection._nca import by_feature
from ..selection._selector import NCASelector
from ._fitting import fit_clone
from ._outside import Fitted
from ._predictions import KEYS, compare_predictions, score_predictions, tabulate
from ._protocol import N_REPEATS, Fold, Folds, run_folds, telling_gaps

BASELINE, EQUATION, EXTERNAL = ("all", "logistic"), ("all", "equation"), "external"


@dataclass(frozen=True)
class Plan:
    """What each fold is to fit. The fields are as in :func:`compare_feature_subsets`."""

    sizes: Sequence[int] | None
    subsets: Mapping[str, Sequence[Hashable]]
    models: Sequence[str] | Mapping[str, BaseEstimator]
    selector: BaseEstimator
    classifier: BaseEstimator
    folds: Folds
    n_repeats: int
    confidence: float
    random_state: Seed

    @property
    def headline(self) -> tuple[str, str]:
        """The subset and the model that a report is about. It is never picked by its score."""
        name = next((n for n in ("kernel", "tuned") if n in self.models), next(iter(self.models)))
        return "selected" if name == "tuned" and self.sizes is not None else "all", name

    def model(self, name: str, selected: bool = False) -> BaseEstimator:
        """Return a model of the raw table, with the selector in it if `selected`."""
        if isinstance(self.models, Mapping):
            steps = [self.models[name]]
        elif name == "equation":
            return RiskEquation()
        elif name in ("kernel", "logistic"):
            return make_cohort_pipeline(model=name)
        elif name == "untuned":
            weights = getattr(self.classifier, "class_weight", "balanced")
            steps = [StandardScaler(), SVC(class_weight=weights)]
        else:
            check_choice("models", name, ["kernel", "logistic", "equation", "untuned", "tuned"])
            steps = [self.classifier]
        return make_pipeline(*(self.selection() if selected else [CohortEncoder()]), *steps)

    def selection(self) -> BaseEstimator:
        """Return the selector, behind an encoder that tells it which columns are one category."""
        return make_pipeline(CohortEncoder().set_output(transform="pandas"), self.selector)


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
        Those of another cohort have the subset ``external``, and 0 folds.
    features : DataFrame
        By column of `X`, best first: its clearest row of `ratios`.
        With selection, also its mean ``weight``, and the share of folds in which it was
        ``selected`` and was in each ``top k``.
    ratios : DataFrame
        The table of :func:`estimate_odds_ratios`, strongest feature first. With follow-up, that of
        :func:`estimate_hazard_ratios` over all of it, with the odds ratios by the horizon added.
    predictions : DataFrame
        The table of :func:`cross_predict`, with the columns ``subset`` and ``model``.
    equation : Equation or None
        If it is among the models, the equation of the whole cohort.
    """

    predictions: pd.DataFrame
    equation: Equation | None
    ratios: pd.DataFrame
    # For the report.
    cohort: Cohort
    outside: Cohort | None
    plan: Plan


def compare_feature_subsets(
    X: TableLike,
    y: ArrayLike,
    *,
    sizes: Sequence[int] | None = (1, 2, 3, 4, 5),
    subsets: Mapping[str, Sequence[Hashable]] | None = None,
    models: Sequence[str] | Mapping[str, BaseEstimator] = ("untuned", "tuned"),
    selector: NCASelector | None = None,
    classifier: BaseEstimator | None = None,
    folds: Folds = "auto",
    n_repeats: int = N_REPEATS,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    random_state: Seed = None,
    n_jobs: int | None = None,
    id_column: str | None = "auto",
    time: Time = "auto",
    horizon: float | None = None,
    competing: Competing = "auto",
    missing: Missing = "auto",
    keep: Names = (),
    drop: Names = (),
    categorical: Names = (),
    drop_blank_outcomes: bool = False,
    external: tuple[TableLike, ...] | None = None,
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
    sizes : sequence of int or None, default=(1, 2, 3, 4, 5)
        Sizes of the subsets chosen inside each fold. Any above n_features are skipped.
        None selects nothing, and so compares only the models.
    subsets : mapping of str to list of columns, optional
        Fixed subsets. Their scores are honest only if they were named before
        anyone looked at these patients' outcomes.
    models : sequence of str, or mapping of str to classifier, default=("untuned", "tuned")
        "untuned" is ``SVC`` with its defaults, on standardised features and with the
        class weights of `classifier`. "tuned" is `classifier`. "kernel" and "logistic" are
        those of :func:`make_cohort_pipeline`, and "equation" is :class:`RiskEquation`.
        A mapping names classifiers of your own.
    selector : NCASelector, optional
        Replaces the default.
    classifier : classifier, optional
        Replaces the default `BayesSVC`.
    folds, n_repeats, pos_label, groups, confidence, random_state, n_jobs
        As in :func:`evaluate_classifier`.
    id_column, time, horizon, competing, missing, keep, drop, categorical, drop_blank_outcomes
        As in :func:`evaluate_classifier`.
    external : tuple, optional
        Another cohort's ``(X, y)``, or ``(X, y, time)`` unless `time` names a column. The
        models of a report are fitted to the whole of `X`, and tested on it.

    Returns
    -------
    SubsetComparison
        It unpacks into the DataFrames ``scores`` and ``features``, and keeps the
        ``predictions`` behind them.

    See Also
    --------
    skcellmix.report.make_report : Writes the result up.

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
    stated = Stated.among(locals())
    cohort = prepare_cohort(X, y, stated)
    outside = None if external is None else _prepare_external(external, cohort, stated)
    selector = NCASelector() if selector is None else selector
    classifier = BayesSVC() if classifier is None else classifier
    protocol = folds, n_repeats, confidence, random_state
    plan = Plan(sizes, subsets or {}, models, selector, classifier, *protocol)
    check_number("confidence", confidence, 0, 0.999, above=True)
    if not models:
        raise InputError("There are no models to compare. Name one.", "models")
    for size in sizes or ():
        check_number("sizes", size, 1, integer=True)
    columns = cohort.features.columns
    fixed = {name: _mask(name, wanted, columns) for name, wanted in plan.subsets.items()}
    task = partial(_fit_fold, plan, fixed)
    results = run_folds(task, cohort, folds, n_repeats, random_state, n_jobs)
    choices, answers, settings = zip(*results, strict=True)
    tables = [tabulate(cohort, pieces) for pieces in zip(*answers, strict=True)]
    equation = None
    for subset, name in dict.fromkeys([plan.headline, BASELINE, EQUATION]):
        if name not in models or (outside is None and name != "equation"):
            continue
        model = plan.model(name, subset == "selected")
        fitted = fit_clone(model, as_table(cohort.features), cohort, slice(None), random_state)
        equation = getattr(fitted, "equation_", equation)
        if outside is not None:
            said = Fitted.of(fitted).test(outside)
            tables.append(said.assign(subset=EXTERNAL, model=name, folds=0))

    predictions = pd.concat(tables, ignore_index=True)
    medians = pd.DataFrame([row for rows in settings for row in rows]).groupby(list(KEYS)).median()
    ratios = by_strength(_ratios(cohort, confidence))
    features = ratios[~ratios.index.duplicated()]
    if choices[0]:
        means = {name: np.mean([fold[name] for fold in choices], axis=0) for name in choices[0]}
        features = pd.DataFrame(means, columns.rename("feature")).join(features)
        features = features.sort_values("weight", ascending=False, kind="stable")
    scores = score_predictions(predictions, confidence).join(medians)
    result = SubsetComparison(scores, features)
    result.predictions, result.equation, result.ratios = predictions, equation, ratios
    result.cohort, result.outside, result.plan = cohort, outside, plan
    return result


def _ratios(cohort: Cohort, confidence: float) -> pd.DataFrame:
    odds = odds_ratios(cohort, confidence)
    if cohort.follow_up is None:
        return odds
    added = {name: column.to_numpy() for name, column in odds.filter(like="odds_ratio").items()}
    return hazard_ratios(cohort, cohort.follow_up, confidence).assign(**added)


def _prepare_external(external: tuple[TableLike, ...], cohort: Cohort, stated: Stated) -> Cohort:
    """Prepare another hospital's patients by what was decided for the cohort, before any fit."""
    X, y, *times = external
    # The schema has the cohort's id, which these patients may lack.
    ids = stated.id_column and "auto"
    time = times[0] if times else stated.time
    stated = replace(stated, groups=None, id_column=ids, time=time, competing="auto")
    seen = cohort.features.set_axis(pd.Index(cohort.names, name="id"))
    model = Fitted(None, cohort.schema, cohort.classes, by_name=cohort.given.has_column_names)
    try:
        return model.prepare(X, y, stated, seen)
    except InputError as error:
        raise InputError(f"In the external cohort: {error.text}", error.parameter) from error


def _mask(name: str, wanted: Sequence[Hashable], columns: pd.Index) -> NDArray:
    if name in ("all", "selected", EXTERNAL) or str(name).removeprefix("top ").isdigit():
        raise InputError(f"The subset name {name!r} is taken. Choose another.")
    if isinstance(wanted, str) or not len(wanted):
        raise InputError(f"Subset {name!r} must be a list of columns; got {wanted!r}.")
    return columns.isin([find_name(column, columns, "column") for column in wanted])


def _fit_fold(
    plan: Plan, fixed: dict[str, NDArray], fold: Fold
) -> tuple[dict[str, NDArray], list[dict[str, NDArray]], list[dict[str, object]]]:
    """Return the selector's weights and choices, and each fit's answers and settings."""
    frame, weights, chosen = fold.cohort.features, {}, {}
    if plan.sizes is not None:
        encoder, selector = fold.fit(plan.selection(), as_table(frame))
        weights["weight"] = by_feature(selector.feature_weights_, encoder.sources_)
        ranks = np.argsort(np.argsort(-weights["weight"], kind="stable"))
        chosen["selected"] = by_feature(selector.get_support(), encoder.sources_) > 0
        chosen |= {f"top {size}": ranks < size for size in plan.sizes if size <= len(ranks)}
    answers, settings = [], []
    for subset, mask in {"all": np.ones(frame.shape[1], bool), **chosen, **fixed}.items():
        features = as_table(frame.loc[:, mask])
        for name in plan.models:
            fitted, key = fold.fit(plan.model(name), features), {"subset": subset, "model": name}
            labels = {level: np.full(len(fold.test), value, object) for level, value in key.items()}
            answers.append(labels | fold.answers(fitted, features))
            size = {"folds": fold.place["folds"], "n_features": mask.sum()}
            settings.append(key | size | _kernel(fitted))
    return weights | chosen, answers, settings


def _kernel(model: BaseEstimator) -> dict[str, float]:
    """Return the σ and box of a `BayesSVC`, or of a default ``SVC`` behind a scaler."""
    match [step for _, step in getattr(model, "steps", [])]:
        case [_, StandardScaler() as scaler, SVC(kernel="rbf", gamma="scale") as svc]:
            return {"sigma": float(sigma_of(1 / max(np.sum(scaler.var_ > 0), 1))), "box": svc.C}
        case [*_, last] if hasattr(last, "box_"):
            return {"sigma": last.sigma_, "box": last.box_}
    return {"sigma": np.nan, "box": np.nan}


class Verdict(NamedTuple):
    """The judgement of a comparison's headline model, at its most folds."""

    text: str
    holds: bool
    """Whether the values are shown to predict the outcome."""
    folds: int
    lead: pd.Series | None
    """The model minus the baseline, unless it is the baseline."""
    baseline: str
    """What the baseline is called."""
    giveaways: list[Hashable]
    """The features that all but spell out the outcome."""


def held_out(comparison: SubsetComparison, *key: object) -> pd.DataFrame:
    """Return the answers for one subset, model and fold count."""
    return comparison.predictions.groupby(["subset", "model", "folds"]).get_group(key)


def judge(comparison: SubsetComparison) -> Verdict:
    """Say whether the model beats chance and its linear baseline, by the intervals alone."""
    plan, folds = comparison.plan, int(comparison.predictions["folds"].max())
    scores, lead = comparison.scores.loc[*plan.headline, folds], None
    if plan.headline != BASELINE:
        model, baseline = (held_out(comparison, *key, folds) for key in (plan.headline, BASELINE))
        lead = compare_predictions(model, baseline, plan.confidence).iloc[0]
    cohort, known = comparison.cohort, comparison.cohort.weights > 0
    giveaways = find_giveaways(cohort.features[known], cohort.events[known], slack=0.01)
    gaps, holds = telling_gaps(cohort), False
    name = "logistic regression" if cohort.follow_up is None else "Cox regression"
    if gaps.max() >= scores["auc_low"]:
        sure = gaps.max() >= scores["auc"]
        text = (
            f"The gaps predict, {'not' if sure else 'and perhaps not'} the values: whether "
            f"{listing([gaps.idxmax()])} is blank gives an AUC of {gaps.max():.2f} by itself."
        )
    elif not scores["auc_low"] > 0.5:
        text = "The model does not clearly beat chance."
    else:
        text, holds = f"The model beats chance{_against_the_baseline(lead, name)}.", True
    return Verdict(text, holds, folds, lead, name, giveaways)


def _against_the_baseline(lead: pd.Series | None, name: str) -> str:
    if lead is None:
        return ""
    if lead["auc_difference_low"] > 0:
        return f", and beats {name}"
    if lead["auc_difference_high"] < 0:
        return f", but {name} does better"
    return f", but is not clearly better or worse than {name}"
