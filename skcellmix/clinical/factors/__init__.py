"""Which features go with the event, and how strongly."""

from ._odds import clearest, estimate_odds_ratios, odds_ratios

__all__ = ["clearest", "estimate_odds_ratios", "odds_ratios"]
