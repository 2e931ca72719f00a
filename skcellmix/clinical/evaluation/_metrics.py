"""Cross-validated scores and their intervals, on arrays.

Repeating a cross-validation adds no patients, so the spread between repeats says
nothing of how a score would vary between cohorts. The intervals are therefore score
intervals on the number of patients: Wilson's for a proportion, combined by squaring
and adding for a mean of proportions, and with Hanley and McNeil's variance for the AUC.
Brier scores and differences have normal intervals, from each patient's summed influence.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit, ndtri
from scipy.stats import rankdata

from ..factors._firth import logistic_slopes

Estimate: TypeAlias = tuple[float, ...]

_GRID = np.linspace(0, 1, 10_001)


class Answers(NamedTuple):
    """A model's answers for held-out rows. A row appears once in each repeat."""

    truth: NDArray
    """Class codes, of which 0 is the event."""
    predicted: NDArray
    scores: NDArray
    risks: NDArray
    patients: NDArray
    folds: NDArray
    """Which fitted model gave the answer."""


def summarize(answers: Answers, confidence: float) -> dict[str, float]:
    """Return every metric with its ``_low`` and ``_high``."""
    truth, predicted, _, risks, patients, _ = answers
    z, right, is_event = ndtri((1 + confidence) / 2), predicted == truth, truth == 0

    def proportion(hits: NDArray, among: NDArray) -> Estimate:
        return wilson(hits[among].mean(), _effective_size(patients[among]), z)

    recalls = np.array([proportion(right, truth == code) for code in np.unique(truth)])
    centre = recalls[:, 0].mean()
    below, above = np.linalg.norm(recalls[:, 1:] - recalls[:, :1], axis=0) / len(recalls)
    sizes = _effective_size(patients[is_event]), _effective_size(patients[~is_event])
    estimates = {
        "accuracy": proportion(right, np.ones(len(truth), dtype=bool)),
        "sensitivity": proportion(right, is_event),
        "specificity": proportion(predicted != 0, ~is_event),
        "balanced_accuracy": (centre, centre - below, centre + above),
        "auc": _interval(auc(answers)[0], lambda a: _auc_variance(a, *sizes), z),
    }
    summary = _flat(estimates) | {"majority_accuracy": np.bincount(truth).max() / len(truth)}
    return summary if np.isnan(risks).any() else summary | _summarize_risks(answers, z)


def differences(first: Answers, second: Answers, confidence: float) -> dict[str, float]:
    """Return the first model's AUC and Brier score minus the second's, on the same rows."""
    z, events = ndtri((1 + confidence) / 2), first.truth == 0
    (area, influence), (other, other_influence) = auc(first), auc(second)
    gaps = (first.risks - events) ** 2 - (second.risks - events) ** 2
    return _flat(
        {
            "auc_difference": _normal(area - other, influence - other_influence, first.patients, z),
            "brier_difference": _mean(gaps, first.patients, z),
        }
    )


def wilson(share: float, n: float, z: float) -> Estimate:
    """Return a share of `n` patients with its interval."""
    return _interval(share, lambda p: p * (1 - p) / n, z)


def _summarize_risks(answers: Answers, z: float) -> dict[str, float]:
    events, risks, patients = answers.truth == 0, answers.risks, answers.patients
    errors, trivial = (risks - events) ** 2, (events.mean() - events) ** 2
    ratio = errors.sum() / trivial.sum()
    skill = _normal(1 - ratio, (errors - ratio * trivial) / trivial.sum(), patients, z)
    log_odds = logit(np.clip(risks, 1e-6, 1 - 1e-6))[:, None]
    (slope,), (error,) = logistic_slopes(log_odds, events, 1 / np.bincount(patients)[patients])
    # Risks that are all but equal have no slope worth stating.
    slope = slope if log_odds.std() > 0.05 else np.nan
    estimates = {
        "brier": tuple(np.clip(_mean(errors, patients, z), 0, 1)),
        "brier_skill": tuple(np.minimum(skill, 1)),
        "calibration_slope": (slope, slope - z * error, slope + z * error),
    }
    return _flat(estimates) | {"mean_risk": risks.mean(), "event_rate": events.mean()}


def _flat(estimates: dict[str, Estimate]) -> dict[str, float]:
    return {
        name + suffix: float(value)
        for name, estimate in estimates.items()
        for suffix, value in zip(("", "_low", "_high"), estimate, strict=True)
    }


def _mean(values: NDArray, patients: NDArray, z: float) -> Estimate:
    return _normal(values.mean(), (values - values.mean()) / len(values), patients, z)


def _normal(estimate: float, influence: NDArray, patients: NDArray, z: float) -> Estimate:
    """Return a normal interval, given how far each row moves the estimate."""
    moves = np.bincount(patients, influence)
    reach = z * math.sqrt(len(moves) / max(len(moves) - 1, 1) * (moves @ moves))
    return estimate, estimate - reach, estimate + reach


def _effective_size(patients: NDArray) -> float:
    """Count patients as if each one's rows were copies (Kish's effective size)."""
    rows = np.bincount(patients)
    return rows.sum() ** 2 / np.sum(rows**2)


def _interval(estimate: float, variance: Callable[[NDArray], NDArray], z: float) -> Estimate:
    """Return the true values that lie within `z` of their own SDs of the estimate."""
    plausible = np.append(_GRID[(_GRID - estimate) ** 2 <= z**2 * variance(_GRID)], estimate)
    return estimate, plausible.min(), plausible.max()


def auc(answers: Answers) -> tuple[float, NDArray]:
    """Return the AUC, and each row's influence on it (DeLong et al. 1988).

    Patients are compared only within a fold: each model's scores have their own scale.
    """
    events, ranks = answers.truth == 0, rankdata(answers.scores, "dense")
    sides = 2 * answers.folds + events
    sizes = np.bincount(sides, minlength=sides.max() + 2)
    rivals = sizes[sides ^ 1]
    if not rivals.any():
        return np.nan, np.zeros(len(events))
    below = _ranks_within(answers.folds, ranks) - _ranks_within(sides, ranks)
    wins, pairs = np.where(events, below, rivals - below), rivals[events].sum()
    area = wins[events].sum() / pairs
    return area, (wins - area * rivals) / pairs


def _ranks_within(groups: NDArray, ranks: NDArray) -> NDArray:
    return rankdata(groups * (ranks.max() + 1) + ranks) - rankdata(groups, "min")


def _auc_variance(area: NDArray, n_events: float, n_others: float) -> NDArray:
    spread = ((n_events + n_others) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
    return area * (1 - area) * (1 + spread) / (n_events * n_others)
