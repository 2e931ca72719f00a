"""Find the clusters that express markers of cells that should not be there."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from ..._core._counts import COUNT_OPTIONS
from ..._core._errors import InputError
from ..._core._parameters import check_number
from ..._core._sums import sum_by_group
from ..._core._tables import TableLike, as_table, dense
from ._markers import cluster_codes, name_markers


def find_contaminants(
    counts: TableLike,
    labels: ArrayLike,
    markers: str | Sequence[Hashable],
    min_detection: float = 1 / 3,
    *,
    genes: ArrayLike | None = None,
) -> pd.DataFrame:
    """Flag each cluster in which a contaminant's marker gene is widely detected.

    Parameters
    ----------
    counts : sparse matrix, array, DataFrame, Counts or AnnData of shape (n_cells, n_genes)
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
    table = as_table(counts, names_first=True).with_columns(genes)
    matrix = check_array(table.matrix(), **COUNT_OPTIONS)
    codes, clusters = cluster_codes(labels, table)
    names = name_markers(markers, table.columns)
    wanted = table.columns.isin(names)
    values = dense(matrix[:, wanted])
    detected = []
    for name in names:
        # A symbol that stands for several genes is detected where any of them is.
        own = values[:, table.columns[wanted] == name]
        if not (own >= 0).all():
            raise InputError(
                f"Marker {name!r} has missing or negative values, as scaled data and "
                "residuals do. Detection is read from raw counts; give those."
            )
        detected.append(own.max(axis=1))
    groups = sum_by_group(np.column_stack(detected), codes)
    rates = pd.DataFrame(groups.detected / groups.sizes[:, None], clusters, names)
    flags = (rates > min_detection).any(axis=1)
    rates.insert(0, "size", groups.sizes)
    return rates.assign(contaminant=flags)
