import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB

from skcellmix import compare_predictions, cross_predict, score_predictions
from skcellmix.clinical.evaluation._metrics import Answers, differences, summarize


def table(events, scores, fold=0):
    rows = np.arange(len(events))
    answers = {"prediction": scores > 0, "score": scores, "risk": expit(scores)}
    place = {"patient": rows, "row": rows, "folds": 2, "repeat": 0, "fold": fold}
    return pd.DataFrame(place | {"truth": events, "event": events} | answers)


@pytest.fixture
def two_models():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=80).round(1)
    events = rng.random(80) < expit(2 * scores)
    return table(events, scores), table(events, (scores + rng.normal(size=80)).round())


def test_auc_matches_scikit_learn_on_ties_within_each_fold(two_models):
    one = two_models[1]
    expected = roc_auc_score(one["event"], one["score"])
    assert score_predictions(one).loc[2, "auc"] == pytest.approx(expected)
    shifted = pd.concat([one, one.assign(fold=1, score=one["score"] + 2)])
    assert score_predictions(shifted).loc[2, "auc"] == pytest.approx(expected)


def test_the_difference_has_delongs_interval(two_models):
    events = two_models[0]["event"].to_numpy()
    scores = [model["score"].to_numpy() for model in two_models]
    wins = np.subtract(*(np.sign(s[events, None] - s[~events]) / 2 for s in scores))
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    row = compare_predictions(*(m.drop(columns="folds") for m in two_models)).loc["outside"]
    assert row["auc_difference"] == pytest.approx(wins.mean())
    reach = row["auc_difference_high"] - row["auc_difference"]
    assert reach == pytest.approx(1.96 * np.sqrt(variance), rel=0.01)


def test_repeats_and_the_order_of_rows_do_not_narrow_an_interval(two_models):
    repeated = [
        pd.concat(one.assign(repeat=n) for n in range(5)).sample(frac=1, random_state=seed)
        for seed, one in enumerate(two_models)
    ]
    assert_frame_equal(compare_predictions(*repeated), compare_predictions(*two_models))
    assert_frame_equal(score_predictions(repeated[0]), score_predictions(two_models[0]))


def test_risks_that_are_too_extreme_have_a_slope_under_one():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=4000)
    events = rng.random(4000) < expit(scores)
    right, extreme = (score_predictions(table(events, k * scores)).loc[2] for k in (1, 2))
    assert right["calibration_slope_low"] < 1 < right["calibration_slope_high"]
    assert extreme["calibration_slope"] == pytest.approx(right["calibration_slope"] / 2)
    assert right["brier_skill"] == pytest.approx(1 - right["brier"] / events.var())
    assert right["brier_skill"] > extreme["brier_skill"]


def test_models_on_other_folds_and_other_tables_are_refused(cohort):
    one, other = (
        cross_predict(GaussianNB(), cohort.data, cohort.target, 3, 1, random_state=s)
        for s in (0, 1)
    )
    with pytest.raises(ValueError, match="not tested on the same folds"):
        compare_predictions(one, other)
    with pytest.raises(ValueError, match="lacks 'patient'"):
        score_predictions(score_predictions(one))


@pytest.mark.parametrize(("n_classes", "event"), [(3, 1), (5, 2)])
def test_a_middle_class_is_scored_by_its_risk(n_classes, event):
    y = np.arange(300) % n_classes
    X = 3 * y[:, None] + np.random.default_rng(0).normal(size=(300, 1))
    answers = cross_predict(LogisticRegression(), X, y, 3, 1, event, random_state=0)
    each = score_predictions(answers, by_class=True)["auc"]
    assert each.index.tolist() == [(label, 3) for label in range(n_classes)]
    assert score_predictions(answers).loc[3, "auc"] == each[event, 3] > 0.9
    assert each[0, 3] == pytest.approx(
        roc_auc_score(answers["truth"] == 0, answers["risk of 0"]), abs=0.01
    )


def test_predictive_values_the_cutoff_and_calibration_in_the_large(two_models):
    one = two_models[0]
    row = score_predictions(one).loc[2]
    assert row["ppv"] == pytest.approx(precision_score(one["event"], one["prediction"]))
    assert row["npv"] == pytest.approx(precision_score(~one["event"], ~one["prediction"]))
    assert row["cutoff"] == pytest.approx(0.5, abs=0.03)
    low = score_predictions(one.assign(risk=one["risk"] / 2)).loc[2]
    assert low["observed_expected_low"] > 1 > row["observed_expected_low"]


def held_out_scores(X, y, learn):
    """Cross-validate on arrays, which is quick enough for hundreds of cohorts."""
    folds, scores = np.arange(len(y)) % 5, np.empty(len(y))
    for test in folds == np.arange(5)[:, None]:
        scores[test] = learn(X[~test], y[~test], X[test])
    codes, rows = 1 - y, np.arange(len(y))
    return Answers(codes, codes, scores, expit(scores), rows, folds, np.ones(len(y)), True)


def linear(X, y, new):
    return new @ (X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0))


def neighbours(X, y, new):
    return y[np.argsort(cdist(new, X))[:, :10]].mean(axis=1)


@pytest.mark.parametrize(("learn", "effect"), [(linear, 0.4), (neighbours, 0.7), (linear, 0)])
def test_equally_good_learners_differ_in_about_one_cohort_in_twenty(learn, effect):
    rng, y, differ, beat_chance = np.random.default_rng(0), (np.arange(90) < 25).astype(int), [], []
    for _ in range(300):
        halves = rng.normal(size=(2, 90, 14)) + effect * y[:, None] * (np.arange(14) < 3)
        one, other = (held_out_scores(X, y, learn) for X in halves)
        lead = differences(one, other, 0.95)
        differ.append(lead["auc_difference_low"] * lead["auc_difference_high"] > 0)
        if not effect:
            beat_chance.append(summarize(one._replace(risks=y * np.nan), 0.95)["auc_low"] > 0.5)
    # 300 cohorts at a true 5% give from 2.5% to 7.5%.
    assert 0.02 <= np.mean(differ) <= 0.08
    assert sum(beat_chance) <= 0.045 * 300
