"""Find the clusters that express markers of cells that should not be there."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from .._core._alignment import align_labels
from .._core._errors import InputError
from .._core._parameters import check_number, find_name
from .._core._tables import as_table
from ._distances import dense


def find_contaminants(
    counts: Any,
    labels: ArrayLike,
    markers: str | Sequence[Any],
    min_detection: float = 1 / 3,
    *,
    genes: ArrayLike | None = None,
) -> pd.DataFrame:
    """Flag each cluster in which a contaminant's marker gene is widely detected.

    Parameters
    ----------
    counts : sparse matrix, array, DataFrame or AnnData of shape (n_cells, n_genes)
        Raw counts, or any values in which zero means not detected.
    labels : array-like of shape (n_cells,)
        Each cell's cluster.
    markers : str or sequence
        Marker genes by name, or by position where the genes have no names.
    min_detection : float, default=1/3
        A cluster is a contaminant if any marker is detected in over this share of it.
    genes : array-like of shape (n_genes,), optional
        Gene names, where `counts` has none.

    Returns
    -------
    DataFrame
        By cluster: its ``size``, each marker's detection rate, and ``contaminant``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skcellmix import find_contaminants
    >>> counts = pd.DataFrame({"HBB": [0, 0, 0, 1, 9, 4], "CD3E": [2, 1, 3, 1, 0, 0]})
    >>> find_contaminants(counts, [0, 0, 0, 0, 1, 1], ["HBB"]).to_dict("list")
    {'size': [4, 2], 'HBB': [0.25, 1.0], 'contaminant': [False, True]}
    """
    check_number("min_detection", min_detection, 0, 1)
    cells = as_table(counts, names_first=True).with_columns(genes)
    matrix, names = check_array(cells.matrix(), accept_sparse="csr"), cells.columns
    clusters = pd.Index(align_labels(labels, cells, "labels"))
    detected = {}
    for gene in find_markers(markers, names):
        values = dense(matrix[:, np.flatnonzero(names == gene)])
        if values.min() < 0:
            raise InputError(
                f"Marker {gene!r} has negative values, so the data is scaled or "
                "residuals. Detection is read from raw counts; give those."
            )
        detected[gene] = values.any(axis=1)
    groups = pd.DataFrame(detected).groupby(clusters.rename("cluster"))
    table = groups.mean()
    flags = (table > min_detection).any(axis=1)
    table.insert(0, "size", groups.size())
    return table.assign(contaminant=flags)


def find_markers(markers: str | Sequence[Any], names: pd.Index) -> list[Any]:
    """Return the markers as `names` spells them."""
    wanted = [markers] if isinstance(markers, str) else list(markers)
    if not wanted:
        raise InputError("markers is empty. Name at least one gene.")
    if isinstance(names, pd.RangeIndex) and isinstance(wanted[0], str):
        raise InputError(
            f"Marker {wanted[0]!r} is a name, but the counts have no gene names. Pass "
            "them as genes=."
        )
    return [find_name(marker, names, "marker gene") for marker in wanted]
