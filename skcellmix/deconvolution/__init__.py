from ._lognormal_regressor import LogNormalRegressor
from ._regressor import CibersortRegressor
from ._signature import SignatureBuilder

__all__ = ["CibersortRegressor", "LogNormalRegressor", "SignatureBuilder"]
