"""Run the examples, and every Python and ``skcellmix`` block of the README and docs.

They take minutes, so they run with ``pytest -m manual``. A page's blocks run in order,
in one folder. ``console`` blocks install, test and benchmark, and are not run here.
"""

import re
import runpy
import shlex
import subprocess

import matplotlib.pyplot as plt
import pytest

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
RELEASES = ["b61ad9c"]


@pytest.mark.filterwarnings("ignore::skcellmix.exceptions.SkcellmixWarning")
@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(
    "name",
    [
        "README",
        *(
            f"docs/{n}"
            for n in ["deconvolution", "single-cells", "clinical", "pitfalls", "files", "parallel"]
        ),
    ],
)
def test_a_released_page_still_runs(release, name, tmp_path, monkeypatch):
    shown = subprocess.run(["git", "show", f"{release}:{name}.md"], cwd=ROOT, capture_output=True)
    if shown.returncode:
        pytest.skip("the project's history is absent")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.md").write_bytes(shown.stdout)
    run_page(tmp_path / "page.md")
