"""Logistic models whose risks are calibrated by their evidence."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from ..._core._parameters import Seed
from ..._core._tables import Table
from ..cohort._scaling import Scale
from ..cohort._training import Training, check_patients
from ._classes import RiskClassifier
from ._laplace import Outcome
from ._surfaces import Surface, fit_average, fit_ridge, gaussian

# The kernel is expanded around this many patients at most, so its time grows only as the rows.
# Each further class has an unknown for each of them, and the time grows as unknowns³.
MOST_LANDMARKS, MOST_UNKNOWNS = 400, 800


class _ScaledLogistic(RiskClassifier):
    def __init__(self, *, standardize: bool | str = "rank", random_state: Seed = None) -> None:
        self.standardize = standardize
        self.random_state = random_state

    def _check(self, table: Table, reset: bool) -> NDArray:
        return check_patients(self, table, reset)

    def _fit(self, X: NDArray, outcome: Outcome, training: Training) -> None:
        self.scaler_ = Scale(X, self.standardize, training.weights)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        self.surface_ = self._surface(self.scaler_.transform(X), outcome, training, seed)
        self.amplitude_ = self.surface_.amplitude

    def _risks(self, X: NDArray) -> NDArray:
        return self.surface_.risks(self.scaler_.transform(X))


class KernelLogistic(_ScaledLogistic):
    """Logistic regression with a Gaussian kernel, averaged over models by their evidence.

    The log-odds are a smooth function of the features, which may bend and interact (a Gaussian
    process). How strongly they vary, and whether many features matter or few, is not tuned:
    each answer counts by the probability that it gives to the outcomes. So risks are no bolder
    than the data support, and on noise they are the event rate.

    Parameters
    ----------
    standardize : "rank" or bool, default="rank"
        "rank" puts each feature on a normal scale by its ranks, which outliers and skew
        cannot upset. True only gives it mean 0 and SD 1. False is for features that have them.
    random_state : int, RandomState or None, default=None
        Among over 400 patients (fewer with many classes), seeds the choice of those that the
        kernel is expanded around. All patients are fitted.

    Attributes
    ----------
    classes_ : ndarray
        The class labels.
    shares_ : ndarray of shape (n_classes,)
        Each class's share of the training patients; with follow-up, by the horizon.
    threshold_ : float
        With two classes, `predict` answers ``classes_[1]`` where its risk exceeds this, which
        is its share. NaN with more classes.
    amplitude_ : float
        The SD of the true log-odds among patients that the evidence favours.

    See Also
    --------
    make_cohort_pipeline : This model behind an encoder, for tables with gaps and words.
    RidgeLogistic : The linear baseline.

    References
    ----------
    Rasmussen and Williams (2006). Gaussian Processes for Machine Learning, chapter 3. MIT Press.

    Examples
    --------
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=0)
    >>> model = KernelLogistic().fit(cohort.data[:60], cohort.target[:60])
    >>> model.score(cohort.data[60:], cohort.target[60:]) > 0.8
    True
    """

    def _surface(self, X: NDArray, outcome: Outcome, training: Training, seed: int) -> Surface:
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(training.weights))
        most = min(MOST_LANDMARKS, MOST_UNKNOWNS // (len(self.classes_) - 1) + 1)
        return fit_average(X, outcome, training.weights, partial(gaussian, landmarks=rows[:most]))


class RidgeLogistic(_ScaledLogistic):
    """Ridge logistic regression: the baseline that a reviewer asks any other model to beat.

    It has the scaling, the weights and the follow-up of :class:`KernelLogistic`, and its
    penalties too are averaged by their evidence.

    Parameters
    ----------
    standardize : "rank" or bool, default="rank"
        As in :class:`KernelLogistic`.
    random_state : int, RandomState or None, default=None
        Has no effect, since nothing in this fit is random. It lets one call seed any model.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Log-odds for each SD of a scaled feature; with two classes, those of ``classes_[1]``.
    C_ : float
        One over the typical penalty, as in ``LogisticRegression``.
    classes_, shares_, threshold_, amplitude_
        As in :class:`KernelLogistic`.

    See Also
    --------
    RiskEquation : A regression in the features' own units, which can be handed on.

    Examples
    --------
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=0)
    >>> model = RidgeLogistic().fit(cohort.data, cohort.target)
    >>> cohort.data.columns[model.coef_.argmax()] in cohort.risk_factors
    True
    """

    @property
    def coef_(self) -> NDArray:
        lines = self.surface_.as_lines()
        return (np.diff(lines) if len(self.classes_) == 2 else lines)[1:].T

    @property
    def C_(self) -> float:
        return self.amplitude_**2 / self.n_features_in_

    def _surface(self, X: NDArray, outcome: Outcome, training: Training, seed: int) -> Surface:
        return fit_ridge(X, outcome, training.weights)
