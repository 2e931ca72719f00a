import numpy as np
import pytest

from skcellmix.exceptions import DataLossWarning
from skcellmix.io import read_cohort
from tests.data import CASES, public


@pytest.fixture
def read(tmp_path):
    def read(columns, header=True, **options):
        rows = [list(columns)] * header + list(zip(*columns.values(), strict=True))
        (tmp_path / "cohort.csv").write_text(
            "".join(",".join(map(str, row)) + "\n" for row in rows)
        )
        return read_cohort(tmp_path / "cohort.csv", **options)

    return read


def test_missing_stays_missing_and_none_is_a_category(read):
    cohort = read(
        {
            "dose": ["?", "NA", "", "-", 2],
            "grade": ["None", "n/a", "-", "Mild", "NONE"],
            "y": [1, 2, 1, 2, 1],
        }
    )
    assert cohort["dose"].isna().sum() == 4
    assert cohort["grade"].value_counts().to_dict() == {"None": 2, "-": 1, "Mild": 1}
    assert cohort["y"].dtype == np.int64


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Patient ID", [f"00{i // 2}" for i in range(30)]),
        ("row", range(1, 31)),
        ("Kennung", [f"P{7 * i}" for i in range(30)]),
    ],
)
def test_an_id_column_becomes_the_index(read, name, values):
    columns = {name: values, "age": [40 + i * i % 17 for i in range(30)], "site id": [1, 2, 3] * 10}
    with pytest.warns(UserWarning, match=f"'{name}' identifies patients"):
        cohort = read(columns)
    assert list(cohort) == ["age", "site id"]
    assert list(cohort.index) == list(map(str, values))
    assert read(columns, id_column=name.lower()).index.name == name
    assert name in read(columns, id_column=None)


def test_a_word_among_measurements_is_named(read):
    columns = {"AFP": [1.5, 2, 3, "<5", 9, 12, 70], "y": [0, 1] * 3 + [0]}
    with pytest.raises(ValueError, match=r"line 5: column 'AFP'.*'<5'"):
        read(columns)
    assert read(columns, categorical=["afp"])["AFP"].dtype == "category"
    assert list(read(columns, drop=["AFP"])) == ["y"]


def test_a_file_without_a_header_takes_names(read):
    columns = {"a": [2, 1], "b": [2, 5], "c": [0.5, "?"]}
    with pytest.raises(ValueError, match="Add a header row"):
        read(columns, header=False)
    assert read(columns, header=False, names=["a", "b", "c"])["b"].tolist() == [2, 5]


def test_hcc_is_read_unedited():
    cohort = read_cohort(public("data/hcc/text.csv"))
    assert cohort.shape == (165, 50)
    assert "None" in cohort["Ascites"].cat.categories
    assert cohort["Albumin"].dtype == float


def test_ids_that_begin_with_a_hash_are_not_comments(read):
    cohort = read({"#": ["#1", "#2", "#3"], "age": [50, 60, 70]}, id_column="#")
    assert cohort["age"].to_dict() == {"#1": 50, "#2": 60, "#3": 70}


@pytest.mark.parametrize("first", ["Total", "sum", "#A12", "# 12"])
@pytest.mark.parametrize("row", [0, 2, 5])
def test_a_patient_is_kept_whatever_the_first_cell(read, first, row):
    surgery = ["Partial", "Distal"] * 3
    surgery[row] = first
    cohort = read({"surgery": surgery, "sex": list("FMFFMM"), "age": [50, 61, 72, 44, 58, 66]})
    assert list(cohort["surgery"]) == surgery


def test_a_last_row_that_adds_up_is_totals(read):
    with pytest.warns(DataLossWarning, match="line 6 holds totals"):
        assert len(read({"arm": [*"ABAB", "Total"], "dose": [5, 6, 7, 8, 26]})) == 4


def test_a_first_patient_without_numbers_is_no_row_of_units(read):
    assert len(read({"note": ["", "a", "b"], "sex": list("FMF"), "age": ["NA", 61, 72]})) == 3


@pytest.mark.parametrize("gap", ["[Pending]", "[Not Evaluated]", "#NULL!", "#REF!", "Unknown"])
def test_words_for_a_gap_leave_a_measurement_numeric(read, gap):
    cohort = read({"albumin": [gap] * 9 + [38.5, 41], "y": [0, 1] * 5 + [0]})
    assert cohort["albumin"].dropna().tolist() == [38.5, 41]


def test_tcgas_gaps():
    albumin = read_cohort(CASES / "tcga_not_available.tsv", id_column="PATIENT_ID")["ALBUMIN"]
    assert albumin.dtype == float
    assert 0 < albumin.count() < 40


def test_many_numbers_among_more_words_are_not_retyped(read):
    with pytest.raises(ValueError, match="'AFP' holds numbers, but also 'see notes'"):
        read({"AFP": ["see notes"] * 20 + [1.5, 2, 3, 9, 12, 70], "y": [0, 1] * 13})
