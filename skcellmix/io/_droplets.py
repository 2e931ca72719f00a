"""The counts that Cell Ranger, kallisto | bustools and Parse's pipeline write."""

import csv
import inspect
import re
from pathlib import Path

import pandas as pd
from scipy import sparse
from scipy.io import mmread

from .._core._errors import InputError, listing
from .._core._parameters import import_extra
from .._core._tables import has_genes_in_rows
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


def is_matrix_market(path: Path) -> bool:
    """Tell a matrix whose names are in files beside it."""
    return path.name.removesuffix(".gz").endswith(".mtx")


def read_matrix_market(path: Path) -> Parts:
    """Read a matrix with the lists of its cells and genes, given their folder or the matrix."""
    folder, file = (path, _only_matrix(path)) if path.is_dir() else (path.parent, path)
    check_file(file)
    stem = file.name.removesuffix(".gz").removesuffix(".mtx")
    with naming(folder, "a folder of counts"):
        matrix = sparse.csr_array(mmread(file, **_AS_ARRAY))
        if _files(folder, "cell_metadata.csv"):
            lists = (_only_file(folder, name) for name in ("cell_metadata.csv", "all_genes.csv"))
            obs, var = (pd.read_csv(p, index_col=0, keep_default_na=False) for p in lists)
            return _checked(file, matrix, obs, var)
        if _files(folder, f"{stem}.barcodes.txt"):
            endings = ["barcodes.txt", "genes.txt", "genes.names.txt"]
            paths = [_only_file(folder, f"{stem}.{ending}") for ending in endings[:2]]
            paths += _files(folder, f"{stem}.{endings[2]}")[:1]
            cells, *genes = (_read_list(p, matrix.shape[i > 0])[0] for i, p in enumerate(paths))
            return _10x_parts(file, matrix, cells.tolist(), pd.DataFrame(dict(enumerate(genes))))
        before, _, after = stem.partition("matrix") if "matrix" in stem else ("", "", "")
        barcodes, *features = (f"{before}{n}{after}.tsv" for n in ("barcodes", "features", "genes"))
        cells = _read_list(_only_file(folder, barcodes), matrix.shape[1])
        names = _read_list(_only_file(folder, *features), matrix.shape[0])
    return _10x_parts(file, sparse.csr_array(matrix.T), cells[0].tolist(), names)


def _read_list(path: Path, n_expected: int) -> pd.DataFrame:
    rows = pd.read_csv(
        path, sep="\t", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE
    )
    return rows[1:] if len(rows) == n_expected + 1 and _HEADING.fullmatch(rows.iat[0, 0]) else rows


def _10x_parts(
    path: Path, matrix: sparse.csr_array, cells: list[str], genes: pd.DataFrame
) -> Parts:
    var = genes.rename(columns={1: "feature_name", 2: "feature_types"}).set_index(0)
    return _checked(path, matrix, pd.DataFrame(index=cells), var)


def _checked(path: Path, matrix: sparse.csr_array, obs: pd.DataFrame, var: pd.DataFrame) -> Parts:
    if matrix.shape != (len(obs), len(var)):
        raise InputError(
            f"{path} has {matrix.shape[0]:,} cells and {matrix.shape[1]:,} genes, "
            f"but the files beside it name {len(obs):,} and {len(var):,}. Use the "
            "three files of one run."
        )
    if has_genes_in_rows(obs.index, var.index):
        raise InputError(
            f"{path} has genes as its barcodes ({listing(obs.index[:2])}). Write it again, with "
            "the cells as its barcodes and the genes as its features."
        )
    return matrix, obs, var


def _only_matrix(folder: Path) -> Path:
    """Return the folder's matrix, or name the folders within that have one."""
    inner = sorted({file.parent for file in folder.glob("*/*.mtx*")})
    if inner and not _files(folder, ".mtx"):
        raise InputError(
            f"{folder} has no matrix of its own. Give the folder in it that you mean: "
            f"{listing(map(str, inner))}. Raw counts will do, since empty droplets are checked for."
        )
    return _only_file(folder, "matrix.mtx" if _files(folder, "matrix.mtx") else ".mtx")


def _files(folder: Path, *names: str) -> list[Path]:
    endings = tuple(name + suffix for name in names for suffix in ("", ".gz"))
    # macOS puts a hidden twin beside each file on other systems' disks.
    return sorted(file for file in folder.glob("[!.]*") if file.name.endswith(endings))


def _only_file(folder: Path, *names: str) -> Path:
    found = _files(folder, *names)
    if len({file.name.removesuffix(".gz") for file in found}) != 1:
        wanted = " or ".join(f"matrix{name}" if name == ".mtx" else name for name in names)
        raise InputError(
            f"{folder} needs exactly one {wanted}, and has "
            f"{listing(file.name for file in found) or 'none'}. Give the folder with one sample's "
            "matrix, barcodes and features, named alike, or that sample's matrix itself."
        )
    return found[0]
