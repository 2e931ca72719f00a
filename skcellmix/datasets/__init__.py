"""Seeded simulators with known truth. Nothing here is real data."""

from ._simulators import make_cohort, make_counts, make_mixtures, make_pseudobulk
from ._studies import write_study

__all__ = ["make_cohort", "make_counts", "make_mixtures", "make_pseudobulk", "write_study"]
