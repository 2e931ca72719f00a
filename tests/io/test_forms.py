"""Every reader gives the clean file's result for a file as people save it."""

import gzip
import re
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skcellmix.io import _expression, read_cohort, read_counts, read_expression

EXPRESSION = "gene,Müller,样本 2\nCD19,1.5,200\nNA,0,3.25\nHLA-DQA1,1234.5,0.001\n"
ONE_SAMPLE = "gene,only\nCD19,1.5\nCD3E,0\nHLA-DQA1,12.25\n"
COHORT = "Größe,ascites,年龄,died\n1.75,None,61,yes\n?,Mild,47,no\n1.6,None,,no\n"


def counts_frame(path):
    counts = read_counts(path)
    return pd.DataFrame(counts.X.toarray(), counts.obs_names, counts.var_names)


READERS = {
    "expression": (read_expression, EXPRESSION),
    "one sample": (read_expression, ONE_SAMPLE),
    "counts": (counts_frame, EXPRESSION),
    "cohort": (read_cohort, COHORT),
}


def each_cell(text, change):
    return "".join(",".join(map(change, line.split(","))) + "\n" for line in text.splitlines())


FORMS = {
    "tabs": lambda t: t.replace(",", "\t"),
    "semicolons": lambda t: t.replace(",", ";"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": lambda t: t.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": lambda t: each_cell(t, lambda c: f'"{c.replace(".", ",")}"'),
    "spaces and quotes": lambda t: each_cell(t, '"{}"'.format).replace(",", " "),
    "thousands": lambda t: t.replace("1234.5", '"1,234.5"'),
    "padding": lambda t: each_cell(t, " {} ".format),
    "byte-order mark": lambda t: t.encode("utf-8-sig"),
    "utf-16": lambda t: t.encode("utf-16"),
    "accents apart from their letters": lambda t: unicodedata.normalize("NFD", t),
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "comments": lambda t: "# exported, by us, today, again\n# v2\n" + t + "# end\n",
    "title": lambda t: "Results of the study\n\n" + t,
    "padded title": lambda t: "Results,,,\n,,,\n" + t,
    "excel's hint": lambda t: "sep=;\n" + t.replace(",", ";"),
    "empty rows": lambda t: "\n" + t.replace("\n", "\n\n,,\n"),
    "trailing separators": lambda t: t.replace("\n", ",,\n"),
    "trailing separators in the body": lambda t: re.sub(r"(?<=\n)(.+)", r"\1,", t),
    "empty first column": lambda t: re.sub(r"(?m)^(?=.)", ",", t),
}


def read(reader, path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return reader(path)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", READERS)
def test_form_gives_the_clean_result(kind, form, tmp_path):
    reader, text = READERS[kind]
    clean = read(reader, tmp_path / "clean.csv", text)
    assert_frame_equal(read(reader, tmp_path / "form.csv", FORMS[form](text)), clean)


@pytest.mark.parametrize("kind", READERS)
def test_gzip_and_workbook(kind, tmp_path):
    reader, text = READERS[kind]
    clean = read(reader, tmp_path / "clean.csv", text)
    assert_frame_equal(read(reader, tmp_path / "a.csv.gz", gzip.compress(text.encode())), clean)
    book = openpyxl.Workbook()
    for line in ["A title", "", *text.splitlines()]:
        cells = line.split(",")
        book.active.append([float(c) if re.fullmatch(r"[\d.]+", c) else c for c in cells])
    book.create_sheet("empty")
    book.save(tmp_path / "a.xlsx")
    assert_frame_equal(reader(tmp_path / "a.xlsx"), clean)


@pytest.mark.parametrize("kind", ["expression", "counts", "cohort"])
@pytest.mark.parametrize("aside", ["units", "totals"])
def test_a_row_of_units_or_totals_is_reported_and_left_out(kind, aside, tmp_path):
    reader, text = READERS[kind]
    header, *body = text.splitlines(keepends=True)
    units, totals = ",mg" * header.count(",") + "\n", "Total" + ",9" * header.count(",")
    lines = [header, units, *body] if aside == "units" else [header, *body, totals]
    with pytest.warns(UserWarning, match=f"holds {aside}") as caught:
        table = read(reader, tmp_path / "form.csv", "".join(lines))
    assert len(caught) == 1
    assert_frame_equal(table, read(reader, tmp_path / "clean.csv", text))


def test_the_clean_result_is_right(tmp_path):
    table = read(read_expression, tmp_path / "a.csv", EXPRESSION)
    assert table.to_dict() == {
        "Müller": {"CD19": 1.5, "NA": 0, "HLA-DQA1": 1234.5},
        "样本 2": {"CD19": 200, "NA": 3.25, "HLA-DQA1": 0.001},
    }
    cohort = read(read_cohort, tmp_path / "b.csv", COHORT)
    np.testing.assert_array_equal(
        cohort[["Größe", "年龄"]], [[1.75, 61], [np.nan, 47], [1.6, np.nan]]
    )
    assert list(cohort["ascites"]) == ["None", "Mild", "None"]


@pytest.mark.parametrize(("name", "encoding"), [("Müller", "cp1252"), ("样本", "gb18030")])
def test_a_code_page_is_stated_and_never_guessed(name, encoding, tmp_path):
    with pytest.raises(ValueError, match=f"`encoding='{encoding}"):
        read(read_expression, tmp_path / "a.csv", f"gene,{name}\nA,1\n".encode(encoding))
    assert list(read_expression(tmp_path / "a.csv", encoding=encoding)) == [name]


def test_an_ambiguous_number_is_not_guessed(tmp_path):
    with pytest.raises(ValueError, match="line 2: '1,234' could hold a decimal mark"):
        read(read_expression, tmp_path / "a.tsv", "gene\ts\nA\t1,234\nB\t7\n")
    assert read_expression(tmp_path / "a.tsv", decimal=".").iat[0, 0] == 1234
    assert read_expression(tmp_path / "a.tsv", decimal=",").iat[0, 0] == 1.234


def test_a_point_among_whole_numbers_may_separate_thousands(tmp_path):
    with pytest.raises(ValueError, match=r"line 3: '1\.187' could hold"):
        read(read_expression, tmp_path / "a.tsv", "gene\ts\nA\t68\nB\t1.187\nC\t904\n")
    logs = read(read_expression, tmp_path / "a.tsv", "gene\ts\nA\t0\nB\t1.187\nC\t12.904\n")
    assert list(logs["s"]) == [0, 1.187, 12.904]


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        for value, name in enumerate(["first", "second"]):
            pd.DataFrame({"s": [value]}, ["A"]).to_excel(writer, sheet_name=name)
    with pytest.raises(ValueError, match="`sheet='first'` or `sheet='second'`"):
        read_expression(tmp_path / "a.xlsx")
    assert read_expression(tmp_path / "a.xlsx", sheet="second").iat[0, 0] == 1


@pytest.mark.parametrize("reader", [read_expression, read_counts, read_cohort])
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\n\n", "holds no table"),
        ("a.csv", "gene,a,b\n", "no rows under its header"),
        ("a.csv", "gene,a,b\nA,1,2\nB,1,2\nC,1", "line 4.*cut short"),
        ("a.csv", "gene,a,b\nA,1,2\nB,1,2,3\nC,1,2\nD,1,2\n", "line 3.*stray separator"),
        ("a.csv", "A,1.5,2\nB,1,2\n", "Add a header row"),
        ("a.csv", b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x00\x00\x00", "is not text"),
        ("a.csv.gz", gzip.compress(EXPRESSION.encode(), mtime=0)[:-12], "cut short"),
        ("a.xlsx", EXPRESSION, "not a workbook"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(reader, name, content, message, tmp_path):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(reader, tmp_path / name, content)


def test_text_past_the_limit_is_refused_while_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(_expression, "MAX_BYTES", 2**20)
    with pytest.raises(ValueError, match="more than 1 MiB"):
        read(read_expression, tmp_path / "a.csv.gz", gzip.compress(b"gene,s\n" + b"A,1\n" * 2**19))
