"""A study as one self-contained page, for a colleague or a reviewer."""

from ._cells import make_cell_report
from ._clinical import make_report
from ._comparison import make_comparison_report

__all__ = ["make_cell_report", "make_comparison_report", "make_report"]
