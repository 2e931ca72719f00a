"""Every public function, class and method says what it takes and what it returns."""

import inspect
import re

import pytest

import skcellmix

MODULES = [skcellmix, skcellmix.datasets, skcellmix.io, skcellmix.plotting, skcellmix.report]
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__}
PUBLIC |= {
    f"{owner}.{name}": method
    for owner, kind in PUBLIC.items()
    if inspect.isclass(kind)
    for name, method in inspect.getmembers(kind, inspect.isfunction)
    if not name.startswith("_") and method.__module__.startswith("skcellmix")
}
# Their fields are documented one by one.
for name in (
    "Counts",
    "CellComparison",
    "CellStudy",
    "Comparison",
    "Reference",
    "Result",
    "SubsetComparison",
):
    del PUBLIC[name]


@pytest.mark.parametrize("name", PUBLIC)
def test_parameters_and_result_are_documented(name):
    text = inspect.getdoc(PUBLIC[name])
    section = re.search(r"^Parameters\n-+\n(.*?)(?:\n\n\w+\n-|\Z)", text, re.DOTALL | re.MULTILINE)
    entries = re.findall(r"^\S[^:\n]*", section[1], re.MULTILINE) if section else []
    documented = set(re.findall(r"\w+", " ".join(entries)))
    assert documented == set(inspect.signature(PUBLIC[name]).parameters) - {"self"}
    if inspect.isclass(PUBLIC[name]):
        assert "Attributes\n" in text
    else:
        returns = inspect.signature(PUBLIC[name]).return_annotation is not None
        assert ("Returns\n" in text) == returns


@pytest.mark.parametrize("name", [name for name in PUBLIC if "." not in name])
def test_there_is_an_example(name):
    assert ">>> " in inspect.getdoc(PUBLIC[name])
