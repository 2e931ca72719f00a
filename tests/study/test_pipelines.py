"""A user's pipeline is run as it is, through its public interface."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.cluster import HDBSCAN, AgglomerativeClustering, KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.manifold import SpectralEmbedding
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler

import skcellmix as cm
from skcellmix.datasets import make_counts
from skcellmix.exceptions import InputError, RemarkWarning
from skcellmix.io import Counts, _store
from skcellmix.report import make_cell_report
from skcellmix.singlecell.embedding import _embedding

CELLS = make_counts(300, 300, depth=3000, random_state=0)
OBS = pd.DataFrame({"batch": list("ab") * 150, "age": np.arange(300.0)}).rename("c{}".format)
COUNTS = Counts(CELLS.counts.astype(np.float32), OBS, pd.Index(CELLS.genes))
MARKERS = [gene for genes in CELLS.markers.values() for gene in genes]
NORMALIZER, MAP, CLUSTERER = cm.make_clustering_pipeline(random_state=0)
AXES, MEANS = PCA(4, random_state=0), KMeans(4, n_init=5, random_state=0)
PIPELINES = {
    "four steps": make_pipeline(NORMALIZER, StandardScaler(), MAP, CLUSTERER),
    "PCA": make_pipeline(NORMALIZER, AXES, CLUSTERER),
    "two steps": make_pipeline(NORMALIZER, MEANS),
    "a skipped step": make_pipeline(NORMALIZER, "passthrough", AXES, MEANS),
    "nested": make_pipeline(make_pipeline(NORMALIZER, MAP), CLUSTERER),
    "pandas output": clone(make_pipeline(NORMALIZER, AXES, MEANS)).set_output(transform="pandas"),
    "genes by name": make_pipeline(
        make_column_transformer((Normalizer(), MARKERS)),
        FunctionTransformer(np.sqrt, accept_sparse=True),
        TruncatedSVD(5, random_state=0),
        MEANS,
    ),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(_store, "BLOCK_CELLS", 100)


def study_of(pipeline, **options):
    return cm.cluster_cells(COUNTS, pipeline=pipeline, random_state=0, **options)


@pytest.mark.parametrize("source", ["memory", "file"])
def test_the_fitted_pipeline_matches_genes_by_name(source, write_h5ad):
    data = COUNTS.to_anndata()
    study = cm.cluster_cells(COUNTS if source == "memory" else write_h5ad(data), random_state=0)
    for new in (data[:, ::-1], data.to_df().sample(frac=1, axis=1, random_state=0)):
        assert_array_equal(study.pipeline.predict(new), study.cells["cluster"])


def test_genes_whose_numbered_name_is_taken():
    genes = pd.Index(["SNORD116", "SNORD116-1", "SNORD116", *CELLS.genes[3:]])
    study = cm.cluster_cells(counts := Counts(COUNTS.X, OBS, genes), random_state=0)
    assert len(set(study.pipeline.feature_names_in_)) == 300
    assert_array_equal(study.pipeline.predict(counts), study.cells["cluster"])


@pytest.mark.parametrize("name", PIPELINES)
def test_any_steps_give_labels_a_report_and_a_file(name, tmp_path):
    study = study_of(PIPELINES[name], max_cells=200)
    labels = study.cells["cluster"].to_numpy(int)
    assert adjusted_rand_score(CELLS.labels, labels) > 0.9
    assert_array_equal(study.pipeline.predict(COUNTS.to_anndata().to_df().iloc[:, ::-1]), labels)
    page = make_cell_report(study)
    assert ("Louvain" in page.partition("<details>")[0]) == (PIPELINES[name][-1] is CLUSTERER)
    assert ("flat limit" in page) == (name == "four steps")
    study.write(tmp_path / "out.h5ad")
    assert_allclose(anndata.read_h5ad(tmp_path / "out.h5ad").obsm["X_skcellmix"], study.coordinates)


def test_one_coordinate_is_drawn():
    study = study_of(make_pipeline(NORMALIZER, PCA(1, random_state=0), MEANS))
    assert "transformed by <code>PCA(n_components=1" in make_cell_report(study)


def test_the_pipeline_is_cloned_and_keeps_its_parameters():
    pipeline = cm.make_clustering_pipeline(random_state=3, n_jobs=1)
    fitted = study_of(pipeline, batch="batch", n_jobs=-1).pipeline
    assert [step.get_params() for step in fitted] == [step.get_params() for step in pipeline]
    assert (fitted[0].n_jobs, fitted[-1].random_state) == (1, 3)
    assert not hasattr(pipeline[0], "genes_")


def test_a_pipeline_with_a_cache(tmp_path):
    cached = clone(PIPELINES["PCA"]).set_params(memory=str(tmp_path))
    expected = study_of(PIPELINES["PCA"], max_cells=200)
    assert study_of(cached, max_cells=200).cells.equals(expected.cells)


def test_pandas_output_for_all_steps_reaches_the_workers():
    expected = study_of(pipeline := make_pipeline(NORMALIZER, AXES, MEANS), max_cells=200)
    with config_context(transform_output="pandas"):
        assert study_of(pipeline, max_cells=200, n_jobs=2).cells.equals(expected.cells)


@pytest.mark.parametrize(
    "steps", [(AXES, AgglomerativeClustering(4)), (SpectralEmbedding(4, affinity="rbf"), MEANS)]
)
def test_steps_that_cannot_take_new_cells_must_learn_from_all(steps):
    pipeline = make_pipeline(NORMALIZER, Normalizer(), *steps)
    with pytest.raises(InputError, match=r"from all 300 cells.*`max_cells=None`"):
        study_of(pipeline, max_cells=200)
    labels = study_of(pipeline, max_cells=None).cells["cluster"]
    assert adjusted_rand_score(CELLS.labels, labels) > 0.9


class Tens(BaseEstimator):
    """Labels with gaps, and for new cells one that no fitted cell has."""

    def fit_predict(self, X):
        return 10 * clone(MEANS).fit_predict(X) + 10

    def predict(self, X):
        return np.zeros(len(X), dtype=int)


def test_clusters_keep_the_clusterers_labels():
    pipeline = make_pipeline(NORMALIZER, AXES, Tens())
    study = study_of(pipeline, markers=CELLS.markers["type 3"][0])
    assert list(study.clusters.index) == [10, 20, 30, 40]
    assert (study.cells["subcluster"].str[:2].astype(int) == study.cells["cluster"]).all()
    assert_array_equal(study.cells["contaminant"], CELLS.labels == "type 3")
    with pytest.raises(InputError, match="none of the cells that it learned from"):
        study_of(pipeline, max_cells=200)


def test_noise_is_listed_with_a_warning():
    with pytest.warns(RemarkWarning, match="takes 30 cells for noise"):
        study = study_of(make_pipeline(NORMALIZER, AXES, HDBSCAN(40, copy=True)))
    assert study.clusters.loc[-1, "size"] == 30


@pytest.mark.parametrize("name", ["PCA", "nested"])
def test_covariates_reach_the_step_that_takes_them(name):
    study = study_of(PIPELINES[name], batch="batch", covariates="age", max_cells=200)
    with config_context(enable_metadata_routing=True):
        placed = study.pipeline[:-1].transform(COUNTS, covariates=OBS)
    assert_allclose(study.coordinates, placed, atol=1e-3)


@pytest.mark.parametrize("option", [{"batch": "batch"}, {"covariates": ["age"]}])
def test_covariates_are_not_dropped_in_silence(option):
    with pytest.raises(InputError, match="No step of the pipeline takes covariates"):
        study_of(PIPELINES["genes by name"], **option)


@pytest.mark.parametrize("given", [MEANS, make_pipeline(MEANS), make_pipeline(NORMALIZER, MAP)])
def test_what_is_no_chain_to_a_clusterer(given):
    with pytest.raises(InputError, match="then a clusterer"):
        study_of(given)


def test_too_little_memory_asks_for_fewer_cells(monkeypatch):
    def check(n_cells, dtype):
        if n_cells > 200:
            raise MemoryError

    monkeypatch.setattr(_embedding, "_check_memory", check)
    pipeline = cm.make_clustering_pipeline("mayer", 0)
    with pytest.raises(InputError, match=r"from 300 cells.*`max_cells=NUMBER`"):
        study_of(pipeline)
    assert study_of(pipeline, max_cells=200).cells["cluster"].notna().all()
