"""Models × feature subsets × fold counts, all on the same folds, and the kept result."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ..._core._errors import InputError
from ..._core._parameters import Seed, check_choice, check_number, find_name
from ..._core._tables import as_table
from ..cohort._cohort import Cohort
from ..cohort._encoder import CohortEncoder
from ..factors import clearest, odds_ratios
from ..models import Equation, RiskEquation, make_cohort_pipeline
from ..models._search import sigma_of
from ..selection._ranking import by_feature
from ._fitting import fit_clone
from ._outside import outside_predictions
from ._predictions import KEYS, score_predictions, tabulate
from ._protocol import Fold, run_folds

BASELINE, EQUATION, EXTERNAL = ("all", "logistic"), ("all", "equation"), "external"


@dataclass(frozen=True)
class Plan:
    """What each fold is to fit. The fields are as in :func:`compare_feature_subsets`."""

    sizes: Sequence[int] | None
    subsets: Mapping[str, Sequence[Hashable]]
    models: Sequence[str] | Mapping[str, BaseEstimator]
    selector: BaseEstimator
    classifier: BaseEstimator
    folds: int | Sequence[int]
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
        By column of `X`, best first: its clearest row of :func:`estimate_odds_ratios`.
        With selection, also its mean ``weight``, and the share of folds in which it was
        ``selected`` and was in each ``top k``.
    predictions : DataFrame
        The table of :func:`cross_predict`, with the columns ``subset`` and ``model``.
    equation : Equation or None
        If it is among the models, the equation of the whole cohort.
    """

    predictions: pd.DataFrame
    equation: Equation | None
    # For the report.
    ratios: pd.DataFrame
    cohort: Cohort
    outside: Cohort | None
    plan: Plan


def run_plan(
    plan: Plan, cohort: Cohort, outside: Cohort | None, n_jobs: int | None
) -> SubsetComparison:
    """Cross-validate the plan's models, and test those of a report on the `outside` cohort."""
    check_number("confidence", plan.confidence, 0, 0.999, above=True)
    if not plan.models:
        raise InputError("There are no models to compare. Name one.", "models")
    for size in plan.sizes or ():
        check_number("sizes", size, 1, integer=True)
    columns = cohort.table.columns
    fixed = {name: _mask(name, wanted, columns) for name, wanted in plan.subsets.items()}
    task, shuffles = partial(_fit_fold, plan, fixed), (plan.folds, plan.n_repeats)
    choices, answers, settings = zip(
        *run_folds(task, cohort, *shuffles, plan.random_state, n_jobs), strict=True
    )
    tables = [tabulate(cohort, pieces) for pieces in zip(*answers, strict=True)]
    equation = None
    for subset, name in dict.fromkeys([plan.headline, BASELINE, EQUATION]):
        if name not in plan.models or (outside is None and name != "equation"):
            continue
        model = plan.model(name, subset == "selected")
        fitted = fit_clone(model, cohort.table, cohort, slice(None), plan.random_state)
        if isinstance(fitted, RiskEquation):
            horizon = cohort.follow_up and cohort.follow_up.horizon
            equation = replace(fitted.equation_, event=cohort.event_label, horizon=horizon)
        if outside is not None:
            said = outside_predictions(fitted, outside)
            tables.append(said.assign(subset=EXTERNAL, model=name, folds=0))

    predictions = pd.concat(tables, ignore_index=True)
    medians = pd.DataFrame([row for rows in settings for row in rows]).groupby(list(KEYS)).median()
    ratios = odds_ratios(cohort, plan.confidence)
    features = clearest(ratios)
    if choices[0]:
        means = {name: np.mean([fold[name] for fold in choices], axis=0) for name in choices[0]}
        features = pd.DataFrame(means, columns.rename("feature")).join(features)
        features = features.sort_values("weight", ascending=False, kind="stable")
    result = SubsetComparison(
        score_predictions(predictions, plan.confidence).join(medians), features
    )
    result.predictions, result.equation, result.ratios = predictions, equation, ratios
    result.cohort, result.outside, result.plan = cohort, outside, plan
    return result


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
    frame, weights, chosen = fold.cohort.table.frame(), {}, {}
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
