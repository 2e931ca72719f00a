"""The Bayes-tuned support vector classifier, and the risks that follow from its scores.

The log-odds of class k are slope · scoreₖ + offsetₖ (Platt 1999, for any number of
classes). An SVM that weighs class k by wₖ aims at the boundary where wₖ · riskₖ is equal
for all, which offsets of −log wₖ describe. Other offsets are fitted only where they
improve Akaike's criterion.

``CalibratedClassifierCV`` is as accurate, but its one-model form takes only folds that hold out
each row once, and its risks can run against the SVM's scores and predictions.
"""

from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import OptimizeResult, minimize
from scipy.special import log_softmax, softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import get_scorer
from sklearn.svm import SVC
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..._core._errors import InputError
from ..._core._parameters import Seed, check_number
from ..._core._tables import TableLike, as_table
from ..._core._tasks import one_blas_thread
from ..cohort._folds import Splitter
from ..cohort._scaling import Scale
from ..cohort._training import CohortClassifier, Training, check_training, merge_copies
from . import _search

# An SVM's time grows as rows² or faster, so a candidate is trained on about this many at most.
MOST_ROWS = 600
# A positive slope keeps the risks in the order of the scores, however poor those are.
LEAST_SLOPE = 1e-3


class BayesSVC(CohortClassifier):
    """A Gaussian-kernel SVM whose σ and box are tuned by Bayesian optimisation.

    The kernel is exp(−‖a − b‖² / 2σ²). The search starts near the median distance
    between patients, then lets a Gaussian process pick each next point by its mean
    plus `kappa` SDs. Of candidates that score the same, the smoothest is kept. Candidates
    are trained on about 600 rows at most, and the final model on all. Risks come from a
    sigmoid fitted to the scores of held-out patients.

    Parameters
    ----------
    sigma_range, box_range : (float, float), default=(1e-4, 1e4)
        Bounds of σ and of the box constraint C, searched log-uniformly.
    n_iter : int, default=30
        Candidates to try.
    cv : int or splitter, default=5
        Inner folds. An integer is stratified and shuffled, and shrinks to the size
        of the smallest class.
    scoring : str or callable, default="balanced_accuracy"
        What to maximise: any scorer of scikit-learn's. Tuning for ROC AUC often leaves
        a model that predicts no event.
    class_weight : "balanced", dict or None, default="balanced"
        As in ``SVC``.
    standardize : "rank" or bool, default="rank"
        "rank" puts each feature on a normal scale by its ranks, which outliers and skew
        cannot upset. True only gives it mean 0 and SD 1, and False leaves it as it is.
    kappa : float, default=1.96
        The √β of the upper confidence bound.
    margin : float, default=2.0
        The best candidate is kept if it leads the first by this many standard errors of
        their scores over the folds, since the best of 30 often gets that far by luck. 0
        always takes the best, as MATLAB does. The first has σ at the median distance, and
        a box of 0.5.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the search.

    Attributes
    ----------
    sigma_, box_ : float
        The values chosen. MATLAB's ``KernelScale`` is √2 · `sigma_`.
    best_params_ : dict
        The same, as ``sigma`` and ``box``.
    best_score_ : float
        Their mean score over the inner folds. With a `margin`, another candidate's may be higher.
    cv_results_ : dict
        Every candidate's ``param_sigma``, ``param_box`` and scores, as in any search.
    best_index_, kept_index_ : int
        Two names for the row of `cv_results_` that was kept.
    search_ : skopt.BayesSearchCV
        The same search, in terms of ``SVC``'s ``C`` and ``gamma`` = 1 / 2σ².
    threshold_ : float
        With two classes, `predict` answers ``classes_[1]`` where its risk exceeds this.
        With balanced weights it is roughly that class's share. NaN with more classes.
    estimator_ : SVC
        The final model, on standardised features.
    classes_ : ndarray
        The class labels.

    See Also
    --------
    KernelLogistic : As accurate on small cohorts, with better risks and no search.
    NCASelector : The step before this one in the published study.

    References
    ----------
    Platt (1999). Probabilistic outputs for support vector machines and comparisons to
    regularized likelihood methods. In Advances in Large Margin Classifiers, MIT Press.

    Examples
    --------
    >>> from skcellmix import BayesSVC
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(n_features=5, random_state=0)
    >>> model = BayesSVC(random_state=0).fit(cohort.data[:60], cohort.target[:60])
    >>> model.score(cohort.data[60:], cohort.target[60:]) > 0.7
    True
    """

    __metadata_request__fit: ClassVar = {"groups": True, "sample_weight": True}

    def __init__(
        self,
        sigma_range: tuple[float, float] = (1e-4, 1e4),
        box_range: tuple[float, float] = (1e-4, 1e4),
        *,
        n_iter: int = 30,
        cv: Splitter = 5,
        scoring: str | Callable[..., float] = "balanced_accuracy",
        class_weight: str | Mapping | None = "balanced",
        standardize: bool | str = "rank",
        kappa: float = 1.96,
        margin: float = 2.0,
        random_state: Seed = None,
    ) -> None:
        self.sigma_range = sigma_range
        self.box_range = box_range
        self.n_iter = n_iter
        self.cv = cv
        self.scoring = scoring
        self.class_weight = class_weight
        self.standardize = standardize
        self.kappa = kappa
        self.margin = margin
        self.random_state = random_state

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Tune, fit and calibrate.

        Parameters
        ----------
        X, y, groups, sample_weight
            As in :meth:`NCASelector.fit`. A patient's rows stay in one inner fold.

        Returns
        -------
        self
        """
        self._check_parameters()
        table = as_table(X)
        features = self._check(table, reset=True)
        training = check_training(table, y, groups, sample_weight)
        self.classes_, codes, weights, _ = training
        fold_seed, search_seed = check_random_state(self.random_state).randint(2**31 - 1, size=2)
        folds = training.folds(self.cv, fold_seed)
        if any(len(np.unique(codes[train])) < len(self.classes_) for train, _ in folds):
            raise InputError("An inner fold lacks a class. Use stratified folds.", "cv")
        self.scaler_ = Scale(features, self.standardize, weights)
        features = self.scaler_.transform(features)

        class_weights = training.class_weights(self.class_weight)
        svc = SVC(class_weight=dict(zip(self.classes_.tolist(), class_weights, strict=True)))
        rng, ranges = np.random.default_rng(fold_seed), (self.sigma_range, self.box_range)
        self.search_ = search = _search.SVMSearch(
            svc,
            n_iter=int(self.n_iter),
            scoring=Scorer(self.scoring, training, class_weights),
            cv=[(_thinned(train, codes, rng), test) for train, test in folds],
            refit=False,
            random_state=int(search_seed),
            **_search.search_options(*ranges, features[weights > 0], self.kappa),
        )
        # BayesSearchCV cannot route metadata, and everything has been checked already.
        quick = {"assume_finite": True, "skip_parameter_validation": True}
        with config_context(enable_metadata_routing=False, **quick), one_blas_thread():
            search.fit(features, pd.Series(self.classes_[codes]), weights, self.margin)
            svc = clone(svc).set_params(**search.best_params_)
            self.estimator_ = _fit_rows(svc, features, training, np.flatnonzero(weights))
            fits = [(_fit_rows(svc, features, training, train), test) for train, test in folds]
            scores = np.concatenate([fit.decision_function(features[test]) for fit, test in fits])
        rows = np.concatenate([test for _, test in folds])
        self.calibration_ = calibrate(scores, codes[rows], weights[rows], class_weights)
        self.cv_results_, self.best_score_ = search.results_by_sigma(), search.best_score_
        self.best_index_ = self.kept_index_ = search.best_index_
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.sigma_, self.box_ = self.best_params_["sigma"], self.best_params_["box"]
        binary = len(self.classes_) == 2
        self.threshold_ = float(self.calibration_.risks(np.zeros(1))[0, 1]) if binary else np.nan
        return self

    def decision_function(self, X: TableLike) -> NDArray:
        """Return the SVM's scores. With two classes, positive means ``classes_[1]``.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            The columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_patients,) or (n_patients, n_classes)
        """
        check_is_fitted(self)
        return self._scores(self._check(as_table(X), reset=False))

    def _scores(self, X: NDArray) -> NDArray:
        return self.estimator_.decision_function(self.scaler_.transform(X))

    def _risks(self, X: NDArray) -> NDArray:
        return self.calibration_.risks(self._scores(X))

    def _predict(self, X: NDArray) -> NDArray:
        return self.estimator_.predict(self.scaler_.transform(X))

    def _check_parameters(self) -> None:
        for name in ("sigma_range", "box_range"):
            bounds = getattr(self, name)
            if np.shape(bounds) != (2,) or not 0 < bounds[0] < bounds[1] < np.inf:
                raise InputError(f"{name} must be (low, high) with 0 < low < high; got {bounds!r}.")
        check_number("n_iter", self.n_iter, 1, integer=True)
        check_number("kappa", self.kappa, 0)
        check_number("margin", self.margin, 0)


def _thinned(rows: NDArray, codes: NDArray, rng: np.random.Generator) -> NDArray:
    """Keep the same share of every class, so that the class weights still hold."""
    share = MOST_ROWS / len(rows)
    if share >= 1:
        return rows
    classes = [rng.permutation(rows[codes[rows] == code]) for code in np.unique(codes[rows])]
    return np.concatenate([members[: int(np.ceil(share * len(members)))] for members in classes])


def _fit_rows(svc: SVC, features: NDArray, training: Training, rows: NDArray) -> SVC:
    """Fit a clone to some rows, weighted as the whole cohort so that its scores are alike."""
    classes, codes, weights, _ = training
    first, totals, _ = merge_copies(features[rows], codes[rows], weights[rows])
    totals *= weights.sum() / totals.sum()
    return clone(svc).fit(features[rows[first]], classes[codes[rows[first]]], totals)


class Calibration(NamedTuple):
    """A fitted map from scores to risks."""

    slope: float
    offsets: NDArray

    def risks(self, scores: NDArray) -> NDArray:
        """Return patients × classes."""
        return softmax(self.slope * _by_class(scores) + self.offsets, axis=1)


def calibrate(
    scores: NDArray, codes: NDArray, weights: NDArray, class_weights: NDArray
) -> Calibration:
    """Fit to the scores of held-out patients, by maximum likelihood."""
    scores, n_classes = _by_class(scores), len(class_weights)
    # A small box gives scores that hardly differ, among which the optimiser would stall.
    unit = np.sqrt(np.average(scores.var(axis=1), weights=weights)) or 1.0
    scores = scores / unit
    expected = -np.log(np.maximum(class_weights, 1e-12))
    # Platt's targets stop short of 0 and 1, so separated classes give a finite slope.
    targets = np.eye(n_classes)[codes] + 1 / np.bincount(codes, weights)[codes, None]
    targets /= targets.sum(axis=1, keepdims=True)

    def loss(parameters: NDArray) -> tuple[float, NDArray]:
        logs = log_softmax(parameters[0] * scores + expected + parameters[1:], axis=1)
        excess = weights[:, None] * (np.exp(logs) - targets)
        gradient = np.r_[np.sum(excess * scores), excess.sum(axis=0)]
        return -weights @ np.sum(targets * logs, axis=1), gradient

    def fit(reach: float) -> OptimizeResult:
        bounds = [(LEAST_SLOPE, np.inf), *[(-reach, reach)] * n_classes]
        return minimize(loss, np.eye(n_classes + 1)[0], jac=True, method="L-BFGS-B", bounds=bounds)

    fixed, free = fit(0), fit(np.inf)
    best = free if fixed.fun - free.fun > n_classes - 1 else fixed
    return Calibration(float(best.x[0] / unit), expected + best.x[1:])


class Scorer(NamedTuple):
    """Score a candidate on held-out rows, which the index of their outcome names."""

    scoring: str | Callable[..., float]
    training: Training
    class_weights: NDArray

    def __call__(self, svc: SVC, X: NDArray, y: pd.Series, sample_weight: object = None) -> float:
        # Only from 1.7 does scikit-learn's search hand on the weights itself.
        codes, weights = self.training.codes[y.index], self.training.weights[y.index]
        if self.scoring == "balanced_accuracy":
            # The checks in scikit-learn's would take longer than the fit.
            totals = np.bincount(codes, weights)
            right = np.bincount(codes, weights * (svc.predict(X) == y.to_numpy()))
            return float(np.mean(right[totals > 0] / totals[totals > 0]))
        candidate = _WithRisks(svc, (codes, weights, self.class_weights))
        options = {"sample_weight": weights} if np.ptp(weights) else {}
        return get_scorer(self.scoring)(candidate, X, y.to_numpy(), **options)


class _WithRisks(ClassifierMixin, BaseEstimator):
    """A fitted SVC, with the risks that it would have if calibrated on the rows being scored."""

    def __init__(self, svc: SVC, truth: tuple[NDArray, NDArray, NDArray]) -> None:
        self.svc, self.truth = svc, truth

    def __getattr__(self, name: str) -> object:
        return getattr(self.svc, name)

    def predict_proba(self, X: NDArray) -> NDArray:
        scores = self.svc.decision_function(X)
        return calibrate(scores, *self.truth).risks(scores)


def _by_class(scores: NDArray) -> NDArray:
    return np.c_[np.zeros(len(scores)), scores] if scores.ndim == 1 else scores
