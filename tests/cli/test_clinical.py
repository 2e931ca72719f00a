import pandas as pd

from skcellmix.datasets import make_cohort
from tests.cli import run
from tests.data import public


def test_evaluate_groups_a_patients_rows_by_their_id():
    noise = make_cohort(40, 4, 20, n_risk_factors=0, random_state=0)
    cohort = noise.data.assign(outcome=noise.target + 1).rename_axis("Patient ID")
    pd.concat([cohort] * 3).to_csv("cohort.csv", sep=";", decimal=",")
    scores = run(
        "evaluate cohort.csv --target outcome --positive 1 -o out.tsv --folds 2 --repeats 1"
    )
    assert scores["balanced_accuracy"].max() < 0.7
    assert set(pd.read_csv("out_features.tsv", sep="\t")["feature"]) == set(noise.data)


def test_evaluate_says_that_it_leaves_dates_out(cohort, capsys):
    admitted = pd.date_range("2020-01-01", periods=90).strftime("%d.%m.%Y")
    cohort.data.assign(admitted=admitted, died=cohort.target).to_csv("cohort.csv", index=False)
    run("evaluate cohort.csv --target died -o out.tsv --folds 2 --repeats 1 --jobs 1")
    assert "'admitted' holds dates" in capsys.readouterr().err
    assert set(pd.read_csv("out_features.tsv", sep="\t")["feature"]) == set(cohort.data)


def test_evaluate_runs_on_hcc_unedited():
    options = "--target Class --positive Dies -o out.tsv --folds 3 --repeats 1"
    assert run(["evaluate", public("data/hcc/text.csv"), *options.split()])["auc_low"].min() > 0.5
    ranked = pd.read_csv("out_features.tsv", sep="\t")["feature"]
    assert len(ranked) == 49
    assert {"Ascites", "Albumin"} < set(ranked)
