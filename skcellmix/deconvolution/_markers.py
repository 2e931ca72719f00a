"""Average cells by type and pick marker genes, on arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats

from .._core._blocks import row_blocks, take_rows
from .._core._tasks import progress

BLOCK_ROWS = 2048
# Added to both sides of a fold change, in counts per million, so that a gene seen
# in a handful of cells does not outrank a well-measured one.
PSEUDOCOUNT = 10.0
FEWEST_MARKERS, MOST_MARKERS = 50, 100


class Profiles(NamedTuple):
    """Expression per million, as cell types × genes, and the cells behind it."""

    mean: NDArray
    squared_error: NDArray
    n_cells: NDArray


def type_profiles(counts: Any, totals: NDArray, codes: NDArray) -> Profiles:
    """Scale each cell to a million, and average by type. Code -1 skips a cell."""
    cells = np.flatnonzero(codes >= 0)
    n_cells = np.bincount(codes[cells])
    members = sparse.csc_array(
        (1e6 / totals[cells], (codes[cells], cells)), shape=(len(n_cells), len(codes))
    )
    sums, squares = np.zeros((2, len(n_cells), counts.shape[1]))
    for block in progress(row_blocks(len(codes), BLOCK_ROWS), "Profiles"):
        values = sparse.csr_array(take_rows(counts, block), dtype=np.float64)
        weights = members[:, block].tocsr()
        sums += (weights @ values).toarray()
        squares += (weights.power(2) @ values.power(2)).toarray()
    n = n_cells[:, None]
    mean = sums / n
    variance = np.maximum(squares - n * mean**2, 0) / np.maximum(n - 1, 1)
    return Profiles(mean, variance / n, n_cells)


def pick_markers(profiles: Profiles, n_markers: int | None) -> list[NDArray]:
    """Return each type's markers, by falling fold change over the next type.

    With `n_markers` None, a type takes the genes that are significantly higher in it
    than in the other types, up to MOST_MARKERS, and a type that has fewer than
    FEWEST_MARKERS of those makes up the number from its other genes.
    """
    mean, squared_error, n_cells = profiles
    n_others = len(mean) - 1
    owner = mean.argmax(axis=0)
    second, top = np.sort(mean, axis=0)[-2:]
    fold_change = (top + PSEUDOCOUNT) / (second + PSEUDOCOUNT)

    own_error = squared_error[owner, np.arange(len(owner))]
    error = own_error + (squared_error.sum(axis=0) - own_error) / n_others**2
    critical = stats.t.isf(0.05, np.maximum(n_cells - 1, 1))[owner]
    excess = top - (mean.sum(axis=0) - top) / n_others
    significant = excess > critical * np.sqrt(error)

    ranked = np.argsort(-fold_change, kind="stable")
    ranked = ranked[fold_change[ranked] > 1]
    markers = []
    for cell_type in range(len(mean)):
        genes = ranked[owner[ranked] == cell_type]
        if n_markers is not None:
            markers.append(genes[:n_markers])
            continue
        sure = significant[genes]
        shortfall = FEWEST_MARKERS - sure.sum()
        markers.append(genes[sure | (np.cumsum(~sure) <= shortfall)][:MOST_MARKERS])
    return markers
