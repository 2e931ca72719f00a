"""The parser, with the options that all commands share. This imports nothing heavy."""

import argparse
import codecs
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__
from ._messages import Flag
from .options import Command, between, clinical, comparison, deconvolution, singlecell


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"skcellmix: error: {message}. See '{self.prog} --help'.\n")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands. Its ``flags`` map parameters to options."""
    parser = _Parser(
        prog="skcellmix",
        description="Cell-type deconvolution, single-cell clustering and small cohorts.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    parsers = parser.add_subparsers(dest="command", required=True)
    for command in [
        *deconvolution.COMMANDS,
        *comparison.COMMANDS,
        *singlecell.COMMANDS,
        *clinical.COMMANDS,
    ]:
        summary = command.summary
        _fill(parsers.add_parser(command.name, help=summary, description=summary), command)
    return parser


def reading_options(options: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords that every reader takes."""
    return {
        name: getattr(options, name) for name in ("encoding", "decimal", "sheet", "sep", "header")
    }


def _fill(parser: argparse.ArgumentParser, command: Command) -> None:
    flags: dict[str, Flag] = {}
    reading = parser.add_argument_group("for tables that are ambiguous")

    def add(*names: str, group: Any = parser, **details: Any) -> None:
        words = details.pop("words", {})
        action = group.add_argument(*names, **details)
        if action.nargs == 0:
            values = [True, False] if action.const is None else [action.const]
            words = dict(zip(values, action.option_strings, strict=True))
        flags[action.dest] = Flag(names[-1], words)

    add("-o", "--output", type=Path, required=True, help=command.output)
    command.add_options(add)
    add(
        "--seed",
        dest="random_state",
        type=between(int, 0, 2**32 - 1),
        default=0,
        metavar="N",
        help="random seed (default: 0, so that a command repeats exactly)",
    )
    if command.jobs:
        add(
            "--jobs",
            dest="n_jobs",
            type=_jobs,
            default=command.jobs,
            metavar="N",
            help=f"workers; -1 is every core (default: {command.jobs})",
        )
    add("--encoding", group=reading, type=_encoding, help="such as cp1251 or shift_jis")
    add("--decimal", group=reading, choices=".,", metavar="MARK", help="'.' or ','")
    add("--sheet", group=reading, help="the sheet of a workbook")
    add("--sep", group=reading, type=_separator, help="the character between columns, or 'tab'")
    add(
        "--header",
        group=reading,
        type=_header,
        default="auto",
        metavar="ROW",
        help="the row of column names, counting from 0, or 'none' (default: found)",
    )
    parser.set_defaults(flags=flags)


def _jobs(text: str) -> int:
    if not text.removeprefix("-").isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a number of workers, or -1; got {text}")
    return int(text)


def _separator(text: str) -> str:
    return "\t" if text.lower() in ("tab", r"\t") else text


def _header(text: str) -> int | str | None:
    if not text.isdigit() and text.lower() not in ("auto", "none"):
        raise argparse.ArgumentTypeError(f"must be a row's number, or 'none'; got {text}")
    return int(text) if text.isdigit() else {"auto": "auto"}.get(text.lower())


def _encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
