"""Which method runs."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from skcellmix import (
    CellFractionTransformer,
    CibersortRegressor,
    LogNormalRegressor,
    compare_fractions,
    compare_groups,
    deconvolve,
)
from skcellmix.deconvolution import Signature
from skcellmix.deconvolution.regressors import _regressors
from skcellmix.exceptions import InputError


def method(*tables, **options):
    return deconvolve(*tables, **options).attrs["diagnosis"]["method"]


def test_a_built_signature_gets_the_log_fit_by_every_route(built, pooled, tmp_path):
    expected = deconvolve(built, pooled.mixtures, method="lognormal")[built.columns]
    path = tmp_path / "signature.csv"
    built.sample(frac=1, random_state=0).to_csv(path, float_format="%.8g")
    fitted = CellFractionTransformer(built).fit(pooled.mixtures.T).signature_
    for signature in (built, fitted, path, str(path), pd.read_csv(path, index_col=0)):
        table = deconvolve(signature, pooled.mixtures)
        assert table.attrs["diagnosis"]["method"] == "lognormal"
        assert_allclose(table[built.columns], expected, atol=1e-6)
        fractions = CellFractionTransformer(signature).fit_transform(pooled.mixtures.T)
        assert_allclose(fractions, expected, atol=1e-6)


def test_the_mark_chooses_the_method_and_nothing_else(built, pooled):
    plain = Signature.from_table(built).markers
    for signature, name, same in [(built, "cibersort", plain), (plain, "lognormal", built)]:
        assert method(same, pooled.mixtures) == name
        assert_allclose(
            deconvolve(signature, pooled.mixtures, method=name), deconvolve(same, pooled.mixtures)
        )


@pytest.mark.parametrize("option", [{"nu": 0.5}, {"C": 1.001}, {"C": 1.0}])
def test_a_setting_of_cibersort_is_not_ignored_and_chooses_no_method(built, pooled, option):
    for name in ("auto", "lognormal"):
        with pytest.raises(InputError, match="Only CIBERSORT"):
            deconvolve(built, pooled.mixtures, method=name, **option)
    assert method(built, pooled.mixtures, method="cibersort", **option) == "cibersort"


@pytest.mark.parametrize("option", [{"n_permutations": 50}, {"nu": 0.5}, {"method": "cibersort"}])
def test_settings_beside_a_ready_regressor_are_an_error(built, pooled, option):
    with pytest.raises(InputError, match="brings its own") as error:
        deconvolve(built, pooled.mixtures, regressor=CibersortRegressor(), **option)
    assert error.value.parameter in option


def test_a_setting_that_equals_another_methods_default_is_used(built, pooled, monkeypatch):
    used, solve = [], _regressors.fit_lognormal

    def spy(*tables, **settings):
        used.append((settings["max_iter"], settings["tol"]))
        return solve(*tables, **settings)

    monkeypatch.setattr(_regressors, "fit_lognormal", spy)
    deconvolve(built, pooled.mixtures)
    deconvolve(built, pooled.mixtures, method="lognormal", max_iter=100)
    compare_groups(built, pooled.mixtures, [0, 1] * 6, tol=1e-9, n_resamples=20)
    assert list(dict.fromkeys(used)) == [(300, 1e-8), (100, 1e-8), (300, 1e-9)]


def test_a_stated_default_is_not_overruled_by_a_ready_regressor(built, pooled):
    options = {"mixtures": pooled.mixtures, "n_permutations": 0}
    with pytest.raises(InputError, match="Leave out `n_permutations=0`"):
        deconvolve(built, regressor=LogNormalRegressor(n_permutations=9), **options)
    assert deconvolve(built, regressor=LogNormalRegressor(), **options)["P-value"].isna().all()


def test_too_few_steps_give_scikit_learns_warning(bulk):
    with pytest.warns(ConvergenceWarning, match="`max_iter=1000`"):
        deconvolve(bulk.signature, bulk.mixtures, max_iter=5)


@pytest.mark.parametrize("option", ["lineage", "n_permutation"])
@pytest.mark.parametrize("function", [deconvolve, compare_fractions, compare_groups])
def test_a_misspelt_option_is_the_functions_own_error(bulk, function, option):
    groups = [] if function is deconvolve else [[0, 1] * 3]
    with pytest.raises(TypeError, match=rf"^{function.__name__}\(\) got .*'{option}'"):
        function(bulk.signature, bulk.mixtures, *groups, **{option: None})


def test_deconvolve_has_every_parameter_of_its_parts():
    defaults = {name: p.default for name, p in inspect.signature(deconvolve).parameters.items()}
    assert CellFractionTransformer(defaults["signature"]).get_params().items() <= defaults.items()
    assert {defaults[name] for name in CibersortRegressor().get_params()} == {None}


def test_a_seed_reaches_a_ready_regressor(built, pooled):
    ready = LogNormalRegressor()
    options = {"confidence": 0.9, "n_resamples": 20, "random_state": 1}
    assert_allclose(
        deconvolve(built, pooled.mixtures, regressor=ready, **options),
        deconvolve(built, pooled.mixtures, **options),
    )
    assert ready.random_state is None


def test_cibersorts_options_work_with_the_log_fit(built, pooled):
    plain = deconvolve(built, pooled.mixtures)[built.columns]
    for absolute in ("sig.score", "no.sumto1"):
        table = deconvolve(built, pooled.mixtures, absolute=absolute, n_permutations=19)
        assert_allclose(table[built.columns].div(table.iloc[:, -1], axis=0), plain)
        assert np.ptp(table.iloc[:, -1]) > 0
        assert (table["P-value"] == 0.05).all()
    normalized = deconvolve(built, pooled.mixtures, quantile_normalize=True)[built.columns]
    assert 0 < (normalized - plain).abs().max(axis=None) < 0.1


def test_a_grid_reaches_the_default_regressor_and_no_other(built, bulk):
    for signature, kind in [(built, LogNormalRegressor), (bulk.signature, CibersortRegressor)]:
        model = CellFractionTransformer(signature).set_params(regressor__tol=0.5)
        assert type(model.regressor) is kind
        assert model.regressor.tol == 0.5
    with pytest.raises(ValueError, match="Invalid parameter 'nu'"):
        CellFractionTransformer(built).set_params(regressor__nu=0.5)
