"""Cell-type deconvolution, single-cell clustering and small clinical cohorts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names load on first use, so that `skcellmix --help` and joblib's workers do not
# wait for scikit-learn, pandas and igraph.
_MODULES = {
    "BayesSVC": "clinical._classifier",
    "CellFractionTransformer": "_deconvolve",
    "CibersortRegressor": "deconvolution._regressor",
    "CohortEncoder": "clinical._encoder",
    "DiffusionMapEmbedding": "singlecell._embedding",
    "JaccardLouvainClusterer": "singlecell._clusterer",
    "LogNormalRegressor": "deconvolution._lognormal_regressor",
    "NBResidualNormalizer": "singlecell._normalizer",
    "NCASelector": "clinical._selector",
    "RidgeLogistic": "clinical._baseline",
    "SignatureBuilder": "deconvolution._signature",
    "VariableGeneSelector": "singlecell._gene_selector",
    "compare_feature_subsets": "clinical._subsets",
    "compare_predictions": "clinical._predictions",
    "cross_predict": "clinical._evaluation",
    "deconvolve": "_deconvolve",
    "estimate_odds_ratios": "clinical._odds",
    "evaluate_classifier": "clinical._evaluation",
    "find_contaminants": "singlecell._contaminants",
    "find_markers": "singlecell._markers",
    "make_clustering_pipeline": "singlecell._recipes",
    "score_predictions": "clinical._predictions",
    "sensitivity_scorer": "clinical._scorers",
    "specificity_scorer": "clinical._scorers",
    "validate_classifier": "clinical._evaluation",
}
_PACKAGES = ("datasets", "exceptions", "io", "plotting", "report")
__all__ = list(_MODULES)

if TYPE_CHECKING:
    from ._deconvolve import CellFractionTransformer as CellFractionTransformer
    from ._deconvolve import deconvolve as deconvolve
    from .clinical._baseline import RidgeLogistic as RidgeLogistic
    from .clinical._classifier import BayesSVC as BayesSVC
    from .clinical._encoder import CohortEncoder as CohortEncoder
    from .clinical._evaluation import cross_predict as cross_predict
    from .clinical._evaluation import evaluate_classifier as evaluate_classifier
    from .clinical._evaluation import validate_classifier as validate_classifier
    from .clinical._odds import estimate_odds_ratios as estimate_odds_ratios
    from .clinical._predictions import compare_predictions as compare_predictions
    from .clinical._predictions import score_predictions as score_predictions
    from .clinical._scorers import sensitivity_scorer as sensitivity_scorer
    from .clinical._scorers import specificity_scorer as specificity_scorer
    from .clinical._selector import NCASelector as NCASelector
    from .clinical._subsets import compare_feature_subsets as compare_feature_subsets
    from .deconvolution._lognormal_regressor import LogNormalRegressor as LogNormalRegressor
    from .deconvolution._regressor import CibersortRegressor as CibersortRegressor
    from .deconvolution._signature import SignatureBuilder as SignatureBuilder
    from .singlecell._clusterer import JaccardLouvainClusterer as JaccardLouvainClusterer
    from .singlecell._contaminants import find_contaminants as find_contaminants
    from .singlecell._embedding import DiffusionMapEmbedding as DiffusionMapEmbedding
    from .singlecell._gene_selector import VariableGeneSelector as VariableGeneSelector
    from .singlecell._markers import find_markers as find_markers
    from .singlecell._normalizer import NBResidualNormalizer as NBResidualNormalizer
    from .singlecell._recipes import make_clustering_pipeline as make_clustering_pipeline


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f".{name}", __name__)
    if name in _MODULES:
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
