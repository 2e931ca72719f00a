"""Whose each row is: what is stated or plain is used, and the rest is asked about."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from skcellmix import CohortEncoder, cross_predict, evaluate_classifier
from skcellmix._core._errors import holding_warnings
from skcellmix.exceptions import DataLossWarning, InputError, RemarkWarning
from skcellmix.io import read_cohort
from tests.clinical.cohort import (
    NEAREST,
    QUICK,
    assert_whole,
    predict,
    prepare,
    prepared,
    quiet,
    visits,
)
from tests.data import CASES, public

readers = pytest.mark.parametrize("read", [read_cohort, pd.read_csv])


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
        cohort = prepared(table.drop(columns="died"), table["died"])
    assert f"'{column}' identifies patients" in " ".join(map(str, held))
    assert column not in cohort.features.columns
    assert cohort.patients.max() + 1 == n_patients


def test_a_score_that_decides_the_outcome_is_no_id():
    score = np.random.default_rng(0).integers(30, size=200)
    with pytest.raises(InputError, match=r"^Column 'score' gives the outcome away"):
        prepared(pd.DataFrame({"score": score}), score > 14)
    cohort = prepared(pd.DataFrame({"score": score}), score > 14, keep=["score"])
    assert cohort.groups is None
    assert not cohort.schema.left_out


def test_a_named_id_decides_the_folds_and_other_ids_are_still_left_out():
    table, patients = visits()
    with pytest.warns(DataLossWarning, match="Column 'line' identifies") as caught:
        predictions = predict(table.assign(line=range(120), home=patients // 2), id_column="HOME")
    assert len(caught) == 1
    assert_whole(predictions, patients // 2)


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
    assert cross_predict(GaussianNB(), X, y, keep=["a"], **QUICK)["patient"].nunique() == 200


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
    assert list(prepared(cohort.data, words, "YES").classes) == ["No", "Yes"]
    assert list(prepared(cohort.data, cohort.target.astype(object)).classes) == [0, 1]
    with pytest.raises(ValueError, match="outcome is missing for row 0"):
        prepared(cohort.data, ["?", *words[1:]], "Yes")


def test_repeated_column_names_and_an_index_of_sites_are_harmless(cohort):
    sites = pd.Index(["north", "south"] * 45, name="site")
    X = cohort.data.set_axis(list("aabcdefg"), axis=1).set_axis(sites)
    found = prepared(X, cohort.target.to_numpy())
    assert found.groups is None
    assert list(found.features.columns[:2]) == ["a", "a-1"]
    assert CohortEncoder().fit_transform(X).shape == (90, 8)


@quiet
@pytest.mark.parametrize("name", ["patient_id", "MRN"])
def test_a_dropped_id_still_keeps_patients_whole(saved, name):
    table, patients = visits(50, 4)
    cohort = read_cohort(saved(table.assign(**{name: 100 + patients})), drop=[name])
    assert name not in cohort
    assert_whole(predict(cohort), patients)


def test_a_dropped_column_of_another_name_is_asked_about():
    table, patients = visits(50, 4)
    with pytest.raises(InputError, match="'Kennung' nearly always share their outcome"):
        prepare(table.assign(Kennung=[f"K{p}" for p in patients]), drop=["Kennung"])


@quiet
@pytest.mark.parametrize(("name", "n_patients", "n_rows"), [("ID", 10, 15), ("Subject", 8, 20)])
def test_a_plain_id_of_few_patients_works_unasked(saved, name, n_patients, n_rows):
    table, patients = visits(n_patients, n_rows)
    table[name] = patients + 1
    for form in (table, read_cohort(saved(table))):
        assert_whole(predict(form), patients)


@pytest.mark.parametrize("n_patients", [8, 40])
@pytest.mark.parametrize("spell", ["K{}".format, lambda p: 1000 + 37 * p])
def test_repeats_that_share_an_outcome_are_asked_about(spell, n_patients):
    table, patients = visits(n_patients, 12)
    table = table.assign(Kennung=list(map(spell, patients)), died=patients % 2)
    with pytest.raises(InputError, match=r"'Kennung'.*`id_column='Kennung'`.*`keep="):
        predict(table)
    assert_whole(predict(table, id_column="Kennung"), patients)
    assert prepare(table, id_column=None).groups is None


def test_many_small_categories_are_asked_about_though_the_outcome_changes():
    table, patients = visits()
    table = table.assign(Kennung=[f"K{p}" for p in patients], died=np.arange(120) % 2)
    with pytest.raises(InputError, match="'Kennung' may be one patient's"):
        prepare(table)


@quiet
@pytest.mark.parametrize(("name", "stated"), [("patient_id", "auto"), ("Nr", "Nr")])
def test_an_id_on_each_patients_first_row_only_is_asked_about(saved, name, stated):
    table, patients = visits(50, 4, shuffled=False)
    table[name] = pd.Series(patients + 1).mask(pd.Series(patients).duplicated())
    for form in (table, read_cohort(saved(table), id_column=stated)):
        with pytest.raises(InputError, match=r"blank in 150 rows. If they belong to the patient"):
            prepare(form, id_column=stated)


@quiet
@pytest.mark.parametrize("name", ["patient_id", "Probe"])
@pytest.mark.parametrize(
    "form", ["P{:02}_V{}".format, "V{1}-P{0}".format, lambda p, v: f"{p + 100}{'abcd'[v]}"]
)
def test_an_id_that_ends_in_the_visit_is_asked_about(saved, name, form):
    table, patients = visits(50, 4, shuffled=False)
    table[name] = [f"S{form(p, i % 4)}" for i, p in enumerate(patients)]
    for given in (table, read_cohort(saved(table))):
        with pytest.raises(InputError, match="may be visits of one patient"):
            prepare(given)
    assert prepare(table, id_column=name).groups is None


@quiet
@pytest.mark.parametrize("form", ["{:02}-{:03}", "TCGA-A{}-{:04}"])
def test_an_id_that_begins_with_the_site_is_plain(form):
    table = visits(240, 1)[0].assign(patient_id=[form.format(i % 8, i // 8) for i in range(240)])
    assert prepare(table).groups is None


@pytest.mark.parametrize(
    "numbers",
    [
        np.r_[1001:1051, 2001:2051],
        np.r_[1:40, np.nan, 41:101],
        np.random.default_rng(0).permutation(np.r_[1:100:2, 200:250]),
        np.random.default_rng(0).permutation(np.r_[10:510:10, 5010:5510:10]),
        np.cumsum(np.arange(100) % 7 * 9 + 5),
    ],
    ids=["two series", "one blank", "shuffled", "in tens", "rising"],
)
@quiet
def test_a_running_number_is_asked_about(saved, numbers):
    table = visits(100, 1)[0].assign(No=numbers)
    for form in (table, read_cohort(saved(table))):
        with pytest.raises(InputError, match="'No' may be a running number"):
            prepare(form)
    assert "No" not in prepare(table, id_column="No").features.columns
    assert "No" in prepare(table, id_column=None).features.columns


def test_the_encoder_asks_too_unless_the_evaluation_has_settled_it():
    table = visits(100, 1)[0].assign(No=np.r_[1001:1051, 2001:2051])
    with pytest.raises(InputError, match="'No' may be a running number"):
        CohortEncoder().fit(table)
    assert len(predict(table, id_column=None)) == 200


def kinds(n_kinds):
    """Return 200 patients, and a category that decides their outcome."""
    kind = np.random.default_rng(0).integers(n_kinds, size=200)
    return visits(200, 1)[0].assign(died=kind % 2), [f"T{k // 4}N{k % 4}" for k in kind]


@pytest.mark.parametrize("n_kinds", [14, 30])
def test_what_the_user_states_is_final(saved, n_kinds):
    table, histology = kinds(n_kinds)
    table["histology"] = histology
    named = table.assign(code=[f"x{7 * i}" for i in range(200)])
    for cohort in (
        prepare(named, id_column="code"),
        prepare(table, groups=np.arange(200)),
        prepare(table, id_column=None),
        prepare(table, keep=["histology"]),
        prepare(read_cohort(saved(named), id_column="code"), id_column="code"),
    ):
        assert "histology" in cohort.features.columns
        assert cohort.groups is None


@quiet
@pytest.mark.parametrize("ids", ["patient_id", "ID"])
@pytest.mark.parametrize(
    ("name", "n_kinds"), [("Donor", 5), ("Case", 5), ("Surgeon ID", 12), ("TNM", 16)]
)
def test_distinct_patients_stay_distinct(saved, ids, name, n_kinds):
    table, labels = kinds(n_kinds)
    table = table.assign(**{name: labels, ids: [f"P{i}" for i in range(200)]})
    for form in (table, read_cohort(saved(table))):
        cohort = prepare(form)
        assert cohort.groups is None
        assert (name in cohort.features.columns) == (name != "Surgeon ID")


def test_two_ids_that_disagree_are_asked_about():
    table, patients = visits()
    with pytest.raises(InputError, match=r"'id' \(120\) and 'Donor' \(40\) count different"):
        prepare(table.assign(id=[f"s{i}" for i in range(120)], Donor=patients))


@pytest.mark.parametrize(
    ("name", "mean", "sd"), [("glucose", 120, 40), ("birth weight", 3300, 600)]
)
def test_sorting_by_a_predictor_does_not_drop_it(saved, name, mean, sd):
    values = np.random.default_rng(0).normal(mean, sd, 150).round()
    table = visits(150, 1)[0].assign(**{name: values}).sort_values(name, ignore_index=True)
    for form in (table, read_cohort(saved(table))):
        assert name in prepare(form).features.columns


@pytest.mark.parametrize("folder", ["cohorts", "follow_up"])
def test_real_cohorts_get_no_question_however_they_are_sorted(folder):
    paths = sorted(public(f"data/{folder}").glob("*.csv"))
    assert len(paths) == {"cohorts": 18, "follow_up": 6}[folder]
    for path in paths:
        table = read_cohort(path).rename(columns={"event": "died"})
        stated = {"time": "time", "horizon": table["time"].median()} if "time" in table else {}
        n_features = table.shape[1] - 1 - bool(stated)
        # Order counts only in a column of whole numbers or of words.
        whole = [n for n, c in table.items() if c.dtype.kind != "f" or not (c % 1).any()]
        for name in [None, *(n for n in whole if table[n].nunique() > 5), "died"]:
            cohort = prepare(table.sort_values(name or [], ignore_index=True), **stated)
            assert cohort.features.shape == (len(table), n_features), (path.name, name)
            assert cohort.groups is None


def test_an_id_that_the_encoder_names_is_the_evaluations_too():
    table, patients = visits()
    X = table[list("abcd")].assign(Kennung=[f"K{patient}" for patient in patients])
    model = make_pipeline(CohortEncoder(id_column="Kennung"), GaussianNB())
    assert_whole(cross_predict(model, X, table["died"], **QUICK), patients)
