"""Gather what the report shows, and fill in its template."""

from base64 import b64encode
from collections.abc import Callable, Hashable, Mapping
from io import BytesIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from .. import __version__
from .._core._errors import InputError
from .._core._parameters import import_extra
from ..clinical.evaluation._predictions import compare_predictions
from ..clinical.evaluation._subsets import SubsetComparison
from ..clinical.factors._odds import clearest, odds_ratios
from ..clinical.models._svc import BayesSVC
from ..clinical.selection._selector import NCASelector
from ..plotting._risks import plot_calibration, plot_decision_curve, plot_roc
from ._patients import FEWEST_PATIENTS, describe, first_rows, number

MODEL, BASELINE = ("selected", "tuned"), ("all", "logistic")
# The most features that the tables of risk factors and of patients show.
N_RANKED, N_DESCRIBED = 15, 100


def make_report(
    comparison: SubsetComparison,
    *,
    outcome: str = "the outcome",
    dropped: Mapping[Hashable, str] | None = None,
) -> str:
    """Write up a cross-validated model as one HTML page that needs no other file.

    The page says whether the model beats chance and logistic regression, and shows its
    scores, curves and risk factors, the patients by outcome, and the methods. It holds no
    id, no extreme of a measurement, and no category of fewer than five patients.

    Parameters
    ----------
    comparison : SubsetComparison
        From ``compare_feature_subsets``, with "tuned" and "logistic" among its `models`.
        The page is about the tuned model on the selected features, at the most folds.
    outcome : str, default="the outcome"
        The name of the outcome.
    dropped : mapping of str to str, optional
        Columns that you left out beforehand, and why, as in ``{"days": "came later"}``.

    Returns
    -------
    str
        The page. Save it as UTF-8.
    """
    jinja2 = import_extra("jinja2")
    cohort, plan, scores = comparison.cohort, comparison.plan, comparison.scores
    folds = scores.index.get_level_values("folds").max()
    if not all((*key, folds) in scores.index for key in (MODEL, BASELINE)):
        raise InputError("The report needs the models 'tuned' and 'logistic'.", "models")
    tables = comparison.predictions.groupby(["subset", "model", "folds"])
    model, baseline = (tables.get_group((*key, folds)) for key in (MODEL, BASELINE))
    if model["risk"].isna().any():
        raise InputError("The report needs a classifier that has predict_proba.", "classifier")
    curves = {"This model": model, "Logistic regression": baseline}
    frame, events = first_rows(cohort)
    ratios = odds_ratios(cohort, plan.confidence)
    ratios = clearest(ratios[ratios["fewest_patients"] >= FEWEST_PATIENTS])
    shown = frame.columns[frame.columns.isin(comparison.features.index[:N_DESCRIBED])]
    ids = [name for name in cohort.table.rows.names if name is not None]

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "fixed": _fixed, "place": _place}
    return environment.get_template("page.html").render(
        version=__version__,
        outcome=outcome,
        event=cohort.classes[cohort.event],
        cohort=cohort,
        plan=plan,
        usual=_is_usual(plan.selector, NCASelector())
        and _is_usual(plan.models["tuned"], BayesSVC()),
        folds=folds,
        n_repeats=model["repeat"].nunique(),
        n_events=int(events.sum()),
        n_patients=len(events),
        scores=scores,
        model=scores.loc[*MODEL, folds],
        baseline=scores.loc[*BASELINE, folds],
        lead=compare_predictions(model, baseline, plan.confidence).iloc[0],
        roc=_picture(plot_roc, curves),
        calibration=_picture(plot_calibration, curves),
        decisions=_picture(plot_decision_curve, curves),
        ranked=comparison.features[["selected"]].head(N_RANKED).join(ratios),
        giveaways=_giveaways(frame, events),
        described=describe(frame, events, shown),
        gaps=frame.isna(),
        left_out=dict.fromkeys(ids, "identifies patients")
        | cohort.roles.left_out
        | dict(dropped or {}),
        fewest=FEWEST_PATIENTS,
    )


def _is_usual(step: BaseEstimator, default: BaseEstimator) -> bool:
    """Say whether the template's account of the default fits this step."""
    free = [name for name in ("keep", "random_state", "n_jobs") if name in default.get_params()]
    if type(step) is not type(default):
        return False
    return repr(step) == repr(default.set_params(**{name: getattr(step, name) for name in free}))


def _giveaways(frame: pd.DataFrame, events: NDArray) -> list[Hashable]:
    """Name the columns whose values, or whose gaps, all but spell out the outcome."""
    codes = {name: column.cat.codes for name, column in frame.select_dtypes("category").items()}
    numbers = frame.select_dtypes(exclude="category").astype(float)
    ranks = numbers.fillna(numbers.median()).rank(pct=True)
    ordered = (ranks[events].mean() - ranks[~events].mean()).abs() > 0.49
    absent = (frame.isna()[events].mean() - frame.isna()[~events].mean()).abs() > 0.9
    pure = [n for n, c in codes.items() if pd.crosstab(c, events).min(axis=1).sum() == 0]
    return list(dict.fromkeys([*ordered.index[ordered], *absent.index[absent], *pure]))


def _picture(plot: Callable[..., object], curves: dict[str, pd.DataFrame]) -> str:
    """Draw without pyplot, whose figures and settings belong to the user."""
    figure = import_extra("matplotlib.figure").Figure((3.7, 4.1), layout="constrained")
    plot(curves, ax=figure.subplots())
    figure.savefig(image := BytesIO(), format="png", dpi=200)
    return f"data:image/png;base64,{b64encode(image.getvalue()).decode()}"


def _fixed(value: float, digits: int = 2) -> str:
    return "n/a" if np.isnan(value) else f"{value:z.{digits}f}".replace("-", "−")


def _place(ratio: float) -> str:
    """Return where an odds ratio lies on a log scale from 1/20 to 20, in per cent."""
    return f"{50 + 50 * np.log(np.clip(ratio, 1 / 20, 20)) / np.log(20):.1f}"
