"""Find a table's header in its first lines, and have pandas parse the body. For every reader."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from os import PathLike
from pathlib import Path
from statistics import median_high
from typing import Any, NamedTuple, NoReturn, TextIO

import numpy as np
import pandas as pd

from .._core._errors import InputError, listing, warn_of_loss
from .._core._parameters import check_choice, check_number
from .._core._spelling import is_missing, is_number
from .._core._tasks import progress
from . import _dialect
from ._dialect import filled, is_comment, lead, length
from ._text import check_file, open_text, quoted, sheet_as_text

MAX_BYTES = 2**29
# The look at the first lines ends at the most rows, or past the fewest at this many characters.
FEWEST_ROWS, MOST_ROWS, LOOK_CHARACTERS = 30, 200, 50_000
LONGEST_PREAMBLE = 1000
# pandas is fastest while a chunk stays in the cache, but pays for each column of each chunk.
CHUNK_CELLS, CHUNK_ROWS = 2**19, 512

_UNITS = re.compile(r"[\s()\[\]-]*(?:units?)?[\s()\[\]]*", re.IGNORECASE)


class Row(NamedTuple):
    """The cells of a row, and the number of its first line."""

    line: int
    cells: list[str]


class TableFile:
    """A table: its header and first `rows`, and its body on request.

    Titles and comments above the header are passed over, and with a warning, a row of
    units below it. A header one cell short gets an empty first name. In the body, empty rows,
    comment rows and trailing separators are passed over. A file that `is_side` to the main ones
    has no `sep` or `header` for the user to state, so its errors offer neither.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        encoding: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
        sep: str | None = None,
        header: int | str | None = "auto",
        names: Sequence[str] | None = None,
        limit: int = MAX_BYTES,
        is_side: bool = False,
    ) -> None:
        check_choice("decimal", decimal, [None, ".", ","])
        check_number("header", header, 0, MOST_ROWS - 2, integer=True, also=("auto", None))
        if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n'):
            raise InputError(f"The separator must be one character; got {sep!r}.", "sep")
        self.path, self.encoding, self.limit = Path(path).expanduser(), encoding, limit
        self.decimal, self.is_side = decimal, is_side
        check_file(self.path)
        is_workbook = self.path.suffix.lower() in (".xlsx", ".xlsm")
        self._sheet = sheet_as_text(self.path, sheet) if is_workbook else None
        self._look("\t" if is_workbook else sep, header if isinstance(header, int) else 0)
        self._split(None if names is not None and header == "auto" else header, names)

    def _open(self) -> AbstractContextManager[TextIO]:
        if self._sheet is not None:
            return io.StringIO(self._sheet)
        return open_text(self.path, self.encoding, self.limit)

    def _parse(self, lines: Iterable[str]) -> Iterator[Row]:
        reader, start = csv.reader(lines, delimiter=self.sep, skipinitialspace=True), 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield Row(start, cells)
                start = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {start}: {error}. Look for a quote that is not closed."
            ) from error

    def _look(self, sep: str | None, n_titles: int) -> None:
        """Read the first rows, with the separator that they show."""
        lines, n_rows, size = [], -n_titles, 0
        with self._open() as file:
            for line in iter(file.readline, ""):
                lines.append(line)
                is_preamble = line.startswith(("#", "!")) and len(lines) < LONGEST_PREAMBLE
                if line.strip() and not is_preamble:
                    n_rows, size = n_rows + 1, size + len(line)
                if n_rows >= (FEWEST_ROWS if size > LOOK_CHARACTERS else MOST_ROWS):
                    break
            is_whole = not file.readline()
        written = [line for line in lines if line.strip()][n_titles:]
        self.sep = sep or _dialect.find_separator(written) or ""
        self.rows = list(self._parse(lines)) if self.sep else []
        if not self.rows:
            raise InputError(
                f"{self.path} holds no table: no line has columns separated by tabs, commas, "
                "semicolons or spaces. Check that it is the right file. If another character "
                f"separates its columns, use {'tabs' if self.is_side else '`sep=CHARACTER`'}."
            )
        # The look may have ended inside a quoted cell.
        self.rows = self.rows if is_whole else self.rows[:-1] or self.rows

    def _split(self, header: int | str | None, names: Sequence[str] | None) -> None:
        """Set the header and the layout, and keep only the body in `rows`."""
        known = _dialect.layout_from_above([row.cells for row in self.rows])
        self.announced = known[2] if known else {}
        if n_skipped := self.announced.get("skip", 0):
            self._look(self.sep, n_skipped)
        cells = [row.cells for row in self.rows]
        found = known[1] if known else _dialect.find_header(cells)
        self._start = start = header if isinstance(header, int) else found
        top = self.rows[min(start, len(cells) - 1)]
        titles = top.cells[lead(top.cells) :]
        self.layout = known[0] if known else _dialect.layout_from_header(titles)
        self.is_header_stated = header != "auto" or known is not None
        if not self.is_header_stated and _dialect.holds_values(top.cells):
            self.refuse_header(top.cells)
        body = self.rows[start + (header is not None) + n_skipped :]
        rows = [row for row in body if not is_comment(row.cells, len(top.cells))]
        self.rows = self._without_units(rows)
        if not self.rows or self.rows[0].cells[0] == self.layout.ending:
            raise InputError(f"{self.path} has no rows under its header. {self.layout.if_empty}")

        cells = [row.cells for row in self.rows]
        width, self._widest = median_high(map(length, cells)), max(len(row.cells) for row in body)
        if names is not None or header is None:
            self.header = list(names or (f"column {i + 1}" for i in range(max(map(length, cells)))))
        else:
            self.header = [clean_name(cell) for cell in top.cells[: length(top.cells)]]
            # R writes no name above the row names. A workbook pads that row; in text, a
            # row of full width has a last column without a name instead.
            unpadded = len(top.cells) < len(cells[0]) or self._sheet is not None
            if width == len(self.header) + 1 and unpadded and self.header[0]:
                self.header.insert(0, "")
        self._lead = min(map(lead, [self.header, *cells]))
        self.header = self.header[self._lead :]
        self.rows = [Row(line, cells[self._lead :]) for line, cells in self.rows]

    def refuse_header(self, cells: list[str]) -> NoReturn:
        """Ask whether the file has a header."""
        text = f"{self.path}: the first row holds values ({listing(cells, 3)}), not column names."
        stated = f"`header=None`. If these are the columns' names, use `header={self._start}`."
        remedy = " of words." if self.is_side else f", or do without by {stated}"
        raise InputError(f"{text} Add a header row{remedy}")

    def _without_units(self, body: list[Row]) -> list[Row]:
        """Pass over a first row that has no name, and words above most columns of numbers."""
        if len(body) < 3 or not _UNITS.fullmatch(body[0].cells[0]):
            return body
        columns = islice(zip(*(row.cells for row in body[:10]), strict=False), 1, None)
        tops = [top for top, *rest in columns if any(map(is_number, rest))]
        words = [top for top in tops if not is_missing(top)]
        if any(map(is_number, body[0].cells)) or not words or len(words) < len(tops) / 4:
            return body
        warn_of_loss(f"{self.path}, line {body[0].line} holds units and is left out.")
        return body[1:]

    def text(self) -> pd.DataFrame:
        """Return the body as trimmed text, by line number and position of the column."""
        chunks = list(map(_trimmed, self.chunks(range(len(self.header)))))
        if not chunks:
            self._refuse("no row holds anything")
        body = pd.concat(chunks)
        # pandas fills up a short row, so only its own line can tell it from a gap.
        if (body.iloc[:, -1] == "").any():
            self.check_widths()
        return body

    def chunks(self, text: Iterable[int], decimal: str = ".") -> Iterator[pd.DataFrame]:
        """Yield the body by line number. Columns that are not `text` may come as numbers."""
        first, width = self._lead, len(self.header)
        as_text = {first, *(first + position for position in text)}
        # pandas cuts a long row short if it opens a chunk, so one column more stands guard.
        spare = [*range(first), *range(first + width, max(self._widest, first + width) + 1)]
        with self._open() as file:
            for _ in range(self.rows[0].line - 1):
                file.readline()
            try:
                reader = pd.read_csv(
                    file,
                    sep=self.sep,
                    decimal=decimal,
                    names=range(len(spare) + width),
                    converters=dict.fromkeys(as_text, str),
                    na_values={i: [""] for i in range(len(spare) + width) if i not in as_text},
                    keep_default_na=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    chunksize=max(CHUNK_CELLS // width, CHUNK_ROWS),
                    low_memory=False,
                    engine="c",
                )
                for chunk in progress(reader, f"Reading {self.path.name}"):
                    if not isinstance(chunk.index, pd.RangeIndex):
                        self._refuse("a row is longer than the header")
                    chunk.index += self.rows[0].line
                    if len(chunk := self._tidy(chunk, spare)):
                        yield chunk
            except pd.errors.ParserError as error:
                self._refuse(quoted(error))

    def decimal_mark(self, chunks: Iterable[pd.DataFrame]) -> str:
        """Return the stated mark, or the one that these chunks of text show."""
        doubtful = None
        for chunk in () if self.decimal else chunks:
            cells = chunk.to_numpy()
            self.decimal, cell = _dialect.find_decimal(cells.T.tolist(), self.sep)
            if self.decimal:
                break
            doubtful = doubtful or (cell and (chunk.index[(cells == cell).any(axis=1)][0], cell))
        if doubtful and not self.decimal:
            raise InputError(
                f"{self.path}, line {doubtful[0]}: {doubtful[1]!r} could hold a decimal mark or "
                "a thousands separator, and no other number tells. If the file's decimal mark is a "
                "point, use `decimal='.'`. If it is a comma, use `decimal=','`."
            )
        return self.decimal or "."

    def check_widths(self) -> None:
        """Name the first row of the body that does not have the header's cells."""
        width = self._lead + len(self.header)
        with self._open() as file:
            for line, cells in self._parse(iter(file.readline, "")):
                aside = line < self.rows[0].line or cells[0] == self.layout.ending
                if aside or is_comment(cells, width):
                    continue
                if len(cells) < width or length(cells) > width or lead(cells) < self._lead:
                    raise InputError(
                        f"{self.path}, line {line} (starting {listing(cells[:2])}): it has "
                        f"{min(len(cells), max(length(cells), width))} cells and the "
                        f"header {width}. The file may be cut short, or have a note, an "
                        "unnamed column or a stray separator there; mend that line."
                    )

    def _tidy(self, chunk: pd.DataFrame, spare: list[int]) -> pd.DataFrame:
        """Drop empty rows, comments and the spare columns, which must be empty."""
        names = chunk[self._lead].tolist()
        idle = [
            position
            for position, name in enumerate(names)
            if name[:1] in "#\t\xa0" and _is_idle(chunk.iloc[position], len(self.header))
        ]
        chunk = chunk.drop(chunk.index[idle]) if idle else chunk
        for column in spare:
            extra = chunk.pop(column).dropna()
            if filled(list(map(str, extra))):
                self.check_widths()
        chunk.columns = pd.RangeIndex(chunk.shape[1])
        return chunk

    def _refuse(self, cause: str) -> NoReturn:
        self.check_widths()
        raise InputError(
            f"{self.path} cannot be parsed ({cause}). Look for a quote that is not "
            "closed, or a line with more separators than the others."
        )


def read_text(path: str | PathLike[str], **options: Any) -> pd.DataFrame:
    """Read a small table as text, by line number. `options` are those of `TableFile`."""
    table = TableFile(path, is_side=True, **options)
    return table.text().set_axis(table.header, axis=1)


def _trimmed(chunk: pd.DataFrame) -> pd.DataFrame:
    """Clean each distinct text once. Equal cells then share it, which spares most memory."""
    codes, texts = pd.factorize(chunk.to_numpy(dtype=object).ravel())
    cleaned = np.array(list(map(clean_name, texts)), dtype=object)
    return pd.DataFrame(cleaned[codes].reshape(chunk.shape), chunk.index, dtype=object)


def _is_idle(row: pd.Series, width: int) -> bool:
    cells = [cell for cell in map(str, row.dropna()) if cell.strip()]
    return not cells or is_comment(cells, width)


def clean_name(cell: str) -> str:
    """Trim a name, and drop the apostrophe that keeps a formula as text."""
    cell = unicodedata.normalize("NFC", cell.strip())
    return cell[1:] if cell[:2] in {"'=", "'+", "'-", "'@"} else cell
