"""Imports run downwards only, and each kind of knowledge stays on its own floor."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from tests.data import ROOT

JOBS = ["deconvolution", "singlecell", "clinical"]
LAYERS = [
    ["_core", "__version__"],
    ["io", "exceptions"],
    JOBS,
    ["study", "plotting", "datasets"],
    ["report"],
    ["cli"],
    ["__init__", "__main__"],
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
TREES = {
    path.relative_to(ROOT): ast.parse(path.read_text(encoding="utf-8"))
    for path in sorted((ROOT / "skcellmix").rglob("*.py"))
}
ABOVE_THE_FLOOR = [path for path in TREES if path.parts[1] != "_core"]
NUMERICS = [
    path
    for path, tree in TREES.items()
    if ast.get_docstring(tree).splitlines()[0].endswith("on arrays.")
]


def nodes(path, kind):
    return [node for node in ast.walk(TREES[path]) if isinstance(node, kind)]


def imports(path):
    for node in nodes(path, ast.Import):
        yield from (alias.name.split(".") for alias in node.names)
    for node in nodes(path, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), ".".join(path.parts[:-1]))
        yield from ([*module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("path", TREES, ids=str)
def test_imports_run_downwards(path):
    own = path.parts[1].removesuffix(".py")
    used = {parts[1] for parts in imports(path) if parts[0] == "skcellmix"} - {own}
    assert max((LEVEL[name] for name in used), default=-1) < LEVEL[own]


@pytest.mark.parametrize("job", JOBS)
def test_the_parts_of_a_job_import_each_other_without_a_cycle(job):
    """A part is a folder or a top-level file. Any other name comes from the job's __init__."""
    part_of = {path: path.parts[2].removesuffix(".py") for path in TREES if path.parts[1] == job}
    needs = {part: set() for part in part_of.values()}
    for path, own in part_of.items():
        names = {"".join(parts[2:3]) for parts in imports(path) if parts[:2] == ["skcellmix", job]}
        needs[own] |= {name if name in needs else "__init__" for name in names} - {own}
    # A cycle is an error here, which names its parts.
    order = list(TopologicalSorter(needs).static_order())
    assert [part for part in order if "__init__" in needs[part]] == []


@pytest.mark.parametrize("job", JOBS)
def test_numerics_work_on_arrays(job):
    paths = [path for path in NUMERICS if path.parts[1] == job]
    assert len(paths) >= 2
    for path in paths:
        assert {parts[0] for parts in imports(path)}.isdisjoint({"sklearn", "pandas"}), path


@pytest.mark.parametrize("path", ABOVE_THE_FLOOR, ids=str)
def test_only_the_floor_asks_what_kind_of_table_it_has(path):
    questions = [
        ast.unparse(call.args[1])
        for call in nodes(path, ast.Call)
        if ast.unparse(call.func) in ("isinstance", "hasattr", "getattr")
    ]
    kinds = ("DataFrame", "AnnData", "Counts", "var_names", "obs_names", "'columns'")
    assert [text for text in questions if any(kind in text for kind in kinds)] == []


@pytest.mark.parametrize("path", ABOVE_THE_FLOOR, ids=str)
def test_errors_warnings_and_tasks_go_through_the_floor(path):
    allowed = {"warnings"} if path.as_posix() == "skcellmix/cli/__init__.py" else set()
    used = {parts[0] for parts in imports(path)} - allowed
    assert used.isdisjoint({"warnings", "joblib", "threadpoolctl", "tqdm"})
    assert "ValueError" not in {ast.unparse(call.func) for call in nodes(path, ast.Call)}
