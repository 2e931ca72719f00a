"""Which features go with the event, and how strongly."""

from ._odds import estimate_odds_ratios

__all__ = ["estimate_odds_ratios"]
