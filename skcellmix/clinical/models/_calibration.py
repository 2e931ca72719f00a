"""Risks from an SVM's scores, on arrays.

The log-odds of class k are slope · scoreₖ + offsetₖ (Platt 1999, for any number of
classes). An SVM that weighs class k by wₖ aims at the boundary where wₖ · riskₖ is equal
for all, which offsets of −log wₖ describe. Other offsets are fitted only where they
improve Akaike's criterion.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import OptimizeResult, minimize
from scipy.special import log_softmax, softmax

# A positive slope keeps the risks in the order of the scores, however poor those are.
LEAST_SLOPE = 1e-3


class Calibration(NamedTuple):
    """A fitted map from scores to risks."""

    slope: float
    offsets: NDArray

    def risks(self, scores: NDArray) -> NDArray:
        """Return patients × classes."""
        return softmax(self.slope * _by_class(scores) + self.offsets, axis=1)


def calibrate(scores: NDArray, codes: NDArray, class_weights: NDArray) -> Calibration:
    """Fit to the scores of held-out patients, by maximum likelihood."""
    scores, n_classes = _by_class(scores), len(class_weights)
    expected = -np.log(np.maximum(class_weights, 1e-12))
    # Platt's targets stop short of 0 and 1, so separated classes give a finite slope.
    targets = np.eye(n_classes)[codes] + 1 / np.bincount(codes)[codes, None]
    targets /= targets.sum(axis=1, keepdims=True)

    def loss(parameters: NDArray) -> tuple[float, NDArray]:
        logs = log_softmax(parameters[0] * scores + expected + parameters[1:], axis=1)
        excess = np.exp(logs) - targets
        return -np.sum(targets * logs), np.r_[np.sum(excess * scores), excess.sum(axis=0)]

    def fit(reach: float) -> OptimizeResult:
        bounds = [(LEAST_SLOPE, np.inf), *[(-reach, reach)] * n_classes]
        return minimize(loss, np.eye(n_classes + 1)[0], jac=True, method="L-BFGS-B", bounds=bounds)

    fixed, free = fit(0), fit(np.inf)
    best = free if fixed.fun - free.fun > n_classes - 1 else fixed
    return Calibration(float(best.x[0]), expected + best.x[1:])


def _by_class(scores: NDArray) -> NDArray:
    return np.c_[np.zeros(len(scores)), scores] if scores.ndim == 1 else scores
