"""``skcellmix predict``"""

from argparse import Namespace
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from .._core._errors import InputError, RemarkWarning, holding_warnings, warn
from .._core._tables import as_table
from ..clinical.cohort._checks import find_event
from ..clinical.cohort._cohort import Cohort
from ..clinical.cohort._overlap import seen_before
from ..clinical.evaluation._fitting import fit_clone
from ..clinical.evaluation._outside import outside_answers, outside_predictions, prepare_outside
from ..clinical.evaluation._predictions import score_predictions
from ..clinical.evaluation._protocol import cross_answers
from ..clinical.models import Equation, make_cohort_pipeline
from ..clinical.models._equation import Measurement
from ..io._write import check_outputs, write_outputs
from ._cohort import has_time, load_cohort, most_folds, read_new, with_interval
from ._messages import say, show

_METRICS = ["auc", "sensitivity", "specificity", "ppv", "npv", "brier", "brier_skill"]
_METRICS += ["calibration_slope", "observed_expected"]


def run(options: Namespace) -> None:
    """Write each new patient's risk, by a saved equation or by a model of the cohort."""
    check_outputs([options.cohort, options.new_patients], output=options.output)
    cohort = None
    if options.cohort.suffix.lower() == ".json":
        model, numeric = _load_equation(options)
    elif options.target is None:
        raise InputError("To learn from a cohort, name the column of its outcome.", "target")
    else:
        cohort = load_cohort(options)
        pipeline = make_cohort_pipeline(model=options.method or "kernel", keep=options.keep)
        model = fit_clone(pipeline, cohort.table, cohort, slice(None), options.random_state)
        numeric = list(cohort.table.frame().select_dtypes("number"))
    new = read_new(options.new_patients, options, model.feature_names_in_, numeric)
    event = model.classes_.tolist()[find_event(model.classes_, options.pos_label)]
    answers = pd.DataFrame(outside_answers(model, as_table(new), event)).set_index("row")
    # As objects, so that a gap does not turn the class 1 into 1.0.
    risks = answers.filter(like="risk").assign(prediction=answers["prediction"].astype(object))
    risks = risks.reindex(range(len(new))).set_axis(new.index)
    risks["features_missing"] = new[model.feature_names_in_].isna().sum(axis=1).to_numpy()

    unseen = np.ones(len(new), dtype=bool)
    if cohort is not None:
        _cross_validate(model, cohort, options)
        unseen = ~seen_before(cohort, new)
    if options.target in new:
        _validate(model, new[unseen & new[options.target].notna().to_numpy()], event, options)
    write_outputs(
        {options.output: risks.rename_axis("row") if new.index.names == [None] else risks}
    )
    by = f" by {options.horizon:g}" if options.horizon else ""
    what = f"{options.target or 'the outcome'} = {event}{by}"
    say(f"Wrote the risk of {what} for each row to {options.output}")


def _load_equation(options: Namespace) -> tuple[SimpleNamespace, list[str]]:
    """Return a saved equation as a fitted classifier, and its numeric columns."""
    equation = Equation.load(options.cohort)
    if options.horizon not in (None, equation.horizon):
        text = f"{options.cohort} was not made for a horizon of {options.horizon:g}."
        raise InputError(f"{text} Leave the horizon out, or make the model again.", "horizon")
    options.horizon, options.target = equation.horizon, options.target or equation.outcome
    options.pos_label = equation.event if options.pos_label is None else options.pos_label
    model = SimpleNamespace(
        feature_names_in_=equation.columns,
        classes_=np.array(equation.classes),
        predict=equation.predict,
        predict_proba=equation.risks,
    )
    return model, [term.column for term in equation.terms if isinstance(term, Measurement)]


def _cross_validate(model: BaseEstimator, cohort: Cohort, options: Namespace) -> None:
    """Say how far the risks can be trusted, which the risks themselves do not show."""
    answers = cross_answers(
        model, cohort, most_folds(cohort, 5), 1, options.random_state, options.n_jobs
    )
    scores = score_predictions(answers)
    say(f"Within the cohort, the cross-validated AUC is {with_interval(scores, 'auc').item()}")
    if scores["auc_low"].item() <= 0.5 or scores["brier_skill"].item() <= 0:
        text = "these risks are not clearly better than one risk for everyone. Do not rely on them."
        warn(RemarkWarning(f"Within the cohort, {text}"))


def _validate(model: BaseEstimator, new: pd.DataFrame, event: object, options: Namespace) -> None:
    """Say how well the risks held. They are written even where that cannot be said."""
    if new.empty or (options.horizon and not (has_time(options) and options.time in new)):
        return
    stated = {"id_column": None, "time": options.time, "horizon": options.horizon, "missing": None}
    trained, table = (model.feature_names_in_, model.classes_), as_table(new)
    try:
        with holding_warnings():
            cohort = prepare_outside(*trained, table, new[options.target], event, **stated)
            predictions = outside_predictions(model, cohort)
        scores = score_predictions(predictions)
    except InputError as error:
        say(f"The model cannot be validated on the new patients. {error.text}")
        return
    show(f"Outside validation, on {len(predictions):,} rows with an outcome (95% intervals)")
    for metric in _METRICS:
        show(f"{metric:18} {with_interval(scores, metric).item()}")
    risk, rate = scores.loc["outside", ["mean_risk", "event_rate"]]
    show(f"The mean risk was {risk:.0%}, and {rate:.0%} had the event")
