import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skcellmix import CellFractionTransformer, CibersortRegressor
from skcellmix.datasets import make_mixtures
from skcellmix.deconvolution._quantile import quantile_normalize, quantile_target
from tests.data import r_table


def test_quantile_normalisation_matches_preprocesscore_on_ties():
    tied = r_table("tied").to_numpy().T
    assert len(np.unique(tied[0])) < tied.shape[1] / 2
    normalized = quantile_normalize(tied, quantile_target(tied))
    assert_allclose(normalized.T, r_table("tied_normalized"), atol=1e-9)


@pytest.mark.parametrize("absolute", [None, "sig.score", "no.sumto1"])
@pytest.mark.parametrize("normalize", [False, True])
def test_all_that_depends_on_the_cohort_is_frozen(bulk, absolute, normalize):
    patients = bulk.mixtures.T
    model = CellFractionTransformer(
        bulk.signature[:150],
        CibersortRegressor(n_permutations=20, random_state=0),
        quantile_normalize=normalize,
        absolute=absolute,
    )
    assert_array_equal(model.fit_transform(patients[:3]), model.transform(patients[:3]))
    batch = patients.mul([1, 1, 1, 50, 50, 1], axis=0)
    assert_allclose(model.report(patients[5:]), model.report(batch)[5:], atol=1e-8)


def test_transform_matches_genes_by_name(bulk):
    patients = bulk.mixtures.T
    model = CellFractionTransformer(bulk.signature).fit(patients)
    other = patients.iloc[:, ::-1].rename(columns=str.lower).assign(extra=1.0)
    assert_array_equal(model.transform(other), model.transform(patients))
    with pytest.raises(ValueError, match="'GENE7' was there in fit"):
        model.transform(patients.drop(columns="GENE7"))


def test_unnamed_genes_must_be_the_signatures(bulk):
    model = CellFractionTransformer(bulk.signature)
    assert_allclose(
        model.fit_transform(bulk.mixtures.T.to_numpy()),
        model.fit_transform(bulk.mixtures.T),
        atol=1e-8,
    )
    with pytest.raises(ValueError, match="as DataFrames"):
        model.fit(bulk.mixtures.T.to_numpy()[:, 1:])


def test_feeds_a_clinical_model_with_named_fractions():
    data = make_mixtures(40, 150, 3, random_state=0)
    outcome = data.fractions["type 0"] > data.fractions["type 0"].median()
    pipeline = make_pipeline(
        CellFractionTransformer(data.signature, CibersortRegressor()), LinearDiscriminantAnalysis()
    ).set_output(transform="pandas")
    grid = {"cellfractiontransformer__regressor__nu": [0.25, 0.75]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(data.mixtures.T, outcome)
    assert search.best_score_ > 0.85
    assert list(search.best_estimator_[-1].feature_names_in_) == list(data.signature)
