"""The Bayes-tuned support vector classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import pdist
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import check_scoring
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import check_random_state, compute_class_weight
from sklearn.utils.validation import check_is_fitted

from .._core._errors import InputError
from .._core._parameters import check_number
from .._core._tasks import one_blas_thread
from . import _search
from ._cohort_checks import check_cohort, check_patients
from ._folds import encode_groups, encode_outcome, inner_folds


class BayesSVC(ClassifierMixin, BaseEstimator):
    """A Gaussian-kernel SVM whose σ and box are tuned by Bayesian optimisation.

    The kernel is exp(−‖a − b‖² / 2σ²). The search starts near the median distance
    between patients, then lets a Gaussian process pick each next point by its mean
    plus `kappa` SDs. Of candidates that score the same, the smoothest is kept. For
    probabilities, wrap this in ``CalibratedClassifierCV``.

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
        What to maximise. Tuning for ROC AUC often leaves a model that predicts no event.
    class_weight : "balanced", dict or None, default="balanced"
        As in ``SVC``.
    standardize : bool, default=True
        Give each feature mean 0 and SD 1 first.
    kappa : float, default=1.96
        The √β of the upper confidence bound.
    margin : float, default=2.0
        The first candidate, box 1 and σ the median distance, is kept unless the best
        leads it by this many standard errors, since in a small cohort a narrower lead
        is mostly luck. 0 always takes the best, as the study does.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the search.

    Attributes
    ----------
    sigma_, box_ : float
        The values chosen. MATLAB's ``KernelScale`` is √2 · `sigma_`.
    search_ : skopt.BayesSearchCV
        The fitted search, over ``SVC``'s ``C`` and ``gamma`` = 1 / 2σ². Its
        ``best_*`` attributes describe the candidate that was kept.
    estimator_ : SVC
        The final model, on standardised features.
    classes_ : ndarray
        The class labels.

    Examples
    --------
    >>> from skcellmix import BayesSVC
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(n_features=5, random_state=0)
    >>> model = BayesSVC(random_state=0).fit(cohort.data[:60], cohort.target[:60])
    >>> model.score(cohort.data[60:], cohort.target[60:]) > 0.7
    True
    """

    def __init__(
        self,
        sigma_range: tuple[float, float] = (1e-4, 1e4),
        box_range: tuple[float, float] = (1e-4, 1e4),
        *,
        n_iter: int = 30,
        cv: Any = 5,
        scoring: Any = "balanced_accuracy",
        class_weight: Any = "balanced",
        standardize: bool = True,
        kappa: float = 1.96,
        margin: float = 2.0,
        random_state: Any = None,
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

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Tune and fit. Rows with the same `groups` value stay in one inner fold."""
        self._check_parameters()
        features, outcome = check_cohort(self, X, y)
        self.classes_, codes = encode_outcome(outcome)
        patients = encode_groups(groups, len(codes), X)
        fold_seed, search_seed = check_random_state(self.random_state).randint(2**31 - 1, size=2)
        folds = inner_folds(self.cv, self.classes_, codes, patients, fold_seed)
        self.scaler_ = StandardScaler(with_mean=self.standardize, with_std=self.standardize)
        features = self.scaler_.set_output(transform="default").fit_transform(features)

        weights = compute_class_weight(self.class_weight, classes=self.classes_, y=outcome)
        svc = SVC(class_weight=dict(zip(self.classes_.tolist(), weights, strict=True)))
        self.search_ = search = _search.SVMSearch(
            svc,
            n_iter=int(self.n_iter),
            scoring=_scorer(self.scoring, svc),
            cv=folds,
            refit=False,
            random_state=int(search_seed),
            **_search.search_options(
                self.sigma_range, self.box_range, _typical_distance(features), self.kappa
            ),
        )
        # BayesSearchCV cannot route metadata, and everything has been checked already.
        quick = {"assume_finite": True, "skip_parameter_validation": True}
        with config_context(enable_metadata_routing=False, **quick), one_blas_thread():
            search.fit(features, outcome)

        results = search.cv_results_
        sigma = _search.sigma_of(np.asarray(results["param_gamma"], dtype=float))
        box = np.asarray(results["param_C"], dtype=float)
        scores = np.transpose([results[f"split{i}_test_score"] for i in range(len(folds))])
        best = _search.best_candidate(scores, sigma, box, self.margin)
        self.sigma_, self.box_ = float(sigma[best]), float(box[best])
        search.best_index_, search.best_params_ = best, results["params"][best]
        search.best_score_ = results["mean_test_score"][best]
        self.estimator_ = clone(svc).set_params(**search.best_params_).fit(features, outcome)
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """Return each patient's class."""
        features = self._standardized(X)
        return self.estimator_.predict(features)

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Return the SVM's scores. With two classes, positive means ``classes_[1]``."""
        features = self._standardized(X)
        return self.estimator_.decision_function(features)

    def _standardized(self, X: Any) -> NDArray:
        check_is_fitted(self)
        return self.scaler_.transform(check_patients(self, X))

    def _check_parameters(self) -> None:
        for name in ("sigma_range", "box_range"):
            bounds = getattr(self, name)
            if np.shape(bounds) != (2,) or not 0 < bounds[0] < bounds[1] < np.inf:
                raise InputError(f"{name} must be (low, high) with 0 < low < high; got {bounds!r}.")
        check_number("n_iter", self.n_iter, 1, integer=True)
        check_number("kappa", self.kappa, 0)
        check_number("margin", self.margin, 0)


def _scorer(scoring: Any, svc: SVC) -> Any:
    return _balanced_accuracy if scoring == "balanced_accuracy" else check_scoring(svc, scoring)


def _balanced_accuracy(estimator: SVC, X: NDArray, y: NDArray) -> float:
    # scikit-learn's own spends longer checking its input than the SVM does fitting.
    codes = np.unique(y, return_inverse=True)[1]
    return float(np.mean(np.bincount(codes, estimator.predict(X) == y) / np.bincount(codes)))


def _typical_distance(features: NDArray) -> float:
    distances = pdist(features[:: -(-len(features) // 500)])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
