"""Events that another, such as death, may rule out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from skcellmix import (
    Equation,
    RiskEquation,
    cross_predict,
    estimate_hazard_ratios,
    fit_classifier,
    make_cohort_pipeline,
    predict_risks,
    validate_classifier,
)
from skcellmix.exceptions import InputError
from skcellmix.plotting import plot_survival
from tests.clinical import followed
from tests.clinical.cohort import quiet
from tests.data import public, r_table

COHORT, IN_R = r_table("competing").reset_index(drop=True), r_table("competing_scores")["value"]
WORDS = COHORT["end"].map({0: "alive", 1: "relapse", 2: "death"})
STUDY = {"time": "time", "horizon": 24.5, "pos_label": "relapse", "competing": "death"}


def validate(columns, y=COHORT["end"], **stated):
    model = followed.Given().fit(COHORT[columns], COHORT["end"].clip(upper=1))
    stated = {"time": "time", "horizon": 24.5, "competing": 2} | stated
    scores, answers = validate_classifier(model, COHORT, y, return_predictions=True, **stated)
    return scores.iloc[0], answers


def test_scores_agree_with_rs_riskregression():
    scores, answers = validate(["risk"])
    names = ["event_rate", "auc", "brier"]
    assert_allclose(scores[names], IN_R[[f"pooled_{name}" for name in names]], atol=1e-7)
    months, risks = plot_survival(answers, 1).lines[0].get_data()
    assert risks[months <= 24.5][-1] == pytest.approx(IN_R["pooled_event_rate"], abs=1e-7)


def test_scores_within_strata_agree_with_rs_survival():
    scores, answers = validate(["risk", "late"])
    assert answers["stratum"].equals(COHORT["late"])
    assert_allclose(answers["weight"], COHORT["weight"], atol=1e-8)
    names = ["event_rate", "auc", "brier", "concordance"]
    assert_allclose(scores[names], IN_R[names], atol=1e-7)
    assert scores["concordance_low"] < scores["concordance"] < scores["concordance_high"] < 0.9


def test_an_outcome_that_the_model_never_had_is_asked_about():
    with pytest.raises(InputError, match=r"has 2, but the model knows only .*`competing=\[2\]`"):
        validate(["risk"], competing="auto")


@pytest.mark.parametrize("model", [make_cohort_pipeline(0), RiskEquation(), LogisticRegression()])
def test_the_risk_is_the_cumulative_incidence(model):
    rng, n = np.random.default_rng(0), 3000
    X = pd.DataFrame({"old": rng.integers(2, size=n), "ill": rng.integers(2, size=n)})
    rates = np.c_[np.full(n, 0.5), 0.3 + 0.4 * X["ill"], 0.1 + 2 * X["old"]]
    times, either = rng.exponential(1 / rates), rates[:, 1:].sum(axis=1)
    stated = {"time": times.min(axis=1), "horizon": 1, "pos_label": 1, "competing": [2]}
    fitted = fit_classifier(model, X, times.argmin(axis=1), **stated)
    truth = rates[:, 1] / either * -np.expm1(-either)
    errors = fitted.predict_proba(X)[:, 1] - truth
    for name in X:
        assert_allclose(pd.Series(errors).groupby(X[name]).mean(), 0, atol=0.03)


def test_a_saved_equation_knows_what_competes(tmp_path):
    X = COHORT[["x", "stage", "time"]].rename(columns={"time": "OS_MONTHS"})
    fitted = fit_classifier(RiskEquation(), X, WORDS, **STUDY | {"time": "OS_MONTHS"})
    fitted.equation_.save(tmp_path / "model.json")
    equation = Equation.load(tmp_path / "model.json")
    assert equation.classes == ["alive or death", "relapse"]
    assert "'relapse' by 24.5 months, before any 'death'," in equation.formula
    scores = validate_classifier(equation, X, WORDS.str.upper()).iloc[0]
    assert scores["event_rate"] == pytest.approx(IN_R["pooled_event_rate"])
    assert scores["accuracy"] > 0.6
    survivors = WORDS != "death"
    assert validate_classifier(equation, X[survivors], WORDS[survivors])["event_rate"].item() > 0.4
    assert validate_classifier(equation, X, WORDS, time=None)["event_rate"].item() == pytest.approx(
        np.mean(WORDS == "relapse")
    )


def test_no_one_need_be_lost_and_none_need_compete():
    X, known = COHORT[["x", "time"]], WORDS != "alive"
    answers = cross_predict(RiskEquation(), X[known], WORDS[known], 2, 1, **STUDY)
    assert (answers["weight"] == 1).all()
    as_lost = cross_predict(RiskEquation(), X, WORDS, 2, 1, **STUDY | {"competing": None})
    assert as_lost["risk"].mean() > IN_R["pooled_event_rate"] + 0.03


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"competing": "relapse"}, "cannot also compete"),
        ({"competing": "daeth"}, "Did you mean 'death'"),
        ({"time": None, "horizon": None}, "A competing event needs each patient's follow-up time"),
    ],
)
def test_what_cannot_compete_is_named(stated, message):
    with pytest.raises(InputError, match=message):
        cross_predict(RiskEquation(), COHORT[["x", "time"]], WORDS, **STUDY | stated)


def test_what_is_recorded_after_an_event_of_either_kind_is_asked_about():
    X = COHORT[["x", "time"]].assign(autopsy=COHORT["marker"].where(WORDS != "alive"))
    with pytest.raises(InputError, match="'autopsy' gives the outcome away"):
        cross_predict(RiskEquation(), X, WORDS, **STUDY)


@quiet
@pytest.mark.parametrize("model", [make_cohort_pipeline(0), RiskEquation()])
def test_mgus2_has_its_known_risks(model):
    X, y = followed.mgus2()
    stated = {"time": "months", "pos_label": "progression", "competing": "death"}
    risks = predict_risks(fit_classifier(model, X, y, horizon=240, **stated), X)["risk"]
    assert risks.mean() == pytest.approx(0.1, abs=0.015)
    assert risks[X["age"] >= 80].mean() < 0.075 < 0.11 < risks[X["age"] < 60].mean()


def per_unit(row):
    step = float(row["contrast"].split()[1]) if row["contrast"].startswith("per") else 1
    return np.log(row["hazard_ratio"]) / step


def test_mgus2_has_its_known_risk_factor():
    """The slopes are those of R's coxph."""
    stated = {"time": "months", "pos_label": "progression", "competing": "death"}
    ratios = estimate_hazard_ratios(*followed.mgus2(), **stated)
    assert ratios["risk_factor"][["mspike", "age"]].tolist() == [True, False]
    slopes = [0.01316425, -0.05938364, -0.12882610, -0.10256937, 0.86153945]
    assert_allclose(ratios.apply(per_unit, axis=1), slopes, atol=1e-7)


def test_melanoma_has_its_known_risk_and_ratios():
    """The figures are those of R's survival and riskRegression."""
    X = pd.read_csv(public("data/studies/competing/melanoma.csv"))
    y, stated = X.pop("outcome"), {"time": "days", "competing": "other death"}
    ratios = estimate_hazard_ratios(X, y, pos_label="melanoma", **stated).apply(per_unit, axis=1)
    assert_allclose(ratios[["ulcer", "thickness"]], [1.47171036, 0.16024465], atol=1e-7)
    X, y = X.assign(risk=X["thickness"] / 20), y.replace({"alive": 0, "melanoma": 1})
    model = followed.Given().fit(X[["risk"]], X["ulcer"])
    scores = validate_classifier(model, X, y, horizon=1826, **stated).iloc[0]
    in_r = [0.22353960, 0.74275179, 0.16127097]
    assert_allclose(scores[["event_rate", "auc", "brier"]], in_r, atol=1e-7)
