"""Plots of diffusion maps and clusters."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.manifold import TSNE
from sklearn.utils.validation import check_array, check_is_fitted

from .._core._errors import InputError
from .._core._parameters import check_flags, check_number, import_extra
from .._core._tables import TableLike, as_table, dense
from ..singlecell.annotation._markers import (
    cluster_codes,
    cluster_profiles,
    name_markers,
    rank_markers,
)
from . import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..singlecell.embedding._embedding import DiffusionMapEmbedding

# A t-SNE draws about this many cells, and of each cluster at least the second number.
TSNE_CELLS, TSNE_LEAST = 4000, 40


def plot_spectrum(embedding: DiffusionMapEmbedding, ax: Axes | None = None) -> Axes:
    """Plot a diffusion map's eigenvalues, with its cut-off if it has one.

    Parameters
    ----------
    embedding : DiffusionMapEmbedding
        Fitted.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    check_is_fitted(embedding)
    ax = _style.axes(ax)
    values, kept = embedding.eigenvalues_, embedding.n_components_
    ranks, cutoff = np.arange(1, len(values) + 1), embedding.eigenvalue_cutoff
    ax.plot(ranks[:kept], values[:kept], "o", color=_style.STRONG, label=f"{kept} kept")
    ax.plot(ranks[kept:], values[kept:], ".", color=_style.FAINT)
    if cutoff:
        label = f"{100 * cutoff:g}% of the sum"
        ax.axhline(cutoff * values.sum(), color="0.3", linestyle="--", label=label)
    ax.set(xlabel="Coordinate", ylabel="Eigenvalue")
    ax.legend()
    return ax


def plot_embedding(
    coordinates: TableLike,
    labels: ArrayLike,
    components: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
    *,
    tsne: bool = False,
    names: Mapping[Hashable, str] | None = None,
) -> Axes:
    """Scatter the cells, coloured by cluster.

    Parameters
    ----------
    coordinates : array or DataFrame of shape (n_cells, n_coordinates)
        Such as a diffusion map's ``embedding_``.
    labels : array-like of shape (n_cells,)
        Each cell's cluster.
    components : pair of int, default=(0, 1)
        The two coordinates to show, counted from 0.
    ax : Axes, optional
        Where to draw.
    tsne : bool, default=False
        Show a t-SNE of all coordinates instead, with each cluster's name on it. Beyond 4,000
        cells it shows a sample of every cluster, and says so.
    names : mapping, optional
        What to call the clusters, as in ``{0: "T cells"}``.

    Returns
    -------
    Axes
    """
    check_flags(tsne=tsne)
    table = as_table(coordinates, names_first=True)
    points = check_array(dense(table.matrix()))
    codes, clusters = cluster_codes(labels, table)
    titles = _titles(clusters, names)
    ax = _style.axes(ax, 6 + _style.room(titles), max(4.5, 0.2 * min(len(titles), 25)))
    if tsne:
        points, codes = _draw_tsne(ax, points, codes, titles)
    else:
        for component in components:
            check_number("components", component, -points.shape[1], points.shape[1] - 1)
        points = points[:, list(components)]
        ax.set(xlabel=f"DMC{components[0] + 1}", ylabel=f"DMC{components[1] + 1}")
    size = float(np.clip(15_000 / len(points), 0.5, 20))
    # Small clusters go on top, where large ones cannot hide them.
    depth = 1 - np.bincount(codes) / len(codes)
    x, y = points.T
    clouds = [
        ax.scatter(
            x[codes == i], y[codes == i], size, color=color, lw=0, zorder=depth[i], rasterized=True
        )
        for i, color in enumerate(_style.colors(len(titles)))
    ]
    _style.side_legend(ax, clouds, titles, markerscale=np.sqrt(40 / size))
    return ax


def plot_markers(
    counts: TableLike,
    labels: ArrayLike,
    markers: int | Sequence[Hashable] = 3,
    ax: Axes | None = None,
    *,
    genes: ArrayLike | None = None,
    names: Mapping[Hashable, str] | None = None,
) -> Axes:
    """Draw a dot plot of marker genes in every cluster.

    A dot's area is the share of the cluster's cells with a count, and its colour is the mean
    count, as a share of the gene's highest in any cluster.

    Parameters
    ----------
    counts, labels, genes
        As for :func:`~skcellmix.find_markers`.
    markers : int or sequence, default=3
        The genes to show, or how many of each cluster's best markers.
    ax : Axes, optional
        Where to draw.
    names : mapping, optional
        What to call the clusters, as in ``{0: "T cells"}``.

    Returns
    -------
    Axes
    """
    profiles = cluster_profiles(counts, labels, genes)
    if isinstance(markers, int | np.integer):
        check_number("markers", markers, 1)
        markers = list(rank_markers(profiles, markers)["gene"])
        if not markers:
            raise InputError("No cluster has a marker. Name the genes to show.", "markers")
    shown, groups = name_markers(markers, profiles.genes), profiles.sums
    # Of genes that share a symbol, the one with most counts is shown.
    totals = groups.sums.sum(axis=0)
    columns = [np.where(profiles.genes == gene, totals, -1).argmax() for gene in shown]
    mean, rates = groups.mean[:, columns], groups.detected[:, columns] / groups.sizes[:, None]
    titles = _titles(profiles.clusters, names)
    ax = _style.axes(
        ax,
        3 + 0.22 * len(shown) + _style.room(titles),
        max(0.8 + 0.26 * len(titles), 2.4) + _style.room(shown),
    )
    y, x = np.indices(mean.shape)
    shade = mean / np.maximum(mean.max(axis=0), 1e-12)
    dots = ax.scatter(x, y, 130 * rates, shade, cmap="Reds", vmin=0, vmax=1, ec="0.5", lw=0.4)
    ax.set_xticks(range(len(shown)), _style.labels(shown), rotation=90)
    ax.set_yticks(range(len(titles)), _style.labels(titles))
    ax.set(xlim=(-0.7, len(shown) - 0.3), ylim=(len(titles) - 0.3, -0.7), ylabel="Cluster")
    shares = 0.1, 0.5, 1.0
    line = import_extra("matplotlib.lines").Line2D
    keys = [line([], [], ls="", marker="o", color="0.5", ms=np.sqrt(130 * s)) for s in shares]
    _style.side_legend(ax, keys, [f"{share:.0%}" for share in shares], title="Detected in")
    ax.figure.colorbar(dots, ax=ax, label="Mean, relative to the highest", pad=0.02)
    return ax


def plot_marker_detection(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw each marker's detection rate in each cluster, with contaminants named in red.

    Parameters
    ----------
    table : DataFrame
        From :func:`~skcellmix.find_contaminants`.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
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


def _titles(clusters: pd.Index, names: Mapping[Hashable, str] | None) -> list[Hashable]:
    return [cluster if names is None else names.get(cluster, cluster) for cluster in clusters]


def _draw_tsne(
    ax: Axes, points: NDArray, codes: NDArray, titles: list[Hashable]
) -> tuple[NDArray, NDArray]:
    """Label the axes and the clusters, and return the places and codes of the cells shown."""
    order = np.random.default_rng(0).permutation(len(codes))
    ranks = pd.Series(codes[order]).groupby(codes[order]).cumcount().to_numpy()
    shown = np.sort(order[(np.arange(len(order)) < TSNE_CELLS) | (ranks < TSNE_LEAST)])
    model = TSNE(perplexity=min(30, (len(shown) - 1) / 3), max_iter=500, angle=0.7, random_state=0)
    places = model.fit_transform(points[shown])
    halo = [import_extra("matplotlib.patheffects").withStroke(linewidth=3, foreground="white")]
    for code, title in enumerate(_style.labels(titles)):
        middle = np.median(places[codes[shown] == code], axis=0)
        # Just above the middle, so that a small cluster is not hidden by its name.
        ax.annotate(
            title, tuple(middle), (0, 6), textcoords="offset points", ha="center", path_effects=halo
        )
    sample = f" ({len(shown):,} of {len(codes):,} cells)" if len(shown) < len(codes) else ""
    ax.set(xlabel=f"t-SNE 1{sample}", ylabel="t-SNE 2", xticks=[], yticks=[])
    return places, codes[shown]
