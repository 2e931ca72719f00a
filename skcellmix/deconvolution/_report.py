"""CIBERSORT's result table, with intervals and a diagnosis of the inputs."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import norm

from .._core._errors import RemarkWarning, listing, warn
from .._core._parameters import check_number
from ._fractions import Fit, p_values, to_fractions
from ._scale import unexplained


class Samples(NamedTuple):
    """Samples × shared genes, ready to fit, and what was found on the way."""

    values: NDArray
    names: pd.Index
    scales: NDArray
    id_type: str


class Result(NamedTuple):
    """Fractions or absolute scores, the fit behind them, and a flag per sample."""

    estimates: NDArray
    fit: Fit
    unexplained: NDArray


def flag_unexplained(signature: NDArray, samples: Samples, fit: Fit) -> NDArray:
    """Flag, and warn of, the samples that the signature does not explain."""
    flags = unexplained(signature, samples.values, to_fractions(fit.weights))
    if flags.any():
        warn(
            RemarkWarning(
                f"Sample {listing(samples.names[flags])} is unexplained: the signature "
                "fits it little better than chance, so do not rely on its fractions. "
                "Check the gene labels, and that the signature suits the tissue."
            )
        )
    return flags


def result_table(
    samples: Samples, result: Result, coverage: pd.Series, null: NDArray, absolute: str | None
) -> pd.DataFrame:
    """Lay the result out as CIBERSORT does, with the diagnosis in ``attrs``."""
    statistics = {
        "P-value": p_values(result.fit.correlation, null),
        "Correlation": result.fit.correlation,
        "RMSE": result.fit.rmse,
    }
    if absolute:
        statistics[f"Absolute score ({absolute})"] = result.estimates.sum(axis=1)
    table = pd.DataFrame(
        np.column_stack([result.estimates, *statistics.values()]),
        samples.names.rename("Mixture"),
        [*coverage.index, *statistics],
    )
    table.attrs["diagnosis"] = {
        "scale": dict(Counter(map(str, samples.scales))),
        "id_type": samples.id_type,
        "shared_genes": samples.values.shape[1],
        "coverage": coverage.dropna().to_dict(),
        "unexplained": samples.names[result.unexplained].tolist(),
        "no_fit": samples.names[np.isnan(result.fit.rmse)].tolist(),
    }
    return table


def check_interval_options(confidence: float, n_resamples: int) -> None:
    """Check the options of `add_intervals` before any long work."""
    check_number("confidence", confidence, 0, 0.999, above=True)
    check_number("n_resamples", n_resamples, 20, 10_000, integer=True)


def add_intervals(
    table: pd.DataFrame,
    estimates: NDArray,
    draws: Iterable[NDArray],
    confidence: float,
    ceiling: float,
) -> pd.DataFrame:
    """Append intervals, given each sample's resampled estimates.

    A few high genes can carry a fit, which makes the draws lumpy and their quantiles
    too close. Each side therefore reaches at least as far as the normal interval.
    """
    tail = (1 - confidence) / 2
    bounds = []
    for estimate, resampled in zip(estimates, map(np.nan_to_num, draws), strict=True):
        reach = norm.isf(tail) * np.sqrt(np.mean((resampled - estimate) ** 2, axis=0))
        low, high = np.quantile(resampled, [tail, 1 - tail], axis=0)
        bounds.append([np.minimum(low, estimate - reach), np.maximum(high, estimate + reach)])
    types = table.columns[: estimates.shape[1]]
    intervals = pd.DataFrame(
        np.clip(bounds, 0, ceiling).transpose(0, 2, 1).reshape(len(table), -1),
        table.index,
        [f"{cell_type}_{side}" for cell_type in types for side in ("low", "high")],
    )
    intervals.attrs = table.attrs
    return pd.concat([table, intervals], axis=1)
