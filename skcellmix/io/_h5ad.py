"""AnnData's files, whose counts stay on the disk until a block of them is needed."""

import io
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from scipy import sparse

from .._core._blocks import as_sparse
from .._core._counts import is_fractional
from .._core._errors import RemarkWarning, warn
from .._core._parameters import find_name, import_extra
from .._core._tables import made_unique
from ._text import check_file, naming


@dataclass(frozen=True)
class StoredMatrix:
    """A matrix in a file. It is small to send, so that each worker reads its own rows."""

    path: Path
    key: str
    shape: tuple[int, int]
    size: int
    """The number of stored values."""

    def __getitem__(self, rows: slice) -> sparse.csr_array:
        start, stop, _ = rows.indices(self.shape[0])
        with naming(self.path, "AnnData"), import_extra("h5py").File(self.path, "r") as file:
            stored = file[self.key]
            if hasattr(stored, "shape"):
                return as_sparse(stored[start:stop])
            ends = stored["indptr"][start : stop + 1]
            values, genes = (stored[part][ends[0] : ends[-1]] for part in ("data", "indices"))
            # SciPy has no half precision, and widens all indices if any are wide.
            values = values.astype("float32") if values.dtype == "float16" else values
            ends = (ends - ends[0]).astype("int32" if len(genes) < 2**31 else "int64")
            parts = values, genes.astype(ends.dtype, copy=False), ends
            return sparse.csr_array(parts, shape=(stop - start, self.shape[1]))


Rows: TypeAlias = sparse.csr_array | StoredMatrix


def open_h5ad(path: Path, layer: str | None) -> tuple[Rows, pd.DataFrame, pd.DataFrame]:
    """Open the layer that is named, or else the one that holds the counts."""
    check_file(path)
    anndata = import_extra("anndata")
    with naming(path, "AnnData"), import_extra("h5py").File(path, "r") as file:
        # Before its version 0.8, anndata wrote files that it can only read whole.
        data = None if _is_in_parts(file) else anndata.read_h5ad(path)
        if data is None:
            stored = {"X": file.get("X"), **file.get("layers", {}), "raw": file.get("raw/X")}
        else:
            stored = {"X": data.X, **data.layers, "raw": data.raw and data.raw.X}
        stored = {name: matrix for name, matrix in stored.items() if name and matrix is not None}
        default = "counts" if "counts" in stored else "X"
        name = find_name(layer or default, stored, f"layer in {path} named", "layer")
        matrix = _rows(path, stored[name])
        if layer is None and name == "X" and "raw" in stored and is_fractional(matrix):
            raw = _rows(path, stored["raw"])
            if not is_fractional(raw):
                name, matrix = "raw", raw
                warn(RemarkWarning(f"{path}: X is normalised, so .raw.X is read.", "layer"))
        if data is not None:
            return matrix, data.obs, data.raw.var if name == "raw" else data.var
        obs, var = file["obs"], file["raw/var" if name == "raw" else "var"]
        return matrix, anndata.io.read_elem(obs), anndata.io.read_elem(var)


def _is_in_parts(file: Any) -> bool:
    """Say whether the parts of an open file can be read one by one."""
    return file.attrs.get("encoding-type") == "anndata"


def _rows(path: Path, stored: Any) -> Rows:
    if not hasattr(stored, "attrs"):
        return as_sparse(stored)
    if hasattr(stored, "shape"):
        return StoredMatrix(path.resolve(), stored.name, stored.shape, stored.size)
    n_cells, n_genes = map(int, stored.attrs["shape"])
    if stored.attrs["encoding-type"] == "csr_matrix":
        return StoredMatrix(path.resolve(), stored.name, (n_cells, n_genes), stored["data"].size)
    # Stored gene by gene, a block of cells is spread over the whole file.
    return StoredMatrix(path, stored.name, (n_genes, n_cells), 0)[:].T.tocsr()


def write_h5ad(
    path: Path, cells: Path | Iterable[sparse.csr_array], genes: pd.Index, parts: Mapping[str, Any]
) -> None:
    """Write a copy of another file, or blocks of counts, and add `parts` or replace them."""
    anndata, h5py = import_extra("anndata"), import_extra("h5py")
    data = anndata.AnnData(var=pd.DataFrame(index=made_unique(genes)))
    if isinstance(cells, Path):
        with h5py.File(cells, "r") as source:
            data = None if _is_in_parts(source) else anndata.read_h5ad(cells)
    if data is None:
        shutil.copyfile(str(cells), path)
    with (
        anndata.settings.override(allow_write_nullable_strings=True),
        _PatientFile(path, "r+" if data is None else "w+") as sink,
        h5py.File(sink, "r+" if data is None else "w") as file,
    ):
        if data is not None:
            anndata.io.write_elem(file, "/", data)
        if not isinstance(cells, Path):
            empty = sparse.csr_matrix((0, len(genes)), dtype="float32")
            options = {"indptr_dtype": "int64", "chunks": (2**16,)}
            anndata.io.write_elem(file, "X", empty, dataset_kwargs=options)
            for block in cells:
                anndata.io.sparse_dataset(file["X"]).append(sparse.csr_matrix(block))
                sink.check()
        for key, value in parts.items():
            anndata.io.write_elem(file, key, value)


class _PatientFile(io.FileIO):
    """A file that reports a failed write only when asked, or as it closes.

    HDF5 crashes if a write fails, or if it reads back anything but what it wrote. So from the
    first failure on, its writes are kept in memory.
    """

    def __init__(self, path: Path, mode: str) -> None:
        super().__init__(path, mode)
        self.failure: OSError | None = None
        self.unwritten: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        start, rest = self.tell(), memoryview(data)
        while rest and not self.failure:
            rest = rest[self._attempt(super().write, rest) :]
        if self.failure:
            self.unwritten.append((start, bytes(data)))
        return len(data)

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        size = super().readinto(view) or 0
        view[size:] = bytes(len(view) - size)
        for place, data in self.unwritten:
            first, end = max(place, start), min(place + len(data), start + len(view))
            if first < end:
                view[first - start : end - start] = data[first - place : end - place]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        return self._attempt(super().truncate, size)

    def check(self) -> None:
        """Raise the first failure, if there was one."""
        if self.failure:
            raise self.failure

    def _attempt(self, action: Callable[[Any], int], argument: Any) -> int:
        try:
            return action(argument)
        except OSError as error:
            self.failure = error
            return 0

    def __exit__(self, *details: Any) -> None:
        super().__exit__(*details)
        self.check()
