"""``skcellmix evaluate``"""

from argparse import Namespace
from pathlib import Path

from .._core._errors import DataLossWarning, InputError, listing, warn
from .._core._parameters import find_name
from ..clinical._identifiers import holds_dates
from ..clinical._subsets import compare_feature_subsets
from ..io import read_cohort
from ..io._write import check_output, write_outputs
from ._messages import say, show
from ._parser import reading_options


def run(options: Namespace) -> None:
    """Write the cross-validated scores and the ranked risk factors."""
    ranking = options.features or _beside(options.output)
    for path in (options.output, ranking):
        check_output(path, [options.cohort])
    if ranking.resolve() == options.output.resolve():
        raise InputError("--features and --output are the same file. Name two.")
    cohort = read_cohort(
        options.cohort,
        id_column=None if options.id_column.lower() == "none" else options.id_column,
        categorical=options.categorical,
        drop=options.drop,
        names=options.names,
        **reading_options(options),
    )
    outcome = cohort.pop(find_name(options.target, cohort.columns, "column"))
    dates = [name for name, column in cohort.items() if holds_dates(column)]
    if dates:
        warn(
            DataLossWarning(
                f"Column {listing(dates)} holds dates and is left out. Durations can be used."
            )
        )
        cohort = cohort.drop(columns=dates)
    if cohort.empty:
        raise InputError(f"{options.cohort} has no features beside the outcome. Add some.")
    patients = cohort.index.get_level_values(0)
    say(f"{len(cohort):,} rows, {patients.nunique():,} patients, {cohort.shape[1]:,} features")
    scores, features = compare_feature_subsets(
        cohort,
        outcome,
        sizes=options.sizes,
        folds=options.folds,
        n_repeats=options.repeats,
        pos_label=options.pos_label,
        groups=patients if patients.has_duplicates else None,
        random_state=options.random_state,
        n_jobs=options.n_jobs,
    )
    write_outputs({options.output: scores, ranking: features})
    headline = ["balanced_accuracy", "balanced_accuracy_low", "balanced_accuracy_high"]
    shown = scores[[*headline, "sensitivity", "specificity", "auc"]]
    show(
        shown.rename(columns=lambda name: name.removeprefix("balanced_accuracy_"))
        .round(2)
        .to_string()
    )
    show(features.head(10).round(2).to_string())
    say(f"Wrote the scores to {options.output} and the risk factors to {ranking}")


def _beside(output: Path) -> Path:
    suffix = "".join(output.suffixes[-2 if output.suffix == ".gz" else -1 :])
    return output.parent / f"{output.name.removesuffix(suffix)}_features{suffix}"
