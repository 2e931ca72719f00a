"""The diffusion map of a walk between near neighbours, which follows curved data.

The kernel is exp(−d²/(σᵢ·σⱼ)), where σ is a cell's distance to a near neighbour (Zelnik-Manor
and Perona 2004). It is sparse, and may fall into islands between which no walk leads.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackNoConvergence, eigsh
from scipy.spatial.distance import jensenshannon
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import randomized_svd

from ..._core._blocks import row_blocks
from ..._core._tables import Matrix, dense
from ..._core._tasks import progress
from .._sampling import dense_blocks
from ._distances import ANGULAR, Metric, undefined_distances, unit_rows
from ._paths import add_bridges, step_costs, time_from

# More columns than this are reduced to as many principal components, from this many values.
N_AXES, AXIS_VALUES = 50, 2**24
# Rows of unit length turn angles into distances, and scikit-learn lacks one name of SciPy's.
SEARCH_METRICS: dict[Metric, Metric] = dict.fromkeys(ANGULAR, "euclidean")
SEARCH_METRICS["jensenshannon"] = jensenshannon
# A step less likely than this is none.
NO_STEP = 1e-9


class Space(NamedTuple):
    """Where neighbours are sought. A gap counts as its gene's mean, or if angular its cell's."""

    metric: Metric
    centre: NDArray | float = 0.0
    axes: NDArray | None = None
    noise: float = 0.0
    """The length of what the axes leave out of a typical cell."""

    def __call__(self, cells: Matrix) -> NDArray:
        """Return the cells' places."""
        return np.concatenate([self._place(dense(cells[block])) for block in dense_blocks(cells)])

    def _place(self, cells: NDArray) -> NDArray:
        cells = unit_rows(cells, self.metric == "correlation") if self.metric in ANGULAR else cells
        places = np.subtract(cells, self.centre, dtype=float)
        places[np.isnan(places)] = 0
        return places if self.axes is None else places @ self.axes


def fit_space(cells: Matrix, rows: NDArray, metric: Metric) -> Space:
    """Centre cells that are compared by angle or length, and denoise them if they are wide."""
    if metric not in (*ANGULAR, "euclidean"):
        return Space(metric)
    some = dense(cells[rows[: max(AXIS_VALUES // cells.shape[1], 2000)]])
    some = unit_rows(some, metric == "correlation") if metric in ANGULAR else some
    known = ~np.isnan(some)
    centre = some.sum(axis=0, dtype=float, where=known) / np.maximum(known.sum(axis=0), 1)
    if min(some.shape) <= N_AXES:
        return Space(metric, centre)
    some = np.where(known, some - centre.astype(some.dtype), 0)
    _, spreads, axes = randomized_svd(some, N_AXES + 1, n_iter=4, random_state=0)
    # With the next component as the level of noise, each counts by its share of signal, twice:
    # noise both blurs the cells' places on an axis, and tilts the axis.
    signal = 1 - (spreads[-1] / np.maximum(spreads[:-1], 1e-30)) ** 2
    lost = np.sum(some**2) - np.sum((spreads[:-1] * signal**2) ** 2)
    noise = np.sqrt(max(lost, 0) / len(some))
    return Space(metric, centre, axes[:-1].T * signal.astype(float) ** 2, noise)


class Walk(NamedTuple):
    """The graph's cells, and the width of the kernel around each."""

    search: NearestNeighbors
    widths: NDArray

    def steps(self, distances: NDArray, nearest: NDArray) -> NDArray:
        """Return the kernel from some cells to their `nearest` cells of the graph."""
        own = _widths(distances)[:, None]
        # A neighbour is at least a third as wide, so that no outlier is cut off.
        kernel = np.exp(-(distances**2) / (own * np.maximum(self.widths[nearest], own / 3)))
        return np.where(kernel > NO_STEP, kernel, 0)


class LocalMap(NamedTuple):
    """A fitted map: for each cell of the graph its place, its island and ψ."""

    space: Space
    walk: Walk
    places: NDArray
    islands: NDArray
    psi: NDArray
    eigenvalues: NDArray

    @property
    def epsilon(self) -> float:
        """The typical width, in the units of ε."""
        return float(np.median(self.walk.widths) ** 2)

    def project(self, cells: Matrix, rows: NDArray) -> NDArray:
        """Return ψ·λ for these `rows` of `cells`."""
        return self.moves(self.space(cells)[rows])[0] @ self.psi

    def moves(self, places: NDArray) -> tuple[sparse.csr_array, NDArray]:
        """Return the chances of one step into the graph, and each cell's nearest in the graph."""
        chances, firsts = [], []
        for block in progress(row_blocks(len(places), 8192), "Placing cells"):
            distances, nearest = self.walk.search.kneighbors(places[block])
            firsts.append(nearest[:, 0].copy())
            kernel = self.walk.steps(distances, nearest)
            kernel *= self.islands[nearest] == self.islands[nearest[:, :1]]
            kernel /= kernel.sum(axis=1, keepdims=True)
            chances.append(_as_graph(kernel, nearest, len(self.islands)))
        return sparse.vstack(chances, format="csr"), np.concatenate(firsts)

    def times(self, roots: NDArray) -> NDArray:
        """Return the pseudotime of each cell of the graph, from those at the positions `roots`."""
        search = self.walk.search
        distances, nearest = search.kneighbors(self.places)
        costs = step_costs(distances, nearest) * (self.walk.steps(distances, nearest) > 0)
        steps = _as_graph(costs, nearest, len(self.places))
        metric = "cityblock" if search.metric == "manhattan" else search.metric
        return time_from(roots, add_bridges(steps, self.places, metric, self.space.noise))


def fit_local(space: Space, places: NDArray, n_neighbors: int, k: int) -> LocalMap:
    """Return the map of distinct cells at these `places`, with `k` eigenpairs."""
    n, metric = len(places), SEARCH_METRICS.get(space.metric, space.metric)
    search = NearestNeighbors(n_neighbors=min(n_neighbors + 1, n), metric=metric).fit(places)
    distances, nearest = search.kneighbors(places)
    if not np.isfinite(distances).all():
        raise undefined_distances(space.metric)
    walk = Walk(search, _widths(distances))
    graph = _as_graph(walk.steps(distances, nearest), nearest, n)
    graph = graph.maximum(graph.T)
    n_islands, islands = connected_components(graph)
    degrees, k = graph.sum(axis=1), min(k, n - 1)

    # Each island beyond the first adds an eigenvalue of 1. Random contrasts tell all apart.
    masses = np.sqrt(np.bincount(islands, degrees) / degrees.sum())
    mixes = np.random.default_rng(0).standard_normal((n_islands, min(n_islands - 1, k)))
    contrasts = np.linalg.qr(np.c_[masses, mixes])[0][:, 1:] / masses[:, None]
    modes = [(1.0, np.arange(n), contrast[islands]) for contrast in contrasts.T]
    for island, mass in enumerate(masses):
        rows = np.flatnonzero(islands == island)
        values, psi = _island_modes(graph[rows][:, rows], k)
        modes += [(value, rows, mode / mass) for value, mode in zip(values, psi.T, strict=True)]
    modes, psi = sorted(modes, key=lambda mode: -mode[0])[:k], np.zeros((n, k))
    for column, (_, rows, mode) in zip(psi.T, modes, strict=True):
        column[rows] = mode
    return LocalMap(space, walk, places, islands, psi, np.array([mode[0] for mode in modes]))


def _island_modes(graph: sparse.csr_array, k: int) -> tuple[NDArray, NDArray]:
    """Return up to `k` eigenvalues after the trivial one, and their ψ."""
    root = np.sqrt(graph.sum(axis=1))
    scaling = sparse.diags_array(1 / root)
    walk, start = scaling @ graph @ scaling, np.random.default_rng(0).standard_normal(len(root))
    if len(root) <= 8 * k:
        values, vectors = np.linalg.eigh(walk.toarray())
    else:
        try:
            values, vectors = eigsh(walk, k + 1, which="LA", v0=start, tol=1e-7, maxiter=40)
        except ArpackNoConvergence:
            # A walk this slow is along a curve or a sheet, whose graph is cheap to factorise.
            values, vectors = eigsh(walk.tocsc(), k + 1, sigma=1 + NO_STEP, v0=start)
    slowest = np.argsort(-values)[: k + 1]
    values, vectors = values[slowest], vectors[:, slowest]
    # Beside a very weak bridge, rounding mixes the first two. Turn the trivial one out exactly.
    rest = np.linalg.qr((root @ vectors)[:, None], mode="complete")[0][:, 1:]
    return values[1:], vectors @ rest * (np.linalg.norm(root) / root)[:, None]


def _widths(distances: NDArray) -> NDArray:
    """Return each cell's distance to the neighbour a third of the way down its list."""
    return np.maximum(distances[:, max(distances.shape[1] // 3, 1)], 1e-100)


def _as_graph(weights: NDArray, nearest: NDArray, n: int) -> sparse.csr_array:
    starts = np.arange(0, weights.size + 1, weights.shape[1])
    graph = sparse.csr_array((weights.ravel(), nearest.ravel(), starts), shape=(len(weights), n))
    graph.eliminate_zeros()
    return graph
