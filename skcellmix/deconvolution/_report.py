"""The result table: CIBERSORT's columns, then intervals and flags."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import norm

from .._core._errors import InputError, RemarkWarning, listing, warn
from .._core._parameters import check_number
from ._verdict import Verdict

STATISTICS = ["P-value", "Correlation", "RMSE"]
UNKNOWN, FLAG, METHOD = "Unknown", "Flag", "Method"
OK, NO_FIT, UNEXPLAINED = "ok", "no fit", "unexplained"
_SIDES = ("low", "high")


def score_column(absolute: str) -> str:
    """Name the column of absolute scores."""
    return f"Absolute score ({absolute})"


def estimate_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return the cell types of a result table, and ``Unknown``, found by name."""
    names = pd.Index([str(name) for name in table.columns])
    ends = [[f"{name}_{side}" for side in _SIDES] for name in names]
    intervals = [end for pair in ends if set(pair) <= set(names) for end in pair]
    others = names.isin([*STATISTICS, FLAG, METHOD, *intervals])
    return table.loc[:, ~(others | names.str.startswith(score_column("")[:-1]))]


def sample_flags(table: pd.DataFrame) -> pd.Series:
    """Return each sample's flag, from a result's column or its diagnosis."""
    if FLAG in table:
        return table[FLAG]
    flags = table.attrs.get("diagnosis", {}).get("flags", {})
    return pd.Series([flags.get(sample, OK) for sample in table.index], table.index)


def check_names(names: pd.Index, unknown: bool) -> None:
    """Refuse cell types that are named like the result's other columns."""
    taken = names[names.isin([*STATISTICS, FLAG, METHOD, *[UNKNOWN] * unknown])]
    if len(taken):
        raise InputError(
            f"The result has a column {listing(taken)} of its own. Rename that cell type."
        )


def flag_samples(verdict: Verdict, samples: pd.Index, types: pd.Index) -> NDArray:
    """Put each sample's verdict into words, and warn of those that are not sound."""
    flags = np.full(len(samples), OK, dtype=object)
    doubtful = verdict.disagree.any(axis=1) & ~verdict.unexplained
    for row in np.flatnonzero(doubtful):
        flags[row] = "markers disagree: " + " | ".join(map(str, types[verdict.disagree[row]]))
    flags[verdict.unexplained], flags[np.isnan(verdict.unknown)] = UNEXPLAINED, NO_FIT
    if verdict.unexplained.any():
        warn(
            RemarkWarning(
                f"Sample {listing(samples[verdict.unexplained])} is unexplained: the signature "
                "accounts for little of it, so do not rely on its fractions. Check the gene "
                "labels, and that the signature has the tissue's main cell types."
            )
        )
    if doubtful.any():
        warn(
            RemarkWarning(
                f"The markers of {listing(types[verdict.disagree[doubtful].any(axis=0)])} "
                f"disagree in sample {listing(samples[doubtful])}, so that fraction is unsure. "
                "The cells may be in another state than the reference's, or a cell type that "
                "shares some of the markers may be missing from it."
            )
        )
    return flags


def list_flagged(flags: NDArray, samples: pd.Index) -> dict[str, object]:
    """Return the diagnosis's entries on samples that are not sound."""
    return {
        "flags": dict(zip(samples[flags != OK].tolist(), flags[flags != OK], strict=True)),
        "unexplained": samples[flags == UNEXPLAINED].tolist(),
        "no_fit": samples[flags == NO_FIT].tolist(),
    }


def check_interval_options(confidence: float | None, n_resamples: int) -> None:
    """Check the options of `intervals` before any long work."""
    if confidence is not None:
        check_number("confidence", confidence, 0, 0.999, above=True)
        check_number("n_resamples", n_resamples, 20, 10_000, integer=True)


def intervals(
    estimates: pd.DataFrame, draws: Iterable[NDArray], confidence: float, ceiling: float
) -> pd.DataFrame:
    """Return the columns of intervals, given each sample's resampled estimates.

    A few high genes can carry a fit, which makes the draws lumpy and their quantiles
    too close. Each side therefore reaches at least as far as the normal interval.
    """
    tail = (1 - confidence) / 2
    bounds = []
    for estimate, resampled in zip(estimates.to_numpy(), map(np.nan_to_num, draws), strict=True):
        reach = norm.isf(tail) * np.sqrt(np.mean((resampled - estimate) ** 2, axis=0))
        low, high = np.quantile(resampled, [tail, 1 - tail], axis=0)
        bounds.append([np.minimum(low, estimate - reach), np.maximum(high, estimate + reach)])
    return pd.DataFrame(
        np.clip(bounds, 0, ceiling).transpose(0, 2, 1).reshape(len(estimates), -1),
        estimates.index,
        [f"{cell_type}_{side}" for cell_type in estimates for side in _SIDES],
    )
