"""Tables with genes in rows: which columns are what, and the rows a chunk at a time."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core._errors import InputError, listing, warn, warn_of_loss
from .._core._parameters import find_name
from .._core._spelling import is_missing, is_number, to_number, to_numbers
from ._dialect import PLAIN, find_decimal
from ._table import TableFile, clean_name

MAX_BYTES = 2**32
_LENGTH = re.compile(
    r"(?:(?:gene|exon|exonic|transcript|tx|cds|eff|effective|union|bp|base.?pairs?)[ _.]?)*"
    r"(?:length|len)(?:.?bp.?)?"
)
_ENTREZ = re.compile(r"entrez(?:[ _.]?gene)?|(?:(?:entrez|ncbi|hgnc|gene)[ _.]?)*id")
_CHROMOSOME = re.compile(r"chr|chrom|chromosome(?:[ _]name)?|seqnames?")
_POSITION = re.compile(r"(?:start|end|stop)(?:[ _]position)?|strand|width")
_ALIAS = re.compile(r"description|.*symbols?|.*gene[ _.]?(?:name|id)|name|ensembl.*|hgnc")
_CORNER = re.compile(
    r"^.?$|^id|id$|^v1$|^ens[a-z]*$|gene(?!\d)|entrez|probe|symbol|name|feature|transcript|target"
    r"|sample|cell|type|cluster|mixture|ensembl|index|row|ref|tpm|count|skcellmix",
    re.IGNORECASE,
)
# The tallies that HTSeq and STAR put among the genes.
_TALLIES = {
    *("__no_feature", "__ambiguous", "__too_low_aqual", "__not_aligned", "__alignment_not_unique"),
    *("n_unmapped", "n_multimapping", "n_nofeature", "n_ambiguous"),
}
TOTALS = {word + colon for word in ("total", "totals", "grand total", "sum") for colon in ("", ":")}
# While only whole numbers have been seen. Any other number then comes as text.
_NO_MARK = "\x01"


def read_expression(
    path: str | PathLike[str],
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    sep: str | None = None,
    header: int | str | None = "auto",
    gene_column: str | None = None,
) -> pd.DataFrame:
    """Read a signature, or bulk samples, with genes in rows.

    The first column names the genes. Names are kept as written, repeats and ``NA``
    included. Columns that describe the genes, such as ``Description``, are no samples.

    Parameters
    ----------
    path : path
        A TSV or CSV file, perhaps gzipped, or an ``.xlsx`` workbook. The layouts of GCT,
        GEO, cBioPortal, the GDC and the common quantifiers are recognised.
    encoding : str, optional
        Needed only for text that is not Unicode.
    decimal : {".", ","}, optional
        Needed only where every number could be read both ways.
    sheet : str, optional
        Needed only for a workbook with several tables.
    sep : str, optional
        The character between columns. By default the first lines show it.
    header : int, "auto" or None, default="auto"
        The row of column names, counting from 0 and not counting empty rows. None says
        that there is none.
    gene_column : str, optional
        The column that names the genes, if it is not the first.

    Returns
    -------
    DataFrame of shape (n_genes, n_columns)
        If the file gives each gene a length or a second name, ``attrs["gene_lengths"]``
        and ``attrs["gene_aliases"]`` hold them, for :func:`~skcellmix.deconvolve`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> path = Path(mkdtemp(), "samples.csv")
    >>> _ = path.write_text("gene;P1;P2\\nCD19;1,5;20\\n")
    >>> read_expression(path).loc["CD19"].tolist()
    [1.5, 20.0]
    """
    file = TableFile(path, encoding, decimal, sheet, sep, header, limit=MAX_BYTES)
    table = GeneTable(file, gene_column)
    chunks = list(table)
    genes = [name for chunk in chunks for name in chunk.names]
    # The first format of built signatures has its mark only in the corner cell.
    corner = file.header[table.names]
    index = pd.Index(genes, name=corner if "skcellmix" in corner.lower() else "gene")
    values = np.concatenate([chunk.values for chunk in chunks], dtype=float)
    result = pd.DataFrame(values, index, table.samples, copy=False)

    def described(role: str) -> dict[str, str]:
        cells = (cell.strip() for chunk in chunks for cell in chunk.about.get(role, ()))
        return {g: cell for g, cell in zip(genes, cells, strict=False) if not is_missing(cell)}

    if lengths := described("length"):
        mark = file.decimal or "."
        result.attrs["gene_lengths"] = _ByGene({g: to_number(n, mark) for g, n in lengths.items()})
    # A description in sentences, or one that all genes share, names nothing.
    aliases = {gene: alias for gene, alias in described("alias").items() if " " not in alias}
    if len(set(aliases.values())) > len(genes) / 2:
        result.attrs["gene_aliases"] = _ByGene(aliases)
    return result


class _ByGene(dict[str, Any]):
    """What a file says of its genes. All parts of a table share it, where pandas would copy it."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Chunk(NamedTuple):
    """Some rows: their names, their numbers, and the columns that describe them."""

    names: list[str]
    values: NDArray
    about: dict[str, list[str]]


class GeneTable:
    """The columns of a table: the rows' names, their description, and the `samples`."""

    def __init__(self, file: TableFile, gene_column: str | None = None) -> None:
        self.file, self.path, header = file, file.path, file.header
        rows = (row.cells[: len(header)] for row in file.rows)
        self.first_rows = [cells[1:] for cells in zip_longest(header, *rows, fillvalue="")]
        self.words = [
            position
            for position, cells in enumerate(self.first_rows)
            if not any(map(is_number, cells)) and not all(map(is_missing, cells))
        ]
        self.names = self._find_names(gene_column)
        self.about, self.positions = self._sort_columns()
        self.samples = [header[position] for position in self.positions]
        if file.layout.sample:
            self.samples = [self.path.name.partition(".")[0]]
        numbered = [cell for cell in self.samples if cell.isdigit()]
        in_turn = len(numbered) > 1 and set(np.diff(list(map(int, numbered)))) == {1}
        named = file.is_header_stated or in_turn or _CORNER.search(header[self.names])
        if len(numbered) == len(self.samples) and not named:
            file.refuse_header(header)

    def __iter__(self) -> Iterator[Chunk]:
        n_rows, ended = 0, not self.file.layout.ending
        no_genes = {*_TALLIES, *TOTALS, self.file.layout.ending}
        for chunk in self._parsed():
            names = self._row_names(chunk)
            if not no_genes.isdisjoint(map(str.lower, names)):
                aside = [name.lower() in no_genes for name in names]
                ended = ended or self.file.layout.ending in names
                self._report(pd.Series(names, chunk.index)[aside])
                chunk = chunk[~np.array(aside)]
                names = [name for name, out in zip(names, aside, strict=True) if not out]
            n_rows += len(names)
            about = {role: chunk[position].tolist() for role, position in self.about.items()}
            yield Chunk(names, self._numbers(chunk, names), about)
        announced = self.file.announced.get("genes", n_rows)
        if announced != n_rows or not ended or not n_rows:
            short = f"announces {announced} genes and holds"
            found = "ends after" if announced == n_rows else short
            raise InputError(
                f"{self.path} {found} {n_rows} genes. It may be cut short; download it again."
            )

    def _find_names(self, gene_column: str | None) -> int:
        header = self.file.header
        if gene_column is not None:
            return header.index(find_name(gene_column, header, "column", "gene_column"))
        # Numbers come before the names where rows were counted, or columns moved.
        is_id = re.search(r"gene|entrez|probe|id$|^id", header[0], re.IGNORECASE)
        displaced = all(map(is_number, self.first_rows[0])) and not is_id
        return self.words[0] if self.words and displaced else 0

    def _sort_columns(self) -> tuple[dict[str, int], list[int]]:
        """Return the columns of the ``length``, ``alias`` and ``id``, and of the samples."""
        file, layout = self.file, self.file.layout
        header = {i: name.lower() for i, name in enumerate(file.header) if i != self.names}
        for position, name in list(header.items()):
            if not name and (position == 0 or not any(self.first_rows[position])):
                del header[position]
            elif not name:
                raise InputError(f"{self.path}: column {position + 1} has no name. Add one.")

        def named(pattern: re.Pattern[str]) -> list[int]:
            return [position for position, name in header.items() if pattern.fullmatch(name)]

        # Start and End are as good names for samples, unless a chromosome stands beside them.
        places = named(_CHROMOSOME) and named(_CHROMOSOME) + named(_POSITION)
        roles = {
            "length": [] if layout.sample else named(_LENGTH),
            "id": [i for i in named(_ENTREZ) if i not in self.words],
            "alias": [i for i in named(_ALIAS) if i in self.words or header[i] == "description"],
        }
        described = {*places, *(position for found in roles.values() for position in found)}
        # A table of nothing but lengths is read for them.
        positions = sorted(set(header) - described - set(self.words)) or roles.pop("length")
        if layout.sample:
            positions = [position for position in header if header[position] == layout.sample]
        elif "samples" in file.announced:
            positions = list(range(len(file.header)))[1:][-file.announced["samples"] :]
        if not positions:
            raise InputError(
                f"{self.path} has no column of numbers, only {listing(file.header)}. It "
                "needs genes in the first column and a column for each sample."
            )
        if len(positions) != file.announced.get("samples", len(positions)):
            raise InputError(
                f"{self.path} announces {file.announced['samples']} samples and holds "
                f"{len(positions)}. Correct its second line."
            )
        unused = [i for i in sorted(set(header) - set(positions)) if header[i] != "description"]
        for columns, say, kind in [
            (set(unused) - described, warn_of_loss, "holds text, and is left out"),
            (set(unused) & described, warn, "describes the genes, and is not a sample"),
        ]:
            if columns and layout is PLAIN:
                names = listing(file.header[i] for i in sorted(columns))
                say(f"{self.path}: column {names} {kind}.")
        return {role: found[0] for role, found in roles.items() if found}, positions

    def _parsed(self) -> Iterator[pd.DataFrame]:
        """Yield the chunks, settling the decimal mark at the first number that has one."""
        file = self.file
        columns = (self.first_rows[position] for position in self.positions)
        file.decimal = file.decimal or find_decimal(columns, file.sep)[0]
        text = set(range(len(file.header))) - set(self.positions)
        for chunk in file.chunks(text, file.decimal or _NO_MARK):
            if not file.decimal and (unparsed := self._unparsed(chunk)):
                file.decimal_mark([chunk[unparsed].fillna("").astype(str)])
            yield chunk

    def _unparsed(self, chunk: pd.DataFrame) -> list[int]:
        kinds = [dtype.kind for dtype in chunk.dtypes]
        return [position for position in self.positions if kinds[position] not in "iuf"]

    def _row_names(self, chunk: pd.DataFrame) -> list[str]:
        names = list(map(clean_name, chunk[self.names].tolist()))
        # cBioPortal leaves a symbol blank, and gives the Entrez id beside it.
        for role in ("id", "alias"):
            if role in self.about and not all(names):
                others = chunk[self.about[role]]
                names = [name or other.strip() for name, other in zip(names, others, strict=True)]
        if not all(names):
            self.file.check_widths()
            raise InputError(
                f"{self.path}, line {chunk.index[names.index('')]}: the gene has no name. "
                "Name it, or remove the row."
            )
        return names

    def _report(self, asides: pd.Series) -> None:
        asides = asides[asides != self.file.layout.ending]
        if len(asides) and self.file.layout is PLAIN:
            warn_of_loss(
                f"{self.path}, line {asides.index[0]}: {listing(asides)} holds totals, "
                "not a gene, and is left out."
            )

    def _numbers(self, chunk: pd.DataFrame, names: list[str]) -> NDArray:
        mark = self.file.decimal or "."
        values = chunk.take(self.positions, axis=1)
        if unparsed := self._unparsed(chunk):
            for position in unparsed:
                values[position] = to_numbers(list(map(str, values[position])), mark)
        numbers = values.to_numpy()
        if numbers.dtype.kind == "f" and not np.isfinite(numbers).all():
            self.file.check_widths()
            row, column = np.argwhere(~np.isfinite(numbers))[0]
            cell = chunk.iat[row, self.positions[column]]
            raise InputError(
                f"{self.path}, line {chunk.index[row]}: gene {names[row]!r} in column "
                f"{self.samples[column]!r} is {'empty' if pd.isna(cell) else repr(str(cell))}, not "
                f"a finite number with {mark!r} as its decimal mark. Correct it, or remove the "
                "gene."
            )
        return numbers
