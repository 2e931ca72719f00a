"""Turn a text file or a workbook into numbered rows of cells."""

import csv
import gzip
import json
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

from .._core._errors import InputError, MissingFileError, listing
from .._core._parameters import import_extra
from ._numbers import is_number

MAX_TEXT_BYTES = 2**30
MAX_SHEET_BYTES = 2**28
SAMPLE_ROWS = 200

Row = tuple[int, list[str]]


class Rows(NamedTuple):
    """A way to go through a file's non-empty rows again and again."""

    read: Callable[[], Iterator[Row]]
    separator: str | None


def check_file(path: Path) -> None:
    """Require a file that is there and holds something."""
    if not path.exists():
        raise MissingFileError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the table inside it.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty. Export or download it again.")


def open_rows(path: Path, encoding: str | None, sheet: str | None) -> Rows:
    """Open a workbook, or delimited text that may be gzipped."""
    check_file(path)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        rows = _sheet_rows(path, sheet)
        return Rows(lambda: iter(rows), None)
    text = _read_text(path, encoding)
    separator = _separator(text, path)
    return Rows(lambda: _text_rows(text, separator, path), separator)


def _read_text(path: Path, encoding: str | None) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    _check_size(path, path.stat().st_size, MAX_TEXT_BYTES)
    data = bytearray()
    try:
        with opener(path, "rb") as file:
            while chunk := file.read(2**24):
                _check_size(path, len(data) + len(chunk), MAX_TEXT_BYTES)
                data += chunk
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path} is cut short or is not gzip ({error}). Download it again."
        ) from error
    try:
        text = data.decode(encoding or json.detect_encoding(data)).removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in {encoding or 'UTF-8 or UTF-16'}. Save it as CSV UTF-8 "
            "or .xlsx, or state its encoding: Windows uses cp1252 for Western languages "
            "and gb18030 for Chinese. A gzipped file must end in .gz."
        ) from error
    if "\0" in text:
        raise InputError(f"{path} is not text. Save the table as CSV UTF-8 or .xlsx.")
    return text


def _check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{path} holds more than {limit // 2**20:,} MiB uncompressed, the limit for "
            "its format. Split it, or store single cells as .h5ad."
        )


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text))


def _separator(text: str, path: Path) -> str:
    """Pick the separator that splits the most lines into the same number of cells."""
    lines = list(islice(filter(str.strip, _lines(text)), SAMPLE_ROWS))
    # Names may begin with #, so such lines are comments only if others remain.
    sample = [line for line in lines if line[0] != "#"] or lines

    def split(separator: str) -> list[list[str]]:
        rows = csv.reader(sample, delimiter=separator, skipinitialspace=True)
        try:
            return [row for row in rows if len(row) > 1 and "".join(row).strip()]
        except csv.Error:
            return []

    tables = {separator: split(separator) for separator in "\t;,| "}
    # Semicolons also join names, as in P1;P2. Then only commas set numbers apart.
    numeric = {s: any(is_number(cell) for row in tables[s] for cell in row[1:]) for s in ";,"}
    if numeric[","] and not numeric[";"] and len(tables[","]) >= len(tables[";"]):
        del tables[";"]
    supports = {s: max(Counter(map(len, rows)).values(), default=0) for s, rows in tables.items()}
    if not any(supports.values()):
        raise InputError(
            f"{path} holds no table: no line has columns separated by tabs, commas, "
            "semicolons or spaces. Check that it is the right file."
        )
    # Decimal commas and spaces in names split lines evenly too, so order matters.
    return next(s for s in supports if supports[s] > 0.5 * max(supports.values()))


def _text_rows(text: str, separator: str, path: Path) -> Iterator[Row]:
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {start}: {error}. Look for a quote that is not closed."
        ) from error


def _sheet_rows(path: Path, sheet: str | None) -> list[Row]:
    openpyxl = import_extra("openpyxl")
    try:
        with ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        _check_size(path, size, MAX_SHEET_BYTES)
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (BadZipFile, KeyError, OSError, SyntaxError, zlib.error) as error:
        raise InputError(
            f"{path} is cut short or is not a workbook ({error}). Save it again."
        ) from error
    sheets = {}
    for page in book.worksheets:
        page.reset_dimensions()
        wanted = sheet in (None, page.title)
        values = page.iter_rows(values_only=True) if wanted else []
        cells = (["" if v is None else str(v) for v in row] for row in values)
        sheets[page.title] = [r for r in enumerate(cells, 1) if "".join(r[1]).strip()]
    book.close()
    tables = [rows for rows in sheets.values() if any(len(c) > 1 for _, c in rows)]
    if len(tables) != 1:
        raise InputError(
            f"{path} has {len(tables)} tables where one is needed. Name the sheet to "
            f"read, from {listing(sheets)}."
        )
    width = max(len(cells) for _, cells in tables[0])
    return [(line, cells + [""] * (width - len(cells))) for line, cells in tables[0]]
