import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import balanced_accuracy_score, make_scorer
from sklearn.model_selection import GroupKFold, ShuffleSplit, cross_val_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from skopt import BayesSearchCV

from skcellmix import BayesSVC
from skcellmix.datasets import make_cohort


def test_sigma_and_box_describe_the_model_and_the_search(cohort):
    model = BayesSVC(n_iter=np.int64(9), random_state=0).fit(cohort.data, cohort.target)
    svc = SVC(C=model.box_, gamma=1 / (2 * model.sigma_**2), class_weight="balanced")
    X, search = scale(cohort.data), model.search_
    assert_allclose(
        model.decision_function(cohort.data),
        svc.fit(X, cohort.target).decision_function(X),
        atol=1e-6,
    )
    assert isinstance(search, BayesSearchCV)
    assert len(search.cv_results_["params"]) == 9
    assert search.optimizers_[0].acq_func == "LCB"
    svc.set_params(class_weight=search.estimator.class_weight)
    scores = cross_val_score(svc, X, cohort.target, cv=search.cv, scoring="balanced_accuracy")
    assert search.best_score_ == pytest.approx(scores.mean())


@pytest.mark.parametrize("seed", range(5))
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


def test_only_a_clear_lead_displaces_the_first_candidate():
    X, y = make_blobs(
        200, centers=[(i, j) for i in range(4) for j in range(4)], cluster_std=0.1, random_state=0
    )
    checkers = BayesSVC(random_state=0).fit(X, (y + y // 4) % 2)
    assert checkers.search_.best_score_ > 0.95
    assert checkers.search_.cv_results_["mean_test_score"][0] < 0.7

    noise = make_cohort(effect=1.0, random_state=0)
    careful, greedy = (
        BayesSVC(margin=m, random_state=0).fit(noise.data, noise.target).search_ for m in (2, 0)
    )
    assert careful.best_index_ == 0
    assert greedy.best_score_ == greedy.cv_results_["mean_test_score"].max() > careful.best_score_
