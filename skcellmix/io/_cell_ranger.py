"""Cell Ranger's files, each as its matrix and tables of cells and genes."""

import csv
import inspect
import re
from pathlib import Path

import pandas as pd
from scipy import sparse
from scipy.io import mmread

from .._core._counts import has_genes_in_rows
from .._core._errors import InputError, listing
from .._core._parameters import import_extra
from ._h5ad import Parts
from ._text import check_file, naming

# SciPy warns unless it is asked for a sparse array, which its older releases cannot be.
_AS_ARRAY = {"spmatrix": False} if "spmatrix" in inspect.signature(mmread).parameters else {}
# What R and pandas write above a list of barcodes or genes.
_HEADING = re.compile(
    r"(?i)\"?(?:|x|0|v1|[a-z_. ]*(?:id|name|symbol|barcode|gene|feature|cell)s?)\"?"
)


def read_10x_h5(path: Path) -> Parts:
    """Read Cell Ranger's HDF5 file, of version 2 or later."""
    check_file(path)
    with naming(path, "Cell Ranger's matrix"), import_extra("h5py").File(path, "r") as file:
        if "matrix" not in file and len(file) != 1:
            raise InputError(
                f"{path} holds {listing(file)}, not Cell Ranger's matrix of one genome. Give "
                "filtered_feature_bc_matrix.h5, or end the name of AnnData in .h5ad."
            )
        group = file["matrix" if "matrix" in file else next(iter(file))]
        places = ["features/id", "features/name", "features/feature_type", "genes", "gene_names"]
        genes = pd.DataFrame([group[place].asstr()[:] for place in places if place in group]).T
        parts = group["data"][:], group["indices"][:], group["indptr"][:]
        matrix = sparse.csr_array(parts, shape=tuple(group["shape"][:][::-1]))
        return _10x_parts(path, matrix, list(group["barcodes"].asstr()[:]), genes)


def read_10x_folder(path: Path) -> Parts:
    """Read Cell Ranger's three files, given their folder or the matrix among them."""
    folder, prefix = (
        (path, "") if path.is_dir() else (path.parent, path.name.split("matrix.mtx")[0])
    )
    file = _only_file(folder, prefix, "matrix.mtx")
    with naming(folder, "Cell Ranger's folder"):
        matrix = sparse.csr_array(mmread(file, **_AS_ARRAY).T)
        cells = _read_list(_only_file(folder, prefix, "barcodes.tsv"), matrix.shape[0])
        genes = _read_list(_only_file(folder, prefix, "features.tsv", "genes.tsv"), matrix.shape[1])
    return _10x_parts(file, matrix, cells[0].tolist(), genes)


def _read_list(path: Path, n_expected: int) -> pd.DataFrame:
    rows = pd.read_csv(
        path, sep="\t", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE
    )
    return rows[1:] if len(rows) == n_expected + 1 and _HEADING.fullmatch(rows.iat[0, 0]) else rows


def _10x_parts(
    path: Path, matrix: sparse.csr_array, cells: list[str], genes: pd.DataFrame
) -> Parts:
    if matrix.shape != (len(cells), len(genes)):
        raise InputError(
            f"{path} has {matrix.shape[0]:,} cells and {matrix.shape[1]:,} genes, "
            f"but the files beside it name {len(cells):,} and {len(genes):,}. Use the "
            "three files of one run."
        )
    var = genes.rename(columns={1: "feature_name", 2: "feature_types"}).set_index(0)
    if has_genes_in_rows(pd.Index(cells), var.index):
        raise InputError(
            f"{path} has genes as its barcodes ({listing(cells[:2])}). Write it again, with the "
            "cells as its barcodes and the genes as its features."
        )
    return matrix, pd.DataFrame(index=cells), var


def _only_file(folder: Path, prefix: str, *names: str) -> Path:
    endings = tuple(prefix + name + suffix for name in names for suffix in ("", ".gz"))
    # macOS puts a hidden twin beside each file on other systems' disks.
    found = sorted(file for file in folder.glob("[!.]*") if file.name.endswith(endings))
    if len({file.name.removesuffix(".gz") for file in found}) != 1:
        raise InputError(
            f"{folder} needs exactly one {' or '.join(names)}, and has "
            f"{listing(file.name for file in found) or 'none'}. Give the folder with "
            "one sample's matrix, barcodes and features, or that sample's matrix itself."
        )
    return found[0]
