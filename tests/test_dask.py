"""The same results from a Dask cluster, through joblib alone."""

import joblib
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

import skcellmix
from skcellmix.datasets import make_cohort, make_counts, make_mixtures
from skcellmix.io import _store
from skcellmix.io._h5ad import StoredMatrix
from tests.singlecell.droplets import simulated_sample


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(
            n_workers=2, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def deconvolution(n_jobs):
    data = make_mixtures(200, 1500, 4, random_state=0)
    return skcellmix.deconvolve(
        data.signature, data.mixtures, n_permutations=100, random_state=0, n_jobs=n_jobs
    )


def normalization(n_jobs):
    counts = make_counts(5000, 3000, depth=800, random_state=0).counts
    return skcellmix.NBResidualNormalizer(n_jobs=n_jobs).fit_transform(counts)


def evaluation(n_jobs):
    cohort = make_cohort(random_state=0)
    model = make_pipeline(skcellmix.NCASelector(0.02, n_resamples=4), skcellmix.BayesSVC(n_iter=2))
    return skcellmix.evaluate_classifier(
        model, cohort.data, cohort.target, 5, 2, random_state=0, n_jobs=n_jobs
    )


def tasks_run(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.parametrize("job", [deconvolution, normalization, evaluation])
def test_workers_give_the_serial_result(client, job):
    before = tasks_run(client)
    with joblib.parallel_config(backend="dask"):
        spread = job(-1)
    assert all(count > before[worker] for worker, count in tasks_run(client).items())
    assert_array_equal(spread, job(1))


def test_workers_read_their_own_cells(client, write_h5ad, monkeypatch):
    path = write_h5ad(simulated_sample(2000).to_anndata())
    monkeypatch.setattr(_store, "BLOCK_CELLS", 100)
    options = {"max_cells": 400, "random_state": 0}
    expected, before = skcellmix.cluster_cells(path, **options), tasks_run(client)
    read, here = StoredMatrix.__getitem__, []
    monkeypatch.setattr(StoredMatrix, "__getitem__", lambda *key: here.append(key) or read(*key))
    with joblib.parallel_config(backend="dask"):
        spread = skcellmix.cluster_cells(path, n_jobs=-1, **options)
    assert all(count > before[worker] for worker, count in tasks_run(client).items())
    assert here == []
    assert spread.cells.equals(expected.cells)


def test_the_shared_signature_is_sent_once_for_all_its_tasks(client, monkeypatch):
    sent, scatter = [], client.scatter
    monkeypatch.setattr(
        client, "scatter", lambda data, **k: sent.append(data) or scatter(data, **k)
    )
    with joblib.parallel_config(backend="dask"):
        deconvolution(-1)
    shapes = [getattr(data, "shape", None) for data in sent]
    # Once for the samples and once for the permutations.
    assert shapes.count((1500, 4)) == 2 < len(shapes) / 4
