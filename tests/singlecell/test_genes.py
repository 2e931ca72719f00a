import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skcellmix import (
    DiffusionMapEmbedding,
    NBResidualNormalizer,
    VariableGeneSelector,
    make_clustering_pipeline,
)
from skcellmix.exceptions import DataLossWarning, InputError

STEPS = [NBResidualNormalizer, VariableGeneSelector, DiffusionMapEmbedding]


@pytest.fixture
def frame(cells):
    return pd.DataFrame(cells.counts.toarray(), columns=cells.genes).rename("c{}".format)


def as_anndata(frame):
    return anndata.AnnData(sparse.csr_array(frame.to_numpy()), frame[[]], frame.T[[]])


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("form", [pd.DataFrame, as_anndata])
def test_genes_may_come_in_any_order_and_among_others(frame, step, form):
    model = step().fit(frame)
    mixed = frame.assign(OTHER=7).sample(frac=1, axis=1, random_state=0)
    found = sparse.csr_array(model.transform(form(mixed))).toarray()
    assert_allclose(found, model.transform(frame), atol=1e-5)


@pytest.mark.parametrize("step", STEPS)
def test_missing_genes_are_counted_and_too_many_refused(frame, step):
    model = step().fit(frame)
    with pytest.warns(DataLossWarning, match="2 of the 800 genes in the fit are missing .'GENE0'"):
        assert len(model.transform(frame.iloc[:, 2:])) == 600
    with pytest.raises(InputError, match=r"800 of the 800.*The new cells have 'gene0'"):
        model.transform(frame.rename(columns=str.lower))


@pytest.mark.parametrize("form", [pd.DataFrame, as_anndata])
def test_cells_keep_their_clusters_without_a_third_of_the_genes(frame, form):
    pipeline = make_clustering_pipeline(random_state=0).fit(frame)
    fewer = frame.drop(columns=frame.columns[::3])
    with pytest.warns(DataLossWarning, match="267 of the 800"):
        residuals, labels = pipeline[0].transform(form(fewer)), pipeline.predict(form(fewer))
    assert np.mean(labels == pipeline[-1].labels_) > 0.97
    kept = np.isin(pipeline[0].get_feature_names_out(), fewer.columns)
    assert not residuals[:, ~kept].any()
    assert abs(np.mean(residuals[:, kept] - pipeline[0].transform(frame)[:, kept])) < 0.01
