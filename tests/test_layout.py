"""Imports run downwards only, and numerics know nothing of scikit-learn or pandas."""

import ast
from importlib.util import resolve_name

import pytest

from tests.data import ROOT

LAYERS = [
    ["_core", "__version__"],
    ["deconvolution", "singlecell", "clinical"],
    ["io", "plotting", "datasets", "exceptions"],
    ["report"],
    ["_deconvolve"],
    ["cli"],
    ["__init__", "__main__"],
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
NUMERICS = {
    "deconvolution": "_nusvr _fractions _markers _quantile _scale _pseudobulk",
    "singlecell": "_negative_binomial _diffusion _distances _duplicates _eigen _graph",
    "clinical": "_nca _metrics",
}
SOURCES = sorted(path.relative_to(ROOT) for path in (ROOT / "skcellmix").rglob("*.py"))


def imports(path):
    for node in ast.walk(ast.parse((ROOT / path).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), ".".join(path.parts[:-1]))
            yield from ([*module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("path", SOURCES, ids=str)
def test_imports_run_downwards(path):
    own = path.parts[1].removesuffix(".py")
    used = {parts[1] for parts in imports(path) if parts[0] == "skcellmix"} - {own}
    assert all(LEVEL[name] < max(LEVEL[own], 1) for name in used)


@pytest.mark.parametrize("package", NUMERICS)
def test_numerics_work_on_arrays(package):
    for name in NUMERICS[package].split():
        path = (ROOT / "skcellmix" / package / f"{name}.py").relative_to(ROOT)
        assert {parts[0] for parts in imports(path)}.isdisjoint({"sklearn", "pandas"}), name
