import numpy as np
import pytest
from scipy.integrate import trapezoid
from sklearn.naive_bayes import GaussianNB

from skcellmix import cross_predict, score_predictions
from skcellmix.datasets import make_cohort
from skcellmix.plotting import plot_calibration, plot_decision_curve, plot_roc, plot_survival


@pytest.fixture(scope="module")
def followed():
    cohort = make_cohort(300, 4, 150, effect=1.0, follow_up=600, random_state=0)
    options = {"time": cohort.time, "horizon": 365, "random_state": 0}
    return cross_predict(GaussianNB(), cohort.data, cohort.target, 3, 2, **options)


def test_curves_allow_for_censoring(followed):
    scores = score_predictions(followed).iloc[0]
    assert scores["event_rate"] > followed["event"].mean() + 0.02
    roc = plot_roc(followed).lines[0]
    assert trapezoid(roc.get_ydata(), roc.get_xdata()) == pytest.approx(scores["auc"], abs=1e-3)
    for line in (plot_calibration(followed, 1).lines[0], plot_decision_curve(followed).lines[0]):
        assert line.get_ydata()[0] == pytest.approx(scores["event_rate"])


def test_kaplan_meier_curves_part_by_risk(followed):
    def at_horizon(line):
        return line.get_ydata()[line.get_xdata() <= 365][-1]

    rate = score_predictions(followed).iloc[0]["event_rate"]
    assert at_horizon(plot_survival(followed, 1).lines[0]) == pytest.approx(1 - rate)
    ax = plot_survival(followed)
    assert np.diff([at_horizon(line) for line in ax.lines[:3]]).max() < -0.1
    assert ax.get_xticklabels()[0].get_text().split() == ["0", "100", "100", "100"]
    with pytest.raises(ValueError, match="scored with a time"):
        plot_survival(followed.drop(columns="time"))
