"""Tell sound cells from empty droplets and dying cells."""

from ._checks import check_cells

__all__ = ["check_cells"]
