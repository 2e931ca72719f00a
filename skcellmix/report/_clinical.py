"""The report on a cohort, which gives no single patient away."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from .._core._columns import ID
from .._core._errors import InputError
from .._core._parameters import find_name
from ..clinical import make_cohort_pipeline
from ..clinical.cohort._censoring import COMPETING, EVENT, LOST, FollowUp, incidence
from ..clinical.cohort._cohort import Cohort
from ..clinical.cohort._folds import patients_per_class
from ..clinical.cohort._patients import first_rows
from ..clinical.evaluation._comparison import (
    BASELINE,
    EQUATION,
    EXTERNAL,
    SubsetComparison,
    held_out,
    judge,
)
from ..clinical.evaluation._predictions import score_predictions
from ..clinical.evaluation._protocol import are_counts, telling_gaps
from ..clinical.factors._hazards import changing
from ..clinical.models._equation import FEWEST_PATIENTS, refuse_rare_classes
from ..plotting._risks import plot_calibration, plot_decision_curve, plot_roc, plot_survival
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
        From :func:`~skcellmix.compare_feature_subsets`, with "logistic" among its `models`. It is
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
    keys = {BASELINE: verdict.baseline.capitalize(), EQUATION: "The equation"}
    keys = {plan.headline: "This model"} | {k: v for k, v in keys.items() if k[1] in plan.models}
    answers = {title: held_out(comparison, *key, verdict.folds) for key, title in keys.items()}
    model = answers[keys[plan.headline]]
    if model["risk"].isna().any():
        raise InputError("The report needs a classifier that has predict_proba.", "classifier")
    patients, shown = Patients(cohort), comparison.features.index[:N_DESCRIBED]
    outside = None
    if comparison.outside is not None:
        tested = {title: held_out(comparison, EXTERNAL, key[1], 0) for key, title in keys.items()}
        others = Patients(comparison.outside, "external cohort")
        outside = _findings(tested, others, shown, plan.confidence)
        outside["n_unscored"] = len(comparison.outside.y) - len(tested[keys[plan.headline]])
        outside |= {"remarks": comparison.outside.remarks, "n_blank": comparison.outside.n_blank}
    names = [find_name(name, cohort.features.columns, "feature", "subgroups") for name in subgroups]
    by_subgroup = {
        f"{name}: {label}": model[model["row"].isin(cohort.rows[rows])]
        for name in names
        for label, rows in subgroups_of(cohort, name)
    }
    ratios = comparison.ratios[comparison.ratios["fewest_patients"] >= FEWEST_PATIENTS]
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
        ranked=ratios.loc[ratios.index.unique()[:N_RANKED]],
        changing=changing(ratios),
        equation=comparison.equation,
        is_shuffled=are_counts(plan.folds),
        telling_gaps=telling_gaps(cohort),
        left_out=dict.fromkeys(ids, ID) | cohort.schema.left_out | dict(dropped or {}),
        fewest=FEWEST_PATIENTS,
    )


class Characteristic(NamedTuple):
    """A feature's rows in the table of patients."""

    name: Hashable
    rows: list[tuple[str, list[str]]]
    """What is counted, and a cell for each outcome. There are none if they would tell too much."""
    missing: list[str]
    """The same cells for the gaps, or none if there are no gaps."""


class Patients:
    """Each patient's first row, and whether any of their rows had the event."""

    def __init__(self, cohort: Cohort, name: str = "cohort") -> None:
        first = first_rows(cohort.patients)
        sizes = patients_per_class(cohort.codes, cohort.patients)
        refuse_rare_classes(cohort.classes[sizes < FEWEST_PATIENTS].tolist(), name)
        self.frame, self.n_rows = cohort.features.iloc[first], len(cohort.y)
        self.events = np.bincount(cohort.patients, cohort.events) > 0
        self.cohort, self.n_short = cohort, int(np.sum(~cohort.scored[first]))
        self.known = np.ones(len(first), dtype=bool)
        self.competing = ~self.known
        self.sides = {"With the event": self.events, "Without": ~self.events}
        if len(cohort.classes) > 2:
            codes = np.where(self.events, cohort.codes[cohort.events][0], cohort.codes[first])
            self.sides = {str(label): codes == code for code, label in enumerate(cohort.classes)}
        if cohort.follow_up is not None:
            self._follow(cohort.follow_up, cohort.patients)

    def _follow(self, follow_up: FollowUp, patients: NDArray) -> None:
        """Set apart those who were lost or had a competing event, and find the median follow-up."""
        self.known = np.bincount(patients, follow_up.known) > 0
        competing = np.bincount(patients, follow_up.ends_by_horizon == COMPETING) > 0
        competing &= ~self.events
        self.competing = competing & (competing.sum() >= FEWEST_PATIENTS)
        others = self.known & ~self.events & ~self.competing
        sides = {
            "With the event": self.events,
            "With a competing event": self.competing,
            "With neither" if self.competing.any() else "Without": others,
            "Lost before the horizon": ~self.known,
        }
        self.sides = {title: side for title, side in sides.items() if side.any()}
        everyone, (times, ends, horizon, _) = np.arange(len(patients)), follow_up
        plain = FollowUp.of(times, follow_up.ends_by_horizon, horizon)
        self.n_ever = len(np.unique(patients[ends == EVENT]))
        self.plain_risk = incidence(plain, everyone)[1][-1]
        # Kaplan and Meier's curve in reverse, where the event is to be lost.
        steps, lost = incidence(FollowUp.of(times, EVENT * (ends == LOST), 0), everyone)
        halved = steps[:-FEWEST_PATIENTS][lost[:-FEWEST_PATIENTS] >= 0.5 - 1e-12]
        self.median_follow_up = next(iter(halved), None)

    def describe(self, columns: Collection[Hashable]) -> list[Characteristic]:
        """Summarise these columns for each outcome."""
        described = []
        for name, column in self.frame.loc[:, self.frame.columns.isin(columns)].items():
            sides = [column[side] for side in self.sides.values()]
            if _is_coded(column):
                groups = _categories(column)
                # Of two values, one says it all. A single group would only say that few differ.
                groups = groups[1:] if len(groups) == 1 or column.nunique() == 2 else groups
                rows = [
                    (label, [_count(side.dropna().isin(values)) for side in sides])
                    for label, values in groups
                ]
            else:
                rows = [("", [_quartiles(side.dropna(), column) for side in sides])]
            missing = [_count(side.isna()) for side in sides] if column.isna().any() else []
            if 0 < column.isna().sum() < FEWEST_PATIENTS:
                missing = [f"under {FEWEST_PATIENTS} in all", *[""] * (len(sides) - 1)]
            described.append(Characteristic(name, rows, missing))
        return described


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
    """Return where a ratio lies on a log scale from 1/20 to 20, in per cent."""
    return f"{50 + 50 * np.log(np.clip(ratio, 1 / 20, 20)) / np.log(20):.1f}"


def subgroups_of(cohort: Cohort, name: Hashable) -> Iterator[tuple[str, NDArray]]:
    """Yield a feature's categories or halves, if they have enough patients of either outcome."""
    column = cohort.features[name]
    if _is_coded(column):
        groups = {label: column.isin(values) for label, values in _categories(column)}
    else:
        median = column.median()
        groups = {f"up to {median:.4g}": column <= median, f"over {median:.4g}": column > median}
    for label, flags in groups.items():
        rows = flags.to_numpy(bool, na_value=False)
        known = rows & (cohort.weights > 0)
        sides = cohort.patients[known & cohort.events], cohort.patients[known & ~cohort.events]
        if min(len(set(side)) for side in sides) >= FEWEST_PATIENTS:
            yield label, rows


def number(value: float, digits: int = 3) -> str:
    """Write this many significant digits, with no exponent."""
    return np.format_float_positional(value, digits, fractional=False, trim="-").replace("-", "−")


def _is_coded(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) or column.nunique() <= 4


def _categories(column: pd.Series) -> list[tuple[str, list[object]]]:
    """Pool the rare values, with the next rarest if they could be found by subtraction."""
    counts = column.value_counts().loc[lambda counts: counts > 0].sort_values(kind="stable")
    n_rare = int((counts < FEWEST_PATIENTS).sum())
    n_rare += 0 < counts.iloc[:n_rare].sum() < FEWEST_PATIENTS
    common = counts.index[n_rare:].sort_values()
    rows = [(f"{value:g}" if isinstance(value, float) else str(value), [value]) for value in common]
    return [*rows, ("other values", list(counts.index[:n_rare]))] if n_rare else rows


def _count(flags: pd.Series) -> str:
    return f"{flags.sum():,} ({flags.mean():.0%})" if len(flags) >= FEWEST_PATIENTS else "too few"


def _quartiles(values: pd.Series, column: pd.Series) -> str:
    """Write the median and the quartiles, as far as enough patients lie at or beyond them."""
    if len(values) <= 2 * (FEWEST_PATIENTS - 1):
        return "too few"
    # Two digits of the spread, so that years keep all of theirs.
    spread = np.ptp(column.astype(float).quantile([0.25, 0.75]).to_numpy()) or column.std()
    decimals = 1 - int(np.floor(np.log10(spread)))
    quartiles = values.astype(float).quantile([0.25, 0.5, 0.75]).round(decimals) + 0.0
    lower, median, upper = (number(value, 12) for value in quartiles)
    if len(values) <= 4 * (FEWEST_PATIENTS - 1):
        return median
    return f"{median} ({lower}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{upper})"
