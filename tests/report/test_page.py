import re
from html import unescape

import numpy as np
import pytest

from skcellmix import BayesSVC, NCASelector, __version__, compare_feature_subsets
from skcellmix.datasets import make_cohort
from skcellmix.report import make_report

pytestmark = pytest.mark.filterwarnings("ignore::skcellmix.exceptions.SkcellmixWarning")


def compare(X, y, **options):
    quick = {"selector": NCASelector(0.02, n_resamples=4), "classifier": BayesSVC(n_iter=1)}
    quick |= {"models": ["tuned", "logistic"], "sizes": [], "folds": 3, "n_repeats": 1}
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
    comparison = compare(X, cohort.target)
    page = make_report(comparison, outcome="died", dropped={"days": "came later"})
    text = words(page)
    auc = comparison.scores.loc[("selected", "tuned", 3), ["auc", "auc_low", "auc_high"]]
    assert "The model beats chance, but" in text[:100]
    assert "Its AUC is {:.2f} ({:.2f} to {:.2f})".format(*auc) in text
    assert re.search(rf"{risk} per [^%]* higher", text)
    assert re.search(rf"{shield} per [^%]* lower", text)
    assert "job clerk {} (".format(((X["job"] == "clerk") & (cohort.target == 1)).sum()) in text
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
    X = cohort.data.assign(stay=np.where(y, spread, np.nan))
    assert "Check stay." in words(make_report(compare(X, y)))
    with pytest.raises(ValueError, match="needs the models 'tuned' and 'logistic'"):
        make_report(compare(X, y, models=["tuned"]))
