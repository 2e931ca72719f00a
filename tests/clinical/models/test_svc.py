import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV, CalibrationDisplay
from sklearn.datasets import load_iris
from sklearn.metrics import balanced_accuracy_score, make_scorer, roc_auc_score
from sklearn.model_selection import (
    GroupKFold,
    ShuffleSplit,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from skopt import BayesSearchCV

from skcellmix import BayesSVC
from skcellmix.datasets import make_cohort
from tests.clinical import make_shape


def test_sigma_and_box_describe_the_model_and_the_search(cohort):
    model = BayesSVC(n_iter=np.int64(9), standardize=True, margin=0, random_state=0)
    model.fit(cohort.data, cohort.target)
    svc = SVC(C=model.box_, gamma=1 / (2 * model.sigma_**2), class_weight="balanced")
    X, search = scale(cohort.data), model.search_
    # Where libsvm stops depends on the order of the rows, which the model sorts.
    order = np.lexsort(X.T[::-1])
    assert_allclose(
        model.decision_function(cohort.data),
        svc.fit(X[order], cohort.target[order]).decision_function(X),
        atol=1e-6,
    )
    assert isinstance(search, BayesSearchCV)
    assert len(search.cv_results_["params"]) == 9
    assert search.optimizers_[0].acq_func == "LCB"
    svc.set_params(class_weight=search.estimator.class_weight)
    scores = cross_val_score(svc, X, cohort.target, cv=search.cv, scoring="balanced_accuracy")
    assert search.best_score_ == pytest.approx(scores.mean())


@pytest.mark.parametrize("seed", range(2))
def test_does_not_settle_for_the_majority_class(seed):
    cohort = make_cohort(900, 28, 200, random_state=seed)
    model = BayesSVC(random_state=seed).fit(cohort.data[:90], cohort.target[:90])
    assert balanced_accuracy_score(cohort.target[90:], model.predict(cohort.data[90:])) > 0.65


def test_three_classes_named_by_words():
    X, y = load_iris(return_X_y=True)
    names = np.array(["a", "b", "c"])[y]
    model = BayesSVC(n_iter=8, random_state=0).fit(X, names)
    assert model.score(X, names) > 0.93
    assert model.decision_function(X).shape == (150, 3)
    assert model.predict_proba(X)[np.arange(150), y].mean() > 0.8


def test_units_offsets_and_constant_columns_change_nothing(cohort):
    changed = (cohort.data * [1e6, *[1] * 7] + [0, 1e8, *[0] * 6]).assign(constant=0.1)
    plain, other = (
        BayesSVC(n_iter=10, random_state=0).fit(X, cohort.target) for X in (cohort.data, changed)
    )
    assert other.sigma_ == pytest.approx(plain.sigma_)
    assert_array_equal(other.predict(changed), plain.predict(cohort.data))


def test_a_small_class_shrinks_the_folds_or_is_named(cohort):
    y = np.where(np.arange(90) < 3, "rare", "common")
    assert BayesSVC(n_iter=3).fit(cohort.data, y).search_.n_splits_ == 3
    y[:2] = "common"
    with pytest.raises(ValueError, match="Class 'rare' has 1 sample"):
        BayesSVC().fit(cohort.data, y)
    y[10:40] = "other"
    assert len(BayesSVC(n_iter=3).fit(cohort.data, y).classes_) == 3


def test_equal_scores_end_and_prefer_the_smoothest(cohort):
    model = BayesSVC(n_iter=12, scoring=lambda *_: 0.5, random_state=0).fit(
        cohort.data, cohort.target
    )
    assert model.search_.best_params_["gamma"] == model.search_.cv_results_["param_gamma"].min()


def test_an_undefined_score_ranks_last(cohort):
    def scoring(svc, X, y):
        return np.nan if svc.C > 10 else -5 - svc.C

    with pytest.warns(UserWarning, match="non-finite"):
        model = BayesSVC(n_iter=9, scoring=scoring, random_state=0).fit(cohort.data, cohort.target)
    assert model.box_ <= 10


def test_an_unseeded_splitter_gives_every_candidate_the_same_folds(cohort):
    seen = []
    scoring = make_scorer(lambda y, _: seen.append(tuple(y)) or 0.5)
    BayesSVC(n_iter=4, cv=ShuffleSplit(1, test_size=40), scoring=scoring).fit(
        cohort.data, cohort.target
    )
    assert len(seen) == 4
    assert len(set(seen)) == 1


@pytest.mark.parametrize("cv", [5, GroupKFold(3)])
def test_a_patients_rows_stay_in_one_inner_fold(cohort, cv):
    patients = np.arange(90) // 2
    search = BayesSVC(n_iter=1, cv=cv).fit(cohort.data, cohort.target, groups=patients).search_
    assert all(set(patients[train]).isdisjoint(patients[test]) for train, test in search.cv)


def test_stays_within_its_ranges(cohort):
    model = BayesSVC((20, 30), (1e-2, 1e-1), n_iter=9, random_state=0).fit(
        cohort.data, cohort.target
    )
    assert 20 - 1e-9 <= model.sigma_ <= 30 + 1e-9
    assert 1e-2 <= model.box_ <= 1e-1
    with pytest.raises(ValueError, match="sigma_range must be"):
        BayesSVC((3, 1)).fit(cohort.data, cohort.target)


def test_calibration_gives_probabilities(cohort):
    model = CalibratedClassifierCV(BayesSVC(n_iter=3, random_state=0), cv=3)
    risks = model.fit(cohort.data, cohort.target).predict_proba(cohort.data)[:, 1]
    assert risks[cohort.target == 1].mean() > 2 * risks[cohort.target == 0].mean()


@pytest.mark.parametrize("shape", ["ring", "checkerboard"])
def test_tuning_gains_where_the_width_matters(shape):
    X, y = make_shape(shape, 1200, seed=0)
    untuned, tuned = (BayesSVC(n_iter=n, random_state=0).fit(X[:200], y[:200]) for n in (1, 30))
    assert tuned.kept_index_ == tuned.search_.best_index_ > 0
    aucs = [roc_auc_score(y[200:], model.decision_function(X[200:])) for model in (untuned, tuned)]
    assert aucs[1] > aucs[0] + 0.2


def test_the_guided_steps_improve_on_the_starting_points():
    X, y = make_shape("ring", 40, seed=0)

    def scoring(svc, X, y):
        return -np.hypot(np.log10(svc.C / 300), np.log10(svc.gamma / 0.003))

    model = BayesSVC(scoring=scoring, cv=2, random_state=0).fit(X, y)
    scores = model.search_.cv_results_["mean_test_score"]
    assert scores[:6].max() < -0.5 < scores[model.kept_index_]
    # At random, one of the 24 would come this close.
    assert np.sum(scores[6:] > -1.5) >= 6


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score", "roc_auc"])
def test_any_of_scikit_learns_scores_can_be_tuned_for(scoring):
    X, y = make_shape("ring", 700, seed=0)
    model = BayesSVC(n_iter=7, scoring=scoring, random_state=0).fit(X[:200], y[:200])
    assert model.kept_index_ > 0
    assert roc_auc_score(y[200:], model.predict_proba(X[200:])[:, 1]) > 0.95


def test_log_loss_serves_three_classes():
    X, y = load_iris(return_X_y=True)
    model = BayesSVC(n_iter=3, scoring="neg_log_loss", random_state=0).fit(X, y)
    assert -0.4 < model.search_.best_score_ < 0


def test_weights_reach_the_search_and_the_risks():
    X = np.random.default_rng(0).normal(size=(200, 2))
    honest = np.arange(200) < 100
    y = (X[:, 0] > 0) == honest
    model = BayesSVC(n_iter=2, random_state=0).fit(X, y, sample_weight=honest + 0.01)
    assert model.search_.best_score_ > 0.9
    assert model.predict_proba([[1, 0]])[0, 1] > 0.9


@pytest.mark.parametrize("margin", [0, 2])
def test_the_search_describes_the_model_that_was_fitted(margin):
    cohort = make_cohort(effect=1.0, random_state=0)
    model = BayesSVC(margin=margin, random_state=0).fit(cohort.data, cohort.target)
    search, results, kept = model.search_, model.cv_results_, model.best_index_
    assert search.best_params_ == {"C": model.estimator_.C, "gamma": model.estimator_.gamma}
    assert model.best_params_ == results["params"][kept]
    assert model.best_params_["box"] == results["param_box"][kept] == model.estimator_.C
    assert 0.5 / model.best_params_["sigma"] ** 2 == pytest.approx(model.estimator_.gamma)
    assert model.best_score_ == search.best_score_ == results["mean_test_score"][kept]
    assert kept == model.kept_index_ == search.best_index_
    assert len(pd.DataFrame(results)) == 30
    # A narrow lead over the first candidate is not taken.
    assert (model.best_score_ == pytest.approx(results["mean_test_score"].max())) == (margin == 0)


def test_a_mistyped_value_costs_next_to_nothing():
    cohort = make_cohort(2090, 6, 500, n_risk_factors=1, random_state=0)
    X, y, risk = cohort.data, cohort.target, cohort.risk_factors[0]
    mistyped = X[:90].copy()
    mistyped.loc[y[:90].idxmin(), risk] *= 100
    clean, robust, fragile = (
        roc_auc_score(y[90:], model.fit(train, y[:90]).decision_function(X[90:]))
        for model, train in [
            (BayesSVC(n_iter=1), X[:90]),
            (BayesSVC(n_iter=1), mistyped),
            (BayesSVC(n_iter=1, standardize=True), mistyped),
        ]
    )
    assert clean - 0.02 < robust > fragile + 0.1


@pytest.mark.parametrize("class_weight", ["balanced", None, {0: 1, 1: 10}])
def test_risks_are_calibrated_however_the_classes_are_weighed(class_weight):
    cohort = make_cohort(4400, 5, 880, effect=1.0, random_state=0)
    # Every eleventh patient by outcome comes first, so that both parts have one event rate.
    order = np.argsort(cohort.target.to_numpy(), kind="stable").reshape(400, 11).T.ravel()
    X, y = cohort.data.to_numpy()[order], cohort.target.to_numpy()[order]
    model = BayesSVC(n_iter=1, class_weight=class_weight, random_state=0).fit(X[:400], y[:400])
    risks = model.predict_proba(X[400:])[:, 1]
    for third in np.array_split(np.argsort(risks), 3):
        assert risks[third].mean() == pytest.approx(y[400:][third].mean(), abs=0.06)
    assert_array_equal(model.predict(X[400:]), risks > model.threshold_)
    low, high = {"balanced": (0.12, 0.3), "None": (0.35, 1)}.get(str(class_weight), (0, 0.15))
    assert low < model.threshold_ < high


def test_scikit_learns_tools_take_the_risks(cohort):
    X, y, model = cohort.data, cohort.target, BayesSVC(n_iter=1, random_state=0)
    assert cross_val_score(model, X, y, scoring="neg_log_loss", cv=3).mean() > -0.4
    assert 0 < TunedThresholdClassifierCV(model, cv=2).fit(X, y).best_threshold_ < 1
    ax = matplotlib.figure.Figure().subplots()
    assert (
        CalibrationDisplay.from_estimator(
            model.fit(X, y), X, y, n_bins=5, strategy="uniform", ax=ax
        ).prob_true[-1]
        > 0.8
    )


def test_a_large_cohort_is_searched_on_a_part_and_fitted_whole():
    cohort = make_cohort(1500, 3, 150, random_state=0)
    model = BayesSVC(n_iter=1).fit(cohort.data, cohort.target)
    assert {(len(train), cohort.target[train].sum()) for train, _ in model.search_.cv} == {
        (600, 60)
    }
    assert model.estimator_.shape_fit_ == (1500, 3)


def test_score_pairs_a_named_outcome_by_name(cohort):
    X, y = (part.rename(index="P{}".format) for part in (cohort.data, cohort.target))
    model = BayesSVC(n_iter=1, random_state=0).fit(X, y[::-1])
    assert model.score(X, y[::-1]) == model.score(X, y.to_numpy()) > 0.85
