"""Bring bulk samples to the genes and the scale of a signature."""
