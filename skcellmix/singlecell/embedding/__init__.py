"""From residuals to a few coordinates for each cell."""
