"""Cell-type deconvolution, single-cell clustering and small clinical cohorts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.6.0"

# Names load on first use, so that `skcellmix --help` and joblib's workers do not
# wait for scikit-learn, pandas and igraph.
_NAMES = {
    "deconvolution": """CellFractionTransformer CibersortRegressor Comparison LogNormalRegressor
        Reference Result SignatureBuilder compare_expression compare_fractions compare_groups
        deconvolve fetch_reference""",
    "singlecell": """DiffusionMapEmbedding JaccardLouvainClusterer NBResidualNormalizer
        VariableGeneSelector check_cells find_contaminants find_markers find_subclusters
        make_clustering_pipeline""",
    "study": "CellComparison CellStudy cluster_cells compare_cells name_clusters",
    "clinical": """BayesSVC CohortEncoder Equation KernelLogistic NCASelector RidgeLogistic
        RiskEquation SubsetComparison compare_feature_subsets compare_predictions cross_predict
        estimate_hazard_ratios estimate_odds_ratios evaluate_classifier fit_classifier
        make_cohort_pipeline predict_risks score_predictions sensitivity_scorer specificity_scorer
        validate_classifier""",
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}
_PACKAGES = ("datasets", "exceptions", "io", "plotting", "report")
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from .clinical import *  # noqa: F403
    from .deconvolution import *  # noqa: F403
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
