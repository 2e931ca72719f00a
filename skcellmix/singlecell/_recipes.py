"""The three steps, ready as a Pipeline."""

from sklearn.pipeline import Pipeline, make_pipeline

from .._core._parameters import Seed, check_choice
from .clustering._clusterer import JaccardLouvainClusterer
from .embedding._embedding import DiffusionMapEmbedding
from .normalisation._normalizer import NBResidualNormalizer


def make_clustering_pipeline(
    recipe: str = "default", random_state: Seed = None, *, n_jobs: int | None = None
) -> Pipeline:
    """Chain the normaliser, the diffusion map and the clusterer.

    Parameters
    ----------
    recipe : {"default", "mayer"}, default="default"
        "default" finds cell types. Its map is the flat limit, which is linear and close to
        principal components, since that tells types apart better than a local kernel does.
        "mayer" is the recipe of Mayer et al. (2018), with every cell in the kernel and the graph.
        It cuts cell types into pieces on purpose, and needs 4 bytes × cells² of memory.
    random_state : int, RandomState or None, default=None
        Seeds the steps.
    n_jobs : int or None, default=None
        Number of joblib workers of the normaliser and the clusterer.

    Returns
    -------
    Pipeline
        From raw counts to clusters, with steps named as ``make_pipeline`` names them.

    See Also
    --------
    find_subclusters : A second, finer level.
    find_markers : The genes that set each cluster apart.

    References
    ----------
    Mayer et al. (2018). Developmental diversification of cortical inhibitory interneurons.
    Nature 555:457. doi:10.1038/nature25999

    Examples
    --------
    >>> from skcellmix import make_clustering_pipeline
    >>> from skcellmix.datasets import make_counts
    >>> cells = make_counts(500, 1000, random_state=0)
    >>> len(set(make_clustering_pipeline(random_state=0).fit_predict(cells.counts)))
    4
    """
    check_choice("recipe", recipe, ("default", "mayer"))
    normalizer = NBResidualNormalizer(slope_limit=0.25, match_batches=True, n_jobs=n_jobs)
    embedding = DiffusionMapEmbedding(
        metric="correlation", epsilon="wide", scale="cells", random_state=random_state
    )
    clusterer = JaccardLouvainClusterer(random_state=random_state, n_jobs=n_jobs)
    if recipe == "mayer":
        normalizer.set_params(variable_z=1.0, min_detection=0.005, compression=None)
        normalizer.set_params(counts_per_gene=True, slope_limit=None, match_batches=False)
        embedding.set_params(epsilon="auto", n_landmarks=None)
        embedding.set_params(max_components=50, eigenvalue_cutoff=0.02, scale=True)
        clusterer.set_params(n_neighbors=9, resolution=1.0, max_cells=None)
    return make_pipeline(normalizer, embedding, clusterer)
