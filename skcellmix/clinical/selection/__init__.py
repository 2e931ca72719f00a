"""Choose among a cohort's features."""

from ._selector import NCASelector

__all__ = ["NCASelector"]
