"""Put a cohort's features on one scale, and choose among them."""

from ._selector import NCASelector

__all__ = ["NCASelector"]
