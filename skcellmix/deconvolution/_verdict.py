"""Judge how well a signature explains each sample, whatever found its fractions, on arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from .._core._blocks import row_blocks
from ._anchors import find_anchors
from ._fractions import correlate_rows
from ._lognormal import BATCH_VALUES, level, offset

# Limits of an explained sample: Spearman's correlation with its fit, the method's own
# correlation, and the share of RNA from other cells.
LEAST_AGREEMENT, LEAST_CORRELATION, MOST_UNKNOWN = 0.45, 0.1, 0.75
# A type's markers disagree if their log ratios to the fit spread this far, and this
# many times as far as those of the other genes.
WIDE_SPREAD, TIMES_THE_OTHERS = 0.7, 2.5
FEWEST_GENES, LEAST_FRACTION = 8, 0.02
# The share of the markers that are likeliest to be silent in other cells.
SPECIFIC = 0.25
LOW_QUANTILES = (0.3, 0.4, 0.5)
# Other cells express even these a little, so they fall more slowly than they are diluted.
# The factor is from pancreatic RNA mixed into blood.
LEAK = 1.3
# Keeps the ratio of a gene that was not detected finite, in units of the fit's offset.
NEAR_ZERO = 0.05


class Verdict(NamedTuple):
    """One value or row per sample."""

    unknown: NDArray
    unexplained: NDArray
    disagree: NDArray
    """Samples × cell types."""


def judge(
    signature: NDArray, mixtures: NDArray, fractions: NDArray, correlation: NDArray
) -> Verdict:
    """Judge samples × genes, each by itself. One with NaN fractions gets no flag."""
    anchors = find_anchors(signature)
    markers = ~anchors
    design = signature / offset(signature[markers])
    yardstick = anchors if anchors.any() else _evenest(design)
    unknown, agreement = np.full((2, len(mixtures)), np.nan)
    disagree = np.zeros(fractions.shape, dtype=bool)
    solved = np.flatnonzero((fractions.sum(axis=1) > 0) & (mixtures > 0)[:, markers].any(axis=1))
    for block in row_blocks(len(solved), BATCH_VALUES // len(design)):
        rows = solved[block]
        fitted, observed = fractions[rows] @ design.T, mixtures[rows].clip(0)
        observed *= level(fitted[:, markers]) / level(observed[:, markers])
        unknown[rows] = _unknown_share(design, observed, fitted, markers, yardstick)
        observed, fitted = observed[:, markers], fitted[:, markers]
        agreement[rows] = correlate_rows(rankdata(observed, axis=1), rankdata(fitted, axis=1))
        disagree[rows] = _disagreement(design[markers], observed, fitted, fractions[rows])
    unexplained = (agreement < LEAST_AGREEMENT) | (correlation < LEAST_CORRELATION)
    return Verdict(unknown, unexplained | (anchors.any() & (unknown > MOST_UNKNOWN)), disagree)


def _evenest(design: NDArray) -> NDArray:
    """Flag the tenth of the genes that come nearest to being anchors."""
    evenness = design.min(axis=1) / (design.max(axis=1) + 1)
    return evenness >= np.quantile(evenness, 0.9)


def _unknown_share(
    design: NDArray, observed: NDArray, fitted: NDArray, markers: NDArray, anchors: NDArray
) -> NDArray:
    """Compare how far specific markers, and how far anchors, lie from their fit.

    Other cells add to the anchors as any cell does, and so dilute the markers. Where they
    do express a marker they can only raise it, so the low end of the ratios is compared.
    """
    ratio = np.log((observed + NEAR_ZERO) / (fitted + NEAR_ZERO))
    common = (design[markers].min(axis=1) + 1) / (fitted[:, markers] + 1)
    specific = np.argsort(common, axis=1, kind="stable")[:, : int(SPECIFIC * markers.sum()) + 1]
    low, usual = (
        np.quantile(ratios, LOW_QUANTILES, axis=1).mean(axis=0)
        for ratios in (np.take_along_axis(ratio[:, markers], specific, axis=1), ratio[:, anchors])
    )
    return np.maximum(1 - np.exp(LEAK * (low - usual)), 0)


def _disagreement(
    design: NDArray, observed: NDArray, fitted: NDArray, fractions: NDArray
) -> NDArray:
    """Flag the types whose markers, of those that they supply most of, tell different amounts."""
    residual = np.log((observed + 1) / (fitted + 1))
    owner = design.argmax(axis=1)
    supplied = fractions[:, owner] * design.max(axis=1) > (fitted + 1) / 2
    flags = np.zeros(fractions.shape, dtype=bool)
    for column in np.unique(owner):
        own = owner == column
        spread = _spread(residual[:, own], supplied[:, own])
        rows = (spread > WIDE_SPREAD) & (fractions[:, column] > LEAST_FRACTION)
        others = _spread(residual[rows], ~(supplied[rows] & own))
        flags[rows, column] = spread[rows] > TIMES_THE_OTHERS * others
    return flags


def _spread(values: NDArray, used: NDArray) -> NDArray:
    """Return each row's SD as its quartiles give it, or NaN where few values are used."""
    ranked, n = np.sort(np.where(used, values, np.nan), axis=1), used.sum(axis=1)
    rows = np.arange(len(values))
    width = ranked[rows, n - 1 - n // 4] - ranked[rows, n // 4]
    return np.where(n >= FEWEST_GENES, width / 1.349, np.nan)
