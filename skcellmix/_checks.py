"""Input checks, with messages that name what is at fault and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin

_EXTRAS = {"anndata": "h5ad", "matplotlib": "plot", "openpyxl": "excel"}


def listing(names: Iterable[Any], limit: int = 5) -> str:
    """Quote the first few names, and count the rest."""
    names = [name.item() if isinstance(name, np.generic) else name for name in names]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(repr, names[:limit])) + rest


def _suggestion(name: Any, known: Iterable[Any]) -> str:
    """Offer the known names nearest to one that was not found."""
    folded = {str(item).casefold(): item for item in known}
    near = get_close_matches(str(name).casefold(), folded, n=3)
    if near:
        return f"Did you mean {listing(folded[item] for item in near)}?"
    return f"Choose from {listing(folded.values(), 8)}."


def find_name(name: Any, known: Iterable[Any], kind: str) -> Any:
    """Return the known name that `name` means, forgiving spaces and letter case."""
    known = list(dict.fromkeys(known))
    if name in known:
        return name
    folded = str(name).strip().casefold()
    matches = [item for item in known if str(item).strip().casefold() == folded]
    if len(matches) == 1:
        return matches[0]
    raise ValueError(f"There is no {kind} {name!r}. {_suggestion(name, known)}")


def row_names(X: Any, rows: Iterable[int]) -> list[Any]:
    """Name rows by their labels where `X` has any, and otherwise by position."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return [X.index[row] for row in rows]
    return [X.obs_names[row] if hasattr(X, "obs_names") else int(row) for row in rows]


def check_number(
    name: str,
    value: Any,
    low: float = -np.inf,
    high: float = np.inf,
    *,
    integer: bool = False,
    above: bool = False,
    also: tuple[Any, ...] = (),
) -> None:
    """Require a number from `low` (or `above` it) to `high`, or one of `also`."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    number: Any = value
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
    raise ValueError(f"{name} must be {allowed}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Iterable[str | None]) -> None:
    """Require one of a few words."""
    choices = list(choices)
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices, 9)}; got {value!r}.")


def check_labels(labels: Any, n_rows: int, name: str, X: Any = None) -> np.ndarray:
    """Return one label for each row of `X`, none of them missing.

    A Series that names the rows of a DataFrame in another order is put in theirs.
    Numbers in an index are not names: they are as often left over from a shuffle.
    """
    if (
        isinstance(labels, pd.Series)
        and isinstance(X, pd.DataFrame)
        and X.index.inferred_type == "string"
        and labels.index.is_unique
        and X.index.isin(labels.index).all()
    ):
        labels = labels.loc[X.index]
    values = np.asarray(labels)
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} must have one value for each of the {n_rows:,} rows; got shape "
            f"{values.shape}. If the table is the wrong way round, transpose it."
        )
    missing = np.flatnonzero(pd.isna(values))
    if missing.size:
        raise ValueError(
            f"{name} is missing for row {listing(row_names(labels, missing))}. "
            "Fill it in, or remove those rows."
        )
    return values


def check_finite(values: Any, X: Any, row: str, column: str, remedy: str) -> None:
    """Name the first NaN or infinity in `values`, the numbers of the table `X`."""
    data = values.data if sparse.issparse(values) else values
    if data.dtype.kind != "f" or not data.size:
        return
    if np.isfinite(data.min()) and np.isfinite(data.max()):
        return
    entries = sparse.coo_array(values)
    first = np.flatnonzero(~np.isfinite(entries.data))[0]
    names = getattr(X, "var_names", getattr(X, "columns", range(values.shape[1])))
    raise ValueError(
        f"Input contains {'NaN' if np.isnan(entries.data[first]) else 'infinity'} in "
        f"{column} {listing([names[entries.col[first]]])} of {row} "
        f"{listing(row_names(X, [entries.row[first]]))}. {remedy}"
    )


def check_input_features(estimator: Any, input_features: Any) -> np.ndarray:
    """Return the input names for `get_feature_names_out`, checked as usual."""
    return OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)


def import_extra(module: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {package}, from skcellmix's '{_EXTRAS[package]}' extra. "
            f"Install it with: pip install {package}"
        ) from error
