"""Feature selection by neighbourhood components."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, check_random_state, compute_class_weight

from .._core._blocks import row_blocks
from .._core._errors import InputError, RemarkWarning, warn
from .._core._estimators import TableSelectorMixin
from .._core._parameters import check_number
from .._core._tasks import one_blas_thread, run_tasks
from . import _nca
from ._cohort_checks import check_cohort
from ._folds import encode_groups, encode_outcome, inner_folds

DRAWS_PER_TASK = 10
# Steps of the study's grid that resampling may use. A resample has half of the signal,
# and a larger λ often shrinks all of its weights away.
RESAMPLED_STEPS = 9


class NCASelector(TableSelectorMixin, BaseEstimator):
    """Select the features that put patients near others of their class.

    Neighbourhood component feature selection (Yang et al. 2012; MATLAB's ``fscnca``)
    learns one weight for each feature. A single fit overfits a small cohort, so by
    default the weights are averaged over fits to random halves of the patients and
    of the features. Time grows as patients² × features; memory does not.

    Parameters
    ----------
    alpha : float, "cv" or sequence of float, default="cv"
        The penalty λ. "cv" picks among 20 even steps from 0 to 10 / n_patients by
        inner cross-validation, or when resampling among the first 9. A sequence
        replaces that grid.
    n_features_to_select : int or None, default=None
        Keep this many. None keeps those that pass `threshold`, and when resampling,
        at most half of all features.
    threshold : float, default=0.02
        A feature passes if its weight exceeds ``threshold * max(1, largest weight)``.
    standardize : bool, default=True
        Give each feature SD 1 first.
    class_weight : "balanced", dict or None, default="balanced"
        "balanced" makes the classes count equally, so a rare event is not ignored.
    n_resamples : int, default=80
        Fits to average. 0 is one plain fit on everything, as in MATLAB.
    cv : int or splitter, default=5
        Inner folds for λ. An integer shrinks to the size of the smallest class.
    length_scale : float, default=1.0
        Divides the distances.
    tol : float, default=1e-6
        Gradient at which the plain fit stops.
    max_iter : int, default=1000
        Limit on each fit's L-BFGS steps. The plain fit warns if it is reached.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the resamples.
    n_jobs : int or None, default=None
        Number of joblib workers. Results do not depend on it.

    Attributes
    ----------
    feature_weights_ : ndarray of shape (n_features,)
        Non-negative weights. A constant feature's is 0.
    selection_frequency_ : ndarray of shape (n_features,)
        Of the fits that had a feature, the share in which it passed `threshold`.
    alpha_ : float
        The λ used.
    alphas_ : ndarray of shape (n_alphas,)
        The λ tried; empty if one was given.
    loss_path_ : ndarray of shape (n_alphas, n_folds)
        For each, the held-out patients' mean squared chance of picking another class.
    n_iter_ : int
        Steps that the plain fit took, or the number of resamples.

    Examples
    --------
    >>> from skcellmix import NCASelector
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=1)
    >>> selector = NCASelector(n_features_to_select=3, random_state=0)
    >>> kept = selector.fit(cohort.data, cohort.target).get_feature_names_out()
    >>> list(kept) == cohort.risk_factors
    True
    """

    def __init__(
        self,
        alpha: float | str | Sequence[float] = "cv",
        n_features_to_select: int | None = None,
        *,
        threshold: float = 0.02,
        standardize: bool = True,
        class_weight: Any = "balanced",
        n_resamples: int = 80,
        cv: Any = 5,
        length_scale: float = 1.0,
        tol: float = 1e-6,
        max_iter: int = 1000,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.n_features_to_select = n_features_to_select
        self.threshold = threshold
        self.standardize = standardize
        self.class_weight = class_weight
        self.n_resamples = n_resamples
        self.cv = cv
        self.length_scale = length_scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the weights. Rows with the same `groups` value are one patient."""
        features, outcome = check_cohort(self, X, y)
        self._check_parameters()
        classes, codes = encode_outcome(outcome)
        scaler = StandardScaler(with_std=self.standardize).set_output(transform="default")
        varies = np.ptp(features, axis=0) > 0
        if not varies.any():
            raise InputError("Every feature is constant, so none can be selected.")
        cohort = _nca.Cohort(
            scaler.fit_transform(features[:, varies]) / self.length_scale,
            codes,
            encode_groups(groups, len(codes), X),
            compute_class_weight(self.class_weight, classes=classes, y=outcome)[codes],
        )
        fold_seed, draw_seed = check_random_state(self.random_state).randint(2**31 - 1, size=2)
        self._choose_alpha(cohort, classes, fold_seed)
        fits = self._resample(cohort, draw_seed) if self.n_resamples else self._fit_once(cohort)

        times = np.maximum(np.sum(~np.isnan(fits), axis=0), 1)
        self.feature_weights_, self.selection_frequency_ = np.zeros((2, len(varies)))
        self.feature_weights_[varies] = np.nansum(fits, axis=0) / times
        self.selection_frequency_[varies] = self._passes(np.nan_to_num(fits)).sum(axis=0) / times
        self.support_ = self._select(cohort, varies)
        return self

    def _check_parameters(self) -> None:
        for alpha in list(np.ravel(np.array(self.alpha, dtype=object))) or [self.alpha]:
            check_number("alpha", alpha, 0, also=("cv",))
        check_number(
            "n_features_to_select",
            self.n_features_to_select,
            1,
            self.n_features_in_,
            integer=True,
            also=(None,),
        )
        check_number("threshold", self.threshold, 0)
        check_number("n_resamples", self.n_resamples, 0, integer=True)
        check_number("length_scale", self.length_scale, 0, above=True)
        check_number("tol", self.tol, 0, above=True)
        check_number("max_iter", self.max_iter, 1, integer=True)

    def _choose_alpha(self, cohort: _nca.Cohort, classes: NDArray, seed: int) -> None:
        if isinstance(self.alpha, str):
            grid = np.linspace(0, 10 / len(cohort.y), 20)
            self.alphas_ = grid[:RESAMPLED_STEPS] if self.n_resamples else grid
        elif np.ndim(self.alpha):
            self.alphas_ = np.unique(np.asarray(self.alpha, dtype=float))
        else:
            self.alpha_ = float(np.asarray(self.alpha))
            self.alphas_, self.loss_path_ = np.empty(0), np.empty((0, 0))
            return
        folds = inner_folds(self.cv, classes, cohort.y, cohort.patients, seed)
        tasks = [(cohort, *fold, self.alphas_, self.max_iter) for fold in folds]
        losses = run_tasks(
            _nca.held_out_losses, tasks, len(tasks), label="Penalty", n_jobs=self.n_jobs
        )
        self.loss_path_ = np.column_stack(list(losses))
        # Of equal losses, the last is the sparsest model.
        self.alpha_ = float(self.alphas_[::-1][self.loss_path_.mean(axis=1)[::-1].argmin()])

    def _fit_once(self, cohort: _nca.Cohort) -> NDArray:
        with one_blas_thread():
            everyone = _nca.everyone(cohort)
            weights, self.n_iter_ = everyone.fit(self.alpha_, self.tol, self.max_iter)
        if self.n_iter_ >= self.max_iter:
            warn(ConvergenceWarning("The weights did not converge. Raise max_iter, tol or alpha."))
        return weights[None]

    def _resample(self, cohort: _nca.Cohort, seed: int) -> NDArray:
        self.n_iter_ = self.n_resamples
        draws = _nca.draw_halves(cohort, self.n_resamples, np.random.default_rng(seed))
        blocks = row_blocks(len(draws), DRAWS_PER_TASK)
        tasks = [(cohort, draws[block], self.alpha_, self.max_iter) for block in blocks]
        fits = run_tasks(
            _nca.resampled_weights, tasks, len(tasks), label="Resamples", n_jobs=self.n_jobs
        )
        return np.concatenate(list(fits))

    def _passes(self, weights: NDArray) -> NDArray:
        return weights > self.threshold * np.maximum(1, weights.max(axis=-1, keepdims=True))

    def _select(self, cohort: _nca.Cohort, varies: NDArray) -> NDArray:
        passes = self._passes(self.feature_weights_)
        if not passes.any():
            warn(
                RemarkWarning(
                    "Every weight shrank below the threshold, so features are kept by how "
                    "nearly they escaped. There may be no signal, or alpha is too large."
                )
            )
        count = min(passes.sum(), -(-varies.sum() // 2)) if self.n_resamples else passes.sum()
        count = self.n_features_to_select or max(count, 1)
        # A weight that has shrunk away is only rounding, but its slope still ranks it.
        slope = np.full(len(varies), np.inf)
        if count > passes.sum():
            slope[varies] = _nca.everyone(cohort).evaluate(self.feature_weights_[varies])[1]
        return np.argsort(np.lexsort([slope, -self.feature_weights_ * passes])) < count

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
