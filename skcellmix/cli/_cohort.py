"""What ``evaluate`` and ``predict`` share: reading the cohort, and showing scores."""

from argparse import Namespace

import pandas as pd

from .._core._errors import InputError
from .._core._parameters import find_name
from ..io import read_cohort
from ._parser import reading_options


def load_cohort(options: Namespace) -> tuple[pd.DataFrame, pd.Series]:
    """Return the features and the outcome, under the patients' ids."""
    cohort = read_cohort(
        options.cohort,
        id_column=options.id_column,
        categorical=options.categorical,
        drop=options.drop,
        names=options.names,
        **reading_options(options),
    )
    outcome = cohort.pop(find_name(options.target, cohort.columns, "column", "target"))
    if cohort.empty:
        raise InputError(f"{options.cohort} has no features beside the outcome. Add some.")
    return cohort, outcome


def with_interval(scores: pd.DataFrame, metric: str) -> pd.Series:
    """Write a metric as ``0.81 (0.72 to 0.88)``."""
    columns = scores[[metric, f"{metric}_low", f"{metric}_high"]]
    text = columns.apply(lambda row: "{:z.2f} ({:z.2f} to {:z.2f})".format(*row), axis=1)
    return text.mask(scores[metric].isna(), "n/a")
