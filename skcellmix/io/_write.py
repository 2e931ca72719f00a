"""Write result tables: whole or not at all, and with text that stays text."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

_SUFFIXES = (".tsv", ".txt", ".csv")


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse a path that cannot be written, or that would overwrite an input."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a file, such as {path / 'out.tsv'}.")
    for source in filter(Path.exists, inputs):
        members = source.iterdir() if source.is_dir() else [source]
        if path.exists() and any(m.exists() and path.samefile(m) for m in members):
            raise ValueError(f"{path} is one of the inputs. Choose another output.")
    if _format(path) not in _SUFFIXES:
        raise ValueError(f"{path} must end in .tsv, .txt or .csv, or one of those and .gz.")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not an ordinary file. Choose another output.")
    if not path.parent.is_dir():
        raise ValueError(f"The folder {path.parent} does not exist. Create it first.")
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"The folder {path.parent} is read-only. Choose another.")


def write_tables(tables: Mapping[Path, pd.DataFrame]) -> None:
    """Write each table beside its path, and move them into place once all are whole."""
    with ExitStack() as stack:
        drafts = {}
        for path, table in tables.items():
            folder = TemporaryDirectory(prefix=".skcellmix-", dir=path.parent)
            drafts[path] = Path(stack.enter_context(folder)) / path.name
            _as_text(table).to_csv(
                drafts[path],
                sep="," if _format(path) == ".csv" else "\t",
                na_rep="NaN",
                float_format="%.10g",
                lineterminator="\n",
            )
        for path, draft in drafts.items():
            draft.replace(path)


def _format(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""

    def protect(value: Any) -> Any:
        formula = isinstance(value, str) and re.match(r"\s*[=+\-@]", value)
        return f"'{value}" if formula else value

    table = table.rename(index=protect, columns=protect)
    table.index.names = [protect(name) for name in table.index.names]
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(position, table.iloc[:, position].astype(object).map(protect))
    return table
