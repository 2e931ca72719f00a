"""Models of a patient's risk."""

from ._equation import Equation
from ._logistic import KernelLogistic, RidgeLogistic
from ._recipe import MODELS, make_cohort_pipeline
from ._regression import RiskEquation
from ._svc import BayesSVC

__all__ = [
    "MODELS",
    "BayesSVC",
    "Equation",
    "KernelLogistic",
    "RidgeLogistic",
    "RiskEquation",
    "make_cohort_pipeline",
]
