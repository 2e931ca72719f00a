"""Follow-up that is shorter for some kinds of patient."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skcellmix import (
    CohortEncoder,
    RiskEquation,
    cross_predict,
    estimate_hazard_ratios,
    estimate_odds_ratios,
    evaluate_classifier,
    fit_classifier,
    make_cohort_pipeline,
    score_predictions,
    validate_classifier,
)
from skcellmix.exceptions import DataLossWarning, InputError
from skcellmix.plotting import plot_survival
from tests.clinical import followed
from tests.clinical.cohort import quiet

STUDY = {"time": "days", "horizon": 1095}
QUICK = {"folds": 3, "n_repeats": 1, "random_state": 0}
BASELINE = make_cohort_pipeline(model="logistic")


def risk(ratio):
    return -np.expm1(-1095 * ratio / 2500)


@pytest.mark.parametrize("ratio", [1, 0.64])
def test_a_drug_given_to_later_patients_gets_its_true_ratios(ratio):
    X, y = followed.staggered(0, 6000, ratio)
    hazard = estimate_hazard_ratios(X, y, time="days").loc["drug"]
    assert hazard["hazard_ratio"] == pytest.approx(ratio, rel=0.12)
    odds = estimate_odds_ratios(X, y, **STUDY).loc["drug"]
    truth = risk(ratio) / (1 - risk(ratio)) * (1 - risk(1)) / risk(1)
    assert odds["odds_ratio_low"] < truth < odds["odds_ratio_high"] < 1.35 * truth
    assert hazard["risk_factor"] == odds["risk_factor"] == (ratio < 1)


@quiet
@pytest.mark.parametrize(
    ("make", "stated"),
    [
        (followed.staggered, STUDY),
        (followed.late_centre, STUDY),
        (followed.mgus2_at_random, {"time": "months", "horizon": 240}),
    ],
)
def test_unequal_follow_up_is_no_finding(make, stated):
    cohorts = [make(seed) for seed in range(4)]
    scores = [evaluate_classifier(BASELINE, *cohort, **stated, **QUICK) for cohort in cohorts]
    assert np.mean([row["auc"] for row in scores]) == pytest.approx(0.5, abs=0.05)
    called = [estimate_odds_ratios(*cohort, **stated)["risk_factor"].any() for cohort in cohorts]
    assert sum(called) <= 1


@pytest.mark.parametrize(
    "model", [BASELINE, RiskEquation(), make_pipeline(CohortEncoder(), LogisticRegression(C=100))]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_risks_and_their_validation_are_right_in_each_group(model):
    fitted = fit_classifier(model, *followed.staggered(0, 5000, 0.5), **STUDY)
    X, y = followed.staggered(1, 5000, 0.5)
    _, answers = validate_classifier(fitted, X, y, return_predictions=True)
    for drug, group in answers.groupby(X["drug"]):
        scores = score_predictions(group).iloc[0]
        assert_allclose(scores[["mean_risk", "event_rate"]], risk(0.5**drug), atol=0.03)


def test_a_curve_allows_for_the_loss_of_the_patients_at_most_risk():
    X, y = followed.staggered(0, 5000, 4)
    answers = cross_predict(BASELINE, X, y, **STUDY, **QUICK)
    days, free = plot_survival(answers, 1).lines[0].get_data()
    plain = plot_survival(answers.assign(stratum=0), 1).lines[0].get_ydata()
    truth, horizon = 1 - (risk(1) + risk(4)) / 2, np.sum(days <= 1095) - 1
    assert free[horizon] == pytest.approx(truth, abs=0.02)
    assert plain[horizon] > truth + 0.03


@pytest.mark.parametrize(
    ("form", "who"),
    [
        (lambda centre: centre, "centre = C"),
        (lambda centre: centre.map({"A": 2010, "B": 2012, "C": 2020}), "centre over 2012"),
        (lambda centre: centre.map({"A": 1.5, "B": 2.5}), "centre = blank"),
    ],
)
def test_those_who_cannot_reach_the_horizon_are_named_with_one_that_works(form, who):
    X, y = followed.late_centre(0)
    late, X = X["centre"] == "C", X.assign(centre=form(X["centre"]))
    with pytest.warns(DataLossWarning, match=f"{late.sum()} patients with {who} was") as caught:
        answers = cross_predict(BASELINE, X, y, **STUDY, **QUICK)
    assert ((answers["stratum"] < 0) == late[answers["row"]].to_numpy()).all()
    assert answers["risk"].notna().all()
    horizon = float(re.search(r"`horizon=(\d+)`", str(caught[0].message))[1])
    assert 500 < horizon < 700
    assert (
        cross_predict(BASELINE, X, y, time="days", horizon=horizon, **QUICK)["stratum"].min() == 0
    )


def test_too_few_who_can_be_scored_stop_the_run():
    X, y = followed.late_centre(0)
    y = y * ((X["centre"] == "C") | (X.index < 20))
    X["days"] = X["days"].mask((X["centre"] != "C") & (y == 0), 2000)
    with pytest.raises(InputError, match=r"centre = C .* Too few others .* `horizon=\d+`"):
        cross_predict(BASELINE, X, y, **STUDY)
