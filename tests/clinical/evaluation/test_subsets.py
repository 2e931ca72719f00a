import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.naive_bayes import GaussianNB

from skcellmix import (
    BayesSVC,
    NCASelector,
    compare_feature_subsets,
    cross_predict,
    make_cohort_pipeline,
    validate_classifier,
)
from skcellmix.datasets import make_cohort
from skcellmix.exceptions import RemarkWarning


def test_subsets_models_and_fold_counts(cohort, monkeypatch):
    fitted_on, fit = [], NCASelector.fit
    monkeypatch.setattr(
        NCASelector, "fit", lambda self, X, y: fitted_on.append(len(X)) or fit(self, X, y)
    )
    X = cohort.data.assign(stage=np.where(cohort.target, "IV", np.tile(["I", "II", None], 30)))
    X.loc[::9, "feature 0"] = np.nan
    noise = cohort.data.columns.difference(cohort.risk_factors)[:2]
    scores, features = compare_feature_subsets(
        X,
        cohort.target,
        sizes=[1, 3, 99],
        keep=["stage"],
        subsets={"noise": noise},
        selector=NCASelector(0.02, n_resamples=10),
        classifier=BayesSVC(n_iter=3),
        folds=[2, 3],
        n_repeats=1,
        random_state=0,
    )
    assert fitted_on == [45, 45, 60, 60, 60]
    assert list(scores.index.unique("subset")) == ["all", "selected", "top 1", "top 3", "noise"]
    assert len(scores) == 5 * 2 * 2
    tuned = scores.xs(("tuned", 3), level=["model", "folds"])
    assert tuned.loc["top 1", "balanced_accuracy"] > 0.95
    assert tuned.loc["noise", "balanced_accuracy"] < 0.7
    assert list(tuned.loc[["all", "top 3", "noise"], "n_features"]) == [9, 3, 2]
    assert (scores[["sigma", "box"]] > 0).all(axis=None)
    assert features.index[0] == "stage"
    assert features.loc["stage", "top 1"] == 1
    assert features["top 3"].sum() == pytest.approx(3)


def test_an_unknown_column_is_named(cohort):
    with pytest.raises(ValueError, match=r"no column 'featur 1'. Did you mean 'feature 1'"):
        compare_feature_subsets(cohort.data, cohort.target, subsets={"mine": ["featur 1"]})


def test_any_classifier_will_do_and_the_predictions_are_kept(cohort):
    X, y = cohort.data.assign(shield=-cohort.data[cohort.risk_factors[0]]), cohort.target
    options = {"folds": 3, "n_repeats": 1, "random_state": 0}
    quick = {"sizes": [], "selector": NCASelector(0.02, n_resamples=4)} | options
    result = compare_feature_subsets(X, y, models={"bayes": GaussianNB()}, **quick)
    kept = result.predictions.query("subset == 'all'").drop(columns=["subset", "model"])
    assert_frame_equal(kept, cross_predict(GaussianNB(), X, y, **options))
    assert result.scores["sigma"].isna().all()
    assert result.features.loc["shield", "odds_ratio_high"] < 1
    assert result.features.loc[cohort.risk_factors, "odds_ratio_low"].min() > 1
    other = compare_feature_subsets(X, y, classifier=GaussianNB(), **quick)
    assert list(other.scores.xs("tuned", level="model")["auc"]) == list(result.scores["auc"])


def test_an_external_cohort_is_scored_without_the_patients_already_seen():
    cohort = make_cohort(200, 4, 70, random_state=0)
    X, y = cohort.data, cohort.target
    quick = {"models": ["kernel", "logistic"], "sizes": None, "folds": 2, "n_repeats": 1}
    with pytest.warns(RemarkWarning, match="is in the cohort too"):
        result = compare_feature_subsets(X[:80], y[:80], external=(X[70:], y[70:]), **quick)
    model = make_cohort_pipeline().fit(X[:80], y[:80])
    expected = validate_classifier(model, X[80:], y[80:]).iloc[0]
    assert dict(result.scores.loc["external", "kernel", 0][expected.index]) == pytest.approx(
        dict(expected)
    )
    assert "weight" not in result.features
