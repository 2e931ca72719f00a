"""Plots of fractions and signatures, and of the differences between groups of samples."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from .._core._alignment import align_labels
from .._core._design import make_design, name_term
from .._core._errors import InputError, listing
from .._core._linear import FOUND
from .._core._parameters import import_extra
from .._core._tables import TableLike, as_table
from ..deconvolution import Signature
from ..deconvolution._rows import correlate_rows
from ..deconvolution.comparison._expression import CANNOT_TELL
from ..deconvolution.results._result import SHARES, UNKNOWN, estimate_columns, read_flags
from ..deconvolution.results._verdict import OK
from . import _style
from ._style import Axes

MOST_NAMED = 60


def plot_fractions(
    fractions: TableLike, ax: Axes | None = None, *, groups: TableLike = None
) -> Axes:
    """Stack each sample's fractions. A triangle marks each flagged sample.

    Parameters
    ----------
    fractions : DataFrame of shape (n_samples, n_cell_types)
        Or a table of :func:`~skcellmix.deconvolve`.
    ax : Axes, optional
        Where to draw.
    groups : array-like of shape (n_samples,), optional
        Each sample's group, such as its diagnosis. Groups are drawn side by side.

    Returns
    -------
    Axes

    See Also
    --------
    plot_agreement : Estimates against measured fractions.

    Examples
    --------
    >>> from skcellmix.datasets import make_mixtures
    >>> plot_fractions(make_mixtures(4, random_state=0).fractions).get_ylabel()
    'Fraction'
    """
    given = as_table(fractions, names_first=True)
    codes, names = np.zeros(given.shape[0], dtype=int), pd.Index([])
    if groups is not None:
        codes, names = pd.factorize(pd.Index(align_labels(groups, given, "The group")), sort=True)
    result = given.frame().iloc[np.argsort(codes, kind="stable")]
    table, flagged = estimate_columns(result), (read_flags(result) != OK).to_numpy()
    n_samples, n_types = table.shape
    named = n_samples <= MOST_NAMED
    width = np.clip(0.2 * n_samples, 4, 11) + 1.5 + _style.room(table.columns)
    ax = _style.axes(ax, width, max(3.5, 0.2 * n_types) + named * _style.room(table.index))
    tops, edges = table.fillna(0).cumsum(axis=1).to_numpy().T, np.arange(n_samples + 1)
    palette = _style.colors(n_types)
    colors = ["0.85" if table.columns[i] == UNKNOWN else c for i, c in enumerate(palette)]
    # ax.stairs would spend seconds on finding limits, which are set below.
    stairs = import_extra("matplotlib.patches").StepPatch
    layers = [
        ax.add_artist(stairs(top, edges, baseline=bottom, color=color, linewidth=0))
        for top, bottom, color in zip(tops, [0, *tops[:-1]], colors, strict=True)
    ]
    height = tops.max() or 1
    if named:
        ax.vlines(edges, 0, height, color="white", linewidth=2)
        ax.set_xticks(edges[:-1] + 0.5, _style.labels(table.index), rotation=90)
    ax.set(xlim=(0, n_samples), ylim=(0, height), xlabel=None if named else "Sample")
    ax.set_ylabel(f"Fraction{_of_what(result)}" if np.isclose(height, 1) else "Absolute score")
    if len(names):
        sizes = np.bincount(codes)
        ax.vlines(sizes.cumsum()[:-1], 0, height, color="black", linewidth=1.5)
        above = ax.secondary_xaxis("top")
        above.set_xticks(sizes.cumsum() - sizes / 2, _style.labels(names))
        above.tick_params(length=0, pad=12)
    handles, labels = layers[::-1], [*table.columns[::-1]]
    if flagged.any():
        x, y = edges[:-1][flagged] + 0.5, np.full(flagged.sum(), 1.025 * height)
        marks = ax.scatter(x, y, 30, "black", marker="v", clip_on=False)
        handles, labels = [marks, *handles], ["Flagged", *labels]
    _style.side_legend(ax, handles, labels)
    return ax


def plot_agreement(estimated: TableLike, truth: TableLike, ax: Axes | None = None) -> Axes:
    """Plot estimated against true fractions, with each cell type's correlation and error.

    A correlation over all types together is high for any method that knows which types
    are common, so none is shown.

    Parameters
    ----------
    estimated : DataFrame of shape (n_samples, n_cell_types)
        Or a table of :func:`~skcellmix.deconvolve`.
    truth : DataFrame of shape (n_samples, n_cell_types)
        Samples and cell types are matched by name.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    See Also
    --------
    plot_fractions : Each sample's make-up.

    Examples
    --------
    >>> from skcellmix import deconvolve
    >>> from skcellmix.datasets import make_mixtures
    >>> data = make_mixtures(4, random_state=0)
    >>> ax = plot_agreement(deconvolve(data.signature, data.mixtures), data.fractions)
    """
    given, truth = (
        as_table(t, names_first=True).frame().rename(index=str, columns=str)
        for t in (estimated, truth)
    )
    table, truth = estimate_columns(given).align(truth, join="inner")
    if table.empty:
        raise InputError(
            "The estimates and the truth share no sample or no cell type. Give both as "
            f"samples × types with the same names, such as {listing(given.index, 2)}."
        )
    labels = [_agreement(name, table[name], truth[name]) for name in table]
    height = max(4.0, 0.21 * table.shape[1])
    ax = _style.axes(ax, height + 1 + _style.room(labels), height)
    points = [
        ax.scatter(truth[name], table[name], s=20, color=color, linewidths=0)
        for name, color in zip(table.columns, _style.colors(table.shape[1]), strict=True)
    ]
    limits = np.array([-0.02, 1.05]) * max(table.max(axis=None), truth.max(axis=None))
    ax.axline((0, 0), slope=1, color=_style.FAINT, zorder=0)
    ax.set(xlim=limits, ylim=limits)
    ax.set(xlabel="True fraction", ylabel=f"Estimated fraction{_of_what(given)}")
    _style.side_legend(ax, points, labels)
    return ax


def plot_signature(signature: TableLike, ax: Axes | None = None) -> Axes:
    """Draw a heat map of the marker genes, each as a share of its highest value.

    Parameters
    ----------
    signature : DataFrame of shape (n_genes, n_cell_types)
        Its anchor genes, which mark no type, are not drawn.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    See Also
    --------
    skcellmix.SignatureBuilder : Makes a signature from labelled cells.

    Examples
    --------
    >>> from skcellmix.datasets import make_mixtures
    >>> ax = plot_signature(make_mixtures(random_state=0).signature)
    """
    table = Signature.from_table(as_table(signature, names_first=True).frame()).markers
    values = table.to_numpy(dtype=float)
    shares = values / np.maximum(values.max(axis=1, keepdims=True), 1e-300)
    order = np.lexsort([shares.sum(axis=1), shares.argmax(axis=1)])
    ax = _style.axes(ax, 7 + _style.room(table.columns), 1.5 + 0.22 * values.shape[1])
    image = ax.imshow(shares[order].T, aspect="auto", cmap="Blues", vmin=0, interpolation="nearest")
    ax.set_yticks(range(values.shape[1]), _style.labels(table.columns))
    if len(order) <= MOST_NAMED:
        genes = _style.labels(table.index[order])
        ax.set_xticks(range(len(order)), genes, rotation=90, size="x-small")
    ax.set_xlabel("Marker genes")
    ax.figure.colorbar(image, ax=ax, label="Share of the highest")
    return ax


def _of_what(result: pd.DataFrame) -> str:
    words = {"cells": " of cells", "RNA": " of RNA", "as measured": ", calibrated"}
    if SHARES in result and result[SHARES].nunique() == 1:
        return words.get(result[SHARES].iloc[0], "")
    return words.get(result.attrs.get("diagnosis", {}).get("shares"), "")


def _agreement(name: str, estimated: pd.Series, truth: pd.Series) -> str:
    pairs = np.array([estimated, truth], dtype=float)
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    if not pairs.size:
        return name
    rmse = np.sqrt(np.mean((pairs[0] - pairs[1]) ** 2))
    varies = pairs.shape[1] > 2 and np.ptp(pairs, axis=1).all()
    correlation = f"r = {correlate_rows(*pairs):.2f}, " if varies else ""
    return f"{name}: {correlation}RMSE = {rmse:.3f}"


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
        Each sample's group. A measurement is cut in two at its mean.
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
    faults = {"has no fractions": table.isna().all(axis=1).to_numpy()}
    design = make_design(table.index, groups, categorical=categorical, faults=faults)
    names, places = design.sides.cat.categories, np.arange(table.shape[1])
    ax = _style.axes(ax, 6 + _style.room([*table, *names]), shares_height(len(places), len(names)))
    step, handles = 0.8 / len(names), []
    for code, color in enumerate(_style.colors(len(names))):
        shares = 100 * table.iloc[design.rows[design.sides.cat.codes == code]]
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
    terms = genes.filter(["group", "baseline", "level", "baseline_level"]).drop_duplicates()
    compared = [name_term(term) for term in terms.to_dict("records")]
    if len(compared) != 1:
        raise InputError(f"The table compares {listing(compared)}. Give the rows of one group.")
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
    ax.set_xlabel(f"Change net of composition, {_style.labels(compared)[0]} (log2)")
    ax.set_ylabel("\N{MINUS SIGN}log10 p")
    return ax
