import re
from html import unescape

import numpy as np
import pandas as pd
import pytest

from skcellmix import BayesSVC, NCASelector, __version__, compare_feature_subsets
from skcellmix.datasets import make_cohort
from skcellmix.report import make_report
from skcellmix.report._clinical import Patients
from tests.clinical import followed
from tests.clinical.cohort import prepared

pytestmark = pytest.mark.filterwarnings("ignore::skcellmix.exceptions.SkcellmixWarning")


def compare(X, y, **options):
    quick = {"models": ["kernel", "logistic"], "sizes": None, "folds": 3, "n_repeats": 1}
    return compare_feature_subsets(X, y, random_state=7, **quick | options)


def words(page):
    return " ".join(unescape(re.sub(r"<style>.*</style>|<[^>]+>", " ", page, flags=re.S)).split())


def test_the_page_says_what_the_tables_do_and_gives_no_patient_away():
    cohort = make_cohort(120, 4, 40, n_risk_factors=2, random_state=0)
    risk, shield = cohort.risk_factors
    X = cohort.data.assign(
        patient=[f"SECRET{i}" for i in range(120)],
        seen="2020-01-31",
        job=["astronaut", *["clerk"] * 59, *["nurse"] * 60],
    )
    X[shield] *= -1
    X.loc[0, risk], X.loc[1:6, risk] = 987654, np.nan
    study = {"selector": NCASelector(0.02, n_resamples=4), "classifier": BayesSVC(n_iter=1)}
    comparison = compare(X, cohort.target, models=["tuned", "logistic"], sizes=[], **study)
    page = make_report(comparison, outcome="died", dropped={"days": "came later"})
    text = words(page)
    auc = comparison.scores.loc[("selected", "tuned", 3), ["auc", "auc_low", "auc_high"]]
    assert "The model beats chance, but" in text[:100]
    assert "AUC is {:.2f} ({:.2f} to {:.2f})".format(*auc) in text
    assert re.search(rf"{risk} per [^%]* higher", text)
    assert re.search(rf"{shield} per [^%]* lower", text)
    assert "job nurse {} (".format(((X["job"] == "nurse") & (cohort.target == 1)).sum()) in text
    for phrase in ["unadjusted for selection", "seen holds dates", "days came later", "6 of the"]:
        assert phrase in text
    assert f"skcellmix {__version__} with the random seed 7" in text
    assert "BayesSVC(n_iter=1)" in text
    assert not re.search("SECRET|astronaut|987,?654|988,?000|2020-01", text)
    assert [source[:11] for source in re.findall(r'(?:src|href)="(.*?)"', page)] == [
        "data:image/"
    ] * 3


def test_users_text_stays_text_and_noise_is_called_noise():
    noise = make_cohort(60, 3, 30, n_risk_factors=0, random_state=0)
    mark = '<script>alert("{{ 7*7 }}$\\x$")</script>'
    X = noise.data.assign(**{mark: np.tile([mark, "<b>"], 30)})
    comparison = compare(X, noise.target.map({0: "no", 1: mark}), pos_label=mark)
    page = make_report(comparison, outcome=mark, dropped={mark: mark})
    assert not re.search("<script|<b>", page)
    assert words(page).count(mark) > 8
    assert "The model does not clearly beat chance" in words(page)
    assert "this ranking may be noise" in words(page)


def test_a_ring_beats_logistic_regression_and_a_giveaway_is_named():
    cohort = make_cohort(120, 2, 60, n_risk_factors=0, random_state=0)
    spread = (cohort.data - cohort.data.mean()).abs()["feature 0"]
    y = spread > spread.median()
    assert "beats chance, and beats logistic" in words(make_report(compare(cohort.data, y)))
    X = cohort.data.assign(stay=spread)
    assert "Check stay." in words(make_report(compare(X, y, keep=["stay"])))
    with pytest.raises(ValueError, match="needs 'logistic' among the models"):
        make_report(compare(X, y, keep=["stay"], models=["kernel"]))


def test_three_classes_are_named_and_each_is_scored():
    y = np.resize(["mild", "moderate", "severe"], 90)
    X = pd.DataFrame({"score": 3 * (np.arange(90) % 3) + np.random.default_rng(0).normal(size=90)})
    text = words(make_report(compare(X, y, pos_label="moderate", models=["logistic", "equation"])))
    assert "three classes: mild, moderate, severe" in text
    for label in set(y):
        assert re.search(rf"{label} (0\.[89]\d|1\.00) \(", text)


def test_follow_up_an_external_cohort_subgroups_and_the_equation():
    cohort = make_cohort(300, 4, 150, follow_up=1000, random_state=0)
    X, y = cohort.data.assign(days=cohort.time, sex=np.resize(["F", "M"], 300)), cohort.target
    stated = {"time": "days", "horizon": 365, "external": (X[150:], y[150:])}
    comparison = compare(X[:150], y[:150], models=["kernel", "logistic", "equation"], **stated)
    text = words(make_report(comparison, outcome="died", subgroups=["SEX"]))
    n_events = (y[:150] & (X["days"][:150] <= 365)).sum()
    auc = comparison.scores["auc"]
    for phrase in [
        "Predicting died = 1 by 365 days",
        f"150 patients, of whom {n_events} had the event by 365",
        f"On the external patients the model has {auc['external', 'kernel', 0]:.2f}",
        f"Its own cross-validated AUC is {auc['all', 'equation', 3]:.2f}",
        "Kaplan-Meier curves by risk group",
        "sex: F 75 0.",
        "Intercept",
    ]:
        assert phrase in text
    assert "not been tested" not in text


def test_competing_events_every_category_and_those_who_cannot_be_scored():
    X, y = followed.late_centre(0)
    y = np.where(y, np.where(X["age"] > 62, "death", "relapse"), "alive")
    stated = {"time": "days", "horizon": 1095, "pos_label": "relapse", "competing": "death"}
    comparison = compare(X, y, models=["logistic"], **stated)
    text = words(make_report(comparison, subgroups=["centre"]))
    n_first = np.sum((y == "death") & (X["days"] <= 1095))
    for phrase in [
        f"{n_first} had a competing event first",
        f"With a competing event {n_first} patients",
        "Cumulative incidence by risk group",
        "Concordance index",
        f"Hardly any of the {np.sum(X['centre'] == 'C')} patients with centre = C was followed",
        "follow-up that differs by centre",
        f"{comparison.features.loc['age', 'hazard_ratio']:.3g} (",
        "centre: B",
    ]:
        assert phrase in text
    assert len(re.findall(r"centre [ABC] against", text)) == 2
    assert "centre: C" not in text
    assert "Odds ratio" not in text


def test_an_effect_that_changes_is_given_on_either_side_of_the_horizon():
    X, y = followed.surgery(0, "harms, then helps", n=1000)
    text = words(make_report(compare(X, y, models=["logistic"], time="days", horizon=90)))
    assert re.search(
        r"surgery changes with time\. .* is [23]\S* up to 90 days, and 0\.\d+ later", text
    )
    assert re.search(r"surgery 1 against 0 [^a-z]+(to[^a-z]+)+changes with time", text)


def describe(values, n_events=40):
    X, y = pd.DataFrame({"x": values}), np.arange(len(values)) < n_events
    return Patients(prepared(X, y, keep=["x"], missing=None)).describe(["x"])[0]


@pytest.mark.parametrize("visit", [1, 2])
def test_events_at_a_later_visit_are_counted(visit):
    rows = np.arange(120)
    X = pd.DataFrame({"x": np.sin(rows)})
    patients = Patients(prepared(X, (rows % 3 == visit) & (rows < 45), groups=rows // 3))
    assert [side.sum() for side in patients.sides.values()] == [15, 25]


@pytest.mark.parametrize("values", [["yes", *["no"] * 99], [1, 1, 1, *[0] * 97]])
def test_a_rare_yes_cannot_be_deduced(values):
    assert describe(values).rows == []


def test_a_rare_category_cannot_be_found_by_subtraction():
    rows = describe(["astronaut", *["clerk"] * 20, *["nurse"] * 39, *["cook"] * 40]).rows
    assert [label for label, _ in rows] == ["cook", "nurse", "other values"]


@pytest.mark.parametrize(("n_events", "cell"), [(5, "too few"), (12, "6"), (21, "10 (5 to 15)")])
def test_quartiles_never_show_the_extremes(n_events, cell):
    assert describe(np.arange(100.0), n_events).rows[0][1][0].replace("\xa0", " ") == cell


@pytest.mark.parametrize(
    ("values", "cell"),
    [
        (2011 + np.arange(80) % 8, "2014.5 (2012.8 to 2016.2)"),
        (7.31 + np.arange(80) % 5 / 1000, "7.312 (7.311 to 7.313)"),
    ],
)
def test_digits_follow_the_spread(values, cell):
    assert describe(values).rows[0][1][0].replace("\xa0", " ") == cell
