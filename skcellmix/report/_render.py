"""What every report shares: the template's environment, pictures and the writing of numbers."""

from base64 import b64encode
from collections.abc import Callable, Mapping
from io import BytesIO
from typing import Any

import numpy as np

from .. import __version__
from .._core._linear import FOUND
from .._core._parameters import import_extra


def render(
    template: str, filters: Mapping[str, Callable[..., str]] | None = None, **values: Any
) -> str:
    """Fill in a template that extends ``base.html``. Users' text is escaped."""
    jinja2 = import_extra("jinja2")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "fixed": fixed,
        "p": _p_value,
        "count": "{:,.0f}".format,
        **(filters or {}),
    }
    return environment.get_template(template).render(version=__version__, FOUND=FOUND, **values)


def picture(
    plot: Callable[..., object], size: tuple[float, float], *arguments: Any, **options: Any
) -> str:
    """Return a plot of this many inches as the address of an image.

    It is drawn without pyplot, whose figures and settings belong to the user.
    """
    figure = import_extra("matplotlib.figure").Figure(size, layout="constrained")
    plot(*arguments, ax=figure.subplots(), **options)
    figure.savefig(image := BytesIO(), format="png", dpi=160)
    return f"data:image/png;base64,{b64encode(image.getvalue()).decode()}"


def fixed(value: float, digits: int = 2) -> str:
    """Write a number with this many decimals, and a true minus sign."""
    return "n/a" if np.isnan(value) else f"{value:z.{digits}f}".replace("-", "−")


def _p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"
