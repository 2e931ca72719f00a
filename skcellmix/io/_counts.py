"""Single-cell counts from AnnData, 10x Genomics or a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_array

from .._core._blocks import as_sparse
from .._core._errors import InputError, listing
from .._core._parameters import check_flags, import_extra
from .._core._tables import (
    UNCHECKED,
    TableLike,
    as_table,
    find_counts,
    has_genes_in_rows,
    is_anndata,
    made_unique,
    name_genes,
)
from .._core._tasks import progress
from ._droplets import is_matrix_market, read_10x_h5, read_matrix_market
from ._expression import GeneTable
from ._h5ad import Parts, Rows, open_h5ad
from ._store import CellStore, Part, join, name_samples
from ._table import TableFile

File: TypeAlias = str | PathLike[str]
Files: TypeAlias = File | Sequence[File] | Mapping[str, File]

MAX_BYTES = 2**34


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
    files: tuple[Path, ...] = ()
    """The files that they were read from, which :meth:`.CellStudy.write` will not replace."""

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
        part = replace(self, X=self.X[rows], obs=self.obs.iloc[rows])
        if genes is ...:
            return part
        columns = _positions(genes, self.var_names, "gene")
        return replace(part, X=part.X[:, columns], var_names=self.var_names[columns])

    def to_anndata(self) -> TableLike:
        """Copy the counts for scanpy, with repeated gene names numbered.

        Returns
        -------
        AnnData
        """
        genes = pd.DataFrame(index=made_unique(self.var_names))
        matrix = sparse.csr_matrix(self.X, copy=True)
        return import_extra("anndata").AnnData(matrix, self.obs.copy(), genes)


def read_counts(
    path: Files | TableLike,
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
    path : path, list of paths, mapping of names to paths, or a table in memory
        An ``.h5ad`` file, Cell Ranger's ``.h5`` file or its folder with ``matrix.mtx``,
        such a folder from kallisto | bustools or Parse, or a table with **genes in rows** and a
        column for each cell. Several are joined on the genes that all have, and ``obs["sample"]``
        names each cell's file. If barcodes repeat, every cell is named ``sample_barcode``. An
        AnnData is read as its file would be.
    layer : str, optional
        The layer of an AnnData to read, or "X" or "raw". By default that is the layer
        "counts" if there is one, "raw" if only that holds whole numbers, and otherwise X.
    cells_in_rows : bool, optional
        Which way round the counts are. By default a table in a file has genes in rows, while
        an AnnData or a table in memory has cells. It is an error if the names say otherwise.
    gene_column : str, optional
        The column that names the genes: of a table, or of an AnnData's ``var``.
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
    return Counts(store.read(), store.obs, store.var_names, store.files)


def open_counts(
    path: Files | TableLike,
    layer: str | None = None,
    cells_in_rows: bool | None = None,
    gene_column: str | None = None,
    **text: Any,
) -> CellStore:
    """Do as `read_counts`, but leave on the disk what can be read later in blocks."""
    if isinstance(path, CellStore):
        return path
    if cells_in_rows is not None:
        check_flags(cells_in_rows=cells_in_rows)
    files = _sample_files(path)
    has_layers = is_anndata(path) or any(file.suffix.lower() == ".h5ad" for file in files.values())
    if layer is not None and not has_layers:
        first = next(iter(files.values()), "The table")
        raise InputError(f"{first} has no layers: only AnnData does. Leave it out.", "layer")
    if not files:
        return _open_in_memory(path, layer, cells_in_rows, gene_column)

    def open_file(path: Path) -> CellStore:
        if path.suffix.lower() == ".h5ad":
            store = _store(*_orient(open_h5ad(path, layer), path, True, cells_in_rows), gene_column)
            original = None if cells_in_rows is False else path.resolve()
            return replace(store, original=original, has_more=True)
        if path.suffix.lower() == ".h5":
            return _store(*read_10x_h5(path), gene_column)
        if path.is_dir() or is_matrix_market(path):
            return _store(*read_matrix_market(path), gene_column)
        parts = _read_table(TableFile(path, limit=MAX_BYTES, **text), gene_column)
        return _store(*_orient(parts, path, False, cells_in_rows), None)

    samples = {n: open_file(file) for n, file in progress(files.items(), "Samples", len(files))}
    name = next(iter(samples))
    store = replace(samples[name], name=name) if isinstance(path, str | PathLike) else join(samples)
    return replace(store, files=tuple(file.resolve() for file in files.values()))


def _sample_files(given: TableLike) -> dict[str, Path]:
    """Return the files by the names of their samples, or none for a table in memory."""
    is_one = isinstance(given, str | PathLike) or len(getattr(given, "shape", ())) > 1
    is_named = isinstance(given, Mapping)
    paths = [given] if is_one else list(given.values() if is_named else given)
    if not paths:
        raise InputError("No file of counts is given. Check the pattern that lists them.")
    if not all(isinstance(path, str | PathLike) for path in paths):
        return {}
    files = [Path(path).expanduser() for path in paths]
    return dict(zip(given, files, strict=True)) if is_named else name_samples(files)


def _open_in_memory(
    cells: TableLike, layer: str | None, cells_in_rows: bool | None, gene_column: str | None
) -> CellStore:
    values, var = find_counts(cells, layer) if is_anndata(cells) else (cells, None)
    table = as_table(values, names_first=True)
    parts = (
        as_sparse(check_array(table.matrix(), **UNCHECKED)),
        getattr(cells, "obs", pd.DataFrame(index=table.rows)),
        pd.DataFrame(index=table.columns) if var is None else var,
    )
    if table.is_oriented:
        return replace(_store(*parts, gene_column), files=cells.files)
    store = _store(*_orient(parts, "The table", True, cells_in_rows), gene_column)
    files = (Path(cells.filename).resolve(),) if is_anndata(cells) and cells.isbacked else ()
    is_copied = is_anndata(cells) and cells_in_rows is not False
    return replace(
        store, files=files, original=cells if is_copied else None, has_more=is_anndata(cells)
    )


def _orient(parts: Parts, source: object, usual: bool, cells_in_rows: bool | None) -> Parts:
    """Put the cells in rows. The `parts` were read as if `cells_in_rows` had its `usual` value."""
    matrix, obs, var = parts
    if cells_in_rows is None and has_genes_in_rows(obs.index, var.index):
        raise InputError(
            f"{source} seems to have {'genes' if usual else 'cells'} in rows. If its cells are "
            f"{listing(var.index[:2])} and so on, use `cells_in_rows={not usual}`. If they are "
            f"{listing(obs.index[:2])}, use `cells_in_rows={usual}`."
        )
    return parts if cells_in_rows in (None, usual) else (matrix[:].T.tocsr(), var, obs)


def _store(
    matrix: Rows, obs: pd.DataFrame, var: pd.DataFrame, gene_column: str | None
) -> CellStore:
    columns, genes = name_genes(var, gene_column)
    return CellStore([Part(matrix, columns)], obs, genes)


def _read_table(file: TableFile, names_column: str | None) -> Parts:
    """Return the transposed table, the names of its columns and those of its rows."""
    # A table has one kind of name, so it can stand beside files that are read by "id".
    if names_column == "id" and "id" not in map(str.lower, file.header):
        names_column = None
    table, names, blocks = GeneTable(file, names_column), [], []
    for chunk in table:
        names += chunk.names
        blocks.append(_transposed(chunk.values))
    rows = pd.DataFrame(index=pd.Index(names, name=file.header[table.names] or None))
    return sparse.hstack(blocks, format="csr"), pd.DataFrame(index=table.samples), rows


def _transposed(values: NDArray) -> sparse.csr_array:
    """Compress the columns, along which pandas keeps them, faster than SciPy does."""
    is_whole = values.dtype.kind == "i" and values.size
    is_whole = is_whole and -(2**31) < values.min() <= values.max() < 2**31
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
