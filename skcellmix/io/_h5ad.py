"""AnnData's files, whose counts stay on the disk until a block of them is needed."""

import io
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._core._blocks import as_sparse
from .._core._errors import InputError
from .._core._parameters import import_extra
from .._core._tables import TableLike, find_counts, made_unique
from ._text import check_file, naming


@dataclass(frozen=True)
class StoredMatrix:
    """A matrix in a file. It is small to send, so that each worker reads its own rows."""

    path: Path
    key: str
    shape: tuple[int, int]
    size: int
    """The number of stored values."""
    by_gene: bool = False
    """Whether any block of cells is spread over the whole matrix."""

    def __getitem__(self, rows: slice) -> sparse.csr_array:
        start, stop, _ = rows.indices(self.shape[0])
        with naming(self.path, "AnnData"), import_extra("h5py").File(self.path, "r") as file:
            stored = file[self.key]
            if hasattr(stored, "shape"):
                return as_sparse(stored[start:stop])
            if self.by_gene:
                columns = _read_lines(stored, 0, self.shape[1], self.shape[0])
                return as_sparse(columns.T.tocsr()[start:stop])
            return as_sparse(_read_lines(stored, start, stop, self.shape[1]))


Rows: TypeAlias = sparse.csr_array | StoredMatrix
# A matrix of cells × features, with its ``obs`` and its ``var``.
Parts: TypeAlias = tuple[Rows, pd.DataFrame, pd.DataFrame]


def open_h5ad(path: Path, layer: str | None) -> Parts:
    """Open the layer that is named, or else the one that holds the counts."""
    check_file(path)
    anndata = import_extra("anndata")
    with naming(path, "AnnData"), import_extra("h5py").File(path, "r") as file:
        data = _outline(path.resolve(), file) if _is_in_parts(file) else anndata.read_h5ad(path)
    matrix, var = find_counts(data, layer, path)
    is_in_blocks = isinstance(matrix, StoredMatrix) and not matrix.by_gene
    return matrix if is_in_blocks else as_sparse(matrix[:]), data.obs, var


def _is_in_parts(file: Any) -> bool:
    """Before its version 0.8, anndata wrote files that it can only read whole."""
    return file.attrs.get("encoding-type") == "anndata"


def _outline(path: Path, file: Any) -> SimpleNamespace:
    """Return the parts of an open file under AnnData's names, with the matrices left unread."""

    def matrix(stored: Any) -> StoredMatrix:
        if hasattr(stored, "shape"):
            return StoredMatrix(path, stored.name, stored.shape, stored.size)
        (n_cells, n_genes), size = stored.attrs["shape"].tolist(), stored["data"].size
        by_gene = stored.attrs["encoding-type"] == "csc_matrix"
        return StoredMatrix(path, stored.name, (n_cells, n_genes), size, by_gene)

    read, raw = import_extra("anndata").io.read_elem, None
    if "raw/X" in file:
        raw = SimpleNamespace(X=matrix(file["raw/X"]), var=read(file["raw/var"]))
    return SimpleNamespace(
        X=matrix(file["X"]) if "X" in file else None,
        layers={name: matrix(stored) for name, stored in file.get("layers", {}).items()},
        raw=raw,
        obs=read(file["obs"]),
        var=read(file["var"]),
    )


def _read_lines(group: Any, start: int, stop: int, width: int) -> sparse.csr_array:
    """Read some rows of a compressed matrix, and nothing of the others."""
    ends = group["indptr"][start : stop + 1]
    values, places = (group[name][ends[0] : ends[-1]] for name in ("data", "indices"))
    # SciPy has no half precision, and keeps wide indices even where narrow ones would do.
    values = values.astype("float32") if values.dtype == "float16" else values
    kind = "int32" if len(values) < 2**31 else "int64"
    parts = values, places.astype(kind, copy=False), (ends - ends[0]).astype(kind)
    return sparse.csr_array(parts, (len(ends) - 1, width))


def write_h5ad(
    path: Path,
    cells: Path | TableLike | Iterator[sparse.csr_array],
    genes: pd.Index,
    obs: pd.DataFrame,
    obsm: Mapping[str, NDArray],
) -> None:
    """Write a copy of a file or an AnnData, or blocks of counts, with `obs` and more in `obsm`."""
    anndata, h5py = import_extra("anndata"), import_extra("h5py")
    if isinstance(cells, Path):
        with naming(cells, "AnnData"), h5py.File(cells, "r") as source:
            data = None if _is_in_parts(source) else anndata.read_h5ad(cells)
    elif isinstance(cells, Iterator):
        data = anndata.AnnData(var=pd.DataFrame(index=made_unique(genes.astype(str))))
    else:
        data = cells.to_memory()
    if data is None:
        shutil.copyfile(str(cells), path)
    else:
        # Only categories can hold text with gaps.
        data.strings_to_categoricals()
        data.strings_to_categoricals(obs := obs.rename(index=str))
    with (
        anndata.settings.override(allow_write_nullable_strings=True),
        _PatientFile(path, "r+" if data is None else "w+") as sink,
        h5py.File(sink, "r+" if data is None else "w") as file,
    ):
        if data is not None:
            anndata.io.write_elem(file, "/", data)
        if isinstance(cells, Iterator):
            empty = sparse.csr_matrix((0, len(genes)), dtype="float32")
            options = {"indptr_dtype": "int64", "chunks": (2**16,)}
            anndata.io.write_elem(file, "X", empty, dataset_kwargs=options)
            for block in cells:
                anndata.io.sparse_dataset(file["X"]).append(sparse.csr_matrix(block))
                sink.check()
        elif not anndata.io.read_elem(file["obs"]).index.equals(obs.index):
            raise InputError("The input's cells have changed since it was read. Run it again.")
        anndata.io.write_elem(file, "obs", obs)
        for name, values in obsm.items():
            anndata.io.write_elem(file.require_group("obsm"), name, values)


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
