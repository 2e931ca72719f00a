"""Risks by a horizon, where not everyone was followed that long."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcellmix import (
    RidgeLogistic,
    RiskEquation,
    cross_predict,
    evaluate_classifier,
    fit_classifier,
    make_cohort_pipeline,
    validate_classifier,
)
from skcellmix.clinical.cohort._censoring import FollowUp, censoring_weights, incidence
from skcellmix.exceptions import InputError
from tests.clinical import followed
from tests.clinical.cohort import quiet
from tests.clinical.followed import Given
from tests.data import r_table

QUICK = {"folds": 3, "n_repeats": 1, "random_state": 0}


def simulate(n=600):
    """Return patients of whom half are lost early, and their true risks by 365."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=n), "noise": rng.normal(size=n)})
    rates = np.exp(X["x"]) / 600
    event, loss = rng.exponential(1 / rates), rng.exponential(400, n)
    return X.assign(days=np.minimum(event, loss)), event <= loss, 1 - np.exp(-365 * rates)


def test_weights_and_scores_agree_with_rs_survival():
    cohort, expected = r_table("follow_up"), r_table("follow_up_scores")["value"]
    horizon, times, events = expected.pop("horizon"), cohort["time"], cohort["observed"] == 1
    follow_up = FollowUp.of(times.to_numpy(), events.to_numpy(), horizon)
    assert_allclose(censoring_weights(follow_up), cohort["weight"], atol=1e-8)
    steps, risks = incidence(follow_up, np.arange(len(times)))
    assert risks[steps <= horizon][-1] == pytest.approx(expected["event_rate"])
    X = cohort[["risk"]].reset_index(drop=True)
    model, y = Given().fit(X, events), events.to_numpy()
    scores = validate_classifier(model, X, y, time=times.to_numpy(), horizon=horizon).iloc[0]
    assert_allclose(scores[expected.index], expected, atol=1e-7)


def test_a_patient_last_seen_on_the_day_of_the_horizon_has_reached_it():
    weights = censoring_weights(
        FollowUp.of(np.array([1, 2, 5, 5, 5]), np.array([1, 0, 1, 0, 0]), 5)
    )
    assert_allclose(weights, [1, 0, 4 / 3, 4 / 3, 4 / 3])


OURS, PLAIN = make_cohort_pipeline(model="logistic"), LogisticRegression()
SCALED = make_pipeline("passthrough", StandardScaler(), PLAIN)
MEMBERS = [("ours", OURS), ("equation", RiskEquation()), ("theirs", SCALED)]
MODELS = {
    "ours": OURS,
    "theirs": SCALED,
    "nested": make_pipeline(StandardScaler(), make_pipeline(RidgeLogistic())),
    "search": GridSearchCV(SCALED, {}, cv=2),
    "search by AUC": GridSearchCV(OURS, {}, scoring="roc_auc", cv=2),
    "search by two": GridSearchCV(PLAIN, {}, scoring=["roc_auc", "f1"], refit="f1", cv=2),
    "search of steps": GridSearchCV(OURS, {"classifier": [PLAIN, GaussianNB()]}, cv=2),
    "calibration": CalibratedClassifierCV(OURS, cv=3),
    "vote": VotingClassifier(MEMBERS, voting="soft"),
    "threshold": TunedThresholdClassifierCV(OURS, cv=2, thresholds=5),
    "fixed threshold": FixedThresholdClassifier(OURS),
    "elimination": RFECV(PLAIN, cv=2, scoring="roc_auc"),
    "penalty": LogisticRegressionCV(Cs=[1, 10], cv=2, scoring="neg_log_loss"),
    "stack": StackingClassifier(MEMBERS, LogisticRegression(C=100), cv=3),
    "stack's default": StackingClassifier(MEMBERS[:1], cv=3),
    "bagging": BaggingClassifier(PLAIN, 20),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_risks_allow_for_those_who_were_lost(model):
    X, y, truth = simulate()
    features = X[["x", "noise"]]
    fitted = fit_classifier(model, X, y, time="days", horizon=365, random_state=0)
    risks = fitted.predict_proba(features)[:, 1]
    assert risks.mean() == pytest.approx(truth.mean(), abs=0.04)
    assert np.abs(risks - truth).mean() < 0.07
    assert np.mean(y & (X["days"] <= 365)) < truth.mean() - 0.1
    assert repr(fitted) == repr(model)


@pytest.mark.parametrize("name", ["ours", "theirs", "calibration"])
def test_scores_allow_for_those_who_were_lost(name):
    X, y, truth = simulate()
    scores = evaluate_classifier(MODELS[name], X, y, time="days", horizon=365, **QUICK).iloc[0]
    assert scores["observed_expected_low"] < 1 < scores["observed_expected_high"]
    assert scores["event_rate"] == pytest.approx(truth.mean(), abs=0.04)


def test_the_time_may_be_a_column_or_come_apart_and_in_another_order():
    X, y, _ = simulate(150)
    X.index = [f"P{i}" for i in range(150)]
    named = cross_predict(LogisticRegression(), X, y, time="days", horizon=200, **QUICK)
    X = X.rename(columns={"days": "t"})
    days = X["t"][::-1]
    apart = cross_predict(LogisticRegression(), X, y, time=days, horizon=200, **QUICK)
    assert_frame_equal(apart.assign(unit="days"), named)
    assert len(named) == 150
    assert ((named["weight"] == 0) == ((named["time"] < 200) & ~named["observed"])).all()


@pytest.mark.parametrize(
    ("first", "options", "message"),
    [
        (-3, {}, "follow-up time is -3.0 in row 0"),
        (np.nan, {}, "follow-up time is missing for row 0"),
        ("2020-01-31", {}, "must be a number"),
        (1, {"horizon": 5000}, "Only 0 patients were followed to 5000"),
        (1, {"horizon": 1}, "had the event by 1, and 10 are needed"),
        (1, {"horizon": None}, "`horizon=130`"),
        (1, {"horizon": -1}, "horizon must be a number above 0"),
        (1, {"time": None}, "A horizon needs each patient's follow-up time"),
        (1, {"time": "dayz"}, "Did you mean 'days'"),
    ],
)
def test_bad_follow_up_is_named(first, options, message):
    X, y, _ = simulate(150)
    X["days"] = [first, *X["days"][1:]]
    with pytest.raises(InputError, match=message):
        cross_predict(LogisticRegression(), X, y, **{"time": "days", "horizon": 200} | options)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        CalibratedClassifierCV(KNeighborsClassifier()),
        VotingClassifier([("ours", OURS), ("near", KNeighborsClassifier())], voting="soft"),
        GridSearchCV(OURS, {"classifier": [PLAIN, KNeighborsClassifier()]}),
    ],
)
def test_a_classifier_without_weights_is_refused(model):
    X, y, _ = simulate(150)
    with pytest.raises(InputError, match="KNeighborsClassifier cannot be given sample_weight"):
        cross_predict(model, X, y, time="days", horizon=200)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_default_scorer_gets_the_weights_or_stops_the_run():
    """Which of the two depends on the version of scikit-learn."""
    X, y, truth = simulate()
    model = CalibratedClassifierCV(
        make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=3)), cv=2
    )
    try:
        fitted = fit_classifier(model, X, y, time="days", horizon=365)
    except InputError as error:
        assert "Name the scoring of each search" in str(error)  # noqa: PT017
    else:
        risks = fitted.predict_proba(X[["x", "noise"]])[:, 1]
        assert risks.mean() == pytest.approx(truth.mean(), abs=0.04)


@quiet
@pytest.mark.parametrize("model", [make_cohort_pipeline(0), OURS, RiskEquation()])
@pytest.mark.parametrize(
    ("course", "horizon"), [("harms, then helps", 90), *((name, 365) for name in followed.COURSES)]
)
def test_each_groups_risk_is_right_though_the_effect_changes(model, course, horizon, monkeypatch):
    monkeypatch.setattr("skcellmix.clinical.models._logistic.MOST_LANDMARKS", 40)
    X, y = followed.surgery(0, course, n=3000)
    risks = fit_classifier(model, X, y, time="days", horizon=horizon).predict_proba(X)[:, 1]
    follow_up = FollowUp.of(X["days"].to_numpy(), y * (X["days"] <= horizon).to_numpy(), horizon)
    # What each group showed, which is free of the luck that parts that from the truth.
    for rows in X.groupby("surgery").indices.values():
        assert risks[rows].mean() == pytest.approx(incidence(follow_up, rows)[1][-1], abs=0.01)


def test_what_happens_after_the_horizon_changes_no_risk():
    X, y = followed.surgery(0, "harms, then helps", n=400)
    cut = X.assign(days=X["days"].clip(upper=91)), y * (X["days"] <= 90)
    whole, early = (
        fit_classifier(RiskEquation(), *cohort, time="days", horizon=90).predict_proba(X)
        for cohort in ((X, y), cut)
    )
    assert_allclose(whole, early)


def test_the_horizon_is_not_doubted_while_the_event_is_misspelt():
    X, y = followed.surgery(0, "harms, then helps", n=400)
    fates = np.where(np.arange(400) < 5, "death", np.where(y, "relapse", "none"))
    with pytest.raises(InputError, match="Did you mean 'relapse'") as error:
        fit_classifier(OURS, X, fates, "relaps", time="days", horizon=90, competing="death")
    assert "Only" not in error.value.text
