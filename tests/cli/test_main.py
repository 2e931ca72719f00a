import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from skcellmix.cli import main
from tests.cli import run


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


def test_names_that_the_terminal_cannot_show_do_not_fail_the_run(bulk, monkeypatch):
    bulk.signature.rename(columns={"type 0": "单核"}).to_csv("sig.tsv", sep="\t")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert "单核" in run("deconvolve sig.tsv mix.tsv -o out.tsv")


def test_a_remedy_names_the_option_and_not_the_keyword(cohort, capsys):
    cohort.data.assign(died=cohort.target + 1).to_csv("cohort.csv", index=False)
    assert main(["evaluate", "cohort.csv", "--target", "died", "-o", "out.tsv"]) == 1
    assert "`--positive 1` or `--positive 2`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("deconvolve absent.tsv mix.tsv -o out.tsv", "absent.tsv does not exist"),
        ("deconvolve sig.tsv . -o out.tsv", "is a folder"),
        ("deconvolve sig.tsv mix.tsv -o ./mix.tsv", "one of the inputs"),
        ("deconvolve absent.tsv mix.tsv -o no/out.tsv", "folder no does not exist"),
        ("deconvolve absent.tsv mix.tsv -o out.xlsx", "must end in .tsv"),
        ("signature cells.h5ad -o out.tsv", "`--label COLUMN`, one of 'type', 'batch'."),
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
    assert "huge.tsv holds more than 4,096 MiB" in result.stderr


@pytest.mark.parametrize("bug", [KeyError, ValueError, ImportError])
def test_a_bug_of_ours_is_not_shown_as_the_users_mistake(bug, monkeypatch):
    def run(options):
        raise bug("ours")

    monkeypatch.setattr("skcellmix.cli._deconvolve.run", run)
    with pytest.raises(bug, match="ours"):
        main(["deconvolve", "sig.tsv", "mix.tsv", "-o", "out.tsv"])


def test_a_command_leaves_standard_output_as_it_was(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    run("deconvolve sig.tsv mix.tsv -o out.tsv")
    assert sys.stdout.errors == "strict"


@pytest.mark.parametrize(("mixtures", "status"), [("mix.tsv", 0), ("absent.tsv", 1)])
def test_a_command_runs_in_a_thread(mixtures, status):
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(main, ["deconvolve", "sig.tsv", mixtures, "-o", "out.tsv"])
    assert job.result() == status
