import io
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skcellmix import SignatureBuilder, deconvolve
from skcellmix.cli import main
from skcellmix.datasets import make_cohort
from tests.data import public, public_table


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, bulk):
    monkeypatch.chdir(tmp_path)
    bulk.signature.to_csv("sig.tsv", sep="\t")
    bulk.mixtures.to_csv("mix.tsv", sep="\t")


def run(command):
    assert main(command.split() if isinstance(command, str) else list(map(str, command))) == 0
    return pd.read_csv("out.tsv", sep="\t", index_col=0)


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "skcellmix", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "deconvolve" in result.stdout
    assert "argparse" in imported
    assert imported.isdisjoint({"numpy", "scipy", "pandas", "sklearn", "igraph", "joblib"})


def test_deconvolve_writes_the_table_and_prints_the_diagnosis(bulk, capsys):
    table = run("deconvolve sig.tsv mix.tsv -o out.tsv --permutations 9 --absolute sig.score")
    expected = deconvolve(
        bulk.signature, bulk.mixtures, n_permutations=9, absolute="sig.score", random_state=0
    )
    assert_frame_equal(table, expected, atol=1e-8)
    printed = capsys.readouterr().out
    for finding in [
        "Scale: linear",
        "symbols, 200 shared",
        "100%  type 3",
        "Unexplained samples: none",
    ]:
        assert finding in printed


def test_names_that_the_terminal_cannot_show_do_not_fail_the_run(bulk, monkeypatch):
    bulk.signature.rename(columns={"type 0": "单核"}).to_csv("sig.tsv", sep="\t")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert "单核" in run("deconvolve sig.tsv mix.tsv -o out.tsv")


def test_deconvolve_takes_a_gene_map_and_shows_warnings_on_one_line(bulk, capsys):
    np.log2(bulk.mixtures + 1).rename("p{}".format).to_csv("probes.csv")
    pd.Series(bulk.mixtures.index, "p" + bulk.mixtures.index).to_csv("map.csv")
    table = run("deconvolve sig.tsv probes.csv -o out.tsv --gene-map map.csv")
    assert_frame_equal(table, deconvolve("sig.tsv", "mix.tsv"), atol=1e-7)
    assert capsys.readouterr().err.startswith("warning: Sample 'sample 0'")


def test_deconvolve_reproduces_the_abis_optimum():
    table = run(
        [
            "deconvolve",
            public("data/abis/signature.tsv"),
            public("data/abis/bulk.tsv"),
            "-o",
            "out.tsv",
        ]
    )
    expected = public_table("reference/abis_optimum.tsv").drop(columns="nu")
    assert_allclose(table[expected.columns], expected, rtol=0, atol=1e-4)


@pytest.fixture
def h5ad(cells, write_h5ad):
    obs = pd.DataFrame(
        {"type": cells.labels, "batch": ["a", "b"] * 300}, [f"c{i}" for i in range(600)]
    )
    return write_h5ad(anndata.AnnData(cells.counts, obs, pd.DataFrame(index=cells.genes)))


def test_signature_from_h5ad_or_a_table_of_repeated_types(cells, h5ad, capsys):
    expected = SignatureBuilder().fit(cells.counts, cells.labels, genes=cells.genes).signature_
    assert_frame_equal(run("signature cells.h5ad --label Type --validate -o out.tsv"), expected)
    assert "confused_with" in capsys.readouterr().out
    pd.DataFrame(cells.counts.T.toarray(), cells.genes, cells.labels).to_csv("cells.csv")
    assert_frame_equal(run("signature cells.csv -o out.tsv"), expected)
    pd.read_csv("cells.csv", index_col=0).to_csv("renamed.csv")
    assert_frame_equal(run("signature renamed.csv -o out.tsv"), expected)


def test_cluster_writes_labels_flags_and_coordinates(cells, h5ad):
    table = run(
        f"cluster cells.h5ad -o out.tsv --covariates batch --markers {cells.markers['type 3'][0]}"
    )
    assert list(table)[:4] == ["cluster", "contaminant", "DMC1", "DMC2"]
    assert table.index[599] == "c599"
    assert (table["contaminant"] == (cells.labels == "type 3")).mean() > 0.99


def test_a_lower_cutoff_keeps_more_coordinates(h5ad):
    usual = run("cluster cells.h5ad -o out.tsv")
    assert run("cluster cells.h5ad -o out.tsv --eigenvalue-cutoff 0.001").shape[1] > usual.shape[1]


def test_evaluate_groups_a_patients_rows_by_their_id():
    noise = make_cohort(40, 4, 20, n_risk_factors=0, random_state=0)
    cohort = noise.data.assign(outcome=noise.target + 1).rename_axis("Patient ID")
    pd.concat([cohort] * 3).to_csv("cohort.csv", sep=";", decimal=",")
    scores = run(
        "evaluate cohort.csv --target outcome --positive 1 -o out.tsv --folds 2 --repeats 1"
    )
    assert scores["balanced_accuracy"].max() < 0.7
    assert set(pd.read_csv("out_features.tsv", sep="\t")["feature"]) == set(noise.data)


def test_evaluate_says_that_it_leaves_dates_out(cohort, capsys):
    admitted = pd.date_range("2020-01-01", periods=90).strftime("%d.%m.%Y")
    cohort.data.assign(admitted=admitted, died=cohort.target).to_csv("cohort.csv", index=False)
    run("evaluate cohort.csv --target died -o out.tsv --folds 2 --repeats 1 --jobs 1")
    assert "'admitted' holds dates" in capsys.readouterr().err
    assert set(pd.read_csv("out_features.tsv", sep="\t")["feature"]) == set(cohort.data)


def test_a_remedy_names_the_option_and_not_the_keyword(cohort, capsys):
    cohort.data.assign(died=cohort.target + 1).to_csv("cohort.csv", index=False)
    assert main(["evaluate", "cohort.csv", "--target", "died", "-o", "out.tsv"]) == 1
    assert "Name it as --positive" in capsys.readouterr().err


def test_evaluate_runs_on_hcc_unedited():
    options = "--target Class --positive Dies -o out.tsv --folds 3 --repeats 1"
    assert run(["evaluate", public("data/hcc/text.csv"), *options.split()])["auc_low"].min() > 0.5
    ranked = pd.read_csv("out_features.tsv", sep="\t")["feature"]
    assert len(ranked) == 49
    assert {"Ascites", "Albumin"} < set(ranked)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("deconvolve absent.tsv mix.tsv -o out.tsv", "absent.tsv does not exist"),
        ("deconvolve sig.tsv . -o out.tsv", "is a folder"),
        ("deconvolve sig.tsv mix.tsv -o ./mix.tsv", "one of the inputs"),
        ("deconvolve absent.tsv mix.tsv -o no/out.tsv", "folder no does not exist"),
        ("deconvolve absent.tsv mix.tsv -o out.xlsx", "must end in .tsv"),
        ("signature cells.h5ad -o out.tsv", "--label, from 'type', 'batch'"),
        ("cluster cells.h5ad -o out.tsv --markers GEN1", "Did you mean 'GENE1'"),
        ("evaluate mix.tsv --target died -o out.tsv --id gene", "no column 'died'"),
    ],
)
def test_a_failure_is_one_line_and_leaves_nothing(command, message, h5ad, tmp_path, capsys):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("skcellmix: error: ")
    assert message in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "option", ["--confidence 95", "--jobs 0", "--permutations x", "--encoding x"]
)
def test_a_bad_option_is_one_line(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(f"deconvolve sig.tsv mix.tsv -o out.tsv {option}".split())
    (line,) = capsys.readouterr().err.splitlines()
    assert option.split()[0] in line


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_AS")
def test_an_oversized_file_is_refused_under_a_memory_cap(tmp_path):
    with (tmp_path / "huge.tsv").open("wb") as file:
        file.truncate(2**33)
    command = "ulimit -v 2000000; OPENBLAS_NUM_THREADS=1 "
    command += '"$0" -m skcellmix deconvolve sig.tsv huge.tsv -o out.tsv'
    result = subprocess.run(["sh", "-c", command, sys.executable], capture_output=True, text=True)
    assert result.returncode == 1
    assert "huge.tsv holds more than 1,024 MiB" in result.stderr
