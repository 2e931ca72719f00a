"""From single-cell counts to clusters."""

from ._clusterer import JaccardLouvainClusterer
from ._contaminants import find_contaminants
from ._embedding import DiffusionMapEmbedding
from ._gene_selector import VariableGeneSelector
from ._markers import find_markers
from ._normalizer import NBResidualNormalizer
from ._recipes import make_clustering_pipeline

__all__ = [
    "DiffusionMapEmbedding",
    "JaccardLouvainClusterer",
    "NBResidualNormalizer",
    "VariableGeneSelector",
    "find_contaminants",
    "find_markers",
    "make_clustering_pipeline",
]
