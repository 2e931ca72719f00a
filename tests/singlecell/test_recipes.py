import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

from skcellmix import (
    DiffusionMapEmbedding,
    JaccardLouvainClusterer,
    NBResidualNormalizer,
    make_clustering_pipeline,
)
from skcellmix.datasets import make_counts
from tests.data import labelled_cells, public_table
from tests.singlecell import best_f1


def test_the_default_recipe_asks_for_the_flat_limit_in_plain_sight():
    assert "epsilon='wide'" in repr(make_clustering_pipeline())
    with pytest.raises(ValueError, match="'default', 'mayer'"):
        make_clustering_pipeline("meyer")


def test_the_three_bare_steps_find_the_types():
    cells = make_counts(3000, 3000, [25, 20, 16, 14, 12, 9.4, 2.6, 1], random_state=0)
    steps = NBResidualNormalizer(), DiffusionMapEmbedding(), JaccardLouvainClusterer(random_state=0)
    assert adjusted_rand_score(cells.labels, make_pipeline(*steps).fit_predict(cells.counts)) > 0.85


def test_the_published_recipe_gives_clusters_like_those_of_r():
    expected = public_table("reference/pbmc3k_recipe.tsv.gz")
    pipeline = make_clustering_pipeline("mayer", random_state=0)
    labels = pipeline.fit_predict(labelled_cells("pbmc3k")[0])
    assert pipeline[1].n_components_ == 5
    assert adjusted_rand_score(expected["cluster"], labels) > 0.6


def test_pbmc3k_from_counts_to_cell_types():
    cells, types = labelled_cells("pbmc3k")
    labels = make_clustering_pipeline(random_state=0).fit_predict(cells)
    assert adjusted_rand_score(types, labels) > 0.55


@pytest.mark.parametrize(
    ("n_cells", "proportions"),
    [(250, [4, 3, 2, 1]), (1000, [1]), (3000, [99, 1]), (3000, [60, 39.5, 0.5])],
)
def test_one_run_finds_large_and_rare_types_whole(n_cells, proportions):
    data = make_counts(n_cells, 1000, proportions, random_state=0)
    labels = make_clustering_pipeline(random_state=0).fit_predict(data.counts)
    assert labels.max() + 1 == len(proportions)
    assert best_f1(data.labels, labels).min() >= 0.9


@pytest.mark.parametrize("recipe", ["default", "mayer"])
def test_row_order_does_not_change_the_clusters(recipe):
    # Weak types have uncertain borders, and this many cells are sampled for θ and the graph.
    data = make_counts(5200, 150, n_markers=10, fold_change=2, depth=300, random_state=0)
    order, batch = np.random.default_rng(0).permutation(5200), np.resize(list("abc"), 5200)
    pipeline = make_clustering_pipeline(recipe, random_state=0).set_params(
        jaccardlouvainclusterer__max_cells=1500,
        diffusionmapembedding__n_landmarks="auto" if recipe == "default" else 500,
    )
    given, shuffled = (
        pipeline.fit_predict(data.counts[rows], nbresidualnormalizer__covariates=batch[rows])
        for rows in (np.arange(5200), order)
    )
    assert adjusted_rand_score(data.labels, given) < 0.99
    assert given.max() > 0
    assert_array_equal(shuffled, given[order])
