"""Judge how well a signature explains each sample, whatever found its fractions."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

from ..._core._blocks import row_blocks
from ..._core._errors import listing, warn
from .._rows import correlate_rows, scatter
from ..preparation._signature import FEWEST_ANCHORS, Signature
from ..regressors._lognormal import BATCH_VALUES, MOST_SCATTER, distance, level, offset

OK, UNCHECKED, DISTANT = "ok", "unchecked", "distant platform"
UNEXPLAINED, NO_FIT = UNUSABLE = "unexplained", "no fit"
# Under this many markers, neither their scatter nor their ranks show anything.
FEWEST_MARKERS = 20
# A sample is unexplained past MOST_SCATTER, under this rank correlation, or over this share of
# RNA from other cells. Past one of the milder limits its platform is distant, and past both it
# is unexplained too.
LEAST_AGREEMENT, MOST_UNKNOWN = 0.1, 0.75
DISTANT_SCATTER, DISTANT_AGREEMENT = 1.4, 0.45
# A type's markers disagree if they scatter this far, and this many times as far as the others.
WIDE_SCATTER, TIMES_THE_OTHERS = 0.7, 2.5
FEWEST_GENES, LEAST_FRACTION = 8, 0.02
# Anchors are a yardstick only while they stay this close to their fit, and in its order.
ANCHOR_SCATTER, ANCHOR_AGREEMENT = 0.75, 0.3
# The share of the markers that are likeliest to be silent in other cells.
SPECIFIC = 0.25
LOW_QUANTILES = (0.3, 0.4, 0.5)
# Other cells express even these a little, so they fall more slowly than they are diluted.
# The factor is from pancreatic RNA mixed into blood.
LEAK = 1.3
# Keeps the ratio of a gene that was not detected finite, in units of the fit's offset.
NEAR_ZERO = 0.05
NO_CONTENT = "most of the samples' genes are markers, and it takes the others too. Give all genes"


class Verdict(NamedTuple):
    """What the checks found, with one value for each sample."""

    flags: pd.Series
    scatter: NDArray
    """The SD of the higher markers' log ratios to the signature's mix, with no factor learned."""
    unknown: NDArray
    no_unknown: str
    """Why `unknown` is NaN for a sample that has a fit, if it is for any."""
    anchor_scatter: float
    """The cohort's median. Where it is wide, a sample's own is narrow only by luck."""

    @classmethod
    def of(
        cls,
        signature: Signature,
        samples: pd.DataFrame,
        fractions: NDArray,
        regressor: object,
        earlier: Self | None,
    ) -> Self:
        """Judge genes × samples. With an `earlier` verdict on the cohort, none sways another."""
        markers, mixtures = ~signature.anchors, samples.to_numpy().T
        design = signature.values.to_numpy() / offset(signature.markers.to_numpy())
        lack = _why_no_unknown(signature)
        platform = getattr(regressor, "platform", None)
        factors = 1 if platform is None else platform["factor"].to_numpy()
        spread, own, agreement, unknown, anchors = np.full((5, len(mixtures)), np.nan)
        disagree = np.zeros(fractions.shape, dtype=bool)
        has_markers = (mixtures > 0)[:, markers].any(axis=1)
        solved = np.flatnonzero((fractions.sum(axis=1) > 0) & has_markers)
        for block in row_blocks(len(solved), BATCH_VALUES // len(design)):
            rows = solved[block]
            fitted, observed = fractions[rows] @ design.T, mixtures[rows].clip(0)
            observed *= level(fitted[:, markers]) / level(observed[:, markers])
            if not lack:
                unknown[rows], anchors[rows] = _unknown_share(design, observed, fitted, markers)
            observed, fitted = observed[:, markers], fitted[:, markers]
            spread[rows] = distance(np.log1p(observed), np.log1p(fitted))
            own[rows] = distance(np.log1p(observed), np.log1p(fitted * factors))
            agreement[rows] = _agreement(observed, fitted)
            disagree[rows] = _disagreement(design[markers], observed, fitted, fractions[rows])

        cohort = earlier.anchor_scatter if earlier else pd.Series(anchors).dropna().median()
        unknown[np.fmax(anchors, cohort) > ANCHOR_SCATTER] = np.nan
        flags, types = np.full(len(mixtures), OK, dtype=object), signature.values.columns
        for row in np.flatnonzero(disagree.any(axis=1)):
            flags[row] = "markers disagree: " + " | ".join(map(str, types[disagree[row]]))
        signs = np.sum([spread > DISTANT_SCATTER, agreement < DISTANT_AGREEMENT], axis=0)
        flags[signs == 1] = DISTANT
        if markers.sum() < max(FEWEST_MARKERS, 2 * len(types)):
            flags[:] = UNCHECKED
        far = (own > MOST_SCATTER) | (agreement < LEAST_AGREEMENT) | (unknown > MOST_UNKNOWN)
        flags[far | (signs == 2)], flags[np.isnan(spread)] = UNEXPLAINED, NO_FIT
        reason = lack or (
            "the anchor genes lie too far from the reference's to measure it, as when nuclei "
            "are compared with whole tissue"
        )
        reason = reason if np.isnan(unknown[solved]).any() else ""
        return cls(pd.Series(flags, samples.columns), spread, unknown, reason, cohort)

    def warn(self, content: NDArray | None) -> None:
        """Name the flagged samples, and with a `content` those that lack an `unknown` beside it."""
        has_content = content is not None and not np.isnan(content).all()
        if content is not None and self.no_unknown:
            samples = listing(self.flags.index[np.isnan(self.unknown) & (self.flags != NO_FIT)])
            text = f"The unknown share is NaN for sample {samples}: {self.no_unknown}."
            instead = " Use the column 'Content', which compares the samples with each other."
            warn(text + instead * has_content, "unknown")
        if content is not None and not has_content:
            warn(f"The content is NaN: {NO_CONTENT}.", "unknown")
        kinds, _, types = self.flags.str.partition(": ").to_numpy().T
        for flag in sorted(set(kinds) - {OK, UNCHECKED, NO_FIT}):
            rows = kinds == flag
            samples = listing(self.flags.index[rows])
            fold = f"{np.exp(np.median(self.scatter[rows])):.1f}-fold"
            if flag == UNEXPLAINED:
                warn(
                    f"Sample {samples} is unexplained: its markers scatter {fold} around the fit, "
                    "are in another order, or are mostly diluted by other RNA. Do not use its "
                    "fractions. Check the gene labels, and that the signature has the tissue's "
                    "main cell types."
                )
            elif flag == DISTANT:
                warn(
                    f"Sample {samples} seems to be from a distant platform: its markers follow "
                    f"the signature, but scatter {fold} around the fit. Its fractions can be used, "
                    "though a whole type may be off. Intervals allow for that, and the known "
                    "fractions of a few samples correct it: `measured=FILE`."
                )
            else:
                named = listing(dict.fromkeys(" | ".join(types[rows]).split(" | ")))
                warn(
                    f"The markers of {named} disagree in sample {samples}, so that fraction is "
                    "unsure. The cells may be in another state than the reference's, or a cell "
                    "type that shares some of the markers may be missing from it."
                )


def _why_no_unknown(signature: Signature) -> str:
    if signature.anchors.sum() < FEWEST_ANCHORS:
        return "the signature has too few anchor genes here; build one from whole cells' counts"
    if signature.values.shape[1] < 3:
        return "with two cell types, nothing shows which markers other cells leave silent"
    return ""


def _agreement(observed: NDArray, fitted: NDArray) -> NDArray:
    return correlate_rows(rankdata(observed, axis=1), rankdata(fitted, axis=1))


def _unknown_share(
    design: NDArray, observed: NDArray, fitted: NDArray, markers: NDArray
) -> tuple[NDArray, NDArray]:
    """Compare how far specific markers and anchors lie from their fit. Add the anchors' scatter.

    Other cells add to the anchors as any cell does, and so dilute the markers. Where they
    do express a marker they can only raise it, so the low end of the ratios is compared.
    """
    ratio = np.log((observed + NEAR_ZERO) / (fitted + NEAR_ZERO))
    common = (design[markers].min(axis=1) + 1) / (fitted[:, markers] + 1)
    specific = np.argsort(common, axis=1, kind="stable")[:, : int(SPECIFIC * markers.sum()) + 1]
    low, usual = (
        np.quantile(ratios, LOW_QUANTILES, axis=1).mean(axis=0)
        for ratios in (np.take_along_axis(ratio[:, markers], specific, axis=1), ratio[:, ~markers])
    )
    ordered = _agreement(observed[:, ~markers], fitted[:, ~markers]) > ANCHOR_AGREEMENT
    share = np.maximum(1 - np.exp(LEAK * (low - usual)), 0)
    return np.where(ordered, share, np.nan), scatter(ratio[:, ~markers])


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
        spread = scatter(np.where(supplied[:, own], residual[:, own], np.nan))
        rows = (spread > WIDE_SCATTER) & (fractions[:, column] > LEAST_FRACTION)
        rows &= supplied[:, own].sum(axis=1) >= FEWEST_GENES
        others = scatter(np.where(supplied[rows] & own, np.nan, residual[rows]))
        flags[rows, column] = spread[rows] > TIMES_THE_OTHERS * others
    return flags
