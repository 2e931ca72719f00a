"""What the logistic models share: follow-up, and the step to a prediction."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..._core._errors import InputError
from ..._core._tables import TableLike, as_table
from ..._core._tasks import one_blas_thread
from ..cohort._training import CohortClassifierMixin, Training, check_training
from ._laplace import Outcome


class RiskClassifier(CohortClassifierMixin, BaseEstimator):
    """A classifier that takes follow-up, and predicts from its risks.

    A subclass has `_check` for its kind of table, and `_fit` and `_risks` for what that returns.
    """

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
            Each patient's time, whether it ended in the event, and the horizon. The risks
            are then those by the horizon, and allow for censoring without any weights.

        Returns
        -------
        self
            Itself, fitted.
        """
        table = as_table(X)
        features = self._check(table, reset=True)
        training = check_training(table, y, groups, sample_weight).per_patient()
        with one_blas_thread():
            self._fit(features, self._outcome(training, follow_up), training)
        return self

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
        check_is_fitted(self)
        return self._risks(self._check(as_table(X), reset=False))

    def predict(self, X: TableLike) -> NDArray:
        """Return the class whose risk is highest against its share of the training patients.

        Parameters
        ----------
        X : table of shape (n_patients, n_features)
            The columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_patients,)
        """
        risks = self.predict_proba(X)
        return self.classes_[np.argmax(risks / self.shares_, axis=1)]

    def _outcome(self, training: Training, follow_up: ArrayLike | None) -> Outcome:
        """Learn the classes and their shares, and return what is to be fitted."""
        self.classes_, codes, weights, _ = training
        if follow_up is None:
            outcome = Outcome((np.eye(len(self.classes_))[codes] * weights[:, None])[:, None])
            self.shares_ = training.sizes / training.sizes.sum()
        else:
            outcome = _follow(training, follow_up)
            stayed = np.prod(outcome.rates[: outcome.n_before, outcome.free])
            self.shares_ = np.where(np.arange(2) == outcome.free, stayed, 1 - stayed)
        self.threshold_ = float(self.shares_[1]) if len(self.classes_) == 2 else np.nan
        return outcome


def _follow(training: Training, follow_up: ArrayLike) -> Outcome:
    values, (classes, codes, weights, _) = np.asarray(follow_up, dtype=float), training
    if values.shape != (len(codes), 3) or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(
            "Follow-up needs a row for each patient, with the time, 1 or 0 for the event, and the "
            "horizon. None may be missing or negative.",
            "follow_up",
        )
    times, events, horizon = values[:, 0], values[:, 1] > 0, values[0, 2]
    in_time = events & (times <= horizon)
    event = int(codes[in_time.argmax()])
    if len(classes) != 2 or np.ptp(values[:, 2]) or np.any(in_time != (codes == event)):
        raise InputError(
            "With follow-up, all patients share one horizon, and the outcome has two classes: "
            "an event by the horizon, and none seen by then.",
            "follow_up",
        )
    return Outcome.from_times(times, events & (weights > 0), horizon, weights, 1 - event)
