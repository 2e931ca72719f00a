"""Run the examples, and every Python and ``skcellmix`` block of the README and docs.

They take minutes, so they run with ``pytest -m manual``. A page's blocks run in order,
in one folder. ``console`` blocks install, test and benchmark, and are not run here.
"""

import ast
import doctest
import os
import re
import runpy
import shlex
import subprocess
import sys
from io import BytesIO
from zipfile import ZipFile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import skcellmix
from skcellmix.cli import main
from tests.data import ROOT

pytestmark = pytest.mark.manual

BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]
PRINTED = {
    "tour": r"Mean error of a fraction: 0\.0[0-2].*Signature of.*auc +(0\.9|1\.0)",
    "deconvolution": r"Balanced accuracy for relapse: 0\.[89]",
    "comparison": r"10 of the 10 planted ones are traced",
    "single_cells": r"with 10[0-2] of the 102 planted.*Mean error of a fraction: 0\.00",
    "clinical": r"balanced_accuracy +0\.9",
    "study": r"top 3 +untuned",
    "calibrated_risks": r"predicted +observed",
}


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "examples").glob("*.py")))
def test_example(name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert re.search(PRINTED[name], capsys.readouterr().out, re.DOTALL)


def run_page(page):
    namespace = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line)
            assert (program, main(arguments)) == ("skcellmix", 0)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


# The commit of the last release, whose manual users have followed.
RELEASE = "bbd1d2a"
RELEASED = [
    "deconvolution",
    "comparing",
    "single-cells",
    "clinical",
    "pitfalls",
    "files",
    "parallel",
]
# The changelog says that the numbers of these have changed.
CHANGED = ["docs/clinical", "docs/comparing", "docs/single-cells"]
NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]?\d+)?")
# Runs a page with the skcellmix that is first on the path. Unseeded code draws the same numbers.
RUNNER = """
import pathlib, sys, numpy, tests.test_manual
numpy.random.seed(0)
tests.test_manual.run_page(pathlib.Path(sys.argv[1]))
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Return a folder with the release's manual and source."""
    command = ["git", "archive", "--format=zip", RELEASE, "README.md", "docs", "skcellmix"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("the project's history is absent")
    ZipFile(BytesIO(archive.stdout)).extractall(folder := tmp_path_factory.mktemp("release"))
    return folder


def follow(page, source, folder):
    """Return the numbers that a page prints, and the tables that it writes."""
    folder.mkdir()
    paths = {"PYTHONPATH": os.pathsep.join(map(str, [source, ROOT])), "MPLBACKEND": "agg"}
    command, environment = [sys.executable, "-c", RUNNER, page], os.environ | paths
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    tables = {path.name: pd.read_csv(path, sep="\t") for path in folder.glob("*.tsv")}
    return [float(number) for number in NUMBER.findall(run.stdout)], tables


@pytest.mark.parametrize("name", ["README", *(f"docs/{name}" for name in RELEASED)])
def test_a_released_page_gives_the_numbers_that_it_gave(release, name, tmp_path):
    printed_then, tables_then = follow(release / f"{name}.md", release, tmp_path / "then")
    printed, tables = follow(release / f"{name}.md", ROOT, tmp_path / "now")
    if name in CHANGED:
        assert len(printed) >= len(printed_then)
        for file, table in tables_then.items():
            assert set(table) <= set(tables[file]), file
            assert len(table) == len(tables[file]), file
        return
    # More may be printed now, but all of the earlier numbers must come, and in their order.
    rest = iter(printed)
    assert [old for old in printed_then if pytest.approx(old, rel=1e-6) not in rest] == []
    for file, table in tables_then.items():
        assert_frame_equal(tables[file], table, rtol=1e-6, obj=file)


def test_the_released_reference_gives_its_documented_output(release):
    """Its examples find their own function's name, and NumPy, without an import."""
    modules = [skcellmix, skcellmix.datasets, skcellmix.io, skcellmix.plotting, skcellmix.report]
    names = {name: getattr(module, name) for module in modules for name in module.__all__}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for path in sorted((release / "skcellmix").rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in names:
                text, known = ast.get_docstring(node), names | {"np": np}
                runner.run(doctest.DocTestParser().get_doctest(text, known, node.name, None, None))
    assert runner.failures == 0 < runner.tries
