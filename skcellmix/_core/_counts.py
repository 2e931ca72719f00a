"""Check that a table of cells × genes holds raw counts. It may be sparse and very large."""

import re

import pandas as pd
from scipy import sparse

from ._errors import InputError, listing
from ._tables import Matrix, Table, is_fractional

WHERE_COUNTS_ARE = (
    "An AnnData's counts are sought in .layers['counts'], X and .raw.X. If it keeps them in "
    "another layer, read it with `layer=NAME`."
)
# What check_array or validate is told of counts, before check_counts.
COUNT_OPTIONS = {"accept_sparse": "csr", "ensure_all_finite": False}

_CELL = re.compile(r"[ACGT]{12}|(?i:^cell[ _.-]?\d)")
# Any tissue has some of these.
_GENE = re.compile(r"(?i)ENS[A-Z]*G\d|gene[ _.-]?\d|MT-|(?:ACTB|GAPDH|B2M|MALAT1|RP[LS]\d+A?)$")
_CELL_HEADING = re.compile(r"(?i)cell[ _.]?(?:index|id|barcode)|barcodes?")


def check_counts(counts: Matrix, table: Table) -> Matrix:
    """Refuse values of `table` that are missing, negative or logged. Sum split entries."""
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
    if counts.shape[1] >= 20 and is_fractional(counts) and 1 < values.max() < 20:
        raise InputError(
            f"The values look log-normalised (fractional, at most {values.max():.3g}), "
            f"but raw counts are needed. {WHERE_COUNTS_ARE} If these are "
            "fractional counts, round them.",
            "layer",
        )
    return counts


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
