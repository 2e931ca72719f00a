"""Speed and growth of selection, tuning and evaluation."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import minmax_scale, scale
from sklearn.svm import SVC
from skopt import BayesSearchCV

from skcellmix import (
    BayesSVC,
    NCASelector,
    compare_predictions,
    cross_predict,
    evaluate_classifier,
    make_cohort_pipeline,
    score_predictions,
)
from skcellmix.cli import main
from skcellmix.datasets import make_cohort
from skcellmix.io import read_cohort
from tests.data import public

from .cohort_accuracy import ACCURACY, population
from .measure import compare, growth, measure


def stock_search(seed):
    space = {"C": (1e-4, 1e4, "log-uniform"), "gamma": (5e-9, 5e7, "log-uniform")}
    svc = SVC(class_weight="balanced")
    return BayesSearchCV(
        svc, space, n_iter=30, cv=5, scoring="balanced_accuracy", random_state=seed
    )


def our_search(seed):
    return BayesSVC(random_state=seed)


def tune(make_model, cohorts):
    return [make_model(seed).fit(X, y) for seed, (X, y, _, _) in enumerate(cohorts)]


def tuning():
    cohorts = [population(seed, effect=1.0) for seed in range(12)]
    runs = [
        measure(tune, make, cohorts, repeats=1).times_by(1 / 12)
        for make in (our_search, stock_search)
    ]
    held_out = [
        np.mean(
            [
                balanced_accuracy_score(y, model.predict(X))
                for model, (_, _, X, y) in zip(run.answer, cohorts, strict=True)
            ]
        )
        for run in runs
    ]
    agreement = "held-out balanced accuracy {:.3f} against {:.3f}".format(*held_out)
    compare(
        "90 × 28, 30 steps, mean of 12 cohorts",
        runs[0],
        "BayesSearchCV",
        runs[1],
        agreement,
        held_out[0] >= held_out[1],
    )
    growth(
        "By patients",
        {90: runs[0], 900: measure(tune, our_search, [population(0, 900, effect=1.0)], repeats=1)},
    )


def our_nca(X, y):
    model = NCASelector(1 / len(y), standardize=False, class_weight=None, n_resamples=0)
    return model.fit(X, y).feature_weights_


def their_nca(X, y):
    from ncfs import NCFS

    # Its objective is a sum over patients where ours is a mean, so its λ is n times ours.
    return np.abs(NCFS(reg=1.0).fit(X, y).coef_)


def nca():
    def data(n, rescale):
        cohort = make_cohort(n, 30, n // 2, random_state=0)
        return rescale(cohort.data), cohort.target.to_numpy()

    # ncfs takes far fewer steps on features in [0, 1], and compiles on its first call.
    for label, rescale in [("scaled to [0, 1]", minmax_scale), ("standardised", scale)]:
        run = measure(our_nca, *data(500, rescale), repeats=3)
        peer = measure(their_nca, *data(500, rescale))
        same = set(np.argsort(run.answer)[-3:]) == set(np.argsort(peer.answer)[-3:])
        agreement = f"first calls {run.times[0]:.2f} s and {peer.times[0]:.1f} s"
        compare(f"One fit, 500 × 30, {label}", run, "ncfs", peer, agreement, same)
    large = measure(our_nca, *data(5000, scale), repeats=1)
    growth("Standardised, by patients", {500: run, 5000: large})


def evaluate(X, y, n_repeats, n_jobs):
    pipeline = make_pipeline(NCASelector(), BayesSVC())
    return evaluate_classifier(pipeline, X, y, (3, 5, 10), n_repeats, random_state=0, n_jobs=n_jobs)


def protocol():
    cohort = population(0, effect=1.0)
    run = measure(evaluate, *cohort[:2], 5, 1, repeats=1)
    peer = measure(tune, stock_search, [cohort] * 2, repeats=1).times_by(90 / 2)
    score = run.answer["balanced_accuracy"].mean()
    found = f"balanced accuracy {score:.3f}"
    compare("90 fits; the peer only tunes", run, "BayesSearchCV", peer, found, score > 0.5)


def cores():
    X, y, _, _ = population(0, effect=1.0)
    runs = {n: measure(evaluate, X, y, 5, n, repeats=1) for n in (1, 2)}
    growth("90 fits of selection and tuning, by workers, with their start-up", runs)
    pd.testing.assert_frame_equal(runs[1].answer, runs[2].answer, check_exact=True)


def write_report(path):
    command = ["evaluate", path, "--target", "event"]
    with TemporaryDirectory() as folder:
        scores, page = Path(folder, "scores.tsv"), Path(folder, "report.html")
        assert main([*map(str, [*command, "-o", scores, "--report", page])]) == 0
        return pd.read_table(scores)["auc"][0]


def report():
    path = public("data/cohorts/heart_failure.csv")
    X = pd.read_csv(path)
    y = X.pop("event")
    run = measure(write_report, path, repeats=1)
    peer = measure(tune, stock_search, [(scale(X), y, None, None)], repeats=1)
    label = "The default evaluate --report on heart_failure, against one stock search"
    compare(label, run, "BayesSearchCV", peer, f"AUC {run.answer:.3f}", run.answer > 0.7)


def repeats():
    """The default's AUC against 15 repeats, and against the study's model, at a report's 10 folds.

    The study's model is too slow to repeat on every cohort, so only its mean is steady.
    """
    runs = {"default": ("kernel", 3), "15 repeats": ("kernel", 15), "study": ("svm", 1)}
    table = pd.DataFrame(columns=list(runs), dtype=float)
    for path in sorted(public("data/cohorts").glob("*.csv")):
        X = read_cohort(path)
        y = X.pop("event")
        # Each run has its own seed, so that the default's folds are not among the 15 repeats.
        for seed, (run, (name, n_repeats)) in enumerate(runs.items()):
            model = make_cohort_pipeline(model=name)
            scores = evaluate_classifier(model, X, y, 10, n_repeats, random_state=seed, n_jobs=-1)
            table.loc[path.stem, run] = scores.loc[10, "auc"]
        print(path.stem, table.loc[path.stem].round(3).to_dict())
    gaps = (table["default"] - table["15 repeats"]).abs()
    print("mean", table.mean().round(3).to_dict())
    print(f"Repeats move the AUC by {gaps.mean():.3f} on average, and {gaps.max():.3f} at most")
    assert gaps.mean() <= 0.01


def verdicts():
    """How often two equally good learners are told apart, and one is said to beat chance."""
    for effect in (0, 0.4, 0.7, 1.2):
        rng, y, found = np.random.default_rng(0), np.arange(90) < 25, []
        for seed in range(300):
            halves = rng.normal(size=(2, 90, 14)) + effect * y[:, None] * (np.arange(14) < 3)
            one, other = (
                cross_predict(LogisticRegression(), X, y, 10, 1, random_state=seed) for X in halves
            )
            lead = compare_predictions(one, other).iloc[0]
            differ = lead["auc_difference_low"] * lead["auc_difference_high"] > 0
            found.append((differ, score_predictions(one)["auc_low"].item() > 0.5))
        print("Shift {}: told apart {:.1%}, beats chance {:.1%}".format(effect, *np.mean(found, 0)))


def fit(model, X, y):
    model.fit(X, y)


def _fit_time(model, n_patients, n_features):
    cohort = make_cohort(n_patients, n_features, n_patients * 2 // 9, effect=1.0, random_state=0)
    return measure(fit, model, scale(cohort.data), cohort.target.to_numpy())


def scaling():
    selector = NCASelector(random_state=0)
    for label, runs in [
        ("patients, 28 features", {n: _fit_time(selector, n, 28) for n in (240, 2400)}),
        ("features, 100 patients", {n: _fit_time(selector, 100, n) for n in (1000, 10_000)}),
    ]:
        growth(f"NCASelector by {label}", runs)
        small, large = (run.seconds for run in runs.values())
        print(f"  {large / small:.1f} times as long")
        assert large <= 10 * small, "it grows faster than linearly"
    ours, plain = (_fit_time(model, 2400, 28) for model in (our_search(0), SVC()))
    print(f"BayesSVC on 2,400 × 28{ours}, or {ours.seconds / plain.seconds:.0f} plain SVC fits")
    assert ours.seconds <= 150 * plain.seconds, "tuning costs too many fits"


BENCHMARKS = [report, repeats, verdicts, tuning, nca, protocol, cores, scaling, *ACCURACY]
