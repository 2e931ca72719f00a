from ._baseline import RidgeLogistic
from ._classifier import BayesSVC
from ._encoder import CohortEncoder
from ._evaluation import cross_predict, evaluate_classifier, validate_classifier
from ._odds import estimate_odds_ratios
from ._predictions import compare_predictions, score_predictions
from ._scorers import sensitivity_scorer, specificity_scorer
from ._selector import NCASelector
from ._subsets import compare_feature_subsets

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
    "score_predictions",
    "sensitivity_scorer",
    "specificity_scorer",
    "validate_classifier",
]
