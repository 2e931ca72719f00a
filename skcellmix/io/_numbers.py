"""Read numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable

from .._core._errors import InputError

MISSING = frozenset(
    ["", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "#div/0!", "#value!", "#num!"]
)

# Full-width and non-breaking forms. Unicode's own folding would make 10² into 102.
_WIDE = str.maketrans("\uff0e\uff0d\xa0\u202f", ".-  ")
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+(?:[{mark}]\d*)?"
        rf"|\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?",
        re.IGNORECASE,
    )
    for mark, group in [(".", ","), (",", ".")]
}
_SPACED = re.compile(r"[-+]?\d{1,3}(?:[ '\u2019]\d{3})+(?:[.,]\d*)?")


def to_number(cell: str, mark: str) -> float | None:
    """Return the value of `cell`, given the decimal mark, or None if it is text."""
    cell = cell.strip().replace("−", "-").translate(_WIDE)
    if _SPACED.fullmatch(cell):
        cell = re.sub(r"[ '\u2019]", "", cell)
    if not _NUMBER[mark].fullmatch(cell):
        return None
    return float(cell.replace("," if mark == "." else ".", "").replace(mark, "."))


def is_number(cell: str) -> bool:
    """Say whether `cell` is a number with either decimal mark."""
    return any(to_number(cell, mark) is not None for mark in ".,")


def decimal_mark(rows: Iterable[tuple[int, list[str]]], separator: str | None, source: str) -> str:
    """Find the mark from the first number that can be read only one way."""
    doubtful = None
    for line, cells in rows:
        joined = "".join(cells)
        for cell in cells if "," in joined or "." in joined else ():
            point, comma = to_number(cell, "."), to_number(cell, ",")
            if (point is None) != (comma is None):
                return "." if comma is None else ","
            # A point is a decimal point, unless semicolons suggest another locale.
            if point != comma and ("," in cell or separator == ";"):
                doubtful = doubtful or (line, cell)
    if doubtful:
        raise InputError(
            f"{source}, line {doubtful[0]}: {doubtful[1]!r} could hold a decimal mark or "
            "a thousands separator, and no other number tells. State decimal as '.' "
            "or ','."
        )
    return "."
