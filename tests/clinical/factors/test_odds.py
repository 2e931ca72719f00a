import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from skcellmix import estimate_odds_ratios
from skcellmix.clinical.factors._firth import adjusted_slopes
from skcellmix.datasets import make_cohort


def test_a_category_gets_firths_ratio_even_with_an_empty_cell():
    counts = {("no", 0): 50, ("no", 1): 10, ("yes", 0): 15, ("yes", 1): 20, ("rare", 1): 3}
    smoker, y = np.repeat(list(counts), list(counts.values()), axis=0).T
    table = estimate_odds_ratios(pd.DataFrame({"smoker": smoker}), y.astype(int))
    assert list(table["contrast"]) == ["rare against no", "yes against no"]
    # For a 2 × 2 table, Firth's estimate adds a half to each cell.
    expected = np.array([3.5 / 0.5, 20.5 / 15.5]) / (10.5 / 50.5)
    assert list(table["odds_ratio"]) == pytest.approx(expected, rel=1e-4)
    assert list(table["fewest_patients"]) == [3, 35]


@pytest.fixture
def albumin():
    rng = np.random.default_rng(0)
    values = rng.normal(35, 5, 3000)
    return pd.DataFrame({"albumin": values}), rng.random(3000) < expit(-0.1 * (values - 30))


def test_a_protective_measurement_survives_gaps_and_a_mistyped_value(albumin):
    X, y = albumin
    X.loc[::7, "albumin"], X.loc[np.argmax(y), "albumin"] = np.nan, 3500
    row = estimate_odds_ratios(X.assign(flat=1), y).loc["albumin"]
    step = float(row["contrast"].split()[1])
    assert step == pytest.approx(1.349 * 5, rel=0.05)
    assert row["odds_ratio_low"] < np.exp(-0.1 * step) < row["odds_ratio_high"] < 0.6


def test_the_event_sets_the_direction_and_a_patient_counts_once(albumin):
    X, y = albumin[0][:200].assign(age=np.arange(200) / 3), albumin[1][:200]
    once = estimate_odds_ratios(X, y).iloc[0]
    other = estimate_odds_ratios(X, y, pos_label=False).iloc[0]
    assert other["odds_ratio"] == pytest.approx(1 / once["odds_ratio"])
    with pytest.warns(UserWarning, match="copy another"):
        thrice = estimate_odds_ratios(pd.concat([X] * 3, ignore_index=True), np.tile(y, 3)).iloc[0]
    assert thrice["odds_ratio_low"] == pytest.approx(once["odds_ratio_low"], rel=0.02)


@pytest.mark.parametrize(
    ("exposed", "expected"),
    [(1, (2.15, 2661)), (0, (1 / 2661, 1 / 2.15))],
    ids=["harms", "protects"],
)
def test_five_events_of_five_get_the_profile_interval(exposed, expected):
    x, y = np.repeat([[exposed, 1], [1 - exposed, 1], [1 - exposed, 0]], [5, 30, 55], axis=0).T
    order = np.random.default_rng(0).permutation(90)
    row = estimate_odds_ratios(pd.DataFrame({"x": x[order]}), y[order]).iloc[0]
    assert tuple(row[["odds_ratio_low", "odds_ratio_high"]]) == pytest.approx(expected, rel=3e-3)


def test_adjusted_limits_lie_on_the_contour_of_the_penalised_likelihood():
    X = np.random.default_rng(0).normal(size=(40, 3))
    # Every patient who has the first column has the event.
    X[:, 0] = np.arange(40) < 6
    y, design = (np.arange(40) < 10) | (X[:, 1] > 0.8), np.c_[X, np.ones(40)]

    def loss(beta):
        risks = expit(design @ beta)
        penalty = np.linalg.slogdet(design.T * risks * (1 - risks) @ design)[1] / 2
        return np.sum(np.logaddexp(0, design @ beta) - y * (design @ beta)) - penalty

    best, (slopes, _, *limits) = minimize(loss, np.zeros(4)), adjusted_slopes(X, y, np.ones(40), 2)
    assert slopes == pytest.approx(best.x[:3], abs=1e-3)
    for (_, column), limit in np.ndenumerate(limits):
        rest = np.delete(best.x, column)
        held = minimize(lambda b, j, x: loss(np.insert(b, j, x)), rest, (column, limit)).fun
        assert held - best.fun == pytest.approx(2, abs=1e-3)


def test_adjusting_removes_what_only_goes_with_a_cause():
    rng = np.random.default_rng(0)
    age = rng.normal(60, 10, 600)
    hair = np.where(age + rng.normal(0, 6, 600) > 60, "grey", "dark")
    y = rng.random(600) < expit((age - 65) / 8)
    table = estimate_odds_ratios(pd.DataFrame({"age": age, "hair": hair, "twice": 2 * age}), y)
    hair = table.loc["hair"]
    assert (
        hair["adjusted_odds_ratio_low"]
        < 1
        < hair["adjusted_odds_ratio_high"]
        < hair["odds_ratio_low"]
    )
    assert table["adjusted_odds_ratio"].isna().sum() == 1


def test_noise_is_seldom_called_and_planted_factors_mostly_are():
    def called(**options):
        cohort = make_cohort(**options)
        table = estimate_odds_ratios(cohort.data, cohort.target)
        assert table["adjusted_odds_ratio"].count() == 4
        return table["risk_factor"].any(), table.loc[cohort.risk_factors, "risk_factor"].sum()

    assert sum(called(n_risk_factors=0, random_state=seed)[0] for seed in range(25)) <= 3
    assert sum(called(effect=1.2, random_state=seed)[1] for seed in range(6)) >= 13


def test_visits_of_noise_do_not_pass_for_more_patients():
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(40), 5)
    X, y = rng.normal(size=(40, 20))[who] + rng.normal(0, 0.1, (200, 20)), (who % 2)
    assert not estimate_odds_ratios(X, y, groups=who)["risk_factor"].any()
    assert estimate_odds_ratios(X, y, groups=np.arange(200))["risk_factor"].any()


def test_intervals_hold_the_true_ratio_though_patients_are_lost():
    def holds(row):
        return row["odds_ratio_low"] < np.expm1(2) / np.expm1(0.7) < row["odds_ratio_high"]

    rng, held = np.random.default_rng(0), []
    for _ in range(20):
        X = pd.DataFrame({"exposed": rng.integers(2, size=400)})
        ended, lost = rng.exponential(1 / (0.7 + 1.3 * X["exposed"])), rng.exponential(1, 400)
        y, time = ended <= lost, np.minimum(ended, lost)
        tables = (
            estimate_odds_ratios(X, y, time=time, horizon=1),
            estimate_odds_ratios(X, y & (time <= 1)),
        )
        held.append([holds(table.iloc[0]) for table in tables])
    allowing, ignoring = np.sum(held, axis=0)
    assert allowing >= 17 > 10 > ignoring


def test_what_was_recorded_only_after_the_event_gets_no_ratio(cohort):
    X = cohort.data.assign(autopsy=cohort.data.sum(axis=1).where(cohort.target == 1))
    row = estimate_odds_ratios(X, cohort.target, keep=["autopsy"]).loc["autopsy"]
    assert row[["odds_ratio", "adjusted_odds_ratio"]].isna().all()
    assert not row["risk_factor"]
