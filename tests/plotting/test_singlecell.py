import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score

import skcellmix
from skcellmix import plotting
from skcellmix.plotting import _singlecell
from tests.plotting import texts


def test_single_cell_plots(cells):
    residuals = skcellmix.NBResidualNormalizer().fit_transform(cells.counts)
    model = skcellmix.DiffusionMapEmbedding(eigenvalue_cutoff=0.05).fit(residuals)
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


def test_tsne_names_the_clusters_and_samples_every_one(monkeypatch):
    monkeypatch.setattr(_singlecell, "TSNE_CELLS", 150)
    X, y = make_blobs([900, 600, 8], 10, random_state=0)
    ax = plotting.plot_embedding(X, y, tsne=True, names={0: "T cells", 2: "$rare"})
    clouds = [cloud.get_offsets() for cloud in ax.collections]
    assert len(clouds[2]) == 8
    assert silhouette_score(np.vstack(clouds), np.repeat(range(3), [*map(len, clouds)])) > 0.6
    assert texts(ax.texts) == ["T cells", "1", r"\$rare"]
    assert f"{sum(map(len, clouds))} of 1,508 cells" in ax.get_xlabel()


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
