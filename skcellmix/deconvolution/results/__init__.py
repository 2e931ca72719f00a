"""From a regressor's weights to fractions that are calibrated, judged and given intervals."""

from ._result import UNKNOWN, Result, estimate_columns, sample_flags, table_shares
from ._verdict import OK, UNUSABLE

__all__ = [
    "OK",
    "UNKNOWN",
    "UNUSABLE",
    "Result",
    "estimate_columns",
    "sample_flags",
    "table_shares",
]
