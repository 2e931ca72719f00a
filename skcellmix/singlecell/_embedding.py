"""The diffusion map estimator."""

import os
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._core._errors import InputError, RemarkWarning, listing, warn
from .._core._estimators import TableTransformerMixin, validate
from .._core._parameters import check_choice, check_number
from .._core._tables import as_table
from . import _diffusion
from ._distances import constant_rows
from ._duplicates import first_twin

EXACT_CELLS, LANDMARKS = 10_000, 2000
METRICS = (
    "correlation",
    "cosine",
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
    """Diffusion coordinates of cells, as R's diffusionMap computes them.

    The kernel is exp(−d²/ε) over all pairs of cells. The exact method holds one
    n × n array; with landmarks, time and memory are linear in n. Both work in the
    precision of the input, float32 or float64.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Coordinates to keep. "auto" applies `eigenvalue_cutoff`, and keeps at least 2.
    max_components : int, default=50
        Eigenvalues to compute, and no more than half the number of cells.
    eigenvalue_cutoff : float, default=0.02
        Keep coordinates up to the last whose eigenvalue exceeds this share of the sum.
    metric : str or callable, default="correlation"
        "correlation" is 1 − Pearson's, over the genes that both cells have where
        values are missing. Also "cosine", "euclidean", "manhattan" and others of SciPy.
    epsilon : float or "auto", default="auto"
        "auto" is twice the squared median distance to the ⌈n/100⌉-th nearest cell.
    scale : bool, default=True
        Give each coordinate mean 0 and SD 1. Otherwise it is ψ·λ/(1 − λ).
    n_landmarks : int, "auto" or None, default="auto"
        Cells that stand for all. None is exact. "auto" is exact up to 10,000 cells,
        and takes 2,000 landmarks beyond.
    random_state : int, RandomState or None, default=None
        Seeds the choice of landmarks. The exact method is deterministic.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_cells, n_components)
        The training cells' coordinates. The largest value in each is positive.
    eigenvalues_ : ndarray
        All that were computed, without the trivial one.
    epsilon_ : float
        The kernel width.
    n_components_ : int
        Number of coordinates.
    landmarks_ : ndarray or None
        Positions of the landmarks.

    Examples
    --------
    >>> import numpy as np
    >>> from skcellmix import DiffusionMapEmbedding
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> DiffusionMapEmbedding(n_components=3).fit(X[:90]).transform(X[90:]).shape
    (10, 3)
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        max_components: int = 50,
        eigenvalue_cutoff: float = 0.02,
        metric: Any = "correlation",
        epsilon: float | str = "auto",
        scale: bool = True,
        n_landmarks: int | str | None = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.eigenvalue_cutoff = eigenvalue_cutoff
        self.metric = metric
        self.epsilon = epsilon
        self.scale = scale
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the map of `X`, cells × genes, dense or sparse."""
        self._check_parameters()
        cells, constant = self._check(X, reset=True)
        # Constant cells say nothing of the others, and are placed afterwards.
        usable = np.flatnonzero(~constant)
        if len(usable) < 2:
            raise InputError(
                f"Only {len(usable)} of the cells vary across genes, so there are no "
                "correlations to map. Check the input, or use metric='euclidean'."
            )
        landmarks = self._choose_landmarks(len(usable), cells.dtype)
        self.landmarks_ = None if landmarks is None else usable[landmarks]
        model, projected = self._fit_map(cells[usable] if constant.any() else cells, landmarks)
        self.epsilon_, self.eigenvalues_ = model.epsilon, model.eigenvalues
        self.n_components_ = self._n_features_out = k = self._count_components()
        self._map = model._replace(numerator=model.numerator[:, :k])

        raw = np.empty((len(constant), k))
        raw[usable] = projected[:, :k]
        if constant.any():
            raw[constant] = self._map.project(cells[constant])
        raw = raw[first_twin(cells)]
        self._shift, self._factor = self._scaling(raw, np.finfo(cells.dtype).eps)
        self.embedding_ = ((raw - self._shift) * self._factor).astype(cells.dtype)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> NDArray:
        """Compute the map of `X` and return its coordinates."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> NDArray:
        """Place cells in the fitted map, by the Nyström extension."""
        check_is_fitted(self)
        cells, _ = self._check(X, reset=False)
        raw = self._map.project(cells)[first_twin(cells)]
        return ((raw - self._shift) * self._factor).astype(cells.dtype)

    def _check_parameters(self) -> None:
        check_number("n_components", self.n_components, 1, integer=True, also=("auto",))
        check_number("max_components", self.max_components, 2, integer=True)
        check_number("eigenvalue_cutoff", self.eigenvalue_cutoff, 0, 1)
        check_number("epsilon", self.epsilon, 0, above=True, also=("auto",))
        check_number("n_landmarks", self.n_landmarks, 10, integer=True, also=("auto", None))
        if not callable(self.metric):
            check_choice("metric", self.metric, METRICS)

    def _check(self, X: Any, reset: bool) -> tuple[Any, NDArray]:
        """Return the cells, and which of them have no defined correlation."""
        correlation = self.metric == "correlation"
        table = as_table(X, names_first=True)
        cells = validate(
            self,
            table,
            reset=reset,
            accept_sparse="csr",
            dtype=(np.float64, np.float32),
            ensure_all_finite="allow-nan",
            ensure_min_samples=3 if reset else 1,
            ensure_min_features=2 if reset and correlation else 1,
        )
        if not correlation:
            remedy = "Impute it, or use metric='correlation'."
            table.check_finite(cells, "cell", "gene", remedy)
            return cells, np.zeros(cells.shape[0], dtype=bool)
        constant = constant_rows(cells)
        if constant.any():
            warn(
                RemarkWarning(
                    f"Cell {listing(table.rows[constant])} is constant, "
                    "so its correlation is undefined and it is placed at the centre of the "
                    "map. Remove it."
                )
            )
        return cells, constant

    def _choose_landmarks(self, n_cells: int, dtype: np.dtype) -> NDArray | None:
        if isinstance(self.n_landmarks, str):
            size = n_cells if n_cells <= EXACT_CELLS else LANDMARKS
        else:
            size = min(self.n_landmarks or n_cells, n_cells)
        _check_memory(size, dtype)
        if size == n_cells:
            return None
        rng = check_random_state(self.random_state)
        return np.sort(rng.choice(n_cells, size, replace=False))

    def _fit_map(
        self, cells: Any, landmarks: NDArray | None
    ) -> tuple[_diffusion.DiffusionMap, NDArray]:
        asked = 2 if isinstance(self.n_components, str) else self.n_components
        k = max(min(self.max_components, cells.shape[0] // 2), asked)
        epsilon = None if isinstance(self.epsilon, str) else float(self.epsilon)
        if landmarks is None:
            return _diffusion.fit_exact(cells, self.metric, epsilon, k)
        return _diffusion.fit_landmarks(cells, landmarks, self.metric, epsilon, k)

    def _count_components(self) -> int:
        values = self.eigenvalues_
        if not isinstance(self.n_components, str):
            return min(self.n_components, len(values))
        bar = max(self.eigenvalue_cutoff * values.sum(), 1e-6 * values[0])
        return min(max(int(np.sum(values > bar)), 2), len(values))

    def _scaling(self, raw: NDArray, precision: float) -> tuple[NDArray, NDArray]:
        """Return the shift and the factor, with its sign, of each coordinate."""
        values, spread = self.eigenvalues_[: raw.shape[1]], raw.std(axis=0, ddof=1)
        shift = raw.mean(axis=0) if self.scale else np.zeros(len(values))
        divisor = spread if self.scale else np.maximum(1 - values, 1e-6)
        # Past the rank of the kernel there is only rounding, which must not be scaled up.
        real = np.minimum(np.abs(values), spread) > 100 * precision
        centred = raw - shift
        signs = np.sign(centred[np.abs(centred).argmax(axis=0), np.arange(len(values))])
        return shift, np.divide(signs, divisor, out=np.zeros(len(values)), where=real)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.metric == "correlation"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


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
