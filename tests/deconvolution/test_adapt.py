"""Learning the platform from the cohort."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcellmix import CellFractionTransformer, LogNormalRegressor, deconvolve
from skcellmix.datasets import make_mixtures
from skcellmix.exceptions import InputError, RemarkWarning
from tests.data import fraction_error


@pytest.fixture(scope="module")
def data():
    data = make_mixtures(30, 300, 6, noise=0.1, random_state=0)
    data.factors = np.random.default_rng(0).lognormal(0, 0.9, 300)
    data.distant = data.mixtures.mul(data.factors, axis=0)
    return data


def fit(data, mixtures, **options):
    return deconvolve(data.signature, mixtures, method="lognormal", **options)


def test_the_factors_are_found_and_differences_get_their_size(data):
    def slope(table):
        ours, true = (t - t.mean() for t in (table[data.signature.columns], data.fractions))
        return (ours * true).sum().sum() / (true**2).sum().sum()

    adapted, alone = slope(fit(data, data.distant)), slope(fit(data, data.distant, adapt=False))
    assert abs(adapted - 1) < abs(alone - 1) / 2
    model = CellFractionTransformer(data.signature, LogNormalRegressor()).fit(data.distant.T)
    found = model.regressor_.platform["factor"][data.signature.index]
    assert np.corrcoef(np.log([found, data.factors]))[0, 1] > 0.98


def test_an_arrays_background_is_taken_off(data):
    array = data.mixtures + np.linspace(50, 150, 30)
    assert fraction_error(fit(data, array), data.fractions) < 0.015
    assert fraction_error(fit(data, array, adapt=False), data.fractions) > 0.04


def test_nothing_moves_for_one_sample_or_for_cibersort(data):
    one, few = data.distant["sample 3"], data.mixtures.iloc[:, :3]
    assert_allclose(fit(data, one), fit(data, data.distant, adapt=False)[3:4], atol=1e-7)
    assert not fit(data, one).attrs["diagnosis"]["adapted"]
    assert_allclose(deconvolve(data.signature, few), deconvolve(data.signature, few, adapt=False))


def test_held_out_patients_do_not_reach_the_factors(data):
    patients = data.distant.T
    model = CellFractionTransformer(data.signature, LogNormalRegressor()).fit(patients[:20])
    assert_allclose(model.transform(patients[25:26]), model.transform(patients[20:])[5:6])
    assert_allclose(model.transform(patients[:20]), fit(data, patients[:20].T).iloc[:, :6])
    assert model.regressor.platform is None


def test_the_factors_do_not_flatter_the_fit(data):
    adapted, alone = (fit(data, data.distant, adapt=adapt) for adapt in (True, False))
    assert_allclose(adapted["Correlation"], alone["Correlation"], atol=0.02)


def test_a_sample_of_another_tissue_does_not_bend_the_others(data):
    stranger = data.distant.iloc[:, :5].assign(other=data.distant.to_numpy()[::-1, 0])
    with pytest.warns(RemarkWarning, match="'other' is unexplained"):
        table = fit(data, stranger)
    assert_allclose(table[:5], fit(data, stranger.iloc[:, :5]), atol=1e-6)


def test_the_order_of_many_samples_plays_no_part():
    data = make_mixtures(150, 60, 3, random_state=0)
    assert_allclose(fit(data, data.mixtures), fit(data, data.mixtures.iloc[:, ::-1])[::-1], 1e-5)


def test_a_platform_that_lacks_genes_is_an_error(data):
    model = CellFractionTransformer(data.signature, LogNormalRegressor()).fit(data.mixtures.T)
    platform = model.regressor_.platform[1:]
    with pytest.raises(InputError, match="positive factor and weight"):
        LogNormalRegressor(platform=platform).fit(data.signature, data.mixtures)


def test_genes_without_names_keep_their_own_factors(data):
    model = CellFractionTransformer(data.signature.to_numpy(), LogNormalRegressor())
    fractions = model.fit_transform(data.distant.T.to_numpy())
    assert_allclose(fractions, fit(data, data.distant).iloc[:, :6], atol=1e-5)


def test_two_platforms_in_one_run_are_asked_about(data):
    both = pd.concat([data.distant, data.mixtures.iloc[:, :4].add_suffix(" array")], axis=1)
    with pytest.raises(InputError, match=r"'sample 0 array'.*another platform"):
        fit(data, both)
    assert fit(data, both, one_platform=True).attrs["diagnosis"]["adapted"]
    assert not fit(data, both, adapt=False).attrs["diagnosis"]["adapted"]


def test_a_wide_scatter_that_the_whole_run_shares_is_a_distant_platform(recwarn):
    data = make_mixtures(20, 600, 4, random_state=0)
    factors = np.exp(np.random.default_rng(0).normal(0, 2.1, (600, 1)))
    signature = data.signature**2
    samples = signature @ data.fractions.T * factors
    alone, together = (
        deconvolve(signature, samples, method="lognormal", adapt=adapt, flags=True)["Flag"]
        for adapt in (False, True)
    )
    assert 0 < (alone == "unexplained").sum() < 19
    assert set(together) == {"distant platform"}
