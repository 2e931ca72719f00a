"""The Bayes-tuned support vector classifier."""

from collections.abc import Callable, Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import check_scoring
from sklearn.svm import SVC
from sklearn.utils import check_random_state, compute_class_weight
from sklearn.utils.validation import check_is_fitted

from ..._core._errors import InputError
from ..._core._parameters import Seed, check_number
from ..._core._tables import TableLike, as_table
from ..._core._tasks import one_blas_thread
from ..cohort._checks import (
    CohortClassifierMixin,
    check_cohort,
    check_patients,
    check_standardize,
    encode_outcome,
)
from ..cohort._folds import Split, Splitter, inner_folds, patients_per_class
from ..cohort._patients import find_patients
from ..selection._scaling import Scale
from . import _search
from ._calibration import Calibration, calibrate

# An SVM's time grows as rows² or faster, so a candidate is trained on about this many at most.
MOST_ROWS = 600


class BayesSVC(CohortClassifierMixin, BaseEstimator):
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
        What to maximise. Tuning for ROC AUC often leaves a model that predicts no event.
    class_weight : "balanced", dict or None, default="balanced"
        As in ``SVC``.
    standardize : "rank" or bool, default="rank"
        "rank" puts each feature on a normal scale by its ranks, which outliers and skew
        cannot upset. True only gives it mean 0 and SD 1, and False leaves it as it is.
    kappa : float, default=1.96
        The √β of the upper confidence bound.
    margin : float, default=2.5
        The first candidate is kept unless the best leads it by this many standard errors
        of a balanced accuracy, since in a small cohort a narrower lead is mostly luck. 0
        always takes the best, as MATLAB does. The first has σ at the median distance, and
        a box of 0.4, or of 40 / n_patients if that is more.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the search.

    Attributes
    ----------
    sigma_, box_ : float
        The values chosen. MATLAB's ``KernelScale`` is √2 · `sigma_`.
    search_ : skopt.BayesSearchCV
        The fitted search, over ``SVC``'s ``C`` and ``gamma`` = 1 / 2σ². Its
        ``best_*`` attributes describe the candidate that scored highest.
    kept_index_ : int
        The row of ``search_.cv_results_`` that was kept: 0 or ``search_.best_index_``.
    threshold_ : float
        With two classes, `predict` answers ``classes_[1]`` where its risk exceeds this.
        With balanced weights it is roughly that class's share. NaN with more classes.
    estimator_ : SVC
        The final model, on standardised features.
    classes_ : ndarray
        The class labels.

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

    __metadata_request__fit: ClassVar = {"groups": True}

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
        margin: float = 2.5,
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

    def fit(self, X: TableLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Tune, fit and calibrate.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            Numbers, with none missing.
        y : array-like of shape (n_patients,)
            Outcome.
        groups : array-like of shape (n_patients,), optional
            The patient of each row. A patient's rows stay in one inner fold, as copies
            do. By default it is an id that repeats in the index, if there is one.

        Returns
        -------
        BayesSVC
            Itself, fitted.
        """
        self._check_parameters()
        table = as_table(X)
        features, outcome = check_cohort(self, table, y)
        self.classes_, codes = encode_outcome(outcome)
        patients = find_patients(groups, table)
        fold_seed, search_seed = check_random_state(self.random_state).randint(2**31 - 1, size=2)
        folds = inner_folds(self.cv, self.classes_, codes, patients, fold_seed)
        self.scaler_ = Scale(features, self.standardize)
        features = self.scaler_.transform(features)

        weights = compute_class_weight(self.class_weight, classes=self.classes_, y=outcome)
        svc = SVC(class_weight=dict(zip(self.classes_.tolist(), weights, strict=True)))
        rng, scoring = np.random.default_rng(fold_seed), self.scoring
        self.search_ = search = _search.SVMSearch(
            svc,
            n_iter=int(self.n_iter),
            scoring=_accuracy if scoring == "balanced_accuracy" else check_scoring(svc, scoring),
            cv=[(_thinned(train, codes, rng), test) for train, test in folds],
            refit=False,
            random_state=int(search_seed),
            **_search.search_options(self.sigma_range, self.box_range, features, self.kappa),
        )
        # BayesSearchCV cannot route metadata, and everything has been checked already.
        quick = {"assume_finite": True, "skip_parameter_validation": True}
        with config_context(enable_metadata_routing=False, **quick), one_blas_thread():
            results = search.fit(features, outcome).cv_results_
            sizes = patients_per_class(codes, patients)
            self.kept_index_ = _search.kept_candidate(
                results["mean_test_score"], search.best_index_, sizes, self.margin
            )
            self.estimator_ = clone(svc).set_params(**results["params"][self.kept_index_])
            self.estimator_.fit(features, outcome)
            self.calibration_ = self._calibrate(features, codes, folds, weights)
        self.sigma_ = float(_search.sigma_of(self.estimator_.gamma))
        self.box_ = float(self.estimator_.C)
        binary = len(self.classes_) == 2
        self.threshold_ = float(self.calibration_.risks(np.zeros(1))[0, 1]) if binary else np.nan
        return self

    def predict(self, X: TableLike) -> NDArray:
        """Return each patient's class, with the classes weighed as `class_weight` says.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            The columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_patients,)
        """
        features = self._standardized(X)
        return self.estimator_.predict(features)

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
        features = self._standardized(X)
        return self.estimator_.decision_function(features)

    def predict_proba(self, X: TableLike) -> NDArray:
        """Return each patient's risk of each class, in a population like the training one.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            The columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_patients, n_classes)
            The columns are in the order of `classes_`.
        """
        scores = self.decision_function(X)
        return self.calibration_.risks(scores)

    def _standardized(self, X: TableLike) -> NDArray:
        check_is_fitted(self)
        return self.scaler_.transform(check_patients(self, as_table(X)))

    def _calibrate(
        self, features: NDArray, codes: NDArray, folds: list[Split], weights: NDArray
    ) -> Calibration:
        scores, rows = [], []
        for train, test in folds:
            if len(np.unique(codes[train])) < len(weights):
                raise InputError("An inner fold lacks a class. Use stratified folds.", "cv")
            # The box weighs a sum over patients, so fewer need a larger one to score alike.
            svc = clone(self.estimator_).set_params(C=self.estimator_.C * len(codes) / len(train))
            svc.fit(features[train], self.classes_[codes[train]])
            scores.append(svc.decision_function(features[test]))
            rows.append(test)
        return calibrate(np.concatenate(scores), codes[np.concatenate(rows)], weights)

    def _check_parameters(self) -> None:
        for name in ("sigma_range", "box_range"):
            bounds = getattr(self, name)
            if np.shape(bounds) != (2,) or not 0 < bounds[0] < bounds[1] < np.inf:
                raise InputError(f"{name} must be (low, high) with 0 < low < high; got {bounds!r}.")
        check_number("n_iter", self.n_iter, 1, integer=True)
        check_number("kappa", self.kappa, 0)
        check_number("margin", self.margin, 0)
        check_standardize(self.standardize)


def _thinned(rows: NDArray, codes: NDArray, rng: np.random.Generator) -> NDArray:
    """Keep the same share of every class, so that the class weights still hold."""
    share = MOST_ROWS / len(rows)
    if share >= 1:
        return rows
    classes = [rng.permutation(rows[codes[rows] == code]) for code in np.unique(codes[rows])]
    return np.concatenate([members[: int(np.ceil(share * len(members)))] for members in classes])


def _accuracy(estimator: SVC, X: NDArray, y: NDArray) -> float:
    """Return balanced accuracy, without checks that would take longer than the fit."""
    codes = np.unique(y, return_inverse=True)[1]
    return float(np.mean(np.bincount(codes, estimator.predict(X) == y) / np.bincount(codes)))
