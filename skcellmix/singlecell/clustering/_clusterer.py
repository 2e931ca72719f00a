"""The Jaccard-Louvain clusterer, which settles borders by a Student distribution for each cluster.

A graph draws ragged borders, and lets a small cluster keep the stragglers of a large one.
Weighing each cluster by its size and shape returns them. No cell leaves its island, which is
a set of clusters that the graph joins, since no such distribution fits a ring or a crescent.
"""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from ..._core._alignment import align_labels
from ..._core._blocks import add_by_group, row_blocks
from ..._core._estimators import validate
from ..._core._parameters import Seed, check_number
from ..._core._tables import UNCHECKED, Table, TableLike, as_table, dense
from ..._core._tasks import one_blas_thread, run_tasks
from .._sampling import first_twin, nearest_centre, refine_centres, sample_widely
from . import _graph

# A cluster's covariance is blended with this many cells' worth of the clusters' common one.
PRIOR_CELLS = 1000
# More rounds move little, and would let clusters drift from what the graph found.
N_ROUNDS = 8
# Heavy tails let a large cluster keep its odd cells, which a small broad one would collect.
FREEDOM = 10
BEACONS_A_ROUND = 200
# Under resolution="auto": k, Louvain's resolution, and the bounds on a sample for the graph.
FINE_NEIGHBORS, FINE_RESOLUTION, FINE_CELLS = 10, 3.0, (8000, 20_000)
# At a fixed resolution: k, and cells × k in the graph, which makes about a million edges.
PLAIN_NEIGHBORS, PLAIN_LINKS = 30, 300_000
# Borders are settled on this many cells besides the graph's.
BORDER_CELLS = 50_000
# Beyond this many coordinates, a covariance for each cluster costs too much.
BORDER_COORDINATES = 200
VOTERS, SILHOUETTE_CELLS = 10, 5000


class JaccardLouvainClusterer(ClusterMixin, BaseEstimator):
    """Louvain's communities in the shared-neighbour graph of the cells.

    Two cells that share s of their k nearest neighbours are joined, with weight s / (2k − s).
    By default the graph is cut finely, so that rare types come apart; pieces of one type are
    merged again; and every cell goes to the cluster whose size and shape make it likeliest.
    Neither step joins what the graph keeps apart. A cell outside the graph, or with no edge in
    it, takes the label that `predict` gives it. The order of the rows does not matter.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        k. "auto" is 10, or 30 at a fixed `resolution`, and at most the root of the number
        of cells. Mayer et al. use 9.
    resolution : float or "auto", default="auto"
        A number gives Louvain's communities as they are, and more of them the higher it is;
        Mayer et al. use 1. "auto" cuts finely and merges. Each cell then counts among its own
        neighbours, and an edge needs two shared ones.
    max_similarity : float, default=0.37
        Under ``resolution="auto"``, clusters more alike than this are merged, so higher
        values give more clusters: try 0.5 for subtypes. Similarity is the cosine between two
        centres, seen from the average cell, less a penalty for the gap between the clusters.
    max_cells : int, "auto" or None, default="auto"
        Most cells in the graph. Beyond that it holds a sample, in which small distant groups
        are kept. "auto" is a tenth of the cells, but from 8,000 to 20,000, and at a fixed
        `resolution` 300,000 / k. None takes every cell.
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

    See Also
    --------
    make_clustering_pipeline : From raw counts to clusters.
    find_subclusters : A second, finer level.

    References
    ----------
    Mayer et al. (2018). Developmental diversification of cortical inhibitory interneurons.
    Nature 555:457. doi:10.1038/nature25999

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
        resolution: float | str = "auto",
        *,
        max_similarity: float = 0.37,
        max_cells: int | str | None = "auto",
        n_resamples: int = 0,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.resolution = resolution
        self.max_similarity = max_similarity
        self.max_cells = max_cells
        self.n_resamples = n_resamples
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Cluster the cells.

        Parameters
        ----------
        X : array or DataFrame of shape (n_cells, n_coordinates)
            Coordinates, such as those of :class:`DiffusionMapEmbedding`.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        check_number("n_neighbors", self.n_neighbors, 1, integer=True, also=("auto",))
        check_number("resolution", self.resolution, 0, above=True, also=("auto",))
        check_number("max_similarity", self.max_similarity, -1, 1)
        check_number("max_cells", self.max_cells, 2, integer=True, also=("auto", None))
        check_number("n_resamples", self.n_resamples, 0, integer=True)
        points = self._check(as_table(X, names_first=True), reset=True)
        n, rng = len(points), check_random_state(self.random_state)
        distinct = self._order_cells(points)
        members = self._choose_members(points, distinct, rng)
        others = distinct[:: -(-len(distinct) // BORDER_CELLS)]
        others = others[~np.isin(others, members)]
        settings = self._settings(self.n_neighbors_, rng)
        graph, self._labeller = _partition(points[members], points[others], *settings)
        labels = self._label(points)
        self._numbers = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
        self.labels_ = self._numbers[labels]
        edges = graph.tocoo()
        ends = members[edges.row], members[edges.col]
        self.graph_ = sparse.csr_array((edges.data, ends), shape=(n, n))
        self.modularity_ = _graph.modularity(_graph.sum_links(self.graph_, self.labels_))
        self.stability_ = self._stability(points[members], self.labels_[members], rng)
        return self

    def predict(self, X: TableLike) -> NDArray:
        """Give each cell its likeliest cluster.

        At a fixed `resolution`, or beyond 200 coordinates, its ten nearest cells of the graph
        vote instead, each weighted by the inverse of its distance.

        Parameters
        ----------
        X : array or DataFrame of shape (n_cells, n_coordinates)
            Coordinates in the same map as those of `fit`.

        Returns
        -------
        ndarray of shape (n_cells,)
        """
        check_is_fitted(self)
        return self._numbers[self._label(self._check(as_table(X, names_first=True), reset=False))]

    def score(self, X: TableLike, y: ArrayLike | None = None) -> float:
        """Score the labels that `predict` gives.

        Parameters
        ----------
        X : array or DataFrame of shape (n_cells, n_coordinates)
            Coordinates.
        y : array-like of shape (n_cells,), optional
            Known cell types.

        Returns
        -------
        float
            The adjusted Rand index with `y`. Without `y`, the silhouette, which is −1 where
            it is undefined, as for a single cluster.
        """
        check_is_fitted(self)
        table = as_table(X, names_first=True)
        points = self._check(table, reset=False)
        labels = self._label(points)
        if y is not None:
            return adjusted_rand_score(align_labels(y, table, "y"), labels)
        rows = np.random.default_rng(0).permutation(len(labels))[:SILHOUETTE_CELLS]
        if not 1 < len(np.unique(labels[rows])) < len(rows):
            return -1.0
        return float(silhouette_score(points[rows], labels[rows]))

    def _check(self, table: Table, reset: bool) -> NDArray:
        floats = {"dtype": np.float64, "ensure_min_samples": 2 if reset else 1}
        points = validate(self, table, reset=reset, **floats, **UNCHECKED)
        table.check_finite(points, "cell", "coordinate", "Remove the cell.")
        return np.ascontiguousarray(dense(points))

    def _order_cells(self, points: NDArray) -> NDArray:
        """Set k, and return the cells in order of their values, with at most k + 1 copies."""
        if isinstance(self.n_neighbors, str):
            k = FINE_NEIGHBORS if self.resolution == "auto" else PLAIN_NEIGHBORS
            k = max(min(k, round(np.sqrt(len(points)))), 2)
        else:
            k = self.n_neighbors
        self.n_neighbors_ = k
        order = np.argsort(points[:, 0])
        if not np.diff(points[order, 0]).all():
            order = np.lexsort(points.T[::-1])
        # More copies of a cell than fill one neighbourhood add nothing but edges.
        twin = first_twin(points)[order]
        return order[pd.Series(twin).groupby(twin).cumcount() <= k]

    def _choose_members(
        self, points: NDArray, cells: NDArray, rng: np.random.RandomState
    ) -> NDArray:
        """Return those of `cells` that make up the graph, and shrink k to fit them."""
        k, limit = self.n_neighbors_, self.max_cells
        if isinstance(limit, str):
            fine = int(np.clip(len(cells) // 10, *FINE_CELLS))
            limit = fine if self.resolution == "auto" else len(cells)
            limit = max(min(limit, PLAIN_LINKS // k), 10 * k)
        if limit is not None and len(cells) > limit:
            # The thinner the sample, the more a small group depends on being topped up.
            least = round(k * np.clip(len(cells) / limit / 2, 2, 10))
            cells = cells[sample_widely(points[cells], limit, least, rng)]
        self.n_neighbors_ = min(k, len(cells) - 1)
        return cells

    def _settings(self, k: int, rng: np.random.RandomState) -> tuple[int, float | str, float, int]:
        return k, self.resolution, self.max_similarity, rng.randint(2**31 - 1)

    def _label(self, points: NDArray) -> NDArray:
        tasks = [(points[block],) for block in row_blocks(len(points), 8192)]
        parts = run_tasks(self._labeller.predict, tasks, "Labels", self.n_jobs, prefer="threads")
        return np.concatenate(list(parts))

    def _stability(self, points: NDArray, labels: NDArray, rng: np.random.RandomState) -> NDArray:
        n_clusters = self.labels_.max() + 1
        if not self.n_resamples:
            return np.full(n_clusters, np.nan)
        size = max(round(0.8 * len(points)), 2)
        k = min(max(round(0.8 * self.n_neighbors_), 1), size - 1)
        samples = [rng.permutation(len(points))[:size] for _ in range(self.n_resamples)]
        tasks = [(points[rows], *self._settings(k, rng)) for rows in samples]
        results = run_tasks(_recluster, tasks, "Resamples", self.n_jobs)
        overlaps = [
            _graph.best_overlaps(labels[rows], again, n_clusters)
            for rows, again in zip(samples, results, strict=True)
        ]
        return pd.DataFrame(overlaps).mean().to_numpy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Clouds(NamedTuple):
    """Each cluster's label, centre, whitening matrix and log weight."""

    labels: NDArray
    centres: NDArray
    whiteners: NDArray
    offsets: NDArray

    def likeliest(self, points: NDArray, allowed: NDArray) -> NDArray:
        """Return each point's likeliest cluster, of those `allowed` (labels × points)."""
        distances = np.full((len(self.labels), len(points)), np.inf)
        for out, label, centre, whitener in zip(distances, *self[:3], strict=True):
            white = (points[allowed[label]] - centre) @ whitener
            out[allowed[label]] = np.einsum("ij,ij->i", white, white)
        surprise = (FREEDOM + points.shape[1]) / 2 * np.log1p(distances / FREEDOM)
        return self.labels[np.argmax(self.offsets[:, None] - surprise, axis=0)]


class Borders(NamedTuple):
    """What labels any cell. Its nearest beacon says which of the clouds it may join."""

    beacons: NDArray
    allowed: NDArray
    clouds: Clouds

    def predict(self, points: NDArray) -> NDArray:
        """Return each point's cluster."""
        nearest = nearest_centre(points, self.beacons)[0]
        return self.clouds.likeliest(points, self.allowed[:, nearest])


@one_blas_thread()
def settle_borders(seeds: NDArray, labels: NDArray, islands: NDArray, points: NDArray) -> Borders:
    """Start from `seeds` with their `labels`, then assign `points` and refit, a few times.

    `islands` has the island of each label.
    """
    chosen = _choose_beacons(seeds, islands[labels])
    allowed = islands[:, None] == islands[labels[chosen]]
    reachable = allowed[:, nearest_centre(points, seeds[chosen])[0]]
    clouds = _fit_clouds(seeds, labels)
    for _ in range(N_ROUNDS - 1):
        clouds = _fit_clouds(points, clouds.likeliest(points, reachable))
    used = np.isin(clouds.labels, clouds.likeliest(points, reachable))
    return Borders(seeds[chosen], allowed, Clouds(*(part[used] for part in clouds)))


def _choose_beacons(seeds: NDArray, islands: NDArray) -> NDArray:
    """Flag a few of the seeds, such that the nearest of them is on every seed's own island."""
    chosen, lost = np.zeros(len(seeds), dtype=bool), np.arange(len(seeds))
    while lost.size:
        chosen[lost[:: -(-len(lost) // BEACONS_A_ROUND)]] = True
        nearest = nearest_centre(seeds, seeds[chosen])[0]
        lost = np.flatnonzero((islands[chosen][nearest] != islands) & ~chosen)
    return chosen


def _fit_clouds(points: NDArray, labels: NDArray) -> Clouds:
    (n, d), (names, sizes) = points.shape, np.unique(labels, return_counts=True)
    groups = [points[labels == name] for name in names]
    centres = np.array([cells.mean(axis=0) for cells in groups])
    scatters = np.array([(x - c).T @ (x - c) for x, c in zip(groups, centres, strict=True)])
    # The common covariance leans towards a sphere, so that it has an inverse for any cells.
    pooled = scatters.sum(axis=0)
    variance = np.trace(pooled) / (n * d) + 1e-12 * points.var(axis=0).mean() or 1.0
    common = (pooled + d * variance * np.eye(d)) / (n + d)
    covariances = (scatters + PRIOR_CELLS * common) / (sizes + PRIOR_CELLS)[:, None, None]
    roots = np.linalg.cholesky(covariances)
    whiteners = np.array([linalg.solve_triangular(root, np.eye(d), lower=True).T for root in roots])
    log_volumes = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    return Clouds(names, centres, whiteners, np.log(sizes) - log_volumes)


def _partition(
    members: NDArray, others: NDArray, k: int, resolution: float | str, similarity: float, seed: int
) -> tuple[sparse.csr_array, Borders | KNeighborsClassifier]:
    """Return the graph of the `members`, and what gives any cell one of its communities."""
    neighbors = NearestNeighbors(n_neighbors=k).fit(members).kneighbors(return_distance=False)
    if fine := isinstance(resolution, str):
        graph = _graph.jaccard_graph(np.c_[np.arange(len(members)), neighbors], least=2)
    else:
        graph = _graph.jaccard_graph(neighbors)
    # Cells without an edge are labelled as new ones. If none has an edge, all are one cluster.
    linked = (np.diff(graph.indptr) > 0) | (not graph.nnz)
    seeds, among = members[linked], graph[linked][:, linked]
    labels = _graph.louvain(among, FINE_RESOLUTION if fine else float(resolution), seed)
    labels = labels[first_twin(seeds)] * bool(graph.nnz)
    if fine:
        labels = _round_off(seeds, np.unique(labels, return_inverse=True)[1])
        links = _graph.sum_links(among, labels)
        labels = _graph.merge_pieces(seeds, labels, links, similarity)[labels]
    if fine and members.shape[1] <= BORDER_COORDINATES:
        islands = connected_components(_graph.are_joined(_graph.sum_links(among, labels)))[1]
        return graph, settle_borders(seeds, labels, islands, np.r_[members, others])
    voters = KNeighborsClassifier(min(VOTERS, k, len(seeds)), weights="distance")
    return graph, voters.fit(seeds, labels)


def _round_off(points: NDArray, pieces: NDArray) -> NDArray:
    """Let each cell join the nearest piece, whose centre then hangs less on a few edges."""
    centres = refine_centres(points, add_by_group(points, pieces) / np.bincount(pieces)[:, None])
    return np.unique(nearest_centre(points, centres)[0], return_inverse=True)[1]


def _recluster(points: NDArray, *settings: Any) -> NDArray:
    """Return a label for every cell of a resample."""
    return _partition(points, points[:0], *settings)[1].predict(points)
