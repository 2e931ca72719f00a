import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors

import skcellmix
from skcellmix import plotting
from skcellmix.exceptions import InputError
from skcellmix.plotting import _singlecell
from tests.plotting import texts


def test_single_cell_plots(cells):
    residuals = skcellmix.NBResidualNormalizer().fit_transform(cells.counts)
    model = skcellmix.DiffusionMapEmbedding(eigenvalue_cutoff=0.05, epsilon="wide").fit(residuals)
    kept, _, cutoff = plotting.plot_spectrum(model).lines
    assert len(kept.get_xdata()) == np.sum(model.eigenvalues_ > cutoff.get_ydata()[0])
    ax = plt.subplots()[1]
    assert plotting.plot_embedding(model.embedding_, cells.labels, ax=ax) is ax
    assert [len(cloud.get_offsets()) for cloud in ax.collections] == [240, 180, 120, 60]
    table = skcellmix.find_contaminants(
        cells.counts, cells.labels, cells.markers["type 3"][0], genes=cells.genes
    )
    labels = plotting.plot_marker_detection(table).get_yticklabels()
    assert texts(label for label in labels if label.get_color() == "tab:red") == ["type 3 (n = 60)"]


def test_tsne_names_the_clusters_and_places_every_cell(monkeypatch):
    monkeypatch.setattr(_singlecell, "TSNE_CELLS", 400)
    X, y = make_blobs([900, 600, 8], 10, random_state=0)
    ax = plotting.plot_embedding(X, y, tsne=True, names={0: "T cells", 2: "$rare"})
    clouds = [cloud.get_offsets() for cloud in ax.collections]
    assert [*map(len, clouds)] == [900, 600, 8]
    nearest = NearestNeighbors(n_neighbors=7).fit(np.vstack(clouds).data).kneighbors()[1]
    assert (np.sort(y)[nearest] == np.sort(y)[:, None]).all()
    assert texts(ax.texts) == ["T cells", "1", r"\$rare"]


@pytest.mark.parametrize("numbers", [np.linspace(1, 0, 100), np.arange(100)[::-1]])
def test_a_number_gets_a_colour_bar_and_a_gap_is_grey(numbers):
    X = make_blobs(100, random_state=0)[0]
    ax = plotting.plot_embedding(X, pd.Series(numbers, name="age").where(np.arange(100) > 2))
    grey, dots = ax.collections
    assert ax.get_legend() is None
    assert dots.colorbar.ax.get_ylabel() == "age"
    assert_allclose(grey.get_offsets(), X[:3])
    assert_allclose(dots.get_offsets(), X[:2:-1])
    assert_allclose(dots.get_array(), numbers[:2:-1])


def test_many_numbered_clusters_keep_their_legend():
    ax = plotting.plot_embedding(make_blobs(200, random_state=0)[0], np.arange(200) % 50)
    assert len(ax.get_legend().texts) == 50


def test_what_is_stated_about_the_colours_is_final():
    X, y = make_blobs(100, random_state=0)
    assert plotting.plot_embedding(X, y, continuous=True).get_legend() is None
    assert len(plotting.plot_embedding(X, y / 2, continuous=False).get_legend().texts) == 3
    assert len(plotting.plot_embedding(X, pd.Categorical(y / 2)).get_legend().texts) == 3
    with pytest.raises(InputError, match="needs numbers"):
        plotting.plot_embedding(X, y.astype(str), continuous=True)


def test_a_gene_colours_the_cells_whatever_their_depth_and_order():
    counts = pd.DataFrame({"A": [0, 10, 10], "B": [10, 30, 10]}, list("xyz"))
    places = pd.DataFrame({"u": [2.0, 1, 0], "v": 0.0}, list("zyx"))
    dots = plotting.plot_embedding(places, counts, gene="a").collections[1]
    assert_allclose(dots.get_offsets()[:, 0], [0, 1, 2])
    assert_allclose(dots.get_array(), np.log1p([0, 5, 10]))
    with pytest.raises(InputError, match="no gene 'C'"):
        plotting.plot_embedding(places, counts, gene="C")


def test_dots_show_detection_and_relative_means():
    counts = pd.DataFrame({"A": [4, 4, 0, 2], "B": [0, 0, 4, 2]})
    ax = plotting.plot_markers(counts, ["10", "10", "2", "2"], ["b", "A"])
    assert texts(ax.get_xticklabels()) == ["B", "A"]
    assert texts(ax.get_yticklabels()) == ["2", "10"]
    dots = ax.collections[0]
    assert_allclose(dots.get_sizes() / dots.get_sizes().max(), [1, 0.5, 0, 1])
    assert_allclose(dots.get_array(), [1, 0.25, 0, 1])
    with pytest.raises(ValueError, match="No cluster has a marker"):
        plotting.plot_markers(counts, [0] * 4)


def test_dots_default_to_the_best_markers(cells):
    ax = plotting.plot_markers(cells.counts, cells.labels, genes=cells.genes)
    best = skcellmix.find_markers(cells.counts, cells.labels, 3, genes=cells.genes)
    assert texts(ax.get_xticklabels()) == best["gene"].tolist()


def test_no_name_on_a_map_covers_another():
    points = np.random.default_rng(0).normal(size=(600, 2))
    labels = [f"a long name {i % 15}" for i in range(600)]
    ax = plotting.plot_embedding(points, labels, tsne=True)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts if text.get_text()]
    assert len(boxes) == 15
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 15
