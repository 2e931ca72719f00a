"""Subclusters: cut a cluster in two, again and again, for as long as a cut proves itself.

A cell's residuals are measured from the average cell of its own group, so a uniform group shows
nothing but noise, however much its cells differ in depth. Cuts are sought along the principal
axes of these residuals, and judged on cells that had no part in finding the axes.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state
from sklearn.utils.extmath import randomized_svd

from ..._core._blocks import row_blocks, row_totals
from ..._core._parameters import Seed
from ..._core._tables import Matrix, TableLike, dense
from ..._core._tasks import run_tasks
from .._input import cluster_codes, raw_counts
from .._sampling import order_cells, take_in_turn
from ..normalisation._covariates import Coding, covariate_table
from ..normalisation._negative_binomial import Design, pearson_residuals
from ..normalisation._normalizer import NBResidualNormalizer

# Most cells from which the variable genes are chosen, and from which one cluster's cuts are.
GENE_CELLS, CUT_CELLS = 4000, 2000
MIN_CELLS, N_FOLDS, COMPRESSION = 10, 4, 3.0
# A cut is sought from each of the first few axes, and may turn among a few more.
N_STARTS, N_AXES = 3, 5
# Coherence is the variance along a cut, over what its genes would give if they varied
# independently. Noise has 1 for any number of cells. At 2, signal equals noise.
COHERENT = 2.0
# The gap is the distance between the two sides, in their own SDs. Halving a bell curve gives 2.65.
PARTED = 3.0
# A cluster's first cut needs no gap if its signal is twice the noise, since subtypes such as
# naive and memory T cells shade into each other. Later cuts would slice that gradient for ever.
GRADED = 3.0


def find_subclusters(
    counts: TableLike,
    labels: ArrayLike,
    random_state: Seed = None,
    *,
    covariates: TableLike | None = None,
    n_jobs: int | None = None,
) -> NDArray:
    """Split each cluster into subclusters, wherever a split proves itself.

    A cluster is cut in two along the direction in which its cells differ most, provided that
    the same genes rise and fall together in held-out cells. Its parts are cut again only at a
    gap. So a uniform cluster stays whole, however many cells it has.

    Parameters
    ----------
    counts : sparse matrix, array, DataFrame, Counts or AnnData of shape (n_cells, n_genes)
        Raw counts.
    labels : array-like of shape (n_cells,)
        Each cell's cluster.
    random_state : int, RandomState or None, default=None
        Seeds the samples and the folds. The order of the rows does not matter.
    covariates : DataFrame, Series or array with n_cells rows, optional
        What must not split a cluster, such as the batch, as for :class:`NBResidualNormalizer`.
    n_jobs : int or None, default=None
        Number of joblib workers. Results do not depend on it.

    Returns
    -------
    ndarray of shape (n_cells,)
        Text: the subclusters of cluster 3 are ``"3_0"``, ``"3_1"`` and so on, from the largest.
        A cluster that stays whole has only the first.

    See Also
    --------
    find_markers : With ``within=labels``, what sets a subcluster apart from its siblings.

    Examples
    --------
    >>> from skcellmix import find_subclusters
    >>> from skcellmix.datasets import make_counts
    >>> cells = make_counts(500, 1000, random_state=0)
    >>> labels = ["one" if label == "type 0" else "rest" for label in cells.labels]
    >>> sorted(set(find_subclusters(cells.counts, labels, random_state=0)))
    ['one_0', 'rest_0', 'rest_1', 'rest_2']
    """
    table, matrix = raw_counts(counts)
    (clusters, names), columns = cluster_codes(labels, table), covariate_table(covariates, table)
    model, codes = fit_subclusters(matrix, clusters, columns, random_state, n_jobs)
    return model.names(names).to_numpy(dtype=object)[codes]


class Cells(NamedTuple):
    """Each cell's counts of the variable genes, its total, and 1 followed by its covariates."""

    counts: NDArray
    totals: NDArray
    terms: NDArray

    def take(self, rows: NDArray) -> "Cells":
        """Return some of the cells."""
        return Cells(*(part[rows] for part in self))


class Baseline(NamedTuple):
    """A group's counts, as shares of a cell's total: their slopes on the terms, and their noise."""

    slopes: NDArray
    shares: NDArray
    theta: NDArray
    swell: NDArray
    """The direction in which all residuals move when one large gene distorts the total."""

    def residuals(self, cells: Cells) -> NDArray:
        """Return each cell's residuals, scaled to length 1."""
        totals = cells.totals[:, None]
        errors = cells.counts - np.dot(totals * cells.terms, self.slopes)
        rows = pearson_residuals(errors, totals * self.shares, self.theta, COMPRESSION)
        rows -= np.outer(rows @ self.swell, self.swell)
        return normalize(rows, copy=False)


class Cut(NamedTuple):
    """Cells of `group` that lie beyond the threshold leave it for a new group."""

    group: int
    baseline: Baseline
    direction: NDArray
    threshold: float


class Subclusters(NamedTuple):
    """What puts any cell of a known cluster in one of its subclusters."""

    genes: NDArray
    coding: Coding
    cuts: list[list[Cut]]
    numbers: NDArray
    """The subcluster's code for each group that the cuts make, cluster after cluster."""

    @property
    def parents(self) -> NDArray:
        """The cluster of each subcluster."""
        return np.repeat(np.arange(len(self.cuts)), [len(cuts) + 1 for cuts in self.cuts])

    def names(self, clusters: pd.Index) -> pd.Index:
        """Return the label of each subcluster, given those of the clusters."""
        stems = clusters[self.parents]
        ranks = np.arange(len(stems)) - np.searchsorted(self.parents, self.parents)
        return pd.Index([f"{s}_{rank}" for s, rank in zip(stems, ranks, strict=True)])

    def predict(self, counts: Matrix, clusters: NDArray, covariates: pd.DataFrame) -> NDArray:
        """Return the code of each cell's subcluster. Genes must be in the order of the fit."""
        design = self.coding.encode(covariates)
        groups = np.searchsorted(self.parents, clusters)
        for cluster in np.flatnonzero([*map(len, self.cuts)]):
            members = np.flatnonzero(clusters == cluster)
            for rows in (members[block] for block in row_blocks(len(members), CUT_CELLS)):
                cells = self.cells(counts[rows], design.take(rows))
                groups[rows] += apply_cuts(cells, self.cuts[cluster])
        return self.numbers[groups]

    def cells(self, counts: Matrix, design: Design) -> Cells:
        """Return all that a cut reads of these cells."""
        batches = design.batch[:, None] == np.arange(self.coding.n_batches)
        parts = (
            dense(counts[:, self.genes]),
            np.maximum(counts.sum(axis=1, dtype=float), 1),
            np.c_[np.ones(len(batches)), batches, design.terms],
        )
        return Cells(*(part.astype(np.float32) for part in parts))


def fit_subclusters(
    counts: Matrix,
    clusters: NDArray,
    covariates: pd.DataFrame,
    random_state: Seed,
    n_jobs: int | None = None,
) -> tuple[Subclusters, NDArray]:
    """Return the model for `clusters`, which are codes from 0, and each cell's subcluster."""
    rng = check_random_state(random_state)
    order = rng.permutation(order_cells(counts))
    order = order[row_totals(counts)[order] > 0]
    # Clusters give cells in turn, so that genes which vary within a small one are noticed.
    sample = take_in_turn(order, clusters, GENE_CELLS)
    normalizer = NBResidualNormalizer(slope_limit=0.25, n_jobs=n_jobs)
    normalizer.fit(counts[sample], covariates=covariates.iloc[sample].reset_index(drop=True))
    variable = normalizer.variable_
    model = Subclusters(normalizer.genes_[variable], Coding(covariates), [], np.empty(0))

    design, sums = model.coding.encode(covariates), np.ones(len(sample)) @ counts[sample]
    shared = (sums[model.genes] / sums.sum(), normalizer.theta_[variable])
    shared = (*(part.astype(np.float32) for part in shared), rng.randint(2**31 - 1))
    members = [order[clusters[order] == c][:CUT_CELLS] for c in range(clusters.max() + 1)]
    tasks = ((model.cells(counts[rows], design.take(rows)), *shared) for rows in members)
    cuts = run_tasks(find_cuts, tasks, "Clusters", n_jobs, len(members), prefer="threads")
    model = model._replace(cuts=list(cuts))
    parents = model.parents
    groups = model._replace(numbers=np.arange(len(parents))).predict(counts, clusters, covariates)
    numbers = np.argsort(np.lexsort((-np.bincount(groups, minlength=len(parents)), parents)))
    return model._replace(numbers=numbers), numbers[groups]


def find_cuts(cells: Cells, overall: NDArray, theta: NDArray, seed: int) -> list[Cut]:
    """Return the cuts of a cluster, whose cells come in random order.

    The cluster starts as group 0, and the i-th cut makes group i. `overall` has each gene's share
    of the counts in all clusters.
    """
    cuts: list[Cut] = []
    waiting = [(0, cells)]
    while waiting:
        group, cells = waiting.pop()
        if len(cells.totals) < 3 * MIN_CELLS or len(overall) < N_AXES:
            continue
        baseline = _fit_baseline(cells, overall, theta)
        residuals = baseline.residuals(cells)
        centred = residuals - residuals.mean(axis=0)
        direction = _proven_direction(centred, np.log(cells.totals), not cuts, seed)
        if direction is not None:
            scores = residuals @ direction
            cuts.append(cut := Cut(group, baseline, direction, _threshold(scores)))
            beyond = scores > cut.threshold
            waiting += [(group, cells.take(~beyond)), (len(cuts), cells.take(beyond))]
    return cuts


def apply_cuts(cells: Cells, cuts: list[Cut]) -> NDArray:
    """Return the group of each cell of the cluster."""
    groups = np.zeros(len(cells.totals), dtype=np.intp)
    for new, cut in enumerate(cuts, 1):
        if (rows := np.flatnonzero(groups == cut.group)).size:
            scores = cut.baseline.residuals(cells.take(rows)) @ cut.direction.astype(float)
            groups[rows[scores > cut.threshold]] = new
    return groups


def _fit_baseline(cells: Cells, overall: NDArray, theta: NDArray) -> Baseline:
    terms = cells.terms.astype(float)
    # One cell's worth of ridge keeps a batch near the others, where the group has little of it.
    ridge = cells.totals.mean() * np.diag(np.arange(terms.shape[1]) > 0)
    slopes = np.linalg.solve(terms.T * cells.totals @ terms + ridge, cells.terms.T @ cells.counts)
    # Noise is judged halfway to the whole sample, or a stray count of a foreign gene would be huge.
    shares = (cells.counts.sum(axis=0) / cells.totals.sum() + overall) / 2
    mean = shares * cells.totals.mean()
    swell = normalize(cells.counts.mean(axis=0, keepdims=True) / np.sqrt(mean + mean**2 / theta))
    return Baseline(slopes.astype(np.float32), shares, theta, swell[0])


def _proven_direction(
    residuals: NDArray, depths: NDArray, is_first: bool, seed: int
) -> NDArray | None:
    """Return the direction of the widest cut that holds on held-out cells, if there is one."""
    axes = _principal_axes(residuals, seed)
    places = residuals @ axes
    directions = axes @ np.column_stack([_refine(places, start) for start in places.T[:N_STARTS]])
    held_out, noise = np.empty((len(residuals), N_STARTS)), np.zeros(N_STARTS)
    folds, variances = np.arange(len(residuals)) % N_FOLDS, residuals.var(axis=0)
    for fold in range(N_FOLDS):
        others = residuals[folds != fold]
        others -= others.mean(axis=0)
        axes = _principal_axes(others, seed)
        again = normalize(axes @ (axes.T @ directions), axis=0)
        held_out[folds == fold] = residuals[folds == fold] @ again
        noise += variances @ again**2 / N_FOLDS
    if not is_first:
        # Within a subtype, what follows the depth is the quality of the cell.
        trend = np.vander(depths - depths.mean(), 3)
        held_out -= trend @ np.linalg.lstsq(trend, held_out, rcond=None)[0]
    best, widest = None, 0.0
    for direction, tested, chance in zip(directions.T, held_out.T, noise, strict=True):
        scores = residuals @ direction
        beyond = scores > _threshold(scores)
        if MIN_CELLS <= beyond.sum() <= len(beyond) - MIN_CELLS and scores.var() > widest:
            is_parted = tested.var() > COHERENT * chance and _least_gap(tested, beyond) > PARTED
            if is_parted or (is_first and tested.var() > GRADED * chance):
                best, widest = direction, scores.var()
    return best


def _principal_axes(residuals: NDArray, seed: int) -> NDArray:
    options = {"n_oversamples": 3, "n_iter": 3, "transpose": False, "random_state": seed}
    return randomized_svd(residuals, N_AXES, **options)[2].T


def _refine(places: NDArray, scores: NDArray) -> NDArray:
    """Turn a cut towards the line between the centres of its two sides, as 2-means does."""
    for _ in range(3):
        direction = (scores > _threshold(scores)) @ places
        direction /= np.linalg.norm(direction) or 1
        scores = places @ direction
    return direction


def _threshold(scores: NDArray) -> float:
    """Return the threshold between the two bell curves that fit the scores best.

    Their sizes count half: ignoring them would halve the larger of two unequal groups, and
    counting them fully would trim the tail off a gradient.
    """
    ranked = np.sort(scores).astype(float)
    below = np.arange(MIN_CELLS, len(ranked) - MIN_CELLS + 1)
    between = np.cumsum(ranked - ranked.mean())[below - 1] ** 2 / (below * (len(ranked) - below))
    share, within = below / len(ranked), np.maximum(ranked.var() - between, 1e-30)
    best = below[np.argmin(np.log(within) + entr(share) + entr(1 - share))]
    return ranked[best - 1 : best + 1].mean()


def _least_gap(scores: NDArray, beyond: NDArray) -> float:
    """Return the gap between the two sides, less two standard errors."""
    high, low = scores[beyond], scores[~beyond]
    within = (len(high) * high.var() + len(low) * low.var()) / len(scores)
    gap = (high.mean() - low.mean()) / np.sqrt(within + 1e-30)
    return gap - 2 * np.sqrt(1 / len(high) + 1 / len(low) + gap**2 / (2 * len(scores)))
