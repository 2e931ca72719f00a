"""``skcellmix evaluate``, and the reading of patients that ``predict`` shares."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from .._core._errors import listing
from .._core._parameters import find_name
from ..clinical import NCASelector, SubsetComparison, compare_feature_subsets
from ..clinical.cohort._schema import is_numeric
from ..clinical.evaluation._comparison import judge
from ..clinical.evaluation._protocol import N_REPEATS
from ..clinical.factors._hazards import changing
from ..io._cohort import read_patients
from ..io._write import beside, check_outputs, write_outputs
from ..report import make_report
from ._parser import READING, pick, say, show

_STATED = "pos_label id_column time horizon keep drop categorical drop_blank_outcomes"


def run(options: Namespace) -> None:
    """Write the cross-validated scores, the risk factors, and perhaps a report and a model."""
    options.features = options.features or beside(options.output, "features")
    paths = pick(options, "output features report model")
    check_outputs([options.cohort, options.external], **paths)
    (X, y), external = read_cohort(options), None
    subgroups = [find_name(name, X, "feature", "subgroups") for name in options.subgroups]
    if options.external:
        new = read_table(options.external, options, X.columns[~is_numeric(X)])
        where = f"column in {options.external} named"
        external = new, new[find_name(y.name, new, where, "external")]
    stated = statements(options) | pick(options, "random_state n_jobs")
    comparison = compare_feature_subsets(X, y, external=external, **_protocol(options), **stated)

    features = comparison.features if options.horizon is None else _every_contrast(comparison)
    outputs = {options.output: comparison.scores, options.features: features}
    if options.report:
        outputs[options.report] = make_report(comparison, outcome=y.name, subgroups=subgroups)
    if options.model and comparison.equation:
        outputs[options.model] = comparison.equation.to_json()
    write_outputs(outputs)
    _show(comparison)
    say(f"Wrote {', '.join(map(str, outputs))}")


def read_table(path: Path, options: Namespace, spelt: Iterable[object]) -> pd.DataFrame:
    """Read patients. Their id, and the columns in `spelt`, stay as they are written."""
    spelt = [*spelt, options.id_column, *str(options.id_column).split(",")]
    return read_patients(path, spelt, **pick(options, "names", READING))


def read_cohort(options: Namespace) -> tuple[pd.DataFrame, pd.Series]:
    """Return the cohort's other columns, and its outcome."""
    table = read_table(options.cohort, options, [*options.categorical, *options.drop])
    y = table.pop(find_name(options.target, table, "column", "target"))
    return table, y


def statements(options: Namespace) -> dict[str, Any]:
    """Return what the options say of the cohort, as the keywords of Python."""
    codes: dict[str, list[str | None]] = {}
    for name, _, code in (text.rpartition("=") for text in options.missing or ()):
        codes.setdefault(name or "*", []).append(None if code.lower() == "none" else code)
    # A code for one column comes on top of those for all.
    missing = {name: [*codes.get("*", []) * (name != "*"), *own] for name, own in codes.items()}
    competing = None if options.competing == ["none"] else options.competing or "auto"
    return pick(options, _STATED) | {"missing": missing or "auto", "competing": competing}


def with_interval(scores: pd.DataFrame, metric: str) -> pd.Series:
    """Write a metric as ``0.81 (0.72 to 0.88)``."""
    columns = scores[[metric, f"{metric}_low", f"{metric}_high"]]
    text = columns.apply(lambda row: "{:z.2f} ({:z.2f} to {:z.2f})".format(*row), axis=1)
    return text.mask(scores[metric].isna(), "n/a")


def _protocol(options: Namespace) -> dict[str, Any]:
    folds: Any = "auto"
    n_repeats, sizes, method = N_REPEATS, None, "kernel"
    if options.full_protocol:
        folds, n_repeats, sizes, method = [3, 5, 10], 50, (1, 2, 3, 4, 5), "svm"
    sizes, method = options.sizes or sizes, options.method or method
    models = ["tuned" if method == "svm" else method, "logistic"]
    models += ["equation"] * bool(options.report or options.model)
    models += ["untuned"] * options.full_protocol
    return {
        "sizes": (sizes or ()) if method == "svm" else sizes,
        "models": list(dict.fromkeys(models)),
        "selector": NCASelector(keep=options.keep),
        "folds": options.folds or folds,
        "n_repeats": options.n_repeats or n_repeats,
    }


def _every_contrast(comparison: SubsetComparison) -> pd.DataFrame:
    """Return the table of features, with a row for each category of those that have several."""
    return comparison.features.drop(columns=comparison.ratios.columns).join(comparison.ratios)


def _show(comparison: SubsetComparison) -> None:
    (scores, features), cohort, verdict = comparison, comparison.cohort, judge(comparison)
    n_patients = cohort.patients.max() + 1
    say(f"{len(cohort.y):,} rows, {n_patients:,} patients, {len(features):,} features")
    show(verdict.text)
    if verdict.giveaways:
        show(f"Check {listing(verdict.giveaways)}, which all but gives the outcome away.")
    metrics = [name for name in ("auc", "concordance", "brier_skill") if name in scores]
    headline = pd.DataFrame({name: with_interval(scores, name) for name in metrics})
    show(headline.join(scores[["sensitivity", "specificity"]].round(2)).to_string())
    ratios = _every_contrast(comparison).loc[features.index[:10]]
    kind = "odds_ratio" if cohort.follow_up is None else "hazard_ratio"
    columns = {name: with_interval(ratios, name) for name in (kind, f"adjusted_{kind}")}
    show(ratios[["contrast"]].assign(**columns, risk_factor=ratios["risk_factor"]).to_string())
    show("A feature is called a risk factor only if it stands out more than the best of all the")
    show("features does by chance, when the events are given to the patients at random.")
    for name, row in changing(comparison.ratios).iterrows():
        until = cohort.schema.duration(row["early_until"])
        show(
            f"The effect of {name} ({row['contrast']}) changes with time: its hazard ratio is "
            f"{row['early_hazard_ratio']:.2f} up to {until}, and "
            f"{row['late_hazard_ratio']:.2f} later."
        )
