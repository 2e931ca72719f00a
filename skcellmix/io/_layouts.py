"""The layouts of the field's files, one entry each."""

import re
from typing import NamedTuple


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
