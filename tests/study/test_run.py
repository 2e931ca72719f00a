import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import skcellmix as cm
from skcellmix.exceptions import InputError, RemarkWarning
from skcellmix.io import _store
from skcellmix.io._h5ad import StoredMatrix
from skcellmix.report import make_cell_report
from tests.singlecell.droplets import simulated_sample, spoil, stacked


@pytest.fixture(scope="module")
def counts():
    return spoil(simulated_sample(900), 300, 20)


@pytest.fixture
def path(counts, write_h5ad, monkeypatch):
    monkeypatch.setattr(_store, "BLOCK_CELLS", 250)
    return write_h5ad(counts.to_anndata())


def test_one_call_is_the_separate_steps(counts):
    study, sound = cm.cluster_cells(counts, random_state=0), counts[cm.check_cells(counts)["kept"]]
    labels = cm.make_clustering_pipeline(random_state=0).fit_predict(sound)
    cells = study.cells.loc[sound.obs_names]
    assert list(cells["cluster"]) == list(labels)
    assert list(cells["subcluster"]) == list(cm.find_subclusters(sound, labels, random_state=0))
    assert_frame_equal(study.markers, cm.find_markers(sound, labels))
    assert study.samples.iloc[0, :4].tolist() == [1220, 900, 300, 20]
    assert study.shares("cluster").iloc[0].tolist() == pytest.approx([0.4, 0.3, 0.2, 0.1], abs=0.01)


def test_cells_beyond_the_sample_are_labelled_and_counted_a_block_at_a_time(
    counts, path, monkeypatch
):
    sizes, read = [], StoredMatrix.__getitem__
    monkeypatch.setattr(
        StoredMatrix, "__getitem__", lambda *key: sizes.append(block := read(*key)) or block
    )
    study = cm.cluster_cells(path, max_cells=300, random_state=0)
    assert max(block.shape[0] for block in sizes) == 250
    assert (study.n_learned, len(study.pipeline[-1].labels_)) == (300, 300)
    labels = study.cells["cluster"][:900].to_numpy(int)
    assert (labels == study.pipeline.predict(counts[:900])).all()
    assert len(set(labels)) == 4
    expected = cm.find_markers(counts[:900], labels, None).set_index(["cluster", "gene"])
    found = study.markers.set_index(["cluster", "gene"])["detected_inside"]
    assert np.allclose(found, expected["detected_inside"][found.index])
    placed = study.pipeline[:2].transform(counts[:900])
    assert np.allclose(study.coordinates, placed, atol=1e-3)


def test_results_depend_on_neither_the_workers_nor_the_blocks(counts, path):
    options = {"max_cells": 300, "random_state": 0}
    spread, whole = cm.cluster_cells(path, n_jobs=2, **options), cm.cluster_cells(counts, **options)
    assert_frame_equal(spread.cells.drop(columns="sample"), whole.cells.drop(columns="sample"))
    assert_frame_equal(spread.markers, whole.markers)


def test_what_cannot_be_studied(counts):
    with pytest.raises(InputError, match="Only 0 of the 5 barcodes"):
        cm.cluster_cells(np.zeros((5, 30)))
    with pytest.raises(InputError, match="no column 'donor'"):
        cm.cluster_cells(counts, sample="donor")
    gappy = counts[:50]
    gappy = type(gappy)(gappy.X, pd.DataFrame({"sample": [None] + 49 * ["a"]}), gappy.var_names)
    with pytest.raises(InputError, match="no sample for cell 0"):
        cm.cluster_cells(gappy)


def test_stated_limits_and_every_warning_reach_the_report(counts):
    samples = stacked(good=counts[:200], bad=counts[900:1200])
    with pytest.warns(RemarkWarning, match="Sample 'bad' seems to have failed") as caught:
        study = cm.cluster_cells(samples, min_total=900, max_mitochondrial=0.2, random_state=0)
    assert study.remarks == tuple(warning.message.text for warning in caught)
    assert study.samples.iloc[:, -2:].to_numpy().tolist() == [[900, 0.2]] * 2
    top, rest = make_cell_report(study).split("<h2>", 1)
    assert "seems to have failed" in top
    assert "under 900 counts were left out" in rest
    assert "over 20.0% were left out" in rest
