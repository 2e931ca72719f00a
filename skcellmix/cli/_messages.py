"""What the commands tell the user."""

import re
import shlex
import sys
from ast import literal_eval
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from .._core._errors import SETTING, Message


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
