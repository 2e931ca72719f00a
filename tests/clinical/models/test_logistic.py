import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, logsumexp
from sklearn import config_context
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss, roc_auc_score

from skcellmix import KernelLogistic, RidgeLogistic, RiskEquation, make_cohort_pipeline
from skcellmix.clinical.factors._firth import logistic_slopes
from skcellmix.clinical.models import _laplace, _logistic
from skcellmix.datasets import make_cohort
from skcellmix.exceptions import InputError
from tests.clinical import make_shape

MODELS = [KernelLogistic, RidgeLogistic, RiskEquation]


def simulate(n, effects, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, len(effects)))
    risks = expit(X @ effects - 1)
    return X, (rng.random(n) < risks).astype(int), risks


def test_the_evidence_is_the_integral_that_it_stands_for():
    X, y, _ = simulate(200, [1.0])
    outcome = _laplace.Outcome(np.eye(2)[y][:, None])
    a, b = np.meshgrid(np.linspace(-3, 1, 120), np.linspace(-1, 3, 120))
    log_odds = a[..., None] + b[..., None] * X[:, 0]
    likelihood = np.sum(y * log_odds - np.logaddexp(0, log_odds), axis=-1)
    amplitudes = np.array([0.125, 0.5, 4])
    exact = [logsumexp(likelihood - (b / s) ** 2 / 2) - np.log(s) for s in amplitudes]
    ours = [_laplace.find_mode(X, outcome, s, None).evidence for s in amplitudes]
    prior = -amplitudes / _laplace.AMPLITUDE_SCALE
    assert_allclose(np.diff(ours), np.diff(exact + prior), atol=0.03)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("n_features", [28, 400])
def test_noise_gets_the_event_rate(model, n_features):
    skills = []
    for seed in range(3):
        X, y, _ = simulate(400, np.zeros(n_features), seed)
        risks = model().fit(X[:100], y[:100]).predict_proba(X[100:])[:, 1]
        skills.append(
            1 - np.mean((risks - y[100:]) ** 2) / np.mean((y[:100].mean() - y[100:]) ** 2)
        )
    assert np.mean(skills) > -0.03


@pytest.mark.parametrize("model", MODELS)
def test_risks_are_neither_too_bold_nor_too_timid(model):
    slopes = []
    for seed in range(5):
        X, y, _ = simulate(2150, np.linspace(0, 0.8, 12), seed)
        risks = model().fit(X[:150], y[:150]).predict_proba(X[150:])[:, 1:]
        slopes.append(logistic_slopes(logit(risks), y[150:], np.ones(2000))[0, 0])
    assert 0.8 < np.mean(slopes) < 1.25


def test_the_kernel_follows_a_curve_that_the_baseline_cannot():
    X, _ = make_shape("ring", 700, seed=0)
    y = np.hypot(*X.T) < 0.7
    kernel, line = (
        roc_auc_score(y[200:], model().fit(X[:200], y[:200]).predict_proba(X[200:])[:, 1])
        for model in MODELS[:2]
    )
    assert kernel > 0.95 > 0.6 > line


def test_a_few_strong_features_are_found_among_many():
    X, y, _ = simulate(700, np.r_[2, 2, np.zeros(600)])
    kernel, line = (
        roc_auc_score(y[150:], model().fit(X[:150], y[:150]).predict_proba(X[150:])[:, 1])
        for model in MODELS[:2]
    )
    assert kernel > 0.88 > 0.75 > line


def test_landmarks_give_the_risks_of_the_whole_kernel(monkeypatch):
    X, y, _ = simulate(300, [1, -1, 0.5])
    whole = KernelLogistic().fit(X, y).predict_proba(X)
    monkeypatch.setattr(_logistic, "MOST_LANDMARKS", 60)
    model = KernelLogistic(random_state=0).fit(X, y)
    assert len(model.surface_.parts[0].landmarks) == 60
    assert_allclose(model.predict_proba(X), whole, atol=0.02)


@pytest.mark.parametrize("model", MODELS)
def test_the_middle_of_three_classes_gets_its_risk(model):
    rng = np.random.default_rng(0)
    codes = rng.choice(3, 900, p=[0.5, 0.3, 0.2])
    X, names = rng.normal(size=(900, 3)) + np.outer(codes, [3, 0, 0]), np.array(list("abc"))
    fitted = model().fit(X[:300], names[codes[:300]])
    risks = fitted.predict_proba(X[300:])
    assert roc_auc_score(codes[300:] == 1, risks[:, 1]) > 0.93
    assert_allclose(risks.mean(axis=0), np.bincount(codes[300:]) / 600, atol=0.04)
    assert np.isnan(fitted.threshold_)


@pytest.mark.parametrize("model", MODELS)
def test_classes_that_lie_far_apart_get_firm_risks(model):
    X, y = load_iris(return_X_y=True)
    assert log_loss(y[1::2], model().fit(X[::2], y[::2]).predict_proba(X[1::2])) < 0.2


def followed(n, seed=0):
    """Simulate times to an event, of which many are cut short, and the true risk by time 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    rate = 0.6 * np.exp(0.7 * X[:, 0])
    ended, lost = rng.exponential(1 / rate), rng.exponential(1.2, n)
    times, events = np.minimum(ended, lost), ended <= lost
    return X, events & (times <= 1), np.c_[times, events, np.ones(n)], 1 - np.exp(-rate)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("in_whole_steps", [False, True])
def test_follow_up_gives_the_risk_by_the_horizon(model, in_whole_steps):
    X, y, follow_up, truth = followed(900)
    if in_whole_steps:
        follow_up[:, [0, 2]] = np.ceil(12 * follow_up[:, [0, 2]]) - 1
    fitted = model().fit(X, y, follow_up=follow_up)
    assert np.abs(fitted.predict_proba(X)[:, 1] - truth).mean() < 0.05
    assert fitted.threshold_ == pytest.approx(truth.mean(), abs=0.04)
    assert y.mean() < truth.mean() - 0.1


def test_the_event_may_be_the_first_class():
    X, y, follow_up, _ = followed(150)
    plain, named = (
        RidgeLogistic().fit(X, labels, follow_up=follow_up)
        for labels in (y, np.where(y, "died", "lived"))
    )
    assert_allclose(named.predict_proba(X)[:, 0], plain.predict_proba(X)[:, 1])
    assert_allclose(named.coef_, -plain.coef_)


def test_follow_up_that_cannot_be_used_is_refused():
    X, y, follow_up, _ = followed(60)
    for bad in (follow_up[:, :2], -follow_up, follow_up * [np.nan, 1, 1]):
        with pytest.raises(InputError, match="time, 1 or 0 for the event"):
            KernelLogistic().fit(X, y, follow_up=bad)
    with pytest.raises(InputError, match="an event by the horizon"):
        KernelLogistic().fit(X, follow_up[:, 1], follow_up=follow_up)


@pytest.mark.parametrize("model", MODELS)
def test_a_patients_rows_count_once(model, cohort):
    X, y = cohort.data.to_numpy(), cohort.target.to_numpy()
    rows = np.tile(np.arange(90), 3)
    once = model().fit(X, y).predict_proba(X)
    assert_allclose(model().fit(X[rows], y[rows], groups=rows).predict_proba(X), once, atol=1e-5)
    assert np.abs(model().fit(X[rows], y[rows]).predict_proba(X) - once).max() > 0.05


@pytest.mark.parametrize("model", MODELS)
def test_units_offsets_and_constant_columns_change_nothing(model, cohort):
    changed = (cohort.data * [1e6, *[1] * 7] + [0, 1e8, *[0] * 6]).assign(constant=0.1)
    plain, other = (model().fit(X, cohort.target).predict_proba(X) for X in (cohort.data, changed))
    assert_allclose(other, plain, atol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_nothing_but_constants_gives_the_event_rate(model):
    X, y = np.ones((40, 2)), np.arange(40) < 10
    assert_allclose(model().fit(X, y).predict_proba(X)[:, 1], 0.25, atol=1e-3)


def test_the_baselines_penalty_follows_the_signal():
    weak, strong = (
        RidgeLogistic().fit(*simulate(300, np.full(5, effect))[:2]) for effect in (0, 1.0)
    )
    assert strong.C_ > 10 * weak.C_
    assert_allclose(strong.coef_, np.ones((1, 5)), atol=0.4)


def test_bad_weights_name_the_patient_or_the_class(cohort):
    with pytest.raises(InputError, match="patient 3 is negative"):
        KernelLogistic().fit(cohort.data, cohort.target, sample_weight=1 - 2 * np.eye(90)[3])
    with pytest.raises(InputError, match="class 0 is zero"):
        KernelLogistic().fit(cohort.data, cohort.target, sample_weight=cohort.target)


@pytest.mark.parametrize("name", ["kernel", "logistic", "svm"])
def test_the_recipe_takes_a_raw_table_and_routes_weights(name):
    cohort = make_cohort(160, 5, 60, random_state=0)
    X = cohort.data.assign(site=pd.Series(np.resize(["a", "b", "c", None], 160)))
    X.iloc[::9, 0] = np.nan
    # The second half's outcomes are reversed, and have no weight.
    first = np.arange(160) < 80
    y = np.where(first, cohort.target, 1 - cohort.target)
    model = make_cohort_pipeline(0, model=name)
    if name == "svm":
        model.set_params(selector__n_resamples=20, classifier__n_iter=2)
    with config_context(enable_metadata_routing=True):
        risks = model.fit(X, y, sample_weight=1.0 * first).predict_proba(X)[:, 1]
    assert roc_auc_score(cohort.target[80:], risks[80:]) > 0.9
    assert_array_equal(model.predict(X), risks > model[-1].threshold_)


def test_the_recipe_names_its_models():
    with pytest.raises(InputError, match="'kernel', 'logistic', 'svm'"):
        make_cohort_pipeline(model="forest")
