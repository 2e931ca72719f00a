"""Speed, growth and accuracy of selection, tuning and evaluation."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, minmax_scale, scale
from sklearn.svm import SVC
from skopt import BayesSearchCV

from skcellmix import BayesSVC, CohortEncoder, NCASelector, evaluate_classifier
from skcellmix.datasets import make_cohort
from tests.data import clinical_cohort

from .measure import compare, growth, measure


def _population(seed, n=90, **options):
    """Return a cohort of 2 events in 9, and 4,500 more patients like them."""
    cohort = make_cohort(n + 4500, 28, (n + 4500) * 2 // 9, random_state=seed, **options)
    X, y = scale(cohort.data), cohort.target.to_numpy()
    chosen = np.zeros(len(y), dtype=bool)
    chosen[np.flatnonzero(y)[: n * 2 // 9]] = chosen[np.flatnonzero(1 - y)[: n * 7 // 9]] = True
    return X[chosen], y[chosen], X[~chosen], y[~chosen]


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
    cohorts = [_population(seed, effect=1.0) for seed in range(20)]
    runs = [
        measure(tune, make, cohorts, repeats=1).times_by(1 / 20)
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
        "90 × 28, 30 steps, mean of 20 cohorts",
        runs[0],
        "BayesSearchCV",
        runs[1],
        agreement,
        held_out[0] >= held_out[1],
    )
    growth(
        "By patients",
        {90: runs[0], 900: measure(tune, our_search, [_population(0, 900, effect=1.0)], repeats=1)},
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
    return evaluate_classifier(pipeline, X, y, n_repeats=n_repeats, random_state=0, n_jobs=n_jobs)


def protocol():
    cohort = _population(0, effect=1.0)
    run = measure(evaluate, *cohort[:2], 50, 1, repeats=1)
    peer = measure(tune, stock_search, [cohort] * 3, repeats=1).times_by(900 / 3)
    score = run.answer["balanced_accuracy"].mean()
    compare(
        "900 fits; the peer only tunes",
        run,
        "BayesSearchCV",
        peer,
        f"balanced accuracy {score:.3f}",
        score > 0.5,
    )


def cores():
    X, y, _, _ = _population(0, effect=1.0)
    runs = {n: measure(evaluate, X, y, 15, n, repeats=1) for n in (1, 2)}
    growth("270 fits of the protocol, by workers, with their start-up", runs)
    pd.testing.assert_frame_equal(runs[1].answer, runs[2].answer, check_exact=True)


def accuracy():
    balanced = {"class_weight": "balanced"}
    models = {
        "NCASelector, BayesSVC": [NCASelector(), BayesSVC()],
        "one NCA fit, SVC": [NCASelector(n_resamples=0), StandardScaler(), SVC(**balanced)],
        "all features, SVC": [StandardScaler(), SVC(**balanced)],
        "all features, logistic": [StandardScaler(), LogisticRegression(**balanced)],
        "all features, forest": [RandomForestClassifier(**balanced)],
    }
    scores = {}
    for name in ("hepatitis", "hcc"):
        X, y = clinical_cohort(name)
        scores[name] = {
            label: evaluate_classifier(
                make_pipeline(CohortEncoder(), *steps), X, y, 5, 15, random_state=0, n_jobs=-1
            ).loc[5, "balanced_accuracy"]
            for label, steps in models.items()
        }
        pipeline = make_pipeline(CohortEncoder(), NCASelector(random_state=0), BayesSVC())
        kept = pipeline.fit(X, y)[1].get_support().mean()
        print(f"{name}: {kept:.0%} of the features kept; 10 folds:")
        print(
            evaluate_classifier(pipeline, X, y, 10, 1, random_state=0, n_jobs=-1)
            .round(3)
            .iloc[0]
            .to_dict()
        )
    table = pd.DataFrame(scores)
    print(table.assign(mean=table.mean(axis=1)).round(3))


def _ranks_first(seed, effect):
    cohort = make_cohort(effect=effect, random_state=seed)
    selector = NCASelector(n_features_to_select=3, random_state=0).fit(cohort.data, cohort.target)
    return list(selector.get_feature_names_out()) == cohort.risk_factors


def _noise_scores(seed):
    X, y, _, _ = _population(seed, n_risk_factors=0)
    selector = NCASelector(n_features_to_select=5, random_state=0)
    return [
        evaluate_classifier(model, features, y, 5, 1, random_state=0).loc[5, "balanced_accuracy"]
        for model, features in [
            (make_pipeline(NCASelector(), BayesSVC()), X),
            (make_pipeline(selector, BayesSVC()), X),
            (BayesSVC(), selector.fit_transform(X, y)),
        ]
    ]


def leakage():
    scores = np.mean(Parallel(-1)(delayed(_noise_scores)(seed) for seed in range(20)), axis=0)
    labels = ["defaults", "top 5 in the folds", "top 5 beforehand"]
    print("20 cohorts of noise:", dict(zip(labels, scores.round(3).tolist(), strict=True)))
    for effect in (1.5, 1.2, 1.0):
        found = Parallel(-1)(delayed(_ranks_first)(seed, effect) for seed in range(100, 130))
        print(f"Three risk factors of {effect} SD rank first in {sum(found)} of 30 cohorts")


def _covers(model, seed, effect):
    """Compare the intervals with what the folds' own models score on new patients."""
    X, y, X_new, y_new = _population(seed, effect=effect)
    row = evaluate_classifier(model, X, y, 5, 2, random_state=seed).loc[5]
    truths = []
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=seed)
    for train, _ in folds.split(X, y):
        predicted = model.fit(X[train], y[train]).predict(X_new)
        specificity, sensitivity = recall_score(y_new, predicted, average=None)
        truths.append(
            {
                "accuracy": np.mean(predicted == y_new),
                "sensitivity": sensitivity,
                "specificity": specificity,
                "balanced_accuracy": (sensitivity + specificity) / 2,
                "auc": roc_auc_score(y_new, model.decision_function(X_new)),
            }
        )
    return {
        name: row[f"{name}_low"] <= truth <= row[f"{name}_high"]
        for name, truth in pd.DataFrame(truths).mean().items()
    }


def coverage():
    quick = make_pipeline(SelectKBest(k=5), SVC(class_weight="balanced"))
    ours = make_pipeline(NCASelector(random_state=0), BayesSVC(random_state=0))
    cases = [("F-test, SVC", quick, effect, 200) for effect in (0.0, 0.7, 1.5)]
    cases.append(("NCASelector, BayesSVC", ours, 1.0, 100))
    table = {
        f"{label}, effect {effect}, {n} cohorts": pd.DataFrame(
            Parallel(-1)(delayed(_covers)(model, seed, effect) for seed in range(n))
        ).mean()
        for label, model, effect, n in cases
    }
    print(pd.DataFrame(table).T.round(3).to_string())


BENCHMARKS = [tuning, nca, protocol, cores, accuracy, leakage, coverage]
