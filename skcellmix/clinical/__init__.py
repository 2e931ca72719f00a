"""Small clinical cohorts: risk factors, each patient's risk, and honest scores."""

from .cohort._encoder import CohortEncoder
from .evaluation._predictions import compare_predictions, score_predictions
from .evaluation._scorers import sensitivity_scorer, specificity_scorer
from .evaluation._subsets import compare_feature_subsets
from .evaluation._validation import (
    cross_predict,
    evaluate_classifier,
    fit_classifier,
    validate_classifier,
)
from .factors._odds import estimate_odds_ratios
from .models._logistic import RidgeLogistic
from .models._svc import BayesSVC
from .selection._selector import NCASelector

__all__ = [
    "BayesSVC",
    "CohortEncoder",
    "NCASelector",
    "RidgeLogistic",
    "compare_feature_subsets",
    "compare_predictions",
    "cross_predict",
    "estimate_odds_ratios",
    "evaluate_classifier",
    "fit_classifier",
    "score_predictions",
    "sensitivity_scorer",
    "specificity_scorer",
    "validate_classifier",
]
