import json

import pytest

from skcellmix.io import read_expression
from tests.data import CASES

EXPECTED = {"s1": {"CD19": 1.0, "nan": 3.0}, "s2": {"CD19": 2.0, "nan": 4.5}}
GCT = "#1.2\n2\t2\nName\tDescription\ts1\ts2\nCD19\tna\t1\t2\nnan\t7\t3\t4.5\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "table.txt").write_text(text)
        return read_expression(tmp_path / "table.txt")

    return read


@pytest.mark.parametrize(
    "text",
    [
        '"s1"\t"s2"\n"CD19"\t1\t2\n"nan"\t3\t4.5\n',
        '"s1" "s2"\n"CD19" 1 2\n"nan" 3 4.5\n',
        ",s1,s2\nCD19,1,2\nnan,3,4.5\n",
        "#gene\ts1\ts2\nCD19\t1\t2\nnan\t3\t4.5\n",
        "gene\tDescription\ts1\ts2\nCD19\tB, cell\t1\t2\nnan\t\t3\t4.5\n",
        "Geneid\tChr\tLength\ts1\ts2\nCD19\t16\t900\t1\t2\nnan\tX\t20\t3\t4.5\n",
        '"","gene","s1","s2"\n"1","CD19",1,2\n"2","nan",3,4.5\n',
        "s1,s2,gene\n1,2,CD19\n3,4.5,nan\n",
        GCT,
    ],
)
def test_the_fields_formats(read, text):
    assert read(text).to_dict() == EXPECTED


def test_a_table_of_lengths_alone(read):
    assert read("gene,length\nA,900\nB,20\n").to_dict() == {"length": {"A": 900, "B": 20}}


def test_rs_header_above_one_sample(read):
    assert read('"s1"\n"A"\t1\n"B"\t2\n').to_dict() == {"s1": {"A": 1, "B": 2}}


def test_numbers_as_names_and_repeats_are_kept(read):
    table = read("gene,101,102\n007,1,2\n007,3,4\n")
    assert (list(table), list(table.index)) == (["101", "102"], ["007", "007"])


def test_a_column_of_words_is_reported(read):
    with pytest.warns(UserWarning, match="'biotype' holds text"):
        assert list(read("gene,biotype,s\nA,coding,1\nB,other,2\n")) == ["s"]


@pytest.mark.parametrize("cell", ["", "-inf", "NA", "high", "1,5"])
def test_a_bad_value_is_named(read, cell):
    with pytest.raises(ValueError, match="line 3: gene 'B' in column 's2'"):
        read(f"gene\ts1\ts2\nA\t1.5\t2\nB\t3\t{cell}\n")


def test_a_gct_that_lacks_genes_is_refused(read):
    with pytest.raises(ValueError, match="announces 5 genes and holds 2"):
        read(GCT.replace("2\t2\nName", "5\t2\nName"))


def test_semicolons_that_join_names_do_not_separate_columns(tmp_path):
    (tmp_path / "a.csv").write_text("gene,a;b\nP1;P2,1.5\nP3;P4,2\n")
    assert read_expression(tmp_path / "a.csv").to_dict() == {"a;b": {"P1;P2": 1.5, "P3;P4": 2}}


def test_parts_of_a_table_share_what_the_file_says_of_its_genes():
    table = read_expression(CASES / "featurecounts.txt")
    assert table.iloc[:5].attrs["gene_lengths"] is table.attrs["gene_lengths"]
    assert len(json.loads(json.dumps(table.attrs))["gene_lengths"]) == len(table)
