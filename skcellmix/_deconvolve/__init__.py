"""The entry points of deconvolution. They take paths, so they sit above the readers."""

from ._call import deconvolve
from ._transformer import CellFractionTransformer

__all__ = ["CellFractionTransformer", "deconvolve"]
