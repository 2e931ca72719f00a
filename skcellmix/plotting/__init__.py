"""Plain functions that draw on a matplotlib ``Axes`` and return it.

Each takes an optional ``ax``, and otherwise makes a figure of a fitting size.
"""

from ._clinical import plot_alpha_path, plot_feature_weights, plot_scores, plot_search
from ._deconvolution import (
    plot_agreement,
    plot_fractions,
    plot_gene_changes,
    plot_shares,
    plot_signature,
)
from ._risks import plot_calibration, plot_decision_curve, plot_roc, plot_survival
from ._singlecell import (
    plot_checks,
    plot_embedding,
    plot_marker_detection,
    plot_markers,
    plot_spectrum,
)

__all__ = [
    "plot_agreement",
    "plot_alpha_path",
    "plot_calibration",
    "plot_checks",
    "plot_decision_curve",
    "plot_embedding",
    "plot_feature_weights",
    "plot_fractions",
    "plot_gene_changes",
    "plot_marker_detection",
    "plot_markers",
    "plot_roc",
    "plot_scores",
    "plot_search",
    "plot_shares",
    "plot_signature",
    "plot_spectrum",
    "plot_survival",
]
