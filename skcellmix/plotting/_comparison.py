"""Plots of the differences between groups of samples."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._core._errors import InputError, listing
from .._core._tables import TableLike, as_table
from ..deconvolution.comparison._design import make_design
from ..deconvolution.comparison._expression import CANNOT_TELL
from ..deconvolution.comparison._regression import FOUND
from ..deconvolution.results._result import estimate_columns
from . import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_shares(
    fractions: TableLike,
    ax: Axes | None = None,
    *,
    groups: TableLike,
    categorical: Sequence[Hashable] = (),
) -> Axes:
    """Show each cell type's share by group: a dot for each sample, and a bar at the mean.

    Parameters
    ----------
    fractions : DataFrame of shape (n_samples, n_cell_types)
        Or a table of :func:`~skcellmix.deconvolve`.
    ax : Axes, optional
        Where to draw.
    groups : Series or array-like of shape (n_samples,)
        Each sample's group.
    categorical : list of names, default=()
        As in :func:`~skcellmix.compare_groups`.

    Returns
    -------
    Axes

    See Also
    --------
    skcellmix.compare_fractions : Tests these differences.

    Examples
    --------
    >>> from skcellmix.datasets import make_mixtures
    >>> fractions = make_mixtures(n_samples=10, random_state=0).fractions
    >>> ax = plot_shares(fractions, groups=["healthy", "ill"] * 5)
    """
    table = estimate_columns(as_table(fractions, names_first=True).frame())
    design = make_design(table, groups, categorical=categorical)
    names, places = design.groups.cat.categories, np.arange(table.shape[1])
    ax = _style.axes(ax, 6 + _style.room([*table, *names]), shares_height(len(places), len(names)))
    step, handles = 0.8 / len(names), []
    for code, color in enumerate(_style.colors(len(names))):
        shares = 100 * table.iloc[design.rows[design.groups.cat.codes == code]]
        middle = places + step * (code + 0.5) - 0.4
        rows = middle + step * np.linspace(-0.25, 0.25, len(shares))[:, None]
        handles.append(ax.scatter(shares, rows, 14, color=color, alpha=0.6, linewidths=0))
        ax.vlines(shares.mean(), middle - step / 2, middle + step / 2, color="black")
    ax.hlines(places[1:] - 0.5, 0, 1, color="0.9", transform=ax.get_yaxis_transform())
    ax.set_yticks(places, _style.labels(table))
    ax.set(xlabel="Share (%)", xlim=(0, None), ylim=(len(places) - 0.5, -0.5))
    _style.side_legend(ax, handles, names)
    return ax


def shares_height(n_types: int, n_groups: int) -> float:
    """Return the inches that `plot_shares` needs."""
    return min(1 + 0.2 * n_types * n_groups, 14)


def plot_gene_changes(genes: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw each gene's change against its p-value, and colour those found by cell type.

    Parameters
    ----------
    genes : DataFrame
        From :func:`~skcellmix.compare_expression`: the rows of one group.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    See Also
    --------
    plot_shares : The differences in composition.

    Examples
    --------
    >>> from skcellmix import compare_expression
    >>> from skcellmix.datasets import make_mixtures
    >>> data = make_mixtures(random_state=0)
    >>> genes = compare_expression(data.signature, data.mixtures, data.fractions, [0, 1] * 10)
    >>> ax = plot_gene_changes(genes)
    """
    if len(groups := genes["group"].unique()) != 1:
        raise InputError(f"The table compares {listing(groups)}. Give the rows of one group.")
    ax = _style.axes(ax, 7, 4)
    x, y = genes["effect"].to_numpy(), -np.log10(genes["p_value"].to_numpy().clip(1e-300))
    types = genes["cell_type"].where(genes["q_value"] < FOUND)
    counts = types.value_counts()
    ax.scatter(x[types.isna()], y[types.isna()], 5, color="0.85", linewidths=0, rasterized=True)
    palette = dict(zip(counts.index, _style.colors(len(counts)), strict=True))
    handles = [
        ax.scatter(x[types == name], y[types == name], 14, color=color, linewidths=0)
        for name, color in (palette | {CANNOT_TELL: "0.25"}).items()
        if name in palette
    ]
    if handles:
        _style.side_legend(ax, handles, [f"{name} ({n:,})" for name, n in counts.items()])
    group, baseline = _style.labels(genes[["group", "baseline"]].iloc[0])
    ax.set_xlabel(f"Change net of composition, {group} against {baseline} (log2)")
    ax.set_ylabel("\N{MINUS SIGN}log10 p")
    return ax
