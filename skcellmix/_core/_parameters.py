"""Check parameters, find the names that they give, and import extras."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from ._errors import InputError, MissingExtraError, listing

Seed: TypeAlias = int | np.random.RandomState | None

_EXTRAS = {
    "anndata": "h5ad",
    "h5py": "h5ad",
    "jinja2": "report",
    "matplotlib": "plot",
    "pooch": "references",
    "python_calamine": "excel",
    "rdata": "references",
}


def check_number(
    name: str,
    value: Any,
    low: float = -np.inf,
    high: float = np.inf,
    *,
    integer: bool = False,
    above: bool = False,
    also: tuple[str | None, ...] = (),
) -> None:
    """Require a number from `low` (or `above` it) to `high`, or one of `also`."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    number: float = value
    if (
        isinstance(value, Integral if integer else Real)
        and np.isfinite(number)
        and (low < number <= high if above else low <= number <= high)
    ):
        return
    allowed = "an integer" if integer else "a number"
    if low > -np.inf:
        allowed += f" above {low:g}" if above else f" of at least {low:g}"
    if high < np.inf:
        allowed += f" and at most {high:g}"
    allowed = " or ".join([allowed, *map(repr, also)])
    raise InputError(f"{name} must be {allowed}; got {value!r}.", name)


def check_choice(name: str, value: object, choices: Iterable[str | bool | None]) -> None:
    """Require one of a few words."""
    choices = list(choices)
    if not (value is None or np.isscalar(value)) or value not in choices:
        raise InputError(f"{name} must be one of {listing(choices, 9)}; got {value!r}.", name)


def check_flags(**flags: object) -> None:
    """Require True or False of each, since a word such as "no" would count as true."""
    for name, value in flags.items():
        if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
            raise InputError(f"{name} must be True or False; got {value!r}.", name)


def find_name(name: Any, known: Iterable[Any], kind: str, parameter: str | None = None) -> Any:
    """Return the known name that `name` means, forgiving spaces and letter case."""
    known = list(dict.fromkeys(known))
    if name in known:
        return name
    folded = str(name).strip().casefold()
    matches = [item for item in known if str(item).strip().casefold() == folded]
    if len(matches) == 1:
        return matches[0]
    spellings = {str(item).casefold(): item for item in known}
    remedy = f"Choose from {listing(known, 8)}." if known else "There are none."
    if near := get_close_matches(folded, spellings, n=3):
        remedy = f"Did you mean {listing(spellings[item] for item in near)}?"
    raise InputError(f"There is no {kind} {name!r}. {remedy}", parameter)


def import_extra(module: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {package}, from skcellmix's '{_EXTRAS[package]}' extra. "
            f"Install it with: pip install {package.replace('_', '-')}"
        ) from error
