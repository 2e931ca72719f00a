"""``skcellmix evaluate``"""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from .._core._errors import InputError
from .._core._parameters import import_extra
from ..clinical.evaluation._subsets import compare_feature_subsets
from ..clinical.selection._selector import NCASelector
from ..io._write import check_output, write_outputs
from ..report import make_report
from ._cohort import load_cohort, with_interval
from ._messages import say, show


def run(options: Namespace) -> None:
    """Write the cross-validated scores, the ranked risk factors and perhaps a report."""
    ranking = options.features or _beside(options.output)
    for path in (options.output, ranking):
        check_output(path, [options.cohort])
    if ranking.resolve() == options.output.resolve():
        raise InputError("The scores and the risk factors need a file each. Name two.", "features")
    if options.report:
        check_output(options.report, [options.cohort], [".html"])
        # Better to fail now than after the folds.
        for package in ("jinja2", "matplotlib"):
            import_extra(package)
    X, y = load_cohort(options)
    comparison = compare_feature_subsets(
        X,
        y,
        sizes=options.sizes,
        models=["untuned", "tuned", "logistic"],
        selector=NCASelector(keep=options.keep),
        folds=options.folds,
        n_repeats=options.n_repeats,
        pos_label=options.pos_label,
        random_state=options.random_state,
        n_jobs=options.n_jobs,
        id_column=options.id_column,
    )
    (scores, features), cohort = comparison, comparison.cohort
    outputs = {options.output: scores, ranking: features}
    if options.report:
        dropped = dict.fromkeys(options.drop, "was dropped on request")
        outputs[options.report] = make_report(comparison, outcome=str(y.name), dropped=dropped)
    write_outputs(outputs)

    say(f"{len(y):,} rows, {cohort.patients.max() + 1:,} patients, {len(features):,} features")
    headline = pd.DataFrame({n: with_interval(scores, n) for n in ("auc", "balanced_accuracy")})
    show(headline.join(scores[["sensitivity", "specificity"]].round(2)).to_string())
    ranked = features.head(10).round(2).assign(odds_ratio=with_interval(features, "odds_ratio"))
    show(ranked.drop(columns=["odds_ratio_low", "odds_ratio_high"]).to_string())
    show("Each odds ratio is for one feature alone, and is unadjusted for selection.")
    say(f"Wrote the scores to {options.output} and the risk factors to {ranking}")
    if options.report:
        say(f"Wrote the report to {options.report}")


def _beside(output: Path) -> Path:
    suffix = "".join(output.suffixes[-2 if output.suffix == ".gz" else -1 :])
    return output.parent / f"{output.name.removesuffix(suffix)}_features{suffix}"
