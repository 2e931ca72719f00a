"""Cell-type deconvolution, single-cell clustering and small clinical cohorts."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Names load on first use, so that `skcellmix --help` and joblib's workers do not
# wait for scikit-learn, pandas and igraph. The first package that has a name gives it.
_NAMES = {
    ("deconvolution",): """CellFractionTransformer CibersortRegressor
        LogNormalRegressor SignatureBuilder deconvolve""",
    ("deconvolution.comparison",): "compare_expression compare_fractions compare_groups",
    ("singlecell",): """DiffusionMapEmbedding JaccardLouvainClusterer NBResidualNormalizer
        VariableGeneSelector find_contaminants find_markers find_subclusters
        make_clustering_pipeline""",
    ("singlecell.quality",): "check_cells",
    ("study",): "CellStudy cluster_cells name_clusters",
    ("clinical", "clinical.selection", "clinical.models", "clinical.factors"): """BayesSVC
        CohortEncoder NCASelector RidgeLogistic compare_feature_subsets compare_predictions
        cross_predict estimate_odds_ratios evaluate_classifier make_cohort_pipeline
        fit_classifier score_predictions sensitivity_scorer specificity_scorer
        validate_classifier Equation KernelLogistic RiskEquation""",
}
_HOMES = {name: homes for homes, names in _NAMES.items() for name in names.split()}
_PACKAGES = ("datasets", "exceptions", "io", "plotting", "report")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f".{name}", __name__)
    for home in _HOMES.get(name, ()):
        if hasattr(package := import_module(f".{home}", __name__), name):
            return getattr(package, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
