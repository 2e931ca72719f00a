import numpy as np
import pandas as pd
import pytest

from skcellmix._core._design import make_design
from skcellmix.exceptions import DataLossWarning, InputError

SAMPLES = pd.Index([f"S{i}" for i in range(8)])
SHEET = pd.DataFrame(
    {
        "group": ["ill", "healthy"] * 4,
        "age": [61, 48, 35, 52, 70, 44, 39, 58],
        "site": [*"xxyyzzxx"],
        "subject": [*"aabbccdd"],
    },
    SAMPLES,
)
GROUPS = SHEET["group"]


@pytest.mark.parametrize(
    "groups",
    [GROUPS[::-1], GROUPS.to_dict(), GROUPS.tolist(), GROUPS.reset_index(drop=True), GROUPS + " "],
)
def test_groups_go_by_name_or_else_in_order(groups):
    design = make_design(SAMPLES, groups)
    assert design.groups.tolist() == GROUPS.tolist()
    assert design.model.contrasts[0] == pytest.approx([0.25, -0.25] * 4)


def test_numbers_name_the_samples_that_a_file_names_as_text():
    groups = GROUPS.set_axis(range(101, 109))
    design = make_design(groups.index.astype(str), groups[::-1])
    assert design.groups.tolist() == GROUPS.tolist()


def test_the_baseline_is_stated_or_first():
    def baseline(groups, **options):
        return make_design(SAMPLES, groups, **options).groups.cat.categories[0]

    assert baseline(GROUPS) == "healthy"
    assert baseline(GROUPS, baseline="Ill") == "ill"
    assert baseline(GROUPS.astype(pd.CategoricalDtype(["none", "ill", "healthy"]))) == "ill"
    assert baseline([10, 2] * 4) == 2
    assert baseline([10, 2] * 4, baseline="10") == 10


def test_what_is_left_out_is_named():
    with pytest.warns(DataLossWarning, match="'S9' has a group but no data"):
        make_design(SAMPLES, pd.concat([GROUPS, pd.Series({"S9": "ill"})]))
    with pytest.warns(DataLossWarning, match="'S2' has no group"):
        design = make_design(SAMPLES, GROUPS.mask(GROUPS.index == "S2", ""), SHEET["age"])
    assert design.rows.tolist() == [0, 1, 3, 4, 5, 6, 7]
    with pytest.warns(DataLossWarning, match="'S6', 'S7' has no partner"):
        make_design(SAMPLES, GROUPS, pairs=[*"aabbccde"])


@pytest.mark.parametrize(
    ("covariates", "n_terms"),
    [
        (SHEET["age"], 2),
        (SHEET["age"].astype(str), 2),
        (SHEET["age"] * 1e-9 + 1, 2),
        (SHEET[["age", "site"]], 4),
        (pd.Series([1, 1, 2, 2, 3, 3, 1, 1], dtype="category"), 3),
        (SHEET.assign(months=SHEET["age"] * 12, one=1)[["age", "months", "one"]], 2),
        (np.c_[SHEET["age"], SHEET["age"] ** 2], 3),
    ],
)
def test_covariates_are_numbers_or_categories(covariates, n_terms):
    assert make_design(SAMPLES, GROUPS, covariates).model.n_free == 7 - n_terms


def test_what_a_pair_shares_costs_nothing():
    assert make_design(SAMPLES, GROUPS, SHEET["site"], pairs=SHEET["subject"]).model.n_free == 3


ILL = (GROUPS == "ill").astype(int)


@pytest.mark.filterwarnings("ignore:.*is left out")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": ["a"] * 7 + ["b"]}, "Group 'b' has one sample"),
        ({"groups": [1, 1, 1, 2, 2, 2, 2, 3]}, r"one sample.*`numeric=\['groups'\]`"),
        ({"groups": SHEET["age"], "baseline": 35}, "a measurement, which has no baseline"),
        ({"groups": SHEET["age"].astype(str).replace("70", ">65")}, "'>65' for sample 'S4'"),
        ({"groups": ["north", "north.", "south", "south"] * 2}, "'north', 'north.' differ only"),
        ({"categorical": "group", "numeric": "group"}, "also given as categorical"),
        ({"interaction": SHEET["site"]}, "group 'healthy' has 1 where 'site' is 'y'"),
        ({"interaction": [*"xxyyxxy", None]}, "missing for sample 'S7'"),
        (
            {"groups": SHEET["age"], "interaction": GROUPS, "covariates": SHEET["age"] * ILL},
            "tells",
        ),
        ({"groups": ["a"] * 8}, "Two groups are needed; got 'a'"),
        ({"groups": ["ill", "Ill", "well", "well"] * 2}, "differ only in letter case"),
        ({"faults": {"is empty": SAMPLES != ""}}, "Every sample that is left is empty"),
        ({"groups": "group"}, "for each sample"),
        ({"groups": SHEET[["group", "site"]]}, "one column"),
        ({"groups": GROUPS.tolist()[1:]}, "each of the 8 rows; got 7"),
        ({"groups": GROUPS.rename(str.lower)}, "for sample 'S0'.*there are for 's0'"),
        ({"groups": GROUPS[1:]}, "no groups for sample 'S0'"),
        ({"groups": GROUPS.set_axis(range(1, 9))}, "no groups for sample 'S0'"),
        (
            {"groups": pd.concat([GROUPS, pd.Series({"S0": "healthy"})])},
            "Two samples are named 'S0'",
        ),
        ({"baseline": "helthy"}, "Did you mean 'healthy'"),
        ({"covariates": SHEET[["age", "group"]]}, "Covariate 'group' tells the samples' groups"),
        ({"covariates": (3 - ILL).rename("batch")}, "Covariate 'batch' tells"),
        ({"covariates": pd.Series([*"axbyaxby"], name="run")}, "Covariate 'run' tells"),
        ({"covariates": {"a": SHEET["age"], "b": SHEET["age"] + ILL}}, "Covariate 'b' tells"),
        ({"covariates": SHEET["age"].mask(SHEET["age"] == 35)}, "'age' is missing for sample 'S2'"),
        ({"covariates": SHEET["site"].replace("y", "NA")}, "'site' is missing for sample 'S2'"),
        ({"covariates": SHEET["age"].astype(str).replace("70", ">65")}, "'>65' for sample 'S4'"),
        ({"covariates": pd.Series([*"FFMMfFMM"], name="sex")}, "'sex', 'F', 'f' differ only"),
        ({"covariates": SHEET["age"][1:]}, "no covariates for sample 'S0'"),
        ({"covariates": np.random.default_rng(0).normal(size=(8, 6))}, "too few"),
        ({"pairs": [*"abcdAbcd"]}, "Subjects 'a', 'A' differ only in letter case"),
        ({"pairs": [*"abababab"]}, "has one subject"),
    ],
)
def test_a_design_that_cannot_be_tested_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        make_design(SAMPLES, **{"groups": GROUPS} | arguments)


def test_categorical_groups_are_taken_as_spelt():
    groups = pd.Categorical(["AA", "Aa", "aa", "aa"] * 2)
    assert make_design(SAMPLES, groups).model.contrasts.shape == (2, 8)


def test_numbered_samples_in_another_order_than_an_unnamed_list_are_asked_about():
    with pytest.raises(InputError, match="different orders"):
        make_design(pd.Index([3, 1, 2, 0, 7, 6, 5, 4]), GROUPS.reset_index(drop=True))


def test_a_date_is_adjusted_for_as_a_number():
    dated, aged = pd.to_datetime(SHEET["age"], unit="D"), SHEET["age"]
    first, second = (make_design(SAMPLES, GROUPS, c).model.contrasts for c in (dated, aged))
    assert first == pytest.approx(second)


def test_numbers_that_are_stated_to_be_categories():
    batch = pd.Series([1, 1, 2, 2, 3, 3, 1, 1], name="batch")
    assert make_design(SAMPLES, GROUPS, batch, categorical=["batch"]).model.n_free == 4
    with pytest.raises(InputError, match="Did you mean 'batch'"):
        make_design(SAMPLES, GROUPS, batch, categorical=["bacth"])


def test_rows_for_other_samples_may_share_a_name():
    ages = pd.concat([SHEET["age"][::-1], pd.Series([1, 2], ["", ""], name="age")])
    assert make_design(SAMPLES, GROUPS, ages).covariates["age"].tolist() == SHEET["age"].tolist()


def test_unnamed_groups_are_not_mistaken_for_an_arrays_first_column():
    groups, ages = ["AA", "Aa"] * 4, SHEET[["age"]].to_numpy()
    with pytest.raises(InputError, match=r"`categorical=\['groups'\]`"):
        make_design(SAMPLES, groups, ages)
    assert make_design(SAMPLES, groups, ages, categorical=["groups"]).model.n_free == 5


def test_agreeing_rows_of_a_sample_are_one_row():
    sheet = pd.concat([SHEET, SHEET[::2]])
    design = make_design(SAMPLES, sheet["group"], sheet[["age", "site"]])
    assert design.covariates["age"].tolist() == SHEET["age"].tolist()


def test_numbers_are_a_trend_if_they_are_many_or_stated():
    def terms(groups, **options):
        return make_design(SAMPLES, groups, **options).terms

    assert terms(SHEET["age"]) == [{"group": "age", "baseline": "per unit"}]
    assert terms(SHEET["age"].astype(str)) == terms(SHEET["age"])
    assert terms(SHEET["age"].iloc[[0, 0, 1, 1, 2, 2, 3, 3]].tolist(), pairs=SHEET["subject"]) == [
        {"group": "groups", "baseline": "per unit"}
    ]
    dose = pd.Series([0, 1, 5, 10] * 2, name="dose")
    assert [term["group"] for term in terms(dose)] == [1, 5, 10]
    assert terms(dose, numeric=["dose"]) == [{"group": "dose", "baseline": "per unit"}]


@pytest.mark.parametrize(
    ("name", "values", "is_asked"),
    [
        ("x", range(1, 9), True),
        ("patient", [3, 7, 12, 15, 20, 21, 30, 44], True),
        ("batch", [1, 2, 3, 1, 2, 3, 1, 2], True),
        ("stage", [1, 2, 3, 4, 1, 2, 3, 4], False),
        ("age", range(41, 49), False),
    ],
)
def test_numbers_that_may_only_name_subjects_are_asked_about(name, values, is_asked):
    arguments = pd.RangeIndex(16), [0, 1] * 8, pd.Series(np.repeat(values, 2), name=name)
    if is_asked:
        with pytest.raises(InputError, match=rf"`categorical=\['{name}'\]`.*`numeric="):
            make_design(*arguments)
    assert make_design(*arguments, numeric=[name] * is_asked).model.n_free == 13


def test_faulty_samples_are_left_out_and_named():
    with pytest.warns(DataLossWarning, match="'S1' has too few cells, and is left out"):
        design = make_design(SAMPLES, GROUPS, faults={"has too few cells": SAMPLES == "S1"})
    assert design.rows.tolist() == [0, 2, 3, 4, 5, 6, 7]
