import random

import igraph
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, homogeneity_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize, scale

from skcellmix import JaccardLouvainClusterer
from tests.data import public_table, r_table
from tests.singlecell import best_f1, published


@pytest.fixture
def blobs():
    return make_blobs([200, 120, 60], 8, random_state=0)


def test_graph_and_modularity_match_r():
    points = scale(r_table("correlation_coordinates"))
    model = published(2).fit(points)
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
    models = [published(2, random_state=seed).fit(points) for seed in range(5)]
    assert models[0].graph_.nnz == 2 * 63_275
    assert models[0].graph_.sum() / 2 == pytest.approx(8206.999246, abs=1e-6)
    assert 0.821 <= np.median([model.modularity_ for model in models]) <= 0.828


@pytest.mark.parametrize("resolution", ["auto", 0.3])
@pytest.mark.parametrize("max_cells", [None, 150])
def test_labels_run_from_the_largest_and_predict_agrees(blobs, max_cells, resolution):
    X, y = blobs
    model = JaccardLouvainClusterer(12, resolution, max_cells=max_cells, random_state=0).fit(X)
    assert_array_equal(model.labels_, y)
    assert_array_equal(model.predict(X + 0.01), y)
    assert np.count_nonzero(model.graph_.sum(axis=1)) == (max_cells or 380)


@pytest.mark.parametrize("labelled", [True, False])
def test_a_search_tunes_it_with_or_without_labels(blobs, labelled):
    search = GridSearchCV(JaccardLouvainClusterer(random_state=0), {"resolution": [5.0, 0.2]}, cv=3)
    assert search.fit(blobs[0], blobs[1] if labelled else None).best_params_ == {"resolution": 0.2}


@pytest.mark.parametrize("resolution", ["auto", 1.0])
def test_a_cell_without_an_edge_joins_its_nearest_cell(resolution):
    # With one neighbour each, the ends of these rows share theirs with no other cell.
    X = np.array([[0.0], [1], [3], [10], [100], [101], [103], [110]])
    model = JaccardLouvainClusterer(1, resolution, random_state=0).fit(X)
    assert_array_equal(model.graph_.sum(axis=1)[[3, 7]], [0, 0])
    assert_array_equal(model.labels_[[3, 7]], model.labels_[[2, 6]])
    assert model.labels_[3] != model.labels_[7]
    assert_array_equal(model.predict(X), model.labels_)


def test_lonely_irises_get_labels_that_others_have():
    model = JaccardLouvainClusterer(2, 1.0, random_state=0).fit(load_iris().data)
    lonely = model.graph_.sum(axis=1) == 0
    assert lonely.sum() >= 3
    assert set(model.labels_[lonely]) <= set(model.labels_[~lonely])


@pytest.mark.parametrize("shape", [(120, 30), (1500, 30), (1000, 10)])
def test_a_uniform_cloud_is_not_cut_up(shape):
    X = normalize(np.random.default_rng(0).normal(size=shape))
    assert JaccardLouvainClusterer(random_state=0).fit(X).labels_.max() == 0
    assert JaccardLouvainClusterer(resolution=1.0, random_state=0).fit(X).labels_.max() > 1


def test_groups_in_a_row_stay_apart():
    X, y = make_blobs(600, centers=np.outer([-30, 10, 20], np.ones(5)), random_state=0)
    assert adjusted_rand_score(y, JaccardLouvainClusterer(random_state=0).fit_predict(X)) == 1


def test_a_small_cluster_does_not_keep_the_stragglers_of_a_large_one():
    X, y = make_blobs([5000, 60], centers=[np.zeros(10), np.r_[7, np.zeros(9)]], random_state=0)
    X[np.flatnonzero(y == 0)[:100], 0] += 2.5
    model = JaccardLouvainClusterer(random_state=0).fit(X)
    assert best_f1(y, model.labels_)[1] >= 0.9
    assert_array_equal(model.predict(X), model.labels_)


def test_very_many_coordinates_are_clustered_without_covariances():
    X, y = make_blobs([60, 40], 50_000, random_state=0)
    assert_array_equal(JaccardLouvainClusterer(random_state=0).fit_predict(X), y)


def test_identical_cells_are_one_cluster():
    assert not JaccardLouvainClusterer().fit_predict(np.ones((30, 3))).any()


def test_max_similarity_sets_the_grain():
    centres = np.zeros((4, 30))
    centres[:, 0], centres[:, 1] = [-6, -6, 6, 6], [-2.5, 2.5, -2.5, 2.5]
    X, y = make_blobs(600, centers=centres, random_state=0)
    for limit, expected in [(0.37, y // 2), (0.7, y)]:
        labels = JaccardLouvainClusterer(max_similarity=limit, random_state=0).fit_predict(X)
        assert labels.max() == expected.max()
        assert adjusted_rand_score(expected, labels) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_the_sample_keeps_a_group_that_a_uniform_one_would_lose(seed):
    X, y = make_blobs([12_000, 8000, 20], 20, random_state=seed)
    model = JaccardLouvainClusterer(max_cells=2000, random_state=seed).fit(X)
    assert np.count_nonzero(model.graph_.sum(axis=1)[y == 2]) >= 10
    assert best_f1(y, model.labels_).min() == 1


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
    X = np.random.default_rng(0).normal(size=(8300, 3))
    states = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    one, two, other = (
        JaccardLouvainClusterer(
            9, 0.3, max_cells=500, n_resamples=2, random_state=seed, n_jobs=n
        ).fit(X)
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


@pytest.mark.parametrize("max_cells", [None, 600])
@pytest.mark.parametrize(
    "shapes",
    [
        make_circles(1500, factor=0.5, noise=0.04, random_state=0),
        make_moons(1500, noise=0.06, random_state=0),
    ],
    ids=["rings", "moons"],
)
def test_no_cluster_spans_what_the_graph_keeps_apart(shapes, max_cells):
    X, y = shapes
    model = JaccardLouvainClusterer(max_cells=max_cells, random_state=0).fit(X[:1200])
    assert homogeneity_score(y[:1200], model.labels_) == pytest.approx(1)
    assert homogeneity_score(y, model.predict(X)) == pytest.approx(1)


@pytest.mark.parametrize("n_coordinates", [2, 10])
@pytest.mark.parametrize("places", [range(0, 90, 15), [0, 8, 200], [0, 8, 16, 500, 508]], ids=str)
def test_parted_blobs_in_a_line_stay_apart(places, n_coordinates):
    centres = np.outer(places, np.eye(n_coordinates)[0])
    X, y = make_blobs(200 * len(places), centers=centres, random_state=0)
    assert adjusted_rand_score(y, JaccardLouvainClusterer(random_state=0).fit_predict(X)) == 1
