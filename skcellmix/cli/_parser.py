"""The parser, and messages in terms of its options. This imports nothing heavy."""

import argparse
import codecs
import re
import shlex
import sys
from ast import literal_eval
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from .. import __version__
from .._core._errors import SETTING, Message
from ._options import COMMANDS, Command, between

# The options of every reader, and those that only ``read_counts`` has.
READING, COUNTS = "encoding decimal sheet sep header", "layer cells_in_rows gene_column"


class Flag(NamedTuple):
    """The option that stands for a parameter."""

    name: str
    words: Mapping[object, str]
    """What to type for the values that are not simply written after the name."""

    def spell(self, value: Any) -> str:
        """Return what to type for this value of the parameter."""
        if isinstance(value, dict):
            value = [f"{k}={_word(v)}" for k, values in value.items() for v in values or [None]]
        if isinstance(value, list):
            return shlex.join([self.name, *map(_word, value)])
        return self.words.get(value, shlex.join([self.name, _word(value)]))


def _word(value: object) -> str:
    return "none" if value is None else str(value)


def show(findings: str) -> None:
    """Print to standard output. A name that the terminal cannot show is escaped."""
    encoding = sys.stdout.encoding or "utf-8"
    print(findings.encode(encoding, "backslashreplace").decode(encoding))


def say(message: str) -> None:
    """Print a remark to standard error, leaving standard output to the findings."""
    print(message, file=sys.stderr, flush=True)


def relay(kind: str, message: object, flags: Mapping[str, Flag]) -> None:
    """Say an error or a warning, with options in place of parameters. A question takes a line."""

    def as_option(setting: re.Match[str]) -> str:
        name, value = setting.groups()
        with suppress(ValueError, SyntaxError):
            value = literal_eval(value)
        return f"`{flags[name].spell(value)}`" if name in flags else setting[0]

    text = " ".join(str(message).split())
    if isinstance(message, Message):
        text, flag = SETTING.sub(as_option, message.text), flags.get(message.parameter or "")
        text += f" (Option: {flag.name})" if flag and text == message.text else ""
    say(f"{kind}: {text}")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"skcellmix: error: {message}. See '{self.prog} --help'.\n")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands. Its ``flags`` map parameters to options."""
    jobs = "Cell-type deconvolution, single-cell clustering and small cohorts."
    parser = _Parser(prog="skcellmix", description=jobs)
    parser.add_argument("--version", action="version", version=__version__)
    parsers = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        _fill(parsers.add_parser(name, help=command.summary, description=command.summary), command)
    return parser


def pick(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return the options whose names these texts list, as keywords."""
    return {name: getattr(options, name) for name in " ".join(names).split()}


def _fill(parser: argparse.ArgumentParser, command: Command) -> None:
    flags: dict[str, Flag] = {}
    group: Any = parser

    def add(usage: str, help: str, parameter: str | None = None, **details: Any) -> None:
        name, *value = usage.removesuffix("...").split()
        implied: dict[str, Any] = {"dest": parameter} if parameter else {}
        implied |= {"metavar": value[0]} if value and name.startswith("-") else {}
        implied |= {"type": Path} if value == ["FILE"] else {}
        implied |= {"nargs": "+", "action": "extend"} if usage.endswith("...") else {}
        words, also = details.pop("words", {}), details.pop("also", ())
        action = group.add_argument(name, help=help, **implied | details)
        if action.nargs == 0:
            values = [True, False] if action.const is None else [action.const]
            words = dict(zip(values, action.option_strings, strict=True))
        flags[action.dest] = Flag(name, words)
        flags.update(dict.fromkeys(also, flags[action.dest]))

    parser.set_defaults(flags=flags)
    command.add_options(add)
    if command.output is None:
        return
    parser.add_argument("-o", "--output", type=Path, required=True, help=command.output)
    seeds = between(int, 0, 2**32 - 1) | {"default": 0}
    add("--seed N", "default: 0, so that a command repeats exactly", "random_state", **seeds)
    if jobs := command.jobs:
        text = f"workers; -1 is every core (default: {jobs})"
        add("--jobs N", text, "n_jobs", type=_jobs, default=jobs)
    group = parser.add_argument_group("for tables that are ambiguous")
    add("--encoding NAME", "such as cp1251 or shift_jis", type=_encoding)
    add("--decimal MARK", "'.' or ','", choices=".,")
    add("--sheet NAME", command.sheet)
    add("--sep CHARACTER", "the character between columns, or 'tab'", type=_separator)
    text = "the row of column names, counting from 0, or 'none' (default: found)"
    add("--header ROW", text, type=_header, default="auto")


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
