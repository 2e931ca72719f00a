"""Plots of barcodes, diffusion maps and clusters."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import check_array, check_is_fitted

from .._core._alignment import align_labels
from .._core._blocks import row_totals
from .._core._errors import InputError, listing
from .._core._parameters import check_flags, check_number, find_name, import_extra
from .._core._tables import TableLike, as_table, dense, row_names
from ..singlecell import DiffusionMapEmbedding
from ..singlecell._input import cluster_codes, raw_counts
from ..singlecell._sampling import sample_widely
from ..singlecell.annotation._markers import Profiles, rank_markers, sum_scaled
from . import _style
from ._style import Axes

# Beyond this many clusters, colours repeat.
MAX_COLORS = 40
# Cells in the t-SNE, of which a small distant group gets the second number.
TSNE_CELLS, TSNE_LEAST = 1500, 7
N_NEIGHBORS = 5
MOST_DRAWN = 20_000
# Where a name may go, in points from its cluster's middle: just above it, or else on a spiral.
_STEPS = np.arange(200)
_OFFSETS = (6 + _STEPS[:, None] / 2) * np.c_[np.sin(2.4 * _STEPS), np.cos(2.4 * _STEPS)]
_COLORS = {"kept": _style.STRONG, "empty droplet": _style.FAINT, "dying cell": "tab:red"}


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

    See Also
    --------
    plot_embedding : The cells in the map.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skcellmix import DiffusionMapEmbedding
    >>> plot_spectrum(DiffusionMapEmbedding().fit(make_blobs(random_state=0)[0])).get_ylabel()
    'Eigenvalue'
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
    gene: Hashable | None = None,
    continuous: bool | None = None,
) -> Axes:
    """Scatter the cells, coloured by cluster, by a gene or by any number.

    Parameters
    ----------
    coordinates : array or DataFrame of shape (n_cells, n_coordinates)
        Such as a diffusion map's ``embedding_``.
    labels : array-like of shape (n_cells,)
        Each cell's cluster, or a number such as its pseudotime. Cells without a number are
        grey. With `gene`, the raw counts of all genes.
    components : pair of int, default=(0, 1)
        The two coordinates to show, counted from 0.
    ax : Axes, optional
        Where to draw.
    tsne : bool, default=False
        Show a t-SNE of all coordinates instead, with each cluster's name on it. Two
        coordinates are taken to be such a picture already.
    names : mapping, optional
        What to call the clusters, as in ``{0: "T cells"}``.
    gene : str, optional
        Colour by this gene's counts, with every cell scaled to the median depth.
    continuous : bool, optional
        Whether `labels` are numbers for a colour bar. By default they are if they are floats or
        have over 40 values, unless they count 0, 1, 2... as clusters do.

    Returns
    -------
    Axes

    See Also
    --------
    plot_markers : Many genes at once, by cluster.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(random_state=0)
    >>> len(plot_embedding(X, y).get_legend().texts)
    3
    >>> plot_embedding(X, X[:, 0]).get_legend() is None
    True
    """
    check_flags(tsne=tsne, continuous=continuous or False)
    table = as_table(coordinates, names_first=True)
    points = check_array(dense(table.matrix()))
    labels = labels if gene is None else _expression(labels, gene)
    values = pd.Series(align_labels(labels, table, "labels", complete=False)).infer_objects()
    is_category = str(getattr(labels, "dtype", "")) == "category"
    if continuous is None:
        continuous = gene is not None or (not is_category and _is_measurement(values))
    if tsne:
        points = flatten(points)
        frame = {"xlabel": "t-SNE 1", "ylabel": "t-SNE 2", "xticks": [], "yticks": []}
    else:
        for component in components:
            check_number("components", component, -points.shape[1], points.shape[1] - 1)
        points = points[:, list(components)]
        frame = {"xlabel": f"DMC{components[0] + 1}", "ylabel": f"DMC{components[1] + 1}"}
    size = float(np.clip(15_000 / len(points), 0.5, 20))
    if continuous:
        ax = _draw_numbers(ax, points, size, values.rename(getattr(labels, "name", None)))
        ax.set(**frame)
        return ax
    codes, clusters = cluster_codes(values.to_numpy(), table)
    ax = _draw_clusters(ax, points, size, codes, titles := _titles(clusters, names))
    ax.set(**frame)
    if tsne:
        _write_names(ax, points, codes, titles)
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

    Examples
    --------
    >>> from skcellmix.datasets import make_counts
    >>> cells = make_counts(200, 500, random_state=0)
    >>> len(plot_markers(cells.counts, cells.labels, 2, genes=cells.genes).get_xticks())
    8
    """
    table, matrix = raw_counts(counts, genes)
    codes, clusters = cluster_codes(labels, table)
    profiles = Profiles(clusters, table.columns, sum_scaled(matrix, codes, len(clusters)))
    if isinstance(markers, int | np.integer):
        check_number("markers", markers, 1)
        markers = list(rank_markers(profiles, markers)["gene"])
        if not markers:
            text = "No cluster has a marker. Name the genes to show with `markers=GENES`."
            raise InputError(text, "markers")
    columns, groups = profiles.columns(markers), profiles.sums
    shown = columns.index
    mean, rates = groups.mean[:, columns], groups.detected[:, columns] / groups.sizes[:, None]
    titles = _titles(profiles.clusters, names)
    width, height = 3 + 0.22 * len(shown), max(0.8 + 0.26 * len(titles), 2.4)
    ax = _style.axes(ax, width + _style.room(titles), height + _style.room(shown))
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

    See Also
    --------
    plot_markers : Detection and expression together.

    Examples
    --------
    >>> from skcellmix import find_contaminants
    >>> table = find_contaminants([[0], [0], [4], [9]], ["T", "T", "red", "red"], [0])
    >>> [label.get_text() for label in plot_marker_detection(table).get_yticklabels()]
    ['T (n = 2)', 'red (n = 2)']
    """
    rates = table.drop(columns=["size", "contaminant"])
    names = _style.labels(f"{name} (n = {size:,})" for name, size in table["size"].items())
    width, height = 3.5 + 0.5 * rates.shape[1], 1.5 + 0.25 * len(rates)
    ax = _style.axes(ax, width + _style.room(table.index), height + _style.room(rates.columns))
    image = ax.imshow(rates, aspect="auto", cmap="Blues", vmin=0, vmax=1)
    ax.set_xticks(range(rates.shape[1]), _style.labels(rates.columns), rotation=90)
    ax.set_yticks(range(len(names)), names)
    for label, flagged in zip(ax.get_yticklabels(), table["contaminant"], strict=True):
        if flagged:
            label.set(color="tab:red", weight="bold")
    ax.set_ylabel("Cluster")
    ax.figure.colorbar(image, ax=ax, label="Share of cells detected")
    return ax


def flatten(points: NDArray) -> NDArray:
    """Return two coordinates for every cell: a t-SNE of some, with the others set among them."""
    if points.shape[1] <= 2:
        return np.pad(points, [(0, 0), (0, 2 - points.shape[1])])
    rows = sample_widely(points, TSNE_CELLS, TSNE_LEAST, np.random.RandomState(0))
    model = TSNE(perplexity=min(30, (len(rows) - 1) / 3), max_iter=500, angle=0.8, random_state=0)
    places = model.fit(points[rows]).embedding_
    if len(rows) == len(points):
        return places
    search = NearestNeighbors(n_neighbors=N_NEIGHBORS).fit(points[rows])
    distances, nearest = search.kneighbors(points)
    around = places[nearest]
    # Neighbours that the picture has put elsewhere would pull a cell into the void between.
    apart = np.linalg.norm(around - np.median(around, axis=1, keepdims=True), axis=2)
    weights = (apart <= 2 * np.median(apart, axis=1, keepdims=True)) / (distances**2 + 1e-30)
    return np.einsum("ij,ijk->ik", weights / weights.sum(axis=1, keepdims=True), around)


def _titles(clusters: pd.Index, names: Mapping[Hashable, str] | None) -> list[Hashable]:
    return [cluster if names is None else names.get(cluster, cluster) for cluster in clusters]


def _expression(counts: TableLike, gene: Hashable) -> pd.Series:
    """Return a gene's counts in cells of the median depth, on a log scale."""
    table, matrix = raw_counts(counts)
    gene, totals = find_name(gene, table.columns, "gene", "gene"), row_totals(matrix)
    scaled = matrix @ (table.columns == gene) * np.median(totals) / np.maximum(totals, 1)
    return pd.Series(np.log1p(scaled), row_names(table), name=f"{gene}, log(1 + count)")


def _is_measurement(values: pd.Series) -> bool:
    if values.dtype.kind not in "iuf":
        return False
    sizes = values.value_counts().sort_index()
    are_numbered = (np.diff(sizes.index) == 1).all() and sizes.median() > 1
    return not are_numbered and (values.dtype.kind == "f" or len(sizes) > MAX_COLORS)


def _draw_numbers(ax: Axes | None, points: NDArray, size: float, values: pd.Series) -> Axes:
    if values.dtype.kind not in "biuf":
        raise InputError(
            f"A colour bar needs numbers; got {listing(values[:3])}. For a legend, use "
            "`continuous=False`."
        )
    ax, numbers = _style.axes(ax, 6, 4.5), values.to_numpy(dtype=float)
    (x, y), known = points.T, np.isfinite(numbers)
    # High values go on top, where the many cells without a gene cannot hide them.
    order = np.flatnonzero(known)[np.argsort(numbers[known])]
    ax.scatter(x[~known], y[~known], size, color=_style.FAINT, lw=0, rasterized=True)
    dots = ax.scatter(x[order], y[order], size, numbers[order], lw=0, rasterized=True)
    ax.figure.colorbar(dots, ax=ax, label=_style.labels([values.name or ""])[0])
    return ax


def _draw_clusters(
    ax: Axes | None, points: NDArray, size: float, codes: NDArray, titles: list
) -> Axes:
    ax = _style.axes(ax, 6 + _style.room(titles), max(4.5, 0.2 * min(len(titles), 25)))
    # Small clusters go on top, where large ones cannot hide them.
    depth = 1 - np.bincount(codes) / len(codes)
    clouds = []
    for i, color in enumerate(_style.colors(len(titles))):
        x, y = points[codes == i].T
        clouds.append(ax.scatter(x, y, size, color=color, lw=0, zorder=depth[i], rasterized=True))
    _style.side_legend(ax, clouds, titles, markerscale=np.sqrt(40 / size))
    return ax


def _write_names(ax: Axes, points: NDArray, codes: NDArray, titles: list) -> None:
    """Put each name as near its cluster as the others allow. One with no room is in the legend."""
    halo = [import_extra("matplotlib.patheffects").withStroke(linewidth=3, foreground="white")]
    style: dict = {
        "textcoords": "offset points",
        "ha": "center",
        "size": "small",
        "in_layout": False,
    }
    # The layout settles how large the names are beside the map.
    ax.figure.figure.draw_without_rendering()
    taken: list = []
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        own = points[codes == code]
        middle = own[np.linalg.norm(own - np.median(own, axis=0), axis=1).argmin()]
        name = ax.annotate(_style.labels(titles)[code], middle, (0, 0), path_effects=halo, **style)
        box = name.get_window_extent().padded(2)
        for offset in _OFFSETS:
            moved = box.translated(*offset * ax.figure.dpi / 72)
            is_inside = ax.bbox.count_contains(moved.corners()) == 4
            if is_inside and not moved.count_overlaps(taken):
                name.set_position(offset)
                taken.append(moved)
                if np.hypot(*offset) > 12:
                    line = {"arrowstyle": "-", "lw": 0.5, "shrinkA": 0, "shrinkB": 0}
                    ax.annotate("", middle, offset, arrowprops=line, zorder=2, **style)
                break
        else:
            name.remove()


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
