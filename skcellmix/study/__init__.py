"""A whole single-cell study. It names clusters by deconvolution, so it lies above both jobs."""

from ._comparison import CellComparison, compare_cells
from ._naming import name_clusters
from ._result import CellStudy
from ._run import cluster_cells
