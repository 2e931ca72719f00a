"""Seeded property tests of the writer and the readers."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skcellmix.io import read_cohort, read_counts, read_expression
from skcellmix.io._write import write_outputs

names = st.from_regex(r"[=+@-]?[A-DÉü样][A-D0-9 ,;\"'=éβ本.-]{0,6}[A-D]", fullmatch=True)


@st.composite
def tables(draw):
    genes, samples = (
        draw(st.lists(names, min_size=2, max_size=6)),
        draw(st.lists(names, min_size=1, max_size=4)),
    )
    row = st.lists(st.floats(-1e12, 1e12), min_size=len(samples), max_size=len(samples))
    return pd.DataFrame([draw(row) for _ in genes], pd.Index(genes, name="gene"), samples)


@given(tables(), st.sampled_from([".tsv", ".csv", ".tsv.gz"]))
def test_what_is_written_reads_back(table, suffix):
    with TemporaryDirectory() as folder:
        path = Path(folder, "table" + suffix)
        write_outputs({path: table})
        back = read_expression(path)
    assert (list(back.index), list(back)) == (list(table.index), list(table))
    assert_allclose(back, table, rtol=1e-9)


@pytest.mark.parametrize("reader", [read_expression, read_counts, read_cohort])
@given(st.one_of(st.binary(), st.text('ab1.,;\t "#?\r\n', max_size=60).map(str.encode)))
def test_any_file_is_read_or_refused_by_name(reader, content):
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        path = Path(folder, "table.csv")
        path.write_bytes(content)
        try:
            reader(path)
            message = "table.csv was read"
        except ValueError as error:
            message = str(error)
    assert "table.csv" in message


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    table = pd.DataFrame({"@a": [-1.5], "b": ["-x"]}, pd.Index(["=1+1"], name="+n"))
    write_outputs({tmp_path / "a.csv": table})
    assert (tmp_path / "a.csv").read_text(encoding="utf-8") == "'+n,'@a,b\n'=1+1,-1.5,'-x\n"
    assert table.iat[0, 1] == "-x"


def test_an_interrupted_write_changes_nothing(tmp_path):
    class Interrupting:
        def __str__(self):
            raise KeyboardInterrupt

    (tmp_path / "a.tsv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_outputs(
            {
                tmp_path / "a.tsv": pd.DataFrame([1]),
                tmp_path / "b.tsv": pd.DataFrame([Interrupting()]),
            }
        )
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.tsv": "old"}


@pytest.mark.parametrize(("name", "output"), [("a.tsv", pd.DataFrame([1])), ("a.html", "<p>")])
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode(name, output, mode, tmp_path):
    (tmp_path / name).touch()
    (tmp_path / name).chmod(mode)
    write_outputs({tmp_path / name: output})
    assert (tmp_path / name).stat().st_mode & 0o777 == mode
    assert (tmp_path / name).stat().st_size


@pytest.mark.parametrize("step", [(pd.DataFrame, "to_csv"), (Path, "replace")])
def test_a_failed_write_names_the_file(step, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(*step, fail)
    with pytest.raises(OSError, match=r"a\.tsv could not be written \(No space left"):
        write_outputs({tmp_path / "a.tsv": pd.DataFrame([1])})
    assert not list(tmp_path.iterdir())
