import numpy as np
import pandas as pd
import pytest

from skcellmix.deconvolution.comparison._design import make_design
from skcellmix.exceptions import DataLossWarning, InputError

SAMPLES = [f"S{i}" for i in range(8)]
FRACTIONS = pd.DataFrame(0.5, SAMPLES, ["B", "T"])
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
    design = make_design(FRACTIONS, groups)
    assert design.groups.tolist() == GROUPS.tolist()
    assert design.indicators.ravel().tolist() == [1, 0] * 4


def test_numbers_name_the_samples_that_a_file_names_as_text():
    groups = GROUPS.set_axis(range(101, 109))
    design = make_design(FRACTIONS.set_axis(groups.index.astype(str)), groups[::-1])
    assert design.groups.tolist() == GROUPS.tolist()


def test_the_baseline_is_stated_or_first():
    def baseline(groups, **options):
        return make_design(FRACTIONS, groups, **options).groups.cat.categories[0]

    assert baseline(GROUPS) == "healthy"
    assert baseline(GROUPS, baseline="Ill") == "ill"
    assert baseline(GROUPS.astype(pd.CategoricalDtype(["none", "ill", "healthy"]))) == "ill"
    assert baseline([10, 2] * 4) == 2
    assert baseline([10, 2] * 4, baseline="10") == 10


def test_what_is_left_out_is_named():
    with pytest.warns(DataLossWarning, match="'S9' has a group but is not in the mixtures"):
        make_design(FRACTIONS, pd.concat([GROUPS, pd.Series({"S9": "ill"})]))
    with pytest.warns(DataLossWarning, match="'S2' has no group"):
        design = make_design(FRACTIONS, GROUPS.mask(GROUPS.index == "S2", ""), SHEET["age"])
    assert design.rows.tolist() == [0, 1, 3, 4, 5, 6, 7]
    with pytest.warns(DataLossWarning, match="'S6', 'S7' has no partner"):
        make_design(FRACTIONS, GROUPS, pairs=[*"aabbccde"])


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
    assert make_design(FRACTIONS, GROUPS, covariates).adjusted.shape == (8, n_terms)


def test_what_a_pair_shares_costs_nothing():
    assert make_design(FRACTIONS, GROUPS, SHEET["site"], SHEET["subject"]).adjusted.shape[1] == 4


ILL = (GROUPS == "ill").astype(int)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": ["a"] * 7 + ["b"]}, "Group 'b' has one sample"),
        ({"groups": SHEET["age"]}, "has one sample"),
        ({"groups": ["a"] * 8}, "Two groups are needed; got 'a'"),
        ({"groups": ["ill", "Ill", "well", "well"] * 2}, "differ only in letter case"),
        ({"groups": "group"}, "for each sample"),
        ({"groups": SHEET[["group", "site"]]}, "one column"),
        ({"groups": GROUPS.tolist()[1:]}, "each of the 8 rows; got 7"),
        ({"groups": GROUPS.rename(str.lower)}, "for sample 'S0'.*there are for 's0'"),
        ({"groups": GROUPS[1:]}, "no groups for sample 'S0'"),
        ({"groups": GROUPS.set_axis(range(1, 9))}, "no groups for sample 'S0'"),
        ({"groups": pd.concat([GROUPS, GROUPS[:1]])}, "Two samples are named 'S0'"),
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
        ({"pairs": [*"abababab"]}, "do not link the groups"),
        ({"pairs": SAMPLES}, "do not link the groups"),
    ],
)
def test_a_design_that_cannot_be_tested_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        make_design(FRACTIONS, **{"groups": GROUPS} | arguments)


def test_categorical_groups_are_taken_as_spelt():
    groups = pd.Categorical(["AA", "Aa", "aa", "aa"] * 2)
    assert make_design(FRACTIONS, groups).indicators.shape == (8, 2)


def test_numbered_samples_in_another_order_than_an_unnamed_list_are_asked_about():
    with pytest.raises(InputError, match="different orders"):
        make_design(FRACTIONS.set_axis([3, 1, 2, 0, 7, 6, 5, 4]), GROUPS.reset_index(drop=True))


def test_a_date_is_adjusted_for_as_a_number():
    dated, aged = pd.to_datetime(SHEET["age"], unit="D"), SHEET["age"]
    first, second = (make_design(FRACTIONS, GROUPS, c).adjusted for c in (dated, aged))
    assert first @ first.T == pytest.approx(second @ second.T)


def test_numbers_that_are_stated_to_be_categories():
    batch = pd.Series([1, 1, 2, 2, 3, 3, 1, 1], name="batch")
    assert make_design(FRACTIONS, GROUPS, batch, categorical=["batch"]).adjusted.shape == (8, 3)
    with pytest.raises(InputError, match="Did you mean 'batch'"):
        make_design(FRACTIONS, GROUPS, batch, categorical=["bacth"])


def test_rows_for_other_samples_may_share_a_name():
    ages = pd.concat([SHEET["age"][::-1], pd.Series([1, 2], ["", ""], name="age")])
    assert make_design(FRACTIONS, GROUPS, ages).covariates["age"].tolist() == SHEET["age"].tolist()


def test_unnamed_groups_are_not_mistaken_for_an_arrays_first_column():
    groups, ages = ["AA", "Aa"] * 4, SHEET[["age"]].to_numpy()
    with pytest.raises(InputError, match=r"`categorical=\['groups'\]`"):
        make_design(FRACTIONS, groups, ages)
    assert make_design(FRACTIONS, groups, ages, categorical=["groups"]).adjusted.shape == (8, 2)
