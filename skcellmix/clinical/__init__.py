"""Small clinical cohorts: risk factors, each patient's risk, and honest scores."""

from .cohort._encoder import CohortEncoder
from .evaluation._comparison import SubsetComparison, compare_feature_subsets
from .evaluation._outside import predict_risks, validate_classifier
from .evaluation._predictions import (
    compare_predictions,
    score_predictions,
    sensitivity_scorer,
    specificity_scorer,
)
from .evaluation._validation import cross_predict, evaluate_classifier, fit_classifier
from .factors._hazards import estimate_hazard_ratios
from .factors._odds import estimate_odds_ratios
from .models._equation import Equation
from .models._logistic import KernelLogistic, RidgeLogistic
from .models._recipe import make_cohort_pipeline
from .models._regression import RiskEquation
from .models._svc import BayesSVC
from .selection._selector import NCASelector
