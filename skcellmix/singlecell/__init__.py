"""From single-cell counts to clusters."""
