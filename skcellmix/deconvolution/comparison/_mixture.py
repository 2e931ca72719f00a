"""Say what each gene would be if only the samples' make-up differed, on arrays.

A gene's level in sample i is Σₖ sₖ·aᵢₖ. The sources k are the reference's cell types, then the
cells that it lacks, and last a background that is the same in every sample. aᵢₖ is how much of a
source the sample has, against the typical sample, and sₖ is the source's share of the gene there.

A free regression on the amounts could explain anything away, since sicker patients have both more
neutrophils and more of their alarm genes. But shares are positive and add up to 1, so a gene can
move only as far as its sources did. They start from the reference's, and the samples correct them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..._core._blocks import CACHE_VALUES, row_blocks
from ..._core._linear import ROUNDING, LinearModel, moderate
from .._rows import by_level, depths, measure_content

OTHER, BACKGROUND = -2, -1
# Added to a fraction before its logarithm: less than this cannot be told from none.
LEAST_FRACTION = 0.005
# The SD of the log of a share around the reference's, and where the reference does not know it.
PROFILE_ERROR, NO_PROFILE = 0.7, 2.0
# One gene in this many, of those most specific to a type, serves as a marker.
GENES_PER_MARKER = 50
# Against what the reference's cells would make, a gene this many times as high may be from other
# cells, and one this many times as high is more than a platform explains.
SUSPECT, FOREIGN = 2.0, 10.0
# What other cells and the background give to a usual gene, before the samples are heard.
USUAL_OTHER, USUAL_BACKGROUND = 0.1, 0.02
# The amount of other cells is read from this many genes.
N_WITNESSES = 20
# The shares hardly change after this many steps. None moves a log share by over the longest.
N_STEPS, LONGEST_STEP = 4, 1.5


class Sources(NamedTuple):
    """Genes in the samples, and what the reference foretells of them."""

    logs: NDArray
    """Genes × samples, at one depth and over each gene's mean."""
    order: NDArray
    """The genes, from the lowest."""
    amounts: NDArray
    """Samples × sources: log a."""
    shares: NDArray
    """Genes × sources: s."""
    errors: NDArray
    """Genes × sources: the SD of log s."""
    suspect: NDArray
    """Flags the genes that other cells may make."""
    too_high: NDArray
    """Flags those that no type of the reference could have made."""


class Mixture(NamedTuple):
    """The shares as the samples correct them, with a row for each gene."""

    shares: NDArray
    doubt: NDArray
    """The covariance of their logarithms."""
    net: NDArray
    """What the sources leave of the logs."""
    noise: NDArray
    """Its variance."""
    optimism: NDArray
    """The factor by which fitting the shares has lowered that variance."""
    foreign: NDArray
    """Flags the genes that come mostly from other cells."""


def find_sources(
    values: NDArray, profiles: NDArray, fractions: NDArray, model: LinearModel
) -> Sources:
    """Take genes × samples, genes × types with NaN for an unknown gene, and samples × types."""
    order = by_level(values)
    values = np.divide(values, depths(values, order), dtype=np.float32)
    known, means = ~np.isnan(profiles[:, 0]), values.mean(axis=1)
    # No reference shows that a gene is silent in a type: only that it is low.
    low = np.quantile(profiles[profiles > 0], 0.1)
    profiles = np.nan_to_num(profiles) + low
    fitted = profiles @ fractions.mean(axis=0)
    higher = np.flatnonzero(known & (fitted >= np.median(fitted[known])))
    common = (profiles.sum(axis=1) / profiles.max(axis=1))[higher]
    markers = higher[np.argsort(common)[: max(known.sum() // GENES_PER_MARKER, N_WITNESSES)]]
    content = measure_content(values[markers], profiles[markers] @ fractions.T)
    parts = np.log(fractions + LEAST_FRACTION / 10)
    amounts = parts + np.log(content)[:, None]

    excess = known * means / fitted / np.median((means / fitted)[markers])
    # Where other cells make most of a usual gene, they are likely to make an unknown one.
    too_high = np.where(known, excess > FOREIGN, np.median(excess[higher]) > SUSPECT)
    # In nine samples of ten and in the smallest group, so that a gene which only the patients
    # switch on does not count.
    sides = np.r_[model.contrasts, -model.contrasts] > ROUNDING * np.abs(model.contrasts).max()
    rank = min(len(fractions) // 10, sides.sum(axis=1).min() // 2)
    excess *= np.partition(values, rank, axis=1)[:, rank] / means
    offsets = _offsets(values, means)
    logs = np.log((values + offsets[:, None]) / (means + offsets)[:, None])
    # A missing type that is rare raises its genes by little, so the highest tenth are heard too.
    limit = np.quantile(excess[higher], 0.9).clip(1, SUSPECT)
    high = known & (means > np.median(means))
    other = _other_cells(logs[high], excess[high] / limit, parts, model)

    own = profiles * np.exp(amounts.mean(axis=0))
    shares = np.c_[own / own.sum(axis=1, keepdims=True), USUAL_OTHER + (excess / FOREIGN) ** 2]
    background = ((offsets + values.min()) / (offsets + means)).clip(USUAL_BACKGROUND, 0.99)
    shares = np.c_[shares * ((1 - background) / shares.sum(axis=1))[:, None], background]
    unknown = np.c_[low / profiles, np.ones((len(shares), 2))]
    errors = PROFILE_ERROR + (NO_PROFILE - PROFILE_ERROR) * unknown
    amounts = np.c_[amounts, other, np.zeros(len(other))]
    suspect = too_high | ((excess > limit) | ~known if other.any() else excess > SUSPECT)
    return Sources(logs, order, amounts - amounts.mean(axis=0), shares, errors, suspect, too_high)


def fit_mixture(sources: Sources, model: LinearModel) -> Mixture:
    """Correct each gene's log shares by Gauss-Newton steps, with the reference's as their prior.

    The slope of log Σ s·a on log a is near s in every sample, so one small matrix of the amounts
    gives the curvature of all genes.
    """
    logs, order, amounts, shares, errors, suspect, _ = sources
    spread, sizes = model.residuals(amounts.T), np.exp(amounts.T, dtype=logs.dtype)
    gram, precision = spread @ spread.T, errors**-2
    doubt = np.empty((len(logs), *gram.shape))
    moves, free = np.zeros(shares.shape), np.full(len(logs), model.n_free)
    net = logs - np.log(shares.astype(logs.dtype) @ sizes)
    for _ in range(N_STEPS):
        left = model.residuals(net)
        squares = np.einsum("ij,ij->i", left, left) + ROUNDING**2
        noise = moderate(squares / free, model.n_free, order)[0][:, None]
        pull = left @ spread.T.astype(logs.dtype)
        pull = shares * (pull - np.sum(shares * pull, axis=1, keepdims=True)) / noise
        for b in row_blocks(len(logs), CACHE_VALUES // gram.size):
            doubt[b] = np.linalg.inv(_curvature(shares[b], gram, noise[b], precision[b]))
        step = np.einsum("gkl,gl->gk", doubt, pull - precision * moves)
        moves += step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / LONGEST_STEP, 1)
        shares = special.softmax(np.log(sources.shares) + moves, axis=1)
        net = logs - np.log(shares.astype(logs.dtype) @ sizes)
        used = len(gram) - np.einsum("gkk,gk->g", doubt, precision)
        free = np.maximum(model.n_free - used, model.n_free / 2)
    foreign = suspect & (shares[:, :OTHER].sum(axis=1) < (1 - sources.shares[:, BACKGROUND]) / 2)
    return Mixture(shares, doubt, net, noise[:, 0], model.n_free / free, foreign)


def _curvature(shares: NDArray, gram: NDArray, noise: NDArray, precision: NDArray) -> NDArray:
    """Return J·gram·J / noise plus the prior's, where J = diag(s) − s·sᵀ, for each gene."""
    mixed = shares @ gram
    mixed -= np.sum(mixed * shares, axis=1, keepdims=True) / 2
    result = gram - mixed[:, :, None] - mixed[:, None, :]
    result *= shares[:, :, None] * (shares / noise)[:, None, :]
    np.einsum("gkk->gk", result)[:] += precision
    return result


def _offsets(values: NDArray, means: NDArray) -> NDArray:
    """Return what to add before the logarithm: one count, as the lowest values show it.

    In TPM that is more for a short gene, so a gene with zeros takes its own lowest value, up to
    the median gene's level.
    """
    offsets = np.zeros_like(means)
    if (gaps := ~values.all(axis=1)).any():
        positive = np.where(values > 0, values, np.inf)
        offsets += np.quantile(positive.min(axis=0), 0.9)
        own = np.minimum(positive[gaps].min(axis=1), np.median(means))
        offsets[gaps] = np.maximum(offsets[gaps], own)
    return offsets


def _other_cells(logs: NDArray, excess: NDArray, parts: NDArray, model: LinearModel) -> NDArray:
    """Return the log amount of the cells that the reference lacks, or zeros if none are seen.

    Some genes have an `excess` over 1 only by their platform. Those of a missing type also rise
    and fall together, within the groups and apart from the known `parts`. So do the genes of a
    disease, but those that follow it most clearly are seldom too high in all samples.
    """
    if np.sum(excess > 1) < N_WITNESSES or model.n_free <= parts.shape[1]:
        return np.zeros(len(parts))
    left, spread = model.residuals(logs), model.residuals(parts.T).astype(logs.dtype)
    left -= left @ np.linalg.pinv(spread, 1e-4) @ spread
    weighted = left[excess > 1] * np.log(excess[excess > 1, None])
    axis = weighted.sum(axis=0)
    for _ in range(20):
        axis = (weighted @ axis) @ weighted
        axis /= np.linalg.norm(axis) + ROUNDING
    # Those that follow the axis far, and that follow little else.
    along, lengths = left @ axis, np.linalg.norm(left, axis=1) + ROUNDING
    witnesses = np.argsort(-along * np.abs(along) / lengths)[:N_WITNESSES]
    return logs[witnesses].mean(axis=0) * (np.median(excess[witnesses]) > 1)
