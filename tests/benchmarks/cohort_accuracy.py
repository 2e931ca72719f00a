"""Accuracy of selection, tuning and evaluation. Nothing here is timed."""

import os

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from skcellmix import BayesSVC, CohortEncoder, NCASelector, RidgeLogistic, evaluate_classifier
from skcellmix.datasets import make_cohort
from tests.clinical import make_shape
from tests.data import public

JOBS = int(os.environ.get("SKCELLMIX_JOBS", -1))
METRICS = ["auc", "balanced_accuracy", "brier_skill"]


def population(seed, n=90, **options):
    """Return a cohort of 2 events in 9, and 4,500 more patients like them."""
    cohort = make_cohort(n + 4500, 28, (n + 4500) * 2 // 9, random_state=seed, **options)
    X, y = scale(cohort.data), cohort.target.to_numpy()
    chosen = np.zeros(len(y), dtype=bool)
    chosen[np.flatnonzero(y)[: n * 2 // 9]] = chosen[np.flatnonzero(1 - y)[: n * 7 // 9]] = True
    return X[chosen], y[chosen], X[~chosen], y[~chosen]


def real_cohorts(folder):
    for path in sorted(public(f"data/{folder}").glob("*.csv*")):
        table = pd.read_csv(path)
        yield path.name.partition(".")[0], table.drop(columns="event"), table["event"].to_numpy()


def _scores(model, X, y, X_new, y_new):
    model.fit(X, y)
    risks = model.predict_proba(X_new)[:, 1] if hasattr(model, "predict_proba") else np.nan
    ranks = model.decision_function(X_new) if hasattr(model, "decision_function") else risks
    return {
        "auc": roc_auc_score(y_new, ranks),
        "balanced_accuracy": balanced_accuracy_score(y_new, model.predict(X_new)),
        "brier_skill": 1 - np.mean((risks - y_new) ** 2) / np.mean((y.mean() - y_new) ** 2),
    }


def _one_split(name, X, y, train, test):
    encoder = CohortEncoder().fit(X.iloc[train])
    known, new = encoder.transform(X.iloc[train]), encoder.transform(X.iloc[test])
    selector = NCASelector(random_state=0).fit(known, y[train])
    kept, third = selector.get_support(), selector.ranking_ <= max(X.shape[1] // 3, 1)
    every, untuned = np.ones_like(kept), BayesSVC(n_iter=1, random_state=0)
    plain = BayesSVC(box_range=(1, 2), n_iter=1, standardize=True, random_state=0)
    models = {
        "defaults": (kept, BayesSVC(random_state=0)),
        "n_iter=1": (kept, untuned),
        "a third of the features, n_iter=1": (third, untuned),
        "all features, n_iter=1": (every, untuned),
        "ridge logistic regression": (every, RidgeLogistic(random_state=0)),
        "SVM at the median distance, box 1, mean and SD": (every, plain),
        "random forest": (every, RandomForestClassifier(class_weight="balanced", random_state=0)),
    }
    return [
        {"cohort": name, "model": label, "features": len(set(encoder.sources_[used])) / X.shape[1]}
        | {"columns": used.mean()}
        | _scores(clone(model), known[:, used], y[train], new[:, used], y[test])
        for label, (used, model) in models.items()
    ]


def _panel(folder):
    """Train on 120 patients, or 70% if that is fewer, and test on the others, ten times."""
    splits = (
        delayed(_one_split)(name, X, y, *split)
        for name, X, y in real_cohorts(folder)
        for split in StratifiedShuffleSplit(
            10, train_size=min(120, int(0.7 * len(y))), random_state=0
        ).split(X, y)
    )
    table = pd.DataFrame([row for rows in Parallel(JOBS)(splits) for row in rows])
    print(table.groupby("model", sort=False).mean(numeric_only=True).round(4).to_string())
    pair = table[table["model"].isin(["defaults", "ridge logistic regression"])]
    print(pair.pivot_table(["auc", "brier_skill"], "cohort", "model").round(3).to_string())


def panel():
    _panel("cohorts")


def wide():
    _panel("wide")


def _mistyped(X, y):
    """Return the AUC before and after one patient's strongest measurement grows 100-fold."""
    X = CohortEncoder().fit_transform(X)
    splits = StratifiedShuffleSplit(3, train_size=min(120, int(0.7 * len(y))), random_state=0)
    measured = pd.DataFrame(X).loc[:, lambda table: table.nunique() > 2]
    column = measured.corrwith(pd.Series(y), method="spearman").abs().idxmax()
    model, aucs = make_pipeline(NCASelector(random_state=0), BayesSVC(random_state=0)), []
    for train, test in splits.split(X, y):
        spoilt = X[train]
        spoilt[np.flatnonzero(spoilt[:, column])[0], column] *= 100
        aucs.append(
            [_scores(model, t, y[train], X[test], y[test])["auc"] for t in (X[train], spoilt)]
        )
    return np.mean(aucs, axis=0)


def _shared_by_seeds(X, y):
    encoder = CohortEncoder().fit(X)
    selectors = [NCASelector(random_state=seed).fit(encoder.transform(X), y) for seed in range(4)]
    return len(set.intersection(*(set(encoder.sources_[s.ranking_ <= 5]) for s in selectors)))


def steadiness():
    names, *cohorts = zip(*real_cohorts("cohorts"), strict=True)
    cohorts = list(zip(*cohorts, strict=True))
    shared = Parallel(JOBS)(delayed(_shared_by_seeds)(*cohort) for cohort in cohorts)
    aucs = np.array(Parallel(JOBS)(delayed(_mistyped)(*cohort) for cohort in cohorts))
    table = {"top five shared by four seeds": shared, "AUC lost to a typo": -np.diff(aucs)[:, 0]}
    print(pd.DataFrame(table, names).round(4).to_string())


def shapes():
    for shape in ("ring", "checkerboard"):
        cohorts = [make_shape(shape, 2200, seed) for seed in range(5)]
        for n_iter in (1, 30):
            model = BayesSVC(n_iter=n_iter, random_state=0)
            aucs = [_scores(model, X[:200], y[:200], X[200:], y[200:])["auc"] for X, y in cohorts]
            print(f"{shape}, 200 patients, n_iter={n_iter}: AUC {np.mean(aucs):.3f}")


def _ranks_first(seed, effect):
    cohort = make_cohort(effect=effect, random_state=seed)
    selector = NCASelector(n_features_to_select=3, random_state=0).fit(cohort.data, cohort.target)
    return list(selector.get_feature_names_out()) == cohort.risk_factors


def _noise_scores(seed):
    X, y, _, _ = population(seed, n_risk_factors=0)
    selector = NCASelector(n_features_to_select=5, random_state=0)
    return [
        evaluate_classifier(model, features, y, 5, 1, random_state=0).loc[5, METRICS[:2]]
        for model, features in [
            (make_pipeline(NCASelector(), BayesSVC()), X),
            (make_pipeline(selector, BayesSVC()), X),
            (BayesSVC(), selector.fit_transform(X, y)),
        ]
    ]


def _noise_score(seed):
    cohort = make_cohort(n_risk_factors=0, random_state=seed)
    model = make_pipeline(NCASelector(), BayesSVC())
    return evaluate_classifier(model, cohort.data, cohort.target, 5, 1, random_state=0).loc[5]


def noise():
    scores = pd.DataFrame(Parallel(JOBS)(delayed(_noise_score)(seed) for seed in range(80)))
    print("80 cohorts", scores[METRICS].agg(["mean", "sem"]).round(3), sep="\n")


def leakage():
    scores = np.mean(Parallel(JOBS)(delayed(_noise_scores)(seed) for seed in range(20)), axis=0)
    labels = ["defaults", "top 5 in the folds", "top 5 beforehand"]
    print("20 cohorts of noise", pd.DataFrame(scores, labels, METRICS[:2]).round(3), sep="\n")
    for effect in (1.5, 1.2, 1.0):
        found = Parallel(JOBS)(delayed(_ranks_first)(seed, effect) for seed in range(100, 130))
        print(f"Three risk factors of {effect} SD rank first in {sum(found)} of 30 cohorts")


def _covers(model, seed, effect):
    """Compare the intervals with what the folds' own models score on new patients."""
    X, y, X_new, y_new = population(seed, effect=effect)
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
    ours = make_pipeline(NCASelector(random_state=0), BayesSVC(n_iter=1, random_state=0))
    cases = [("F-test, SVC", quick, effect, 200) for effect in (0.0, 0.7, 1.5)]
    cases.append(("NCASelector, BayesSVC(n_iter=1)", ours, 1.0, 50))
    table = {
        f"{label}, effect {effect}, {n} cohorts": pd.DataFrame(
            Parallel(JOBS)(delayed(_covers)(model, seed, effect) for seed in range(n))
        ).mean()
        for label, model, effect, n in cases
    }
    print(pd.DataFrame(table).T.round(3).to_string())


ACCURACY = [panel, wide, steadiness, shapes, noise, leakage, coverage]
