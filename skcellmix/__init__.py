"""Cell-type deconvolution, single-cell clustering and small clinical cohorts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Names load on first use, so that `skcellmix --help` and joblib's workers do not
# wait for scikit-learn, pandas and igraph.
_HOMES = {
    "BayesSVC": "clinical",
    "CellFractionTransformer": "deconvolution",
    "CellStudy": "study",
    "CibersortRegressor": "deconvolution",
    "CohortEncoder": "clinical",
    "DiffusionMapEmbedding": "singlecell",
    "Equation": "clinical",
    "JaccardLouvainClusterer": "singlecell",
    "KernelLogistic": "clinical",
    "LogNormalRegressor": "deconvolution",
    "NBResidualNormalizer": "singlecell",
    "NCASelector": "clinical",
    "RidgeLogistic": "clinical",
    "RiskEquation": "clinical",
    "SignatureBuilder": "deconvolution",
    "SubsetComparison": "clinical",
    "VariableGeneSelector": "singlecell",
    "check_cells": "singlecell",
    "cluster_cells": "study",
    "compare_expression": "deconvolution.comparison",
    "compare_feature_subsets": "clinical",
    "compare_fractions": "deconvolution.comparison",
    "compare_groups": "deconvolution.comparison",
    "compare_predictions": "clinical",
    "cross_predict": "clinical",
    "deconvolve": "deconvolution",
    "estimate_odds_ratios": "clinical",
    "evaluate_classifier": "clinical",
    "find_contaminants": "singlecell",
    "find_markers": "singlecell",
    "find_subclusters": "singlecell",
    "fit_classifier": "clinical",
    "make_clustering_pipeline": "singlecell",
    "make_cohort_pipeline": "clinical",
    "name_clusters": "study",
    "predict_risks": "clinical",
    "score_predictions": "clinical",
    "sensitivity_scorer": "clinical",
    "specificity_scorer": "clinical",
    "validate_classifier": "clinical",
}
_PACKAGES = ("datasets", "exceptions", "io", "plotting", "report")
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from .clinical import *  # noqa: F403
    from .deconvolution import *  # noqa: F403
    from .deconvolution.comparison import *  # noqa: F403
    from .singlecell import *  # noqa: F403
    from .study import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f".{name}", __name__)
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
