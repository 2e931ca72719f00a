"""The words that a question about a cohort prints can be typed as they stand."""

import re
import shlex
from ast import literal_eval

import numpy as np
import pandas as pd
import pytest

from skcellmix import evaluate_classifier, make_cohort_pipeline
from skcellmix._core._errors import SETTING
from skcellmix.cli import main
from skcellmix.exceptions import InputError
from tests.clinical.cohort import quiet, raw_patients, visits

RNG = np.random.default_rng(0)
TABLE = raw_patients(120)
TENTH, DIED = TABLE.index % 10 == 0, TABLE["died"]
DAYS = np.where(DIED, RNG.integers(1, 900, 120), RNG.integers(300, 2000, 120))
VISITS, PATIENTS = visits(40, 3, shuffled=False)
NAMES = pd.Series([f"K{patient}" for patient in PATIENTS])
SITES = np.repeat([*"AB"], 60)
CAUSES = np.where(DIED, RNG.choice([f"cause {i}" for i in range(12)], 120), None)

FOLLOWED, STUDY = TABLE.assign(days=DAYS), {"time": "days", "horizon": 700}
ENDS = np.where(DIED, "relapse", np.where(TABLE.index % 2, "alive", "death"))

# The words of the question, the number of its remedies, the table, and what was stated.
CASES = [
    ("which is the event", 2, TABLE.assign(died=DIED.map({0: "still alive", 1: "dead"})), {}),
    ("outcome is missing", 1, TABLE.assign(died=DIED.mask(TENTH)), {}),
    ("far from the other", 2, TABLE.assign(age=TABLE["age"].mask(TENTH, 7777)), {}),
    ("far from the other", 2, TABLE.assign(**{"body mass": np.where(TENTH, -9, TABLE["age"])}), {}),
    (
        "9 in 'smoker'",
        2,
        TABLE.assign(age=TABLE["age"].mask(TENTH, 999), smoker=TABLE["smoker"].mask(TENTH, 9)),
        {"missing": 999},
    ),
    ("999 in 'died'", 2, TABLE.assign(died=DIED.mask(TENTH, 999)), {"pos_label": 1}),
    (
        "time is 9999",
        1,
        TABLE.assign(days=np.where(TENTH, 9999, DAYS)),
        {"time": "days", "horizon": 700},
    ),
    ("'PFI' looks", 2, TABLE.assign(dtime=DAYS, PFI=1 * (DIED | TENTH)), {"time": None}),
    ("come again", 2, TABLE.assign(id=np.r_[1:61, 1:61], **{"Site, name": SITES}), {}),
    ("but also", 3, TABLE.assign(age=TABLE["age"].astype(object).mask(TENTH, "not told")), {}),
    ("like a follow-up", 3, TABLE.assign(ttr=DAYS), {}),
    ("like a follow-up", 3, TABLE.assign(dtime=DAYS, recur=DIED | TENTH, rtime=DAYS // 2), {}),
    (
        "like a follow-up",
        2,
        TABLE.assign(**{"OS.time": DAYS, "PFI": 1 * (DIED | TENTH), "PFI.time": np.roll(DAYS, 1)}),
        {"time": "OS.time", "horizon": 700},
    ),
    ("may rule another out", 2, FOLLOWED.assign(died=ENDS), STUDY | {"horizon": 1300}),
    ("rules 'relapse' out", 2, FOLLOWED.assign(died=ENDS), STUDY | {"pos_label": "relapse"}),
    ("rules 1 out", 2, FOLLOWED.assign(died=DIED.mask(TENTH, 2)), STUDY | {"pos_label": 1}),
    (
        "rules 3 out",
        3,
        FOLLOWED.assign(died=np.where(TENTH, 2, 2 * DIED + 1)),
        STUDY | {"pos_label": 3},
    ),
    (
        "sounds like no event",
        2,
        FOLLOWED.assign(died=DIED.map({0: "Alive", 1: "Dead"})),
        STUDY | {"pos_label": "Alive", "horizon": 900},
    ),
    ("start-stop", 1, FOLLOWED.assign(tstart=DAYS // 2 * (TABLE.index % 2)), STUDY),
    ("by a horizon", 1, TABLE.assign(days=DAYS), {"time": "days"}),
    ("Check its unit", 1, TABLE.assign(days=DAYS), {"time": "days", "horizon": 2}),
    ("gives the outcome away", 2, TABLE.assign(chapter=CAUSES), {}),
    ("gives the outcome away", 2, TABLE.assign(chapter=CAUSES), {"drop": ["grade"]}),
    ("running number", 2, TABLE.assign(No=np.r_[1001:1061, 2001:2061]), {}),
    ("share their outcome", 2, VISITS.assign(Kennung=NAMES), {}),
    ("different numbers", 2, VISITS.assign(patient_id=NAMES, subject_id=NAMES.index // 2), {}),
    ("visits of one", 1, VISITS.assign(ID=NAMES + "_V" + np.tile([*"123"], 40)), {}),
    ("is blank in", 1, VISITS.assign(patient_id=NAMES.where(NAMES.index % 3 == 0)), {}),
    ("come again", 2, TABLE.assign(id=np.r_[1:61, 1:61], centre=SITES), {}),
    ("too few for", 1, TABLE.assign(died=1 * (DIED.cumsum() * DIED).between(1, 4)), {"folds": 9}),
]
each_case = pytest.mark.parametrize(
    ("words", "n_remedies", "table", "stated"), CASES, ids=[case[0] for case in CASES]
)


def remedies(question):
    """A sentence, or each side of its "or", is one remedy. COLUMN is one yet to be made."""
    parts = re.split(r"\. (?=[A-Z])|(?<=`) or ", question)
    return [
        found for part in parts if "COLUMN" not in part if (found := re.findall("`(.+?)`", part))
    ]


@quiet
@each_case
def test_each_remedy_works_in_python(words, n_remedies, table, stated):
    def evaluate(**more):
        model, options = make_cohort_pipeline(model="logistic"), {"folds": 2, **stated, **more}
        X, y = table.drop(columns="died"), table["died"]
        return evaluate_classifier(model, X, y, n_repeats=1, **options)

    with pytest.raises(InputError, match=words) as question:
        evaluate()
    assert len(remedies(str(question.value))) == n_remedies
    for remedy in remedies(str(question.value)):
        settings = (SETTING.fullmatch(f"`{setting}`").groups() for setting in remedy)
        assert (
            evaluate(**{name: literal_eval(value) for name, value in settings})["auc"].notna().all()
        )


@each_case
def test_each_remedy_works_on_the_command_line(words, n_remedies, table, stated, capsys):
    table.to_csv("cohort.csv", index=False)
    options = " ".join(f"--{name} {np.ravel(value)[0]}" for name, value in stated.items())
    options = options.replace("pos_label", "positive")
    command = "evaluate cohort.csv --target died --method logistic --repeats 1 --jobs 1 -o out.tsv"
    command += f" {options}" + " --folds 2" * ("folds" not in stated)
    assert main(shlex.split(command)) == 1
    question = capsys.readouterr().err.split("skcellmix: error: ")[1]
    assert words in question
    assert len(remedies(question)) == n_remedies
    for remedy in remedies(question):
        assert main(shlex.split(" ".join([command, *remedy]))) == 0, capsys.readouterr().err
