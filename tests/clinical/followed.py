"""Simulated cohorts whose follow-up is as awkward as real ones', and the truth about them."""

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier

from tests.data import public


class Given(DummyClassifier):
    """Its risks are a column of the table."""

    def predict_proba(self, X):
        return np.c_[1 - X["risk"], X["risk"]]


def _table(rng, n, **columns):
    noise = {"age": rng.normal(60, 10, n).round(), "marker": rng.lognormal(size=n)}
    return pd.DataFrame(noise | {"sex": rng.choice(["F", "M"], n)} | columns)


def _observe(X, to_event, to_loss):
    return X.assign(days=np.ceil(np.minimum(to_event, to_loss))), 1 * (to_event <= to_loss)


def staggered(seed, n=600, ratio=1.0):
    """A drug goes to the later patients, who are followed for less time. The horizon is 1,095."""
    rng = np.random.default_rng(seed)
    drug = rng.integers(2, size=n)
    to_loss = np.where(drug, rng.uniform(180, 1300, n), rng.uniform(1300, 3000, n))
    return _observe(_table(rng, n, drug=drug), rng.exponential(2500 / ratio**drug), to_loss)


def late_centre(seed, n=600):
    """No patient of centre C has been followed for over 700 days. Nothing affects the event."""
    rng = np.random.default_rng(seed)
    centre = rng.choice([*"ABC"], n)
    to_loss = np.where(centre == "C", rng.uniform(100, 700, n), rng.uniform(700, 2500, n))
    return _observe(_table(rng, n, centre=centre), rng.exponential(2000, n), to_loss)


def mgus2():
    X = pd.read_csv(public("data/studies/competing/mgus2.csv"))
    return X, X.pop("outcome")


def mgus2_at_random(seed):
    """The real patients and follow-up, which is short for the old, with simulated events."""
    X, _ = mgus2()
    to_event = np.ceil(np.random.default_rng(seed).exponential(1000, len(X)))
    return X.assign(months=np.minimum(to_event, X["months"])), 1 * (to_event <= X["months"])


# The days on which the hazards change, and the cumulative hazards by then without surgery and with.
DAYS = [0, 90, 365, 3000]
COURSES = {
    "harms, then helps": ([0, 0.094, 0.55, 4], [0, 0.288, 0.36, 1]),
    "late only": ([0, 0.2, 0.5, 1.5], [0, 0.2, 1.4, 9]),
    "after the year": ([0, 0.1, 0.3, 1], [0, 0.1, 0.3, 9]),
}


def surgery(seed, course, n=2000):
    """The effect of surgery changes with time, and a quarter of the patients are lost in a year."""
    rng = np.random.default_rng(seed)
    operated, luck = rng.integers(2, size=n), rng.exponential(size=n)
    to_event = np.choose(operated, [np.interp(luck, h, DAYS, right=1e4) for h in COURSES[course]])
    return _observe(_table(rng, n, surgery=operated), to_event, rng.uniform(0, 1500, n))


def true_risks(course, horizon):
    return [-np.expm1(-np.interp(horizon, DAYS, hazards)) for hazards in COURSES[course]]
