import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcellmix import CohortEncoder, cross_predict
from skcellmix.clinical.cohort._cohort import prepare_cohort
from skcellmix.clinical.cohort._decisions import Stated

QUICK = {"folds": 3, "n_repeats": 2, "random_state": 0}
# It recognises a patient whom it has seen, and so scores 1 wherever there is a leak.
NEAREST = make_pipeline(CohortEncoder(), StandardScaler(), KNeighborsClassifier(1))
quiet = pytest.mark.filterwarnings("ignore::skcellmix.exceptions.SkcellmixWarning")


def prepare(table, **options):
    return prepared(table.drop(columns="died"), table["died"], **options)


def prepared(X, y, pos_label=None, **options):
    return prepare_cohort(X, y, Stated(pos_label, **options))


def predict(table, **options):
    return cross_predict(NEAREST, table.drop(columns="died"), table["died"], **QUICK, **options)


def visits(n_patients=40, n_visits=3, shuffled=True):
    """Simulate visits of patients who are noise, and say whose each row is."""
    rng = np.random.default_rng(0)
    patients = np.arange(n_patients).repeat(n_visits)
    patients = rng.permutation(patients) if shuffled else patients
    values = rng.normal(size=(n_patients, 4))[patients] + rng.normal(0, 0.01, (len(patients), 4))
    died = rng.permutation(n_patients)[patients] % 2
    return pd.DataFrame(values, columns=list("abcd")).assign(died=died), patients


def raw_patients(n=200, seed=0):
    """Simulate a table as a hospital keeps it, in which age, CRP and smoking raise the risk."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(60, 10, n).round(),
            "albumin": rng.normal(3.8, 0.4, n).round(2),
            "CRP": rng.lognormal(1, 0.7, n).round(2),
            "smoker": rng.integers(2, size=n),
            "grade": rng.integers(1, 4, size=n),
            "stage": rng.choice(["I", "II", "III"], n),
        }
    )
    log_odds = (table["age"] - 60) / 8 + np.log(table["CRP"]) + table["smoker"] - 2
    return table.assign(died=(rng.logistic(size=n) < log_odds).astype(int))


def assert_whole(predictions, patients):
    folds = predictions.groupby([patients[predictions["row"]], "repeat"])["fold"].nunique()
    assert folds.max() == 1
    assert predictions["patient"].nunique() == len(set(patients))
