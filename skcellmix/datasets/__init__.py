"""Seeded simulators with known truth. Nothing here is real data."""

from ._cohorts import make_cohort
from ._counts import make_counts, make_pseudobulk
from ._mixtures import make_mixtures

__all__ = ["make_cohort", "make_counts", "make_mixtures", "make_pseudobulk"]
