"""Statistics and fits of each row, which every stage uses, on arrays."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Fit(NamedTuple):
    """One row or value per sample. Weights and intercept are on the standardised scale."""

    weights: NDArray
    intercept: NDArray
    nu: NDArray
    rmse: NDArray
    correlation: NDArray
    n_iter: NDArray
    converged: NDArray


def concatenate(fits: Iterable[Fit]) -> Fit:
    """Join the fits of consecutive batches."""
    return Fit(*map(np.concatenate, zip(*fits, strict=True)))


def p_values(correlation: NDArray, null: NDArray) -> NDArray:
    """Return (1 + null values ≥ r) / (1 + null values), or NaN without a null."""
    p = (1 + len(null) - np.searchsorted(null, correlation)) / (1 + len(null))
    return np.where(np.isnan(correlation) | (len(null) == 0), np.nan, p)


def standardize_rows(rows: NDArray) -> NDArray:
    """Give each row mean 0 and SD 1. A constant row becomes zeros."""
    centred = rows - rows.mean(axis=-1, keepdims=True)
    spread = centred.std(axis=-1, ddof=1, keepdims=True)
    varies = np.ptp(rows, axis=-1, keepdims=True) > 0
    return np.divide(centred, spread, out=np.zeros_like(centred), where=varies)


def correlate_rows(first: NDArray, second: NDArray) -> NDArray:
    """Return Pearson's correlation of each pair of rows, or 0 where one is constant."""
    products = standardize_rows(first) * standardize_rows(second)
    return products.sum(axis=-1) / (first.shape[-1] - 1)


def scatter(rows: NDArray) -> NDArray:
    """Return each row's SD as its quartiles give it, leaving out NaN."""
    ranked, n = np.sort(rows, axis=1), np.sum(~np.isnan(rows), axis=1)
    each = np.arange(len(rows))
    return (ranked[each, n - 1 - n // 4] - ranked[each, n // 4]) / 1.349


def by_level(values: NDArray) -> NDArray:
    """Order the rows from the lowest. Sums of counts would often tie, and roots seldom do."""
    return np.argsort(np.sqrt(values, dtype=np.float32).sum(axis=1, dtype=float))


def depths(values: NDArray, order: NDArray) -> NDArray:
    """Return the depth of each column of genes × samples, which a few changed genes do not move.

    It is the median ratio to the other samples, over up to 2,000 genes from the higher half of
    their `order` by level.
    """
    high = values[order[len(order) // 2 :: len(order) // 4000 + 1]]
    ratios = np.ma.masked_equal(high, 0) / high.mean(axis=1, keepdims=True)
    return np.ma.median(ratios, axis=0).filled(1)


def measure_content(observed: NDArray, fitted: NDArray) -> NDArray:
    """Return how much of each sample is the fitted cells, where the median sample is 1.

    Both are markers × samples, the `observed` at one depth. Each marker's usual ratio to its fit
    is taken off, so no level needs to agree between platforms.
    """
    levels = fitted.mean(axis=1) * observed.any(axis=1)
    higher = levels >= np.median(levels[levels > 0])
    observed, fitted = (
        np.log(part + 0.01 * part.mean(axis=1, keepdims=True))
        for part in (observed[higher], fitted[higher])
    )
    ratios = observed - fitted
    content = np.exp(np.median(ratios - ratios.mean(axis=1, keepdims=True), axis=0))
    return content / np.median(content)


def to_fractions(weights: NDArray) -> NDArray:
    """Clip weights at zero and divide by their sum; NaN where none is positive."""
    clipped = np.maximum(weights, 0)
    total = clipped.sum(axis=-1, keepdims=True)
    return clipped / np.where(total > 0, total, np.nan)


def find_gaps(
    values: NDArray, sure: NDArray, floor: NDArray, share: float, fewest: float
) -> NDArray:
    """Flag the genes of groups × genes whose zeros come from joining two tables.

    `sure` has some of those genes, and `floor` the least share of its rows that each should
    have. A join shows where this `share` of the surest are zero in the very same groups,
    `fewest` or more, each deep enough to have seen them. No biology does that. All genes
    that are zero throughout those groups are then suspect.
    """
    surest = np.argsort(-floor, kind="stable")[: min(len(floor) // 4, 1000)]
    step = sure.min(axis=1, where=sure > 0, initial=np.inf)
    missed = (np.outer(floor[surest], sure.sum(axis=1) / step) > 10) & (sure.T[surest] == 0)
    patterns, n_genes = np.unique(missed[missed.sum(axis=1) >= fewest], axis=0, return_counts=True)
    gaps = np.zeros(values.shape[1], dtype=bool)
    for groups in patterns[n_genes > max(3, share * len(surest))]:
        gaps |= ~values[groups].any(axis=0)
    return gaps
