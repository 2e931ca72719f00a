"""Plots of fractions and signatures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._core._errors import InputError, listing
from . import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 60


def plot_fractions(fractions: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Stack each sample's fractions, given samples × types or a ``deconvolve`` table."""
    table = _cell_types(fractions)
    n_samples, n_types = table.shape
    named = n_samples <= MOST_NAMED
    width = np.clip(0.2 * n_samples, 4, 11) + 1.5 + _style.room(table.columns)
    ax = _style.axes(ax, width, max(3.5, 0.2 * n_types) + named * _style.room(table.index))
    tops, edges = table.fillna(0).cumsum(axis=1).to_numpy().T, np.arange(n_samples + 1)
    layers = [
        ax.stairs(top, edges, baseline=bottom, fill=True, color=color)
        for top, bottom, color in zip(tops, [0, *tops[:-1]], _style.colors(n_types), strict=True)
    ]
    if named:
        ax.vlines(edges, 0, tops.max(), color="white", linewidth=2)
        ax.set_xticks(edges[:-1] + 0.5, _style.labels(table.index), rotation=90)
    ax.set(xlim=(0, n_samples), ylim=(0, tops.max()), xlabel=None if named else "Sample")
    ax.set_ylabel("Fraction" if np.isclose(tops.max(), 1) else "Absolute score")
    _style.side_legend(ax, layers[::-1], table.columns[::-1])
    return ax


def plot_agreement(estimated: pd.DataFrame, truth: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot estimated against true fractions, matching samples and types by name."""
    table, truth = _cell_types(estimated).align(pd.DataFrame(truth), join="inner")
    if table.empty:
        raise InputError(
            "The estimates and the truth share no sample or no cell type. Give both as "
            f"samples × types with the same names, such as {listing(estimated.index, 2)}."
        )
    height = max(4.0, 0.21 * table.shape[1])
    ax = _style.axes(ax, height + 1 + _style.room(table.columns), height)
    points = [
        ax.scatter(truth[name], table[name], s=20, color=color, linewidths=0)
        for name, color in zip(table.columns, _style.colors(table.shape[1]), strict=True)
    ]
    ours, theirs = (pd.Series(t.to_numpy().ravel()) for t in (table, truth))
    rmse = np.sqrt(((ours - theirs) ** 2).mean())
    limits = np.array([-0.02, 1.05]) * max(ours.max(), theirs.max())
    ax.axline((0, 0), slope=1, color=_style.FAINT, zorder=0)
    ax.set(xlabel="True fraction", ylabel="Estimated fraction", xlim=limits, ylim=limits)
    ax.set_title(f"r = {ours.corr(theirs):.2f}, RMSE = {rmse:.3f}")
    _style.side_legend(ax, points, table.columns)
    return ax


def plot_signature(signature: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a heat map of genes × types, each gene as a share of its highest value."""
    signature = pd.DataFrame(signature)
    values = signature.to_numpy(dtype=float)
    shares = values / np.maximum(values.max(axis=1, keepdims=True), 1e-300)
    order = np.lexsort([shares.sum(axis=1), shares.argmax(axis=1)])
    ax = _style.axes(ax, 7 + _style.room(signature.columns), 1.5 + 0.22 * values.shape[1])
    image = ax.imshow(shares[order].T, aspect="auto", cmap="Blues", vmin=0, interpolation="nearest")
    ax.set_yticks(range(values.shape[1]), _style.labels(signature.columns))
    if len(order) <= MOST_NAMED:
        ax.set_xticks(
            range(len(order)), _style.labels(signature.index[order]), rotation=90, size="x-small"
        )
    ax.set_xlabel("Marker genes")
    ax.figure.colorbar(image, ax=ax, label="Share of the highest")
    return ax


def _cell_types(fractions: pd.DataFrame) -> pd.DataFrame:
    """Drop the statistics that follow the cell types in a result table."""
    table = pd.DataFrame(fractions)
    return table.iloc[:, : table.columns.get_loc("P-value")] if "P-value" in table else table
