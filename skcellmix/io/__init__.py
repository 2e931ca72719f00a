"""Read expression tables, single-cell counts and clinical cohorts."""

from ._cohort import read_cohort
from ._counts import Counts, read_counts
from ._expression import read_expression

__all__ = ["Counts", "read_cohort", "read_counts", "read_expression"]
