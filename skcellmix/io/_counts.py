"""Single-cell counts from AnnData, 10x Genomics or a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._core._counts import has_genes_in_rows
from .._core._errors import InputError, listing
from .._core._parameters import check_flags, find_name, import_extra
from .._core._tables import gene_features, made_unique
from .._core._tasks import progress
from ._cell_ranger import read_10x_folder, read_10x_h5
from ._gene_table import GeneTable
from ._h5ad import Rows, open_h5ad
from ._store import CellStore, Part, join, name_samples
from ._table import TableFile

if TYPE_CHECKING:
    from anndata import AnnData

File: TypeAlias = str | PathLike[str]
Files: TypeAlias = File | Sequence[File] | Mapping[str, File]

MAX_BYTES = 2**34
# The columns of ``var`` in which CELLxGENE, scanpy and others keep each kind of name.
_SYMBOLS = ("feature_name", "gene_symbols", "gene_symbol")
_IDS = ("gene_ids", "gene_id", "feature_id", "ensembl_id")


@dataclass(frozen=True)
class Counts:
    """Sparse counts with their names. The fields are named as in AnnData.

    Every estimator and function that takes a table of cells takes it whole.
    ``counts[cells]`` and ``counts[cells, genes]`` take a part, by a mask, by positions or
    by names.

    Examples
    --------
    >>> import pandas as pd
    >>> from scipy import sparse
    >>> X = sparse.csr_array([[1, 0], [0, 2], [3, 4]])
    >>> counts = Counts(X, pd.DataFrame(index=["a", "b", "c"]), pd.Index(["CD3E", "HBB"]))
    >>> counts[[True, False, True], ["HBB"]].shape
    (2, 1)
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

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of cells and of genes."""
        return self.X.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Self:
        cells, genes = key if isinstance(key, tuple) else (key, ...)
        rows = _positions(cells, self.obs_names, "cell")
        if genes is ...:
            return type(self)(self.X[rows], self.obs.iloc[rows], self.var_names)
        columns = _positions(genes, self.var_names, "gene")
        return type(self)(self.X[rows][:, columns], self.obs.iloc[rows], self.var_names[columns])

    def to_anndata(self) -> "AnnData":
        """Copy the counts for scanpy, with repeated gene names numbered.

        Returns
        -------
        AnnData
        """
        genes = pd.DataFrame(index=made_unique(self.var_names))
        matrix = sparse.csr_matrix(self.X, copy=True)
        return import_extra("anndata").AnnData(matrix, self.obs.copy(), genes)


def read_counts(
    path: Files,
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
    """Read the single-cell counts of one or several samples, as cells × genes.

    Antibody and guide counts are left out, with a warning.

    Parameters
    ----------
    path : path, list of paths, or mapping of names to paths
        An ``.h5ad`` file, Cell Ranger's ``.h5`` file or its folder with ``matrix.mtx``,
        or a table with **genes in rows** and a column for each cell. Several are joined on
        the genes that all have, and ``obs["sample"]`` names each cell's file. If barcodes
        repeat, every cell is named ``sample_barcode``.
    layer : str, optional
        The ``.h5ad`` layer to read, or "X" or "raw". By default that is the layer
        "counts" if there is one, "raw" if only that holds whole numbers, and otherwise X.
    cells_in_rows : bool, optional
        Which way round a table or an ``.h5ad`` file is. By default a table has genes in rows
        and the other has cells, and it is an error if the names say otherwise.
    gene_column : str, optional
        The column that names the genes: of a table, or of an ``.h5ad`` file's ``var``.
        "id" gives Ensembl ids, and by default symbols are preferred.
    encoding, decimal, sheet, sep, header
        For a table, as in :func:`read_expression`.

    Returns
    -------
    Counts

    See Also
    --------
    skcellmix.check_cells : Finds the empty droplets and dying cells among them.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> folder = Path(mkdtemp())
    >>> _ = (folder / "left.csv").write_text("gene,c1,c2\\nCD3E,1,0\\nHBB,0,7\\n")
    >>> _ = (folder / "right.csv").write_text("gene,c1\\nHBB,2\\nCD3E,5\\n")
    >>> read_counts([folder / "left.csv", folder / "right.csv"]).obs_names.tolist()
    ['left_c1', 'left_c2', 'right_c1']
    """
    text = {"encoding": encoding, "decimal": decimal, "sheet": sheet, "sep": sep, "header": header}
    store = open_counts(path, layer, cells_in_rows, gene_column, **text)
    return Counts(store.read(), store.obs, store.var_names)


def open_counts(
    path: Files,
    layer: str | None = None,
    cells_in_rows: bool | None = None,
    gene_column: str | None = None,
    **text: Any,
) -> CellStore:
    """Do as `read_counts`, but leave on the disk what can be read later in blocks."""
    if cells_in_rows is not None:
        check_flags(cells_in_rows=cells_in_rows)
    files = _sample_files(path)
    if layer is not None and not any(file.suffix.lower() == ".h5ad" for file in files.values()):
        first = next(iter(files.values()))
        raise InputError(f"{first} has no layers: only .h5ad files do. Leave it out.", "layer")
    samples = {
        name: _open(file, layer, cells_in_rows, gene_column, text)
        for name, file in progress(files.items(), "Samples", len(files))
    }
    if not isinstance(path, str | PathLike):
        return join(samples)
    ((name, store),) = samples.items()
    return replace(store, name=name)


def are_files(given: object) -> bool:
    """Tell one or several paths from a table."""
    items = given if isinstance(given, list | tuple) else [given]
    return all(isinstance(item, str | PathLike | Mapping) for item in items)


def _sample_files(path: Files) -> dict[str, Path]:
    """Return the files by the names of their samples."""
    paths = [path] if isinstance(path, str | PathLike) else path
    if isinstance(paths, Mapping):
        files = {name: Path(file).expanduser() for name, file in paths.items()}
    else:
        files = name_samples([Path(file).expanduser() for file in paths])
    if not files:
        raise InputError("No file of counts is given. Check the pattern that lists them.")
    return files


def _open(
    path: Path,
    layer: str | None,
    cells_in_rows: bool | None,
    gene_column: str | None,
    text: dict[str, Any],
) -> CellStore:
    matrix: Rows
    kind, turned = path.suffix.lower(), False
    if kind == ".h5ad":
        (matrix, obs, var), turned = open_h5ad(path, layer), cells_in_rows is False
    elif kind == ".h5":
        matrix, obs, var = read_10x_h5(path)
    elif path.is_dir() or path.name.removesuffix(".gz").endswith("matrix.mtx"):
        matrix, obs, var = read_10x_folder(path)
    else:
        matrix, obs, var = _read_table(TableFile(path, limit=MAX_BYTES, **text), gene_column)
        turned, gene_column = bool(cells_in_rows), None
    if turned:
        matrix, obs, var = matrix[:].T.tocsr(), var, obs
    if cells_in_rows is None and has_genes_in_rows(obs.index, var.index):
        found = "genes in rows" if kind == ".h5ad" else "cells in rows"
        raise InputError(
            f"{path} seems to have {found}: its cells would be {listing(obs.index[:2])}, and "
            f"its genes {listing(var.index[:2])}. State which way round it is, or transpose it.",
            "cells_in_rows",
        )
    columns = np.arange(len(var))
    if "feature_types" in var:
        columns = columns[gene_features(var["feature_types"])]
    return CellStore([Part(matrix, columns)], obs, _gene_names(var, gene_column)[columns])


def _gene_names(var: pd.DataFrame, gene_column: str | None) -> pd.Index:
    """Return the names of the kind that is asked for. The index stands in for any gap."""
    if gene_column is not None:
        gene_column = find_name(gene_column, ["id", *var], "column of genes named", "gene_column")
    wanted = {None: _SYMBOLS, "id": ("id", *_IDS)}.get(gene_column, (gene_column,))
    names = next((var[column] for column in wanted if column in var), var.index)
    return pd.Index(np.where(pd.isna(names), var.index, names).tolist())


def _read_table(
    file: TableFile, names_column: str | None
) -> tuple[Rows, pd.DataFrame, pd.DataFrame]:
    """Return the transposed table, the names of its columns and those of its rows."""
    table, names, blocks = GeneTable(file, names_column), [], []
    for chunk in table:
        names += chunk.names
        blocks.append(_transposed(chunk.values))
    rows = pd.DataFrame(index=pd.Index(names, name=file.header[table.names] or None))
    return sparse.hstack(blocks, format="csr"), pd.DataFrame(index=table.samples), rows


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


def _positions(key: Any, names: pd.Index, kind: str) -> NDArray:
    """Find a slice, a mask, positions or names among `names`. A Series' mask pairs by name."""
    places = pd.Series(np.arange(len(names)), names)
    if isinstance(key, slice):
        return places[key].to_numpy()
    wanted = np.atleast_1d(key)
    if wanted.dtype.kind in "iu":
        return places.to_numpy()[wanted]
    if wanted.dtype.kind != "b" and len(absent := pd.Index(wanted).difference(names)):
        raise InputError(f"There is no {kind} {listing(absent)}. Check the names.")
    return places.loc[key if isinstance(key, pd.Series) else wanted].to_numpy()
