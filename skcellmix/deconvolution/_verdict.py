"""Judge how well a signature explains each sample, whatever found its fractions, on arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from ._anchors import find_anchors
from ._fractions import correlate_rows
from ._lognormal import level, offset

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
    verdict = Verdict(
        np.full(len(mixtures), np.nan),
        np.zeros(len(mixtures), dtype=bool),
        np.zeros(fractions.shape, dtype=bool),
    )
    floor, own = design[markers].min(axis=1), design[markers]
    for row in np.flatnonzero((fractions.sum(axis=1) > 0) & mixtures[:, markers].any(axis=1)):
        fitted = design @ fractions[row]
        observed = mixtures[row].clip(0)
        observed = observed * level(fitted[markers]) / level(observed[markers])
        ratio = np.log((observed + 0.05) / (fitted + 0.05))
        order = np.argsort((floor + 1) / (fitted[markers] + 1), kind="stable")
        specific = ratio[markers][order[: int(SPECIFIC * len(order)) + 1]]
        verdict.unknown[row] = _unknown_share(specific, ratio[yardstick])
        ranks = rankdata([observed[markers], fitted[markers]], axis=1)
        verdict.unexplained[row] = (
            correlate_rows(*ranks) < LEAST_AGREEMENT
            or correlation[row] < LEAST_CORRELATION
            or (anchors.any() and verdict.unknown[row] > MOST_UNKNOWN)
        )
        verdict.disagree[row] = _disagreement(own, observed[markers], fractions[row])
    return verdict


def _evenest(design: NDArray) -> NDArray:
    """Flag the tenth of the genes that come nearest to being anchors."""
    evenness = design.min(axis=1) / (design.max(axis=1) + 1)
    return evenness >= np.quantile(evenness, 0.9)


def _unknown_share(specific: NDArray, anchors: NDArray) -> float:
    """Compare the log ratios to the fit of specific markers and of anchors.

    Other cells add to the anchors as any cell does, and so dilute the markers. Where they
    do express a marker they can only raise it, so the low end of the ratios is compared.
    """
    gap = np.mean(np.quantile(specific, LOW_QUANTILES) - np.quantile(anchors, LOW_QUANTILES))
    return max(1 - np.exp(LEAK * gap), 0)


def _disagreement(design: NDArray, observed: NDArray, fractions: NDArray) -> NDArray:
    """Flag the types whose own genes, those that they supply most of, tell different amounts."""
    parts = design * fractions
    fitted = parts.sum(axis=1) + 1
    residual = np.log((observed + 1) / fitted)
    owns = parts > fitted[:, None] / 2
    n_own = owns.sum(axis=0)
    judged = (np.minimum(n_own, len(design) - n_own) >= FEWEST_GENES) & (fractions > LEAST_FRACTION)
    flags = np.zeros(len(fractions), dtype=bool)
    for column in np.flatnonzero(judged):
        own = owns[:, column]
        spread = _spread(residual[own])
        flags[column] = spread > WIDE_SPREAD and spread > TIMES_THE_OTHERS * _spread(residual[~own])
    return flags


def _spread(values: NDArray) -> float:
    """Return the SD of a normal distribution with the same quartiles."""
    ranked, quarter = np.sort(values), len(values) // 4
    return (ranked[-1 - quarter] - ranked[quarter]) / 1.349
