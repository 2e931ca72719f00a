"""Find the genes that change net of composition, and the type they change in, on arrays."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..._core._linear import Estimate, LinearModel
from ._mixture import BACKGROUND, OTHER, Mixture, Sources

# A regression across genes takes one term for this many of them, at most.
GENES_PER_TERM = 20
# The SD of a shift that like genes share, before they are heard.
SHARED_ERROR = 1.0
# Genes with a higher q-value have no change to trace.
TRACED = 0.1
# The SD of the log of a type's own fold change: 2 to 8 times is usual, and 100 times rare.
USUAL_CHANGE = 2.0
# In tracing, the SD of a share's log odds, and that of a pattern's size against the one foretold.
SHARE_ERROR, PATTERN_ERROR = 0.5, 0.6
# A type that makes this much of a gene is named, even if all types changed it alike.
MOST = 0.8


def find_changes(
    sources: Sources, mixture: Mixture, model: LinearModel, confidence: float
) -> Iterator[tuple[dict[str, NDArray], NDArray]]:
    """Test each of the model's terms.

    Yields the tests, and the chance that each type changed the gene, and last that all did, as
    genes × (types + 1). That is NaN for a gene that is not traced.
    """
    level, types = 1 - sources.shares[:, [BACKGROUND]], _among_types(sources.shares)
    # A type's few markers get a term of their own, beside the many genes that it shares.
    traits = np.c_[np.ones(len(level)), level * types, level**2, (level * types - 0.5).clip(0)]
    traits = traits[:, : len(level) // GENES_PER_TERM]
    estimates = (model.estimate(logs, sources.order) for logs in (sources.logs, mixture.net))
    for contrast, total, net in zip(model.contrasts, *estimates, strict=True):
        # How far each source moved between the groups, against the gene's mix of them.
        shifts = contrast @ sources.amounts
        shifts = shifts - (mixture.shares @ shifts)[:, None]
        slopes = mixture.shares * shifts
        doubt = np.einsum("gk,gkl,gl->g", slopes, mixture.doubt, slopes)
        variances = net.variances * mixture.optimism + doubt
        own = _own_effects(net._replace(variances=variances), traits)
        tests, before = own.tests(confidence), total.tests(confidence)
        tests |= {f"total_{name}": before[name] for name in ("effect", "q_value")}

        # No type is sought for a gene of other cells, or for a change that their shift could give.
        traced = (tests["q_value"] < TRACED) & ~mixture.foreign
        traced &= np.abs(own.effects) > np.abs(shifts[:, OTHER])
        genes = Mixture(*(part[traced] for part in mixture))
        chances = np.full((len(traced), types.shape[1] + 1), np.nan)
        chances[traced] = _trace(genes, own.effects[traced], sources.amounts, model, contrast)
        chances[sources.too_high & (chances[:, -1] <= 0.5)] = np.nan
        yield tests, chances


def _among_types(shares: NDArray) -> NDArray:
    return shares[:, :OTHER] / shares[:, :OTHER].sum(axis=1, keepdims=True)


def _own_effects(net: Estimate, traits: NDArray) -> Estimate:
    """Take off what genes of like `traits` share, by a robust regression across genes.

    An error in a type's fraction moves all of its genes together.
    """
    own, errors = net.effects - np.median(net.effects), np.sqrt(net.variances)
    for _ in range(10):
        scores = own / errors
        spread = max(1.48 * np.median(np.abs(scores)), 1)
        weighted = traits.T / (errors * (1 + (scores / spread / 2) ** 2)) ** 2
        doubt = np.linalg.inv(weighted @ traits + np.eye(len(weighted)) / SHARED_ERROR**2)
        own = net.effects - traits @ (doubt @ (weighted @ net.effects))
    return net._replace(effects=own).widened(spread**2 * np.sum(traits @ doubt * traits, axis=1))


def _trace(
    genes: Mixture, effects: NDArray, amounts: NDArray, model: LinearModel, contrast: NDArray
) -> NDArray:
    """Weigh a change in each type alone against a change in all of them alike.

    How often each of these occurs is learned from the genes themselves.
    """
    # An effect is a difference of two weighted means. Each sample's side is about ±1/2.
    size, own = contrast.clip(0).sum(), _among_types(genes.shares)
    sides, effects = size * contrast / (contrast @ contrast), effects[:, None] / size
    patterns = model.residuals(sides * amounts.T)
    evidence = _by_pattern(effects, genes, patterns)[:, :OTHER] + _by_size(effects, own)
    likelihood = special.softmax(np.c_[evidence, np.zeros(len(evidence))], axis=1)
    prior = np.ones(likelihood.shape[1])
    for _ in range(20):
        chances = likelihood * prior / (likelihood @ prior)[:, None]
        prior = chances.sum(axis=0) + 1
    sole, alike = own > MOST, chances[:, -1]
    return np.c_[chances[:, :-1] + sole * alike[:, None], alike * ~sole.any(axis=1)]


def _by_pattern(effects: NDArray, genes: Mixture, patterns: NDArray) -> NDArray:
    """Return the log evidence for each source from the samples that have more of it.

    A type that raises a gene gains a share of it, so the gene follows that type more closely on
    the high side: by 2·tanh(effect / 2) times the log of the type's share in the sample.
    """
    step, gram, shares = 2 * np.tanh(effects / 2), patterns @ patterns.T, genes.shares
    products, mixed = genes.net @ patterns.T, shares @ gram
    seen = step * (products - np.sum(products * shares, axis=1, keepdims=True))
    foretold = step**2 * (np.diag(gram) - 2 * mixed + np.sum(mixed * shares, axis=1, keepdims=True))
    # The normal likelihood, averaged over the pattern's size.
    seen, foretold = (1 + PATTERN_ERROR**2 * x / genes.noise[:, None] for x in (seen, foretold))
    return (seen * np.abs(seen) / foretold - 1) / PATTERN_ERROR**2 / 2 - np.log(foretold) / 2


def _by_size(effects: NDArray, shares: NDArray) -> NDArray:
    """Return the log evidence for each type from the fold change that it alone would need.

    The `shares` lie midway between the two sides, and a type cannot lose more than it has.
    """
    nodes, size = np.linspace(-2.5, 2.5, 7), np.abs(effects)[..., None]
    rest = special.expit(
        SHARE_ERROR * nodes - special.logit(shares.clip(1e-9, 1 - 1e-9))[..., None]
    )
    low, high = ((1 - rest * (1 + sign * np.tanh(size / 2))).clip(1e-9) for sign in (1, -1))
    fold = size + np.log(high / low)
    density = np.exp((size**2 - fold**2) / USUAL_CHANGE**2 / 2) * (1 / low + 1 / high) / 2
    # Only changes that show in the bulk are traced, and those are mostly of a gene's main makers.
    shown = shares * shares.shape[1]
    return np.log(shown * (density @ special.softmax(-(nodes**2) / 2)) + 1e-12)
