import random

import igraph
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

from skcellmix import DiffusionMapEmbedding, JaccardLouvainClusterer, NBResidualNormalizer
from tests.data import labelled_cells, public_table, r_table


@pytest.fixture
def blobs():
    return make_blobs([200, 120, 60], 8, random_state=0)


def test_graph_and_modularity_match_r():
    points = scale(r_table("correlation_coordinates"))
    model = JaccardLouvainClusterer(9, 1.0, random_state=0).fit(points)
    edges = r_table("edges")
    upper = sparse.coo_array((edges["weight"], (edges["a"] - 1, edges["b"] - 1)), (120, 120))
    assert_allclose(model.graph_.toarray(), (upper + upper.T).toarray(), atol=1e-9)
    assert model.modularity_ == pytest.approx(
        r_table("modularity")["modularity"].median(), abs=0.005
    )
    network = igraph.Graph(120, list(zip(upper.row.tolist(), upper.col.tolist(), strict=True)))
    assert model.modularity_ == pytest.approx(network.modularity(model.labels_, upper.data))


def test_pbmc3k_matches_r():
    points = public_table("reference/pbmc3k_diffusion.tsv.gz")
    models = [JaccardLouvainClusterer(9, 1.0, random_state=seed).fit(points) for seed in range(5)]
    assert models[0].graph_.nnz == 2 * 63_275
    assert models[0].graph_.sum() / 2 == pytest.approx(8206.999246, abs=1e-6)
    assert 0.821 <= np.median([model.modularity_ for model in models]) <= 0.828


def test_pbmc3k_from_counts_to_cell_types():
    cells, labels = labelled_cells("pbmc3k")
    steps = (
        NBResidualNormalizer(),
        DiffusionMapEmbedding(),
        JaccardLouvainClusterer(random_state=0),
    )
    assert adjusted_rand_score(labels, make_pipeline(*steps).fit_predict(cells)) > 0.6


@pytest.mark.parametrize("max_cells", [None, 150])
def test_labels_run_from_the_largest_and_predict_agrees(blobs, max_cells):
    X, y = blobs
    model = JaccardLouvainClusterer(12, max_cells=max_cells, random_state=0).fit(X)
    assert_array_equal(model.labels_, y)
    assert_array_equal(model.predict(X + 0.01), y)
    assert np.count_nonzero(model.graph_.sum(axis=1)) == (max_cells or 380)


@pytest.mark.parametrize("labelled", [True, False])
def test_a_search_tunes_it_with_or_without_labels(blobs, labelled):
    search = GridSearchCV(JaccardLouvainClusterer(random_state=0), {"resolution": [5.0, 0.2]}, cv=3)
    assert search.fit(blobs[0], blobs[1] if labelled else None).best_params_ == {"resolution": 0.2}


@pytest.mark.parametrize("k", [2, 5])
def test_a_cell_without_an_edge_joins_its_neighbours(k):
    X = load_iris().data
    model = JaccardLouvainClusterer(k, 1.0, random_state=0).fit(X)
    lonely = model.graph_.sum(axis=1) == 0
    # At k = 5 it depends on how ties between neighbours fall.
    assert lonely.any() or k == 5
    assert np.isin(model.labels_[lonely], model.labels_[~lonely]).all()
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("n_cells", [2, 3, 6])
def test_neighbours_shrink_to_fit_few_cells(blobs, n_cells):
    model = JaccardLouvainClusterer(30).fit(blobs[0][:n_cells])
    assert model.n_neighbors_ == n_cells - 1
    assert len(model.labels_) == n_cells


def test_duplicates_share_a_label_and_do_not_swell_the_graph(blobs):
    model = JaccardLouvainClusterer(9, 1.0, random_state=0)
    labels = model.fit_predict(np.r_[blobs[0], np.tile(blobs[0][0], (5000, 1))])
    assert (labels[380:] == labels[0]).all()
    assert model.graph_.nnz < 100 * 380


def test_seed_decides_and_global_generators_are_untouched():
    X = np.random.default_rng(0).normal(size=(9000, 3))
    states = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    one, two, other = (
        JaccardLouvainClusterer(9, max_cells=500, n_resamples=2, random_state=seed, n_jobs=n).fit(X)
        for seed, n in [(0, 1), (0, 2), (1, 1)]
    )
    assert states == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
    assert_array_equal(one.labels_, two.labels_)
    assert_array_equal(one.stability_, two.stability_)
    assert (one.labels_ != other.labels_).any()
    random.seed(0)
    before = random.getstate()
    igraph.Graph.Erdos_Renyi(5, 0.5)
    assert random.getstate() != before


def test_stability_tells_real_clusters_from_arbitrary_cuts(blobs):
    real, cut = (
        JaccardLouvainClusterer(resolution=r, n_resamples=5, random_state=0)
        .fit(blobs[0])
        .stability_
        for r in (0.3, 3.0)
    )
    assert real.min() > 0.95
    assert np.median(cut) < 0.75
