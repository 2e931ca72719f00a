"""Risks from an SVM's scores.

The log-odds of class k are slope · scoreₖ + offsetₖ (Platt 1999, for any number of
classes). An SVM that weighs class k by wₖ aims at the boundary where wₖ · riskₖ is equal
for all, which offsets of −log wₖ describe. Other offsets are fitted only where they
improve Akaike's criterion.

``CalibratedClassifierCV`` is as accurate, but its one-model form takes only folds that hold out
each row once, and its risks can run against the SVM's scores and predictions.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import OptimizeResult, minimize
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer
from sklearn.svm import SVC

from ..cohort._training import Training

# A positive slope keeps the risks in the order of the scores, however poor those are.
LEAST_SLOPE = 1e-3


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
