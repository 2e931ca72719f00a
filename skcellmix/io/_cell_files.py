"""AnnData's and Cell Ranger's files, each as its matrix and tables of cells and genes."""

import csv
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from scipy import sparse
from scipy.io import mmread

from .._core._counts import is_fractional
from .._core._errors import InputError, RemarkWarning, listing, warn
from .._core._parameters import find_name, import_extra
from ._text import check_file

Parts = tuple[sparse.csr_array, pd.DataFrame, pd.DataFrame]
# SciPy warns unless it is asked for a sparse array, which its older releases cannot be.
_AS_ARRAY = {"spmatrix": False} if "spmatrix" in inspect.signature(mmread).parameters else {}


def read_h5ad(path: Path, layer: str | None) -> Parts:
    """Read the layer that is named, or else the one that holds the counts."""
    check_file(path)
    anndata = import_extra("anndata")
    with _naming(path, "AnnData"):
        data = anndata.read_h5ad(path)
    stored = {"X": data.X, **data.layers, "raw": data.raw and data.raw.X}
    stored = {name: matrix for name, matrix in stored.items() if name and matrix is not None}
    name = find_name(layer or ("counts" if "counts" in stored else "X"), stored, "layer", "layer")
    matrix = sparse.csr_array(stored[name])
    if layer is None and name == "X" and "raw" in stored and is_fractional(matrix):
        raw = sparse.csr_array(stored["raw"])
        if not is_fractional(raw):
            name, matrix = "raw", raw
            warn(RemarkWarning(f"{path}: X is normalised, so .raw.X is read.", "layer"))
    return matrix, data.obs, data.raw.var if name == "raw" else data.var


def read_10x_h5(path: Path) -> Parts:
    """Read Cell Ranger's HDF5 file, of version 2 or later."""
    check_file(path)
    with _naming(path, "Cell Ranger's matrix"), import_extra("h5py").File(path, "r") as file:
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


def read_10x_folder(folder: Path) -> Parts:
    """Read Cell Ranger's three files."""
    files = [
        _only_file(folder, "matrix.mtx"),
        _only_file(folder, "barcodes.tsv"),
        _only_file(folder, "features.tsv", "genes.tsv"),
    ]
    with _naming(folder, "Cell Ranger's folder"):
        matrix = sparse.csr_array(mmread(files[0], **_AS_ARRAY).T)
        cells, genes = (
            pd.read_csv(
                file, sep="\t", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE
            )
            for file in files[1:]
        )
    return _10x_parts(files[0], matrix, cells[0].tolist(), genes)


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
    return matrix, pd.DataFrame(index=cells), var


def _only_file(folder: Path, *names: str) -> Path:
    endings = tuple(name + suffix for name in names for suffix in ("", ".gz"))
    # macOS puts a hidden twin beside each file on other systems' disks.
    found = sorted(file for file in folder.glob("[!.]*") if file.name.endswith(endings))
    if len({file.name.removesuffix(".gz") for file in found}) != 1:
        raise InputError(
            f"{folder} needs exactly one {' or '.join(names)}, and has "
            f"{listing(file.name for file in found) or 'none'}. Give the folder with "
            "one sample's matrix, barcodes and features."
        )
    return found[0]


@contextmanager
def _naming(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, EOFError, OSError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is cut short or is not {kind} ({error}). Copy or save it again."
        ) from error
