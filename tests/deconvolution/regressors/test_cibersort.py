import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from skcellmix import CibersortRegressor
from skcellmix.datasets import make_mixtures
from skcellmix.deconvolution import _rows
from skcellmix.deconvolution.regressors import _cibersort
from tests.data import public_table, r_table


def test_standardisation_matches_r():
    ours = np.c_[
        _cibersort.standardize_signature(r_table("signature").to_numpy()),
        _rows.standardize_rows(r_table("mixtures").to_numpy().T).T,
    ]
    assert_allclose(ours, r_table("standardized"), atol=1e-8)


@pytest.mark.parametrize("nu", [0.25, 0.5, 0.75])
def test_weights_match_e1071(nu):
    model = CibersortRegressor(nu).fit(r_table("signature"), r_table("mixtures"))
    assert_allclose(model.weights_, r_table(f"weights_{nu}"), atol=1e-5)


def as_table(model):
    return np.c_[model.fractions_, model.correlation_, model.rmse_, model.nu_]


def test_fractions_match_e1071():
    model = CibersortRegressor().fit(r_table("signature"), r_table("mixtures"))
    assert_allclose(as_table(model), r_table("fractions"), atol=1e-5)


def test_abis_matches_the_optimum_e1071_and_flow_cytometry():
    signature, bulk = (public_table(f"data/abis/{n}.tsv") for n in ("signature", "bulk"))
    model = CibersortRegressor().fit(signature, bulk)
    assert_allclose(as_table(model), public_table("reference/abis_optimum.tsv"), rtol=0, atol=1e-4)
    gaps = np.abs(as_table(model) - public_table("reference/abis_e1071.tsv"))
    assert (gaps.max(axis=1) < 1e-3).sum() == 11
    truth = public_table("data/abis/truth.tsv").loc[bulk.columns, signature.columns]
    assert np.corrcoef(model.fractions_.ravel(), truth.to_numpy().ravel())[0, 1] > 0.94


@pytest.mark.parametrize("seed", range(5))
def test_fractions_ignore_gene_order_and_scale(seed):
    data = make_mixtures(4, 150, 5, random_state=seed)
    S, Y = data.signature.to_numpy(), data.mixtures.to_numpy()
    rng = np.random.default_rng(seed)
    order, scale = rng.permutation(150), 10 ** rng.uniform(-6, 6, 4)
    moved = CibersortRegressor().fit(S[order], Y[order] * scale)
    assert_allclose(moved.fractions_, CibersortRegressor().fit(S, Y).fractions_, atol=1e-7)


def test_labelled_inputs_align_by_gene(bulk):
    shuffled = bulk.mixtures.sample(frac=1, random_state=0)
    plain = CibersortRegressor().fit(bulk.signature, bulk.mixtures)
    model = CibersortRegressor().fit(bulk.signature, shuffled)
    assert_array_equal(model.fractions_, plain.fractions_)
    assert model.score(bulk.signature, shuffled) == plain.score(bulk.signature, bulk.mixtures)


def test_coefficients_are_on_the_scale_of_y(bulk):
    weights = np.array([5.0, 1.0, 3.0, 2.0])
    y = bulk.signature @ weights + 7
    model = CibersortRegressor().fit(bulk.signature, y)
    assert_allclose(model.coef_, weights, rtol=1e-5)
    assert_allclose(model.predict(bulk.signature), y, rtol=1e-4)
    assert model.fractions_.shape == (1, 4)


def test_no_positive_weight_gives_nan_fractions_and_finite_predictions(bulk):
    y = -bulk.signature.sum(axis=1).rename("upside down")
    with pytest.warns(UserWarning, match="NaN for sample 'upside down'"):
        model = CibersortRegressor().fit(bulk.signature, y)
    assert np.isnan(model.fractions_).all()
    assert np.isfinite(model.predict(bulk.signature)).all()


def test_warns_when_it_does_not_converge(bulk):
    with pytest.warns(ConvergenceWarning, match="'sample 0'"):
        CibersortRegressor(max_iter=2).fit(bulk.signature, bulk.mixtures)


def test_p_values_are_never_zero_and_nan_when_not_computed(bulk):
    model = CibersortRegressor(n_permutations=49, random_state=0)
    assert_allclose(model.fit(bulk.signature, bulk.mixtures).p_value_, 1 / 50)
    assert np.isnan(CibersortRegressor().fit(bulk.signature, bulk.mixtures).p_value_).all()


def test_one_in_twenty_shuffled_samples_is_significant():
    data = make_mixtures(1000, 150, 4, random_state=0)
    shuffled = np.random.default_rng(0).permuted(data.mixtures.to_numpy(), axis=0)
    model = CibersortRegressor(n_permutations=2000, random_state=0)
    model.fit(data.signature.to_numpy(), shuffled)
    assert 0.03 < np.mean(model.p_value_ < 0.05) < 0.07


def test_rough_fits_rank_like_exact_ones(bulk):
    signature = bulk.signature.to_numpy()
    draws = np.random.default_rng(0).choice(bulk.mixtures.to_numpy().ravel(), (200, 200))
    method = CibersortRegressor()._method()
    exact, rough = (method(signature, draws, r).correlation for r in (False, True))
    assert np.nanmean(np.abs(exact - rough)) < 0.03 * np.nanstd(exact)


def test_results_do_not_depend_on_n_jobs():
    data = make_mixtures(100, 1500, 4, random_state=0)
    one, two = (
        CibersortRegressor(n_permutations=100, random_state=0, n_jobs=n).fit(
            data.signature, data.mixtures
        )
        for n in (1, 2)
    )
    assert_array_equal(one.fractions_, two.fractions_)
    assert_array_equal(one.null_correlations_, two.null_correlations_)


@pytest.mark.parametrize(
    "options", [{"nu": 0}, {"nu": (0.5, 2)}, {"nu": ()}, {"C": -1}, {"n_permutations": 1.5}]
)
def test_bad_parameters_are_named(bulk, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        CibersortRegressor(**options).fit(bulk.signature, bulk.mixtures)
