import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning

from skcellmix import NCASelector
from skcellmix.clinical import _nca
from skcellmix.datasets import make_cohort


def everyone(X, y, weights=None):
    rows = np.arange(len(y))
    weights = np.ones(len(y)) if weights is None else weights
    return _nca.everyone(_nca.Cohort(X, y, rows, weights))


def test_matlabs_documented_example():
    X = np.random.RandomState(5489).rand(20, 100).T
    y = X[:, 2] * X[:, 8] / X[:, 14] < 0.4
    model = NCASelector(0.01, standardize=False, class_weight=None, n_resamples=0).fit(X, y)
    loss = everyone(X, y).loss
    assert loss(np.ones(20), 0.01)[0] == pytest.approx(-0.35503206, abs=1e-8)
    assert loss(model.feature_weights_, 0.01)[0] == pytest.approx(-0.62934019, abs=1e-8)
    assert list(model.get_support(indices=True)) == [2, 8, 14]
    assert_allclose(model.feature_weights_[[2, 8, 14]], [2.4516, 2.2842, 2.4707], atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kept", [True, False])
def test_gradient_matches_finite_differences(seed, kept, monkeypatch):
    monkeypatch.setattr(_nca, "KEPT_VALUES", 10**9 * kept)
    monkeypatch.setattr(_nca, "BLOCK_VALUES", 1000)
    rng = np.random.default_rng(seed)
    loss = everyone(rng.normal(size=(30, 6)), rng.integers(3, size=30), rng.random(30)).loss
    w = rng.normal(size=6)
    numeric = approx_fprime(w, lambda w: loss(w, 0.01)[0])
    assert np.abs(numeric).max() > 1e-3
    assert_allclose(loss(w, 0.01)[1], numeric, atol=1e-6)


def test_three_clear_risk_factors_rank_first():
    found = 0
    for seed in range(10):
        cohort = make_cohort(random_state=seed)
        model = NCASelector(random_state=0).fit(cohort.data, cohort.target)
        top = np.argsort(-model.feature_weights_)[:3]
        found += set(cohort.data.columns[top]) == set(cohort.risk_factors)
        assert model.get_support().sum() <= 14
        assert model.selection_frequency_[top].mean() > np.median(model.selection_frequency_)
    assert found >= 9


def test_finds_an_interaction_with_no_main_effect():
    X = np.random.default_rng(0).normal(size=(150, 10))
    model = NCASelector(n_features_to_select=2, random_state=0).fit(X, X[:, 3] * X[:, 7] > 0)
    assert list(model.get_support(indices=True)) == [3, 7]


def test_alpha_comes_from_the_studys_grid_with_three_classes():
    X, y = load_wine(return_X_y=True)
    model = NCASelector(n_resamples=0, random_state=0).fit(X, y)
    assert_allclose(model.alphas_, np.linspace(0, 10 / 178, 20))
    assert model.loss_path_.shape == (20, 5)
    assert model.alpha_ == model.alphas_[model.loss_path_.mean(axis=1).argmin()]
    assert model.loss_path_.mean(axis=1).min() < 0.1


def test_units_offsets_and_constant_columns_change_nothing(cohort):
    changed = cohort.data * [1e6, *[1] * 7] + [0, 1e8, *[0] * 6]
    plain = NCASelector(random_state=0).fit(cohort.data, cohort.target)
    other = NCASelector(random_state=0).fit(changed.assign(constant=0.1), cohort.target)
    assert_array_equal(other.get_feature_names_out(), plain.get_feature_names_out())
    assert_allclose(other.feature_weights_, [*plain.feature_weights_, 0], atol=1e-3)


@pytest.mark.parametrize("n_resamples", [0, 10])
def test_many_more_features_than_patients(n_resamples):
    cohort = make_cohort(40, 2000, 15, random_state=0)
    model = NCASelector(1 / 40, n_resamples=n_resamples, random_state=0).fit(
        cohort.data, cohort.target
    )
    assert np.isfinite(model.feature_weights_).all()
    assert model.feature_weights_.max() > 0.02


@pytest.mark.parametrize("n_resamples", [0, 20])
def test_keeps_one_feature_when_every_weight_vanishes(cohort, n_resamples):
    with pytest.warns(UserWarning, match="Every weight shrank"):
        model = NCASelector(100, n_resamples=n_resamples, random_state=0).fit(
            cohort.data, cohort.target
        )
    assert list(model.get_feature_names_out()) in [[name] for name in cohort.risk_factors]


def test_a_patients_own_rows_are_not_neighbours():
    cohort = make_cohort(60, 6, 20, n_risk_factors=1, effect=2.5, random_state=0)
    X, y, patients = (
        np.tile(cohort.data, (2, 1)),
        np.tile(cohort.target, 2),
        np.tile(np.arange(60), 2),
    )
    model = NCASelector(0.02, n_resamples=0)
    once = model.fit(cohort.data, cohort.target).feature_weights_
    assert_allclose(model.fit(X, y, groups=patients).feature_weights_, once, atol=1e-3)
    assert np.abs(model.fit(X, y).feature_weights_ - once).max() > 0.3


def test_memory_does_not_grow_with_pairs_times_features():
    cohort = make_cohort(600, 200, 200, random_state=0)
    tracemalloc.start()
    with pytest.warns(ConvergenceWarning):
        NCASelector(0.01, n_resamples=0, max_iter=1).fit(cohort.data, cohort.target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600**2 * 200 * 8 / 20


def test_results_do_not_depend_on_n_jobs(cohort):
    one, two = (
        NCASelector(random_state=0, n_jobs=n).fit(cohort.data, cohort.target) for n in (1, 2)
    )
    assert_array_equal(one.feature_weights_, two.feature_weights_)


def test_gaps_and_words_are_named_with_the_remedy(cohort):
    with pytest.raises(ValueError, match=r"'sex' holds text.*CohortEncoder"):
        NCASelector().fit(cohort.data.assign(sex="F"), cohort.target)
    cohort.data.loc[4, "feature 2"] = np.nan
    with pytest.raises(ValueError, match=r"'feature 2' of patient 4.*CohortEncoder"):
        NCASelector().fit(cohort.data, cohort.target)


def test_row_numbers_in_two_orders_are_not_guessed_at(cohort):
    X = cohort.data.sample(frac=1, random_state=0)
    y = cohort.target[X.index].reset_index(drop=True)
    with pytest.raises(ValueError, match="number their rows in different orders"):
        NCASelector(0.02, n_resamples=0).fit(X, y)


def test_resampling_stops_short_of_a_penalty_that_erases_a_weak_signal():
    cohort = make_cohort(72, 28, 16, effect=0.8, random_state=1)
    with pytest.warns(UserWarning, match="Every weight shrank"):
        NCASelector(np.linspace(0, 10 / 72, 20), random_state=0).fit(cohort.data, cohort.target)
    kept = NCASelector(random_state=0).fit(cohort.data, cohort.target).get_feature_names_out()
    assert len(set(kept) & set(cohort.risk_factors)) >= 2
