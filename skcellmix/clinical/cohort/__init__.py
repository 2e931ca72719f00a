"""From a table of patients to features, an outcome and folds."""
