"""ROC, calibration and decision curves, on arrays."""

import numpy as np
from numpy.typing import NDArray

from ._metrics import Answers, wilson


def roc(answers: Answers) -> tuple[NDArray, NDArray]:
    """Return false-alarm rates and mean sensitivities. A fold counts by its pairs."""
    alarms, curves, pairs = np.linspace(0, 1, 1001), [], []
    for fold in np.unique(answers.folds):
        events = answers.truth[answers.folds == fold] == 0
        if events.any() and not events.all():
            level = np.unique(-answers.scores[answers.folds == fold], return_inverse=True)[1]
            false, true = (
                np.r_[0, np.bincount(level, side).cumsum()] for side in (~events, events)
            )
            curves.append(np.interp(alarms, false / false[-1], true / true[-1]))
            pairs.append(false[-1] * true[-1])
    return np.r_[0, alarms], np.r_[0, np.average(curves, axis=0, weights=pairs)]


def calibration(answers: Answers, n_bins: int) -> NDArray:
    """Return, for groups by risk: mean risks, event rates, and their low and high limits."""
    edges = np.quantile(answers.risks, np.linspace(0, 1, n_bins + 1)[1:-1])
    bins, n_patients = np.searchsorted(edges, answers.risks), answers.patients.max() + 1
    points = []
    for rows in (bins == number for number in np.unique(bins)):
        rate = wilson(np.mean(answers.truth[rows] == 0), n_patients * rows.mean(), 1.96)
        points.append((answers.risks[rows].mean(), *rate))
    return np.transpose(points)


def net_benefit(events: NDArray, risks: NDArray, thresholds: NDArray) -> NDArray:
    """Return the gain per patient from treating those at or above each threshold."""
    true, false = (
        side.sum() - np.searchsorted(np.sort(risks[side]), thresholds) for side in (events, ~events)
    )
    return (true - false * thresholds / (1 - thresholds)) / len(events)
