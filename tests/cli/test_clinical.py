import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from skcellmix import BayesSVC, RiskEquation
from skcellmix.cli import main
from skcellmix.datasets import make_cohort
from tests.cli import run
from tests.clinical import followed
from tests.clinical.cohort import visits
from tests.data import CASES, public

QUICK = "-o out.tsv --folds 2 --repeats 1 --jobs 1"


def test_evaluate_groups_a_patients_rows_by_their_id():
    noise = make_cohort(40, 4, 20, n_risk_factors=0, random_state=0)
    cohort = noise.data.assign(outcome=noise.target + 1).rename_axis("Patient ID")
    pd.concat([cohort] * 3).to_csv("cohort.csv", sep=";", decimal=",")
    scores = run(f"evaluate cohort.csv --target outcome --positive 1 {QUICK}")
    assert scores["balanced_accuracy"].max() < 0.7
    assert set(pd.read_csv("out_features.tsv", sep="\t")["feature"]) == set(noise.data)


def test_evaluate_says_that_it_leaves_dates_out(cohort, capsys):
    admitted = pd.date_range("2020-01-01", periods=90).strftime("%d.%m.%Y")
    cohort.data.assign(admitted=admitted, died=cohort.target).to_csv("cohort.csv", index=False)
    run(f"evaluate cohort.csv --target died {QUICK}")
    assert "'admitted' holds dates" in capsys.readouterr().err
    assert set(pd.read_csv("out_features.tsv", sep="\t")["feature"]) == set(cohort.data)


def test_evaluate_runs_on_hcc_unedited():
    options = f"--target Class --positive Dies --report r.html {QUICK}"
    scores = run(["evaluate", public("data/hcc/text.csv"), *options.split()])
    assert scores.query("model == 'kernel'")["auc_low"].min() > 0.5
    ranked = pd.read_csv("out_features.tsv", sep="\t")["feature"]
    assert len(ranked) == 49
    assert {"Ascites", "Albumin"} < set(ranked)
    assert "The model beats chance" in Path("r.html").read_text(encoding="utf-8")


def test_evaluate_follows_the_id_that_repeats_whatever_comes_before_it(capsys):
    options = f"--target died --keep a --method svm {QUICK}".split()
    first, second = (
        run(["evaluate", CASES / f"{name}.csv", *options])
        for name in ("patient_first", "r_rownames_patient")
    )
    assert_frame_equal(first, second)
    assert capsys.readouterr().err.count("72 rows, 24 patients, 4 features") == 2
    assert pd.read_csv("out_features.tsv", sep="\t", index_col=0).loc["a", "selected"] == 1


def test_a_report_that_cannot_be_written_is_refused_at_once(capsys):
    assert (
        main(["evaluate", "sig.tsv", "--target", "x", "-o", "out.tsv", "--report", "report.pdf"])
        == 1
    )
    assert "report.pdf must end in .html" in capsys.readouterr().err


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    monkeypatch.setitem(BayesSVC.__init__.__kwdefaults__, "n_iter", 2)


@pytest.fixture
def new():
    """Write a cohort, and return patients like it."""
    cohort = make_cohort(160, 3, 60, n_risk_factors=2, random_state=0)
    table = cohort.data.round(4).assign(smoker=np.tile(["Yes", "No"], 80), seen="2020-01-31")
    table = table.assign(fate=cohort.target.map({1: "Died", 0: "Lived"}))
    table.index = pd.Index([f"P{i:03}" for i in range(160)], name="patient")
    table[:60].to_csv("cohort.csv")
    return table[60:].copy()


PREDICT = "predict cohort.csv new.csv --target fate --positive died -o out.tsv"


def test_predict_gives_risks_and_validates_where_the_outcome_is_known(new, capsys):
    events = new["fate"] == "Died"
    new["smoker"], new["fate"] = new["smoker"].str.upper(), new["fate"].str.lower()
    new.loc[new.index[:10], "fate"], new.loc["P070", "smoker"] = None, None
    new.iloc[:, ::-1].assign(note=["<5", *range(99)]).to_csv("new.csv")
    risks = run(PREDICT)
    assert list(risks.index) == list(new.index)
    auc = roc_auc_score(events[10:], risks["risk"][10:])
    printed = capsys.readouterr()
    assert auc > 0.85
    assert "on 90 rows with an outcome" in printed.out
    assert f"auc                {auc:.2f} (" in printed.out
    assert "no training patient" not in printed.err

    new.loc[["P070"], ["smoker", "feature 2", "feature 0", "feature 1"]].to_csv(
        "new.csv", index=False
    )
    assert run(PREDICT)["risk"].to_dict() == {1: pytest.approx(risks.loc["P070", "risk"])}
    assert not capsys.readouterr().out


def test_predict_names_other_units_known_patients_and_absent_columns(new, capsys):
    known = pd.read_csv("cohort.csv", index_col=0)
    known = pd.concat([known[:1].assign(smoker=None), known[1:2].rename(index={"P001": "anew"})])
    pd.concat([known, new.assign(**{"feature 1": new["feature 1"] * 10})]).to_csv("new.csv")
    run(PREDICT)
    printed = capsys.readouterr()
    assert printed.err.count("'feature 1' lies far outside") == 1
    assert "Patient 'P000', 'anew' is in the cohort too" in printed.err
    assert "on 100 rows" in printed.out
    new.set_axis([f"P{i:03}" for i in range(100)]).rename_axis("patient").to_csv("new.csv")
    run(PREDICT)
    printed = capsys.readouterr()
    assert "has an id of the cohort, but other values" in printed.err
    assert "on 100 rows" in printed.out
    new.drop(columns="smoker").to_csv("new.csv")
    assert main(PREDICT.split()) == 1
    assert "The new patients have no column 'smoker'" in capsys.readouterr().err


def test_predict_says_when_the_risks_are_worthless(capsys):
    noise = make_cohort(45, 3, 20, n_risk_factors=0, random_state=0)
    noise.data.assign(died=noise.target)[:40].to_csv("cohort.csv", index=False)
    noise.data[40:].to_csv("new.csv", index=False)
    assert len(run("predict cohort.csv new.csv --target died -o out.tsv")) == 5
    assert "Do not rely on them" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "option"), [("patient_id", "--drop"), ("Kennung", "--id")])
def test_an_id_that_is_dropped_or_named_keeps_patients_whole(name, option, capsys):
    table, patients = visits(50, 4)
    table.assign(**{name: [f"K{p}" for p in patients]}).to_csv("cohort.csv", index=False)
    run(f"evaluate cohort.csv --target died {option} {name} {QUICK}")
    printed = capsys.readouterr()
    assert "200 rows, 50 patients, 4 features" in printed.err
    assert "does not clearly beat chance" in printed.out


@pytest.mark.parametrize(
    ("column", "values", "option", "answers"),
    [
        (
            "smoker",
            np.resize([0, 1, 0, 9], 90),
            "--missing",
            ["--missing smoker=9", "--missing none"],
        ),
        ("age", [-99, *np.arange(89) % 40 + 30], "--missing", ["--missing -99 999"]),
        (
            "No",
            np.r_[1001:1046, 2001:2046],
            "--drop",
            ["--id No", "--drop No", "--keep No", "--id none"],
        ),
        ("os_days", np.arange(90) // 2 * 17, "--time", ["--drop os_days", "--time none"]),
    ],
)
def test_a_question_names_its_option_and_the_answer_is_final(
    cohort, capsys, column, values, option, answers
):
    cohort.data.iloc[:, :2].assign(died=cohort.target, **{column: values}).to_csv(
        "cohort.csv", index=False
    )
    command = f"evaluate cohort.csv --target died --method logistic {QUICK}"
    assert main(command.split()) == 1
    assert re.search(rf"'{column}'.*`{option} ", capsys.readouterr().err)
    for answer in answers:
        run(f"{command} {answer}")
        is_feature = column in pd.read_csv("out_features.tsv", sep="\t", index_col=0).index
        assert is_feature == bool(re.search("--missing|--keep|none", answer))


def test_a_saved_equation_gives_the_risks_of_its_python_model_without_the_cohort(new, capsys):
    run(f"evaluate cohort.csv --target fate --positive died --model model.json {QUICK}")
    known = pd.read_csv("cohort.csv", index_col=0).drop(columns="seen")
    model = RiskEquation().fit(known.drop(columns="fate"), known["fate"])
    Path("cohort.csv").unlink()
    new.iloc[:, ::-1].to_csv("new.csv", sep=";", decimal=",")
    risks = run("predict model.json new.csv -o out.tsv")
    assert list(risks.index) == list(new.index)
    assert list(risks["risk"]) == pytest.approx(
        model.predict_proba(new[model.feature_names_in_])[:, 0], abs=1e-6
    )
    assert "Outside validation, on 100 rows" in capsys.readouterr().out
    Path("model.json").write_text("{")
    assert main(["predict", "model.json", "new.csv", "-o", "out.tsv"]) == 1
    assert "model.json is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("command", [PREDICT, "predict model.json new.csv -o out.tsv"])
def test_predict_gives_no_risk_without_features(new, capsys, command):
    run(f"evaluate cohort.csv --target fate --positive died --model model.json {QUICK}")
    new.iloc[3, :4] = None
    new.to_csv("new.csv")
    risks = run(command)
    assert risks.index[risks["risk"].isna()].tolist() == ["P063"]
    assert "Patient 'P063' lacks most features" in capsys.readouterr().err
    new.assign(**dict.fromkeys(new.columns[:3])).to_csv("new.csv")
    assert main(command.split()) == 1
    assert "'feature 0', 'feature 1', 'feature 2'" in capsys.readouterr().err


def test_follow_up_from_the_cohort_to_an_external_test_and_new_risks(capsys):
    cohort = make_cohort(300, 4, 150, follow_up=1500, random_state=0)
    table = cohort.data.assign(died=cohort.target, days=cohort.time)
    table.loc[0, "days"], table.loc[1, "feature 0"] = 999, 999
    table[:150].to_csv("cohort.csv", index=False)
    table[150:].rename(columns=str.upper).to_csv("new.csv", index=False)
    options = "--target died --time days --horizon 365 --missing 999"
    scores = run(f"evaluate cohort.csv {options} --external new.csv --model model.json {QUICK}")
    external = scores.loc["external"].set_index("model")["auc"]
    assert external.min() > 0.8
    for source, model in [
        (f"cohort.csv new.csv {options}", "kernel"),
        ("model.json new.csv --time days", "equation"),
    ]:
        capsys.readouterr()
        assert len(run(f"predict {source} -o out.tsv")) == 150
        printed = capsys.readouterr()
        assert f"auc                {external[model]:.2f} (" in printed.out
        assert "risk of died = 1 by 365" in printed.err
    assert main(["predict", "model.json", "new.csv", "--horizon", "30", "-o", "out.tsv"]) == 1


def test_competing_events_from_the_cohort_to_a_validated_equation(capsys):
    X, y = followed.late_centre(0)
    X.assign(end=np.where(y, np.where(X["age"] > 62, "death", "relapse"), "alive")).to_csv(
        "cohort.csv", index=False
    )
    options = "--target end --positive relapse --competing death --time days --horizon 1095"
    run(f"evaluate cohort.csv {options} --method logistic --model model.json {QUICK}")
    features = pd.read_csv("out_features.tsv", sep="\t", index_col=0)
    assert features.index[features["risk_factor"]].tolist() == ["age"]
    assert features.loc["centre", ["hazard_ratio", "adjusted_hazard_ratio"]].count().eq(2).all()
    capsys.readouterr()
    run("predict model.json cohort.csv -o out.tsv")
    printed = capsys.readouterr()
    assert f"on {np.sum(X['centre'] != 'C')} rows" in printed.out
    assert "concordance" in printed.out
    assert "centre = C was followed to 1,095 days" in printed.err
    assert "end = relapse by 1,095 days, before any 'death'," in printed.err


@pytest.mark.parametrize(("with_event", "without"), [(0.8, 0.05), (0.05, 0.7)])
def test_the_terminal_and_the_report_say_when_the_gaps_predict(capsys, with_event, without):
    noise = make_cohort(150, 3, 50, n_risk_factors=0, random_state=0)
    rng = np.random.default_rng(0)
    blank = rng.random(150) < np.where(noise.target, with_event, without)
    lactate = np.where(blank, np.nan, rng.lognormal(size=150))
    noise.data.assign(died=noise.target, lactate=lactate).to_csv("cohort.csv", index=False)
    run(f"evaluate cohort.csv --target died --report r.html {QUICK}")
    for text in (capsys.readouterr().out, Path("r.html").read_text(encoding="utf-8")):
        assert re.search("The gaps predict, not the values: whether .*lactate", text)
        assert "beats chance" not in text
