"""Figures, colours and labels that the plots have in common."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from .._core._parameters import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    # matplotlib is an extra, which only drawing needs.
    Axes = Any

STRONG, FAINT = "tab:blue", "0.7"


def axes(ax: Axes | None, width: float = 6.0, height: float = 4.0) -> Axes:
    """Return `ax`, or new axes in a figure of this many inches."""
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot")
        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colors(n: int) -> list[tuple[float, float, float]]:
    """Return `n` colours, all different up to 40."""
    maps = import_extra("matplotlib").colormaps
    paired, shaded = maps["tab20"].colors, maps["tab20b"].colors
    palette = [*paired[::2], *paired[1::2], *shaded[::4], *shaded[2::4], *shaded[1::2]]
    return [palette[i % len(palette)] for i in range(n)]


def labels(names: Iterable[object]) -> list[str]:
    """Return names as plain text, which matplotlib does not take for mathematics."""
    return [str(name).replace("$", r"\$") for name in names]


def room(names: Iterable[object]) -> float:
    """Return the inches that the longest of these labels takes."""
    return 0.075 * max(map(len, labels(names)), default=0)


def side_legend(ax: Axes, handles: Sequence[Any], names: Iterable[object], **options: Any) -> None:
    """Put a legend to the right of the axes."""
    options |= {"loc": "center left", "bbox_to_anchor": (1.01, 0.5), "frameon": False}
    ax.legend(handles, labels(names), fontsize="small", ncols=-(-len(handles) // 25), **options)
