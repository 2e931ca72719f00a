"""Each remedy of the readers and of ``cluster`` is taken from its message and followed."""

import re
import shlex
from ast import literal_eval
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import skcellmix as cm
from skcellmix.cli import main
from skcellmix.datasets import make_counts
from skcellmix.exceptions import InputError

CELLS = make_counts(60, 200, [1, 1], depth=3000, random_state=0)
TABLE = pd.DataFrame(CELLS.counts.toarray().T, CELLS.genes).rename(columns="cell{}".format)
IDS = [f"ENSG{i:011}" for i in range(200)]
SIGNATURE = cm.SignatureBuilder().fit(TABLE.T, CELLS.labels).signature_


def text(table, name="a.tsv", **options):
    table.to_csv(name, **{"sep": "\t"} | options)
    return name


def h5ad(values, name="a.h5ad", **parts):
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(values, **parts).write_h5ad(name)
    return name


def workbook():
    with pd.ExcelWriter("a.xlsx") as book:
        for sheet in ("day 1", "2020"):
            TABLE.to_excel(book, sheet_name=sheet)
    return "a.xlsx"


def titled(table):
    Path("a.tsv").write_text("# Counts\n" + table.to_csv(sep="\t", header=False))
    return "a.tsv"


def in_doubt(table, name="a.tsv"):
    table = table.round().astype(int).astype(object)
    table.iloc[0, 0] = "1,000"
    return text(table, name)


def with_ids():
    text(pd.Series(CELLS.genes, IDS), "map.tsv")
    return text(TABLE.set_axis(IDS))


def mostly_dying():
    table = TABLE.iloc[:, :3].copy()
    table.loc["MT-CO1"] = [0, 0, 10**4]
    return text(table)


def samples(**columns):
    return h5ad(TABLE.T.to_numpy(), obs=pd.DataFrame(columns, TABLE.columns))


# What makes the files, the parameter that settles the matter, and how many values are offered.
QUESTIONS = {
    "cells in rows": (lambda: text(TABLE.T), "cells_in_rows", 2),
    "genes in rows": (lambda: h5ad(TABLE), "cells_in_rows", 2),
    "no header": (lambda: titled(TABLE.astype(float)), "header", 2),
    "decimal mark": (lambda: in_doubt(TABLE), "decimal", 2),
    "encoding": (lambda: text(TABLE.add_prefix("Zürich"), encoding="cp1252"), "encoding", 3),
    "separator": (lambda: text(TABLE, sep=":"), "sep", 1),
    "sheet": (workbook, "sheet", 2),
    "logged": (lambda: h5ad(np.log1p(TABLE.T), layers={"raw": TABLE.T}), "layer", 1),
    "scaled": (lambda: h5ad(TABLE.T - 1, layers={"raw": TABLE.T}), "layer", 1),
    "too few cells": (mostly_dying, "keep_all", 1),
    "a gap among the samples": (
        lambda: samples(sample=[None] + 59 * ["a"], donor=30 * ["a", "b"]),
        "sample",
        1,
    ),
    "joined with zeros": (
        lambda: h5ad(
            TABLE.T.to_numpy() * (np.arange(200) % 4 != np.arange(60)[:, None] % 2),
            obs=pd.DataFrame({"sample": 30 * ["a", "b"]}, TABLE.columns),
        ),
        "joined",
        2,
    ),
    "two kinds of name": (
        lambda: [
            text(TABLE.set_axis(IDS)),
            h5ad(TABLE.T.to_numpy(), "b.h5ad", var=pd.DataFrame({"gene_ids": IDS}, CELLS.genes)),
        ],
        "gene_column",
        1,
    ),
    "reference with a doubt": (lambda: text(TABLE, "a.csv", sep=","), "decimal", 2),
}
# What a user would put in place of a value in capitals.
FILLED = {"encoding": "latin-1", "sep": ":", "layer": "raw", "sample": "donor"}


@pytest.mark.filterwarnings("ignore::skcellmix.exceptions.SkcellmixWarning")
@pytest.mark.parametrize("question", QUESTIONS)
def test_every_remedy_works_as_printed(question, capsys):
    make, parameter, n_readings = QUESTIONS[question]
    files, given = make(), {}
    command = ["cluster", *np.atleast_1d(files), "-o", "out.tsv"]
    if "reference" in question:
        given["reference"] = in_doubt(SIGNATURE, "sig.tsv")
        command += ["--reference", "sig.tsv"]

    with pytest.raises(InputError) as caught:
        cm.cluster_cells(files, **given)
    settings = re.findall(r"`(\w+)=(.+?)`", str(caught.value))
    assert [name for name, _ in settings] == [parameter] * n_readings
    for name, value in settings:
        stated = FILLED[name] if re.fullmatch("[A-Z]+", value) else literal_eval(value)
        assert cm.cluster_cells(files, **given, **{name: stated}).cells["cluster"].count() >= 3

    assert main(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    options = re.findall(r"`(--.+?)`", line)
    assert len(options) == n_readings
    for option in options:
        words = [FILLED[parameter] if re.fullmatch("[A-Z]+", w) else w for w in shlex.split(option)]
        assert main([*command, *words]) == 0


def test_the_map_that_a_reference_asks_for_can_be_given(capsys):
    path, reference = with_ids(), text(SIGNATURE, "sig.tsv")
    with pytest.raises(InputError, match="gene_map"):
        cm.cluster_cells(path, reference)
    for gene_map in ("map.tsv", dict(zip(IDS, CELLS.genes, strict=True))):
        study = cm.cluster_cells(path, reference, gene_map=gene_map)
        assert list(study.cells["cell_type"]) == list(CELLS.labels)
    command = ["cluster", path, "--reference", reference, "-o", "out.tsv"]
    assert main(command) == 1
    assert "--gene-map" in capsys.readouterr().err
    assert main([*command, "--gene-map", "map.tsv"]) == 0
    assert list(pd.read_csv("out.tsv", sep="\t")["cell_type"]) == list(CELLS.labels)


def test_the_options_of_the_counts_leave_the_reference_alone():
    study = cm.cluster_cells(text(TABLE, sep=":"), text(SIGNATURE, "sig.tsv"), sep=":")
    assert list(study.cells["cell_type"]) == list(CELLS.labels)


def test_a_librarys_error_is_quoted_on_one_line(monkeypatch, capsys):
    def fail(*_):
        raise OSError("first line\nsecond line")

    path = h5ad(TABLE.T)
    monkeypatch.setattr("h5py.File", fail)
    assert main(["cluster", path, "-o", "out.tsv"]) == 1
    assert "(first line second line)" in capsys.readouterr().err


def test_the_limits_and_the_lineages_can_be_stated():
    table = TABLE.copy()
    table.loc["MT-CO1"] = np.arange(60) * 5
    lineages = text(pd.Series("both", SIGNATURE.columns), "lineages.tsv")
    options = f"--min-total 2000 --max-mitochondrial 0.06 --lineages {lineages} -o out.tsv"
    reference = ["--reference", text(SIGNATURE, "sig.tsv")]
    assert main(["cluster", text(table), *reference, *options.split()]) == 0
    cells = pd.read_csv("out.tsv", sep="\t")
    sound = (cells["total"] >= 2000) & (cells["mitochondrial"] <= 0.06)
    assert 0 < sound.sum() < 60
    assert (cells["reason"].isna() == sound).all()
