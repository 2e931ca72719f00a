"""Find the genes that change net of composition, and the type they change in, on arrays."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from ..._core._blocks import row_blocks
from ._regression import LEAST_FRACTION, ROUNDING, Regression, basis, infer, regress

# A regression takes one term for this many observations, at most.
SAMPLES_PER_TERM, GENES_PER_TERM = 3, 20
# The SD of the log of a type's own fold change: 2 to 8 times is usual, and 100 times rare.
USUAL_CHANGE = 2.0
# A reference from another study has a gene's share in a type wrong by about this much of it.
SHARE_ERROR = 0.3
# Genes with a higher q-value have no change to trace.
TRACED = 0.1
# A sample's variance in a gene, over that of a type's level relative to the bulk's.
RIDGE = 0.02
# Slopes of which the reference foretells less than this share are too noisy to correct by.
WEAK = 0.05


def find_changes(
    values: NDArray,
    profiles: NDArray,
    fractions: NDArray,
    indicators: NDArray,
    adjusted: NDArray,
    confidence: float,
) -> Iterator[tuple[dict[str, NDArray], NDArray]]:
    """Compare each group of `indicators` with the baseline.

    `values` is genes × samples, and `profiles` genes × types, with NaN for an unknown gene.
    `fractions` is samples × types. Yields the tests, and as genes × types the chance that the
    RNA gained or lost is that type's, which is NaN for a gene that is not traced.
    """
    # By level. Sums of counts would often tie, and then the rows' order would play a part.
    order = np.argsort(np.sqrt(values).sum(axis=1))
    logs, level = _normalised_logs(values, order)
    composition = _composition(fractions, indicators, adjusted)
    fit = regress(logs, np.c_[indicators, composition], adjusted)
    variance, degrees = _moderate(fit.variance, fit.degrees, order)

    # No reference shows that a gene is silent in a type: only that it is low.
    profiles = np.nan_to_num(profiles) + np.quantile(profiles[profiles > 0], 0.1)
    profiles /= (profiles @ fractions.mean(axis=0))[:, None]
    shares = profiles * fractions.mean(axis=0) * level[:, None]
    traits = np.c_[np.ones(len(level)), level, level**2, shares][:, : len(level) // GENES_PER_TERM]
    profiles = _corrected(profiles, logs, level, fractions, np.c_[indicators, adjusted])

    first_slope = indicators.shape[1]
    for term, members in enumerate(indicators.T.astype(bool)):
        errors, slopes = np.sqrt(variance * fit.error_factor(term)), fit.effects[:, first_slope:]
        effects, missed = _own_effects(fit.effects[:, term], errors, slopes, traits)
        contrast = fit.contrasts[term] - missed @ fit.contrasts[first_slope:]
        errors *= np.linalg.norm(contrast) / np.linalg.norm(fit.contrasts[term])
        tests = infer(effects, errors, degrees, confidence)
        sources = np.full(profiles.shape, np.nan)
        traced = np.flatnonzero(tests["q_value"] < TRACED)
        if len(traced):
            genes = _Genes(effects, errors, variance, level, profiles, fit.residuals[:, members])
            sources[traced] = _trace(genes.take(traced), fractions[members], fit, term, members)
        yield tests, sources


def _normalised_logs(values: NDArray, order: NDArray) -> tuple[NDArray, NDArray]:
    """Return logarithms at one depth, and the part of each gene's level that is not offset.

    Depth is the median ratio to the other samples, which a few changed genes do not move. The
    offset is one count, as the lowest values show it. In TPM that is more for a short gene, so a
    gene with zeros takes its own lowest value, up to the median gene's level.
    """
    high = values[order[len(order) // 2 :: len(order) // 4000 + 1]]
    ratios = np.ma.masked_equal(high / high.mean(axis=1, keepdims=True), 0)
    depth = np.ma.median(ratios, axis=0).filled(1)
    logs = values / depth
    means, offsets = logs.mean(axis=1), np.zeros(len(logs))
    if (gaps := ~values.all(axis=1)).any():
        offsets += np.quantile(logs.min(axis=0, where=logs > 0, initial=np.inf), 0.9)
        own = logs[gaps].min(axis=1, where=logs[gaps] > 0, initial=np.median(means))
        offsets[gaps] = np.maximum(offsets[gaps], own)
    logs += offsets[:, None]
    return np.log(logs, out=logs), means / (means + offsets)


def _composition(fractions: NDArray, indicators: NDArray, adjusted: NDArray) -> NDArray:
    """Return the leading components of the log fractions: as many as the samples can carry."""
    logs = np.log(fractions + LEAST_FRACTION) * np.sqrt(fractions.mean(axis=0))
    components, sizes, _ = np.linalg.svd(logs - adjusted @ (adjusted.T @ logs), full_matrices=False)
    degrees = len(logs) - adjusted.shape[1] - indicators.shape[1]
    return components[:, sizes > ROUNDING][:, : degrees // SAMPLES_PER_TERM]


def _corrected(
    expected: NDArray, logs: NDArray, level: NDArray, fractions: NDArray, design: NDArray
) -> NDArray:
    """Return each gene's level in each type over that in the bulk, as genes × types.

    That, less 1, is the slope of its logarithm on the type's fraction. So the samples correct
    the reference by a ridge regression, and stand in for it where it lacks the gene.
    """
    means, space = fractions.mean(axis=0), basis(design)
    spread = fractions - space @ (space.T @ fractions)
    gram = spread.T @ spread
    misfit = logs @ spread / level[:, None] - expected @ gram
    corrections = misfit @ np.linalg.inv(gram + RIDGE * np.eye(len(gram)))
    corrections -= (corrections @ means)[:, None]
    return np.maximum(expected + corrections, expected / 10)


def _moderate(variance: NDArray, degrees: int, order: NDArray) -> tuple[NDArray, float]:
    """Shrink each variance towards that of its neighbours in `order`, by empirical Bayes."""
    logs = np.log(variance) - special.digamma(degrees / 2) + np.log(degrees / 2)
    trend = np.empty(len(logs))
    trend[order] = ndimage.uniform_filter1d(logs[order], max(len(logs) // 20, 100))
    excess = np.var(logs - trend) - special.polygamma(1, degrees / 2)
    # The inverse of the trigamma function, nearly.
    half = 1 / max(excess, 0.01) + 0.5
    prior = np.exp(trend + special.digamma(half)) / half
    return (2 * half * prior + degrees * variance) / (2 * half + degrees), 2 * half + degrees


def _own_effects(
    effects: NDArray, errors: NDArray, slopes: NDArray, traits: NDArray
) -> tuple[NDArray, NDArray]:
    """Take off what genes of like `traits` share. Also return the composition that was missed.

    Fractions have errors, so some of a difference in composition gets past the regression. It
    moves each gene by its `slopes`, which a robust fit across genes can find. A gene's effect
    and slopes have the same noise, so that fit is in two stages: it uses only the part of the
    slopes that the reference foretells.
    """
    both, own = np.c_[effects, slopes], effects - np.median(effects)
    for _ in range(10):
        scores = own / errors
        spread = max(1.48 * np.median(np.abs(scores)), 1)
        weights = (1 / errors / (1 + (scores / spread / 2) ** 2))[:, None]
        foretold = traits @ np.linalg.lstsq(traits * weights, both * weights)[0]
        rest = both - foretold
        foretold -= np.average(foretold, axis=0, weights=weights[:, 0] ** 2)
        signal, noise = (part.T @ (part * weights**2) for part in (foretold, rest))
        missed = np.linalg.lstsq((signal + WEAK * noise)[1:, 1:], signal[1:, 0])[0]
        own = rest[:, 0] - rest[:, 1:] @ missed
    return own, missed


class _Genes(NamedTuple):
    """A row for each gene."""

    effects: NDArray
    errors: NDArray
    variance: NDArray
    level: NDArray
    profiles: NDArray
    residuals: NDArray

    def take(self, rows: NDArray | slice) -> "_Genes":
        return _Genes(*(part[rows] for part in self))


def _trace(
    genes: _Genes, fractions: NDArray, fit: Regression, term: int, members: NDArray
) -> NDArray:
    """Weigh a change in each type alone against a change in all of them alike.

    How often each of these occurs is learned from the genes themselves.
    """
    space, contrast = fit.space[members], fit.contrasts[term, members]
    blocks = row_blocks(len(genes.effects), 2**16 // len(fractions) + 1)
    parts = (_evidence(genes.take(block), fractions, space, contrast) for block in blocks)
    evidence = np.concatenate(list(parts))
    likelihood, prior = special.softmax(evidence, axis=1), np.ones(evidence.shape[1])
    for _ in range(20):
        chances = likelihood * prior / (likelihood @ prior)[:, None]
        prior = chances.sum(axis=0) + 1
    shares = genes.profiles * fractions.mean(axis=0)
    return chances[:, :-1] + chances[:, -1:] * shares / shares.sum(axis=1, keepdims=True)


def _evidence(genes: _Genes, fractions: NDArray, space: NDArray, contrast: NDArray) -> NDArray:
    """Return the log likelihood that each type alone changed, and last that all did.

    If a type that gives a share s of a gene changes it d times, the sample's logarithm moves by
    log(1 + s·(d − 1)). So the effect says what d would have to be, and the samples with more
    of that type should have moved further.
    """
    fractions = fractions + LEAST_FRACTION / 10
    per_total = genes.level[:, None] / (genes.profiles @ fractions.T)
    evidence = []
    for shares in [
        *(genes.profiles[:, [k]] * fractions[:, k] * per_total for k in range(fractions.shape[1])),
        np.broadcast_to(genes.level[:, None], per_total.shape),
    ]:
        share = shares.mean(axis=1)
        # A type cannot lose more than it has.
        fold = np.maximum(1 + np.expm1(genes.effects) / share, 0.1)
        reached = np.log1p(share * (fold - 1))
        doubt = genes.errors**2 + (SHARE_ERROR * reached) ** 2
        moves = np.log1p(shares * (fold - 1)[:, None])
        moves *= (genes.effects / (moves @ contrast))[:, None]
        unexplained = np.sum(moves**2, axis=1) - np.sum((moves @ space) ** 2, axis=1)
        pattern = np.sum(moves * genes.residuals, axis=1) - unexplained / 2
        evidence.append(
            pattern / genes.variance
            - (genes.effects - reached) ** 2 / doubt / 2
            - (np.log(fold) / USUAL_CHANGE) ** 2 / 2
            # The range of folds that give this effect.
            + reached
            - np.log(share * fold)
        )
    return np.transpose(evidence)
