import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import nnls
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skcellmix import CellFractionTransformer, CibersortRegressor, LogNormalRegressor, deconvolve
from skcellmix.datasets import make_mixtures
from skcellmix.deconvolution.preparation._preparation import quantile_normalize
from skcellmix.exceptions import InputError
from skcellmix.io import Counts
from tests.data import r_table


def test_quantile_normalisation_matches_preprocesscore_on_ties():
    tied = r_table("tied").to_numpy().T
    assert len(np.unique(tied[0])) < tied.shape[1] / 2
    normalized = quantile_normalize(tied, np.sort(tied).mean(axis=0))
    assert_allclose(normalized.T, r_table("tied_normalized"), atol=1e-9)


@pytest.mark.parametrize("absolute", [None, "sig.score", "no.sumto1"])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("regressor", [CibersortRegressor, LogNormalRegressor])
def test_all_that_depends_on_the_cohort_is_frozen(bulk, absolute, normalize, regressor):
    patients = bulk.mixtures.T
    model = CellFractionTransformer(
        bulk.signature[:150],
        regressor(n_permutations=20, random_state=0),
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


def test_fitted_on_names_then_given_an_array_and_the_reverse(bulk):
    patients = bulk.mixtures.T.iloc[:, ::-1].assign(extra=1.0)
    model = CellFractionTransformer(bulk.signature).fit(patients)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_array_equal(model.transform(patients.to_numpy()), model.transform(patients))
    with pytest.warns(UserWarning, match="valid feature"), pytest.raises(ValueError, match="201"):
        model.transform(patients.to_numpy()[:, 1:])
    unnamed = bulk.mixtures.T.to_numpy()
    expected = model.fit_transform(unnamed)
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert_array_equal(model.transform(bulk.mixtures.T), expected)


KINDS = {
    "AnnData": anndata.AnnData,
    "Counts": lambda t: Counts(sparse.csr_array(t), pd.DataFrame(index=t.index), t.columns),
    "polars": lambda t: pl.DataFrame({"name": list(t.index), **t.to_dict("list")}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_in_any_order_gives_one_answer(bulk, kind):
    make, patients, measured = KINDS[kind], bulk.mixtures.T, bulk.fractions[:3]
    expected = deconvolve(bulk.signature, bulk.mixtures, measured=measured)
    signature = make(bulk.signature[::-1])
    table = deconvolve(signature, make(bulk.mixtures), measured=make(measured[::-1]))
    assert_allclose(table, expected, atol=1e-7)
    model = CellFractionTransformer(signature, measured=measured).set_output(transform="pandas")
    fractions = model.fit(make(patients)).transform(make(patients.iloc[::-1, ::-1]))
    assert_allclose(fractions.loc[patients.index], expected[bulk.signature.columns], atol=1e-7)
    for regressor in (CibersortRegressor(), LogNormalRegressor()):
        plain = regressor.fit(bulk.signature, bulk.mixtures).fractions_
        assert_allclose(regressor.fit(signature, make(bulk.mixtures)).fractions_, plain)


class LeastSquares(BaseEstimator):
    def __init__(self, power=1.0):
        self.power = power

    def fit(self, X, y):
        weights = np.array([nnls(X**self.power, y[sample] ** self.power)[0] for sample in y])
        self.fractions_ = weights / weights.sum(axis=1, keepdims=True)
        return self


def test_a_users_own_regressor(bulk):
    model = CellFractionTransformer(bulk.signature, LeastSquares()).set_params(regressor__power=0.9)
    expected = LeastSquares(0.9).fit(bulk.signature, bulk.mixtures).fractions_
    assert_allclose(model.fit(bulk.mixtures.T[:2]).transform(bulk.mixtures.T), expected)
    assert not hasattr(model.regressor, "fractions_")
    table = deconvolve(bulk.signature, bulk.mixtures, regressor=LeastSquares(), random_state=0)
    assert table.attrs["diagnosis"]["method"] == "LeastSquares"
    assert table["Correlation"].isna().all()
    for options, message in [
        ({"regressor": LeastSquares(), "confidence": 0.9}, "resample method"),
        ({"regressor": LeastSquares(), "absolute": "no.sumto1"}, "must set weights_"),
        ({"regressor": LinearRegression()}, "must set fractions_"),
        ({"regressor": "nnls"}, "must be an estimator"),
    ]:
        with pytest.raises(InputError, match=message):
            deconvolve(bulk.signature, bulk.mixtures, **options)
