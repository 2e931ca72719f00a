"""Cross-validated scores and their intervals, on arrays.

Repeating a cross-validation adds no patients, so the spread between repeats says
nothing of how a score would vary between cohorts. The intervals are therefore score
intervals on the number of patients: Wilson's for a proportion, combined by squaring
and adding for a mean of proportions, and with Hanley and McNeil's variance for the AUC.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import norm, rankdata

Estimate = tuple[float, float, float]

_GRID = np.linspace(0, 1, 10_001)


class FoldResult(NamedTuple):
    """A model's answers for held-out rows: class codes, and scores for the event."""

    rows: NDArray
    predicted: NDArray
    scores: NDArray


def summarize(
    folds: list[FoldResult], codes: NDArray, event: int, patients: NDArray, confidence: float
) -> dict[str, float]:
    """Return every metric with its ``_low`` and ``_high``, over all these folds."""
    rows = np.concatenate([fold.rows for fold in folds])
    predicted = np.concatenate([fold.predicted for fold in folds])
    z = norm.ppf((1 + confidence) / 2)

    def proportion(hits: NDArray, among: NDArray) -> Estimate:
        n = _effective_size(patients[among])
        return _interval(hits[among[rows]].mean(), lambda p: p * (1 - p) / n, z)

    right, is_event = predicted == codes[rows], codes == event
    recalls = np.array([proportion(right, codes == code) for code in np.unique(codes)])
    centre = recalls[:, 0].mean()
    below, above = np.linalg.norm(recalls[:, 1:] - recalls[:, :1], axis=0) / len(recalls)
    sizes = _effective_size(patients[is_event]), _effective_size(patients[~is_event])
    estimates = {
        "accuracy": proportion(right, np.ones(len(codes), dtype=bool)),
        "sensitivity": proportion(right, is_event),
        "specificity": proportion(predicted != event, ~is_event),
        "balanced_accuracy": (centre, centre - below, centre + above),
        "auc": _interval(_auc(folds, is_event), lambda a: _auc_variance(a, *sizes), z),
    }
    summary = {
        name + suffix: float(value)
        for name, estimate in estimates.items()
        for suffix, value in zip(("", "_low", "_high"), estimate, strict=True)
    }
    return summary | {"majority_accuracy": np.bincount(codes).max() / len(codes)}


def _effective_size(patients: NDArray) -> float:
    """Count patients as if each one's rows were copies (Kish's effective size)."""
    rows = np.bincount(patients)
    return rows.sum() ** 2 / np.sum(rows**2)


def _interval(estimate: float, variance: Callable[[NDArray], NDArray], z: float) -> Estimate:
    """Return the true values that lie within `z` of their own SDs of the estimate."""
    plausible = np.append(_GRID[(_GRID - estimate) ** 2 <= z**2 * variance(_GRID)], estimate)
    return estimate, plausible.min(), plausible.max()


def _auc(folds: list[FoldResult], is_event: NDArray) -> float:
    """Compare patients only within a fold: each model's scores have their own scale."""
    concordant = pairs = 0.0
    for fold in folds:
        events = is_event[fold.rows]
        n_events = events.sum()
        concordant += rankdata(fold.scores)[events].sum() - n_events * (n_events + 1) / 2
        pairs += n_events * (len(events) - n_events)
    return concordant / pairs if pairs else np.nan


def _auc_variance(auc: NDArray, n_events: float, n_others: float) -> NDArray:
    spread = ((n_events + n_others) / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
    return auc * (1 - auc) * (1 + spread) / (n_events * n_others)
