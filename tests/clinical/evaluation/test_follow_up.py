"""Risks by a horizon, where not everyone was followed that long."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcellmix import (
    cross_predict,
    evaluate_classifier,
    fit_classifier,
    make_cohort_pipeline,
    validate_classifier,
)
from skcellmix.clinical.cohort._outcome import censoring_weights, kaplan_meier
from skcellmix.exceptions import InputError
from tests.data import r_table

QUICK = {"folds": 3, "n_repeats": 1, "random_state": 0}


class Given(DummyClassifier):
    """Its risks are the first column."""

    def predict_proba(self, X):
        return np.c_[1 - X["risk"], X["risk"]]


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
    weights = censoring_weights(times.to_numpy(), events.to_numpy(), horizon)
    assert_allclose(weights, cohort["weight"], atol=1e-8)
    steps, free = kaplan_meier(times.to_numpy(), events.to_numpy())
    assert 1 - free[steps <= horizon][-1] == pytest.approx(expected["event_rate"])
    X = cohort[["risk"]].reset_index(drop=True)
    model, y = Given().fit(X, events), events.to_numpy()
    scores = validate_classifier(model, X, y, time=times.to_numpy(), horizon=horizon).iloc[0]
    assert_allclose(scores[expected.index], expected, atol=1e-7)


def test_a_patient_last_seen_on_the_day_of_the_horizon_has_reached_it():
    weights = censoring_weights(np.array([1, 2, 5, 5, 5]), np.array([1, 0, 1, 0, 0], bool), 5)
    assert_allclose(weights, [1, 0, 4 / 3, 4 / 3, 4 / 3])


@pytest.mark.parametrize(
    "model",
    [
        make_cohort_pipeline(model="logistic"),
        make_pipeline("passthrough", StandardScaler(), LogisticRegression()),
        GridSearchCV(make_pipeline(StandardScaler(), LogisticRegression()), {}, cv=2),
    ],
)
def test_risks_allow_for_those_who_were_lost(model):
    X, y, truth = simulate()
    features = X[["x", "noise"]]
    risks = fit_classifier(model, X, y, time="days", horizon=365).predict_proba(features)[:, 1]
    naive = fit_classifier(model, features, y & (X["days"] <= 365)).predict_proba(features)[:, 1]
    assert np.abs(risks - truth).mean() < 0.05 < np.abs(naive - truth).mean()
    scores = evaluate_classifier(model, X, y, time="days", horizon=365, **QUICK).iloc[0]
    assert scores["observed_expected_low"] < 1 < scores["observed_expected_high"]
    assert scores["event_rate"] == pytest.approx(truth.mean(), abs=0.04)


def test_the_time_may_be_a_column_or_come_apart_and_in_another_order():
    X, y, _ = simulate(150)
    X.index = [f"P{i}" for i in range(150)]
    named = cross_predict(LogisticRegression(), X, y, time="days", horizon=200, **QUICK)
    X = X.rename(columns={"days": "t"})
    days = X["t"][::-1]
    assert_frame_equal(
        cross_predict(LogisticRegression(), X, y, time=days, horizon=200, **QUICK), named
    )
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


def test_a_classifier_without_weights_is_refused():
    X, y, _ = simulate(150)
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    with pytest.raises(InputError, match="KNeighborsClassifier cannot be given sample_weight"):
        cross_predict(model, X, y, time="days", horizon=200)
