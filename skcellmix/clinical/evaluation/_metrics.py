"""Cross-validated scores and their intervals, on arrays.

Repeating a cross-validation adds no patients, so the spread between repeats says
nothing of how a score would vary between cohorts. The intervals are therefore score
intervals on the number of patients: Wilson's for a proportion, combined by squaring
and adding for a mean of proportions, and with Hanley and McNeil's variance for the AUC.
Brier scores and differences have normal intervals, from each patient's summed influence.

In a cross-validation each patient also trains the models that test the others, so two patients
who are alike by luck count twice. Where the signal is weak, that doubles the variance of an AUC.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit, ndtri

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
    weights: NDArray
    """1, or with follow-up the censoring weights."""
    crossed: bool
    """Whether the patients trained each other's models."""
    times: NDArray | None = None
    """With follow-up, when the event came. That is never for all others."""

    def size(self, among: NDArray | slice = slice(None)) -> float:
        """Count patients as if each one's rows were copies (Kish's effective size)."""
        totals = np.bincount(self.patients[among], self.weights[among])
        return totals.sum() ** 2 / (totals @ totals)

    def share(self, hits: NDArray, among: NDArray, z: float) -> Estimate:
        """Return a share of the rows that a model picked, which differ from repeat to repeat."""
        if not (weights := self.weights * among).any():
            return np.nan, np.nan, np.nan
        size = self.size() * weights.sum() / self.weights.sum()
        return wilson(np.average(hits, weights=weights), size, z)


def summarize(answers: Answers, confidence: float) -> dict[str, float]:
    """Return every metric with its ``_low`` and ``_high``."""
    truth, predicted, weights = answers.truth, answers.predicted, answers.weights
    z, right = ndtri((1 + confidence) / 2), predicted == truth
    is_event, flagged = truth == 0, predicted == 0

    def proportion(hits: NDArray, among: NDArray) -> Estimate:
        return wilson(np.average(hits, weights=weights * among), answers.size(among), z)

    recalls = np.array([proportion(right, truth == code) for code in np.unique(truth)])
    centre = recalls[:, 0].mean()
    below, above = np.linalg.norm(recalls[:, 1:] - recalls[:, :1], axis=0) / len(recalls)
    sizes = answers.size(is_event), answers.size(~is_event)
    estimates = {
        "accuracy": proportion(right, truth >= 0),
        "sensitivity": proportion(flagged, is_event),
        "specificity": proportion(~flagged, ~is_event),
        "balanced_accuracy": (centre, centre - below, centre + above),
        "auc": _interval(auc(answers)[0], lambda a: _auc_variance(a, *sizes, answers.crossed), z),
        "ppv": answers.share(is_event, flagged, z),
        "npv": answers.share(~is_event, ~flagged, z),
    }
    if answers.times is not None:
        estimates["concordance"] = _concordance(answers, answers.times, z)
    majority = np.bincount(truth, weights).max() / weights.sum()
    summary = _flat(estimates) | {"majority_accuracy": majority}
    return summary if np.isnan(answers.risks).any() else summary | _summarize_risks(answers, z)


def differences(first: Answers, second: Answers, confidence: float) -> dict[str, float]:
    """Return the first model's AUC and Brier score minus the second's, on the same rows."""
    z, events = ndtri((1 + confidence) / 2) * math.sqrt(1 + first.crossed), first.truth == 0
    (area, influence), (other, other_influence) = auc(first), auc(second)
    gaps = (first.risks - events) ** 2 - (second.risks - events) ** 2
    lead = _normal(area - other, influence - other_influence, first.patients, z)
    return _flat({"auc_difference": lead, "brier_difference": _mean(gaps, first, z)})


def wilson(share: float, n: float, z: float) -> Estimate:
    """Return a share of `n` patients with its interval."""
    return _interval(share, lambda p: p * (1 - p) / n, z)


def auc(answers: Answers) -> tuple[float, NDArray]:
    """Return the AUC, and each row's influence on it (DeLong et al. 1988).

    Patients are compared only within a fold: each model's scores have their own scale.
    """
    return _share_won(answers, [(answers.truth == 0, answers.folds)])


def _concordance(answers: Answers, times: NDArray, z: float) -> Estimate:
    """Return how often, of two patients, the one who had the event first scores higher.

    Two ranks of time differ first in one binary digit, so each digit gives a set of contests.
    """
    ranks = np.unique(times, return_inverse=True)[1]
    digits = range(int(ranks.max()).bit_length())
    keys = answers.folds * 2 ** len(digits) + ranks
    share, influence = _share_won(answers, [((keys >> d) % 2 == 0, keys >> d + 1) for d in digits])
    luck = math.sqrt(1 + answers.crossed * 4 * share * (1 - share))
    return tuple(np.clip(_normal(share, influence, answers.patients, z * luck), 0, 1))


def _share_won(answers: Answers, contests: list[tuple[NDArray, NDArray]]) -> tuple[float, NDArray]:
    """Return the share of pairs whose first row scores higher, and each row's influence on it.

    In a contest, each row that is flagged meets each of its own group that is not.
    """
    ranks, weights = np.unique(answers.scores, return_inverse=True)[1], answers.weights
    wins, rivals = np.zeros((2, len(ranks)))
    for is_first, groups in contests:
        levels = np.unique(groups * (ranks.max() + 1) + ranks, return_inverse=True)[1]
        for side in (is_first, ~is_first):
            tied, totals = (np.bincount(codes, weights * ~side) for codes in (levels, groups))
            below = (tied.cumsum() - tied / 2)[levels] - (totals.cumsum() - totals)[groups]
            wins += side * weights * np.where(is_first, below, totals[groups] - below)
            rivals += side * weights * totals[groups]
    if not (pairs := rivals.sum() / 2):
        return np.nan, wins
    share = np.clip(wins.sum() / 2 / pairs, 0, 1)
    return share, (wins - share * rivals) / pairs


def _summarize_risks(answers: Answers, z: float) -> dict[str, float]:
    events, risks, weights = answers.truth == 0, answers.risks, answers.weights
    rate = answers.share(events, answers.truth >= 0, z)
    errors, trivial = (risks - events) ** 2, weights * (rate[0] - events) ** 2
    ratio = weights @ errors / trivial.sum()
    influence = (weights * errors - ratio * trivial) / trivial.sum()
    log_odds = logit(np.clip(risks, 1e-6, 1 - 1e-6))[:, None]
    (slope,), (error,) = logistic_slopes(log_odds, events, weights * answers.size() / weights.sum())
    # Risks that are all but equal have no slope worth stating.
    slope = slope if log_odds.std() > 0.05 else np.nan
    estimates = {
        "brier": tuple(np.clip(_mean(errors, answers, z), 0, 1)),
        "brier_skill": tuple(np.minimum(_normal(1 - ratio, influence, answers.patients, z), 1)),
        "calibration_slope": (slope, slope - z * error, slope + z * error),
        "observed_expected": tuple(np.divide(rate, risks.mean() or np.nan)),
    }
    # The risk above which as many patients lie as were flagged.
    flagged = np.mean(answers.predicted == 0)
    has_cutoff = 0 < flagged < 1 and answers.truth.max() == 1
    cutoff = np.quantile(risks, 1 - flagged) if has_cutoff else np.nan
    return _flat(estimates) | {"mean_risk": risks.mean(), "event_rate": rate[0], "cutoff": cutoff}


def _flat(estimates: dict[str, Estimate]) -> dict[str, float]:
    return {
        name + suffix: float(value)
        for name, estimate in estimates.items()
        for suffix, value in zip(("", "_low", "_high"), estimate, strict=True)
    }


def _mean(values: NDArray, answers: Answers, z: float) -> Estimate:
    shares = answers.weights / answers.weights.sum()
    mean = shares @ values
    return _normal(mean, shares * (values - mean), answers.patients, z)


def _normal(estimate: float, influence: NDArray, patients: NDArray, z: float) -> Estimate:
    """Return a normal interval, given how far each row moves the estimate."""
    moves = np.bincount(patients, influence)
    reach = z * math.sqrt(len(moves) / max(len(moves) - 1, 1) * (moves @ moves))
    return estimate, estimate - reach, estimate + reach


def _interval(estimate: float, variance: Callable[[NDArray], NDArray], z: float) -> Estimate:
    """Return the true values that lie within `z` of their own SDs of the estimate."""
    plausible = np.append(_GRID[(_GRID - estimate) ** 2 <= z**2 * variance(_GRID)], estimate)
    return estimate, plausible.min(), plausible.max()


def _auc_variance(area: NDArray, n_events: float, n_others: float, crossed: bool) -> NDArray:
    spread = ((n_events + n_others) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
    # Luck in training doubles the variance at chance, and adds nothing to a perfect model's.
    luck = 1 + crossed * 4 * area * (1 - area)
    return luck * area * (1 - area) * (1 + spread) / (n_events * n_others)
