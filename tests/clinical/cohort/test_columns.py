"""Dates, categories, codes for a gap and the follow-up time, from a file or a DataFrame."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.pipeline import make_pipeline

from skcellmix import CohortEncoder, NCASelector
from skcellmix._core._columns import DATE, find_roles
from skcellmix.exceptions import DataLossWarning, InputError
from skcellmix.io import read_cohort
from tests.clinical.cohort import prepare, prepared, quiet, visits
from tests.data import CASES

AGES = np.random.default_rng(0).integers(30, 90, 60)


def with_column(values, name="x"):
    return (
        visits(60, 1)[0].assign(**{name: np.resize(np.array(values, object), 60)}).infer_objects()
    )


def role(values, name="x"):
    return find_roles(pd.DataFrame({name: values})).get(name)


@pytest.mark.parametrize("genotypes", [["AA", "Aa", "aa"], ["R/R", "R/r", "r/r"]])
def test_genotypes_keep_their_case(saved, genotypes):
    table = with_column(genotypes)
    for form in (table, read_cohort(saved(table))):
        encoded = CohortEncoder().fit_transform(form[["x"]])
        assert encoded[:3].tolist() == np.eye(3).tolist()


@pytest.mark.parametrize("spellings", [["cM", "cm"], ["Yes", "yes", "no"]])
def test_a_declared_category_is_never_respelt(saved, spellings):
    table = with_column(spellings)
    for form in (table.astype({"x": "category"}), read_cohort(saved(table), categorical=["x"])):
        assert CohortEncoder().fit(form[["x"]]).categories_ == [sorted(spellings)]
        assert prepare(form).features["x"].nunique() == len(spellings)
    assert read_cohort(saved(table))["x"].nunique() == len(spellings) - 1


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("smoker", ["yes", "no"] * 20 + ["12/03/2019"]),
        ("stage", ["I", "II", "III", "1-Mar-19", "2-Mar-19"] * 9),
        ("drug", ["Decadron 10 mg", "Decadron 20 mg", "none"] * 9),
        ("drug", ["Marcaine 25", "Marcaine 50"] * 9),
        ("Cost to date", AGES * 500),
        ("dose_to_date", AGES * 400),
        ("code", ["01-701-1015", "01-701-1023"] * 9),
        ("pressure", ["120/80", "130/85"]),
        ("ages", ["10-19", "20-29"]),
        ("pt", AGES / 7),
        ("case", [0, 1] * 20),
    ],
)
def test_what_only_resembles_a_date_or_an_id_is_a_feature(name, values):
    assert role(values, name) is None


@pytest.mark.parametrize(
    "form",
    [
        *["%d%b%Y", "%b %d, %Y", "%d %B %Y", "%d%b%y:%H:%M", "%B %Y", "%d-%b-%y", "%Y-%m"],
        *["%d.%m.%Y", "%m/%d/%y", "%Y-%m-%dT%H:%M", "%a, %d %b %Y", "%Y年%m月%d日", "%Y%m%d"],
    ],
)
def test_dates_are_known_in_many_forms(form):
    dates = pd.Series(pd.date_range("2019-08-09", periods=30, freq="40D").strftime(form))
    assert role(dates) == role(dates.mask(dates.index < 20, "alive")) == DATE


@quiet
@pytest.mark.parametrize("read", [read_cohort, pd.read_csv])
def test_the_date_of_death_is_no_risk_factor(read):
    table = read(CASES / "sas_dates.csv")
    cohort = prepared(table.drop(columns="OS_STATUS"), table["OS_STATUS"], "1:DECEASED")
    assert list(cohort.features.columns) == ["SEX", "AGE", "ALBUMIN"]
    assert role([43686.0, np.nan], "DeathDate") == DATE


@pytest.mark.parametrize(
    ("values", "code"),
    [(AGES, 999), (AGES, -99), (AGES % 2, 9), (AGES % 4 + 1, 99), (AGES / 10, -9), (AGES * 9, 999)],
)
def test_a_code_for_a_gap_is_asked_about(saved, values, code):
    table = with_column(np.where(np.arange(60) % 10 == 0, code, values))
    blanked = table.assign(x=table["x"].mask(table["x"] == code))
    with pytest.raises(InputError, match=rf"cohort.csv has {code} in 'x'.*`missing=None`"):
        read_cohort(saved(table))
    with pytest.raises(InputError, match=f"has {code} in 'x'"):
        prepare(table)
    for missing in (code, [str(code)], {"X": code}):
        assert_frame_equal(read_cohort(saved(table), missing=missing), blanked)
        assert prepare(table, missing=missing).features["x"].isna().sum() == 6
    assert (read_cohort(saved(table), missing=None)["x"] == code).sum() == 6


@pytest.mark.parametrize("values", [[*AGES[:-1], 99], [-1, 0, 1], range(10), [-9, -4, 0, 3, 12]])
def test_a_nine_among_its_like_is_a_value(saved, values):
    assert read_cohort(saved(with_column(values)))["x"].notna().all()


def test_a_code_that_is_a_value_elsewhere_is_named(saved):
    path = saved(with_column([0, 1, 9]).assign(nodes=np.arange(60) % 15))
    with pytest.warns(DataLossWarning, match="In column 'nodes', a code that lies among"):
        read_cohort(path, missing=9)
    assert read_cohort(path, missing={"x": 9})["nodes"].notna().all()


@pytest.mark.parametrize("code", ["'--", "--", ".a", ".m", "UNK", "NASK", "ASKU"])
def test_other_programs_gaps_are_missing(saved, code):
    table = with_column([1, 2, 3, code]).assign(sex=np.resize(["F", "M", code], 60))
    for form in (prepare(table).features, read_cohort(saved(table))):
        assert form["x"].dtype == float
        assert form[["x", "sex"]].isna().sum().tolist() == [15, 20]


def test_an_unknown_word_among_grades_is_asked_about(saved):
    path = saved(with_column([1, 2, 3, "XX"]))
    with pytest.raises(InputError, match=r"but also 'XX'.*missing value.*categorical"):
        read_cohort(path)
    assert read_cohort(path, missing="xx")["x"].max() == 3
    assert read_cohort(saved(with_column([1, 2, "3a"])))["x"].dtype == "category"


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_neighbouring_yes_or_no_columns_are_two_features(output):
    table = visits(60, 1)[0]
    X = table[["a", "b"]].assign(treated=table["died"], untreated=1 - table["died"])
    selector = NCASelector(0.02, n_features_to_select=1, n_resamples=0)
    model = make_pipeline(CohortEncoder(), selector).set_output(transform=output)
    assert model.fit_transform(X, table["died"]).shape == (60, 1)


@pytest.mark.parametrize(
    "name", ["time", "follow_up_days", "OS_MONTHS", "Survival time", "days_to_death", "futime"]
)
def test_follow_up_among_the_features_is_asked_about(name):
    table = with_column(AGES * 10, name)
    with pytest.raises(InputError, match=rf"'{name}' looks like a follow-up.*`time=None`"):
        prepare(table)
    assert name in prepare(table, time=None).features.columns
    assert name not in prepare(table, time=name, horizon=600).features.columns


@pytest.mark.parametrize(
    "name", ["prothrombin time", "diagtime", "age_years", "pack years", "EF-TTE"]
)
def test_other_times_are_features(name):
    assert name in prepare(with_column(AGES, name)).features.columns


def test_one_999_is_found_beside_a_real_age_of_99():
    with pytest.raises(InputError, match="has 999 in 'x'"):
        prepare(with_column([*AGES[:-2], 99, 999]))
