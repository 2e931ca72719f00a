"""Models of a patient's risk."""

from ._baseline import RidgeLogistic
from ._svc import BayesSVC

__all__ = ["BayesSVC", "RidgeLogistic"]
