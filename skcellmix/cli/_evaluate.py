"""``skcellmix evaluate``"""

from argparse import Namespace
from dataclasses import replace

import pandas as pd

from .._core._errors import InputError, listing
from .._core._parameters import find_name
from .._core._tables import as_table
from ..clinical.cohort._cohort import Cohort
from ..clinical.cohort._overlap import unseen
from ..clinical.evaluation._comparison import Plan, SubsetComparison, run_plan
from ..clinical.evaluation._outside import prepare_outside
from ..clinical.evaluation._protocol import FOLDS, N_REPEATS
from ..clinical.evaluation._verdict import judge
from ..clinical.models import make_cohort_pipeline
from ..io._write import beside, check_outputs, write_outputs
from ..report import make_report
from ._cohort import has_time, load_cohort, most_folds, read_new, with_interval
from ._messages import say, show


def run(options: Namespace) -> None:
    """Write the cross-validated scores, the risk factors, and perhaps a report and a model."""
    options.features = options.features or beside(options.output, "features")
    paths = {name: getattr(options, name) for name in ("output", "features", "report", "model")}
    check_outputs([options.cohort, options.external], **paths)
    cohort = load_cohort(options)
    subgroups = [
        find_name(n, cohort.table.columns, "feature", "subgroups") for n in options.subgroups
    ]
    outside = options.external and _load_external(options, cohort)
    comparison = run_plan(_plan(options, cohort), cohort, outside, options.n_jobs)

    outputs = {options.output: comparison.scores, options.features: comparison.features}
    if options.report:
        outputs[options.report] = make_report(
            comparison, outcome=options.target, subgroups=subgroups
        )
    if options.model and comparison.equation:
        outputs[options.model] = replace(comparison.equation, outcome=options.target).to_json()
    write_outputs(outputs)
    _show(comparison)
    say(f"Wrote {', '.join(map(str, outputs))}")


def _plan(options: Namespace, cohort: Cohort) -> Plan:
    folds, n_repeats, sizes, method = [most_folds(cohort, FOLDS)], N_REPEATS, None, "kernel"
    if options.full_protocol:
        folds, n_repeats, sizes, method = [3, 5, 10], 50, (1, 2, 3, 4, 5), "svm"
    sizes, method = options.sizes or sizes, options.method or method
    models = ["tuned" if method == "svm" else method, "logistic"]
    models += ["equation"] * bool(options.report or options.model)
    models += ["untuned"] * options.full_protocol
    study = make_cohort_pipeline(model="svm", keep=options.keep)
    return Plan(
        sizes=(sizes or ()) if method == "svm" else sizes,
        subsets={},
        models=list(dict.fromkeys(models)),
        selector=study["selector"],
        classifier=study["classifier"],
        folds=options.folds or folds,
        n_repeats=options.n_repeats or n_repeats,
        confidence=0.95,
        random_state=options.random_state,
    )


def _load_external(options: Namespace, cohort: Cohort) -> Cohort:
    known = cohort.table.frame()
    new = read_new(options.external, options, known.columns, known.select_dtypes("number").columns)
    needed = [options.target, options.time] if has_time(options) else [options.target]
    if absent := [name for name in needed if name not in new]:
        text = f"{options.external} has no column {listing(absent)}, so nothing can be tested."
        raise InputError(f"{text} Add it, or use 'predict'.", "external")
    y, stated = new.pop(options.target), {"time": options.time, "horizon": options.horizon}
    try:
        outside = prepare_outside(
            known.columns,
            cohort.classes,
            as_table(new),
            y,
            cohort.event_label,
            id_column=None,
            missing=None,
            **stated,
        )
    except InputError as error:
        raise InputError(f"{options.external}: {error.text}", error.parameter) from error
    return unseen(cohort, outside)


def _show(comparison: SubsetComparison) -> None:
    (scores, features), cohort = comparison, comparison.cohort
    n_patients = cohort.patients.max() + 1
    say(f"{len(cohort.y):,} rows, {n_patients:,} patients, {len(features):,} features")
    show(judge(comparison).text)
    headline = pd.DataFrame({n: with_interval(scores, n) for n in ("auc", "brier_skill")})
    show(headline.join(scores[["sensitivity", "specificity"]].round(2)).to_string())
    ratios = {n: with_interval(features, n) for n in ("odds_ratio", "adjusted_odds_ratio")}
    show(features[["contrast"]].assign(**ratios).join(features["risk_factor"]).head(10).to_string())
    show("A risk factor is stronger than the best feature is when the outcomes are shuffled.")
