"""Accuracy of selection, tuning and evaluation. Nothing here is timed."""

import os
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import logit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from skcellmix import (
    BayesSVC,
    CohortEncoder,
    NCASelector,
    RiskEquation,
    estimate_hazard_ratios,
    estimate_odds_ratios,
    evaluate_classifier,
    fit_classifier,
    make_cohort_pipeline,
)
from skcellmix.clinical.cohort._censoring import FollowUp, censoring_weights, incidence
from skcellmix.clinical.factors._firth import logistic_slopes
from skcellmix.datasets import make_cohort
from tests.clinical import followed, make_shape
from tests.data import clinical_cohort, public

JOBS = int(os.environ.get("SKCELLMIX_JOBS", -1))
METRICS = ["auc", "balanced_accuracy"]
HORIZONS = {"lung": 365, "colon": 1095, "gbsg": 1460, "veteran": 90, "rotterdam": 2555, "mgus": 120}
QUICK = {
    "recommended": make_cohort_pipeline(0),
    "baseline": make_cohort_pipeline(0, model="logistic"),
    "equation": RiskEquation(),
}
BARE = make_pipeline(CohortEncoder(), NCASelector(random_state=0), BayesSVC(random_state=0))
FOREST = make_pipeline(CohortEncoder(), RandomForestClassifier(random_state=0))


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


def _scores(risks, y, rate, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    log_odds = logit(np.clip(risks, 1e-6, 1 - 1e-6))[:, None]
    return {
        "auc": roc_auc_score(y, risks, sample_weight=weights),
        "brier_skill": 1 - weights @ (risks - y) ** 2 / (weights @ (rate - y) ** 2),
        "slope": logistic_slopes(log_odds, y, weights)[0, 0],
    }


def _auc(model, X, y, X_new, y_new):
    return roc_auc_score(y_new, model.fit(X, y).predict_proba(X_new)[:, 1])


def _splits(y, n_splits=10, most=120):
    """Train on `most` patients, or 70% if that is fewer, and test on the others."""
    size = min(most, int(0.7 * len(y)))
    return StratifiedShuffleSplit(n_splits, train_size=size, random_state=0).split(y, y)


def _one_split(models, name, X, y, train, test):
    rows = []
    for label, model in models.items():
        fitted = clone(model).fit(X.iloc[train], y[train])
        scores = _scores(fitted.predict_proba(X.iloc[test])[:, 1], y[test], y[train].mean())
        selectors = [step for step in getattr(fitted, "steps", []) if hasattr(step[1], "support_")]
        kept = selectors[0][1].support_.mean() if selectors else np.nan
        rows.append({"cohort": name, "model": label, "columns kept": kept} | scores)
    return rows


def _show(rows):
    """Print means over the cohorts, and for the calibration slope their median."""
    table = pd.DataFrame(rows).groupby(["model", "cohort"], sort=False).mean()
    summary = table.groupby("model", sort=False).mean()
    summary["slope"] = table["slope"].groupby("model").median()
    print(summary.round(4).to_string())
    print(table["auc"].unstack("model", sort=False).round(3).to_string())


def _panel(cohorts, models):
    splits = (
        delayed(_one_split)(models, name, X, y, *split)
        for name, X, y in cohorts
        for split in _splits(y)
    )
    _show([row for rows in Parallel(JOBS)(splits) for row in rows])


def panel():
    _panel(real_cohorts("cohorts"), QUICK)
    X, y = clinical_cohort("hcc")
    _panel([("hcc", X, y.to_numpy())], QUICK)


def forest():
    _panel(real_cohorts("cohorts"), {"forest": FOREST})


def study():
    """Score the selector and the SVM with no arguments."""
    _panel(real_cohorts("cohorts"), {"bare": BARE})


def wide():
    _panel(real_cohorts("wide"), QUICK | {"bare": BARE, "forest": FOREST})


def noise():
    rngs = [np.random.default_rng(seed) for seed in range(4)]
    tables = [(pd.DataFrame(rng.normal(size=(600, 28))), rng.random(600) < 0.22) for rng in rngs]
    _panel([(i, X, 1 * y) for i, (X, y) in enumerate(tables)], QUICK | {"bare": BARE})


def follow_up():
    rows = []
    for name, X, events in real_cohorts("follow_up"):
        times, horizon = X.pop("time").to_numpy(), HORIZONS[name]
        y, weights = (
            events * (times <= horizon),
            censoring_weights(FollowUp.of(times, events, horizon)),
        )
        for train, test in _splits(y, 5, 150):
            known = {"X": X.iloc[train], "y": events[train], "missing": None}
            fits = {
                label: fit_classifier(model, time=times[train], horizon=horizon, **known)
                for label, model in QUICK.items()
            }
            fits["by weights"] = clone(QUICK["recommended"]).fit(
                X.iloc[train], y[train], classifier__sample_weight=weights[train]
            )
            fits["time ignored"] = clone(QUICK["baseline"]).fit(X.iloc[train], events[train])
            rate = np.average(y[train], weights=weights[train])
            rows += [
                {"cohort": name, "model": label}
                | _scores(fit.predict_proba(X.iloc[test])[:, 1], y[test], rate, weights[test])
                for label, fit in fits.items()
            ]
    _show(rows)


NULLS = {
    "staggered entry": (followed.staggered, "days", 1095),
    "a late centre": (followed.late_centre, "days", 1095),
    "mgus2, 120 months": (followed.mgus2_at_random, "months", 120),
    "mgus2, 240 months": (followed.mgus2_at_random, "months", 240),
}


def _null_findings(seed, make, time, horizon):
    (X, y), stated = make(seed), {"time": time, "missing": None}
    with warnings.catch_warnings(action="ignore"):
        hazards = estimate_hazard_ratios(X, y, **stated)
        odds = estimate_odds_ratios(X, y, horizon=horizon, **stated)
        model, stated = QUICK["recommended"], stated | {"horizon": horizon, "random_state": seed}
        scores = evaluate_classifier(model, X, y, 5, 1, **stated).iloc[0]
    return {
        "risk factor": hazards["risk_factor"].any(),
        "by the horizon": odds["risk_factor"].any(),
        "changes with time": hazards["changes_with_time"].any(),
        "beats chance": scores["auc_low"] > 0.5,
        "auc": scores["auc"],
    }


def unequal_follow_up():
    """Count the findings in 200 cohorts of each kind, where no feature affects the event."""
    for name, case in NULLS.items():
        rows = Parallel(JOBS)(delayed(_null_findings)(seed, *case) for seed in range(200))
        print(name, pd.DataFrame(rows).mean().round(3).to_dict(), flush=True)


def _is_called(seed):
    return estimate_hazard_ratios(*followed.staggered(seed), time="days")["risk_factor"].any()


def many_null_cohorts():
    """Two hundred cohorts measure a rate of 5% only to within 3 points."""
    called = Parallel(JOBS)(delayed(_is_called)(seed) for seed in range(2000))
    print(f"With staggered entry, a risk factor is called in {np.mean(called):.1%} of 2,000")


def competing_events():
    (X, y), stated = followed.mgus2(), {"time": "months", "pos_label": "progression"}
    for competing in ("death", None):
        for name, model in QUICK.items():
            with warnings.catch_warnings(action="ignore"):
                fitted = fit_classifier(model, X, y, horizon=240, competing=competing, **stated)
                risks = fitted.predict_proba(X)[:, 1]
            means = risks.mean(), risks[X["age"] >= 80].mean(), risks[X["age"] < 60].mean()
            print(f"{competing=}, {name}: all, from 80, under 60", np.round(means, 3))


def changing_effects():
    """Compare each group's mean risk with the truth, as Kaplan and Meier's estimate is."""
    for course, horizon in [("harms, then helps", 90), *((name, 365) for name in followed.COURSES)]:
        found, truth = defaultdict(list), followed.true_risks(course, horizon)
        for X, y in (followed.surgery(seed, course) for seed in range(10)):
            groups = X.groupby("surgery").indices.values()
            cut = FollowUp.of(X["days"].to_numpy(), y * (X["days"] <= horizon).to_numpy(), horizon)
            found["Kaplan-Meier"].append([incidence(cut, rows)[1][-1] for rows in groups])
            for name, model in QUICK.items():
                risks = fit_classifier(model, X, y, time="days", horizon=horizon).predict_proba(X)
                found[name].append([risks[rows, 1].mean() for rows in groups])
        print(course, horizon, np.round(truth, 3))
        for name, means in found.items():
            off = np.subtract(means, truth)
            print(f"  {name}: off by {off.mean(axis=0).round(3)}, at worst {np.abs(off).max():.3f}")


def _called(seed, **options):
    cohort = make_cohort(random_state=seed, **options)
    called = estimate_odds_ratios(cohort.data, cohort.target)["risk_factor"]
    return called[cohort.risk_factors].sum(), called.drop(cohort.risk_factors).any()


def risk_factors():
    _, false = np.array([_called(seed, n_risk_factors=0) for seed in range(200)]).T
    print(f"A feature of noise is called in {false.mean():.1%} of 200 cohorts")
    found, false = np.array([_called(seed, effect=1.2) for seed in range(200)]).T
    print(
        f"Three of 1.2 SD: {found.mean() / 3:.1%} called, all three in {np.mean(found == 3):.1%}"
        f" of 200 cohorts, and another feature in {false.mean():.1%}"
    )


def _mistyped(X, y):
    """Return the AUC before and after one patient's strongest measurement grows 100-fold."""
    X = CohortEncoder().fit_transform(X)
    measured = pd.DataFrame(X).loc[:, lambda table: table.nunique() > 2]
    column = measured.corrwith(pd.Series(y), method="spearman").abs().idxmax()
    model, aucs = make_cohort_pipeline(0), []
    for train, test in _splits(y, 3):
        spoilt = X[train]
        spoilt[np.flatnonzero(spoilt[:, column])[0], column] *= 100
        aucs.append([_auc(model, t, y[train], X[test], y[test]) for t in (X[train], spoilt)])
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
        models = {f"n_iter={n}": BayesSVC(n_iter=n, random_state=0) for n in (1, 30)}
        for label, model in (models | {"recommended": QUICK["recommended"]}).items():
            aucs = [_auc(model, X[:200], y[:200], X[200:], y[200:]) for X, y in cohorts]
            print(f"{shape}, 200 patients, {label}: AUC {np.mean(aucs):.3f}")


def _ranks_first(seed, effect):
    cohort = make_cohort(effect=effect, random_state=seed)
    selector = NCASelector(n_features_to_select=3, random_state=0).fit(cohort.data, cohort.target)
    return list(selector.get_feature_names_out()) == cohort.risk_factors


def _noise_scores(seed):
    X, y, _, _ = population(seed, n_risk_factors=0)
    selector = NCASelector(n_features_to_select=5, random_state=0)
    return [
        evaluate_classifier(model, features, y, 5, 1, random_state=0).loc[5, METRICS]
        for model, features in [
            (make_pipeline(selector, BayesSVC(n_iter=1)), X),
            (BayesSVC(n_iter=1), selector.fit_transform(X, y)),
        ]
    ]


def leakage():
    scores = np.mean(Parallel(JOBS)(delayed(_noise_scores)(seed) for seed in range(20)), axis=0)
    labels = ["top 5 in the folds", "top 5 beforehand"]
    print("20 cohorts of noise", pd.DataFrame(scores, labels, METRICS).round(3), sep="\n")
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


ACCURACY = [panel, follow_up, competing_events, unequal_follow_up, changing_effects]
ACCURACY += [
    many_null_cohorts,
    noise,
    risk_factors,
    study,
    forest,
    wide,
    steadiness,
    shapes,
    leakage,
    coverage,
]
