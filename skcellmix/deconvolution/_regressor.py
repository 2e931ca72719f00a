"""The CIBERSORT regressor."""

from collections.abc import Sequence

import numpy as np

from .._core._parameters import Seed, check_number
from ._cibersort import Cibersort
from ._fractions import Fit
from ._mixture_regressor import MixtureRegressor


class CibersortRegressor(MixtureRegressor):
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

    def _method(self) -> Cibersort:
        nus = np.ravel(self.nu).tolist()
        for nu in nus or [self.nu]:
            check_number("nu", nu, 0, 1, above=True)
        check_number("C", self.C, 0, above=True)
        return Cibersort(nus, self.C, self.tol, self.max_iter)

    def _keep(self, fit: Fit) -> None:
        super()._keep(fit)
        self.nu_ = fit.nu
