"""ROC, calibration and decision curves, on arrays."""

import numpy as np
from numpy.typing import NDArray

from ._metrics import Answers


def roc(answers: Answers) -> tuple[NDArray, NDArray]:
    """Return false-alarm rates and mean sensitivities. A fold counts by its pairs."""
    alarms, curves, pairs = np.linspace(0, 1, 1001), [], []
    for rows in (answers.folds == fold for fold in np.unique(answers.folds)):
        events, weights = answers.truth[rows] == 0, answers.weights[rows]
        level = np.unique(-answers.scores[rows], return_inverse=True)[1]
        false, true = (
            np.r_[0, np.bincount(level, weights * side).cumsum()] for side in (~events, events)
        )
        if false[-1] and true[-1]:
            curves.append(np.interp(alarms, false / false[-1], true / true[-1]))
            pairs.append(false[-1] * true[-1])
    return np.r_[0, alarms], np.r_[0, np.average(curves, axis=0, weights=pairs)]


def risk_groups(risks: NDArray, n_groups: int) -> NDArray:
    """Number groups of equal size, from the lowest risk. Equal risks share a group."""
    edges = np.quantile(risks, np.linspace(0, 1, n_groups + 1)[1:-1])
    return np.unique(np.searchsorted(edges, risks), return_inverse=True)[1]


def calibration(answers: Answers, n_bins: int) -> NDArray:
    """Return, for groups by risk: mean risks, event rates, and their low and high limits."""
    bins = risk_groups(answers.risks, n_bins)
    groups = [bins == number for number in range(bins.max() + 1)]
    points = [
        (answers.risks[g].mean(), *answers.share(answers.truth == 0, g, 1.96)) for g in groups
    ]
    return np.transpose(points)


def net_benefit(answers: Answers, thresholds: NDArray) -> NDArray:
    """Return the gain per patient from treating those at or above each threshold."""
    passed = np.searchsorted(thresholds, answers.risks, side="right")
    shares, n = answers.weights / answers.weights.sum(), len(thresholds)
    true, false = (
        np.bincount(passed, shares * side, n + 1)[:0:-1].cumsum()[::-1]
        for side in (answers.truth == 0, answers.truth > 0)
    )
    return true - false * thresholds / (1 - thresholds)
