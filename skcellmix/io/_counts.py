"""Single-cell counts from AnnData, 10x Genomics or a table."""

import csv
import warnings
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mmread

from .._core._errors import DataLossWarning, InputError, listing, warn
from .._core._parameters import find_name, import_extra
from ._expression import GeneRows
from ._rows import check_file
from ._table import Table


@dataclass(frozen=True)
class Counts:
    """Sparse counts with their names. The fields are named as in AnnData.

    The single-cell estimators and :class:`~skcellmix.SignatureBuilder` take it whole.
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
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Counts:
    """Read single-cell counts as a sparse matrix of cells × genes.

    Parameters
    ----------
    path : path
        An ``.h5ad`` file, a 10x Genomics folder with ``matrix.mtx``, or a table with
        **genes in rows** and a column for each cell. Column names may repeat.
    layer : str, optional
        The ``.h5ad`` layer to read, or "X" or "raw". By default that is the layer
        "counts" if there is one, and otherwise X.
    encoding, decimal, sheet
        For a table, as in :func:`read_expression`.

    Returns
    -------
    Counts
    """
    path = Path(path).expanduser()
    if path.suffix.lower() == ".h5ad":
        return _read_h5ad(path, layer)
    if layer is not None:
        raise InputError(f"{path} has no layers: only .h5ad files do. Leave layer out.")
    if path.is_dir():
        return _read_10x(path)
    table = GeneRows(Table(path, encoding, decimal, sheet))
    genes, cells, values = [], [], []
    for gene, row in table:
        genes.append(gene)
        cells.append(np.flatnonzero(row).astype(np.int32))
        values.append(row[cells[-1]])
    matrix = sparse.csc_array(
        (np.concatenate(values), np.concatenate(cells), np.cumsum([0, *map(len, cells)])),
        shape=(len(table.columns), len(genes)),
    )
    return Counts(matrix.tocsr(), pd.DataFrame(index=table.columns), pd.Index(genes))


def _read_h5ad(path: Path, layer: str | None) -> Counts:
    check_file(path)
    anndata = import_extra("anndata")
    try:
        data = anndata.read_h5ad(path)
    except (OSError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is cut short or is not AnnData ({error}). Save it again."
        ) from error
    matrices = {"X": data.X, **data.layers, "raw": data.raw and data.raw.X}
    matrices = {name: m for name, m in matrices.items() if name and m is not None}
    layer = find_name(layer or ("counts" if "counts" in matrices else "X"), matrices, "layer")
    genes = data.raw.var_names if layer == "raw" else data.var_names
    return Counts(sparse.csr_array(matrices[layer]), data.obs, genes)


def _read_10x(folder: Path) -> Counts:
    files = [
        _only_file(folder, "matrix.mtx"),
        _only_file(folder, "barcodes.tsv"),
        _only_file(folder, "features.tsv", "genes.tsv"),
    ]
    try:
        # SciPy warns that it will return a sparse array for a matrix. Either will do.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            matrix = sparse.csr_array(mmread(files[0]).T)
        cells, genes = (
            pd.read_csv(
                file, sep="\t", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE
            )
            for file in files[1:]
        )
    except (ValueError, EOFError, OSError) as error:
        raise InputError(
            f"A file in {folder} is cut short or damaged ({error}). Copy it again."
        ) from error
    if matrix.shape != (len(cells), len(genes)):
        raise InputError(
            f"{files[0]} has {matrix.shape[0]:,} cells and {matrix.shape[1]:,} genes, "
            f"but the files beside it name {len(cells):,} and {len(genes):,}. Use the "
            "three files of one run."
        )
    # Antibody and guide counts share the file, and would distort the cells' totals.
    if genes.shape[1] > 2 and (genes[2] != "Gene Expression").any():
        expressed = np.flatnonzero(genes[2] == "Gene Expression")
        warn(
            DataLossWarning(
                f"{folder}: features of type {listing(genes[2].drop(expressed).unique())} are "
                "left out, since only gene expression is read."
            )
        )
        matrix, genes = matrix[:, expressed], genes.iloc[expressed]
    names = genes[min(1, genes.shape[1] - 1)]
    return Counts(matrix, pd.DataFrame(index=cells[0].tolist()), pd.Index(names.tolist()))


def _only_file(folder: Path, *names: str) -> Path:
    endings = tuple(name + suffix for name in names for suffix in ("", ".gz"))
    found = sorted(file for file in folder.iterdir() if file.name.endswith(endings))
    if len({file.name.removesuffix(".gz") for file in found}) != 1:
        raise InputError(
            f"{folder} needs exactly one {' or '.join(names)}, and has "
            f"{listing(file.name for file in found) or 'none'}. Give the folder with "
            "one sample's matrix, barcodes and features."
        )
    return found[0]
