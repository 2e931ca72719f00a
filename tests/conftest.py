import os

import anndata
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

from skcellmix.datasets import make_cohort, make_counts, make_mixtures
from tests.data import public

plt.switch_backend("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class CloseFigures:
    """A plugin, since a fixture here would not reach the docstrings' examples."""

    def pytest_runtest_teardown(self):
        plt.close("all")


def pytest_configure(config):
    config.pluginmanager.register(CloseFigures())
    # The workers of `pytest -n` fill the cores, so more threads would only get in their way.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    """A test that names a reference by mistake reaches no host."""
    monkeypatch.setattr("skcellmix.io._library.HOST", "no-download://")


@pytest.fixture
def library(monkeypatch):
    monkeypatch.setenv("SKCELLMIX_HOME", str(public("data/library")))


@pytest.fixture
def bulk():
    return make_mixtures(n_samples=6, n_genes=200, n_types=4, random_state=0)


@pytest.fixture(scope="session")
def cells():
    return make_counts(600, 800, random_state=0)


@pytest.fixture
def cohort():
    return make_cohort(n_features=8, random_state=0)


@pytest.fixture
def write_h5ad(tmp_path):
    def write(data):
        with anndata.settings.override(allow_write_nullable_strings=True):
            data.write_h5ad(tmp_path / "cells.h5ad")
        return tmp_path / "cells.h5ad"

    return write
