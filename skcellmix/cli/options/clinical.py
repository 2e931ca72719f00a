"""The options of ``evaluate`` and ``predict``."""

from pathlib import Path

from . import Add, Command, between


def _or_none(text: str) -> str | None:
    return None if text.lower() == "none" else text


def _cohort(add: Add) -> None:
    column = {"type": _or_none, "default": "auto", "metavar": "COLUMN"}
    columns = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    add(
        "--positive",
        dest="pos_label",
        metavar="LABEL",
        help="the event; needed unless the outcome is 0 and 1, or true and false",
    )
    add("--time", help="the time to the event or to the last contact, or 'none'", **column)
    add("--horizon", type=float, metavar="T", help="by when the risk is wanted, in the same unit")
    add(
        "--id",
        dest="id_column",
        help="the patient id, centre,id for two columns, or 'none' (default: if plain)",
        **column,
    )
    add("--drop", help="columns that are not features", **columns)
    add("--keep", help="columns that are features in any case", **columns)
    add("--categorical", help="columns of codes, not amounts", **columns)
    add(
        "--missing",
        nargs="+",
        action="extend",
        metavar="CODE",
        help="codes for a gap, such as 999, or smoker=9 for one column; 'none' says no other",
    )
    add("--drop-blank-outcomes", action="store_true", help="leave out the rows without an outcome")
    add("--names", nargs="+", metavar="NAME", help="column names, for a file without a header")
    add(
        "--method",
        choices=["kernel", "logistic", "svm"],
        help="the recommended kernel model (default), logistic regression, or NCA and a tuned SVM",
    )


def _evaluate(add: Add) -> None:
    file = {"type": Path, "metavar": "FILE"}
    add("cohort", type=Path, help="a table with a row for each patient")
    add("--target", required=True, metavar="COLUMN", help="the outcome")
    _cohort(add)
    add("--report", help="an .html page to write, for a clinician", **file)
    add("--model", help="a .json equation to write, which 'predict' takes for the cohort", **file)
    add("--features", help="for the risk factors (default: OUTPUT with _features)", **file)
    add("--external", help="another hospital's patients, to test the model on", **file)
    add(
        "--subgroups",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="features, such as sex, by which the report also gives the scores",
    )
    add(
        "--folds",
        nargs="+",
        type=between(int, 2, 1000),
        metavar="K",
        help="numbers of folds (default: 10, or fewer for a rare outcome)",
    )
    add(
        "--repeats",
        dest="n_repeats",
        type=between(int, 1, 10_000),
        metavar="N",
        help="shuffles of each fold count (default: 3)",
    )
    add(
        "--sizes",
        nargs="+",
        type=between(int, 1, 10**6),
        metavar="K",
        help="also score the top K features",
    )
    add(
        "--full-protocol",
        action="store_true",
        help="the published study's: the SVM, untuned too, on the top 1 to 5 features, in 3, 5 "
        "and 10 folds, 50 times each; this takes hours",
    )


def _predict(add: Add) -> None:
    add("cohort", type=Path, help="a table with a row for each patient, or a .json model")
    add("new_patients", type=Path, help="a table with the cohort's features, in any order")
    add("--target", metavar="COLUMN", help="the outcome; not needed with a model")
    _cohort(add)


COMMANDS = [
    Command("evaluate", "rank risk factors and score an outcome's prediction", _evaluate, jobs=-1),
    Command("predict", "give new patients' risks, from a cohort or a model", _predict, jobs=1),
]
