"""The second, finer level of clusters."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from ..._core._blocks import row_blocks, row_totals
from ..._core._parameters import Seed
from ..._core._tables import Matrix, TableLike, dense
from ..._core._tasks import run_tasks
from .._input import cluster_codes, raw_counts
from .._sampling import order_cells
from ..normalisation._covariates import Coding, covariate_table
from ..normalisation._normalizer import NBResidualNormalizer
from ..normalisation._pools import Design
from ._cuts import Cells, Cut, apply_cuts, find_cuts

# Most cells from which the variable genes are chosen, and from which one cluster's cuts are.
GENE_CELLS, CUT_CELLS = 4000, 2000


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
    turns = pd.Series(order).groupby(clusters[order]).cumcount().to_numpy()
    sample = order[np.argsort(turns, kind="stable")[:GENE_CELLS]]
    normalizer = NBResidualNormalizer(slope_limit=0.25, n_jobs=n_jobs)
    normalizer.fit(counts[sample], covariates=covariates.iloc[sample].reset_index(drop=True))
    variable = normalizer.variable_
    model = Subclusters(normalizer.genes_[variable], Coding(covariates), [], np.empty(0))

    design, sums = model.coding.encode(covariates), np.ones(len(sample)) @ counts[sample]
    shared = (sums[model.genes] / sums.sum(), normalizer.theta_[variable])
    shared = (*(part.astype(np.float32) for part in shared), rng.randint(2**31 - 1))
    members = [order[clusters[order] == c][:CUT_CELLS] for c in range(clusters.max() + 1)]
    tasks = ((model.cells(counts[rows], design.take(rows)), *shared) for rows in members)
    cuts = run_tasks(
        find_cuts, tasks, len(members), label="Clusters", n_jobs=n_jobs, prefer="threads"
    )
    model = model._replace(cuts=list(cuts))
    parents = model.parents
    groups = model._replace(numbers=np.arange(len(parents))).predict(counts, clusters, covariates)
    numbers = np.argsort(np.lexsort((-np.bincount(groups, minlength=len(parents)), parents)))
    return model._replace(numbers=numbers), numbers[groups]
