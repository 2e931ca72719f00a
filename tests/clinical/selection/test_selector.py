import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from skcellmix import BayesSVC, CohortEncoder, NCASelector
from skcellmix.clinical.selection import _nca
from skcellmix.datasets import make_cohort


def everyone(X, y, weights=None):
    rows = np.arange(len(y))
    weights = np.ones(len(y)) if weights is None else weights
    return _nca.Neighborhoods(_nca.Sample(X, y, rows, weights, weights), rows, rows)


def test_matlabs_documented_example():
    X = np.random.RandomState(5489).rand(20, 100).T
    y = X[:, 2] * X[:, 8] / X[:, 14] < 0.4
    model = NCASelector(0.01, standardize=False, class_weight=None, n_resamples=0).fit(X, y)
    loss = everyone(X, y).loss
    assert loss(np.ones(20), 0.01)[0] == pytest.approx(-0.35503206, abs=1e-8)
    assert loss(model.feature_weights_, 0.01)[0] == pytest.approx(-0.62934019, abs=1e-8)
    assert list(model.get_support(indices=True)) == [2, 8, 14]
    assert_allclose(model.feature_weights_[[2, 8, 14]], [2.4516, 2.2842, 2.4707], atol=1e-4)


@pytest.mark.parametrize("seed", range(2))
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


@pytest.mark.parametrize("seed", range(3))
def test_three_clear_risk_factors_rank_first(seed):
    cohort = make_cohort(random_state=seed)
    model = NCASelector(random_state=0).fit(cohort.data, cohort.target)
    top = np.argsort(-model.feature_weights_)[:3]
    assert set(cohort.data.columns[top]) == set(cohort.risk_factors)
    assert model.get_support().sum() <= 14
    assert model.selection_frequency_[top].mean() > np.median(model.selection_frequency_)


def normal(n_patients, n_features):
    return np.random.default_rng(0).normal(size=(n_patients, n_features))


def draw(log_odds):
    return np.random.default_rng(1).random(len(log_odds)) < expit(log_odds)


def kept(X, y, **options):
    return set(NCASelector(random_state=0, **options).fit(X, y).get_support(indices=True))


@pytest.mark.parametrize("effects", [np.full(8, 9.0), np.linspace(0.5, 1.2, 8)])
def test_all_features_are_kept_when_all_matter(effects):
    X = normal(2000, 8)
    assert len(kept(X, draw(X @ effects))) == 8


@pytest.mark.parametrize(("effect", "intercept"), [(6, 0), (1, -2)])
def test_few_are_kept_when_one_of_twenty_matters(effect, intercept):
    X = normal(2000, 20)
    found = kept(X, draw(intercept + effect * X[:, 5]))
    assert 5 in found
    assert len(found) <= 4


@pytest.mark.parametrize("coded", [False, True])
def test_a_pair_that_acts_only_together_is_kept_beside_weak_features(coded):
    X = normal(600, 12)
    X[:, :2] = X[:, :2] > 0 if coded else X[:, :2]
    y = (X[:, 0] > 0) ^ (X[:, 1] > 0)
    X[:, 2:7] += 0.4 * y[:, None]
    model = make_pipeline(NCASelector(random_state=0), BayesSVC(n_iter=6, random_state=0))
    model.fit(X[:400], y[:400])
    assert set(model[0].ranking_[:2]) == {1, 2}
    assert roc_auc_score(y[400:], model.decision_function(X[400:])) > 0.92


@pytest.mark.parametrize(
    ("rule", "needed"),
    [
        (lambda X: X[:, 7] * X[:, 250] > 0, {7, 250}),
        (lambda X: np.abs(X[:, 7]) > 0.7, {7}),
        (lambda X: np.digitize(X[:, 7] * X[:, 250], [-0.2, 0.2]), {7, 250}),
    ],
    ids=["pair", "U shape", "pair, three classes"],
)
def test_what_no_correlation_shows_is_found_among_300_columns(rule, needed):
    X = normal(400, 300)
    found = kept(X, rule(X))
    assert needed <= found
    assert len(found) <= 10


def test_more_patients_find_more_and_keep_less_noise():
    X = normal(3000, 20)
    y, real = draw(X[:, :5].sum(axis=1) / 2), set(range(5))
    mistakes = [len(kept(X[:n], y[:n]) ^ real) for n in (100, 3000)]
    assert mistakes[0] > 3 > mistakes[1]


def test_three_features_that_only_neighbours_reveal_rank_first():
    X = normal(400, 6)
    y = X[:, 1] * X[:, 2] * X[:, 4] > 0
    assert kept(X, y, n_features_to_select=3) == {1, 2, 4}


def test_a_table_of_a_few_yes_or_no_columns():
    X = 1.0 * (normal(500, 4) > 0)
    assert kept(X, draw(np.where(X[:, 0] == X[:, 3], 2, -2))) == {0, 3}


@pytest.mark.parametrize("n_resamples", [0, 40])
def test_weights_say_whose_outcome_counts(n_resamples):
    X, first = normal(240, 5), np.arange(240) < 120
    y, options = np.where(first, X[:, 0], X[:, 1]) > 0, {"n_resamples": n_resamples}
    for weights, column in [(first + 0.02, 0), (1.0 * ~first, 1)]:
        model = NCASelector(0.01, 1, random_state=0, **options).fit(X, y, sample_weight=weights)
        assert model.support_[column]


def test_finds_an_interaction_with_no_main_effect():
    X = np.random.default_rng(0).normal(size=(150, 10))
    model = NCASelector(n_features_to_select=2, random_state=0).fit(X, X[:, 3] * X[:, 7] > 0)
    assert list(model.get_support(indices=True)) == [3, 7]


def test_alpha_comes_from_the_published_grid_with_three_classes():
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
    cohort = make_cohort(400, 200, 150, random_state=0)
    tracemalloc.start()
    with pytest.warns(ConvergenceWarning):
        NCASelector(0.01, n_resamples=0, max_iter=1).fit(cohort.data, cohort.target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400**2 * 200 * 8 / 20


def test_results_do_not_depend_on_n_jobs(cohort):
    one, two = (
        NCASelector(n_resamples=40, random_state=0, n_jobs=n).fit(cohort.data, cohort.target)
        for n in (1, 2)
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
    model = NCASelector(random_state=0).fit(cohort.data, cohort.target)
    assert model.alphas_.max() < 5 / 72
    assert len(set(model.get_feature_names_out()) & set(cohort.risk_factors)) >= 2


def test_a_mistyped_value_and_skew_change_nothing(cohort):
    X, risk = cohort.data.copy(), cohort.risk_factors[0]
    plain = NCASelector(0.02, n_resamples=10, random_state=0).fit(X, cohort.target)
    X[risk] = np.exp(3 * X[risk] / X[risk].std())
    X.loc[X[risk].idxmax(), risk] *= 100
    assert_allclose(clone(plain).fit(X, cohort.target).feature_weights_, plain.feature_weights_)


def test_the_indicators_of_a_category_are_one_feature(cohort):
    stage = np.where(cohort.target, "IV", np.tile(["I", "II", "III"], 30))
    X = cohort.data.assign(stage=stage, site=np.tile(list("xyz"), 30))
    X = CohortEncoder().set_output(transform="pandas").fit_transform(X)
    model = NCASelector(0.02, 1, n_resamples=10, random_state=0).fit(X, cohort.target)
    assert list(model.get_support(indices=True)) == [8, 9, 10, 11]
    assert list(model.ranking_[8:12]) == [1] * 4
    assert len(set(model.ranking_)) == 10


@pytest.mark.parametrize("names", [None, ["statin", "aspirin"], ["age>=65", "age>=80"]])
def test_neighbouring_yes_or_no_columns_are_no_category(cohort, names):
    X = np.c_[cohort.target, 1 - cohort.target, cohort.data]
    X = pd.DataFrame(X, columns=[*names, *cohort.data]) if names else X
    assert len(kept(X, cohort.target, n_features_to_select=1, n_resamples=10)) == 1


def test_features_can_be_forced_in(cohort):
    X = cohort.data.assign(site=np.tile(list("xyz"), 30))
    idle = cohort.data.columns.difference(cohort.risk_factors)[0]
    selector = NCASelector(0.02, 3, keep=["Site", idle], n_resamples=10, random_state=0)
    model = make_pipeline(CohortEncoder(), selector)
    with pytest.raises(ValueError, match=r"no names.*set_output"):
        model.fit(X, cohort.target)
    kept = set(model.set_output(transform="pandas").fit(X, cohort.target).get_feature_names_out())
    assert kept - set(cohort.risk_factors) == {idle, "site=x", "site=y", "site=z"}
    assert len(kept) == 5
    assert model.set_params(ncaselector__keep=[9]).fit(X, cohort.target)[1].support_[8:].all()
    with pytest.raises(ValueError, match="no column 'sight'"):
        model.set_params(ncaselector__keep=["sight"]).fit(X, cohort.target)


def test_a_large_cohort_is_resampled_in_small_balanced_draws():
    y = (np.arange(3000) < 60).astype(int)
    sample = _nca.Sample(np.empty((3000, 10)), y, np.arange(3000), *np.ones((2, 3000)))
    for rows, columns in _nca.draw_halves(sample, 4, np.random.default_rng(0)):
        assert (len(rows), y[rows].sum(), *columns.sum(axis=1)) == (100, 30, 5, 5, 5, 5)
