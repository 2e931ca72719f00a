import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from skcellmix import Equation, RiskEquation, predict_risks
from skcellmix.cli import main
from skcellmix.exceptions import DataLossWarning, InputError, RemarkWarning
from tests.data import public

STORED, SECOND = (Path(__file__).with_name(f"equation_v{version}.json") for version in (1, 2))
THIRD = SECOND.with_name("equation_v3.json")


def patients(n, seed):
    """Simulate a raw table with a skewed measurement, words, gaps and a 0/1 column."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.normal(60, 10, n).round(),
            "CRP": rng.lognormal(1, 1, n).round(2),
            "stage": rng.choice(["I", "II", "III"], n),
            "smoker": rng.choice(["no", "yes"], n),
            "treated": rng.integers(2, size=n),
        }
    )
    log_odds = (X["age"] - 60) / 12 + np.log(X["CRP"]) + 1.5 * (X["stage"] == "III") - 2
    y = np.where(rng.random(n) < expit(log_odds), "died", "lived")
    X.loc[::11, "CRP"], X.loc[5::13, "stage"] = np.nan, None
    return X, y


@pytest.fixture(scope="module")
def model():
    return RiskEquation().fit(*patients(300, 0))


def test_it_finds_the_effects_in_their_own_units(model):
    table = replace(model.equation_, event="died").table()
    assert table.loc["age", "coefficient"] == pytest.approx(1 / 12, abs=0.03)
    assert "chance of 'lived'" in model.equation_.formula
    assert_allclose(model.equation_.table()["coefficient"], -table["coefficient"])
    assert table.loc["CRP", "term"].startswith("ln(value")
    assert table.loc["CRP", "coefficient"] == pytest.approx(1, abs=0.3)
    assert np.ptp(table.loc["stage", "coefficient"].to_numpy()) == pytest.approx(1.5, abs=0.6)


def test_a_process_with_only_the_file_gives_the_same_risks(model, tmp_path):
    new = patients(50, 1)[0]
    model.equation_.save(tmp_path / "model.json")
    new.iloc[:, ::-1].rename(columns=str.upper).assign(ward=1).to_csv(tmp_path / "new.csv")
    code = (
        "import pandas, skcellmix; equation = skcellmix.Equation.load('model.json');"
        "print(equation.risks(pandas.read_csv('new.csv')).tolist())"
    )
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True
    )
    assert_allclose(json.loads(run.stdout), model.predict_proba(new), atol=1e-9)
    assert_array_equal(Equation.load(tmp_path / "model.json").predict(new), model.predict(new))
    assert (tmp_path / "model.json").stat().st_size < 2000


def test_the_printed_table_gives_the_risk_by_hand(model):
    patient = {"age": 200, "CRP": 7.5, "stage": "II", "smoker": None, "treated": 1}
    total = 0
    for name, (term, coefficient) in replace(model.equation_, event="died").table().iterrows():
        numbers = [float(number) for number in re.findall(r"\d[\d.]*", term)]
        if "value" in term:
            value = np.clip(patient[name], *(numbers[1:] or [-np.inf, np.inf]))
            total += coefficient * (
                np.log(value / numbers[0]) if "ln" in term else value - numbers[0]
            )
        else:
            total += coefficient * (term in ("1", f"1 if {patient.get(name)}"))
    with pytest.warns(RemarkWarning, match="'age' lies far outside"):
        risk = model.predict_proba(pd.DataFrame([patient]))[0, 0]
    assert expit(total) == pytest.approx(risk, 1e-3)


def test_the_first_version_of_the_format_keeps_opening():
    equation = Equation.load(STORED)
    new = pd.DataFrame({"age": [70, None], "CRP": ["2000", "4"], "stage": ["iii", "I"]})
    log_odds = [-1 + 0.05 * 10 + 0.8 * np.log(100 / 4) + 0.9, -1 - 0.6]
    assert_allclose(equation.risks(new)[:, 0], expit(log_odds))
    assert (equation.event, equation.horizon, equation.outcome) == ("died", 365, "status")
    assert Equation.from_json(equation.to_json()) == equation


def test_the_second_version_of_the_format_keeps_opening():
    equation = Equation.load(SECOND)
    new = pd.DataFrame({"age": [70, 999], "CRP": ["2,5", "4"], "stage": ["iii", "I"]})
    log_odds = [-1 + 0.05 * 10 + 0.8 * np.log(2.5 / 4) + 0.9 + 0.5 * 0.7, -1 - 0.6 - 0.5 * 0.3]
    risks = predict_risks(SECOND, new.assign(smoker=[1, 0], code=["A", "B"]))
    assert risks["risk"].to_dict() == pytest.approx(dict(zip("AB", expit(log_odds), strict=True)))
    assert (equation.time, equation.horizon) == ("days", 365)
    assert Equation.from_json(equation.to_json()) == equation


def test_the_third_version_of_the_format_keeps_opening():
    equation = Equation.load(THIRD)
    assert equation.terms == Equation.load(SECOND).terms
    assert "'died' by 365 days, before any 'transplant'," in equation.formula
    assert equation.to_json() == THIRD.read_text(encoding="utf-8")


def test_a_stored_model_gives_its_stored_risks(tmp_path):
    model, new, risks = (
        public(f"stored/v3/{n}") for n in ("model.json", "patients.csv", "risks.tsv")
    )
    assert main(["predict", str(model), str(new), "-o", str(tmp_path / "risks.tsv")]) == 0
    assert (tmp_path / "risks.tsv").read_text() == risks.read_text()
    stored = pd.read_csv(risks, sep="\t")
    assert_allclose(predict_risks(model, pd.read_csv(new))["risk"], stored["risk"], atol=1e-9)


@pytest.mark.parametrize(
    "damage",
    [
        lambda fields: fields["terms"].pop(),
        lambda fields: fields["terms"].pop(0),
        lambda fields: fields["terms"][0].pop("missing"),
        lambda fields: fields.pop("horizon"),
        lambda fields: fields.pop("competing"),
        lambda fields: fields.update(competing="transplant"),
        lambda fields: fields.update(outcome=[]),
        lambda fields: fields.update(event={}),
        lambda fields: fields.update(id_columns="code"),
    ],
)
def test_a_file_that_lost_a_part_or_holds_a_wrong_one_is_refused(damage):
    damage(fields := json.loads(THIRD.read_text(encoding="utf-8")))
    with pytest.raises(InputError, match="is damaged"):
        Equation.from_json(json.dumps(fields))


def test_it_holds_no_patients_row_and_no_extreme_value():
    X, y = patients(200, 2)
    X.loc[0, ["age", "CRP", "stage"]] = 117, 98765.4, "IVb"
    X["transplant"], X["ward"] = np.arange(200) < 2, np.where(np.arange(200) < 4, "prison", "main")
    X = X.assign(weight=np.random.default_rng(0).normal(75, 9, 200), name=X.index.map("P{}".format))
    with pytest.warns(UserWarning, match="name"):
        equation = RiskEquation().fit(X.rename(columns={"name": "patient_name"}), y).equation_
    text = equation.to_json()
    assert not re.search(r"IVb|transplant|prison|P\d", text)
    for name in ("age", "CRP", "weight"):
        (line,) = re.findall(rf'"column": "{name}".*', text)
        numbers = np.array(re.findall(r"-?\d+\.\d+", line), dtype=float)
        assert np.abs(numbers[:, None] - X[name].dropna().to_numpy()).min() > 1e-6
    # Nor do the limits depend on how extreme the extreme values are.
    X.loc[0, ["age", "CRP"]] = 300, 1e9
    other = RiskEquation().fit(X.drop(columns="name"), y).equation_
    assert other.to_json() == text


def test_a_wide_table_gives_a_short_equation_that_still_predicts():
    X = np.random.default_rng(0).normal(size=(600, 500))
    y = np.random.default_rng(1).random(600) < expit(2 * X[:, 7] - 2 * X[:, 300])
    model = RiskEquation().fit(X[:150], y[:150])
    assert len(model.equation_.columns) == 30
    assert len(model.equation_.to_json()) < 30 * 300
    assert roc_auc_score(y[150:], model.predict_proba(X[150:])[:, 1]) > 0.88


def test_three_classes_are_stored_and_printed():
    X, y = patients(200, 0)
    model = RiskEquation().fit(X, np.where(X["age"] > 68, "moved", y))
    equation = Equation.from_json(model.equation_.to_json())
    assert list(equation.table()) == ["term", "died", "lived", "moved"]
    assert_allclose(equation.risks(X), model.predict_proba(X))


def test_new_patients_that_do_not_fit_are_named(model):
    new, risks = patients(20, 1)[0], model.equation_.risks
    with pytest.raises(InputError, match="no column 'CRP', 'stage'"):
        risks(new.drop(columns=["CRP", "stage"]))
    with pytest.raises(InputError, match="'age', 'CRP', 'treated'"):
        risks(new.assign(age=np.nan, CRP=np.nan, treated=np.nan))
    with pytest.warns(RemarkWarning, match="'age' lies far outside"):
        risks(new.assign(age=new["age"] * 12))
    with pytest.warns(DataLossWarning, match="'stage' has 'IV'"):
        risks(new.replace({"stage": {"I": "IV"}}))
    with pytest.warns(DataLossWarning, match="Patient 3 lacks most"):
        risks(new.drop(index=3).reindex(new.index))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 4', "newer format.*Upgrade"),
        ('"version": 1', '"version": "one"', "version is unknown"),
        ("skcellmix-equation", "something", "not an equation"),
        (" ]\n}\n", "", "damaged, or is not JSON"),
        ('"intercepts"', '"intercept"', "a field is missing"),
        ('"typical": 60.0, ', "", "a field is missing"),
        ('"typical": 60.0', '"typical": NaN', "numbers of 'age'"),
        ('"typical": 60.0', '"typical": "__import__(\'os\')"', "numbers of 'age'"),
        ("[30.0, 90.0]", "[90.0, 30.0]", "limits of 'age'"),
        ("[0.2, 100.0]", "[-1, 100.0]", "limits of 'CRP'"),
        ('"I", "II"', '"II"', "numbers of 'stage'"),
        ('"column": "CRP"', '"column": "age"', "two terms"),
        ('"event": "died"', '"event": "dead"', "its event"),
        ('"outcome": "status"', '"outcome": []', "its outcome"),
        ("[0.3, 0.7]", "[0, 1]", "rate is not positive"),
    ],
)
def test_a_damaged_or_newer_file_is_named_with_the_cause(tmp_path, old, new, cause):
    (tmp_path / "model.json").write_text(STORED.read_text(encoding="utf-8").replace(old, new))
    with pytest.raises(InputError, match=rf"model\.json is .*{cause}"):
        Equation.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    "content", [b"", b"[1]", b"\x80\x04\x95", b"[" * 10**5, b" " * 10**7], ids=len
)
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(InputError, match=r"model\.json"):
        Equation.load(tmp_path / "model.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_still_opens(tmp_path, encoding):
    text = json.dumps(json.loads(STORED.read_bytes()), indent=4, sort_keys=True)
    (tmp_path / "model.json").write_text(text, encoding=encoding, newline="\r\n")
    assert Equation.load(tmp_path / "model.json") == Equation.load(STORED)
