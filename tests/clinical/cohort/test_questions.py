"""Doubts about a table come at once, and none hides another."""

import numpy as np
import pandas as pd
import pytest

from skcellmix import (
    compare_feature_subsets,
    cross_predict,
    evaluate_classifier,
    make_cohort_pipeline,
)
from skcellmix.exceptions import DataLossWarning, InputError
from skcellmix.io import read_cohort
from skcellmix.report import make_report
from tests.clinical import followed
from tests.clinical.cohort import prepare, prepared, quiet, raw_patients, visits

TABLE = raw_patients()
RNG = np.random.default_rng(0)
DAYS = np.where(TABLE["died"], RNG.integers(1, 900, 200), RNG.integers(300, 2000, 200))


@pytest.mark.parametrize(("column", "code"), [("age", 7777), ("CRP", 555), ("albumin", -44)])
def test_any_far_value_that_many_share_is_asked_about(saved, column, code):
    table = TABLE.assign(**{column: TABLE[column].mask(TABLE.index % 10 == 0, code)})
    for read in (prepare, lambda table: read_cohort(saved(table))):
        with pytest.raises(InputError, match=f"has {code} in '{column}', far from the other"):
            read(table)
    assert prepare(table, missing=code).features[column].count() == 180


def test_one_code_that_is_stated_does_not_hide_another():
    table = TABLE.assign(age=TABLE["age"].mask(TABLE.index % 10 == 0, 999))
    table.loc[::7, "smoker"] = 9
    with pytest.raises(InputError, match="has 9 in 'smoker'"):
        prepare(table, missing=999)


@pytest.mark.parametrize("n_copies", [0, 30, 200])
def test_copies_do_not_hide_a_patients_rows(n_copies):
    table, patients = visits(150, 4)
    table = table.assign(Kennung=[f"K{patient}" for patient in patients])
    with pytest.raises(InputError, match="Rows that share a value of 'Kennung'"):
        prepare(pd.concat([table, table[:n_copies]], ignore_index=True))


@quiet
def test_a_table_with_a_row_for_each_treatment_counts_its_cases():
    cases = TABLE.assign(case_id=[f"{n:x}-af" for n in RNG.permutation(10**5)[:200]])
    rows = cases.loc[cases.index.repeat(RNG.integers(2, 9, 200))].reset_index(drop=True)
    rows["treatment_id"] = [f"t{n:x}" for n in RNG.permutation(10**6)[: len(rows)]]
    rows["treatment_type"] = RNG.choice(["drug", "radiation"], len(rows))
    assert prepare(rows).patients.max() + 1 == 200


@quiet
@pytest.mark.parametrize("ids", ["P{}".format, int])
@pytest.mark.parametrize("n_columns", [4, 7])
def test_coded_patients_with_ids_of_their_own_are_no_copies(ids, n_columns):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(1 * (rng.random((107, n_columns)) < 0.3)).add_prefix("sign ")
    table = table.assign(died=1 * (table.sum(axis=1) > 1), patient_id=list(map(ids, range(107))))
    assert prepare(table).patients.max() + 1 == 107


@quiet
@pytest.mark.parametrize("site", ["centre", "Klinik"])
def test_ids_that_start_again_are_asked_about(site):
    table = TABLE[:111].assign(id=np.r_[1:57, 1:56], **{site: ["A"] * 56 + ["B"] * 55})
    with pytest.raises(InputError, match=f"come again under another value of '{site}'"):
        prepare(table)
    cohort = prepare(table, id_column=f"{site},id")
    assert cohort.patients.max() + 1 == 111
    assert site in cohort.features


@pytest.mark.parametrize(
    "name", ["ttr", "pgtime", "dtime", "tstop", "time.to.cmv", "MonthsObserved", "Ueberleben"]
)
def test_follow_up_is_asked_about_under_many_names(name):
    days = np.where(TABLE["died"], DAYS // 2, DAYS)
    with pytest.raises(InputError, match=f"'{name}' looks like a follow-up time"):
        prepare(TABLE.assign(**{name: days}))


@pytest.mark.parametrize(("other", "its_time"), [("PFI", "PFI.time"), ("recur", "rtime")])
def test_a_second_outcome_is_asked_about_beside_the_stated_time(other, its_time):
    second = {other: TABLE["died"] | (TABLE.index % 4 == 0), its_time: DAYS * 2 // 3}
    table = TABLE.assign(**{"OS.time": DAYS}, **second).astype({other: int})
    with pytest.raises(InputError, match=f"'{its_time}', '{other}' looks like a follow-up"):
        prepare(table, time="OS.time", horizon=700)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("weeks", 40 - DAYS // 150),
        ("prothrombin time", 10 + DAYS / 100),
        ("pack years", DAYS // 40),
    ],
)
def test_a_duration_that_is_known_at_the_start_gets_no_question(name, values):
    assert name in prepare(TABLE.assign(**{name: values})).features


@pytest.mark.parametrize(
    "values",
    [
        np.where(TABLE["died"], RNG.choice([f"cause {i}" for i in range(14)], 200), None),
        np.where(TABLE["died"], RNG.choice(["heart", "cancer", "stroke"], 200), "alive"),
        np.where(TABLE["died"], RNG.integers(90, 250, 200), RNG.integers(250, 420, 200)) * 10,
    ],
    ids=["cause", "cause or alive", "defining measurement"],
)
def test_what_gives_the_outcome_away_is_named_so_and_not_as_an_id(values):
    with pytest.raises(InputError, match=r"^Column 'chapter' gives the outcome away") as error:
        prepare(TABLE.assign(chapter=values))
    assert "id_column" not in str(error.value)
    assert "chapter" not in prepare(TABLE.assign(chapter=values), drop=["chapter"]).features


@pytest.mark.parametrize("words", [("False", "True"), ("FALSE", "TRUE"), (False, True)])
def test_true_is_the_event(saved, words):
    table = TABLE.assign(died=np.array(words)[TABLE["died"]])
    for form in (table, read_cohort(saved(table))):
        assert prepare(form).events.tolist() == (TABLE["died"] == 1).tolist()


@pytest.mark.parametrize("blank", [np.nan, "?"])
def test_blank_outcomes_are_left_out_on_request_and_counted(blank):
    X, y = TABLE.drop(columns="died"), TABLE["died"].astype(object).mask(TABLE.index < 3, blank)
    model, quick = make_cohort_pipeline(), {"folds": 2, "n_repeats": 1, "random_state": 0}
    with pytest.raises(InputError, match=r"row 0, 1, 2\. .*`drop_blank_outcomes=True`"):
        evaluate_classifier(model, X, y, **quick)
    with pytest.warns(DataLossWarning, match="those 3 are left out"):
        scores = evaluate_classifier(model, X, y, drop_blank_outcomes=True, **quick)
    assert scores.equals(evaluate_classifier(model, X[3:], TABLE["died"][3:], **quick))


def test_survivors_who_share_the_last_day_get_no_question():
    table = TABLE.assign(days=np.where(TABLE["died"], DAYS, 3650))
    assert prepare(table, time="days", horizon=365).follow_up.times.max() == 3650


def test_many_hospitals_are_no_patients():
    assert prepare(TABLE.assign(hospital=[f"H{i % 40}" for i in range(200)])).groups is None


@pytest.mark.parametrize(
    ("outcome", "words"), [(np.nan, "outcome is missing"), (TABLE.index < 2, "in the external")]
)
def test_an_external_cohort_is_named_for_its_own_faults(outcome, words):
    X, new = TABLE.drop(columns="died"), raw_patients(seed=1).assign(died=outcome)
    options = {"models": ["logistic"], "sizes": None, "folds": 2, "n_repeats": 1}
    with pytest.raises(InputError, match=words):
        make_report(
            compare_feature_subsets(X, TABLE["died"], external=(new, new["died"]), **options)
        )


def test_survivors_without_a_time_are_not_to_be_removed():
    table = TABLE.assign(days_to_death=np.where(TABLE["died"], DAYS, np.nan))
    with pytest.raises(InputError, match="fill in their time to the last contact") as error:
        prepare(table, time="days_to_death", horizon=365)
    assert "remove" not in str(error.value)


@pytest.mark.parametrize("n_rare", [3, 4])
def test_an_outcome_of_under_five_patients_is_never_handed_on(n_rare):
    X, y = TABLE.drop(columns="died"), np.where(TABLE.index < n_rare, 2, TABLE["died"])
    options = {"models": ["logistic", "equation"], "sizes": None, "n_repeats": 1}
    comparison = compare_feature_subsets(X, y, pos_label=1, **options)
    for write in (lambda: make_report(comparison), comparison.equation.to_json):
        with pytest.raises(InputError, match="Fewer than 5 patients have the outcome 2"):
            write()


def test_all_questions_come_at_once():
    table = TABLE.assign(ttr=DAYS, died=TABLE["died"].map({0: "lived", 1: "dead"}))
    table = table.assign(albumin=table["albumin"].astype(object).mask(table.index == 3, "<2"))
    table.loc[::10, "age"] = 999
    with pytest.raises(InputError, match="There are 4 questions") as error:
        prepare(table)
    for words in ("`pos_label='dead'`", "'<2'", "999 in 'age'", "`time='ttr'`"):
        assert words in str(error.value)


@pytest.mark.parametrize("name", ["CNSR", "censored", "is_alive"])
def test_an_outcome_that_may_mark_the_survivors_is_asked_about(name):
    X, y = followed.staggered(0, 200)
    y, study = pd.Series(1 - y, name=name), {"time": "days", "horizon": 700}
    with pytest.raises(InputError, match="`pos_label=0` or `pos_label=1`"):
        prepared(X, y, **study)
    assert prepared(X, y, pos_label=0, **study).events.sum() == np.sum(
        (y == 0) & (X["days"] <= 700)
    )


@quiet
@pytest.mark.parametrize("form", ["as saved", "shuffled", "no id", "dropped"])
def test_start_stop_rows_are_refused_whatever_they_are_called(form):
    X, y = followed.staggered(0, 100)
    X = X.assign(patient_id=X.index, died=y, von=0.0)
    halves = X.assign(days=X["days"] / 2, died=0), X.assign(von=X["days"] / 2)
    X = pd.concat(halves).sort_index(kind="stable").reset_index(drop=True)
    X = X.sample(frac=1, random_state=0) if form == "shuffled" else X
    X = X.drop(columns="patient_id") if form == "no id" else X
    with pytest.raises(InputError, match=r"'von' seems to say when .* one row for each patient"):
        prepared(X, X.pop("died"), time="days", horizon=700, drop=["von"] * (form == "dropped"))


@quiet
def test_a_fold_of_patients_who_lack_most_columns_is_scored():
    X = raw_patients(40)
    y = X.pop("died")
    X = X.assign(**{name: X[name].mask(X.index < 10) for name in X.columns[1:]})
    folds = [(np.arange(10, 40), np.arange(10))]
    assert len(cross_predict(make_cohort_pipeline(), X, y, folds)) == 10
