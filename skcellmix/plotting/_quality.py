"""The plot of which barcodes were left out."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._core._tables import TableLike, as_table
from . import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DRAWN = 20_000
_COLORS = {"kept": _style.STRONG, "empty droplet": _style.FAINT, "dying cell": "tab:red"}


def plot_checks(checks: TableLike, ax: Axes | None = None) -> Axes:
    """Scatter the barcodes by their counts and mitochondrial share, coloured by their fate.

    Where no mitochondrial gene is known, the number of genes stands in for that share.

    Parameters
    ----------
    checks : DataFrame
        From :func:`~skcellmix.check_cells`, or the ``cells`` of a study. Up to 20,000 barcodes
        of each fate are drawn.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from skcellmix import check_cells
    >>> from skcellmix.datasets import make_counts
    >>> plot_checks(check_cells(make_counts(100, 300, random_state=0).counts)).get_xscale()
    'log'
    """
    cells, ax = as_table(checks).frame(), _style.axes(ax, 7)
    has_share = cells["mitochondrial"].notna().any()
    heights = 100 * cells["mitochondrial"] if has_share else cells["genes"]
    handles, names = [], []
    for fate, color in _COLORS.items():
        rows = np.flatnonzero(cells["reason"].isna() if fate == "kept" else cells["reason"] == fate)
        drawn = rows[:: len(rows) // MOST_DRAWN + 1]
        points = cells["total"].iloc[drawn], heights.iloc[drawn]
        handles.append(ax.scatter(*points, s=4, color=color, linewidths=0, rasterized=True))
        names.append(f"{fate} ({len(rows):,})")
    ax.set(xscale="log", xlabel="Counts", ylabel="Mitochondrial, %" if has_share else "Genes")
    _style.side_legend(ax, handles, names, markerscale=3)
    return ax
