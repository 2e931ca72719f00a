import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from skcellmix import CibersortRegressor, LogNormalRegressor
from skcellmix.datasets import make_mixtures
from skcellmix.deconvolution.regressors import _lognormal
from skcellmix.exceptions import DataLossWarning, InputError


def test_the_solver_finds_the_minimum_of_its_stated_objective():
    data = make_mixtures(3, 120, 5, noise=1.0, random_state=0)
    design, observed = data.signature.to_numpy() / 5, np.log1p(data.mixtures.to_numpy().T / 5)
    weights = np.random.default_rng(0).exponential(size=observed.shape)

    def objective(log_w, y, v):
        w, knee = np.exp(log_w), _lognormal.KNEE
        r = y - np.log1p(design @ w)
        loss = np.where(r < knee, r**2, 2 * knee * r - knee**2)
        return len(r) / 2 * np.log(v @ loss) - _lognormal.PRIOR * np.log(w / w.sum()).sum()

    coef, _, converged = _lognormal.solve(design, observed, weights, _lognormal.PRIOR, 1e-9, 100)
    assert converged.all()
    for ours, *problem in zip(coef, observed, weights, strict=True):
        assert_allclose(ours, np.exp(minimize(objective, -np.ones(5), tuple(problem)).x), atol=1e-5)


def test_exact_mixtures_and_pure_types_come_back_exactly(bulk):
    truth = np.r_[bulk.fractions, np.eye(4)]
    S, Y = bulk.signature.to_numpy(), 7 * bulk.signature.to_numpy() @ truth.T
    model = LogNormalRegressor().fit(S, Y)
    assert_allclose(model.fractions_, truth, atol=1e-6)
    assert_allclose(model.predict(S), Y, rtol=1e-4)
    assert_allclose(model.weights_, CibersortRegressor().fit(S, Y).weights_, atol=1e-4)


def test_a_factor_on_each_gene_harms_it_less_than_cibersort():
    data = make_mixtures(20, 300, 6, random_state=0)
    other_platform = data.mixtures * np.random.default_rng(0).lognormal(0, 0.8, (300, 1))
    ours, theirs = (
        np.abs(model.fit(data.signature, other_platform).fractions_ - data.fractions).mean(
            axis=None
        )
        for model in (LogNormalRegressor(), CibersortRegressor())
    )
    assert ours < 0.7 * theirs


def test_a_sample_gets_the_same_alone_in_any_units_and_with_any_workers():
    data = make_mixtures(250, 800, 6, noise=0.7, random_state=0)
    options = {"n_permutations": 30, "random_state": 0}
    batch = LogNormalRegressor(**options).fit(data.signature, data.mixtures)
    alone = LogNormalRegressor().fit(data.signature / 1e6, 1e3 * data.mixtures["sample 77"])
    assert_allclose(alone.fractions_[0], batch.fractions_[77], atol=1e-7)
    assert alone.coef_.shape == (6,)
    two = LogNormalRegressor(n_jobs=2, **options).fit(data.signature, data.mixtures)
    assert_array_equal(two.fractions_, batch.fractions_)
    assert_array_equal(two.null_correlations_, batch.null_correlations_)


def test_p_values_are_uniform_on_shuffled_samples(bulk):
    shuffled = np.random.default_rng(0).permuted(np.tile(bulk.mixtures, 100), axis=0)
    model = LogNormalRegressor(n_permutations=1000, random_state=0)
    assert 0.02 < np.mean(model.fit(bulk.signature.to_numpy(), shuffled).p_value_ < 0.05) < 0.08


def test_anchors_take_no_part_in_the_fit(built, pooled):
    disturbed = pooled.mixtures.copy()
    disturbed.loc[built.index[-21:-1].str.removeprefix("anchor:")] *= 50
    fits = [LogNormalRegressor().fit(built, Y).fractions_ for Y in (pooled.mixtures, disturbed)]
    assert_allclose(*fits, atol=1e-9)


def test_the_limit_an_empty_sample_and_negative_values_are_reported(bulk):
    with pytest.warns(ConvergenceWarning, match="'sample 0'"):
        LogNormalRegressor(max_iter=2).fit(bulk.signature, bulk.mixtures)
    with pytest.warns(DataLossWarning, match="NaN for sample 'empty'"):
        model = LogNormalRegressor().fit(bulk.signature, bulk.mixtures.assign(empty=0.0))
    assert np.isnan(model.fractions_).any(axis=1).tolist() == [False] * 6 + [True]
    assert np.isfinite(model.predict(bulk.signature)).all()
    with pytest.warns(DataLossWarning, match="negative values"):
        LogNormalRegressor().fit(bulk.signature, bulk.mixtures - 20)
    with pytest.raises(InputError, match="Negative values"):
        LogNormalRegressor().fit(bulk.signature - 20, bulk.mixtures)


def test_a_type_that_expresses_nothing_gets_nothing(bulk):
    model = LogNormalRegressor().fit(bulk.signature.assign(blank=0.0), bulk.mixtures)
    assert_allclose(model.fractions_, bulk.fractions.assign(blank=0), atol=0.05)
