"""Open a file as text, be it plain, gzipped or a workbook. Whatever stops that names the file."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, TextIO
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from .._core._errors import InputError, MissingFileError
from .._core._parameters import find_name, import_extra

LONGEST_LINE = 2**26
MAX_BYTES, MAX_CELLS = 2**30, 30_000_000

# A program that writes a formula does not compute it. It leaves the result out (Excel marks
# one that is empty t="str"), or puts 0 there and asks for the workbook to be calculated.
_FORMULA = rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v>%s</v>)?</c>'


def check_file(path: Path) -> None:
    """Require a file that is there and holds something."""
    if not path.exists():
        raise MissingFileError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        kind = "a folder" if path.is_dir() else "not an ordinary file"
        raise InputError(f"{path} is {kind}. Give the path of the table itself.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. Export or download it again.")


def check_size(path: Path, size: int, limit: int) -> None:
    """Refuse a file whose contents pass `limit` bytes."""
    if size > limit:
        raise InputError(
            f"{path} holds more than {limit // 2**20:,} MiB uncompressed, the limit for "
            "its format. Split it, or store single cells as .h5ad."
        )


def quoted(error: Exception) -> str:
    """Put a library's error on one line."""
    return " ".join(str(error).split())


@contextmanager
def naming(path: Path, kind: str) -> Iterator[None]:
    """Turn a library's failure to read a file of this `kind` into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, EOFError, OSError, KeyError, TypeError, zlib.error) as error:
        raise InputError(
            f"{path} is cut short or is not {kind} ({quoted(error)}). Copy or save it again."
        ) from error


@contextmanager
def open_text(path: Path, encoding: str | None, limit: int) -> Iterator[TextIO]:
    """Open text of at most `limit` bytes. Whatever stops its reading names the file."""
    check_size(path, path.stat().st_size, limit)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield _CheckedText(file, encoding or json.detect_encoding(file.peek(4)), path, limit)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path} is cut short or is not gzip ({quoted(error)}). Download it again."
        ) from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in {encoding or 'UTF-8 or UTF-16'}. Save it as CSV UTF-8 "
            "or .xlsx. Or, if Windows saved it, use `encoding='cp1252'` for a Western language, "
            "`encoding='gb18030'` for Chinese, or else `encoding=NAME`. A gzipped file must end "
            "in .gz."
        ) from error


class _CheckedText(io.TextIOWrapper):
    """How much a gzipped file holds shows only while it is read."""

    def __init__(self, file: Any, encoding: str, path: Path, limit: int) -> None:
        super().__init__(file, encoding)
        self.file, self.path, self.limit = file, path, limit

    def read(self, size: int | None = -1) -> str:
        return self._checked(super().read(size))

    def readline(self, size: int = LONGEST_LINE) -> str:  # type: ignore[override]
        return self._checked(super().readline(size)).removeprefix("\ufeff")

    def _checked(self, text: str) -> str:
        check_size(self.path, self.file.tell(), self.limit)
        if "\0" in text:
            raise InputError(f"{self.path} is not text. Save the table as CSV UTF-8 or .xlsx.")
        return text


def sheet_as_text(path: Path, sheet: str | None) -> str:
    """Return the named sheet, or the only visible one that holds a table."""
    calamine = import_extra("python_calamine")
    try:
        with ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), MAX_BYTES)
        with calamine.CalamineWorkbook.from_path(path) as book:
            visible = calamine.SheetVisibleEnum.Visible
            known = book.sheet_names
            wanted = [about.name for about in book.sheets_metadata if about.visible == visible]
            if sheet:
                wanted = [find_name(sheet, known, f"sheet in {path} named", "sheet")]
            pages = [book.get_sheet_by_name(name, load_merged_cells=True) for name in wanted]
    except (BadZipFile, zlib.error, calamine.CalamineError) as error:
        raise InputError(
            f"{path} is cut short or is not a workbook ({quoted(error)}). Save it again."
        ) from error
    tables = [page for page in pages if page.width > 1]
    if len(tables) != 1:
        others = [page.name for page in tables] or [name for name in known if name not in wanted]
        choices = " or ".join(f"`sheet={name!r}`" for name in others)
        remedy = f"Choose its sheet with {choices}." if others else "Check that it is whole."
        raise InputError(f"{path} has {len(tables)} tables where one is needed. {remedy}", "sheet")
    _check_formulas(path, tables[0].name)
    rows = _cells(path, tables[0])
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in row]
        for row in rows
    )
    return text.getvalue()


def _cells(path: Path, page: Any) -> list[list[Any]]:
    """Return the rows, with a value that is merged down a column on each of its rows."""
    if (page.total_height + 1) * (page.total_width + 1) > MAX_CELLS:
        raise InputError(f"{path} spans more than {MAX_CELLS:,} cells. Save it as CSV UTF-8.")
    rows = page.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in page.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if left == right < len(rows[0]) else ():
            row[left] = rows[top][left]
    return rows


def _check_formulas(path: Path, sheet: str) -> None:
    """Refuse a formula without its result, which calamine would read as empty or as 0."""
    with naming(path, "a workbook"), ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        entry = next(e for e in book.iterfind(".//{*}sheet") if e.get("name") == sheet)
        link = next(value for name, value in entry.items() if name.endswith("}id"))
        target = next(e.attrib["Target"] for e in links if e.get("Id") == link)
        xml = archive.read(PurePosixPath("/xl", target).as_posix()[1:])
    is_stale = any(e.get("fullCalcOnLoad") in ("1", "true") for e in book)
    if b"</f>" in xml and (found := re.search(_FORMULA % (b"0?" if is_stale else b""), xml)):
        raise InputError(
            f"{path}: cell {found[1].decode()} holds a formula but not its result. Open the "
            "file in Excel or LibreOffice, have it calculated, and save it again."
        )
