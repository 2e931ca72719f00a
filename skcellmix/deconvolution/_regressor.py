"""The CIBERSORT regressor."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core._errors import DataLossWarning, InputError, RemarkWarning, listing, warn
from .._core._parameters import check_number
from . import _fractions, _genes


class CibersortRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Cell-type fractions of bulk samples by ν-support vector regression.

    The method of Newman et al. (2015). **Rows are genes**: `X` is the signature and
    `y` holds the samples, both on a linear scale. For files, log-scale data and
    checks on the inputs see :func:`deconvolve`; for a step in a clinical model see
    :class:`CellFractionTransformer`.

    Parameters
    ----------
    nu : float or sequence of float, default=(0.25, 0.5, 0.75)
        Values in (0, 1] to try. Each sample keeps the one of lowest RMSE.
    C : float, default=1.0
        Weight of the errors against the ridge penalty.
    n_permutations : int, default=0
        Size of the null distribution behind `p_value_`.
    tol : float, default=1e-9
        Duality gap per gene at which to stop, relative to a typical gene's value.
    max_iter : int, default=100
        Limit on Newton steps. Reaching it gives a ``ConvergenceWarning``.
    random_state : int, RandomState or None, default=None
        Seeds the permutations. Nothing else is random.
    n_jobs : int or None, default=None
        Number of joblib workers. Results do not depend on it.

    Attributes
    ----------
    fractions_ : ndarray of shape (n_samples, n_cell_types)
        Rows sum to 1. NaN, with a warning, where no weight is positive.
    weights_ : ndarray of shape (n_samples, n_cell_types)
        The regression weights on the standardised scale, before clipping.
    nu_, rmse_, correlation_, p_value_ : ndarray of shape (n_samples,)
        The ν kept and its fit. P-values are NaN without permutations.
    null_correlations_ : ndarray of shape (n_permutations,)
        The sorted null distribution.
    coef_ : ndarray of shape (n_samples, n_cell_types) or (n_cell_types,)
        With `intercept_`, the regression on the scale of `y`, as `predict` uses it.
    intercept_ : ndarray of shape (n_samples,) or float
        A float where `y` is one-dimensional.
    n_iter_ : int
        Most Newton steps that any sample took.

    Examples
    --------
    >>> from skcellmix import CibersortRegressor
    >>> from skcellmix.datasets import make_mixtures
    >>> data = make_mixtures(n_samples=4, n_types=3, random_state=0)
    >>> model = CibersortRegressor().fit(data.signature, data.mixtures)
    >>> bool(abs(model.fractions_ - data.fractions.to_numpy()).max() < 0.05)
    True
    """

    def __init__(
        self,
        nu: float | Sequence[float] = (0.25, 0.5, 0.75),
        *,
        C: float = 1.0,
        n_permutations: int = 0,
        tol: float = 1e-9,
        max_iter: int = 100,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.n_permutations = n_permutations
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Estimate the fractions of every sample.

        Parameters
        ----------
        X : array-like of shape (n_genes, n_cell_types)
            The signature.
        y : array-like of shape (n_genes,) or (n_genes, n_samples)
            The mixtures. If `X` and `y` are both labelled, they align by gene.
        """
        settings = self._settings()
        X, y = _align_if_labelled(X, y)
        names = getattr(y, "columns", None)
        if isinstance(y, pd.Series) and y.name is not None:
            names = pd.Index([y.name])
        signature, target = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, ensure_min_samples=2
        )
        mixtures = np.atleast_2d(np.asarray(target, dtype=np.float64).T)
        if names is None:
            names = pd.RangeIndex(len(mixtures))
        check_signature(signature, getattr(self, "feature_names_in_", None))

        fit = _fractions.fit_mixtures(signature, mixtures, settings, self.n_jobs)
        warn_of_failures(fit, names)
        self.weights_ = fit.weights
        self.fractions_ = _fractions.to_fractions(fit.weights)
        self.nu_, self.rmse_, self.correlation_ = fit.nu, fit.rmse, fit.correlation
        self.n_iter_ = int(fit.n_iter.max())
        self.null_correlations_ = self._null(signature, mixtures)
        self.p_value_ = _fractions.p_values(fit.correlation, self.null_correlations_)

        spread = mixtures.std(axis=1, ddof=1)
        self.coef_ = fit.weights * (spread / signature.std(ddof=1))[:, None]
        self.intercept_ = (
            mixtures.mean(axis=1)
            + spread * fit.intercept
            - signature.mean() * self.coef_.sum(axis=1)
        )
        if target.ndim == 1:
            self.coef_, self.intercept_ = self.coef_[0], float(self.intercept_[0])
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the fitted expression of the genes in the signature `X`."""
        check_is_fitted(self)
        signature = validate_data(self, X, dtype=np.float64, reset=False)
        return signature @ self.coef_.T + self.intercept_

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: Any = None) -> float:
        """Return the R² of `predict`, aligning labelled inputs by gene."""
        if sample_weight is not None and _labelled(X, y):
            weights = pd.Series(np.asarray(sample_weight), pd.DataFrame(X).index)
            sample_weight = _align_if_labelled(weights.to_frame(), y)[0].iloc[:, 0]
        return super().score(*_align_if_labelled(X, y), sample_weight)

    def _settings(self) -> _fractions.Settings:
        nus = np.ravel(self.nu).tolist()
        for nu in nus or [self.nu]:
            check_number("nu", nu, 0, 1, above=True)
        check_number("C", self.C, 0, above=True)
        check_number("n_permutations", self.n_permutations, 0, 1e6, integer=True)
        check_number("tol", self.tol, 0, above=True)
        check_number("max_iter", self.max_iter, 1, integer=True)
        return _fractions.Settings(nus, self.C, self.tol, self.max_iter)

    def _seed(self) -> int:
        return check_random_state(self.random_state).randint(2**31 - 1)

    def _null(self, signature: NDArray, mixtures: NDArray) -> NDArray:
        settings = self._settings()
        if not self.n_permutations:
            return np.empty(0)
        return _fractions.null_correlations(
            signature, mixtures, settings, self.n_permutations, self._seed(), self.n_jobs
        )


def check_signature(signature: NDArray, names: Any) -> None:
    """Refuse a flat signature, and warn of cell types that it cannot separate."""
    if np.ptp(signature) == 0:
        raise InputError(
            "Every value of the signature is the same, so it tells no cell types "
            "apart. Check that the right table was given."
        )
    if len(signature) <= signature.shape[1]:
        return
    names = np.arange(signature.shape[1]) if names is None else np.asarray(names)
    columns = _fractions.standardize_rows(signature.T)
    correlation = columns @ columns.T / (len(signature) - 1)
    for pair in np.argwhere(np.triu(correlation, 1) > 1 - 1e-9):
        warn(
            RemarkWarning(
                f"Cell types {listing(names[pair])} have identical profiles in the "
                "signature, so only the sum of their fractions means anything. Merge them."
            )
        )


def warn_of_failures(fit: _fractions.Fit, samples: pd.Index) -> None:
    """Name the samples that have no fractions, or that did not converge."""
    if not fit.converged.all():
        warn(
            ConvergenceWarning(
                f"The solver did not converge for sample {listing(samples[~fit.converged])}"
                ". Raise max_iter or tol."
            )
        )
    failed = np.isnan(fit.rmse)
    if failed.any():
        warn(
            DataLossWarning(
                f"Fractions are NaN for sample {listing(samples[failed])}: no cell type "
                "has a positive weight. Check that the sample is not empty or constant."
            )
        )


def _labelled(X: Any, y: Any) -> bool:
    return isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)


def _align_if_labelled(X: Any, y: Any) -> tuple[Any, Any]:
    if not _labelled(X, y):
        return X, y
    signature, mixtures = _genes.align(X, y)
    return signature, mixtures.iloc[:, 0] if isinstance(y, pd.Series) else mixtures
