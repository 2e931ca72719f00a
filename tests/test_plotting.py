import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import skcellmix
from skcellmix import plotting
from skcellmix.datasets import make_mixtures


@pytest.fixture(autouse=True)
def render_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def texts(items):
    return [item.get_text() for item in items]


def test_deconvolution_plots_with_many_long_names():
    data = make_mixtures(5, 300, 22, random_state=0)
    rename = {"columns": r"T cells CD4 memory activated $\nonsense$ {}".format}
    signature, truth = data.signature.rename(**rename), data.fractions.rename(**rename)
    table = skcellmix.deconvolve(signature, data.mixtures)
    stack = plotting.plot_fractions(table)
    assert len({patch.get_facecolor() for patch in stack.patches}) == 22
    assert stack.get_ylim() == pytest.approx((0, 1))
    assert plotting.plot_agreement(truth, truth[::-1]).get_title() == "r = 1.00, RMSE = 0.000"
    assert plotting.plot_signature(signature).images[0].get_array().shape == (22, 300)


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


def test_clinical_plots(cohort):
    X, y = cohort.data, cohort.target
    selector = skcellmix.NCASelector(random_state=0).fit(X, y)
    assert plotting.plot_alpha_path(selector).lines[1].get_xdata()[0] == selector.alpha_
    assert set(texts(plotting.plot_feature_weights(selector).get_yticklabels())[-3:]) == set(
        cohort.risk_factors
    )
    search = plotting.plot_search(skcellmix.BayesSVC(n_iter=7).fit(X, y))
    assert len(search.collections[0].get_offsets()) == 7
    scores = skcellmix.evaluate_classifier(GaussianNB(), X, y, n_repeats=1)
    ax = plotting.plot_scores(scores, "auc")
    assert texts(ax.get_yticklabels()) == ["3 folds", "5 folds", "10 folds"]
    pd.testing.assert_series_equal(
        pd.Series(ax.lines[0].get_xdata()), scores["auc"], check_index=False, check_names=False
    )
