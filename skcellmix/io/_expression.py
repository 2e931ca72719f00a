"""Tables with genes in rows: signatures, bulk samples and counts."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from os import PathLike

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core._errors import DataLossWarning, InputError, listing, warn
from .._core._tasks import progress
from ._numbers import MISSING, is_number, to_number
from ._rows import SAMPLE_ROWS
from ._table import Table, clean_name

# Columns that describe genes with numbers, as featureCounts and others write them.
_ANNOTATIONS = frozenset(
    ["description", "chr", "start", "end", "length", "entrez_gene_id", "entrezid"]
)
_GENE_HEADER = re.compile(r"gene|entrez|probe|id$|^id", re.IGNORECASE)


def read_expression(
    path: str | PathLike[str],
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a signature, or bulk samples, with genes in rows.

    The first column names the genes. Names are kept as written, repeats and ``NA``
    included. Columns that describe the genes, such as ``Description``, are left out.

    Parameters
    ----------
    path : path
        A TSV, CSV or GCT file, perhaps gzipped, or an ``.xlsx`` workbook.
    encoding : str, optional
        Needed only for text that is not Unicode.
    decimal : {".", ","}, optional
        Needed only where every number could be read both ways.
    sheet : str, optional
        Needed only for a workbook with several tables.

    Returns
    -------
    DataFrame of shape (n_genes, n_columns)
    """
    matrix = GeneRows(Table(path, encoding, decimal, sheet))
    genes, rows = zip(*matrix, strict=True)
    index = pd.Index(genes, name="gene")
    return pd.DataFrame(np.array(rows), index, matrix.columns, copy=False)


class GeneRows:
    """Go through a table's genes, each with its numbers."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.gene_column, self.positions = _columns(table)
        self.columns = [table.header[i] for i in self.positions]

    def __iter__(self) -> Iterator[tuple[str, NDArray]]:
        table, n_genes = self.table, 0
        for line, cells in progress(table.rows(), f"Reading {table.path.name}"):
            gene = clean_name(cells[self.gene_column])
            if not gene:
                raise InputError(
                    f"{table.path}, line {line}: the gene has no name. Name it, or remove the row."
                )
            n_genes += 1
            yield gene, self._values(line, gene, [cells[i] for i in self.positions])
        if _is_gct(table) and table.preamble[1][0].strip() != str(n_genes):
            raise InputError(
                f"{table.path} announces {table.preamble[1][0]} genes and holds "
                f"{n_genes}. It may be cut short; if not, correct its second line."
            )

    def _values(self, line: int, gene: str, cells: list[str]) -> NDArray:
        if self.table.decimal == ".":
            with suppress(ValueError):
                values = np.array(cells, dtype=float)
                if np.isfinite(values).all():
                    return values
        values = np.array([to_number(c, self.table.decimal) for c in cells], dtype=float)
        if not np.isfinite(values).all():
            column = np.isfinite(values).argmin()
            raise InputError(
                f"{self.table.path}, line {line}: gene {gene!r} in column "
                f"{self.columns[column]!r} is {cells[column].strip() or 'empty'!r}, not "
                f"a finite number with {self.table.decimal!r} as its decimal mark. "
                "Correct it, or remove the gene."
            )
        return values


def _is_gct(table: Table) -> bool:
    return len(table.preamble) == 2 and table.preamble[0][0].strip() == "#1.2"


def _columns(table: Table) -> tuple[int, list[int]]:
    """Return the position of the genes' names, and of the columns of expression."""
    sample = [cells for _, cells in islice(table.rows(), SAMPLE_ROWS)]
    columns = [[cell.strip() for cell in column] for column in zip(*sample, strict=True)]
    worded = [
        position
        for position, cells in enumerate(columns)
        if table.header[position].lower() not in _ANNOTATIONS
        and not any(map(is_number, cells))
        and not all(cell.lower() in MISSING for cell in cells)
    ]
    # Numbers come before the names where rows were counted, or columns moved.
    displaced = all(map(is_number, columns[0])) and not _GENE_HEADER.search(table.header[0])
    genes = worded[0] if worded and displaced else 0
    positions, words = [], []
    for position, (name, cells) in enumerate(zip(table.header, columns, strict=True)):
        unused = not name and (position == 0 or not any(cells))
        if position == genes or unused or name.lower() in _ANNOTATIONS:
            continue
        if not name:
            raise InputError(f"{table.path}: column {position + 1} has no name. Add one.")
        if position in worded:
            words.append(name)
        else:
            positions.append(position)
    if not positions:
        raise InputError(
            f"{table.path} has no column of numbers, only {listing(table.header)}. It "
            "needs genes in the first column and a column for each sample."
        )
    if words:
        warn(DataLossWarning(f"{table.path}: column {listing(words)} holds text and is left out."))
    return genes, positions
