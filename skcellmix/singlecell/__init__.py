"""From single-cell counts to clusters."""

from ._recipes import make_clustering_pipeline
from .annotation._contaminants import find_contaminants
from .annotation._markers import find_markers
from .clustering._clusterer import JaccardLouvainClusterer
from .embedding._embedding import DiffusionMapEmbedding
from .normalisation._gene_selector import VariableGeneSelector
from .normalisation._normalizer import NBResidualNormalizer

__all__ = [
    "DiffusionMapEmbedding",
    "JaccardLouvainClusterer",
    "NBResidualNormalizer",
    "VariableGeneSelector",
    "find_contaminants",
    "find_markers",
    "make_clustering_pipeline",
]
