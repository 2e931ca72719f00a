"""One self-contained page on a cohort's model, for a clinician or a reviewer."""

from ._page import make_report

__all__ = ["make_report"]
