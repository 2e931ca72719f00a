"""The commands' options. This imports nothing heavy."""

import argparse
import codecs
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__

_COUNTS = "an .h5ad file, a 10x Genomics folder, or a table of genes x cells"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"skcellmix: error: {message}. See '{self.prog} --help'.\n")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all four commands."""
    parser = _Parser(
        prog="skcellmix",
        description="Cell-type deconvolution, single-cell clustering and small cohorts.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary, add_options in [
        ("deconvolve", "estimate the cell-type fractions of bulk samples", _deconvolve),
        ("signature", "build a signature from labelled cells", _signature),
        ("cluster", "cluster single cells and flag contaminants", _cluster),
        ("evaluate", "rank risk factors and score an outcome's prediction", _evaluate),
    ]:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument(
            "-o", "--output", type=Path, required=True, help="a .tsv or .csv file to write"
        )
        add_options(command.add_argument)
        command.add_argument(
            "--seed", type=_between(int, 0, 2**32 - 1), default=0, help="random seed (default: 0)"
        )
        if name != "signature":
            jobs = -1 if name == "evaluate" else 1
            command.add_argument(
                "--jobs",
                type=_jobs,
                default=jobs,
                help=f"workers; -1 is every core (default: {jobs})",
            )
        reading = command.add_argument_group("for tables that are ambiguous").add_argument
        reading("--encoding", type=_encoding, help="such as cp1251 or shift_jis")
        reading("--decimal", choices=".,", metavar="MARK", help="'.' or ','")
        reading("--sheet", help="the sheet of a workbook")
    return parser


def reading_options(options: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords that every reader takes."""
    return {name: getattr(options, name) for name in ("encoding", "decimal", "sheet")}


def _deconvolve(add: Callable[..., Any]) -> None:
    add("signature", type=Path, help="a table of genes x cell types, on a linear scale")
    add("mixtures", type=Path, help="a table of genes x samples")
    add(
        "--permutations",
        type=_between(int, 0, 10**6),
        default=0,
        metavar="N",
        help="for p-values (default: 0)",
    )
    add("--quantile-normalize", action="store_true", help="for microarrays, not RNA-seq")
    add("--absolute", choices=["sig.score", "no.sumto1"], help="give absolute scores")
    add(
        "--scale",
        choices=["auto", "linear", "log2", "log1p", "log10"],
        default="auto",
        help="of the mixtures (default: auto)",
    )
    add("--gene-map", type=Path, metavar="FILE", help="a table with a header: old id, new id")
    add(
        "--min-coverage",
        type=_between(float, 0, 1),
        default=0.2,
        metavar="SHARE",
        help="of each type's markers (default: 0.2)",
    )
    add(
        "--confidence",
        type=_between(float, 0.01, 0.999),
        metavar="LEVEL",
        help="add intervals, such as 0.95",
    )


def _signature(add: Callable[..., Any]) -> None:
    add("counts", type=Path, help=_COUNTS)
    add("--label", metavar="COLUMN", help="the cell types in an .h5ad; a table's are its headers")
    add("--layer", help="the .h5ad layer with raw counts, or 'raw'")
    add(
        "--markers",
        type=_between(int, 1, 10**6),
        metavar="N",
        help="for each type (default: automatic)",
    )
    add(
        "--shares",
        choices=["cells", "rna"],
        help="what fractions are of (default: cells, for UMI counts)",
    )
    add("--validate", action="store_true", help="print each type's error on held-out cells")


def _cluster(add: Callable[..., Any]) -> None:
    add("counts", type=Path, help=_COUNTS)
    add("--layer", help="the .h5ad layer with raw counts, or 'raw'")
    add("--markers", nargs="+", default=[], metavar="GENE", help="genes that mark contaminants")
    add(
        "--covariates", nargs="+", default=[], metavar="COLUMN", help=".h5ad columns to regress out"
    )
    add(
        "--eigenvalue-cutoff",
        type=_between(float, 0, 1),
        default=0.02,
        metavar="SHARE",
        help="default: 0.02; lower it for rare populations",
    )
    add(
        "--neighbors",
        type=_between(int, 1, 1000),
        metavar="K",
        help="default: 30; the study used 9",
    )
    add(
        "--resolution",
        type=_between(float, 1e-6, 1e6),
        default=0.3,
        help="default: 0.3; the study used 1",
    )


def _evaluate(add: Callable[..., Any]) -> None:
    add("cohort", type=Path, help="a table with a row for each patient")
    add("--target", required=True, metavar="COLUMN", help="the outcome")
    add("--positive", metavar="LABEL", help="the event; needed unless the outcome is 0 or 1")
    add("--id", default="auto", metavar="COLUMN", help="the patient id, or 'none' (default: found)")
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
        type=_between(int, 2, 1000),
        default=[3, 5, 10],
        metavar="K",
        help="default: 3 5 10",
    )
    add(
        "--repeats",
        type=_between(int, 1, 10_000),
        default=5,
        metavar="N",
        help="default: 5; the study used 50",
    )
    add(
        "--sizes",
        nargs="+",
        type=_between(int, 1, 10**6),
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


def _between(kind: type, low: float, high: float) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low:,} to {high:,}; got {text}")
        return kind(text)

    parse.__name__ = "whole number" if kind is int else "number"
    return parse


def _jobs(text: str) -> int:
    if not text.removeprefix("-").isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a number of workers, or -1; got {text}")
    return int(text)


def _encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
