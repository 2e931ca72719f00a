"""The CIBERSORT regressor and the log-normal one."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from ..._core._errors import InputError
from ..._core._parameters import Seed, check_number
from ..signature._format import Signature
from ._base import Method, MixtureRegressor
from ._cibersort import fit_cibersort
from ._fit import Fit
from ._lognormal import fit_lognormal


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
