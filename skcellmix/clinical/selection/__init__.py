"""Choose among a cohort's features."""
