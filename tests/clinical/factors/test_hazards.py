import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcellmix import estimate_hazard_ratios
from skcellmix.exceptions import InputError
from tests.clinical import followed
from tests.data import r_table

RATIOS = ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"]


@pytest.mark.parametrize("kind", ["", "adjusted_"])
def test_ratios_and_intervals_agree_with_rs_coxph(kind):
    cohort, in_r = r_table("competing"), r_table("competing_ratios")
    X = cohort[["x", "stage", "late", "marker", "time"]]
    table = estimate_hazard_ratios(X, cohort["end"], time="time", pos_label=1, competing=2)
    assert table["contrast"].iloc[1:4].tolist() == ["II against I", "III against I", "1 against 0"]
    steps = table["contrast"].str.extract(r"per (\S+)").astype(float).fillna(1).to_numpy()
    slopes, errors = in_r[[f"{kind}slope"]].to_numpy(), in_r[[f"{kind}error"]].to_numpy()
    expected = np.exp(steps * (slopes + errors * [0, -1.959963985, 1.959963985]))
    assert_allclose(table[[kind + name for name in RATIOS]], expected, rtol=1e-7)
    assert table["risk_factor"].tolist() == [True, False, True, False, False]
    assert not table["changes_with_time"].any()


def test_an_effect_that_changes_is_flagged_and_a_horizon_takes_its_early_part():
    X, y = followed.surgery(0, "harms, then helps")
    table = estimate_hazard_ratios(X, y, time="days")
    assert table.index[table["changes_with_time"]].tolist() == ["surgery"]
    row = table.loc["surgery"]
    assert row["late_hazard_ratio"] < row["hazard_ratio"] < row["early_hazard_ratio"]
    early = estimate_hazard_ratios(X, y, time="days", horizon=90).loc["surgery"]
    assert early["hazard_ratio_low"] < 0.288 / 0.094 < early["hazard_ratio_high"]
    assert early["risk_factor"]
    assert not early["changes_with_time"]


@pytest.fixture
def trial():
    return followed.staggered(0, ratio=3)


def test_a_category_without_events_gets_a_finite_ratio_and_a_constant_none(trial):
    X, y = trial
    X = X.assign(spared=(y == 0) & (X.index < 150), flat=1, autopsy=X["age"].where(y == 1))
    table = estimate_hazard_ratios(X, y, time="days", keep=["autopsy"])
    assert 0 < table.loc["spared", "hazard_ratio"] < table.loc["spared", "hazard_ratio_high"] < 0.2
    assert table.loc["spared", "risk_factor"]
    assert table.loc[["flat", "autopsy"], RATIOS].isna().all(axis=None)
    assert not table.loc[["flat", "autopsy"], ["risk_factor", "changes_with_time"]].any(axis=None)


def test_a_mistyped_value_does_not_decide(trial):
    X, y = trial
    X["dose"] = 10 * X.pop("drug") + X.pop("age") / 10
    clean = estimate_hazard_ratios(X, y, time="days").loc["dose", "hazard_ratio"]
    X.loc[[3, 4], "dose"] *= [100, 1000]
    spoilt = estimate_hazard_ratios(X, y, time="days").loc["dose", "hazard_ratio"]
    assert spoilt == pytest.approx(clean, rel=0.05)
    assert clean > 2


def test_a_patients_rows_count_once(trial):
    X, y = trial
    rows = np.tile(X.index, 3)
    once = estimate_hazard_ratios(X, y, time="days")
    thrice = estimate_hazard_ratios(
        X.iloc[rows].reset_index(drop=True), np.asarray(y)[rows], time="days", groups=rows
    )
    assert_allclose(thrice[RATIOS], once[RATIOS], rtol=0.01)
    assert_allclose(thrice["strength"], once["strength"], rtol=0.1)


def test_small_cohorts_of_noise_and_rare_categories_are_seldom_called():
    def called(seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(np.c_[rng.lognormal(size=(60, 10)), rng.random((60, 10)) < 0.05])
        y, time = rng.random(60) < 0.4, rng.exponential(size=60)
        return estimate_hazard_ratios(X.to_numpy(), y, time=time)["risk_factor"].any()

    assert sum(map(called, range(30))) <= 3


def test_the_time_is_needed(trial):
    X, y = trial
    with pytest.raises(InputError, match="A hazard ratio needs each patient's follow-up time"):
        estimate_hazard_ratios(X.drop(columns="days"), y)
