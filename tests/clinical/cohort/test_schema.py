"""What was decided about a table stays with the model, and is applied to new patients."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline

from skcellmix import (
    BayesSVC,
    CohortEncoder,
    Equation,
    KernelLogistic,
    NCASelector,
    RiskEquation,
    fit_classifier,
    make_cohort_pipeline,
    predict_risks,
)
from skcellmix.exceptions import DataLossWarning, InputError, RemarkWarning
from tests.clinical.cohort import quiet, raw_patients

X = raw_patients()
y = X.pop("died")
NEW = raw_patients(40, seed=1).drop(columns="died")


def saved(fitted):
    return Equation.from_json(fitted.equation_.to_json())


@pytest.fixture(scope="module", params=["pipeline", "saved equation"])
def model(request):
    if request.param == "pipeline":
        return fit_classifier(make_cohort_pipeline(), X, y)
    return saved(fit_classifier(RiskEquation(), X, y))


@pytest.mark.parametrize(("missing", "code"), [(999, 999), ({"age": ["refused"]}, "Refused")])
@pytest.mark.parametrize(
    "estimator",
    [
        RiskEquation(),
        make_cohort_pipeline(),
        GridSearchCV(make_cohort_pipeline(), {"classifier__standardize": ["rank", True]}, cv=2),
        HistGradientBoostingClassifier(max_iter=20),
    ],
    ids=["equation", "pipeline", "search", "foreign"],
)
def test_a_model_remembers_the_codes_for_a_gap(estimator, missing, code):
    old, new = X.drop(columns="stage"), NEW.drop(columns="stage")[:3]
    old = old.assign(age=old["age"].astype(object).mask(old.index % 10 == 0, code))
    fitted = fit_classifier(estimator, old, y, missing=missing)
    blank = fitted.predict_proba(new.assign(age=np.nan))
    assert not np.allclose(blank, fitted.predict_proba(new.assign(age=80)), atol=0.02)
    for form in [fitted, *([saved(fitted)] if hasattr(fitted, "equation_") else [])]:
        assert_allclose(form.predict_proba(new.assign(age=code)), blank)
        risks = predict_risks(form, new.assign(age=code))
        assert_allclose(risks["risk"], blank[:, 1])
        assert risks["features_missing"].tolist() == [1, 1, 1]


def test_a_code_that_only_new_patients_have_is_remembered_too():
    equation = saved(fit_classifier(RiskEquation(), X, y, missing=999))
    assert_allclose(
        equation.risks(NEW[:2].assign(CRP=999)), equation.risks(NEW[:2].assign(CRP=None))
    )


@pytest.mark.parametrize(("column", "code"), [("smoker", 9), ("grade", 8), ("stage", "X")])
def test_a_code_that_a_column_never_had_is_a_gap(model, column, code):
    with pytest.warns(DataLossWarning, match=f"'{column}' has '?{code}"):
        risks = predict_risks(model, NEW[:1].assign(**{column: code}))
    assert_frame_equal(risks, predict_risks(model, NEW[:1].assign(**{column: np.nan})))


@pytest.mark.parametrize("coding", [{0: 1, 1: 2}, {0: -1, 1: 1}])
def test_another_coding_of_yes_and_no_is_refused(model, coding):
    with pytest.raises(InputError, match="'smoker' was coded 0 and 1"):
        predict_risks(model, NEW.assign(smoker=NEW["smoker"].map(coding)))


@pytest.mark.parametrize(
    ("column", "factor", "n_changed"),
    [("albumin", 10, 1), ("age", 12, 1), ("albumin", 0.1, 1), ("CRP", 10, 16), ("albumin", 10, 16)],
)
def test_other_units_are_named_for_one_patient_or_for_many(model, column, factor, n_changed):
    predict_risks(model, NEW)
    changed = NEW.assign(**{column: NEW[column] * np.where(NEW.index < n_changed, factor, 1)})
    for new in (changed, changed[:n_changed]):
        with pytest.warns(RemarkWarning, match=f"^Column '{column}' lies far outside"):
            predict_risks(model, new)


@pytest.mark.parametrize(
    "estimator", [KernelLogistic(), RiskEquation(), make_cohort_pipeline(), BayesSVC(n_iter=2)]
)
@pytest.mark.parametrize(("name", "n_values"), [("country", 6), ("patient_id", 50)])
def test_an_estimator_never_reads_the_index(estimator, name, n_values):
    def risks(table):
        seeded = {n: 0 for n in estimator.get_params() if n.endswith("random_state")}
        return estimator.set_params(**seeded).fit(table, y.to_numpy()).predict_proba(table)

    numbers = X.drop(columns="stage")
    index = pd.Index([f"C{i % n_values}" for i in range(len(X))], name=name)
    assert_allclose(risks(numbers.set_axis(index)), risks(numbers))


@quiet
@pytest.mark.parametrize("name", ["case", "donor"])
def test_every_fold_gives_a_column_the_same_role(name):
    # Some folds see just under a sixth as many values as rows, and others just over.
    values = np.random.default_rng(0).permutation(np.r_[:29, [0, 1, 2] * 57])
    model = make_pipeline(CohortEncoder(), KernelLogistic())
    fits = cross_validate(model, X.assign(**{name: values}), y, cv=KFold(5), return_estimator=True)
    assert len({tuple(fit[0].get_feature_names_out()) for fit in fits["estimator"]}) == 1


@pytest.mark.parametrize(
    "names", [("sex (1=male)", "sex (1=female partner)"), ("age>=65", "age>=80")]
)
def test_an_equals_sign_in_a_name_does_not_make_one_feature_of_two(names):
    older = X["age"] > 60
    table = X[["albumin"]].assign(**{names[0]: 1 * older, names[1]: X["smoker"] * ~older})
    selector = NCASelector(0.02, n_features_to_select=1, n_resamples=4, random_state=0)
    model = make_pipeline(CohortEncoder(), selector).set_output(transform="pandas")
    assert list(model.fit_transform(table, y)) == [names[0]]


@quiet
@settings(max_examples=30)
@given(
    seed=st.integers(0, 10**6),
    n_classes=st.integers(2, 3),
    code=st.sampled_from([999, -9, "refused"]),
    gaps=st.floats(0, 0.3),
)
def test_a_saved_equation_gives_the_fitted_ones_risks(seed, n_classes, code, gaps):
    rng = np.random.default_rng(seed)

    def spoilt(table):
        table = table.drop(columns="died").astype(object)
        return table.mask(rng.random(table.shape) < gaps).mask(rng.random(table.shape) < 0.1, code)

    old = raw_patients(150, seed)
    outcome = np.where(old.index % 5 < n_classes - 2, "moved", old["died"].map({0: "no", 1: "yes"}))
    fitted = fit_classifier(RiskEquation(), spoilt(old), outcome, "yes", missing=code)
    new = spoilt(raw_patients(30, seed + 1))
    new.loc[::4, "stage"], new.loc[1, "smoker"] = "IV", 7
    expected = fitted.predict_proba(new)
    assert np.ptp(expected[:, 0]) > 0
    assert_allclose(saved(fitted).risks(new.iloc[:, ::-1]), expected, rtol=0, atol=1e-12)
    assert_allclose(saved(fitted).risks(new.mask(new == code)), expected, rtol=0, atol=1e-12)
    assert_frame_equal(predict_risks(saved(fitted), new), predict_risks(fitted, new))
