"""Risk factors and outcomes in small cohorts."""
