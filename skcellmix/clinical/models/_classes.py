"""What the logistic models share: follow-up, several classes, and the step to a prediction."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from ..._core._errors import InputError
from ..._core._tables import TableLike
from ..cohort._checks import CohortClassifierMixin
from ..selection._training import Training
from ._laplace import Outcome


class Pair(NamedTuple):
    """The patients of two classes, to whom one model is fitted."""

    event: int
    other: int
    rows: NDArray
    outcome: Outcome
    weights: NDArray


class RiskClassifier(CohortClassifierMixin, BaseEstimator):
    """A classifier that is fitted to each pair of classes, and predicts from its risks."""

    __metadata_request__fit: ClassVar = {"groups": True, "sample_weight": True, "follow_up": True}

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

    def _pairs(self, training: Training, follow_up: ArrayLike | None) -> list[Pair]:
        """Learn the classes and their shares, and return the problems to be fitted."""
        self.classes_, training = training.classes, training.per_patient()
        self.shares_ = training.sizes / training.sizes.sum()
        pairs = list(_by_class(training)) if follow_up is None else [_by_time(training, follow_up)]
        if follow_up is not None:
            event, other, _, outcome, _ = pairs[0]
            free = np.prod(1 - outcome.rates[: outcome.n_before])
            self.shares_[[event, other]] = 1 - free, free
        self.threshold_ = float(self.shares_[1]) if len(self.classes_) == 2 else np.nan
        return pairs


def couple(sides: Sequence[tuple[int, int]], log_odds: Sequence[NDArray]) -> NDArray:
    """Return a score for each class, whose differences come closest to the pairs' log-odds."""
    classes = np.eye(np.max(sides) + 1)
    signs = np.array([classes[event] - classes[other] for event, other in sides])
    return np.column_stack(log_odds) @ signs / len(classes)


def _by_class(training: Training) -> Iterator[Pair]:
    _, codes, weights, _ = training
    for other, event in combinations(range(len(training.classes)), 2):
        rows = np.flatnonzero(np.isin(codes, [event, other]) & (weights > 0))
        outcome = Outcome(codes[rows, None] == event, weights[rows, None])
        yield Pair(event, other, rows, outcome, weights[rows])


def _by_time(training: Training, follow_up: ArrayLike) -> Pair:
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
    rows = np.flatnonzero(weights)
    outcome = Outcome.from_times(times[rows], events[rows], horizon, weights[rows])
    return Pair(event, 1 - event, rows, outcome, weights[rows])
