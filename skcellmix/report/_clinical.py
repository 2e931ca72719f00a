"""Gather what the report on a cohort shows, and fill in its template."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from .._core._errors import InputError
from .._core._parameters import find_name
from .._core._roles import ID
from ..clinical import make_cohort_pipeline
from ..clinical.evaluation._comparison import BASELINE, EQUATION, EXTERNAL, SubsetComparison
from ..clinical.evaluation._predictions import score_predictions
from ..clinical.evaluation._protocol import are_counts, telling_gaps
from ..clinical.evaluation._verdict import held_out, judge
from ..clinical.factors._odds import clearest
from ..plotting._risks import plot_calibration, plot_decision_curve, plot_roc, plot_survival
from ._patients import FEWEST_PATIENTS, Patients, number, subgroups_of
from ._render import picture, render

# The most features that the tables of risk factors and of patients show.
N_RANKED, N_DESCRIBED = 15, 100


def make_report(
    comparison: SubsetComparison,
    *,
    outcome: str = "the outcome",
    dropped: Mapping[Hashable, str] | None = None,
    subgroups: Sequence[Hashable] = (),
) -> str:
    """Write up a cross-validated model as one HTML page that needs no other file.

    The page says whether the model beats chance and logistic regression, and shows its
    scores, curves and risk factors, the patients by outcome, and the methods. It holds no
    id, no extreme of a measurement, and no category of fewer than five patients. So an outcome
    of fewer is an error.

    Parameters
    ----------
    comparison : SubsetComparison
        From ``compare_feature_subsets``, with "logistic" among its `models`. The page is
        about "kernel", or else "tuned" on the selected features, at the most folds. It
        prints the "equation" if that is among them, and tests on any `external` cohort.
    outcome : str, default="the outcome"
        The name of the outcome.
    dropped : mapping of str to str, optional
        Columns that you left out beforehand, and why, as in ``{"days": "came later"}``.
    subgroups : sequence of str, default=()
        Features, such as sex or age, by which to give the scores as well.

    Returns
    -------
    str
        The page. Save it as UTF-8.

    See Also
    --------
    skcellmix.compare_feature_subsets : Makes the comparison.

    Examples
    --------
    >>> from skcellmix import compare_feature_subsets
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(n_features=5, random_state=0)
    >>> quick = {"models": ["kernel", "logistic"], "sizes": None, "folds": 3, "n_repeats": 1}
    >>> page = make_report(compare_feature_subsets(cohort.data, cohort.target, **quick))
    >>> "The model beats chance" in page
    True
    """
    cohort, plan, scores = comparison.cohort, comparison.plan, comparison.scores
    if "logistic" not in plan.models:
        raise InputError("The report needs 'logistic' among the models, as its baseline.", "models")
    verdict = judge(comparison)
    keys = {BASELINE: "Logistic regression", EQUATION: "The equation"}
    keys = {plan.headline: "This model"} | {k: v for k, v in keys.items() if k[1] in plan.models}
    answers = {title: held_out(comparison, *key, verdict.folds) for key, title in keys.items()}
    model = answers[keys[plan.headline]]
    if model["risk"].isna().any():
        raise InputError("The report needs a classifier that has predict_proba.", "classifier")
    patients, shown = Patients(cohort), comparison.features.index[:N_DESCRIBED]
    outside = None
    if comparison.outside is not None:
        tested = {title: held_out(comparison, EXTERNAL, key[1], 0) for key, title in keys.items()}
        outside = _findings(tested, Patients(comparison.outside), shown, plan.confidence)
        outside["n_unscored"] = len(comparison.outside.y) - len(tested[keys[plan.headline]])
        outside |= {"remarks": comparison.outside.remarks, "n_blank": comparison.outside.n_blank}
    by_subgroup = {
        f"{name}: {label}": model[model["row"].isin(cohort.rows[rows])]
        for name in (
            find_name(n, cohort.features.columns, "feature", "subgroups") for n in subgroups
        )
        for label, rows in subgroups_of(cohort, name)
    }
    ratios = comparison.ratios
    ids = [name for name in cohort.features.index.names if name is not None]
    study = make_cohort_pipeline(model="svm")
    return render(
        "clinical.html",
        {"number": number, "place": _place},
        outcome=outcome,
        cohort=cohort,
        plan=plan,
        verdict=verdict,
        inside=_findings(answers, patients, shown, plan.confidence),
        outside=outside,
        is_usual_svm=_is_usual(plan.selector, study["selector"])
        and _is_usual(plan.classifier, study["classifier"]),
        scores=scores.drop(index=EXTERNAL, errors="ignore"),
        subgroups={
            label: (part["patient"].nunique(), score_predictions(part, plan.confidence).iloc[0])
            for label, part in by_subgroup.items()
        },
        ranked=clearest(ratios[ratios["fewest_patients"] >= FEWEST_PATIENTS]).head(N_RANKED),
        equation=comparison.equation,
        is_shuffled=are_counts(plan.folds),
        telling_gaps=telling_gaps(cohort),
        left_out=dict.fromkeys(ids, ID) | cohort.schema.left_out | dict(dropped or {}),
        fewest=FEWEST_PATIENTS,
    )


def _findings(
    answers: dict[str, pd.DataFrame], patients: Patients, shown: pd.Index, confidence: float
) -> dict[str, object]:
    """Return what the page shows of one cohort. The first of the `answers` is the model's."""
    model, curves = next(iter(answers.values())), dict(list(answers.items())[:2])
    scores = {title: score_predictions(part, confidence).iloc[0] for title, part in answers.items()}
    several = model["truth"].nunique() > 2
    return {
        "patients": patients,
        "described": patients.describe(shown),
        "scores": scores,
        "model": next(iter(scores.values())),
        "by_class": score_predictions(model, confidence, by_class=True) if several else None,
        "roc": picture(plot_roc, (3.7, 4.1), curves),
        "calibration": picture(plot_calibration, (3.7, 4.1), curves),
        "decisions": picture(plot_decision_curve, (3.7, 4.1), curves),
        "survival": "time" in model and picture(plot_survival, (10.5, 5), model),
    }


def _is_usual(step: BaseEstimator, default: BaseEstimator) -> bool:
    """Say whether the template's account of the default fits this step."""
    free = [name for name in ("keep", "random_state", "n_jobs") if name in default.get_params()]
    if type(step) is not type(default):
        return False
    return repr(step) == repr(default.set_params(**{name: getattr(step, name) for name in free}))


def _place(ratio: float) -> str:
    """Return where an odds ratio lies on a log scale from 1/20 to 20, in per cent."""
    return f"{50 + 50 * np.log(np.clip(ratio, 1 / 20, 20)) / np.log(20):.1f}"
