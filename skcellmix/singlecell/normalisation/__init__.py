"""From raw counts to the residuals of the variable genes."""
