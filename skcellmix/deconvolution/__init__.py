"""Cell-type fractions of bulk samples: a signature, prepared samples, a regressor, a result."""

from ._deconvolve import deconvolve, estimate_fractions
from ._transformer import CellFractionTransformer
from .comparison._expression import compare_expression
from .comparison._groups import Comparison, compare_fractions, compare_groups
from .preparation._reference import Reference, fetch_reference
from .preparation._signature import Signature
from .regressors._regressors import CibersortRegressor, LogNormalRegressor
from .results._result import Result
from .signature._builder import SignatureBuilder
