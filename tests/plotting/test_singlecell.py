import matplotlib.pyplot as plt
import numpy as np

import skcellmix
from skcellmix import plotting
from tests.plotting import texts


def test_single_cell_plots(cells):
    residuals = skcellmix.NBResidualNormalizer().fit_transform(cells.counts)
    model = skcellmix.DiffusionMapEmbedding().fit(residuals)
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
