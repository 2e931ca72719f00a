"""Tables with genes in rows: signatures, bulk samples and counts."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from os import PathLike

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._checks import listing
from .._progress import progress
from ._numbers import MISSING, is_number, to_number
from ._rows import SAMPLE_ROWS
from ._table import Table, clean_name

# Columns that describe genes with numbers, as featureCounts and others write them.
_ANNOTATIONS = frozenset(
    ["description", "chr", "start", "end", "length", "entrez_gene_id", "entrezid"]
)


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
        self.positions = _value_columns(table)
        self.columns = [table.header[i] for i in self.positions]

    def __iter__(self) -> Iterator[tuple[str, NDArray]]:
        table, n_genes = self.table, 0
        for line, cells in progress(table.rows(), f"Reading {table.path.name}"):
            gene = clean_name(cells[0])
            if not gene:
                raise ValueError(
                    f"{table.path}, line {line}: the gene has no name. Name it, or "
                    "remove the row."
                )
            n_genes += 1
            yield gene, self._values(line, gene, [cells[i] for i in self.positions])
        if _is_gct(table) and table.preamble[1][0].strip() != str(n_genes):
            raise ValueError(
                f"{table.path} announces {table.preamble[1][0]} genes and holds "
                f"{n_genes}. It may be cut short; if not, correct its second line."
            )

    def _values(self, line: int, gene: str, cells: list[str]) -> NDArray:
        if self.table.decimal == ".":
            with suppress(ValueError):
                values = np.array(cells, dtype=float)
                if np.isfinite(values).all():
                    return values
        values = np.array(
            [to_number(c, self.table.decimal) for c in cells], dtype=float
        )
        if not np.isfinite(values).all():
            column = np.isfinite(values).argmin()
            raise ValueError(
                f"{self.table.path}, line {line}: gene {gene!r} in column "
                f"{self.columns[column]!r} is {cells[column].strip() or 'empty'!r}, not "
                f"a finite number with {self.table.decimal!r} as its decimal mark. "
                "Correct it, or remove the gene."
            )
        return values


def _is_gct(table: Table) -> bool:
    return len(table.preamble) == 2 and table.preamble[0][0].strip() == "#1.2"


def _value_columns(table: Table) -> list[int]:
    """Return the positions of the columns that hold expression."""
    sample = [cells for _, cells in islice(table.rows(), SAMPLE_ROWS)]
    positions, words = [], []
    for position, name in enumerate(table.header[1:], 1):
        cells = [cells[position].strip() for cells in sample]
        if name.lower() in _ANNOTATIONS or not (name or any(cells)):
            continue
        if not name:
            raise ValueError(
                f"{table.path}: column {position + 1} has no name. Add one."
            )
        if any(map(is_number, cells)) or all(c.lower() in MISSING for c in cells):
            positions.append(position)
        else:
            words.append(name)
    if not positions:
        raise ValueError(
            f"{table.path} has no column of numbers, only {listing(table.header)}. It "
            "needs genes in the first column and a column for each sample."
        )
    if words:
        warnings.warn(
            f"{table.path}: column {listing(words)} holds text and is left out.",
            stacklevel=4,
        )
    return positions
