"""One self-contained page on a cohort's model, for a clinician or a reviewer."""

from ._clinical import make_report
from ._comparison import make_comparison_report

__all__ = ["make_comparison_report", "make_report"]
