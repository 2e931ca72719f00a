import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from pandas.testing import assert_frame_equal
from scipy.stats import binomtest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from skcellmix import (
    BayesSVC,
    CohortEncoder,
    NCASelector,
    cross_predict,
    evaluate_classifier,
    sensitivity_scorer,
    specificity_scorer,
    validate_classifier,
)
from skcellmix.datasets import make_cohort
from skcellmix.exceptions import DataLossWarning, InputError, RemarkWarning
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
    table = evaluate_classifier(FirstColumn(), *coded, [3, 5, 10], 2, pos_label=1)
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
    X += np.random.default_rng(0).normal(0, 1e-6, X.shape)
    assert evaluate_classifier(nearest, X.to_numpy(), y, **QUICK).loc[5, "accuracy"] > 0.9
    with pytest.warns(UserWarning, match="'patient' count as one patient"):
        assert evaluate_classifier(nearest, X, y, **QUICK).loc[5, "accuracy"] < 0.65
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
    with pytest.raises(ValueError, match="'patient_id' identifies patients"):
        evaluate_classifier(
            GaussianNB(), cohort.data.assign(patient_id=range(90)), cohort.target, **QUICK
        )
    with pytest.raises(ValueError, match="Class 1 has 20 patients, too few for 25 folds"):
        evaluate_classifier(GaussianNB(), cohort.data, cohort.target, folds=25)


def test_hepatitis_from_gaps_to_scores():
    pipeline = make_pipeline(CohortEncoder(), NCASelector(), BayesSVC())
    table = evaluate_classifier(pipeline, *clinical_cohort("hepatitis"), 3, 1, random_state=0)
    assert table.loc[3, "balanced_accuracy_low"] > 0.5


def test_cross_predict_keeps_each_patients_held_out_answers(cohort):
    X, y = cohort.data.rename(index="P{}".format), np.where(cohort.target, "died", "lived")
    table = cross_predict(GaussianNB(), X, y, [2, 3], 2, "died", random_state=0)
    assert set(table.groupby(["folds", "repeat", "patient"]).size()) == {1}
    assert len(table) == 4 * 90
    fold = table.query("folds == 3 and repeat == 1 and fold == 2")
    held = X.index.isin(fold["patient"])
    model = GaussianNB().fit(X[~held], y[~held])
    assert list(fold["risk"]) == pytest.approx(model.predict_proba(X[held])[:, 0])
    assert list(fold["prediction"]) == list(model.predict(X[held]))
    assert list(fold["truth"]) == list(y[held])
    assert cross_predict(RidgeClassifier(), X, y, 2, 1, "died")["risk"].isna().all()


@pytest.mark.parametrize("kind", ["reordered", "anndata", "polars"])
def test_every_kind_of_table_gives_one_answer(cohort, kind):
    X, y = (part.rename(index="P{}".format) for part in (cohort.data, cohort.target))
    groups = pd.Series(np.arange(90) // 2, X.index)
    model = make_pipeline(CohortEncoder(), NCASelector(0.02, n_resamples=2), BayesSVC(n_iter=1))
    expected = cross_predict(model, X, y, 2, 1, groups=groups, random_state=0)
    if kind == "polars":
        X, y, groups = pl.DataFrame(X.to_dict("list")), pl.Series(y.tolist()), groups.to_numpy()
    else:
        X, y, groups = anndata.AnnData(X) if kind == "anndata" else X, y[::-1], groups[::-1]
    assert_frame_equal(cross_predict(model, X, y, 2, 1, groups=groups, random_state=0), expected)


def test_an_outside_cohort_is_scored_without_a_refit(monkeypatch):
    cohort = make_cohort(300, 5, 90, effect=0.8, random_state=0)
    X, y = cohort.data, cohort.target.map({1: "Died", 0: "Lived"})
    model = GaussianNB().fit(X[:100], y[:100])
    monkeypatch.setattr(GaussianNB, "fit", lambda *_: pytest.fail("It was fitted again."))
    new = X[100:].iloc[:, ::-1].rename(columns=str.upper).assign(note="none")
    scores, table = validate_classifier(
        model, new, y[100:].str.lower(), "died", return_predictions=True
    )
    risks, row = model.predict_proba(X[100:])[:, 0], scores.loc["outside"]
    assert list(table["risk"]) == list(risks)
    assert row["auc"] == pytest.approx(roc_auc_score(cohort.target[100:], risks))
    assert row["brier"] == pytest.approx(brier_score_loss(cohort.target[100:], risks))
    assert row["auc_low"] < row["auc"] < row["auc_high"]
    with pytest.raises(ValueError, match=r"has 'gone', but the model knows only 'Died', 'Lived'"):
        validate_classifier(model, X, y.replace("Died", "gone"), "Died")
    with pytest.raises(ValueError, match="no column 'feature 0'"):
        validate_classifier(model, X.iloc[:, 1:], y, "Died")


@pytest.mark.parametrize(("n_blank", "gap"), [(5, np.nan), (4, "?")])
def test_new_patients_who_lack_most_features_are_refused(cohort, n_blank, gap):
    X, y = cohort.data, cohort.target
    model = make_pipeline(CohortEncoder(), GaussianNB()).fit(X, y)
    new = X.assign(**dict.fromkeys(X.columns[:n_blank], gap))
    for apply in (model.predict_proba, lambda new: validate_classifier(model, new, y)):
        with pytest.raises(
            InputError, match=f"'feature 0', 'feature 1'.* {n_blank} of the model's 8"
        ):
            apply(new)
    with pytest.warns(DataLossWarning, match="'feature 0' is blank for all"):
        model.predict(X.assign(**{"feature 0": gap}))


@pytest.mark.parametrize("n_blank", [8, 5])
def test_a_patient_who_lacks_most_features_is_not_scored(cohort, n_blank):
    X, y = cohort.data.copy(), cohort.target
    model = make_pipeline(CohortEncoder(), GaussianNB()).fit(X, y)
    X.iloc[7, :n_blank] = np.nan
    with pytest.warns(DataLossWarning, match="Patient 7 lacks most features"):
        answers = validate_classifier(model, X, y, return_predictions=True)[1]
    assert set(X.index) - set(answers["row"]) == {7}


def test_gaps_that_go_with_the_outcome_are_named(cohort):
    X = cohort.data.assign(lactate=cohort.data["feature 0"].mask(cohort.target == 1))
    with pytest.warns(RemarkWarning, match="'lactate' is blank goes with the outcome"):
        cross_predict(make_pipeline(CohortEncoder(), GaussianNB()), X, cohort.target, 2, 1)
