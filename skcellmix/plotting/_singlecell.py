"""Plots of diffusion maps and clusters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._core._alignment import align_labels
from .._core._tables import as_table
from . import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_spectrum(embedding: Any, ax: Axes | None = None) -> Axes:
    """Plot a fitted ``DiffusionMapEmbedding``'s eigenvalues, with its cut-off."""
    check_is_fitted(embedding)
    ax = _style.axes(ax)
    values, kept = embedding.eigenvalues_, embedding.n_components_
    ranks, cutoff = np.arange(1, len(values) + 1), embedding.eigenvalue_cutoff
    ax.plot(ranks[:kept], values[:kept], "o", color=_style.STRONG, label=f"{kept} kept")
    ax.plot(ranks[kept:], values[kept:], ".", color=_style.FAINT)
    ax.axhline(
        cutoff * values.sum(), color="0.3", linestyle="--", label=f"{100 * cutoff:g}% of the sum"
    )
    ax.set(xlabel="Coordinate", ylabel="Eigenvalue")
    ax.legend(frameon=False)
    return ax


def plot_embedding(
    coordinates: ArrayLike,
    labels: ArrayLike,
    components: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Scatter the cells in two coordinates, counted from 0, coloured by cluster."""
    points = np.asarray(coordinates)[:, list(components)]
    names, codes = np.unique(
        align_labels(labels, as_table(coordinates), "labels"), return_inverse=True
    )
    ax = _style.axes(ax, 6 + _style.room(names), max(4.5, 0.2 * min(len(names), 25)))
    size = float(np.clip(15_000 / len(points), 0.5, 20))
    # Small clusters go on top, where large ones cannot hide them.
    depth = 1 - np.bincount(codes) / len(codes)
    clouds = [
        ax.scatter(
            points[codes == i, 0],
            points[codes == i, 1],
            s=size,
            color=color,
            linewidths=0,
            zorder=depth[i],
            rasterized=True,
        )
        for i, color in enumerate(_style.colors(len(names)))
    ]
    ax.set(xlabel=f"DMC{components[0] + 1}", ylabel=f"DMC{components[1] + 1}")
    _style.side_legend(ax, clouds, names, markerscale=np.sqrt(40 / size))
    return ax


def plot_marker_detection(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the table of ``find_contaminants``, with the flagged clusters in red."""
    rates = table.drop(columns=["size", "contaminant"])
    names = [
        f"{name} (n = {size:,})"
        for name, size in zip(_style.labels(table.index), table["size"], strict=True)
    ]
    ax = _style.axes(
        ax,
        2.5 + 0.5 * rates.shape[1] + _style.room(table.index) + 1,
        1.5 + 0.25 * len(rates) + _style.room(rates.columns),
    )
    image = ax.imshow(rates, aspect="auto", cmap="Blues", vmin=0, vmax=1)
    ax.set_xticks(range(rates.shape[1]), _style.labels(rates.columns), rotation=90)
    ax.set_yticks(range(len(names)), names)
    for label, flagged in zip(ax.get_yticklabels(), table["contaminant"], strict=True):
        if flagged:
            label.set(color="tab:red", weight="bold")
    ax.set_ylabel("Cluster")
    ax.figure.colorbar(image, ax=ax, label="Share of cells detected")
    return ax
