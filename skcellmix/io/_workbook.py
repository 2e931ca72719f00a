"""Turn a workbook's table into tab-separated text, so that one parser reads both."""

import csv
import io
import re
import zlib
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from .._core._errors import InputError
from .._core._parameters import find_name, import_extra
from ._text import check_size, naming, quoted

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_BYTES, MAX_CELLS = 2**30, 30_000_000

# A program that writes a formula does not compute it. It leaves the result out (Excel marks
# one that is empty t="str"), or puts 0 there and asks for the workbook to be calculated.
_FORMULA = rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v>%s</v>)?</c>'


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


def _cells(path: Path, page: "CalamineSheet") -> list[list[Any]]:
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
