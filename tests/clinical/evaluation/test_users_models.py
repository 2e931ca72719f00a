"""A user's model runs as it is, and scores what scikit-learn says that it scores."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skcellmix import (
    CohortEncoder,
    KernelLogistic,
    RidgeLogistic,
    RiskEquation,
    cross_predict,
    evaluate_classifier,
    fit_classifier,
    make_cohort_pipeline,
    predict_risks,
)
from skcellmix.exceptions import InputError, RemarkWarning
from tests.clinical.cohort import assert_whole, quiet, raw_patients, visits

X = raw_patients()
y = X.pop("died")
FOLDS = StratifiedKFold(4, shuffle=True, random_state=0)
NUMBERS = make_pipeline(SimpleImputer(), StandardScaler())
ENTRANCES = [
    CohortEncoder(),
    make_column_transformer((NUMBERS, ["age", "CRP"]), (OneHotEncoder(), ["stage"])),
    make_column_transformer((NUMBERS, [0, 2, 3])),
    make_column_transformer((NUMBERS, slice(0, 5)), remainder=OneHotEncoder()),
    make_column_transformer((NUMBERS, make_column_selector(dtype_include="number"))),
    FunctionTransformer(lambda table: table.iloc[:, :4].fillna(0) / 10),
]
CLASSIFIERS = [
    LogisticRegression(max_iter=1000),
    GaussianNB(),
    RandomForestClassifier(5, max_depth=3, random_state=0),
    RidgeLogistic(),
    GridSearchCV(LogisticRegression(max_iter=1000), {"C": [0.01, 1]}, cv=2),
]


def assert_scores_as_scikit_learn(model, X, y, folds, **stated):
    metrics = {"auc": "roc_auc", "accuracy": "accuracy", "sensitivity": "recall"}
    metrics |= {"balanced_accuracy": "balanced_accuracy", "brier": "neg_brier_score"}
    theirs = cross_validate(model, X, y, cv=folds, scoring=metrics, error_score="raise")
    ours = evaluate_classifier(model, X, y, folds, **stated).iloc[0]
    for name in metrics:
        assert ours[name] == pytest.approx(abs(theirs[f"test_{name}"].mean()), abs=1e-9), name


def balanced(table, n_each=48):
    """Ours pool the folds and scikit-learn averages them, which is the same for equal folds."""
    rows = table.groupby("died").head(n_each).reset_index(drop=True)
    return rows.drop(columns="died"), rows["died"]


@quiet
@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    entrance=st.sampled_from(ENTRANCES),
    classifier=st.sampled_from(CLASSIFIERS),
    n_folds=st.sampled_from([2, 3, 4]),
    form=st.sampled_from(["splitter", "repeated", "list"]),
    gaps=st.floats(0, 0.2),
)
def test_scores_are_those_of_cross_validate(seed, entrance, classifier, n_folds, form, gaps):
    X, y = balanced(raw_patients(400, seed))
    X[["age", "CRP"]] = X[["age", "CRP"]].mask(np.random.default_rng(seed).random((96, 2)) < gaps)
    folds = RepeatedStratifiedKFold(
        n_splits=n_folds, n_repeats=1 + (form == "repeated"), random_state=seed
    )
    folds = list(folds.split(X, y)) if form == "list" else folds
    assert_scores_as_scikit_learn(make_pipeline(entrance, classifier), X, y, folds)


@quiet
@pytest.mark.parametrize("name", ["ID", "admitted"])
@pytest.mark.parametrize("key", [[1, 3, 4], slice(1, 5)])
def test_columns_that_are_picked_by_position_do_not_shift(name, key):
    X, y = balanced(raw_patients(400))
    X.insert(0, name, np.arange(96) if name == "ID" else pd.date_range("2020", periods=96))
    model = make_pipeline(make_column_transformer((NUMBERS, key)), LogisticRegression())
    assert_scores_as_scikit_learn(model, X, y, FOLDS)
    assert_scores_as_scikit_learn(model, X, y, FOLDS, drop=[name])


def test_a_model_whose_other_columns_would_shift_is_asked_about():
    table = X.drop(columns="stage")
    table.insert(0, "ID", range(200))
    picker = make_column_transformer((NUMBERS, [1, 3]), remainder="passthrough")
    for stated in ({}, {"drop": ["ID"]}, {"id_column": "ID"}):
        with pytest.raises(InputError, match="pick its columns by name"):
            evaluate_classifier(make_pipeline(picker, GaussianNB()), table, y, **stated)


def test_positions_behind_another_step_are_not_shifted_either():
    table = X.drop(columns="stage")
    table.insert(0, "ID", range(200))
    picker = make_column_transformer((StandardScaler(), [1]))
    model = make_pipeline(SimpleImputer(), picker, GaussianNB())
    for stated in ({}, {"drop": ["ID"]}, {"id_column": "ID"}):
        with pytest.raises(InputError, match="pick its columns by name") as error:
            evaluate_classifier(model, table, y, **stated)
        assert "drop=" not in str(error.value)
    risks = cross_val_predict(model, table, y, cv=KFold(2), method="predict_proba")[:, 1]
    assert_allclose(cross_predict(model, table, y, KFold(2), keep=["ID"])["risk"], risks)


@pytest.mark.parametrize("model", [make_cohort_pipeline(), RiskEquation()])
def test_a_fitted_model_takes_the_table_that_it_was_fitted_to(model):
    fitted = fit_classifier(model, X, y, drop=["grade"])
    assert_allclose(fitted.predict_proba(X), fitted.predict_proba(X.drop(columns="grade")))


def test_a_cohorts_own_patients_are_not_new_to_an_inner_fold():
    table = X.assign(albumin=X["albumin"].mask(X.index == 0, 40), stage=["IV", *X["stage"][1:]])
    fitted = fit_classifier(CalibratedClassifierCV(make_cohort_pipeline(), cv=2), table, y)
    with pytest.warns(RemarkWarning, match="'age' lies far"):
        predict_risks(fitted, X[1:2].assign(age=700))


def test_splits_may_be_masks_and_say_when_they_allow_no_auc():
    table, outcome, site = X[["age"]][:40], y[:40], np.arange(40) % 2
    masks = [(site != held_out, site == held_out) for held_out in (0, 1)]
    expected = cross_predict(GaussianNB(), table, outcome, [map(np.flatnonzero, m) for m in masks])
    assert cross_predict(GaussianNB(), table, outcome, masks).equals(expected)
    with pytest.warns(RemarkWarning, match="No split holds out both outcomes"):
        assert evaluate_classifier(GaussianNB(), table, outcome, KFold(40))["auc"].isna().all()


def test_a_model_gets_the_date_that_it_uses():
    X, y = balanced(raw_patients(400))
    X["admitted"] = pd.Timestamp("2020") + pd.to_timedelta(X["age"] * 9, "D")
    year = FunctionTransformer(lambda table: table["admitted"].dt.year.to_frame())
    picking = make_pipeline(make_column_transformer((year, ["admitted"])), GaussianNB())
    assert_scores_as_scikit_learn(picking, X, y, FOLDS)
    with pytest.raises(InputError, match=r"'admitted' holds dates.*`keep=\['admitted'\]`"):
        evaluate_classifier(make_pipeline(year, GaussianNB()), X, y)
    assert_scores_as_scikit_learn(make_pipeline(year, GaussianNB()), X, y, FOLDS, keep=["admitted"])


def wrappers(cv):
    ours, members = make_cohort_pipeline(), [("kernel", make_cohort_pipeline())]
    members += [("equation", RiskEquation())]
    plain, last = [("kernel", KernelLogistic()), ("bayes", GaussianNB())], LogisticRegression()
    return {
        "stack": StackingClassifier(members, last, cv=cv),
        "stack in a pipeline": make_pipeline(
            CohortEncoder(), StackingClassifier(plain, last, cv=cv)
        ),
        "calibration": CalibratedClassifierCV(ours, cv=cv),
        "threshold": TunedThresholdClassifierCV(ours, cv=cv, thresholds=5),
        "search": GridSearchCV(ours, {"classifier__standardize": ["rank", True]}, cv=cv),
        "vote": VotingClassifier(members, voting="soft"),
    }


@quiet
@pytest.mark.parametrize("cv", [2, StratifiedGroupKFold(2)], ids=["number", "by group"])
@pytest.mark.parametrize("name", wrappers(2))
def test_wrappers_work_with_groups_and_keep_their_parameters(name, cv):
    (table, patients), model = visits(), wrappers(cv)[name]
    X, y, before = table.drop(columns="died"), table["died"], repr(clone(model).get_params())
    assert_whole(cross_predict(model, X, y, 2, 1, groups=patients, random_state=0), patients)
    fitted = fit_classifier(model, X, y, groups=patients, random_state=0, id_column=None)
    assert repr(fitted.get_params()) == repr(model.get_params()) == before
    assert_allclose(predict_risks(fitted, X)["risk"], fitted.predict_proba(X)[:, 1])


@pytest.mark.parametrize("name", wrappers(2))
def test_wrappers_give_the_risks_of_cross_val_predict(name):
    model, folds = wrappers(2)[name], KFold(2)
    risks = cross_val_predict(model, X, y, cv=folds, method="predict_proba")[:, 1]
    assert_allclose(cross_predict(model, X, y, folds)["risk"], risks)


def test_a_seed_makes_a_random_model_repeat_without_being_written_into_it():
    model = make_pipeline(CohortEncoder(), RandomForestClassifier(3))
    first, second = (fit_classifier(model, X, y, random_state=0) for _ in range(2))
    assert_allclose(first.predict_proba(X), second.predict_proba(X))
    assert first[-1].random_state is None


def test_a_splitter_is_told_the_patients_and_may_not_part_them():
    table, patients = visits()
    X, y = table.drop(columns="died"), table["died"]
    assert_whole(cross_predict(GaussianNB(), X, y, GroupKFold(4), groups=patients), patients)
    for folds in (FOLDS, list(FOLDS.split(X, y))):
        with pytest.raises(InputError, match="one patient's rows on both sides"):
            cross_predict(GaussianNB(), X, y, folds, groups=patients)


def test_eight_events_get_eight_folds():
    rows = np.r_[np.flatnonzero(y)[:8], np.flatnonzero(y == 0)[:50]]
    model = make_cohort_pipeline(model="logistic")
    assert evaluate_classifier(model, X.iloc[rows], y.iloc[rows], n_repeats=1).index.tolist() == [8]
    with pytest.raises(InputError, match="`folds=8`"):
        evaluate_classifier(model, X.iloc[rows], y.iloc[rows], folds=10)
