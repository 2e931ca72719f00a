import numpy as np
import pandas as pd
import pytest
import sklearn
from pandas.testing import assert_frame_equal
from scipy.stats import binomtest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from skcellmix import (
    BayesSVC,
    CohortEncoder,
    NCASelector,
    evaluate_classifier,
    sensitivity_scorer,
    specificity_scorer,
)
from skcellmix.clinical._metrics import FoldResult, summarize
from skcellmix.datasets import make_cohort
from tests.data import clinical_cohort

QUICK = {"folds": 5, "n_repeats": 2, "random_state": 0}


class FirstColumn(ClassifierMixin, BaseEstimator):
    """Answers what the first column says, so its scores are known."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return X[:, 0]


@pytest.fixture
def coded():
    """Event 1 and no event 2; 15 of 20 events and 63 of 70 others are answered right."""
    return np.repeat([1, 2, 2, 1], [15, 5, 63, 7])[:, None], np.repeat([1, 2], [20, 70])


def test_scores_are_for_the_named_event_with_wilsons_intervals(coded):
    table = evaluate_classifier(FirstColumn(), *coded, n_repeats=2, pos_label=1)
    assert list(table.index) == [3, 5, 10]
    row = table.loc[10]
    names = ["sensitivity", "specificity", "balanced_accuracy", "accuracy", "majority_accuracy"]
    assert list(row[names]) == pytest.approx([0.75, 0.9, 0.825, 78 / 90, 70 / 90])
    wilson = binomtest(15, 20).proportion_ci(method="wilson")
    assert list(row[["sensitivity_low", "sensitivity_high"]]) == pytest.approx(wilson, abs=2e-4)
    swapped = evaluate_classifier(FirstColumn(), *coded, pos_label=2, **QUICK)
    assert swapped.loc[5, "sensitivity"] == pytest.approx(0.9)


def test_the_event_is_never_guessed(coded):
    with pytest.raises(ValueError, match=r"coded 1, 2.*pos_label"):
        evaluate_classifier(FirstColumn(), *coded)
    with pytest.raises(ValueError, match=r"no outcome 'dead'. Did you mean 'died'"):
        evaluate_classifier(
            GaussianNB(), coded[0], np.where(coded[1] == 1, "died", "lived"), pos_label="dead"
        )
    booleans = evaluate_classifier(FirstColumn(), coded[0] == 1, coded[1] == 1, **QUICK)
    assert booleans.loc[5, "sensitivity"] == 0.75


def test_scorers(coded):
    model = FirstColumn().fit(*coded)
    assert sensitivity_scorer(1)(model, *coded) == 0.75
    assert specificity_scorer(1)(model, *coded) == 0.9
    with pytest.raises(ValueError, match="pos_label"):
        sensitivity_scorer()(model, *coded)
    grid = {"priors": [[0.99, 0.01], [0.001, 0.999]]}
    search = GridSearchCV(GaussianNB(), grid, scoring=specificity_scorer(1), error_score="raise")
    assert search.fit(*coded).best_params_ == {"priors": [0.001, 0.999]}


def test_auc_matches_scikit_learn_on_ties():
    rng = np.random.default_rng(0)
    y, scores, rows = rng.integers(2, size=50), rng.integers(5, size=50), np.arange(50)
    summary = summarize([FoldResult(rows, y, scores)], y, 1, rows, 0.95)
    assert summary["auc"] == pytest.approx(roc_auc_score(y, scores))


@pytest.mark.parametrize("model", [GaussianNB(), RidgeClassifier()])
def test_auc_points_at_the_event_whichever_label_it_has(cohort, model):
    first = evaluate_classifier(model, cohort.data, 2 - cohort.target, pos_label=1, **QUICK)
    assert first.loc[5, "auc"] > 0.9


def test_selection_inside_the_folds_finds_nothing_in_noise():
    pipeline = make_pipeline(SelectKBest(k=5), GaussianNB())
    cohorts = [make_cohort(90, 200, n_risk_factors=0, random_state=seed) for seed in range(12)]
    table = pd.concat(evaluate_classifier(pipeline, c.data, c.target, **QUICK) for c in cohorts)
    assert table["balanced_accuracy"].mean() == pytest.approx(0.5, abs=0.04)
    assert ((table["auc_low"] < 0.5) & (table["auc_high"] > 0.5)).mean() > 0.8


@pytest.mark.parametrize("routing", [False, True])
def test_groups_stop_a_patient_leaking_between_folds(routing):
    noise = make_cohort(60, 5, 30, n_risk_factors=0, random_state=0)
    X = pd.concat([noise.data] * 3).rename_axis("patient")
    y, nearest = np.tile(noise.target, 3), KNeighborsClassifier(1)
    assert evaluate_classifier(nearest, X.to_numpy(), y, **QUICK).loc[5, "accuracy"] > 0.9
    with pytest.raises(ValueError, match=r"several rows.*groups=X\.index"):
        evaluate_classifier(nearest, X, y)
    with sklearn.config_context(enable_metadata_routing=routing):
        for model in (nearest, make_pipeline(CohortEncoder(), BayesSVC(n_iter=1))):
            row = evaluate_classifier(model, X, y, groups=X.index, **QUICK).loc[5]
            assert row["accuracy_low"] < 0.5 < row["accuracy_high"]
            assert row["accuracy_high"] - row["accuracy_low"] > 0.2


def test_three_classes():
    row = evaluate_classifier(GaussianNB(), *load_iris(return_X_y=True), pos_label=0, **QUICK).loc[
        5
    ]
    assert row["sensitivity"] == row["auc"] == 1 > row["balanced_accuracy"] > 0.9


def test_one_seed_decides_even_unseeded_steps_for_any_n_jobs(cohort):
    one, two = (
        evaluate_classifier(ExtraTreesClassifier(3), cohort.data, cohort.target, n_jobs=n, **QUICK)
        for n in (1, 2)
    )
    assert_frame_equal(one, two, check_exact=True)


def test_a_warning_from_the_folds_is_shown_once(cohort):
    pipeline = make_pipeline(NCASelector(100, n_resamples=0), GaussianNB())
    with pytest.warns(UserWarning, match="In 10 of 10 folds: Every weight") as caught:
        evaluate_classifier(pipeline, cohort.data, cohort.target, **QUICK)
    assert len(caught) == 1


def test_an_id_column_and_a_small_class_are_named(cohort):
    with pytest.warns(UserWarning, match="'patient_id' looks like a patient id"):
        evaluate_classifier(
            GaussianNB(), cohort.data.assign(patient_id=range(90)), cohort.target, **QUICK
        )
    with pytest.raises(ValueError, match="Class 1 has 20 patients, too few for 25 folds"):
        evaluate_classifier(GaussianNB(), cohort.data, cohort.target, folds=25)


def test_hepatitis_from_gaps_to_scores():
    pipeline = make_pipeline(CohortEncoder(), NCASelector(), BayesSVC())
    table = evaluate_classifier(pipeline, *clinical_cohort("hepatitis"), 10, 1, random_state=0)
    assert table.loc[10, "balanced_accuracy_low"] > 0.5
