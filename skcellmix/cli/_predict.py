"""``skcellmix predict``"""

from argparse import Namespace
from collections.abc import Hashable

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline, make_pipeline

from .._core._errors import InputError, RemarkWarning, holding_warnings, listing, warn
from .._core._roles import find_roles
from ..clinical.cohort._cohort import Cohort, prepare_cohort
from ..clinical.cohort._encoder import CohortEncoder
from ..clinical.cohort._folds import patients_per_class
from ..clinical.cohort._overlap import seen_before
from ..clinical.evaluation._fitting import fit_clone
from ..clinical.evaluation._validation import evaluate_classifier, validate_classifier
from ..clinical.models._svc import BayesSVC
from ..clinical.selection._selector import NCASelector
from ..io import read_cohort
from ..io._table import read_text
from ..io._write import check_output, write_outputs
from ._cohort import load_cohort, with_interval
from ._messages import say, show
from ._parser import reading_options

_METRICS = ["auc", "sensitivity", "specificity", "brier", "brier_skill", "calibration_slope"]


def run(options: Namespace) -> None:
    """Fit the cohort, and write each new patient's risk."""
    check_output(options.output, [options.cohort, options.new_patients])
    X, y = load_cohort(options)
    cohort = prepare_cohort(X, y, options.pos_label, id_column=options.id_column)
    known, event = cohort.table.frame(), cohort.classes[cohort.event]
    new, outcome = _read_new(options, known, y.name, [*X.index.names, *cohort.roles.left_out])
    steps = CohortEncoder(id_column=None), NCASelector(keep=options.keep), BayesSVC()
    pipeline = make_pipeline(*steps).set_output(transform="pandas")
    model = fit_clone(pipeline, cohort.table, cohort, np.arange(len(y)), options.random_state)
    risks = pd.DataFrame({"risk": model.predict_proba(new)[:, cohort.event]}, new.index)
    with holding_warnings():
        risks["prediction"] = model.predict(new)

    _cross_validate(model, cohort, options)
    seen = seen_before(cohort, new)
    tested = outcome.notna().to_numpy() & ~seen
    if tested.any():
        _validate(model, new[tested], outcome[tested], event)
    write_outputs({options.output: risks})
    say(f"Wrote the risk of {y.name} = {event} for each row to {options.output}")


def _read_new(
    options: Namespace, known: pd.DataFrame, target: Hashable, ids: list[Hashable]
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the features as the cohort types them, and the outcome, which may be all gaps."""
    path, reading = options.new_patients, reading_options(options) | {"names": options.names}
    text = read_text(path, **reading)
    spelt = {name.casefold(): name for name in text} | {name: name for name in text}
    theirs = {n: spelt.get(str(n), spelt.get(str(n).casefold())) for n in [*known, target, *ids]}
    if absent := [name for name in known if theirs[name] is None]:
        raise InputError(
            f"{path} has no column {listing(absent)}. Add it, blank where it is unknown, or "
            "drop it from the cohort.",
            "drop",
        )
    ours = {theirs[name]: name for name in [*known, target] if theirs[name]}
    labels = [name for name in find_roles(text, "auto").ids if name not in ours]
    labels = [theirs[n] for n in ids if theirs[n] and n in known.index.names] or labels
    coded = [theirs[name] for name in [*known.select_dtypes("category"), target]]
    new = read_cohort(
        path,
        id_column=None,
        categorical=[name for name in text if name and name in [*coded, *labels]],
        drop=[name for name in text if name and name not in ours and name not in labels],
        **reading,
    )
    # What is left beside the features names the patients.
    rows = [new[name].astype(object) for name in new if name not in ours]
    new = new.set_index(rows or pd.RangeIndex(1, len(new) + 1, name="row")).rename(columns=ours)
    return new[known.columns], new.get(target, pd.Series(np.nan, new.index))


def _cross_validate(model: Pipeline, cohort: Cohort, options: Namespace) -> None:
    """Say how far the risks can be trusted, which the risks themselves do not show."""
    with holding_warnings():
        scores = evaluate_classifier(
            model,
            cohort.table,
            cohort.y,
            folds=min(patients_per_class(cohort.codes, cohort.patients).min(), 5),
            n_repeats=1,
            pos_label=cohort.classes[cohort.event],
            groups=cohort.patients,
            random_state=options.random_state,
            n_jobs=options.n_jobs,
            id_column=None,
        )
    say(f"Within the cohort, the cross-validated AUC is {with_interval(scores, 'auc').item()}")
    if scores["auc_low"].item() <= 0.5 or scores["brier_skill"].item() <= 0:
        text = "these risks are not clearly better than one risk for everyone. Do not rely on them."
        warn(RemarkWarning(f"Within the cohort, {text}"))


def _validate(model: Pipeline, X: pd.DataFrame, y: pd.Series, event: object) -> None:
    if y.nunique() < 2:
        say("The new patients all have one outcome, so the model cannot be validated on them")
        return
    with holding_warnings():
        scores: pd.DataFrame = validate_classifier(model, X, y, event, id_column=None)
    show(f"Outside validation, on {len(y):,} rows with an outcome (95% intervals)")
    for metric in _METRICS:
        show(f"{metric:18} {with_interval(scores, metric).item()}")
    risk, rate = scores.loc["outside", ["mean_risk", "event_rate"]]
    show(f"The mean risk was {risk:.0%}, and {rate:.0%} had the event")
