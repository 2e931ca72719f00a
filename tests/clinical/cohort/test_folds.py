"""The user's splitters are used as they are, and groups reach those that take them."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, TargetEncoder

from skcellmix import BayesSVC, CohortEncoder, cross_predict
from skcellmix.exceptions import InputError, RemarkWarning
from tests.clinical.cohort import assert_whole, quiet, visits


class Spy(ClassifierMixin, BaseEstimator):
    """Notes whether it is asked about a patient, in column 0, whom it was trained on."""

    log = []  # noqa: RUF012

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y, groups=None):
        self.classes_, self.seen_ = np.unique(y), set(X[:, 0])
        assert groups is None or len(set(zip(X[:, 0], groups, strict=True))) == len(self.seen_)
        return self

    def predict_proba(self, X):
        self.log.append(not self.seen_.isdisjoint(X[:, 0]))
        return np.c_[X[:, 1] < 0, X[:, 1] >= 0] * 0.8 + 0.1

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def search(cv):
    return GridSearchCV(Spy(), {"unused": [0, 1]}, cv=cv, error_score="raise")


def run(model):
    table, patients = visits()
    Spy.log.clear()
    X = np.c_[patients, table["a"]]
    assert_whole(cross_predict(model, X, table["died"], 2, 1, groups=patients), patients)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        search(GroupKFold(3)),
        make_pipeline(FunctionTransformer(), CalibratedClassifierCV(Spy(), cv=GroupKFold(2))),
        CalibratedClassifierCV(search(GroupKFold(2)), cv=GroupKFold(2)),
    ],
    ids=["search", "pipeline", "nested"],
)
def test_groups_are_routed_to_the_splitters_that_take_them(model, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        run(model)
        assert sklearn.get_config()["enable_metadata_routing"] == routing
    assert len(Spy.log) >= 8
    assert not any(Spy.log)


@pytest.mark.parametrize("cv", [3, KFold(3)])
def test_another_splitter_is_left_alone_and_named(cv):
    with pytest.warns(RemarkWarning, match="inner folds of GridSearchCV may part"):
        run(search(cv))
    assert any(Spy.log)


def test_a_model_that_cannot_route_is_still_scored_by_patient():
    run(make_pipeline(CohortEncoder(), AdaBoostClassifier(n_estimators=2)))


@quiet
@pytest.mark.parametrize(
    "encoder", [TargetEncoder(), make_column_transformer((TargetEncoder(cv=3), ["ward"]))]
)
@pytest.mark.parametrize("classifier", [LogisticRegression(), BayesSVC(n_iter=1)])
def test_a_target_encoder_works_with_repeated_patients(encoder, classifier):
    table, patients = visits()
    X, model = pd.DataFrame({"ward": patients % 4}), make_pipeline(encoder, classifier)
    assert_whole(cross_predict(model, X, table["died"], 2, 1, groups=patients), patients)


@pytest.mark.parametrize("splitter", [TimeSeriesSplit(3), KFold(3)])
def test_a_copied_row_does_not_replace_the_users_splitter(splitter):
    table = visits(60, 1)[0].iloc[[*range(60), 3]].reset_index(drop=True)
    y = table.pop("died")
    used = BayesSVC(n_iter=2, cv=splitter).fit(table, y).search_.cv
    assert [list(test) for _, test in used] == [list(test) for _, test in splitter.split(table)]


def test_a_splitter_that_parts_a_patient_is_refused():
    table, patients = visits()
    with pytest.raises(InputError, match="one patient's rows on both sides"):
        BayesSVC(cv=TimeSeriesSplit(3)).fit(table[list("abcd")], table["died"], patients)


def test_an_estimator_keeps_the_groups_that_it_is_given_whole():
    table, patients = visits()
    folds = BayesSVC(n_iter=2).fit(table[list("abcd")], table["died"], patients).search_.cv
    assert all(set(patients[train]).isdisjoint(patients[test]) for train, test in folds)
