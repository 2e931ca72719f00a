"""The CIBERSORT regressor and the log-normal one, and the input and results that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._core._alignment import align_labels
from ..._core._blocks import row_blocks
from ..._core._errors import InputError, RemarkWarning, issue, listing, warn, warn_of_loss
from ..._core._parameters import Seed, check_number
from ..._core._tables import TableLike, as_table
from ..._core._tasks import run_tasks
from .._rows import Fit, concatenate, p_values, standardize_rows, to_fractions
from ..preparation import _genes
from ..preparation._signature import Signature
from ._cibersort import fit_cibersort
from ._lognormal import fit_lognormal

# Takes genes × types, samples × genes, whether a rough fit will do, and weights of the genes.
Method: TypeAlias = Callable[..., Fit]


class SolverWarning(RemarkWarning, ConvergenceWarning):
    """scikit-learn's warning, with a remedy that the command line can spell."""


class MixtureRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator, ABC):
    """A regression of bulk samples on a signature, in which rows are genes."""

    n_permutations: int
    tol: float
    max_iter: int
    random_state: Seed
    n_jobs: int | None

    def fit(self, X: TableLike, y: TableLike) -> Self:
        """Estimate the fractions of every sample.

        Parameters
        ----------
        X : table of shape (n_genes, n_cell_types)
            The signature.
        y : table of shape (n_genes,) or (n_genes, n_samples)
            The mixtures. If `X` and `y` both name their genes, they align by name.

        Returns
        -------
        self
        """
        check_number("n_permutations", self.n_permutations, 0, 1e6, integer=True)
        check_number("tol", self.tol, 0, above=True)
        check_number("max_iter", self.max_iter, 1, integer=True)
        signature, mixtures, samples, method = self._check(X, y, reset=True)
        _check_signature(signature, getattr(self, "feature_names_in_", None))

        fit = self._run(method, signature, len(mixtures), mixtures.__getitem__, rough=False)
        _warn_of_failures(fit, samples, self.max_iter)
        self.null_correlations_ = self._null_correlations(signature, mixtures)
        self._keep(fit)

        spread = mixtures.std(axis=1, ddof=1)
        self.coef_ = fit.weights * (spread / signature.std(ddof=1))[:, None]
        centre = mixtures.mean(axis=1) + spread * fit.intercept
        self.intercept_ = centre - signature.mean() * self.coef_.sum(axis=1)
        if len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 1:
            self.coef_, self.intercept_ = self.coef_[0], float(self.intercept_[0])
        return self

    def predict(self, X: TableLike) -> NDArray:
        """Return the fitted expression of genes.

        Parameters
        ----------
        X : table of shape (n_genes, n_cell_types)
            Rows of a signature.

        Returns
        -------
        ndarray of shape (n_genes,) or (n_genes, n_samples)
        """
        check_is_fitted(self)
        signature = validate_data(self, _named(X), dtype=np.float64, reset=False)
        return signature @ self.coef_.T + self.intercept_

    def score(self, X: TableLike, y: TableLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the R² of `predict`.

        Parameters
        ----------
        X, y
            As in `fit`.
        sample_weight : array-like of shape (n_genes,), optional
            The weight of each row of `X`.

        Returns
        -------
        float
        """
        X = _named(X)
        if sample_weight is not None:
            table = as_table(X)
            sample_weight = align_labels(sample_weight, table, "The weight")
            if table.has_row_names:
                sample_weight = _aligned(pd.DataFrame(sample_weight, table.rows), y)[0].iloc[:, 0]
        X, y = _aligned(X, y)
        return super().score(X, np.asarray(y), sample_weight)

    def resample(self, X: TableLike, y: TableLike, n_resamples: int = 200) -> Iterator[NDArray]:
        """Refit each sample with random weights on the genes, for intervals.

        Parameters
        ----------
        X, y
            As in `fit`.
        n_resamples : int, default=200
            Number of refits.

        Returns
        -------
        iterator of ndarray of shape (n_resamples, n_cell_types)
            The `weights_` of the refits, for one sample after another.
        """
        check_is_fitted(self)
        check_number("n_resamples", n_resamples, 1, 10_000, integer=True)
        signature, mixtures, _, method = self._check(X, y, reset=False)
        # All samples get the same weights, so none depends on its batch.
        weights = self._generator().exponential(size=(n_resamples, len(signature)))
        tasks = ((signature, np.broadcast_to(y, weights.shape), True, weights) for y in mixtures)
        fits = run_tasks(method, tasks, "Intervals", self.n_jobs, len(mixtures))
        return (fit.weights for fit in fits)

    @abstractmethod
    def _method(self, genes: pd.Index | None = None) -> Method:
        """Return the numerics for these genes, with checked settings."""

    def _keep(self, fit: Fit) -> None:
        self.weights_, self.fractions_ = fit.weights, to_fractions(fit.weights)
        self.rmse_, self.correlation_ = fit.rmse, fit.correlation
        self.p_value_ = p_values(fit.correlation, self.null_correlations_)
        self.n_iter_ = int(fit.n_iter.max())

    def _check(
        self, X: TableLike, y: TableLike, reset: bool
    ) -> tuple[NDArray, NDArray, pd.Index, Method]:
        """Return the markers, the mixtures as samples × genes, their names, and the numerics.

        A `Signature` comes from `regressor_input`, with its samples matched row for row.
        """
        if isinstance(X, Signature):
            X, y = X.markers, y[~X.anchors]
        else:
            X, y = _aligned(Signature.from_table(_named(X)).markers if _name_genes(X, y) else X, y)
        given = as_table(y)
        # scikit-learn refuses repeated names, which samples may have.
        y, samples = given.matrix() if given.has_column_names else y, given.columns
        signature, target = validate_data(
            self, X, y, reset=reset, dtype=np.float64, multi_output=True, ensure_min_samples=2
        )
        mixtures = np.atleast_2d(np.asarray(target, dtype=np.float64).T)
        if get_tags(self).input_tags.positive_only:
            genes, types = as_table(X).rows, as_table(X).columns
            _genes.refuse_negative(pd.DataFrame(signature, genes, types), "signature")
            if (negative := mixtures.min(axis=1) < 0).any():
                warn_of_loss(
                    f"Sample {listing(samples[negative])} has negative values, which are taken "
                    "as 0. Z-scored or batch-corrected data gives wrong fractions."
                )
                mixtures = mixtures.clip(0)
        return signature, mixtures, samples, self._method(as_table(X).rows)

    def _null_correlations(self, signature: NDArray, mixtures: NDArray) -> NDArray:
        """Return the sorted correlations of samples drawn from the pooled values."""
        if not self.n_permutations or not (varies := np.ptp(mixtures, axis=1) > 0).any():
            return np.empty(0)
        pool, rng = mixtures[varies].ravel(), self._generator()

        def draw(block: slice) -> NDArray:
            rows = range(block.start, block.stop)
            return np.array([rng.choice(pool, len(signature), replace=False) for _ in rows])

        # Random values have no platform. A draw with no positive weight ranks last.
        fit = self._run(self._method(), signature, self.n_permutations, draw, rough=True)
        return np.sort(np.nan_to_num(fit.correlation, nan=-1.0))

    def _run(self, method: Method, signature: NDArray, n: int, take: Callable, rough: bool) -> Fit:
        """Fit `n` samples, which `take` gives by slices, in tasks of some 50,000 values."""
        blocks = row_blocks(n, 24 * (2000 // len(signature) + 1))
        tasks = ((signature, take(block), rough) for block in blocks)
        label = "Permutations" if rough else "Samples"
        return concatenate(run_tasks(method, tasks, label, self.n_jobs, len(blocks)))

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))


class CibersortRegressor(MixtureRegressor):
    """Cell-type fractions of bulk samples by ν-support vector regression.

    The method of Newman et al. (2015). **Rows are genes**: `X` is the signature and
    `y` holds the samples, both on a linear scale.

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
        Seeds the permutations and resamples. Nothing else is random.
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

    See Also
    --------
    deconvolve : Takes files and log-scale data, and checks the inputs and the result.
    LogNormalRegressor : More accurate across platforms.

    References
    ----------
    Newman et al. (2015). Robust enumeration of cell subsets from tissue expression
    profiles. Nature Methods 12:453. doi:10.1038/nmeth.3337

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
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.n_permutations = n_permutations
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _method(self, genes: pd.Index | None = None) -> Method:
        nus = np.ravel(self.nu).tolist()
        for nu in nus or [self.nu]:
            check_number("nu", nu, 0, 1, above=True)
        check_number("C", self.C, 0, above=True)
        return partial(fit_cibersort, nus=nus, C=self.C, tol=self.tol, max_iter=self.max_iter)

    def _keep(self, fit: Fit) -> None:
        super()._keep(fit)
        self.nu_ = fit.nu


class LogNormalRegressor(MixtureRegressor):
    """Cell-type fractions of bulk samples by a fit on the log scale.

    Between two platforms each gene is off by a factor. This fit therefore weighs
    ratios, not differences, so that a few very high genes cannot decide it. It suits
    the signatures of :class:`SignatureBuilder`, whose anchor genes it leaves out.

    **Rows are genes**: `X` is the signature and `y` holds the samples, both on a linear
    scale and in any units. Each sample is fitted alone.

    Parameters
    ----------
    platform : DataFrame or None, default=None
        A ``factor`` and a ``weight`` for each gene, as :class:`CellFractionTransformer`
        learns them. With these, each sample also gets a background.
    tol : float, default=1e-8
        Stop when a Newton step would move no fraction by this much.
    n_permutations, max_iter, random_state, n_jobs
        As in :class:`CibersortRegressor`.

    Attributes
    ----------
    fractions_ : ndarray of shape (n_samples, n_cell_types)
        Rows sum to 1. NaN, with a warning, for an empty or constant sample.
    rmse_, correlation_ : ndarray of shape (n_samples,)
        The fit, in natural logarithms.
    weights_, p_value_, null_correlations_, coef_, intercept_, n_iter_
        As in :class:`CibersortRegressor`. The intercept is zero, to within rounding.

    See Also
    --------
    deconvolve : Takes files and log-scale data, and learns the platform from the samples.
    CibersortRegressor : The published method.

    Examples
    --------
    >>> from skcellmix import LogNormalRegressor
    >>> from skcellmix.datasets import make_mixtures
    >>> data = make_mixtures(n_samples=4, n_types=3, random_state=0)
    >>> model = LogNormalRegressor().fit(data.signature, data.mixtures)
    >>> bool(abs(model.fractions_ - data.fractions.to_numpy()).max() < 0.05)
    True
    """

    def __init__(
        self,
        *,
        platform: pd.DataFrame | None = None,
        n_permutations: int = 0,
        tol: float = 1e-8,
        max_iter: int = 300,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.platform = platform
        self.n_permutations = n_permutations
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _method(self, genes: pd.Index | None = None) -> Method:
        method = partial(fit_lognormal, platform=None, tol=self.tol, max_iter=self.max_iter)
        if self.platform is None or genes is None:
            return method
        platform = pd.DataFrame(self.platform).rename(str)
        platform = platform.reindex(genes.astype(str), columns=["factor", "weight"])
        if not (platform > 0).all(axis=None):
            raise InputError("Each gene needs a positive factor and weight.", "platform")
        return partial(method, platform=platform.to_numpy(dtype=float).T)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.target_tags.positive_only = True
        # Weights cannot be negative and there is no intercept, which suits mixtures only.
        tags.regressor_tags.poor_score = True
        return tags


METHODS = {"cibersort": CibersortRegressor, "lognormal": LogNormalRegressor}


def default_regressor(signature: Signature) -> MixtureRegressor:
    """Return the log fit for a built signature, and for any other the method it was made for."""
    return LogNormalRegressor() if signature.built else CibersortRegressor()


def regressor_input(
    regressor: BaseEstimator, signature: Signature, samples: pd.DataFrame
) -> tuple[TableLike, pd.DataFrame]:
    """Return `X` and `y` for prepared samples. Ours are spared from matching them again."""
    is_ours = type(regressor) in METHODS.values()
    return (signature, samples) if is_ours else (signature.markers, samples[~signature.anchors])


def _named(table: TableLike) -> TableLike:
    """Return a table with names as a DataFrame, and leave any other to scikit-learn."""
    adapted = as_table(table, names_first=True)
    return adapted.frame() if adapted.has_column_names else table


def _name_genes(*tables: TableLike) -> bool:
    return all(as_table(table, names_first=True).has_row_names for table in tables)


def _aligned(X: TableLike, y: TableLike) -> tuple[TableLike, TableLike]:
    """Reduce the tables to their shared genes, if both name them."""
    if not _name_genes(X, y):
        return _named(X), _named(y)
    X = _genes.check_table(_named(X), "signature", "cell type")
    y = _genes.check_table(_named(y), "mixtures", "sample")
    naming, keys, shared = _genes.match(X, y, None, {}, remedy="")
    ours = _genes.merge_repeats(X.to_numpy(), naming.known, shared)
    theirs = _genes.merge_repeats(y.to_numpy(), keys, shared)
    return pd.DataFrame(ours, shared, X.columns), pd.DataFrame(theirs, shared, y.columns)


def _check_signature(signature: NDArray, names: NDArray | None) -> None:
    """Refuse a flat signature, and warn of cell types that it cannot separate."""
    if np.ptp(signature) == 0:
        raise InputError(
            "Every value of the signature is the same, so it tells no cell types "
            "apart. Check that the right table was given."
        )
    if len(signature) <= signature.shape[1]:
        return
    names = np.arange(signature.shape[1]) if names is None else names
    columns = standardize_rows(signature.T)
    correlation = columns @ columns.T / (len(signature) - 1)
    for pair in np.argwhere(np.triu(correlation, 1) > 1 - 1e-9):
        warn(
            f"Cell types {listing(names[pair])} have identical profiles in the "
            "signature, so only the sum of their fractions means anything. Merge them."
        )


def _warn_of_failures(fit: Fit, samples: pd.Index, max_iter: int) -> None:
    """Name the samples that have no fractions, or that did not converge."""
    if not fit.converged.all():
        text = f"The solver did not converge for sample {listing(samples[~fit.converged])}."
        issue(SolverWarning(f"{text} Allow more steps: `max_iter={max(10 * max_iter, 1000)}`."))
    failed = np.isnan(fit.rmse)
    if failed.any():
        warn_of_loss(
            f"Fractions are NaN for sample {listing(samples[failed])}: no cell type "
            "has a positive weight. Check that the sample is not empty or constant."
        )
