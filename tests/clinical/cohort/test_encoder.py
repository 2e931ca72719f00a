import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from skcellmix import BayesSVC, CohortEncoder
from skcellmix.exceptions import DataLossWarning, RemarkWarning
from skcellmix.io import read_cohort
from tests.data import CASES, public


def test_learns_from_the_training_rows_only():
    grades = pd.CategoricalDtype(["None", "mild", "severe", "unseen"])
    train = pd.DataFrame(
        {
            "age": [1, 2, 9, None],
            "grade": pd.Series(["None", "None", "mild", "severe"], dtype=grades),
            "empty": np.nan,
        }
    )
    test = pd.DataFrame({"age": [None, 10], "grade": ["unseen", "None"], "empty": [None, 3]})
    encoder = CohortEncoder().set_output(transform="pandas").fit(train)
    with pytest.warns(DataLossWarning, match="'grade' has 'unseen'|Patient 0 lacks most"):
        encoded = encoder.transform(test)
    assert encoded.to_dict("list") == {
        "age": [2, 10],
        "grade=None": [0.5, 1],
        "grade=mild": [0.25, 0],
        "grade=severe": [0.25, 0],
        "empty": [0, 3],
    }
    assert list(encoder.sources_) == [0, 1, 1, 1, 2]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["<5", *map(str, range(0, 60, 3)), "6"], "numbers, but also '<5'"),
        ([f"note {i % 150}" for i in range(600)], "free text"),
        ([f"note {i}" for i in range(200)], "no feature is left"),
        (pd.date_range("2020-01-01", periods=5), "dates"),
        (["31/01/2020", "2020-02-01 00:00:00"], "dates"),
        ([1, np.inf], "infinite"),
    ],
)
def test_a_column_that_cannot_be_a_feature_is_named(values, message):
    with pytest.raises(ValueError, match=f"'x'.*{message}"):
        CohortEncoder().fit(pd.DataFrame({"x": values}))


def test_new_patients_may_spell_a_category_otherwise():
    train = pd.DataFrame({"smoker": ["Yes", "No", "No"], "stage": pd.Categorical([1, 2, 3])})
    encoder = CohortEncoder().fit(train)
    for smoker, stage in [
        (["yes", " NO ", "no."], [1.0, 2.0, 3.0]),
        (train["smoker"], list("123")),
    ]:
        new = pd.DataFrame({"smoker": smoker, "stage": stage})
        assert_array_equal(encoder.transform(new), encoder.transform(train))


def test_gaps_numbers_and_case_are_read_as_the_reader_does():
    messy = {"dose": ["1,5", "?", "2", "n.a."], "sex": ["F", "f", "[Not Available]", "M"]}
    clean = {"dose": [1.5, None, 2, None], "sex": ["F", "F", None, "M"]}
    encoded, expected = (CohortEncoder().fit_transform(pd.DataFrame(t)) for t in (messy, clean))
    assert_array_equal(encoded, expected)
    path = CASES / "tcga_not_available.tsv"
    with pytest.warns(UserWarning, match="identifies patients"):
        ours, theirs = map(CohortEncoder().fit_transform, [read_cohort(path), pd.read_table(path)])
    assert_allclose(ours, theirs)


def test_text_among_new_numbers():
    train = pd.DataFrame({"afp": [3.5, 80, 400], "grade": [1, 2, 3], "ill": [True, False, True]})
    encoder = CohortEncoder().fit(train)
    new = pd.DataFrame({"afp": ["80", "-"], "grade": ["3a", "1"], "ill": ["FALSE", None]})
    with pytest.warns(DataLossWarning, match="'grade' has '3a'|Patient 1 lacks most"):
        assert encoder.transform(new).tolist() == [[80, 2, 0], [80, 1, 1]]
    with pytest.raises(ValueError, match=r"'afp' held numbers.*'<5'"):
        encoder.transform(train.assign(afp="<5"))


@pytest.mark.parametrize("blank", [np.nan, None, "", pd.NA, "?"])
def test_one_patient_with_a_blank_category_is_encoded_as_in_a_batch(blank):
    train = pd.DataFrame({"sex": ["F", "M", "M", None], "age": [50, 60, 70, 55]})
    encoder = CohortEncoder().fit(train)
    alone = pd.DataFrame({"sex": [blank], "age": [55]})
    assert_array_equal(encoder.transform(alone), encoder.transform(train)[3:])


@pytest.mark.filterwarnings("ignore::skcellmix.exceptions.RemarkWarning")
def test_each_patient_of_hcc_alone_is_scored_as_in_a_batch():
    X = pd.read_csv(public("data/hcc/text.csv"), na_values="?", keep_default_na=False)
    y = X.pop("Class")
    model = make_pipeline(CohortEncoder(), BayesSVC(n_iter=1)).fit(X, y)
    alone = [model.predict_proba(pd.DataFrame([X.iloc[row].to_dict()]))[0] for row in range(4)]
    assert_allclose(alone, model.predict_proba(X[:4]))


@pytest.mark.parametrize(
    ("column", "factor", "n_new"),
    [("albumin", 10, 1), ("albumin", 10, 50), ("albumin", 0.1, 1), ("bilirubin", 17.1, 50)],
)
def test_other_units_are_named(column, factor, n_new):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"albumin": rng.normal(3.5, 0.6, 250), "bilirubin": rng.lognormal(0, 1.2, 250)}
    )
    X.loc[0, "bilirubin"] = 400
    encoder, new = CohortEncoder().fit(X[:200]), X[200 : 200 + n_new].copy()
    encoder.transform(new)
    new[column] *= factor
    with pytest.warns(RemarkWarning, match=f"^Column '{column}' lies far outside"):
        encoder.transform(new)


def test_ids_and_dates_are_left_out():
    with pytest.warns(DataLossWarning) as caught:
        encoder = CohortEncoder().fit(
            pd.read_csv(CASES / "sas_dates.csv").drop(columns="OS_STATUS")
        )
    assert list(encoder.get_feature_names_out()) == ["SEX=Male", "AGE", "ALBUMIN"]
    assert [str(w.message).split("'")[1] for w in caught] == ["death_date", "PATIENT_ID"]
