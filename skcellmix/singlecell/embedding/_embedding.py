"""The diffusion map estimator."""

import os
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from ..._core._errors import InputError, RemarkWarning, listing, warn
from ..._core._estimators import TableTransformerMixin, validate
from ..._core._parameters import Seed, check_choice, check_flags, check_number
from ..._core._tables import Matrix, Table, TableLike, as_table, dense
from .._input import in_fitted_order
from .._sampling import fingerprints, first_twin, sample_widely
from ._diffusion import DiffusionMap, fit_exact, fit_landmarks
from ._distances import ANGULAR, Metric, constant_rows
from ._wide import WideMap, fit_wide

EXACT_CELLS, LANDMARKS = 10_000, 2000
# Beyond this many genes, a matrix of genes × genes costs more than a kernel between cells.
WIDE_GENES = 4000
METRICS = (
    *ANGULAR,
    "euclidean",
    "manhattan",
    "cityblock",
    "sqeuclidean",
    "chebyshev",
    "minkowski",
    "canberra",
    "braycurtis",
    "hamming",
    "jaccard",
    "jensenshannon",
)


class DiffusionMapEmbedding(ClassNamePrefixFeaturesOutMixin, TableTransformerMixin, BaseEstimator):
    """Diffusion coordinates: the slowest patterns of a random walk between similar cells.

    By default the walk steps between any two cells in proportion to 1 + r, where r is their
    correlation. That map is exact for any number of cells, and is close to the principal
    components of cells scaled to unit length. With a finite `epsilon` the kernel is
    exp(−d²/ε), as in R's diffusionMap. Both work in the precision of the input.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Coordinates to keep. "auto" applies `eigenvalue_cutoff`, and keeps at least 2.
    max_components : int, default=30
        Eigenvalues to compute, and no more than half the number of cells.
    eigenvalue_cutoff : float, default=0.0
        Keep coordinates up to the last whose eigenvalue exceeds this share of the sum.
        Mayer et al. use 0.02, which drops the coordinates of rare types.
    metric : str or callable, default="correlation"
        "correlation" is 1 − Pearson's. Also "cosine", "euclidean", "manhattan" and others of
        SciPy. Only "correlation" allows missing values: a kernel between cells uses the genes
        that both have, and the default map fills a gap with the cell's mean.
    epsilon : float, "auto" or "wide", default="wide"
        The kernel's width. "auto" is twice the squared median distance to the ⌈n/100⌉-th
        nearest cell. "wide" is 1 + r for correlations and cosines, and otherwise "auto".
    scale : bool or "cells", default="cells"
        For eigenvector ψ and eigenvalue λ, "cells" takes ψ·√λ and gives each cell length 1
        over all that were computed, so that a shallow cell lies with the deep ones of its
        type. True gives each coordinate mean 0 and SD 1. False gives ψ·λ/(1 − λ).
    n_landmarks : int, "auto" or None, default="auto"
        Cells that stand for all in a kernel between cells, chosen so that small distant
        groups have some. None is exact, in an n × n array. "auto" is exact up to 10,000
        cells, and takes 2,000 beyond. The default map needs none up to 4,000 genes.
    random_state : int, RandomState or None, default=None
        Seeds the choice of landmarks. Without them the map is deterministic.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_cells, n_components)
        The training cells' coordinates.
    eigenvalues_ : ndarray
        All that were computed, without the trivial one.
    epsilon_ : float
        The kernel width, which is infinite for 1 + r.
    n_components_ : int
        Number of coordinates.
    landmarks_ : ndarray or None
        Positions of the landmarks.

    References
    ----------
    Mayer et al. (2018). Developmental diversification of cortical inhibitory interneurons.
    Nature 555:457. doi:10.1038/nature25999

    Examples
    --------
    >>> import numpy as np
    >>> from skcellmix import DiffusionMapEmbedding
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> DiffusionMapEmbedding(n_components=3).fit(X[:90]).transform(X[90:]).shape
    (10, 3)
    """

    _names_first = True

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        max_components: int = 30,
        eigenvalue_cutoff: float = 0.0,
        metric: Metric = "correlation",
        epsilon: float | str = "wide",
        scale: bool | str = "cells",
        n_landmarks: int | str | None = "auto",
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.eigenvalue_cutoff = eigenvalue_cutoff
        self.metric = metric
        self.epsilon = epsilon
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
        cells, constant = self._check(as_table(X, names_first=True), reset=True)
        hashes = fingerprints(cells)
        order = np.argsort(hashes)
        # Constant cells say nothing of the others, and are placed afterwards.
        rows = order[~constant[order]]
        if len(rows) < 2:
            raise InputError(
                f"Only {len(rows)} of the cells vary across genes, so there are no "
                "correlations to map. Check the input, or use Euclidean distances.",
                "metric",
            )
        self._map, raw = self._fit_map(cells, rows)
        self.epsilon_, self.eigenvalues_ = self._map.epsilon, self._map.eigenvalues
        self.n_components_ = self._n_features_out = self._count_components()
        raw = raw[first_twin(cells, hashes)]
        self._shift, self._factor = self._scaling(raw[rows], np.finfo(cells.dtype).eps)
        self.embedding_ = self._coordinates(raw, constant, cells.dtype)
        return self

    def fit_transform(self, X: TableLike, y: object = None) -> NDArray:
        """Compute the map and return its coordinates.

        Parameters
        ----------
        X, y
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_cells, n_components)
        """
        return self._output(self.fit(X).embedding_.copy(), X, y)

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
        placed = self._map.project(cells)[first_twin(cells)]
        return self._output(self._coordinates(placed, constant, cells.dtype), X)

    def _check_parameters(self) -> None:
        check_number("n_components", self.n_components, 1, integer=True, also=("auto",))
        check_number("max_components", self.max_components, 2, integer=True)
        check_number("eigenvalue_cutoff", self.eigenvalue_cutoff, 0, 1)
        check_number("epsilon", self.epsilon, 0, above=True, also=("auto", "wide"))
        check_number("n_landmarks", self.n_landmarks, 10, integer=True, also=("auto", None))
        if isinstance(self.scale, str):
            check_choice("scale", self.scale, ["cells"])
        else:
            check_flags(scale=self.scale)
        if not callable(self.metric):
            check_choice("metric", self.metric, METRICS)

    def _check(self, table: Table, reset: bool) -> tuple[Matrix, NDArray]:
        """Return the cells, and which of them have no defined correlation."""
        correlation = self.metric == "correlation"
        cells = validate(
            self,
            table,
            reset=reset,
            accept_sparse="csr",
            dtype=(np.float64, np.float32),
            order="C",
            ensure_all_finite=False,
            ensure_min_samples=3 if reset else 1,
            ensure_min_features=2 if reset and correlation else 1,
        )
        if not correlation:
            table.check_finite(cells, "cell", "gene", "Impute it, or use metric='correlation'.")
            return cells, np.zeros(cells.shape[0], dtype=bool)
        values = cells.data if isinstance(cells, sparse.csr_array) else cells
        if np.isinf([np.nanmin(values, initial=0), np.nanmax(values, initial=0)]).any():
            infinite = np.where(np.isinf(dense(cells)), np.inf, 0)
            table.check_finite(infinite, "cell", "gene", "Correct it, or mark it as missing.")
        constant = constant_rows(cells)
        if constant.any():
            warn(
                RemarkWarning(
                    f"Cell {listing(table.rows[constant])} is constant, so its correlation is "
                    "undefined and it is placed at the centre of the map. Remove it."
                )
            )
        return cells, constant

    def _fit_map(self, cells: Matrix, rows: NDArray) -> tuple[DiffusionMap | WideMap, NDArray]:
        """Set the landmarks, and return the map of `rows` and ψ·λ for every cell."""
        asked = 2 if isinstance(self.n_components, str) else self.n_components
        k = max(min(self.max_components, len(rows) // 2), asked)
        wide = self.epsilon == "wide" and self.metric in ANGULAR
        self.landmarks_ = None
        if wide and cells.shape[1] <= WIDE_GENES and self.n_landmarks in ("auto", None):
            wide_map = fit_wide(cells, rows, self.metric == "correlation", k)
            return wide_map, wide_map.project(cells)

        width = np.inf if wide else None if isinstance(self.epsilon, str) else float(self.epsilon)
        if isinstance(self.n_landmarks, str):
            size = len(rows) if len(rows) <= EXACT_CELLS else LANDMARKS
        else:
            size = min(self.n_landmarks or len(rows), len(rows))
        _check_memory(size, cells.dtype)
        if size == len(rows):
            model, projected = fit_exact(cells[rows], self.metric, width, k)
        else:
            landmarks = _choose_landmarks(cells, rows, size, check_random_state(self.random_state))
            model, projected = fit_landmarks(cells, rows, landmarks, self.metric, width, k)
            self.landmarks_ = np.sort(landmarks)
        raw = np.zeros((cells.shape[0], projected.shape[1]))
        raw[rows] = projected
        return model, raw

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
            divisor = np.maximum(1 - values, 1e-6)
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
        tags.input_tags.allow_nan = self.metric == "correlation"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _choose_landmarks(
    cells: Matrix, rows: NDArray, size: int, rng: np.random.RandomState
) -> NDArray:
    """Sample `rows` widely in a few dimensions, where noise does not hide distant groups."""
    if cells.shape[1] <= 50:
        sketch = np.nan_to_num(dense(cells[rows]))
    else:
        genes = cells
        if cells.shape[1] > WIDE_GENES:
            some = dense(cells[rows[:LANDMARKS]])
            genes = cells[:, np.argsort(np.nan_to_num(some).var(axis=0))[-WIDE_GENES // 4 :]]
        sketch = fit_wide(genes, rows, centred=True, k=30).project(genes)[rows]
    return rows[sample_widely(sketch, size, 10, rng)]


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
            "machine cannot give. Use n_landmarks='auto', or fewer landmarks."
        )
