"""What ``evaluate`` and ``predict`` share: reading patients, and showing scores."""

from argparse import Namespace
from collections.abc import Collection, Hashable
from pathlib import Path

import pandas as pd

from .._core._errors import InputError, listing
from .._core._gaps import Missing, suspect_codes
from .._core._parameters import find_name
from .._core._roles import find_roles
from ..clinical.cohort._cohort import Cohort, prepare_cohort
from ..clinical.cohort._folds import patients_per_class
from ..io import read_cohort
from ..io._table import TableFile
from ._parser import reading_options


def load_cohort(options: Namespace) -> Cohort:
    """Read the cohort, and decide its columns. The options get the file's spelling of them."""
    # A dropped column is read as it stands, since it may still say who the patient is.
    header = _header(options.cohort, options)
    for name in options.drop:
        find_name(name, header, "column", "drop")
    declared = [*options.categorical, *options.drop]
    table = _read(options.cohort, options, declared, options.id_column)
    for option in ("drop", "keep", "categorical"):
        names = [find_name(name, header, "column", option) for name in getattr(options, option)]
        setattr(options, option, [name for name in names if name in table])
    options.target = find_name(options.target, table, "column", "target")
    if has_time(options):
        options.time = find_name(options.time, table, "column", "time")
        codes = suspect_codes(table[[options.time]]).get(options.time, [])
        if codes := [code for code in codes if str(code) in (options.missing or [])]:
            text = f"The follow-up time has {listing(codes)}, which stands for a gap."
            raise InputError(f"{text} Fill it in, or remove those rows.", "time")
    return prepare_cohort(
        table.drop(columns=options.target),
        table[options.target],
        options.pos_label,
        id_column=options.id_column,
        time=options.time,
        horizon=options.horizon,
        missing=None,
        features=[*options.keep, *options.categorical],
        drop=[name for name in options.drop if name != options.target],
    )


def read_new(
    path: Path, options: Namespace, features: Collection[Hashable], numeric: Collection[Hashable]
) -> pd.DataFrame:
    """Return a model's features, and any outcome and time, under its names and the file's ids."""
    header = _header(path, options)
    spelt = {name.casefold(): name for name in header} | {name: name for name in header}
    wanted = [*features, options.target, options.time, options.id_column]
    theirs = {name: spelt.get(str(name), spelt.get(str(name).casefold())) for name in wanted}
    if absent := [name for name in features if theirs[name] is None]:
        raise InputError(
            f"{path} has no column {listing(absent, 10)}. Add it, blank where it is unknown, or "
            "make the model without it.",
            "drop",
        )
    numbers = [theirs[name] for name in [*numeric, options.time]]
    table = _read(path, options, [name for name in header if name not in numbers], None)
    ours = {theirs[name]: name for name in wanted[:-1] if theirs[name]}
    stated = theirs[options.id_column]
    ids = [stated] if stated else find_roles(table, options.id_column and "auto", ours).ids
    rows = [table[name].astype(object) for name in ids]
    return table.set_index(rows or table.index)[list(ours)].rename(columns=ours)


def has_time(options: Namespace) -> bool:
    """Say whether a column of follow-up times was named."""
    return options.time not in ("auto", None)


def most_folds(cohort: Cohort, limit: int) -> int:
    """Return as many folds, up to `limit`, as have a patient of each class."""
    return max(min(int(patients_per_class(cohort.codes, cohort.patients).min()), limit), 2)


def with_interval(scores: pd.DataFrame, metric: str) -> pd.Series:
    """Write a metric as ``0.81 (0.72 to 0.88)``."""
    columns = scores[[metric, f"{metric}_low", f"{metric}_high"]]
    text = columns.apply(lambda row: "{:z.2f} ({:z.2f} to {:z.2f})".format(*row), axis=1)
    return text.mask(scores[metric].isna(), "n/a")


def _header(path: Path, options: Namespace) -> list[str]:
    file = TableFile(path, names=options.names, **reading_options(options))
    return [name for name in file.header if name]


def _read(
    path: Path, options: Namespace, categorical: list[str], id_column: str | None
) -> pd.DataFrame:
    """Read a table under its ids, or else under its rows' numbers from 1."""
    table = read_cohort(
        path,
        id_column=id_column,
        categorical=categorical,
        missing=_codes(options, _header(path, options)),
        names=options.names,
        **reading_options(options),
    )
    return table if any(table.index.names) else table.set_axis(table.index + 1)


def _codes(options: Namespace, header: list[str]) -> Missing:
    """Return the codes for a gap by column. Those for all spare the follow-up time."""
    if options.missing is None:
        return "auto"
    stated = [text.rpartition("=") for text in options.missing if text.lower() != "none"]
    codes = {"*": [code for name, _, code in stated if not name]}
    for name, _, code in filter(lambda entry: entry[0], stated):
        codes.setdefault(name, codes["*"].copy()).append(code)
    times = [name for name in header if name.casefold() == str(options.time).casefold()]
    return codes | {name: [] for name in times}
