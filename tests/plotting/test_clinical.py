import numpy as np
import pandas as pd
import pytest
from scipy.integrate import trapezoid
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import skcellmix
from skcellmix import cross_predict, plotting, score_predictions
from skcellmix.datasets import make_cohort
from skcellmix.plotting import plot_calibration, plot_decision_curve, plot_roc
from tests.plotting import texts


def test_clinical_plots(cohort):
    X, y = cohort.data, cohort.target
    selector = skcellmix.NCASelector(random_state=0).fit(X, y)
    assert plotting.plot_alpha_path(selector).lines[1].get_xdata()[0] == selector.alpha_
    assert set(texts(plotting.plot_feature_weights(selector).get_yticklabels())[-3:]) == set(
        cohort.risk_factors
    )
    search = plotting.plot_search(skcellmix.BayesSVC(n_iter=7).fit(X, y))
    assert len(search.collections[0].get_offsets()) == 7
    scores = skcellmix.evaluate_classifier(GaussianNB(), X, y, (3, 5, 10), 1)
    ax = plotting.plot_scores(scores, "auc")
    assert texts(ax.get_yticklabels()) == ["3 folds", "5 folds", "10 folds"]
    pd.testing.assert_series_equal(
        pd.Series(ax.lines[0].get_xdata()), scores["auc"], check_index=False, check_names=False
    )


def test_weights_have_the_users_names_behind_an_encoder(cohort):
    X = cohort.data.assign(stage=np.tile(["I", "II"], 45))
    steps = skcellmix.CohortEncoder(), skcellmix.NCASelector(0.02, n_resamples=4), GaussianNB()
    ax = plotting.plot_feature_weights(make_pipeline(*steps).fit(X, cohort.target))
    assert set(texts(ax.get_yticklabels())) == {*cohort.data, "stage=II"}


@pytest.fixture
def predictions():
    cohort = make_cohort(600, 4, 150, effect=0.7, random_state=0)
    return cross_predict(GaussianNB(), cohort.data, cohort.target, [2, 5], 2, random_state=0)


def test_the_area_under_the_roc_curve_is_the_reported_auc(predictions):
    coarse = predictions.assign(score=predictions["score"].round(1))
    ax = plot_roc({"fine": predictions, "$coarse$": coarse})
    for line, table in zip(ax.lines, [predictions, coarse], strict=False):
        auc = score_predictions(table).loc[5, "auc"]
        assert trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(auc, abs=1e-3)
        assert line.get_label().endswith(f"AUC {auc:.2f}")


def test_calibration_shows_risks_that_are_too_low(predictions):
    right, low = plot_calibration(
        {"right": predictions, "low": predictions.assign(risk=predictions["risk"] / 2)}, n_bins=4
    ).lines[:2]
    assert right.get_ydata() == pytest.approx(right.get_xdata(), abs=0.04)
    assert low.get_ydata() == pytest.approx(2 * low.get_xdata(), abs=0.04)


def test_net_benefit(predictions):
    model, everyone = plot_decision_curve(predictions).lines[:2]
    threshold, rows = model.get_xdata()[30], predictions.query("folds == 5")
    gain = np.where(rows["event"], 1, -threshold / (1 - threshold))
    assert model.get_ydata()[30] == pytest.approx(np.mean(gain * (rows["risk"] >= threshold)))
    assert everyone.get_ydata()[30] == pytest.approx(gain.mean())


def test_a_model_without_risks_is_named(cohort):
    with pytest.raises(ValueError, match="no risks to plot"):
        plot_calibration(cross_predict(RidgeClassifier(), cohort.data, cohort.target, 2, 1))
