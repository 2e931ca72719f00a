import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from skcellmix import estimate_odds_ratios


def test_a_category_gets_firths_ratio_even_with_an_empty_cell():
    counts = {("no", 0): 50, ("no", 1): 10, ("yes", 0): 15, ("yes", 1): 20, ("rare", 1): 3}
    smoker, y = np.repeat(list(counts), list(counts.values()), axis=0).T
    table = estimate_odds_ratios(pd.DataFrame({"smoker": smoker}), y.astype(int))
    assert list(table["contrast"]) == ["rare against no", "yes against no"]
    # For a 2 × 2 table, Firth's estimate adds a half to each cell.
    expected = np.array([3.5 / 0.5, 20.5 / 15.5]) / (10.5 / 50.5)
    assert list(table["odds_ratio"]) == pytest.approx(expected, rel=1e-4)
    woolf = 1.96 * np.sqrt(1 / 50 + 1 / 10 + 1 / 15 + 1 / 20)
    assert np.log(table["odds_ratio_high"] / expected).iloc[1] == pytest.approx(woolf, rel=0.02)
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
