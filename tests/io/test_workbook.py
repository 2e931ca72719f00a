import openpyxl
import pandas as pd
import pytest
import xlsxwriter

from skcellmix.exceptions import InputError
from skcellmix.io import _text, read_cohort, read_expression
from tests.data import CASES


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in [["gene", "a", "b"], ["X", 1, 2], ["Y", 3, 4], ["Z", 5, 6]]:
        book.active.append(row)
    return book


def read(book, tmp_path, **options):
    book.save(tmp_path / "a.xlsx")
    return read_expression(tmp_path / "a.xlsx", **options)


def test_a_formula_without_its_result_is_refused(book, tmp_path):
    with pytest.raises(InputError, match=r"cell D2 holds a formula.*Excel"):
        read_cohort(CASES / "formula_uncached.xlsx")
    book.active["C4"] = "=B4*2"
    with pytest.raises(InputError, match="cell C4 holds a formula"):
        read(book, tmp_path)


def test_a_merged_value_is_on_each_of_its_rows(book, tmp_path):
    cohort = read_cohort(CASES / "merged_body.xlsx", id_column="id")
    assert list(cohort["arm"].value_counts()) == [20, 20]
    book.active.merge_cells("B3:B4")
    assert list(read(book, tmp_path)["a"]) == [1, 3, 3]


def test_a_hidden_sheet_is_read_only_by_name(book, tmp_path):
    assert read_cohort(CASES / "hidden_sheet.xlsx", id_column="id").shape == (40, 3)
    hidden = book.create_sheet("old", 0)
    for row in [["gene", "c"], ["X", 9]]:
        hidden.append(row)
    hidden.sheet_state, book.active = "hidden", 1
    assert list(read(book, tmp_path)) == ["a", "b"]
    assert list(read(book, tmp_path, sheet="old")) == ["c"]


def test_error_cells_are_missing():
    age = read_cohort(CASES / "spss_null.xlsx", id_column="id")["age"]
    assert age.dtype == float
    assert 0 < age.count() < 40


def test_whole_numbers_as_ids_and_names_keep_their_spelling(tmp_path):
    pd.DataFrame({"id": [7, 8], 2020: [1.5, 2]}).to_excel(tmp_path / "a.xlsx", index=False)
    cohort = read_cohort(tmp_path / "a.xlsx", id_column="id")
    assert cohort.to_dict() == {"2020": {"7": 1.5, "8": 2}}


def test_too_many_cells_are_refused(book, tmp_path, monkeypatch):
    monkeypatch.setattr(_text, "MAX_CELLS", 11)
    with pytest.raises(InputError, match="more than 11 cells"):
        read(book, tmp_path)


@pytest.mark.parametrize("cell", ["B2", "F9"])
def test_a_formula_on_another_sheet_does_not_matter(cell, book, tmp_path):
    book.active["B2"] = None
    book.active["C2"] = 2
    book.create_sheet("notes", 0)[cell] = "=1+1"
    book.save(tmp_path / "a.xlsx")
    assert read_cohort(tmp_path / "a.xlsx", sheet="Sheet", id_column="gene")["a"].count() == 2


@pytest.mark.parametrize("formula", ["=B2*2", "{=SUM(B2:B3)}"])
def test_a_zero_that_stands_for_a_result_is_refused(formula, tmp_path):
    def write(*result):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet()
            for row, cells in enumerate([["gene", "a", "b"], ["X", 1], ["Y", 3, 0]]):
                sheet.write_row(row, 0, cells)
            sheet.write_formula("C2", formula, None, *result)
        return tmp_path / "a.xlsx"

    with pytest.raises(InputError, match="cell C2 holds a formula"):
        read_expression(write())
    assert list(read_expression(write(2))["b"]) == [2, 0]
