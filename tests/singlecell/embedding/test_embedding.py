import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import roc_auc_score, silhouette_score
from sklearn.preprocessing import normalize

from skcellmix import DiffusionMapEmbedding
from skcellmix.datasets import make_counts
from skcellmix.exceptions import RemarkWarning
from skcellmix.singlecell.embedding import _global
from skcellmix.singlecell.embedding._distances import Distances
from tests.data import labelled_cells, public, public_table, r_table
from tests.singlecell import published


def assert_close_up_to_sign(ours, theirs, atol):
    theirs = np.asarray(theirs)
    assert_allclose(ours * np.sign(np.sum(ours * theirs, axis=0)), theirs, rtol=0, atol=atol)


@pytest.fixture
def X():
    return make_blobs(150, 30, centers=3, cluster_std=4, random_state=0)[0]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["correlation", "gappy", "euclidean"])
def test_matches_r(name, form):
    counts = r_table("counts").to_numpy()
    X = form(np.where((counts == 7) & (name == "gappy"), np.nan, np.log1p(counts)))
    metric = "euclidean" if name == "euclidean" else "correlation"
    assert_allclose(Distances(X, metric)(X[:3]).T, r_table(f"{name}_distances"), atol=1e-6)
    model = published(1, n_components=5, metric=metric, scale=False).fit(X)
    spectrum = r_table(f"{name}_spectrum")
    assert model.epsilon_ == pytest.approx(spectrum["epsilon"].iloc[0], rel=1e-8)
    assert_allclose(model.eigenvalues_, spectrum["eigenvalue"], atol=1e-9)
    assert_close_up_to_sign(model.embedding_, r_table(f"{name}_coordinates"), 1e-8)


def test_pbmc3k_matches_r():
    cells, _ = labelled_cells("pbmc3k")
    genes = public_table("reference/pbmc3k_genes.tsv.gz").query("variable").index
    counts = cells.X[:, cells.var_names.get_indexer(genes)].toarray()
    model = published(1).fit(np.log1p(1e4 * counts / cells.X.sum(axis=1)[:, None]))
    eigenvalues = pd.read_csv(public("reference/pbmc3k_diffusion_eigenvalues.tsv"))
    assert model.epsilon_ == pytest.approx(0.34226152446, abs=1e-11)
    assert_allclose(model.eigenvalues_, eigenvalues["eigenvalue"], rtol=0, atol=1e-6)
    assert_close_up_to_sign(
        model.embedding_, public_table("reference/pbmc3k_diffusion.tsv.gz"), 1e-4
    )


@pytest.mark.parametrize("metric", ["correlation", "cosine", "euclidean", "chebyshev"])
def test_distances_match_scipy(X, metric):
    for reference in (X, sparse.csr_array(X)):
        assert_allclose(
            Distances(reference, metric)(X[:9] + 1), cdist(X[:9] + 1, X, metric), atol=1e-9
        )


def test_eigensolver_finds_repeated_eigenvalues_and_survives_low_rank():
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(500, 500)))[0]
    for spectrum in (np.r_[1, 1, 1, np.linspace(0.5, -0.2, 497)], np.r_[1, 0.5, np.zeros(498)]):
        values, vectors = _global.leading_eigenpairs(basis * spectrum @ basis.T, 10)
        assert_allclose(values, spectrum[:10], atol=1e-7)
        assert_allclose(vectors.T @ vectors, np.eye(10), atol=1e-7)


def test_eigensolver_at_its_limit_says_so_and_is_still_right(monkeypatch):
    X = np.random.default_rng(0).normal(size=(500, 200))
    expected = published(1, max_components=5).fit(X).eigenvalues_
    monkeypatch.setattr(_global, "MAX_RESTARTS", 1)
    with pytest.warns(RemarkWarning, match="did not converge"):
        assert_allclose(published(1, max_components=5).fit(X).eigenvalues_, expected)


@pytest.mark.parametrize("n_landmarks", ["auto", 150], ids=["by genes", "by cells"])
def test_the_flat_limit_is_the_walk_on_one_plus_the_correlation(X, n_landmarks):
    kernel = 1 + np.corrcoef(X)
    walk = kernel / kernel.sum(axis=1, keepdims=True)
    values = np.sort(np.linalg.eigvals(walk).real)[::-1][1:11]
    model = DiffusionMapEmbedding(max_components=10, epsilon="wide", n_landmarks=n_landmarks).fit(X)
    assert_allclose(model.eigenvalues_, values, atol=1e-10)
    assert_allclose(walk @ model.embedding_, model.embedding_ * values, atol=1e-10)
    psi = model.embedding_ * (1 - values) / values
    assert_allclose(np.average(psi**2, axis=0, weights=kernel.sum(axis=1)), 1)
    assert_allclose(model.set_params(scale="cells").fit_transform(X), normalize(psi * values**0.5))


def test_fewer_coordinates_are_the_first_of_all(X):
    first, every = (DiffusionMapEmbedding(n).fit_transform(X) for n in (2, "auto"))
    assert_allclose(first, every[:, :2])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gaps_in_a_few_cells_give_pairwise_complete_correlations(X, form):
    X[[3, 3, 70, 149], [0, 5, 5, 29]] = np.nan
    expected = 1 - pd.DataFrame(X.T).corr().to_numpy()
    distances = Distances(form(X), "correlation")
    assert_allclose(distances.among(), expected, atol=1e-10)
    assert_allclose(distances(form(X)), expected, atol=1e-10)


@pytest.mark.parametrize("epsilon", ["wide", "local"])
def test_a_gap_is_filled_with_the_mean_of_the_cell_or_of_the_gene(X, epsilon):
    X[3, 0] = X[3, 1:].mean() if epsilon == "wide" else np.delete(X[:, 0], 3).mean()
    expected = DiffusionMapEmbedding(epsilon=epsilon).fit(X).eigenvalues_
    X[3, 0] = np.nan
    assert_allclose(DiffusionMapEmbedding(epsilon=epsilon).fit(X).eigenvalues_, expected, atol=1e-8)


@pytest.mark.parametrize(("seed", "scale"), [(0, False), (1, True), (2, "cells")])
@pytest.mark.parametrize(
    ("metric", "epsilon"),
    [
        ("correlation", "wide"),
        ("correlation", "auto"),
        ("euclidean", "wide"),
        ("manhattan", "auto"),
        ("auto", "local"),
    ],
)
@pytest.mark.parametrize("n_landmarks", [None, 200])
def test_transform_of_a_training_cell_equals_fit_transform(
    seed, scale, metric, epsilon, n_landmarks
):
    X = make_blobs(450, 20, centers=4, cluster_std=5, random_state=seed)[0]
    model = DiffusionMapEmbedding(
        5, metric=metric, epsilon=epsilon, n_landmarks=n_landmarks, scale=scale, random_state=0
    )
    coordinates = model.fit_transform(X)
    assert coordinates.std(axis=0).min() > 1e-3
    assert_allclose(model.transform(X), coordinates, atol=1e-7)
    assert_allclose(model.transform(X[[7]]), coordinates[[7]], atol=1e-7)


@pytest.mark.parametrize(
    "setting", [{}, {"epsilon": "auto"}, {"epsilon": "wide"}, {"n_landmarks": 100}]
)
def test_coordinates_and_their_signs_ignore_the_order_of_cells(X, setting):
    model = DiffusionMapEmbedding(random_state=0, **setting)
    assert_allclose(model.fit_transform(X[::-1])[::-1], model.fit_transform(X), atol=1e-12)


def test_holds_one_square_array():
    X = np.random.default_rng(0).normal(size=(3000, 40))
    tracemalloc.start()
    published(1).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * 3000**2 * 8


def test_landmarks_agree_with_the_exact_method_on_a_rare_population():
    data = make_counts(4000, 2000, [50, 30, 17, 3], random_state=0)
    X = published(0).fit_transform(data.counts)
    exact, rough = (published(1, n_components=3, n_landmarks=n).fit(X) for n in (None, 800))
    assert np.cos(subspace_angles(exact.embedding_, rough.embedding_)).min() >= 0.99
    assert rough.eigenvalues_.sum() == pytest.approx(exact.eigenvalues_.sum(), rel=0.05)


def test_landmarks_switch_on_by_size_and_exact_refuses_what_cannot_fit():
    X = np.random.default_rng(0).normal(size=(500_000, 4))
    assert DiffusionMapEmbedding(epsilon="wide").fit(X[:10_001]).landmarks_ is None
    assert len(published(1, n_landmarks="auto").fit(X[:10_001]).landmarks_) == 2000
    with pytest.raises(MemoryError, match=r"2,000\.0 GB.*n_landmarks='auto'"):
        published(1).fit(X)


@pytest.mark.parametrize("n_genes", [20, 200])
def test_landmarks_include_a_small_distant_group(n_genes):
    X, y = make_blobs([6000, 4000, 10], n_genes, random_state=0)
    assert np.sum(y[published(1, n_landmarks=600).fit(X).landmarks_] == 2) >= 3


@pytest.mark.parametrize("metric", ["correlation", "euclidean"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("epsilon", ["local", "wide"])
def test_duplicates_even_most_of_the_data(X, metric, dtype, epsilon):
    X = np.r_[X, np.tile(X[3], (400, 1))].astype(dtype)
    coordinates = DiffusionMapEmbedding(
        metric=metric, epsilon=epsilon, scale=epsilon == "wide" and "cells"
    ).fit_transform(X)
    assert_array_equal(coordinates[150:], np.tile(coordinates[3], (400, 1)))
    assert (
        silhouette_score(coordinates[:150, :2], make_blobs(150, 30, centers=3, random_state=0)[1])
        > 0.8
    )


@pytest.mark.parametrize("n_landmarks", [None, 100])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("epsilon", ["local", "auto"])
def test_far_apart_groups_separate(X, scale, n_landmarks, epsilon):
    model = DiffusionMapEmbedding(
        metric="euclidean", epsilon=epsilon, scale=scale, n_landmarks=n_landmarks, random_state=0
    )
    coordinates = model.fit_transform(np.r_[X, X + 1e4])
    assert np.isfinite(coordinates).all()
    assert roc_auc_score(np.arange(300) < 150, coordinates[:, 0]) in (0, 1)


def test_an_outlier_does_not_flatten_the_rest(X):
    model = DiffusionMapEmbedding(metric="euclidean", epsilon="auto")
    beside = model.fit_transform(np.r_[X, X[:1] + 1e4])
    alone = model.set_params(epsilon=model.epsilon_).fit_transform(X)
    assert np.abs(beside[-1]).max() <= 2 * np.abs(alone).max()
    assert_close_up_to_sign(beside[:-1], alone, 1e-6)


@pytest.mark.parametrize("n_landmarks", [None, 100])
@pytest.mark.parametrize("epsilon", ["local", "auto"])
def test_a_far_new_cell_is_finite(X, n_landmarks, epsilon):
    model = DiffusionMapEmbedding(
        metric="euclidean", epsilon=epsilon, n_landmarks=n_landmarks, random_state=0
    ).fit(X)
    assert np.abs(model.transform(X[:1] + 1e9)).max() <= 2 * np.abs(model.embedding_).max()


def test_a_constant_cell_is_named_once(X):
    frame = pd.DataFrame(X).rename("cell {}".format)
    frame.loc["cell 5"] = 0.1
    with pytest.warns(UserWarning, match="'cell 5' is constant") as caught:
        coordinates = DiffusionMapEmbedding(metric="correlation").fit_transform(frame)
    assert len(caught) == 1
    assert not coordinates[5].any()


def test_components_shrink_to_fit_few_cells(X):
    assert len(DiffusionMapEmbedding().fit(X[:12]).eigenvalues_) == 6
    assert DiffusionMapEmbedding(10).fit_transform(X[:4]).shape == (4, 3)


def test_a_gap_needs_the_correlation_metric(X):
    X[4, 2] = np.nan
    with pytest.raises(ValueError, match=r"gene 2 of cell 4.*metric='correlation'"):
        DiffusionMapEmbedding(metric="euclidean").fit(X)


def test_an_infinite_value_is_named_among_gaps(X):
    X[1, 1], X[4, 2] = np.nan, -np.inf
    with pytest.raises(ValueError, match="infinity in gene 2 of cell 4"):
        DiffusionMapEmbedding().fit(X)
