"""From single-cell counts to clusters."""

from ._recipes import make_clustering_pipeline
from .annotation._markers import find_contaminants, find_markers
from .clustering._clusterer import JaccardLouvainClusterer
from .clustering._subclusters import find_subclusters
from .embedding._embedding import DiffusionMapEmbedding
from .normalisation._gene_selector import VariableGeneSelector
from .normalisation._normalizer import NBResidualNormalizer
from .quality._checks import check_cells
