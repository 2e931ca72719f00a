"""The sheet of samples, which ``compare`` and ``cluster`` read."""

from argparse import Namespace
from typing import Any

import pandas as pd

from .._core._errors import InputError, listing
from .._core._parameters import find_name
from .._core._spelling import as_text, split_numbers
from ..io._table import TableFile
from ._parser import pick


def read_samples(
    file: TableFile, samples: pd.Index, options: Namespace, sample: str | None
) -> dict[str, Any]:
    """Read the columns that the options name, by sample. `sample` is that of their names."""
    sheet = file.text().set_axis(file.header, axis=1)

    def column(name: str, parameter: str) -> pd.Series:
        cells = sheet[[find_name(name, file.header, f"column of {file.path} called", parameter)]]
        if cells.shape[1] > 1:
            raise InputError(f"{file.path} has two columns {name!r}. Rename one.", parameter)
        return as_text(cells.iloc[:, 0])

    kinds = {
        kind: [find_name(name, file.header, "column", kind) for name in stated]
        for kind, stated in pick(options, "categorical numeric").items()
    }
    names = _names(sheet, samples) if sample is None else column(sample, "sample")
    sheet.index = pd.Index(names, name="sample")
    # "age,sex" is two columns, unless one is called so.
    asked = [n for c in options.adjust for n in ([c] if c in sheet else c.split(","))]
    groups = column(options.groups, "groups")
    used = (groups.notna() & sheet.index.isin(samples)).to_numpy()
    covariates = [column(name, "covariates").where(used) for name in asked]
    second = options.interaction and column(options.interaction, "interaction").where(used)
    columns = [groups, *covariates] if second is None else [groups, second, *covariates]
    texts = [text.where(used) for text in columns if text.name not in kinds["categorical"]]
    mark = file.decimal_mark([text.fillna("").to_frame() for text in texts])

    def with_numbers(text: pd.Series) -> pd.Series:
        """Respell decimal commas. Anything else stays as written, since it may name a group."""
        numbers = split_numbers(text, mark)[0]
        respelt = numbers.notna() & text.str.contains("[,.]" if mark == "," else ",", na=False)
        return text if text.name in kinds["categorical"] else text.mask(respelt, numbers)

    return {
        "groups": with_numbers(groups),
        "baseline": options.baseline,
        "pairs": options.pairs and column(options.pairs, "pairs"),
        "interaction": options.interaction and with_numbers(second),
        "covariates": {text.name: with_numbers(text) for text in covariates} or None,
    } | {kind: [c.name for c in columns if c.name in stated] for kind, stated in kinds.items()}


def take_samples(facts: pd.DataFrame, options: Namespace) -> dict[str, Any]:
    """Do as `read_samples`, from what the cells' own files say of their samples."""

    def column(name: str, parameter: str) -> pd.Series:
        try:
            return facts[find_name(name, facts, "column with one value for each sample named")]
        except InputError as error:
            text = f"{error.text} Or give a table with a row for each sample: `sheet=FILE`."
            raise InputError(text, parameter) from error

    given = {
        key: name and column(name, key)
        for key, name in pick(options, "groups pairs interaction").items()
    }
    covariates = {name: column(name, "covariates") for name in options.adjust} or None
    return given | pick(options, "baseline categorical numeric") | {"covariates": covariates}


def _names(sheet: pd.DataFrame, samples: pd.Index) -> pd.Series:
    """Return the column that has most of the samples' names."""
    matches = sheet.apply(lambda cells: samples.isin(cells).sum()).to_numpy()
    best = sheet.loc[:, matches == matches.max()]
    if matches.max() and len(best.T.drop_duplicates()) > 1:
        choices = " or ".join(f"`sample={name!r}`" for name in best)
        raise InputError(f"Columns {listing(best)} could each name the samples. Give {choices}.")
    return best.iloc[:, 0]
