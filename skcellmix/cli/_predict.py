"""``skcellmix predict``"""

from argparse import Namespace
from typing import Any

import pandas as pd

from .. import clinical
from .._core._errors import InputError, holding_warnings, issue, listing, warn
from .._core._parameters import find_name
from ..clinical.cohort._schema import CATEGORY, has_column
from ..clinical.evaluation._predictions import scored
from ..io._write import check_outputs, write_outputs
from ._evaluate import read_cohort, read_table, statements, with_interval
from ._parser import say, show

_METRICS = ["auc", "concordance", "sensitivity", "specificity", "ppv", "npv"]
_METRICS += ["brier", "brier_skill", "calibration_slope", "observed_expected"]


def run(options: Namespace) -> None:
    """Write each new patient's risk, by a saved equation or by a model of the cohort."""
    check_outputs([options.cohort, options.new_patients], output=options.output)
    stated = statements(options)
    known = {name: stated[name] for name in ("pos_label", "id_column", "missing")}
    if options.cohort.suffix.lower() == ".json":
        schema = (model := clinical.Equation.load(options.cohort)).schema
        if options.horizon not in (None, schema.horizon):
            text = f"{options.cohort} was not made for a horizon of {options.horizon:g}."
            raise InputError(f"{text} Leave the horizon out, or make the model again.", "horizon")
    elif options.target is None:
        raise InputError("To learn from a cohort, name its outcome: `target=COLUMN`.")
    else:
        X, y = read_cohort(options)
        schema = (model := _learn(X, y, options)).schema_
        # The model has the cohort's id, which the new patients may lack.
        known |= {"cohort": X, "id_column": options.id_column and "auto"}
    categories = [column.name for column in schema.features if column.role == CATEGORY]
    new = read_table(options.new_patients, options, [*categories, *schema.id_columns])
    risks = clinical.predict_risks(model, new, **known)
    if has_column(target := options.target or schema.outcome, new.columns):
        outcome, competing = new[find_name(target, new, "column")], stated["competing"]
        _validate(model, new, outcome, time=options.time, competing=competing, **known)
    write_outputs({options.output: risks if any(risks.index.names) else risks.rename_axis("row")})
    event = schema.event if options.pos_label is None else options.pos_label
    by = f" by {schema.duration()}" if schema.horizon else ""
    by += f", before any {listing(schema.competing)}," * bool(schema.competing)
    what = f"{target or 'the outcome'} = {1 if event is None else event}{by}"
    say(f"Wrote the risk of {what} for each row to {options.output}")


def _learn(X: pd.DataFrame, y: pd.Series, options: Namespace) -> Any:
    """Fit the model, and say how far its risks can be trusted, which they do not show."""
    model = clinical.make_cohort_pipeline(model=options.method or "kernel", keep=options.keep)
    stated = statements(options) | {"random_state": options.random_state}
    scores = clinical.evaluate_classifier(model, X, y, n_repeats=1, n_jobs=options.n_jobs, **stated)
    say(f"Within the cohort, the cross-validated AUC is {with_interval(scores, 'auc').item()}")
    if scores["auc_low"].item() <= 0.5 or scores["brier_skill"].item() <= 0:
        text = "these risks are not clearly better than one risk for everyone. Do not rely on them."
        warn(f"Within the cohort, {text}")
    # The cross-validation has given these warnings already.
    with holding_warnings():
        return clinical.fit_classifier(model, X, y, **stated)


def _validate(model: Any, X: pd.DataFrame, y: pd.Series, **stated: Any) -> None:
    """Say how well the risks held. They are written even where that cannot be said."""
    if y.isna().all():
        return
    try:
        # The checks of the features have given their warnings already.
        with holding_warnings() as held:
            scores, answers = clinical.validate_classifier(
                model, X, y, drop_blank_outcomes=True, return_predictions=True, **stated
            )
    except InputError as error:
        text = f"The model cannot be validated on the new patients. {error.text}"
        warn(text, error.parameter)
        return
    for warning in (w for w in held if getattr(w, "parameter", None) == "horizon"):
        issue(warning)
    show(f"Outside validation, on {len(scored(answers)):,} rows with an outcome (95% intervals)")
    for metric in (name for name in _METRICS if name in scores):
        show(f"{metric:18} {with_interval(scores, metric).item()}")
    risk, rate = scores.loc["outside", ["mean_risk", "event_rate"]]
    show(f"The mean risk was {risk:.0%}, and {rate:.0%} had the event")
    if "cohort" not in stated:
        show("These scores flatter if any of the patients were in the model's own cohort.")
