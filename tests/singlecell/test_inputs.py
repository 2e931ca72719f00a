"""Every kind of table, with labels in another order, gives a DataFrame's answer."""

from contextlib import nullcontext

import anndata
import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import skcellmix
from skcellmix.datasets import make_counts, make_pseudobulk
from skcellmix.exceptions import RemarkWarning
from skcellmix.io import Counts, read_counts

DATA = make_counts(200, 300, random_state=0)
FRAME = pd.DataFrame(DATA.counts.toarray(), columns=DATA.genes).rename("c{}".format)
TYPES = pd.Series(DATA.labels, FRAME.index)
BATCHES = pd.DataFrame({"batch": list("aabbb") * 40, "age": np.arange(200.0)}, FRAME.index)


@pytest.fixture(params=["AnnData", "backed", "Counts", "polars"])
def convert(request, write_h5ad):
    opened = []

    def convert(frame):
        if request.param == "polars":
            return polars.DataFrame({"cell": list(frame.index), **frame.to_dict("list")})
        if request.param == "Counts":
            return Counts(sparse.csr_array(frame.to_numpy()), frame[[]], frame.columns)
        data = anndata.AnnData(sparse.csr_matrix(frame.to_numpy()), frame[[]], frame.T[[]])
        if request.param == "backed":
            opened.append(data := anndata.read_h5ad(write_h5ad(data), backed="r"))
        return data

    yield convert
    for data in opened:
        data.file.close()


@pytest.mark.parametrize("name", ["NBResidualNormalizer", "DiffusionMapEmbedding"])
def test_transformers_keep_the_names_of_cells(convert, name):
    model, cells = getattr(skcellmix, name)().set_output(transform="pandas"), convert(FRAME)
    expected = model.fit_transform(FRAME)
    for found in (model.transform(cells), model.fit_transform(cells)):
        assert_frame_equal(found, expected, check_names=False, atol=1e-5)


def test_the_selector_keeps_the_names_of_cells(convert):
    model = skcellmix.VariableGeneSelector().set_output(transform="pandas")
    expected = model.fit_transform(FRAME)
    assert_frame_equal(
        model.fit_transform(convert(FRAME)), expected, check_names=False, check_dtype=False
    )


def test_covariates_are_paired_by_name(convert):
    model, cells = skcellmix.NBResidualNormalizer(), convert(FRAME)
    expected = model.fit_transform(FRAME, covariates=BATCHES)
    assert_array_equal(model.fit_transform(cells, covariates=BATCHES[::-1]), expected)
    assert_array_equal(model.transform(cells, covariates=BATCHES.iloc[::-1, ::-1]), expected)


def test_the_pipeline_gives_the_same_clusters(convert):
    pipeline, cells = skcellmix.make_clustering_pipeline(random_state=0), convert(FRAME)
    expected = pipeline.fit_predict(FRAME)
    assert_array_equal(pipeline.fit_predict(cells), expected)
    assert_array_equal(pipeline.predict(cells), expected)
    pipeline.set_output(transform="pandas").fit(cells)
    assert pipeline.score(cells, TYPES[::-1]) == adjusted_rand_score(TYPES, expected) > 0.9


def test_the_clusterer_takes_named_coordinates(convert):
    steps = skcellmix.make_clustering_pipeline()[:2].set_output(transform="pandas")
    coordinates = convert(steps.fit_transform(FRAME))
    model = skcellmix.JaccardLouvainClusterer(random_state=0).fit(coordinates)
    assert model.score(coordinates, TYPES[::-1]) == adjusted_rand_score(TYPES, model.labels_) > 0.9


@pytest.mark.parametrize(
    "function",
    [
        skcellmix.find_markers,
        lambda *both: skcellmix.find_contaminants(*both, DATA.markers["type 3"][0]),
        lambda *both: pd.DataFrame(skcellmix.find_subclusters(*both, 0)),
        lambda *both: make_pseudobulk(*both, 3, random_state=0).mixtures,
    ],
    ids=["markers", "contaminants", "subclusters", "pseudobulk"],
)
def test_labels_are_paired_by_name(convert, function):
    assert_frame_equal(function(convert(FRAME), TYPES[::-1]), function(FRAME, DATA.labels))


NEED_COUNTS = {
    "normaliser": lambda X: (
        skcellmix.NBResidualNormalizer().set_output(transform="pandas").fit(FRAME).transform(X)
    ),
    "checks": skcellmix.check_cells,
    "study": lambda X: skcellmix.cluster_cells(X, random_state=0).markers,
    "markers": lambda X: skcellmix.find_markers(X, TYPES),
    "contaminants": lambda X: skcellmix.find_contaminants(X, TYPES, DATA.markers["type 3"][0]),
    "subclusters": lambda X: pd.DataFrame(skcellmix.find_subclusters(X, TYPES, 0)),
    "pseudobulk": lambda X: make_pseudobulk(X, TYPES, 3, random_state=0).mixtures,
}


def processed(place):
    """Logged values under ids, with the counts and the symbols where the atlases keep them."""
    var = pd.DataFrame({"feature_name": DATA.genes}).rename("ENSG{}".format)
    data = anndata.AnnData(sparse.csr_matrix(DATA.counts), FRAME[[]], var)
    if place == "layer":
        data.layers["counts"] = data.X.tocsc()
    else:
        data.raw = data.copy()
        data = data[:, :100].copy()
    data.X = data.X.log1p()
    return data


@pytest.mark.parametrize("name", NEED_COUNTS)
@pytest.mark.parametrize("place", ["layer", "raw"])
def test_an_anndata_gives_the_counts_and_names_of_its_file(name, place, write_h5ad):
    data, call = processed(place), NEED_COUNTS[name]
    with pytest.warns(RemarkWarning, match="raw.X is read") if place == "raw" else nullcontext():
        found, expected = call(data), call(read_counts(write_h5ad(data)))
    assert_frame_equal(found, expected)
    assert_frame_equal(found, call(FRAME), check_dtype=False)


@pytest.mark.parametrize("name", ["DiffusionMapEmbedding", "VariableGeneSelector"])
@pytest.mark.parametrize("place", ["layer", "raw"])
def test_steps_for_normalised_values_read_x(name, place):
    data, model = processed(place), getattr(skcellmix, name)().set_output(transform="pandas")
    assert_frame_equal(model.fit_transform(data), model.fit_transform(data.to_df()), atol=1e-5)


def test_what_is_stated_of_an_anndata_is_final():
    counts = read_counts(data := processed("layer"), layer="X", gene_column="id")
    assert_array_equal(counts.X.toarray(), data.X.toarray())
    assert list(counts.var_names) == list(data.var_names)
