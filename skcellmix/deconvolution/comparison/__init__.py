"""Compare groups of bulk samples: in their cell types' shares, and in their genes."""

from ._expression import compare_expression
from ._groups import Comparison, compare_fractions, compare_groups

__all__ = ["Comparison", "compare_expression", "compare_fractions", "compare_groups"]
