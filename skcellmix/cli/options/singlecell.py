"""The options of ``cluster``."""

from pathlib import Path

from . import COUNTS, Add, Command, between


def _cluster(add: Add) -> None:
    add("counts", type=Path, help=COUNTS)
    add("--layer", help="the .h5ad layer with raw counts, or 'raw'")
    add("--markers", nargs="+", default=[], metavar="GENE", help="genes that mark contaminants")
    add(
        "--covariates", nargs="+", default=[], metavar="COLUMN", help=".h5ad columns to regress out"
    )
    add(
        "--eigenvalue-cutoff",
        type=between(float, 0, 1),
        default=0.02,
        metavar="SHARE",
        help="default: 0.02; lower it for rare populations",
    )
    add(
        "--neighbors",
        type=between(int, 1, 1000),
        metavar="K",
        help="default: 30; the study used 9",
    )
    add(
        "--resolution",
        type=between(float, 1e-6, 1e6),
        default=0.3,
        help="default: 0.3; the study used 1",
    )


COMMANDS = [
    Command("cluster", "cluster single cells and flag contaminants", _cluster, jobs=1),
]
