"""The diffusion map estimator."""

import os
from collections.abc import Hashable
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from ..._core._alignment import align_labels
from ..._core._errors import InputError, listing, warn, warn_of_loss
from ..._core._estimators import TableTransformerMixin, validate
from ..._core._parameters import Seed, check_choice, check_number
from ..._core._tables import UNCHECKED, Matrix, Table, TableLike, as_table, dense
from .._input import in_fitted_order
from .._sampling import dense_blocks, fingerprints, first_twin, sample_widely
from ._distances import ANGULAR, Metric, varies
from ._global import GlobalMap, fit_exact, fit_flat, fit_landmarks
from ._local import LocalMap, fit_local, fit_space

# Beyond the first number of cells, a dense kernel takes the second number as landmarks.
EXACT_CELLS, LANDMARKS = 10_000, 2000
# Beyond this many genes, a matrix of genes × genes costs more than a kernel between cells.
WIDE_GENES = 4000
_LENGTHS = "euclidean", "manhattan", "cityblock", "sqeuclidean", "chebyshev", "minkowski"
_OTHERS = "canberra", "braycurtis", "hamming", "jaccard", "jensenshannon"
METRICS = ("auto", *ANGULAR, *_LENGTHS, *_OTHERS)


class DiffusionMapEmbedding(ClassNamePrefixFeaturesOutMixin, TableTransformerMixin, BaseEstimator):
    """Diffusion coordinates: the slowest patterns of a random walk between similar cells.

    By default the walk steps only between near neighbours, so the map follows curved data and
    orders developing cells. `epsilon` chooses the published kernel instead, or the flat limit,
    which is linear. Time and memory are linear in the number of cells.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Coordinates to keep. "auto" applies `eigenvalue_cutoff`, and keeps at least 2.
    max_components : int, default=30
        Eigenvalues to compute, and no more than half the number of cells.
    eigenvalue_cutoff : float, default=0.0
        Keep coordinates up to the last whose eigenvalue exceeds this share of the sum.
        Mayer et al. use 0.02, which drops the coordinates of rare types.
    metric : str or callable, default="auto"
        "auto" is "euclidean" for the local kernel, and otherwise "correlation", which is
        1 − Pearson's. Also "cosine", "manhattan" and others of SciPy. Only the first two allow
        missing values: the published kernel uses the genes that two cells share, and the
        others fill a gap with a mean.
    epsilon : "local", "auto", "wide" or float, default="local"
        The kernel. "local" gives each cell its own width, and first reduces over 50 columns to
        their principal components, shrunk by their noise. A number is ε in exp(−d²/ε), as in
        R's diffusionMap; "auto" takes twice the squared median distance to the ⌈n/100⌉-th
        nearest cell. "wide" is the flat limit 1 + r for a correlation or cosine r, which is
        close to the principal components of cells scaled to unit length.
    n_neighbors : int, default=15
        Cells to which the local kernel steps. A third of them lie within its width.
    scale : bool or "cells", default=False
        For eigenvector ψ and eigenvalue λ, False gives ψ·λ/(1 − λ), which sums over walks of
        all lengths. True gives each coordinate mean 0 and SD 1. "cells" takes ψ·√λ and gives
        each cell length 1, so that a shallow cell lies with the deep ones of its type.
    n_landmarks : int, "auto" or None, default="auto"
        Cells that stand for all, chosen so that small distant groups have some. None is exact,
        which for the published kernel needs an n × n array. "auto" is exact up to 10,000 cells,
        and beyond takes 10,000 for the local kernel and 2,000 for the published one. The flat
        limit needs none up to 4,000 genes.
    random_state : int, RandomState or None, default=None
        Seeds the choice of landmarks. Without them the map is deterministic.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_cells, n_components)
        The training cells' coordinates.
    eigenvalues_ : ndarray
        All that were computed, without the trivial one.
    epsilon_ : float
        The kernel width: infinite for the flat limit, and the median σ² of the local kernel.
    n_components_ : int
        Number of coordinates.
    landmarks_ : ndarray or None
        Positions of the landmarks.

    See Also
    --------
    make_clustering_pipeline : Takes the flat limit, which is better for telling types apart.
    sklearn.manifold.SpectralEmbedding : A relative that cannot place new cells.

    References
    ----------
    Mayer et al. (2018). Developmental diversification of cortical inhibitory interneurons.
    Nature 555:457. doi:10.1038/nature25999

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_swiss_roll
    >>> from skcellmix import DiffusionMapEmbedding
    >>> X, position = make_swiss_roll(1000, random_state=0)
    >>> model = DiffusionMapEmbedding(n_components=2).fit(X)
    >>> model.transform(X[:10]).shape
    (10, 2)
    >>> print(np.corrcoef(model.pseudotime(position < 5), position)[0, 1] > 0.95)
    True
    """

    _names_first = True

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        max_components: int = 30,
        eigenvalue_cutoff: float = 0.0,
        metric: Metric = "auto",
        epsilon: float | str = "local",
        n_neighbors: int = 15,
        scale: bool | str = False,
        n_landmarks: int | str | None = "auto",
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.eigenvalue_cutoff = eigenvalue_cutoff
        self.metric = metric
        self.epsilon = epsilon
        self.n_neighbors = n_neighbors
        self.scale = scale
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Compute the map.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or AnnData of shape (n_cells, n_genes)
            Residuals or other normalised expression.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self._check_parameters()
        table = as_table(X, names_first=True)
        cells, constant = self._check(table, reset=True)
        hashes = fingerprints(cells)
        order, twin = np.argsort(hashes), first_twin(cells, hashes)
        # Constant cells say nothing of the others. Copies would fill a neighbourhood.
        rows = order[~constant[order] & ((twin[order] == order) | (self.epsilon != "local"))]
        if len(rows) < 2:
            raise InputError(
                f"Only {len(rows)} of the cells differ from each other and vary across genes, "
                "so there is nothing to map. Check the input."
            )
        # Where each cell is among the rows. Constant ones are put at the centre afterwards.
        position = np.zeros(len(order), dtype=np.intp)
        position[rows] = np.arange(len(rows))
        position = position[twin]
        self.landmarks_: NDArray | None = None
        asked = 2 if isinstance(self.n_components, str) else self.n_components
        k = max(min(self.max_components, len(rows) // 2), asked)
        self._map: LocalMap | GlobalMap
        if self.epsilon == "local":
            self._map, places = self._fit_local(cells, rows, k)
            moves, nearest = self._map.moves(places)
            raw = moves @ self._map.psi
            self._course = table.rows, np.where(constant, -1, nearest[position])
        else:
            self._map, raw = self._fit_global(cells, rows, k)
        self.epsilon_, self.eigenvalues_ = self._map.epsilon, self._map.eigenvalues
        self.n_components_ = self._n_features_out = self._count_components()
        self._shift, self._factor = self._scaling(raw, np.finfo(cells.dtype).eps)
        self.embedding_ = self._coordinates(raw[position], constant, cells.dtype)
        return self

    def _fit_transform(self, X: TableLike, y: object, **params: object) -> NDArray:
        return self.fit(X, y, **params).embedding_.copy()

    def transform(self, X: TableLike) -> NDArray:
        """Place cells in the fitted map, by one step of the walk (Nyström's extension).

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or AnnData with n_cells rows
            Named genes may come in any order. Those that are missing count as 0, and a
            warning counts them.

        Returns
        -------
        ndarray of shape (n_cells, n_components)
        """
        check_is_fitted(self)
        table, _ = in_fitted_order(self, as_table(X, names_first=True))
        cells, constant = self._check(table, reset=False)
        rows, position = np.unique(first_twin(cells), return_inverse=True)
        placed = self._map.project(cells, rows)[position]
        return self._output(self._coordinates(placed, constant, cells.dtype), X)

    def pseudotime(self, root: ArrayLike | Hashable) -> NDArray:
        """Order the fitted cells by the shortest path to them from where development starts.

        A path steps between near neighbours. Where the cells form islands, as the time points
        of a course do, it crosses from each to the nearest, and a warning says so.

        Parameters
        ----------
        root : mask of shape (n_cells,), or names
            The earliest cells. Where the cells had no names, their positions stand in.

        Returns
        -------
        ndarray of shape (n_cells,)
            The mean path from the nearer half of the root cells, so that a stray one does
            not matter. Only its order has a meaning. Cells beyond a gap that is several times
            as wide as its two islands get NaN, and a warning counts them.
        """
        check_is_fitted(self)
        if not isinstance(self._map, LocalMap):
            raise InputError(
                "Pseudotime needs the local kernel, which follows a curved path. Fit "
                "DiffusionMapEmbedding() to the same residuals, which has `epsilon='local'`."
            )
        names, nearest = self._course
        roots = np.setdiff1d(nearest[_root_cells(root, names)], -1)
        times = np.where(nearest < 0, np.nan, self._map.times(roots)[nearest])
        islands = self._map.islands
        if (beyond := ~np.isin(islands[nearest], islands[roots]) & ~np.isnan(times)).any():
            warn(
                f"A gap parts the root from {beyond.sum():,} of the {len(beyond):,} cells "
                f"({listing(names[beyond], 3)}), and they are timed across it. That is right for "
                "later time points. If they are of another lineage, fit again without them."
            )
        if (lost := np.isnan(times)).any():
            warn_of_loss(
                f"The root cannot reach {lost.sum():,} of the {len(lost):,} cells "
                f"({listing(names[lost], 3)}), so their pseudotime is NaN. If they are of "
                "its lineage, the stages between are missing."
            )
        return times

    @property
    def _metric(self) -> Metric:
        own = "euclidean" if self.epsilon == "local" else "correlation"
        return own if self.metric == "auto" else self.metric

    def _check_parameters(self) -> None:
        check_number("n_components", self.n_components, 1, integer=True, also=("auto",))
        check_number("max_components", self.max_components, 2, integer=True)
        check_number("eigenvalue_cutoff", self.eigenvalue_cutoff, 0, 1)
        check_number("epsilon", self.epsilon, 0, above=True, also=("local", "auto", "wide"))
        check_number("n_neighbors", self.n_neighbors, 2, integer=True)
        check_number("n_landmarks", self.n_landmarks, 10, integer=True, also=("auto", None))
        check_choice("scale", self.scale, [False, True, "cells"])
        if not callable(self.metric):
            check_choice("metric", self.metric, METRICS)

    def _check(self, table: Table, reset: bool) -> tuple[Matrix, NDArray]:
        """Return the cells, and which of them have no defined correlation."""
        correlation = self._metric == "correlation"
        least = {"ensure_min_samples": 3, "ensure_min_features": 1 + correlation} if reset else {}
        floats = {"dtype": (np.float64, np.float32), "order": "C"}
        cells = validate(self, table, reset=reset, **floats, **least, **UNCHECKED)
        if self.metric not in ("auto", "correlation"):
            table.check_finite(cells, "cell", "gene", "Impute it, or use `metric='correlation'`.")
        values = cells.data if isinstance(cells, sparse.csr_array) else cells
        if np.isinf([np.nanmin(values, initial=0), np.nanmax(values, initial=0)]).any():
            infinite = np.where(np.isinf(dense(cells)), np.inf, 0)
            table.check_finite(infinite, "cell", "gene", "Correct it, or mark it as missing.")
        if not correlation:
            return cells, np.zeros(cells.shape[0], dtype=bool)
        constant = ~np.concatenate([varies(dense(cells[block])) for block in dense_blocks(cells)])
        if constant.any():
            warn(
                f"Cell {listing(table.rows[constant])} is constant, so its correlation is "
                "undefined and it is placed at the centre of the map. Remove it."
            )
        return cells, constant

    def _fit_local(self, cells: Matrix, rows: NDArray, k: int) -> tuple[LocalMap, NDArray]:
        """Return the map of `rows`, and their places in the space of its neighbours."""
        space = fit_space(cells, rows, self._metric)
        places = space(cells)[rows]
        chosen = self._choose_landmarks(places, rows, self._count_landmarks(len(rows), EXACT_CELLS))
        return fit_local(space, places[chosen], self.n_neighbors, k), places

    def _fit_global(self, cells: Matrix, rows: NDArray, k: int) -> tuple[GlobalMap, NDArray]:
        """Return the map of `rows`, and ψ·λ for them."""
        metric = self._metric
        flat = self.epsilon == "wide" and metric in ANGULAR
        if flat and cells.shape[1] <= WIDE_GENES and self.n_landmarks in ("auto", None):
            model = fit_flat(cells, rows, metric == "correlation", k)
            return model, model.project(cells, rows)
        width = np.inf if flat else None if isinstance(self.epsilon, str) else float(self.epsilon)
        size = self._count_landmarks(len(rows), LANDMARKS)
        _check_memory(size, cells.dtype)
        if size == len(rows):
            return fit_exact(cells[rows], metric, width, k)
        # In a few dimensions, noise does not hide distant groups.
        sketch = fit_space(cells, rows[:LANDMARKS], "euclidean")(cells)[rows]
        landmarks = rows[self._choose_landmarks(sketch, rows, size)]
        return fit_landmarks(cells, rows, landmarks, metric, width, k)

    def _count_landmarks(self, n_cells: int, usual: int) -> int:
        if isinstance(self.n_landmarks, str):
            return n_cells if n_cells <= EXACT_CELLS else usual
        return min(self.n_landmarks or n_cells, n_cells)

    def _choose_landmarks(self, places: NDArray, rows: NDArray, size: int) -> NDArray:
        """Return the positions, among `rows`, of `size` cells, and record them if not all."""
        if size == len(rows):
            return np.arange(size)
        chosen = sample_widely(places, size, 10, check_random_state(self.random_state))
        self.landmarks_ = np.sort(rows[chosen])
        return chosen

    def _count_components(self) -> int:
        values = self.eigenvalues_
        if not isinstance(self.n_components, str):
            return min(self.n_components, len(values))
        bar = max(self.eigenvalue_cutoff * values.sum(), 1e-6 * values[0])
        return min(max(int(np.sum(values > bar)), 2), len(values))

    def _scaling(self, raw: NDArray, precision: float) -> tuple[NDArray, NDArray]:
        """Return each coordinate's shift, and a factor that makes its extreme positive."""
        values, spread = self.eigenvalues_, raw.std(axis=0, ddof=1)
        shift = np.zeros(len(values))
        if self.scale == "cells":
            divisor = np.sqrt(np.abs(values))
        elif self.scale:
            shift, divisor = raw.mean(axis=0), spread
        else:
            # Between islands a walk never ends. They count as the slowest, or as 1,000 steps.
            endless = np.min(1 - values, initial=1e-3, where=values < 1 - 1e-9)
            divisor = np.maximum(1 - values, endless)
        # Past the rank of the kernel there is only rounding, which must not be scaled up.
        real = np.minimum(np.abs(values), spread) > 100 * precision
        signs = np.where(raw.max(axis=0) - shift >= shift - raw.min(axis=0), 1, -1)
        return shift, np.divide(signs, divisor, out=np.zeros(len(values)), where=real)

    def _coordinates(self, raw: NDArray, constant: NDArray, dtype: np.dtype) -> NDArray:
        raw -= self._shift
        raw *= self._factor
        raw[constant] = 0
        scaled = normalize(raw, copy=False) if self.scale == "cells" else raw
        return scaled[:, : self.n_components_].astype(dtype)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.metric in ("auto", "correlation")
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _root_cells(chosen: ArrayLike | Hashable, names: pd.Index) -> NDArray:
    """Return a mask of the cells that a mask or a list of their `names` chooses."""
    given = np.atleast_1d(np.asarray(chosen, dtype=object))
    if pd.api.types.infer_dtype(given) == "boolean":
        cells = as_table(pd.DataFrame(index=names))
        cells = replace(cells, has_row_names=not isinstance(names, pd.RangeIndex))
        mask = align_labels(chosen, cells, "root").astype(bool)
    elif len(given) == len(names) > 2 and not pd.Index(given).is_unique:
        raise InputError(
            "The cells are given neither as True or False nor by name. Give a mask, as in "
            "labels == 3.",
            "root",
        )
    elif isinstance(names, pd.RangeIndex) and pd.api.types.infer_dtype(given) == "string":
        raise InputError(
            f"The root is given by name ({listing(given, 1)}), but the map was fitted to an array, "
            "which has no names. Call .set_output(transform='pandas') on the normaliser, so that "
            "its residuals keep them, or give a mask, as in labels == 3.",
            "root",
        )
    elif (unknown := ~pd.Index(given).isin(names)).any():
        raise InputError(
            f"There is no cell {listing(given[unknown])}. Give names such as {listing(names[:1])}, "
            "or a mask, as in labels == 3.",
            "root",
        )
    else:
        mask = names.isin(given)
    if not mask.any():
        raise InputError("No cell is chosen. Choose at least one.", "root")
    return mask


def _check_memory(n_cells: int, dtype: np.dtype) -> None:
    """Refuse a kernel that exceeds the machine, or what this process may have."""
    needed = n_cells**2 * dtype.itemsize
    try:
        # Reserving untouched memory is instant. Linux grants more than it can back.
        np.empty(needed, dtype=np.uint8)
        fits = not hasattr(os, "sysconf") or (
            needed < 0.8 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        )
    except MemoryError:
        fits = False
    if not fits:
        raise MemoryError(
            f"The kernel of {n_cells:,} cells needs {needed / 1e9:,.1f} GB, which this "
            "machine cannot give. Use `n_landmarks='auto'`, or fewer landmarks."
        )
