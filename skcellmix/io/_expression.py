"""Signatures and bulk samples, with genes in rows."""

from os import PathLike

import numpy as np
import pandas as pd

from .._core._spelling import is_missing, to_number
from ._gene_table import GeneTable
from ._table import TableFile

MAX_BYTES = 2**32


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
    file = TableFile(
        path,
        encoding=encoding,
        decimal=decimal,
        sheet=sheet,
        sep=sep,
        header=header,
        limit=MAX_BYTES,
    )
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
        return {
            gene: cell for gene, cell in zip(genes, cells, strict=False) if not is_missing(cell)
        }

    if lengths := described("length"):
        result.attrs["gene_lengths"] = {
            gene: to_number(cell, file.decimal or ".") for gene, cell in lengths.items()
        }
    # A description in sentences, or one that all genes share, names nothing.
    aliases = {gene: alias for gene, alias in described("alias").items() if " " not in alias}
    if len(set(aliases.values())) > len(genes) / 2:
        result.attrs["gene_aliases"] = aliases
    return result
