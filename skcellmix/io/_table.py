"""Find the header and the body of a table. Every reader goes through here."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from os import PathLike
from pathlib import Path
from statistics import median_high

from .._core._errors import DataLossWarning, InputError, listing, warn
from .._core._parameters import check_choice
from ._numbers import decimal_mark, is_number
from ._rows import SAMPLE_ROWS, Row, open_rows

_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?", re.IGNORECASE)
_UNITS = re.compile(r"[\s()\[\]-]*(?:units?)?[\s()\[\]]*", re.IGNORECASE)


class Table:
    """A header, and body rows of the same width, read on demand.

    Titles and comments above the header are skipped, as are empty rows, comment rows
    and trailing separators, and with a warning, rows of units or totals. A header one
    cell short gets an empty first name.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        encoding: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        check_choice("decimal", decimal, [None, ".", ","])
        self.path = Path(path).expanduser()
        self._rows = open_rows(self.path, encoding, sheet)
        sample = list(islice(self._rows.read(), SAMPLE_ROWS))
        if not sample:
            raise InputError(f"{self.path} holds no table. Check that it is the right file.")
        start = _header_position([cells for _, cells in sample])
        if names is None:
            self._start, header = start + 1, sample[start][1]
            self._check_header(sample[start])
        else:
            self._start, header = start, list(names)
        self._asides: set[int] = set()
        self._skip_units(sample[self._start :])
        self.preamble = [cells for _, cells in sample[:start]]
        body = [cells for _, cells in sample[self._start :] if not _is_remark(cells)]
        if not body:
            raise InputError(f"{self.path} has no rows under its header. Check that it is whole.")
        # R writes no name above the row names. A workbook pads that row; in text, a
        # row of full width has a last column without a name instead.
        unpadded = len(header) < len(body[0]) or self._rows.separator is None
        header = [clean_name(cell) for cell in header[: _length(header)]]
        one_short = median_high(map(_length, body)) == len(header) + 1
        if names is None and one_short and unpadded and header[0]:
            header.insert(0, "")
        self._lead = min(map(_lead, [header, *body]))
        self.header = header[self._lead :]
        self.decimal = decimal or decimal_mark(self.rows(), self._rows.separator, str(self.path))

    def rows(self) -> Iterator[Row]:
        """Yield each line number of the body with its cells."""
        width = self._lead + len(self.header)
        for line, cells in islice(self._rows.read(), self._start, None):
            if _is_remark(cells):
                continue
            if _TOTAL.fullmatch(cells[self._lead].strip() if cells[self._lead :] else ""):
                self._set_aside(line, "totals")
                continue
            if len(cells) < width or _length(cells) > width or _lead(cells) < self._lead:
                raise InputError(
                    f"{self.path}, line {line} (starting {listing(cells[:2])}): it has "
                    f"{min(len(cells), max(_length(cells), width))} cells and the "
                    f"header {width}. The file may be cut short, or have a note, an "
                    "unnamed column or a stray separator there; mend that line."
                )
            yield line, cells[self._lead : width]

    def _skip_units(self, body: list[Row]) -> None:
        """Pass over a first row that has no name and no number, above rows with numbers."""
        numeric = [any(map(is_number, cells)) for _, cells in body[:3]]
        if numeric == [False, True, True] and _UNITS.fullmatch(body[0][1][0]):
            self._set_aside(body[0][0], "units")
            self._start += 1

    def _set_aside(self, line: int, kind: str) -> None:
        if line not in self._asides:
            self._asides.add(line)
            warn(DataLossWarning(f"{self.path}, line {line} holds {kind} and is left out."))

    def _check_header(self, row: Row) -> None:
        line, cells = row
        numbers = [cell for cell in cells if is_number(cell)]
        # Samples may be numbered, but not 0.37, and not twice the same.
        if len(numbers) >= max(1, (_length(cells) - 1) / 2) and (
            len(set(numbers)) < len(numbers) or re.search(r"[.,]", "".join(numbers))
        ):
            raise InputError(
                f"{self.path}, line {line}: the first row holds values "
                f"({listing(cells, 3)}), not column names. Add a header row."
            )


def clean_name(cell: str) -> str:
    """Trim a name, and drop the apostrophe that keeps a formula as text."""
    return re.sub(r"^'(?=[=+\-@])", "", cell.strip())


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _length(cells: list[str]) -> int:
    """Count the cells up to the last that holds anything."""
    return len(cells) - _lead(cells[::-1])


def _lead(cells: list[str]) -> int:
    return next((i for i, cell in enumerate(cells) if cell.strip()), len(cells))


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not cells[0].upper().startswith("#N/A")


def _is_remark(cells: list[str]) -> bool:
    """Tell a comment in the body from a row whose name begins with #."""
    return _is_comment(cells) and not any(map(is_number, cells[1:]))


def _header_position(rows: list[list[str]]) -> int:
    """Return the first row that is not a title, a comment or GCT's preamble."""
    if len(rows) > 2 and rows[0][0].strip() in ("#1.2", "#1.3"):
        return 2
    wide = max(map(_filled, rows[len(rows) // 2 :]))
    numeric = [any(map(is_number, cells[1:])) for cells in rows]
    for position, (cells, following) in enumerate(pairwise(rows)):
        if _filled(cells) < wide / 2 or (_is_comment(cells) and _is_remark(following)):
            continue
        # A row of words above a table of numbers is its header, or lies above that.
        words_follow = any(numeric) and not numeric[position + 1]
        lesser = _is_comment(cells) or _length(cells) < _length(following)
        if not (words_follow and lesser):
            return position
    return len(rows) - 1
