"""The Jaccard-Louvain clusterer."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._core._blocks import row_blocks
from .._core._estimators import validate
from .._core._parameters import check_number
from .._core._tables import as_table
from .._core._tasks import run_tasks
from . import _graph
from ._duplicates import first_twin

AUTO_NEIGHBORS = 30
# Cells × neighbours in the graph under max_cells="auto": about a million edges.
AUTO_LINKS = 300_000
VOTERS = 10
SILHOUETTE_CELLS = 5000


class JaccardLouvainClusterer(ClusterMixin, BaseEstimator):
    """Louvain's communities in the shared-neighbour graph of the cells.

    Every two cells that share s of their k nearest neighbours are joined, with weight
    s / (2k − s). A cell outside the graph, or with no edge in it, takes the label
    that `predict` gives it. The defaults suit naming cell types; Mayer et al. (2018)
    over-cluster with ``n_neighbors=9, resolution=1.0`` to find contaminants.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        k. "auto" is 30, or the root of the number of cells if that is less.
    resolution : float, default=0.3
        Higher values give more clusters.
    max_cells : int, "auto" or None, default="auto"
        Most cells in the graph; beyond that it holds a random sample. "auto" is
        300,000 / k, so 10,000 cells at k = 30. None takes every cell.
    n_resamples : int, default=0
        Times to cluster a random 80% of the cells again, for `stability_`.
    random_state : int, RandomState or None, default=None
        Seeds Louvain's method and the samples.
    n_jobs : int or None, default=None
        Number of joblib workers. Results do not depend on it.

    Attributes
    ----------
    labels_ : ndarray of shape (n_cells,)
        Clusters, numbered from the largest.
    graph_ : sparse array of shape (n_cells, n_cells)
        The symmetric Jaccard graph.
    modularity_ : float
        Modularity of `labels_` on `graph_`, at resolution 1.
    stability_ : ndarray of shape (n_clusters,)
        Each cluster's mean Jaccard overlap with its best match in the resamples.
        Under about 0.75, a cluster is an arbitrary cut. NaN without resamples.
    n_neighbors_ : int
        The k that was used.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skcellmix import JaccardLouvainClusterer
    >>> X, y = make_blobs([60, 40], n_features=5, random_state=0)
    >>> JaccardLouvainClusterer(random_state=0).fit(X).score(X, y)
    1.0
    """

    # With routing on, Pipeline.score passes sample_weight=None and needs a taker.
    __metadata_request__score: ClassVar = {"sample_weight": None}

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        resolution: float = 0.3,
        *,
        max_cells: int | str | None = "auto",
        n_resamples: int = 0,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.resolution = resolution
        self.max_cells = max_cells
        self.n_resamples = n_resamples
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Cluster `X`, cells × coordinates."""
        check_number("n_neighbors", self.n_neighbors, 1, integer=True, also=("auto",))
        check_number("resolution", self.resolution, 0, above=True)
        check_number("max_cells", self.max_cells, 2, integer=True, also=("auto", None))
        check_number("n_resamples", self.n_resamples, 0, integer=True)
        points = self._check(X, reset=True)
        n, rng = len(points), check_random_state(self.random_state)
        twin = first_twin(points)
        members = self._choose_members(twin, rng)
        graph, communities = _cluster(
            points[members], self.n_neighbors_, self.resolution, rng.randint(2**31 - 1)
        )

        # Only cells with an edge vote, unless there are none.
        joined = np.diff(graph.indptr) > 0 if graph.nnz else np.ones(len(members), bool)
        voters, labels = members[joined], np.full(n, -1)
        labels[voters] = communities[joined] if graph.nnz else 0
        labels[voters] = labels[voters][first_twin(points[voters])]
        self._voters = NearestNeighbors(n_neighbors=min(VOTERS, self.n_neighbors_, len(voters)))
        self._voters.fit(points[voters])
        self._votes = labels[voters]
        rest = np.flatnonzero(labels < 0)
        if rest.size:
            labels[rest] = self._predict(points[rest])

        self.labels_ = _number_by_size(labels)
        self._votes = self.labels_[voters]
        edges = graph.tocoo()
        self.graph_ = sparse.csr_array(
            (edges.data, (members[edges.row], members[edges.col])), shape=(n, n)
        )
        self.modularity_ = _graph.modularity(self.graph_, self.labels_)
        self.stability_ = self._stability(points[members], self.labels_[members], rng)
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """Label cells by a vote of the nearest training cells, the nearer the louder."""
        check_is_fitted(self)
        return self._predict(self._check(X, reset=False))

    def score(self, X: ArrayLike, y: ArrayLike | None = None) -> float:
        """Score `predict(X)`: its adjusted Rand index with `y`, or its silhouette.

        A silhouette is −1 where it is undefined, as for a single cluster.
        """
        labels = self.predict(X)
        if y is not None:
            return adjusted_rand_score(y, labels)
        rows = np.random.default_rng(0).permutation(len(labels))[:SILHOUETTE_CELLS]
        if not 1 < len(np.unique(labels[rows])) < len(rows):
            return -1.0
        return float(silhouette_score(self._check(X, reset=False)[rows], labels[rows]))

    def _check(self, X: Any, reset: bool) -> NDArray:
        table = as_table(X, names_first=True)
        points = validate(
            self,
            table,
            reset=reset,
            dtype=np.float64,
            ensure_all_finite=False,
            ensure_min_samples=2 if reset else 1,
        )
        table.check_finite(points, "cell", "coordinate", "Remove the cell.")
        return points

    def _choose_members(self, twin: NDArray, rng: np.random.RandomState) -> NDArray:
        """Set k, and return the cells that make up the graph."""
        if isinstance(self.n_neighbors, str):
            k = min(AUTO_NEIGHBORS, max(round(np.sqrt(len(twin))), 2))
        else:
            k = self.n_neighbors
        # More copies of a cell than fill one neighbourhood add nothing but edges.
        members = np.flatnonzero(pd.Series(twin).groupby(twin).cumcount() <= k)
        limit = max(AUTO_LINKS // k, 10 * k) if isinstance(self.max_cells, str) else self.max_cells
        if limit is not None and len(members) > limit:
            members = np.sort(rng.choice(members, limit, replace=False))
        self.n_neighbors_ = min(k, len(members) - 1)
        return members

    def _predict(self, points: NDArray) -> NDArray:
        blocks = row_blocks(len(points), 8192)
        tasks = ((self._voters, self._votes, points[block]) for block in blocks)
        parts = run_tasks(
            _ask, tasks, len(blocks), label="Labels", n_jobs=self.n_jobs, prefer="threads"
        )
        return np.concatenate(list(parts))

    def _stability(self, points: NDArray, labels: NDArray, rng: np.random.RandomState) -> NDArray:
        n_clusters = self.labels_.max() + 1
        if not self.n_resamples:
            return np.full(n_clusters, np.nan)
        size = max(round(0.8 * len(points)), 2)
        k = min(max(round(0.8 * self.n_neighbors_), 1), size - 1)
        samples = [rng.permutation(len(points))[:size] for _ in range(self.n_resamples)]
        tasks = [(points[rows], k, self.resolution, rng.randint(2**31 - 1)) for rows in samples]
        results = run_tasks(_cluster, tasks, len(tasks), label="Stability", n_jobs=self.n_jobs)
        overlaps = [
            _graph.best_overlaps(labels[rows], again, n_clusters)
            for rows, (_, again) in zip(samples, results, strict=True)
        ]
        return pd.DataFrame(overlaps).mean().to_numpy()


def _cluster(
    points: NDArray, k: int, resolution: float, seed: int
) -> tuple[sparse.csr_array, NDArray]:
    neighbors = NearestNeighbors(n_neighbors=k).fit(points).kneighbors(return_distance=False)
    graph = _graph.jaccard_graph(neighbors)
    return graph, _graph.louvain(graph, resolution, seed)


def _ask(voters: NearestNeighbors, votes: NDArray, points: NDArray) -> NDArray:
    distances, nearest = voters.kneighbors(points)
    return _graph.vote(votes[nearest], distances)


def _number_by_size(labels: NDArray) -> NDArray:
    _, first, codes, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort([first, -sizes]))[codes]
