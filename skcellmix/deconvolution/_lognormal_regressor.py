"""The log-normal regressor."""

from sklearn.utils import Tags

from .._core._parameters import Seed
from ._lognormal import LogNormal
from ._mixture_regressor import MixtureRegressor


class LogNormalRegressor(MixtureRegressor):
    """Cell-type fractions of bulk samples by a fit on the log scale.

    Between two platforms each gene is off by a factor. This fit therefore weighs
    ratios, not differences, so that a few very high genes cannot decide it. It suits
    the signatures of :class:`SignatureBuilder`, whose anchor genes it leaves out.

    **Rows are genes**: `X` is the signature and `y` holds the samples, both on a linear
    scale and in any units. For files, log-scale data and checks on the inputs see
    :func:`deconvolve`.

    Parameters
    ----------
    n_permutations : int, default=0
        Size of the null distribution behind `p_value_`.
    tol : float, default=1e-8
        Stop when a Newton step would move no fraction by this much.
    max_iter : int, default=300
        Limit on Newton steps. Reaching it gives a ``ConvergenceWarning``.
    random_state : int, RandomState or None, default=None
        Seeds the permutations and resamples. Nothing else is random.
    n_jobs : int or None, default=None
        Number of joblib workers. Results do not depend on it.

    Attributes
    ----------
    fractions_ : ndarray of shape (n_samples, n_cell_types)
        Rows sum to 1. NaN, with a warning, for an empty or constant sample.
    weights_ : ndarray of shape (n_samples, n_cell_types)
        The regression weights, on the standardised scale of :class:`CibersortRegressor`.
    rmse_, correlation_, p_value_ : ndarray of shape (n_samples,)
        The fit, in natural logarithms. P-values are NaN without permutations.
    null_correlations_ : ndarray of shape (n_permutations,)
        The sorted null distribution.
    coef_ : ndarray of shape (n_samples, n_cell_types) or (n_cell_types,)
        The weights on the scale of `y`, as `predict` uses them.
    intercept_ : ndarray of shape (n_samples,) or float
        Zero, to within rounding.
    n_iter_ : int
        Most Newton steps that any sample took.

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
        n_permutations: int = 0,
        tol: float = 1e-8,
        max_iter: int = 300,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_permutations = n_permutations
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _method(self) -> LogNormal:
        return LogNormal(self.tol, self.max_iter)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.target_tags.positive_only = True
        # Weights cannot be negative and there is no intercept, which suits mixtures only.
        tags.regressor_tags.poor_score = True
        return tags
