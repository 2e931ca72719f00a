"""Moved to ``skcellmix._deconvolve``."""

from .._deconvolve import CellFractionTransformer as CellFractionTransformer
