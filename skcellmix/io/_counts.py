"""Single-cell counts from AnnData, 10x Genomics or a table."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._core._errors import InputError, listing
from .._core._parameters import check_flags, find_name
from .._core._tables import gene_features
from ._cell_files import read_10x_folder, read_10x_h5, read_h5ad
from ._gene_table import GeneTable
from ._table import TableFile

MAX_BYTES = 2**34

_BARCODE = r"[ACGT]{12}|(?i:^cell[ _.-]?\d)"
_GENE = r"^ENS[A-Z]*G\d|(?i:^(?:ACTB|GAPDH|B2M|MALAT1|RP[LS]\d+A?)$)"


@dataclass(frozen=True)
class Counts:
    """Sparse counts with their names. The fields are named as in AnnData.

    Every estimator and function that takes a table of cells takes it whole.
    """

    X: sparse.csr_array
    """Cells × genes."""
    obs: pd.DataFrame
    """One row for each cell, with whatever the file says of it."""
    var_names: pd.Index
    """The genes."""

    @property
    def obs_names(self) -> pd.Index:
        """The cells."""
        return self.obs.index


def read_counts(
    path: str | PathLike[str],
    *,
    layer: str | None = None,
    cells_in_rows: bool | None = None,
    gene_column: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    sep: str | None = None,
    header: int | str | None = "auto",
) -> Counts:
    """Read single-cell counts as a sparse matrix of cells × genes.

    Antibody and guide counts are left out, with a warning.

    Parameters
    ----------
    path : path
        An ``.h5ad`` file, Cell Ranger's ``.h5`` file or its folder with ``matrix.mtx``,
        or a table with **genes in rows** and a column for each cell.
    layer : str, optional
        The ``.h5ad`` layer to read, or "X" or "raw". By default that is the layer
        "counts" if there is one, "raw" if only that holds whole numbers, and otherwise X.
    cells_in_rows : bool, optional
        Which way round a table is. By default its rows are genes, and it is an error
        if the names say otherwise.
    gene_column : str, optional
        The column that names the genes: of a table, or of an ``.h5ad`` file's ``var``,
        where "id" is its index. By default symbols are preferred to Ensembl ids.
    encoding, decimal, sheet, sep, header
        For a table, as in :func:`read_expression`.

    Returns
    -------
    Counts
    """
    path = Path(path).expanduser()
    kind = path.suffix.lower()
    if layer is not None and kind != ".h5ad":
        raise InputError(f"{path} has no layers: only .h5ad files do. Leave it out.", "layer")
    if not (kind in (".h5ad", ".h5") or path.is_dir()):
        file = TableFile(
            path,
            encoding=encoding,
            decimal=decimal,
            sheet=sheet,
            sep=sep,
            header=header,
            limit=MAX_BYTES,
        )
        return _read_table(GeneTable(file, gene_column), cells_in_rows)
    if kind == ".h5ad":
        matrix, obs, var = read_h5ad(path, layer)
    else:
        matrix, obs, var = read_10x_folder(path) if path.is_dir() else read_10x_h5(path)
    if "feature_types" in var and not (kept := gene_features(var["feature_types"])).all():
        matrix, var = matrix[:, kept], var[kept]
    column = gene_column or ("feature_name" if "feature_name" in var else "id")
    var = var.assign(id=var.index)
    genes = var[find_name(column, var.columns, "column of genes named", "gene_column")]
    return Counts(matrix, obs, pd.Index(genes.tolist()))


def _read_table(table: GeneTable, cells_in_rows: bool | None) -> Counts:
    if cells_in_rows is None:
        _check_orientation(table)
    else:
        check_flags(cells_in_rows=cells_in_rows)
    names, blocks = [], []
    for chunk in table:
        names += chunk.names
        blocks.append(_transposed(chunk.values))
    matrix = sparse.hstack(blocks, format="csr")
    blocks.clear()
    if cells_in_rows:
        return Counts(matrix.T.tocsr(), pd.DataFrame(index=names), pd.Index(table.samples))
    return Counts(matrix, pd.DataFrame(index=table.samples), pd.Index(names))


def _transposed(values: NDArray) -> sparse.csr_array:
    """Compress the columns, along which pandas keeps them, faster than SciPy does."""
    is_whole = (
        values.dtype.kind == "i" and values.size and -(2**31) < values.min() <= values.max() < 2**31
    )
    columns = values.T.astype(np.int32 if is_whole else float, order="C")
    found = np.flatnonzero(columns != 0).astype(np.int32)
    starts = np.searchsorted(found, np.arange(len(columns) + 1, dtype=np.int32) * len(values))
    rows = found - (np.arange(len(columns), dtype=np.int32) * len(values)).repeat(np.diff(starts))
    return sparse.csr_array((columns.take(found), rows, starts.astype(np.int32)), columns.shape)


def _check_orientation(table: GeneTable) -> None:
    rows, columns = pd.Index(table.first_rows[table.names]), pd.Index(table.samples)
    barcodes = [names.str.contains(_BARCODE).mean() > 0.5 for names in (rows, columns)]
    genes = [names.str.contains(_GENE).sum() >= 3 for names in (rows, columns)]
    if barcodes == [True, False] or genes == [False, True]:
        raise InputError(
            f"{table.path} seems to have cells in rows ({listing(rows[:2])}) and genes in "
            f"columns ({listing(columns[:2])}). State that it does, or transpose it.",
            "cells_in_rows",
        )
