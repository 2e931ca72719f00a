"""Logistic models whose risks are calibrated by their evidence."""

from functools import partial
from typing import ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from ..._core._errors import InputError
from ..._core._parameters import Seed
from ..._core._tables import TableLike, as_table
from ..._core._tasks import one_blas_thread
from ..cohort._censoring import COMPETING, EVENT, LOST, FollowUp
from ..cohort._scaling import Scale
from ..cohort._training import CohortClassifier, Training, check_training
from ._hazards import Fit, Hazards, fit_hazards
from ._laplace import Outcome
from ._surfaces import Surface, fit_average, fit_ridge, gaussian

Risks: TypeAlias = Surface | Hazards

# The kernel is expanded around this many patients at most, so its time grows only as the rows.
# Each further class has an unknown for each of them, and the time grows as unknowns³.
MOST_LANDMARKS, MOST_UNKNOWNS = 400, 800


class RiskClassifier(CohortClassifier):
    """A classifier that takes follow-up, and predicts from its risks. A subclass has `_fit`."""

    __metadata_request__fit: ClassVar = {"groups": True, "sample_weight": True, "follow_up": True}

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        follow_up: ArrayLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            Numbers, with none missing. Only `RiskEquation` takes gaps and words.
        y : array-like of shape (n_patients,)
            Outcome. With `follow_up`, whether the event was seen by the horizon.
        groups : array-like of shape (n_patients,), optional
            The patient of each row, whose rows together count as one. By default each row is a
            patient.
        sample_weight : array-like of shape (n_patients,), optional
            The number of patients that each row counts as.
        follow_up : array-like of shape (n_patients, 3), optional
            Each patient's time; 1 if it ended in the event, 2 in a competing event, and 0 in
            neither; and the horizon. The risks are then those by the horizon, and allow for
            censoring without any weights.

        Returns
        -------
        self
        """
        table = as_table(X)
        features = self._check(table, reset=True)
        training = check_training(table, y, groups, sample_weight).per_patient()
        self.classes_ = training.classes
        with one_blas_thread():
            self._fit(features, training, None if follow_up is None else _read(follow_up, training))
        self.threshold_ = float(self.shares_[1]) if len(self.classes_) == 2 else np.nan
        return self

    def _predict(self, X: TableLike) -> NDArray:
        """Return the class whose risk is highest against its share of the training patients."""
        return self.classes_[np.argmax(self._risks(X) / self.shares_, axis=1)]

    def _learn(self, fit: Fit, X: NDArray, training: Training, follow_up: FollowUp | None) -> Risks:
        """Have `fit` learn the classes, or with follow-up the hazards, and keep their shares."""
        classes, codes, weights, _ = training
        if follow_up is None:
            self.shares_ = training.sizes / training.sizes.sum()
            return fit(
                X, Outcome((np.eye(len(classes))[codes] * weights[:, None])[:, None]), weights
            )
        hazards = fit_hazards(fit, X, follow_up, weights, codes[follow_up.events.argmax()])
        self.shares_ = np.average(hazards.risks(X), axis=0, weights=weights)
        return hazards


def _read(given: ArrayLike, training: Training) -> FollowUp:
    values, codes = np.asarray(given, dtype=float), training.codes
    is_sound = values.shape == (len(codes), 3) and (np.isfinite(values) & (values >= 0)).all()
    if not (is_sound and np.isin(values[:, 1], (LOST, EVENT, COMPETING)).all()):
        raise InputError(
            "Follow-up needs a row for each patient, with the time, 1 or 0 for the event (2 for a "
            "competing one), and the horizon. None may be missing or negative.",
            "follow_up",
        )
    follow_up = FollowUp.of(values[:, 0], values[:, 1], values[0, 2])
    agrees = np.all(follow_up.events == (codes == codes[follow_up.events.argmax()]))
    if len(training.classes) != 2 or np.ptp(values[:, 2]) or not agrees:
        raise InputError(
            "With follow-up, all patients share one horizon, and the outcome has two classes: "
            "an event by the horizon, and none seen by then.",
            "follow_up",
        )
    return follow_up


class _ScaledLogistic(RiskClassifier):
    def __init__(self, *, standardize: bool | str = "rank", random_state: Seed = None) -> None:
        self.standardize = standardize
        self.random_state = random_state

    def _fit(self, X: NDArray, training: Training, follow_up: FollowUp | None) -> None:
        self.scaler_ = Scale(X, self.standardize, training.weights)
        self.surface_ = self._surface(self.scaler_.transform(X), training, follow_up)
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

    def _surface(self, X: NDArray, training: Training, follow_up: FollowUp | None) -> Risks:
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(training.weights))
        most = min(MOST_LANDMARKS, MOST_UNKNOWNS // (len(self.classes_) - 1) + 1)
        fit = partial(fit_average, expand=partial(gaussian, landmarks=rows[:most]))
        return self._learn(fit, X, training, follow_up)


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

    def _surface(self, X: NDArray, training: Training, follow_up: FollowUp | None) -> Risks:
        surface = self._learn(fit_ridge, X, training, follow_up)
        lines = surface.as_lines(X, training.weights)
        self.coef_ = (np.diff(lines) if len(self.classes_) == 2 else lines)[1:].T
        self.C_ = surface.amplitude**2 / self.n_features_in_
        return surface
