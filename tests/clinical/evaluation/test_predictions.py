import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

from skcellmix import RidgeLogistic, compare_predictions, cross_predict, score_predictions
from skcellmix.datasets import make_cohort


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


def test_the_baseline_shrinks_noise_and_weighs_the_classes_equally():
    noise = make_cohort(200, 30, 40, n_risk_factors=0, random_state=0)
    assert RidgeLogistic(random_state=0).fit(noise.data, noise.target).C_ < 0.02
    cohort = make_cohort(300, 5, 45, effect=0.8, random_state=0)
    answers = cross_predict(RidgeLogistic(), cohort.data, cohort.target, 3, 1, random_state=0)
    row = score_predictions(answers).loc[3]
    assert min(row["sensitivity"], row["specificity"]) > 0.6
    assert row["mean_risk"] == pytest.approx(0.15, abs=0.02)
