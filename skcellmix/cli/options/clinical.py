"""The options of ``evaluate``."""

from pathlib import Path

from . import Add, Command, between


def _evaluate(add: Add) -> None:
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
    add(
        "--folds",
        nargs="+",
        type=between(int, 2, 1000),
        default=[3, 5, 10],
        metavar="K",
        help="default: 3 5 10",
    )
    add(
        "--repeats",
        type=between(int, 1, 10_000),
        default=5,
        metavar="N",
        help="default: 5; the study used 50",
    )
    add(
        "--sizes",
        nargs="+",
        type=between(int, 1, 10**6),
        default=[],
        metavar="K",
        help="also score the top K features",
    )
    add(
        "--features",
        type=Path,
        metavar="FILE",
        help="for the risk factors (default: OUTPUT with _features)",
    )


COMMANDS = [
    Command("evaluate", "rank risk factors and score an outcome's prediction", _evaluate, jobs=-1),
]
