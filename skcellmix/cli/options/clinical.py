"""The options of ``evaluate`` and ``predict``."""

from pathlib import Path

from . import Add, Command, between


def _cohort(add: Add) -> None:
    add("cohort", type=Path, help="a table with a row for each patient")
    add("--target", required=True, metavar="COLUMN", help="the outcome")
    add(
        "--positive",
        dest="pos_label",
        metavar="LABEL",
        help="the event; needed unless the outcome is 0 or 1",
    )
    add(
        "--id",
        dest="id_column",
        type=lambda text: None if text.lower() == "none" else text,
        default="auto",
        metavar="COLUMN",
        help="the patient id, or 'none' (default: found)",
    )
    add("--drop", nargs="+", default=[], metavar="COLUMN", help="columns that are not features")
    add(
        "--categorical",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="columns of codes, not amounts",
    )
    add("--names", nargs="+", metavar="NAME", help="column names, for a file without a header")
    add("--keep", nargs="+", default=[], metavar="COLUMN", help="features to use in any case")


def _evaluate(add: Add) -> None:
    _cohort(add)
    add("--report", type=Path, metavar="FILE", help="an .html page to write, for a clinician")
    add(
        "--folds",
        nargs="+",
        type=between(int, 2, 1000),
        default=[3, 5, 10],
        metavar="K",
        help="numbers of folds (default: 3 5 10)",
    )
    add(
        "--repeats",
        dest="n_repeats",
        type=between(int, 1, 10_000),
        default=5,
        metavar="N",
        help="shuffles of each fold count (default: 5, for a quick answer; 50 in Python)",
    )
    add(
        "--sizes",
        nargs="+",
        type=between(int, 1, 10**6),
        default=[],
        metavar="K",
        help="also score the top K features (default: none, for speed; 1 to 5 in Python)",
    )
    add(
        "--features",
        type=Path,
        metavar="FILE",
        help="for the risk factors (default: OUTPUT with _features)",
    )


def _predict(add: Add) -> None:
    _cohort(add)
    add("new_patients", type=Path, help="a table with the cohort's features, in any order")


COMMANDS = [
    Command("evaluate", "rank risk factors and score an outcome's prediction", _evaluate, jobs=-1),
    Command("predict", "give new patients' risks, learned from a cohort", _predict, jobs=1),
]
