"""Tell a file's layout, and the parser's options, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from .._core._spelling import is_number, to_number

_COMMENT = re.compile(r"#(?!\d|N/A)", re.IGNORECASE)


class Layout(NamedTuple):
    """How a kind of file is known, and what in it is not the table's numbers."""

    above: str = ""
    """A pattern for the lines above the header, with tabs between cells. Its groups may
    announce the number of ``genes``, of ``samples``, and of rows to ``skip``."""
    header: str = ""
    """A pattern for the start of the header."""
    sample: str | None = None
    """In a file of one sample, the column to take."""
    ending: str | None = None
    """The first cell of the last line."""
    if_empty: str = "Check that it is whole."


_LENGTHS = r"\w+\t(?:transcript_id\(s\)\t|gene_id\t)?length\teff(?:ective)?_?length\t"
LAYOUTS = {
    "GCT 1.2": Layout(above=r"#1\.2\t*\n(?P<genes>\d+)\t(?P<samples>\d+).*\n"),
    "GCT 1.3": Layout(above=r"#1\.3\t*\n(?P<genes>\d+)\t(?P<samples>\d+)\t\d+\t(?P<skip>\d+).*\n"),
    "GEO series matrix": Layout(
        above=r"(?:!.*\n)*!series_matrix_table_begin.*\n",
        ending="!series_matrix_table_end",
        if_empty="For sequencing, GEO keeps the values in the series' supplementary "
        "files; give one of those.",
    ),
    "cBioPortal patients": Layout(above=r"#.*\n#.*\n#(?:STRING|NUMBER|BOOLEAN)\b.*\n(?:#.*\n)+"),
    "cBioPortal expression": Layout(header=r"Hugo_Symbol\tEntrez_Gene_Id\t"),
    "featureCounts": Layout(header=r"Geneid\tChr\t"),
    "salmon, kallisto or RSEM": Layout(header=_LENGTHS, sample="tpm"),
    "StringTie": Layout(header=r"Gene ID\tGene Name\tReference\tStrand\t", sample="tpm"),
    "GDC STAR counts": Layout(
        header=r"gene_id\tgene_name\tgene_type\tunstranded\t", sample="tpm_unstranded"
    ),
}
PLAIN = Layout()


def layout_from_above(rows: list[list[str]]) -> tuple[Layout, int, dict[str, int]] | None:
    """Return the layout that the first rows show, its header's row and what it announces."""
    text = "".join(_joined(cells) + "\n" for cells in rows[:-1])
    for layout in LAYOUTS.values():
        if layout.above and (found := re.match(layout.above, text, re.IGNORECASE)):
            announced = {name: int(value) for name, value in found.groupdict().items()}
            return layout, found[0].count("\n"), announced
    return None


def layout_from_header(header: list[str]) -> Layout:
    """Return the layout that a header shows."""
    for layout in LAYOUTS.values():
        if layout.header and re.match(layout.header, _joined(header), re.IGNORECASE):
            return layout
    return PLAIN


def _joined(cells: list[str]) -> str:
    return "\t".join(cell.strip().replace("\n", " ") for cell in cells)


def find_separator(lines: list[str]) -> str | None:
    """Pick the separator that splits the most lines into the same number of cells."""
    # Names may begin with #, so such lines are comments only if others remain.
    sample = [line for line in lines if not line.startswith(("#", "!"))] or lines

    def split(separator: str) -> list[list[str]]:
        rows = csv.reader(sample, delimiter=separator, skipinitialspace=True)
        try:
            return [row for row in rows if len(row) > 1 and filled(row)]
        except csv.Error:
            return []

    tables = {separator: split(separator) for separator in "\t;,| "}
    # Semicolons also join names, as in P1;P2. Then only commas set numbers apart.
    numeric = {s: any(map(has_numbers, tables[s])) for s in ";,"}
    if numeric[","] and not numeric[";"] and len(tables[","]) >= len(tables[";"]):
        del tables[";"]
    supports = {s: max(Counter(map(len, rows)).values(), default=0) for s, rows in tables.items()}
    # Decimal commas and spaces in names split lines evenly too, so order matters.
    return next((s for s in supports if supports[s] > 0.5 * max(supports.values())), None)


def find_header(rows: list[list[str]]) -> int:
    """Return the first row that is not a title or a comment."""
    wide = max(map(filled, rows[len(rows) // 2 :]))
    numeric = list(map(has_numbers, rows))
    for position, (cells, following) in enumerate(pairwise(rows)):
        marked, marked_next = (bool(_COMMENT.match(row[0])) for row in (cells, following))
        if filled(cells) < wide / 2 or (marked and marked_next and not numeric[position + 1]):
            continue
        # A row of words above a table of numbers is its header, or lies above that.
        words_follow = any(numeric) and not numeric[position + 1]
        if not (words_follow and (marked or length(cells) < length(following))):
            return position
    return len(rows) - 1


def find_decimal(columns: Iterable[Sequence[str]], separator: str) -> tuple[str | None, str | None]:
    """Return the mark of the first number that reads only one way, or one that reads both."""
    doubtful = None
    for cells in columns:
        both_ways = []
        for cell in (cell for cell in cells if "," in cell or "." in cell):
            point, comma = to_number(cell, "."), to_number(cell, ",")
            if (point is None) != (comma is None):
                return "." if comma is None else ",", None
            both_ways += [cell] * (point != comma)
        if both_ways and not doubtful:
            # 1.234 has a decimal point, unless semicolons or whole numbers around it cast doubt.
            n_whole = sum(cell.isdigit() and cell != "0" for cell in cells)
            in_doubt = separator == ";" or (separator != "," and n_whole > len(both_ways))
            doubtful = next((cell for cell in both_ways if in_doubt or "," in cell), None)
    return None, doubtful


def holds_values(cells: list[str]) -> bool:
    """Say whether a row is no header. Samples may be numbered, but not 0.37, or twice alike."""
    numbers = [cell for cell in cells if is_number(cell)]
    return len(numbers) >= max(1, (length(cells) - 1) / 2) and (
        len(set(numbers)) < len(numbers) or bool(re.search(r"[.,]", "".join(numbers)))
    )


def is_comment(cells: list[str], width: int) -> bool:
    """Tell a comment in the body from a row of `width` cells whose name begins with #."""
    if not _COMMENT.match(cells[0]):
        return False
    is_prose = cells[0].startswith(("# ", "##")) and len(cells) != width
    return filled(cells) == 1 or (is_prose and not has_numbers(cells))


def has_numbers(cells: list[str]) -> bool:
    """Say whether a row has a number after its name."""
    return any(map(is_number, cells[1:]))


def filled(cells: list[str]) -> int:
    """Count the cells that hold anything."""
    return sum(map(bool, map(str.strip, cells)))


def lead(cells: list[str]) -> int:
    """Count the empty cells at the start."""
    return next((i for i, cell in enumerate(cells) if cell.strip()), len(cells))


def length(cells: list[str]) -> int:
    """Count the cells up to the last that holds anything."""
    return len(cells) - lead(cells[::-1])
