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
from sklearn.utils import check_random_state

from ..._core._blocks import row_blocks, row_totals
from ..._core._parameters import Seed
from ..._core._tables import Matrix, TableLike, dense
from ..._core._tasks import run_tasks
from .._input import cluster_codes, raw_counts
from .._sampling import dense_blocks, order_cells, take_in_turn
from ..normalisation._covariates import Coding, covariate_table
from ..normalisation._negative_binomial import Design, pearson_residuals
from ..normalisation._normalizer import NBResidualNormalizer

# Most cells from which the variable genes are chosen, and from which one cluster's cuts are.
GENE_CELLS, CUT_CELLS = 4000, 2000
MIN_CELLS, N_FOLDS, COMPRESSION = 10, 4, 3.0
# A cut is sought from each of the first few axes, and may turn among a few more.
N_STARTS, N_AXES = 3, 5
# The axes are found roughly: in this many passes, with this many more to spare.
N_PASSES, SPARE_AXES = 4, 3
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
        result, totals = np.empty_like(cells.counts), cells.totals[:, None]
        for block in dense_blocks(result):
            errors = cells.counts[block] - np.dot(totals[block] * cells.terms[block], self.slopes)
            rows = pearson_residuals(errors, totals[block] * self.shares, self.theta, COMPRESSION)
            rows -= np.outer(rows @ self.swell, self.swell)
            lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
            np.divide(rows, lengths.clip(1e-30)[:, None], out=result[block])
        return result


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
        groups = self.groups(counts, clusters, self.coding.encode(covariates))
        return self.numbers[np.searchsorted(self.parents, clusters) + groups]

    def groups(self, counts: Matrix, clusters: NDArray, design: Design) -> NDArray:
        """Return each cell's group within its cluster."""
        groups = np.zeros(len(clusters), dtype=np.intp)
        for cluster in np.flatnonzero([*map(len, self.cuts)]):
            members = np.flatnonzero(clusters == cluster)
            for rows in (members[block] for block in row_blocks(len(members), CUT_CELLS)):
                cells = self.cells(counts[rows], design.take(rows))
                groups[rows] = apply_cuts(cells, self.cuts[cluster])
        return groups

    def cells(self, counts: Matrix, design: Design) -> Cells:
        """Return all that a cut reads of these cells."""
        batches = design.batch[:, None] == np.arange(self.coding.n_batches)
        parts = (
            dense(counts[:, self.genes]),
            np.maximum(row_totals(counts), 1),
            np.c_[np.ones(len(batches)), batches, design.terms],
        )
        return Cells(*(part.astype(np.float32) for part in parts))


def fit_subclusters(
    counts: Matrix,
    clusters: NDArray,
    covariates: pd.DataFrame,
    random_state: Seed,
    n_jobs: int | None = None,
    fitted: object = None,
) -> tuple[Subclusters, NDArray]:
    """Return the model for `clusters`, which are codes from 0, and each cell's subcluster.

    `fitted` is a step that has learned from these cells. It serves if its fit is the one needed.
    """
    rng = check_random_state(random_state)
    order = rng.permutation(order_cells(counts))
    order = order[row_totals(counts)[order] > 0]
    # Clusters give cells in turn, so that genes which vary within a small one are noticed.
    sample = take_in_turn(order, clusters, GENE_CELLS)
    normalizer = NBResidualNormalizer(slope_limit=0.25, n_jobs=n_jobs)
    is_plain = len(sample) == len(clusters) and not covariates.shape[1]
    if is_plain and isinstance(fitted, NBResidualNormalizer) and _are_alike(fitted, normalizer):
        normalizer = fitted
    else:
        normalizer.fit(counts[sample], covariates=covariates.iloc[sample].reset_index(drop=True))
    variable = normalizer.variable_
    model = Subclusters(normalizer.genes_[variable], Coding(covariates), [], np.empty(0))

    design, sums = model.coding.encode(covariates), np.ones(len(sample)) @ counts[sample]
    shared = (sums[model.genes] / sums.sum(), normalizer.theta_[variable])
    shared = (*(part.astype(np.float32) for part in shared), rng.randint(2**31 - 1))
    members = [order[clusters[order] == c][:CUT_CELLS] for c in range(clusters.max() + 1)]
    tasks = ((model.cells(counts[rows], design.take(rows)), *shared) for rows in members)
    found = run_tasks(find_cuts, tasks, "Clusters", n_jobs, len(members), prefer="threads")
    cuts, own = zip(*found, strict=True)
    parents = (model := model._replace(cuts=list(cuts))).parents
    groups, rest = np.searchsorted(parents, clusters), np.ones(len(clusters), dtype=bool)
    groups[np.concatenate(members)] += np.concatenate(own)
    rest[np.concatenate(members)] = False
    groups[rest] += model.groups(counts[rest], clusters[rest], design.take(rest))
    numbers = np.argsort(np.lexsort((-np.bincount(groups, minlength=len(parents)), parents)))
    return model._replace(numbers=numbers), numbers[groups]


def _are_alike(*normalizers: NBResidualNormalizer) -> bool:
    """Say whether two would fit cells without batches in the same way."""
    first, second = (n.get_params() | {"match_batches": False, "n_jobs": 1} for n in normalizers)
    return first == second


def find_cuts(
    cells: Cells, overall: NDArray, theta: NDArray, seed: int
) -> tuple[list[Cut], NDArray]:
    """Return the cuts of a cluster, whose cells come in random order, and each cell's group.

    The cluster starts as group 0, and the i-th cut makes group i. `overall` has each gene's share
    of the counts in all clusters.
    """
    cuts: list[Cut] = []
    groups, waiting = np.zeros(len(cells.totals), dtype=np.intp), [0]
    while waiting:
        rows = np.flatnonzero(groups == (group := waiting.pop()))
        if len(rows) < 3 * MIN_CELLS or len(overall) < N_AXES:
            continue
        own = cells.take(rows) if cuts else cells
        baseline = _fit_baseline(own, overall, theta)
        residuals = baseline.residuals(own)
        residuals -= (centre := residuals.mean(axis=0))
        direction = _proven_direction(residuals, np.log(own.totals), not cuts, seed)
        if direction is not None:
            scores = (residuals @ direction).astype(float) + centre @ direction
            cuts.append(cut := Cut(group, baseline, direction, _thresholds(scores[:, None])[0]))
            groups[rows[scores > cut.threshold]] = len(cuts)
            waiting += [group, len(cuts)]
    return cuts, groups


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
    sums = cells.terms.T @ cells.counts
    slopes = np.linalg.solve(terms.T * cells.totals @ terms + ridge, sums)
    # Noise is judged halfway to the whole sample, or a stray count of a foreign gene would be huge.
    shares = (sums[0] / cells.totals.sum() + overall) / 2
    mean = shares * cells.totals.mean()
    swell = _unit(sums[0] / np.sqrt(mean + mean**2 / theta), axis=0)
    return Baseline(slopes.astype(np.float32), shares, theta, swell)


def _proven_direction(
    residuals: NDArray, depths: NDArray, is_first: bool, seed: int
) -> NDArray | None:
    """Return the direction of the widest cut that holds on held-out cells, if there is one."""
    axes = _principal_axes(residuals, np.ones((len(residuals), 1), dtype=bool), seed)[0]
    places = residuals @ axes
    turns = _refine(places)
    directions, scores = axes @ turns, places @ turns
    sides = scores > _thresholds(scores)
    sizes = np.minimum(sides.sum(axis=0), len(sides) - sides.sum(axis=0))
    # A gap that the cells which found it do not show will not be found in others.
    hopeful = (sizes >= MIN_CELLS) & (is_first | (_least_gaps(scores, sides) > PARTED))
    if not hopeful.any():
        return None
    folds = np.arange(len(residuals)) % N_FOLDS
    axes = _principal_axes(residuals, folds[:, None] != np.arange(N_FOLDS), seed)
    again = _unit(axes @ (axes.swapaxes(1, 2) @ directions), axis=1)
    tested = (residuals @ again)[folds, np.arange(len(folds))].astype(float)
    variances = np.einsum("ij,ij->j", residuals, residuals) / len(residuals)
    chance = np.mean(variances @ again**2, axis=0)
    if not is_first:
        # Within a subtype, what follows the depth is the quality of the cell.
        trend = np.vander(depths - depths.mean(), 3)
        tested -= trend @ np.linalg.lstsq(trend, tested, rcond=None)[0]
    is_parted = (tested.var(axis=0) > COHERENT * chance) & (_least_gaps(tested, sides) > PARTED)
    holds = hopeful & (is_parted | is_first & (tested.var(axis=0) > GRADED * chance))
    return directions[:, np.argmax(holds * scores.var(axis=0))] if holds.any() else None


def _principal_axes(residuals: NDArray, subsets: NDArray, seed: int) -> NDArray:
    """Return subsets × genes × axes, where each column of `subsets` flags some of the cells.

    This is the randomised SVD of each subset. They share each pass over the residuals.
    """
    (n, n_subsets), n_genes = subsets.shape, residuals.shape[1]
    width = min(N_AXES + SPARE_AXES, n_genes)
    inside = subsets.repeat(width, axis=1).astype(np.float32)
    axes = np.random.default_rng(seed).standard_normal((n_genes, width), np.float32)
    axes = np.tile(axes, n_subsets)
    for _ in range(N_PASSES):
        places = residuals @ axes * inside
        places -= inside * (places.sum(axis=0) / inside.sum(axis=0))
        places = np.linalg.qr(places.reshape(n, n_subsets, width).transpose(1, 0, 2))[0]
        axes = residuals.T @ places.transpose(1, 0, 2).reshape(n, -1)
    axes = axes.reshape(n_genes, n_subsets, width).transpose(1, 0, 2)
    return np.linalg.svd(axes, full_matrices=False)[0][:, :, :N_AXES]


def _unit(values: NDArray, axis: int) -> NDArray:
    return values / np.maximum(np.linalg.norm(values, axis=axis, keepdims=True), 1e-30)


def _refine(places: NDArray) -> NDArray:
    """Turn a cut from each first axis towards the line between its sides, as 2-means does."""
    scores = places[:, :N_STARTS]
    for _ in range(3):
        turns = _unit(places.T @ (scores > _thresholds(scores)), axis=0)
        scores = places @ turns
    return turns


def _thresholds(scores: NDArray) -> NDArray:
    """Return, for each column, the threshold between the two bell curves that fit it best.

    Their sizes count half: ignoring them would halve the larger of two unequal groups, and
    counting them fully would trim the tail off a gradient.
    """
    ranked, n = np.sort(scores.T).astype(float), len(scores)
    below, centred = np.arange(MIN_CELLS, n - MIN_CELLS + 1), ranked - ranked.mean(1, keepdims=True)
    between = centred.cumsum(axis=1)[:, below - 1] ** 2 / (below * (n - below))
    within = np.maximum(np.mean(centred**2, axis=1, keepdims=True) - between, 1e-30)
    best = below[np.argmin(np.log(within) + entr(below / n) + entr(1 - below / n), axis=1)]
    return ranked[np.arange(len(best)), [best - 1, best]].mean(axis=0)


def _least_gaps(scores: NDArray, beyond: NDArray) -> NDArray:
    """Return the gap between the two sides of each column, less two standard errors."""
    sides = np.array([~beyond, beyond])
    sizes = sides.sum(axis=1).clip(1)
    low, high = np.sum(sides * scores, axis=1) / sizes
    within = np.mean((scores - np.where(beyond, high, low)) ** 2, axis=0, dtype=float)
    gap = (high - low) / np.sqrt(within + 1e-30)
    return gap - 2 * np.sqrt(np.sum(1 / sizes, axis=0) + gap**2 / (2 * len(scores)))
