"""Patients never leak: ids, copies, dates and groups."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from pandas.testing import assert_frame_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skcellmix import BayesSVC, CohortEncoder, NCASelector, cross_predict, evaluate_classifier
from skcellmix._core._errors import holding_warnings
from skcellmix.clinical.cohort._cohort import prepare_cohort
from skcellmix.clinical.cohort._folds import inner_folds
from skcellmix.clinical.cohort._identifiers import holds_dates, id_columns
from skcellmix.clinical.selection import _nca
from skcellmix.datasets import make_cohort
from skcellmix.exceptions import DataLossWarning, RemarkWarning
from skcellmix.io import read_cohort
from tests.data import CASES, public

QUICK = {"folds": 3, "n_repeats": 2, "random_state": 0}
# It recognises a patient whom it has seen, and so scores 1 wherever there is a leak.
NEAREST = make_pipeline(CohortEncoder(), StandardScaler(), KNeighborsClassifier(1))
quiet = pytest.mark.filterwarnings("ignore::skcellmix.exceptions.SkcellmixWarning")
readers = pytest.mark.parametrize("read", [read_cohort, pd.read_csv])


def predict(table, target="died", **options):
    return cross_predict(NEAREST, table.drop(columns=target), table[target], **QUICK, **options)


def visits(n_patients=40):
    """Three noisy visits of each patient, in no order, and whose each row is."""
    rng = np.random.default_rng(0)
    patients = rng.permutation(np.arange(n_patients).repeat(3))
    values = rng.normal(size=(n_patients, 4))[patients] + rng.normal(0, 0.01, (len(patients), 4))
    died = rng.permutation(n_patients)[patients] % 2
    return pd.DataFrame(values, columns=list("abcd")).assign(died=died), patients


def assert_whole(predictions, patients):
    folds = predictions.groupby([patients[predictions["row"]], "repeat"])["fold"].nunique()
    assert folds.max() == 1
    assert predictions["patient"].nunique() == len(set(patients))


@quiet
@readers
@pytest.mark.parametrize("name", ["r_rownames_patient", "sample_then_patient"])
def test_folds_follow_the_id_that_repeats(read, name):
    expected = predict(read_cohort(CASES / "patient_first.csv"))
    assert_frame_equal(predict(read(CASES / f"{name}.csv")), expected)
    assert_whole(expected, np.arange(72) // 3)
    assert expected["patient"].str.fullmatch(r"P-0\d\d").all()


@quiet
def test_ids_of_surgeons_and_respelt_ids_do_not_upset_the_folds():
    table, patients = visits()
    ids = [f"p-{p} " if i % 2 else f"P-{p}" for i, p in enumerate(patients)]
    table = table.assign(surgeon_id=np.arange(120) % 13, line=range(120), PatientNo=ids)
    assert_whole(predict(table), patients)


@readers
@pytest.mark.parametrize(
    ("name", "column", "n_patients"),
    [
        ("cdisc_usubjid", "USUBJID", 24),
        ("cdisc_subjid", "SUBJID", 40),
        ("redcap_record", "record", 24),
    ],
)
def test_an_id_under_another_name_is_no_feature(read, name, column, n_patients):
    with holding_warnings() as held:
        table = read(CASES / f"{name}.csv")
        cohort = prepare_cohort(table.drop(columns="died"), table["died"])
    assert f"'{column}' identifies patients" in " ".join(map(str, held))
    assert column not in cohort.table.columns
    assert cohort.patients.max() + 1 == n_patients


@pytest.mark.parametrize("spell", ["K{}".format, lambda p: 1000 + 37 * p, lambda p: p / 7])
def test_repeats_that_share_an_outcome_are_one_patient_under_any_name(spell):
    table, patients = visits()
    with pytest.warns(UserWarning, match="'Kennung'"):
        assert_whole(predict(table.assign(Kennung=list(map(spell, patients)))), patients)


@pytest.mark.parametrize("repeats", [1, 3])
def test_an_unnamed_number_that_rises_with_a_sorted_outcome_is_no_feature(repeats):
    numbers = np.cumsum(np.arange(40) % 7 * 9 + 5).repeat(repeats)
    X = pd.DataFrame({"akte": numbers, "a": np.random.default_rng(0).normal(size=len(numbers))})
    with pytest.warns(UserWarning, match="'akte'"):
        cohort = prepare_cohort(X, numbers > 600)
    assert list(cohort.table.columns) == ["a"]
    assert list(prepare_cohort(X, numbers > 600, id_column=None).table.columns) == ["akte", "a"]


def test_a_score_that_decides_the_outcome_is_no_id():
    score = np.random.default_rng(0).integers(30, size=200)
    cohort = prepare_cohort(pd.DataFrame({"score": score}), score > 14)
    assert cohort.groups is None
    assert not cohort.left_out


def test_a_named_id_decides_the_folds_and_other_ids_are_still_left_out():
    table, patients = visits()
    with pytest.warns(DataLossWarning, match="Column 'line' identifies") as caught:
        predictions = predict(table.assign(line=range(120), home=patients // 2), id_column="HOME")
    assert len(caught) == 1
    assert_whole(predictions, patients // 2)


def test_real_cohorts_lose_no_column_and_hardly_a_patient():
    for path in sorted(public("data/cohorts").glob("*.csv")):
        table = pd.read_csv(path)
        with holding_warnings():
            cohort = prepare_cohort(table.drop(columns="event"), table["event"])
        assert not cohort.left_out, path.name
        assert cohort.patients.max() + 1 >= len(table.drop_duplicates()), path.name


@readers
def test_copied_rows_share_a_fold_and_count_once(read):
    table = read(CASES / "oversampled_noise.csv")
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    with pytest.warns(RemarkWarning, match="copy another"):
        copied = evaluate_classifier(NEAREST, X, y, **QUICK).loc[3]
    assert copied["balanced_accuracy_low"] < 0.5 < copied["balanced_accuracy_high"]
    assert copied["sensitivity_high"] - copied["sensitivity_low"] > 0.3


@pytest.mark.parametrize("form", ["array", "renumbered", "coded", "gaps"])
def test_copies_are_found_in_other_forms(form):
    rng = np.random.default_rng(0)
    values, y = rng.normal(size=(60, 14)), np.arange(60) % 2
    values[::3, 0] = np.nan if form == "gaps" else values[::3, 0]
    rows = rng.integers(60, size=150)
    X = {
        "renumbered": pd.DataFrame(values[rows]).rename(columns=str).assign(id=range(150)),
        "coded": values[rows] > 0,
    }.get(form, values[rows])
    with pytest.warns(UserWarning, match="copy another|'id'"):
        assert_whole(cross_predict(NEAREST, X, y[rows], **QUICK), rows)


@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_few_coded_columns_repeat_honestly(noise):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(200, 5)), columns=list("abcde"))
    y = (X["a"] == 1) ^ (rng.random(200) < noise)
    assert cross_predict(GaussianNB(), X, y, **QUICK)["patient"].nunique() == 200


def test_the_estimators_keep_copies_together_by_themselves():
    noise = make_cohort(40, 6, 20, n_risk_factors=0, random_state=0)
    X, y = np.tile(noise.data, (3, 1)), np.tile(noise.target, 3)
    model = BayesSVC(n_iter=6, random_state=0).fit(X, y)
    assert all(set(train % 40).isdisjoint(test % 40) for train, test in model.search_.cv)
    assert model.search_.best_score_ < 0.75


class Spy(ClassifierMixin, BaseEstimator):
    """Notes whether it is asked about a patient, in column 0, whom it was trained on."""

    log = []  # noqa: RUF012

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y, groups=None):
        self.classes_, self.seen_ = np.unique(y), set(X[:, 0])
        assert groups is None or len(set(zip(X[:, 0], groups, strict=True))) == len(self.seen_)
        return self

    def predict_proba(self, X):
        self.log.append(not self.seen_.isdisjoint(X[:, 0]))
        return np.c_[X[:, 1] < 0, X[:, 1] >= 0] * 0.8 + 0.1

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(Spy()),
        TunedThresholdClassifierCV(Spy(), cv=3, thresholds=5),
        GridSearchCV(Spy(), {"unused": [0, 1]}, cv=StratifiedKFold(3), error_score="raise"),
        make_pipeline(FunctionTransformer(), CalibratedClassifierCV(Spy(), cv=2)),
        CalibratedClassifierCV(
            GridSearchCV(make_pipeline(Spy()), {"spy__unused": [0]}, cv=2, error_score="raise"),
            cv=2,
        ),
        StackingClassifier([("spy", Spy())], cv=2),
    ],
    ids=["calibrated", "threshold", "grid", "pipeline", "nested", "stacked"],
)
def test_groups_reach_every_inner_split(model, routing):
    table, patients = visits()
    Spy.log.clear()
    with sklearn.config_context(enable_metadata_routing=routing):
        X = np.c_[patients, table["a"]]
        cross_predict(model, X, table["died"], 2, 1, groups=patients, random_state=0)
        assert sklearn.get_config()["enable_metadata_routing"] == routing
    assert len(Spy.log) >= 8
    assert not any(Spy.log)


@quiet
def test_groups_reach_our_own_steps_inside_a_wrapper(monkeypatch):
    table, patients = visits()
    given = []
    monkeypatch.setattr(
        "skcellmix.clinical.models._svc.inner_folds",
        lambda *arguments: given.append(arguments[3]) or inner_folds(*arguments),
    )
    steps = NCASelector(0.02, n_resamples=2), BayesSVC(n_iter=1, cv=2)
    model = CalibratedClassifierCV(make_pipeline(*steps), cv=2)
    cross_predict(model, table[list("abcd")], table["died"], 2, 1, groups=patients)
    assert [set(np.bincount(inner)) for inner in given] == [{3}] * 4


@quiet
def test_groups_reach_our_steps_beside_one_that_cannot_route(monkeypatch):
    table, patients = visits()
    drawn, draw = [], _nca.draw_halves
    monkeypatch.setattr(_nca, "draw_halves", lambda *a: drawn.append((a[0], draw(*a))) or draw(*a))
    model = make_pipeline(NCASelector(0.02, n_resamples=4), AdaBoostClassifier(n_estimators=2))
    cross_predict(model, table[list("abcd")], table["died"], 2, 1, groups=patients)
    assert len(drawn) == 2
    for sample, draws in drawn:
        # A resample is half of the patients, each with all three rows.
        assert all(set(np.bincount(sample.patients[rows])) == {0, 3} for rows, _ in draws)


@quiet
@readers
def test_the_date_of_death_is_no_risk_factor(read):
    table = read(CASES / "sas_dates.csv")
    cohort = prepare_cohort(table.drop(columns="OS_STATUS"), table["OS_STATUS"], "1:DECEASED")
    assert list(cohort.table.columns) == ["SEX", "AGE", "ALBUMIN"]
    assert cohort.left_out["death_date"] == "holds dates"


@pytest.mark.parametrize(
    "form",
    [
        *["%d%b%Y", "%b %d, %Y", "%d %B %Y", "%d%b%y:%H:%M", "%B %Y", "%d-%b-%y", "%Y-%m"],
        *["%d.%m.%Y", "%m/%d/%y", "%Y-%m-%dT%H:%M", "%a, %d %b %Y", "%Y年%m月%d日"],
    ],
)
def test_dates_are_known_in_many_forms(form):
    dates = pd.Series(pd.date_range("2019-08-09", periods=30, freq="40D").strftime(form))
    assert holds_dates(dates.mask(dates.index < 20, "alive"))
    assert not id_columns(dates.to_frame("when"))


def test_what_only_resembles_a_date_or_an_id_is_neither():
    for cells in (
        ["01-701-1015", "01-701-1023"],
        ["120/80", "130/85"],
        ["10-19", "20-29"],
        ["1.2019"],
    ):
        assert not holds_dates(pd.Series(cells))
    assert holds_dates(pd.Series([20190809, 20200101]))
    assert holds_dates(pd.Series([43686.0, np.nan], name="DeathDate"))
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"pt": rng.random(40), "P": rng.integers(99, size=40), "case": [0, 1] * 20}
    )
    assert not id_columns(table.assign(platelets=rng.permutation(400_000)[:40]))


def test_a_column_that_the_model_names_is_not_taken_from_it():
    table, patients = visits()
    model = make_pipeline(
        make_column_transformer(("drop", ["patient_id"]), remainder="passthrough"), GaussianNB()
    )
    X = table.drop(columns="died").assign(patient_id=patients)
    with pytest.warns(RemarkWarning, match="'patient_id' count as one patient"):
        assert_whole(cross_predict(model, X, table["died"], **QUICK), patients)


def test_an_outcome_is_read_as_the_reader_reads_it(cohort):
    words = np.where(cohort.target, np.tile(["Yes", "Yes", "yes "], 30), "No")
    assert list(prepare_cohort(cohort.data, words, "YES").classes) == ["No", "Yes"]
    assert list(prepare_cohort(cohort.data, cohort.target.astype(object)).classes) == [0, 1]
    with pytest.raises(ValueError, match="outcome is missing for row 0"):
        prepare_cohort(cohort.data, ["?", *words[1:]], "Yes")


def test_repeated_column_names_and_an_index_of_sites_are_harmless(cohort):
    sites = pd.Index(["north", "south"] * 45, name="site")
    X = cohort.data.set_axis(list("aabcdefg"), axis=1).set_axis(sites)
    prepared = prepare_cohort(X, cohort.target.to_numpy())
    assert prepared.groups is None
    assert list(prepared.table.columns[:2]) == ["a", "a-1"]
    assert CohortEncoder().fit_transform(X).shape == (90, 8)


def test_an_estimator_follows_an_id_in_the_index():
    table, patients = visits()
    X = table[list("abcd")].set_axis(pd.Index(patients, name="patient"))
    search = BayesSVC(n_iter=1).fit(X, table["died"].to_numpy()).search_
    assert all(set(patients[train]).isdisjoint(patients[test]) for train, test in search.cv)


def test_an_id_whose_outcome_changes_is_not_a_feature_unnoticed():
    table, patients = visits()
    X = table[list("abcd")].assign(Kennung=[f"K{patient}" for patient in patients])
    with pytest.warns(RemarkWarning, match="'Kennung' has many categories"):
        prepare_cohort(X, table["died"] ^ (np.arange(120) % 5 == 0))
