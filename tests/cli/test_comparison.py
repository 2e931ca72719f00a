from pathlib import Path

import pandas as pd
import pytest

from skcellmix import compare_groups
from skcellmix.cli import main
from tests.deconvolution.comparison import studies

from . import run

COMMAND = "compare sig.tsv mix.tsv samples.tsv --group diagnosis -o out.tsv"


@pytest.fixture(autouse=True)
def sheet(files):
    builder, means = studies.simulated_types()
    study = studies.simulate(means, studies.plant(means, 3)[0], n=6, shift=[3, 1, 1, 1])
    builder.signature_.to_csv("sig.tsv", sep="\t")
    builder.profiles_.to_csv("profiles.tsv", sep="\t")
    study.mixtures.to_csv("mix.tsv", sep="\t")
    sheet = study.groups.to_frame("diagnosis").assign(
        age=[30.5 + i**2 % 40 for i in range(12)], batch=[1, 2, 3] * 4, subject=[*"abcdef"] * 2
    )
    sheet.rename_axis("sample").to_csv("samples.tsv", sep="\t")
    return sheet


def same(written, table):
    numbers = table.select_dtypes("number")
    pd.testing.assert_frame_equal(written[numbers.columns], numbers, check_index_type=False)


def test_the_command_writes_what_python_finds(sheet, capsys):
    extras = "--profiles profiles.tsv --report report.html --fractions shares.tsv"
    table = run(f"{COMMAND} --adjust age batch --categorical batch --baseline ill {extras}")
    covariates = sheet[["age", "batch"]].astype({"batch": "category"})
    found = compare_groups(
        "sig.tsv",
        "mix.tsv",
        sheet["diagnosis"],
        covariates,
        profiles="profiles.tsv",
        baseline="ill",
    )
    same(table, found.differences)
    same(pd.read_csv("out_genes.tsv", sep="\t", index_col=0), found.genes)
    assert table.loc["B", "effect"] < -1
    assert len(pd.read_csv("shares.tsv", sep="\t")) == 12
    assert "age (linear) and batch (3 categories)" in Path("report.html").read_text("utf-8")
    assert "shares of cells" in capsys.readouterr().out


def test_sheets_as_people_save_them(sheet):
    expected = run(f"{COMMAND} --adjust age --pairs subject")
    assert not Path("out_genes.tsv").exists()
    other = sheet.assign(library=sheet.index, note="")[::-1].rename(columns=str.title).astype(str)
    other.loc["spare"] = ["ill", "old", "1", "g", "S99", "failed"]
    other["Age"] = other["Age"].str.replace(".", ",")
    other.to_csv("samples.tsv", sep=";", index=False)
    same(run(f"{COMMAND} --adjust age --pairs subject"), expected)


def test_groups_that_are_numbers_sort_as_numbers(sheet):
    sheet.assign(diagnosis=[7] * 6 + [14] * 6).to_csv("samples.tsv", sep="\t")
    assert set(run(COMMAND)["baseline"]) == {7}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, "--adjust agee", "Did you mean 'age'? (Option: --adjust)"),
        ({}, "--adjust age,diagnosis", "Covariate 'diagnosis' tells the samples' groups"),
        ({}, "--genes genes.tsv", "`--profiles FILE`"),
        ({}, "--fractions samples.tsv", "is one of the inputs"),
        ({}, "--sample subject", "no groups for sample 'S0'"),
        ({"diagnosis": ["a"] * 11 + ["b"]}, "", "Group 'b' has one sample"),
        ({"batch": ["1", "2", "2b"] * 4}, "--adjust batch", "`--categorical batch`"),
        ({"old": [f"S{11 - i}" for i in range(12)]}, "", "`--sample old`"),
    ],
)
def test_a_fault_gets_one_line_and_no_file(sheet, capsys, change, options, message):
    sheet.assign(**change).to_csv("samples.tsv", sep="\t")
    assert main(f"{COMMAND} {options}".split()) == 1
    assert message in capsys.readouterr().err
    assert not Path("out.tsv").exists()


def test_a_trend_and_an_interaction_as_in_python(sheet):
    written = sheet.assign(age=sheet["age"].astype(str).str.replace(".", ","))
    pd.concat([written, written]).rename_axis("sample").to_csv("samples.tsv", sep=";")
    table = run(COMMAND.replace("diagnosis", "age") + " --interaction diagnosis")
    found = compare_groups("sig.tsv", "mix.tsv", sheet["age"], interaction=sheet["diagnosis"])
    same(table, found.differences)
