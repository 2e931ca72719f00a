"""The one adapter from any kind of table to values with names, and the check of raw counts."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from ._errors import InputError, listing, warn, warn_of_loss
from ._parameters import find_name

Matrix: TypeAlias = NDArray | sparse.csr_array
# An array, a sparse matrix, a pandas or polars table, Counts or AnnData: most are optional.
TableLike: TypeAlias = Any

# Kinds of feature, as 10x Genomics and the atlases spell them.
_GENES = "gene expression|gex|m?rna|genes?"
_OTHERS = "adt|hto|atac|peaks|proteins?|(?:antibody|antigen|crispr guide|multiplexing) capture"
# The columns of ``var`` in which CELLxGENE, scanpy and others keep each kind of name, in any
# letter case. SeuratDisk leaves the index of ``.raw`` in a column.
_SYMBOLS = ("feature_name", "gene_symbols", "gene_symbol", "gene_name", "symbol", "_index")
_IDS = ("id", "gene_ids", "gene_id", "feature_id", "ensembl_id", "_index")
_KINDS = ("feature_types", "feature_type")
WHERE_COUNTS_ARE = (
    "An AnnData's counts are sought in .layers['counts'], X and .raw.X. If it keeps them in "
    "another layer, read it with `layer=NAME`."
)
# Has check_array or validate pass what our own checks refuse, since those name the cell.
UNCHECKED = {"accept_sparse": "csr", "ensure_all_finite": False}

_CELL = re.compile(r"[ACGT]{12}|(?i:^cell[ _.-]?\d)")
# Any tissue has some of these.
_GENE = re.compile(r"(?i)ENS[A-Z]*G\d|gene[ _.-]?\d|MT-|(?:ACTB|GAPDH|B2M|MALAT1|RP[LS]\d+A?)$")
_CELL_HEADING = re.compile(r"(?i)cell[ _.]?(?:index|id|barcode)|barcodes?")


@dataclass(frozen=True)
class Table:
    """Unchecked values, and their names. Where there were none, positions stand in."""

    values: Matrix | pd.DataFrame
    """A DataFrame only where one was given, so that its columns keep their types."""
    rows: pd.Index
    columns: pd.Index
    has_row_names: bool
    has_column_names: bool
    is_oriented: bool = False
    """Whether a reader has settled that the rows are cells, whatever the names suggest."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.rows), len(self.columns)

    def matrix(self) -> Matrix:
        """Return the values as an array, or as CSR if they are sparse."""
        if not isinstance(self.values, pd.DataFrame):
            return self.values
        values = self.values.to_numpy()
        if values.dtype == object:
            # Booleans beside numbers, nullable types, or numbers kept as text.
            with suppress(TypeError, ValueError):
                return np.where(pd.isna(values), np.nan, values).astype(float)
        return values

    def frame(self) -> pd.DataFrame:
        """Return the values, made dense, under their names. They may be the user's own."""
        if isinstance(self.values, pd.DataFrame):
            return self.values.set_axis(self.rows).set_axis(self.columns, axis=1)
        return pd.DataFrame(dense(self.values), self.rows, self.columns, copy=False)

    def take(self, rows: NDArray) -> Self:
        """Return the rows at these positions."""
        values = self.values.iloc if isinstance(self.values, pd.DataFrame) else self.values
        return replace(self, values=values[rows], rows=self.rows[rows])

    def plain(self) -> Matrix | pd.DataFrame:
        """Return the table for other people's estimators: a DataFrame if it has names."""
        return self.frame() if self.has_column_names else self.values

    def with_columns(self, genes: ArrayLike | None) -> Self:
        """Name the columns, if the user gave their names apart from the table."""
        if genes is None:
            return self
        names = pd.Index(np.asarray(genes))
        if len(names) != len(self.columns):
            raise InputError(
                f"There are {len(names):,} gene names for {len(self.columns):,} columns. "
                "Rows must be cells and columns genes.",
                "genes",
            )
        return replace(self, columns=names, has_column_names=True)

    def check_finite(self, values: Matrix, row: str, column: str, remedy: str) -> None:
        """Name the first NaN or infinity in `values`, which are this table's numbers."""
        data = values.data if isinstance(values, sparse.csr_array) else values
        if data.dtype.kind != "f" or not data.size or np.isfinite([data.min(), data.max()]).all():
            return
        entries = sparse.coo_array(values)
        first = np.flatnonzero(~np.isfinite(entries.data))[0]
        raise InputError(
            f"Input contains {'NaN' if np.isnan(entries.data[first]) else 'infinity'} in "
            f"{column} {listing([self.columns[entries.col[first]]])} of {row} "
            f"{listing([self.rows[entries.row[first]]])}. {remedy}"
        )


def as_table(X: TableLike, *, names_first: bool = False, counts: bool = False) -> Table:
    """Adapt a table without copying its values, where its kind allows.

    A Series is one column. polars has no row names, so with `names_first` a first column
    of text holds them. Of an AnnData with several kinds of feature, only genes are taken.
    It gives its X and ``var_names``, or with `counts` what `find_counts` and `name_genes` choose.
    """
    if isinstance(X, Table):
        return X
    if is_anndata(X):
        return _from_anndata(X, counts)
    if hasattr(X, "var_names"):
        return replace(_from_cells(X, _as_matrix(X.X), X.var_names), is_oriented=True)
    if _is_polars(X):
        return _from_polars(X.to_frame() if len(X.shape) == 1 else X, names_first)
    if isinstance(X, pd.Categorical | pd.CategoricalIndex):
        return replace(as_table(pd.Series(X)), has_row_names=False, has_column_names=False)
    if isinstance(X, pd.Series):
        X = X.to_frame()
    if isinstance(X, pd.DataFrame):
        is_sparse = X.shape[1] and hasattr(X, "sparse")
        is_sparse = is_sparse and all(dtype.fill_value == 0 for dtype in set(X.dtypes))
        values = sparse.csr_array(X.sparse.to_coo()) if is_sparse else X
        return Table(values, X.index, X.columns, True, True)
    values = _as_matrix(X)
    n_rows, n_columns = (*values.shape, 1, 1)[:2]
    return Table(values, pd.RangeIndex(n_rows), pd.RangeIndex(n_columns), False, False)


def row_names(X: TableLike, *, names_first: bool = False) -> pd.Index | None:
    """Return the names of the rows, if there are any, without loading the values."""
    if names_first and _is_polars(X):
        X = _from_polars(X[:, :1], names_first)
    if isinstance(X, Table):
        return X.rows if X.has_row_names else None
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.index
    names = getattr(X, "obs_names", ())
    return names if len(names) else None


def is_anndata(X: object) -> bool:
    """Tell an AnnData from other tables."""
    return hasattr(X, "var_names") and hasattr(X, "layers")


def find_counts(
    data: Any, layer: str | None = None, source: object = "the AnnData"
) -> tuple[Any, pd.DataFrame]:
    """Return the matrix of an AnnData's raw counts, unread, and the ``var`` that goes with it.

    Unless a `layer` is stated, that is the layer "counts", or else X, or ``.raw.X`` if only
    that holds whole numbers.
    """
    matrices = {"X": data.X, **data.layers}
    places = {name: (X, data.var) for name, X in matrices.items() if name and X is not None}
    if data.raw is not None:
        places["raw"] = data.raw.X, data.raw.var
    name = layer or ("counts" if "counts" in places else "X")
    found = places[find_name(name, places, f"layer in {source} named", "layer")]
    may_be_raw = layer is None and name == "X" and data.raw is not None
    if may_be_raw and is_fractional(found[0]) and not is_fractional(data.raw.X):
        warn(f"In {source}, X is normalised, so .raw.X is read.")
        return places["raw"]
    return found


def is_fractional(counts: Any) -> bool:
    """Say whether the first thousand cells hold anything but whole numbers."""
    if isinstance(counts, sparse.csr_array):
        values = counts.data[: counts.indptr[:1001][-1]]
    else:
        head = _as_matrix(counts[:1000])
        values = head.data if isinstance(head, sparse.csr_array) else head
    return bool(values.dtype.kind == "f" and np.any(values != np.rint(values)))


def name_genes(var: pd.DataFrame, gene_column: str | None = None) -> tuple[NDArray, pd.Index]:
    """Return the positions of the genes among the features of `var`, and their names.

    These are symbols unless a column or "id" is stated. The index stands in for any gap.
    """
    if gene_column is not None:
        gene_column = find_name(gene_column, ["id", *var], "column of genes named", "gene_column")
    usual = {None: _SYMBOLS, "id": _IDS}
    names = _column_of(var, usual[gene_column]) if gene_column in usual else var[gene_column]
    names = var.index if names is None else names
    columns = _gene_positions(var)
    return columns, pd.Index(np.where(pd.isna(names), var.index, names)[columns].tolist())


def _column_of(var: pd.DataFrame, names: tuple[str, ...]) -> pd.Series | None:
    columns = {str(name).lower(): name for name in var.columns[::-1]}
    return next((var[columns[name]] for name in names if name in columns), None)


def _gene_positions(var: pd.DataFrame) -> NDArray:
    """Find the genes among 10x Genomics' kinds of feature, and warn of the others.

    Antibody and guide counts share the matrix, and would distort the cells' totals.
    """
    if (kinds := _column_of(var, _KINDS)) is None:
        return np.arange(len(var))
    names = pd.Index(list(kinds)).astype(str)
    is_gene = names.str.fullmatch(_GENES, case=False)
    if not is_gene.any():
        is_gene = ~names.str.fullmatch(_OTHERS, case=False)
    if not is_gene.any():
        raise InputError(
            f"The features are of type {listing(names.unique())}, and none is a gene. Give the "
            "counts of gene expression."
        )
    if not is_gene.all():
        warn_of_loss(
            f"{np.sum(~is_gene):,} features of type {listing(names[~is_gene].unique())} "
            "are left out, since only gene expression is used."
        )
    return np.flatnonzero(is_gene)


def made_unique(names: pd.Index) -> pd.Index:
    """Number repeated names, as AnnData does. scikit-learn refuses repeats."""
    if names.is_unique:
        return names
    numbered = list(map(str, names))
    taken, turns = set(numbered), defaultdict[str, Iterator[int]](lambda: count(1))
    for place in np.flatnonzero(pd.Index(numbered).duplicated()):
        # A numbered name may be a gene's own, as SNORD116-1 is.
        options = (f"{numbered[place]}-{turn}" for turn in turns[numbered[place]])
        numbered[place] = next(name for name in options if name not in taken)
        taken.add(numbered[place])
    return pd.Index(numbered)


def dense(values: Matrix) -> NDArray:
    """Return a matrix as an array."""
    return values.toarray() if isinstance(values, sparse.csr_array) else values


def _as_matrix(values: Any) -> Matrix:
    # A backed AnnData keeps its matrix on the disk.
    values = values.to_memory() if hasattr(values, "to_memory") else values
    if sparse.issparse(values):
        return sparse.csr_array(values)
    array = np.asarray(values)
    # NumPy would make text of the numbers and gaps in a list that also has words.
    return np.array(values, dtype=object) if array.dtype.kind == "U" else array


def _from_anndata(data: Any, counts: bool) -> Table:
    if counts:
        values, var = find_counts(data)
        columns, genes = name_genes(var)
    elif data.X is None:
        raise InputError("The AnnData has no X. Set it first, as in adata.X = adata.layers[...].")
    else:
        values, columns = data.X, _gene_positions(data.var)
        genes = data.var_names[columns]
    values = _as_matrix(values)
    return _from_cells(data, values if len(genes) == values.shape[1] else values[:, columns], genes)


def _from_cells(cells: Any, values: Matrix, genes: pd.Index) -> Table:
    rows = row_names(cells)
    if rows is None:
        return Table(values, pd.RangeIndex(values.shape[0]), genes, False, True)
    return Table(values, rows, genes, True, True)


def _is_polars(X: object) -> bool:
    return type(X).__module__.startswith("polars")


def _from_polars(X: Any, names_first: bool) -> Table:
    # Column by column, since to_pandas needs pyarrow.
    frame = pd.DataFrame({column.name: column.to_numpy() for column in X})
    kinds = {name: type(dtype).__name__ for name, dtype in X.schema.items()}
    coded = [name for name, kind in kinds.items() if kind in ("Categorical", "Enum")]
    frame = frame.astype(dict.fromkeys(coded, "category")) if coded else frame
    named = names_first and next(iter(kinds.values()), None) == "String"
    frame = frame.set_index(X.columns[0]) if named else frame
    return Table(frame, frame.index, frame.columns, named, True)


def check_counts(counts: Matrix, table: Table, is_whole: bool = True) -> Matrix:
    """Refuse values of `table` that are missing or negative, and sum split entries.

    Only a table that `is_whole` shows whether they are logged.
    """
    if not table.is_oriented and has_genes_in_rows(table.rows, table.columns):
        raise InputError(
            f"The table seems to have genes in rows ({listing(table.rows[:2])}) and cells in "
            f"columns ({listing(table.columns[:2])}). If so, transpose it with .T. If its rows "
            "are cells, pass it through read_counts with `cells_in_rows=True`."
        )
    table.check_finite(counts, "cell", "gene", "Counts cannot be missing; use 0.")
    if isinstance(counts, sparse.csr_array) and not counts.has_canonical_format:
        counts = counts.copy()
        counts.sum_duplicates()
    values = counts.data if isinstance(counts, sparse.csr_array) else counts
    if values.size and values.min() < 0:
        raise InputError(
            "Negative values in data, first in cell "
            f"{listing(table.rows[(counts < 0).nonzero()[0][:1]])}: it is scaled or "
            f"corrected, but raw counts are needed. {WHERE_COUNTS_ARE}",
            "layer",
        )
    if is_whole and is_fractional(counts):
        refuse_logs(counts.shape[1], True, values.max())
    return counts


def refuse_logs(n_genes: int, are_fractional: bool, highest: float) -> None:
    """Stop at values that are fractional, and too small to be counts."""
    if n_genes >= 20 and are_fractional and 1 < highest < 20:
        raise InputError(
            f"The values look log-normalised (fractional, at most {highest:.3g}), but raw counts "
            f"are needed. {WHERE_COUNTS_ARE} If these are fractional counts, round them.",
            "layer",
        )


def has_genes_in_rows(rows: pd.Index, columns: pd.Index) -> bool:
    """Say whether the names show that the rows are genes and the columns cells."""
    return _cell_likeness(rows) < _cell_likeness(columns)


def _cell_likeness(names: pd.Index) -> int:
    """Return 1 for names of cells, -1 for names of genes, and 0 if they do not tell."""
    some = list(map(str, names[:: len(names) // 2000 + 1].tolist()))
    if sum(map(bool, map(_GENE.match, some))) >= 3:
        return -1
    are_barcodes = sum(map(bool, map(_CELL.search, some))) > len(some) / 2
    return int(are_barcodes or bool(_CELL_HEADING.fullmatch(str(names.name))))
