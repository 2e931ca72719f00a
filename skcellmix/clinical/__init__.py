"""Small clinical cohorts: risk factors, each patient's risk, and honest scores."""

from .cohort._encoder import CohortEncoder
from .evaluation._comparison import SubsetComparison, compare_feature_subsets
from .evaluation._outside import predict_risks, validate_classifier
from .evaluation._predictions import compare_predictions, score_predictions
from .evaluation._scorers import sensitivity_scorer, specificity_scorer
from .evaluation._validation import cross_predict, evaluate_classifier, fit_classifier
from .factors._odds import estimate_odds_ratios
from .models import (
    BayesSVC,
    Equation,
    KernelLogistic,
    RidgeLogistic,
    RiskEquation,
    make_cohort_pipeline,
)
from .selection._selector import NCASelector

__all__ = [
    "BayesSVC",
    "CohortEncoder",
    "Equation",
    "KernelLogistic",
    "NCASelector",
    "RidgeLogistic",
    "RiskEquation",
    "SubsetComparison",
    "compare_feature_subsets",
    "compare_predictions",
    "cross_predict",
    "estimate_odds_ratios",
    "evaluate_classifier",
    "fit_classifier",
    "make_cohort_pipeline",
    "predict_risks",
    "score_predictions",
    "sensitivity_scorer",
    "specificity_scorer",
    "validate_classifier",
]
