"""Write results: whole or not at all, and with text that stays text."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from .._core._blocks import row_blocks
from .._core._errors import InputError
from .._core._parameters import import_extra
from .._core._tasks import progress
from ._text import quoted

TABLES = (".tsv", ".txt", ".csv")
# The endings of the outputs that are no tables, by their parameter, and what an ending needs.
_FORMATS = {"report": (".html",), "model": (".json",)}
_NEEDS = {".html": ("jinja2", "matplotlib"), ".h5ad": ("anndata",)}


def check_outputs(
    inputs: Iterable[Path | None], formats: Sequence[str] = TABLES, **outputs: Path | None
) -> None:
    """Refuse, before any work, outputs that could not be written. None stands for no file.

    They go by their parameters' names. `formats` are the endings allowed for ``output``.
    """
    sources, taken = [path for path in inputs if path], set()
    for name, path in outputs.items():
        if path is None:
            continue
        _check_output(path, sources, (_FORMATS | {"output": formats}).get(name, TABLES))
        if path.resolve() in taken:
            raise InputError(f"Two outputs would go to {path}. They need a file each.", name)
        taken.add(path.resolve())
        for module in _NEEDS.get(_format(path), ()):
            import_extra(module)


def beside(output: Path, word: str) -> Path:
    """Name a further table after the output, as ``scores_word.tsv``."""
    ending = "".join(output.suffixes[-2:]) if output.suffix.lower() == ".gz" else output.suffix
    return output.with_name(f"{output.name.removesuffix(ending)}_{word}{ending}")


def _check_output(path: Path, inputs: Iterable[Path], formats: Sequence[str]) -> None:
    """Refuse a path that cannot be written, or that would overwrite an input."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'out'}{formats[0]}.")
    for source in filter(Path.exists, inputs):
        members = source.iterdir() if source.is_dir() else [source]
        if path.exists() and any(m.exists() and path.samefile(m) for m in members):
            raise InputError(f"{path} is one of the inputs. Choose another output.")
    if _format(path) not in formats:
        raise InputError(f"{path} must end in {' or '.join(formats)}.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Choose another output.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it first.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"The folder {path.parent} is read-only. Choose another.")


def write_outputs(outputs: Mapping[Path, Any]) -> None:
    """Write each output beside its path, and move them into place once all are whole.

    An output is a DataFrame, the text of a page or a model, or a function that writes to a path.
    A file that is replaced passes on its permissions.
    """
    with ExitStack() as stack:
        drafts = {}
        try:
            for path, output in outputs.items():
                folder = TemporaryDirectory(prefix=".skcellmix-", dir=path.resolve().parent)
                drafts[path] = Path(stack.enter_context(folder)) / path.name
                _write(drafts[path], output)
                if path.exists():
                    shutil.copymode(path, drafts[path])
            for path, draft in drafts.items():
                draft.replace(path.resolve())
        except OSError as error:
            # An output that writes itself through here has named its draft.
            cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
            raise OSError(
                f"{path} could not be written ({cause.strerror or quoted(cause)}). Check the free "
                "space, and that no other program has the file open."
            ) from error


def _write(path: Path, output: Any) -> None:
    if isinstance(output, str):
        path.write_text(output, encoding="utf-8")
    elif callable(output):
        output(path)
    else:
        for rows in progress(row_blocks(max(len(output), 1), 2**15), f"Writing {path.name}"):
            _as_text(output.iloc[rows]).to_csv(
                path,
                sep="," if _format(path) == ".csv" else "\t",
                na_rep="NaN",
                float_format="%.10g",
                lineterminator="\n",
                mode="a",
                header=rows.start == 0,
            )


def _format(path: Path) -> str:
    """Return the ending, which for a table may come before ``.gz``."""
    inner = Path(path.name.lower().removesuffix(".gz")).suffix
    return inner if inner in TABLES else path.suffix.lower()


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""

    def protect(value: object) -> object:
        formula = isinstance(value, str) and re.match(r"\s*[=+\-@]", value)
        return f"'{value}" if formula else value

    table = table.rename(index=protect, columns=protect)
    table.index.names = [protect(name) for name in table.index.names]
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(position, table.iloc[:, position].map(protect, na_action="ignore"))
    return table
