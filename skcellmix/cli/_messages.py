"""What the commands tell the user."""

import sys
from collections.abc import Mapping

from .._core._errors import Message


def show(findings: str) -> None:
    """Print to standard output. A name that the terminal cannot show is escaped."""
    encoding = sys.stdout.encoding or "utf-8"
    print(findings.encode(encoding, "backslashreplace").decode(encoding))


def say(message: str) -> None:
    """Print a remark to standard error, leaving standard output to the findings."""
    print(message, file=sys.stderr, flush=True)


def relay(kind: str, message: object, flags: Mapping[str, str]) -> None:
    """Say an error or a warning on one line, with the option that settles it."""
    if isinstance(message, Message):
        flag = flags.get(message.parameter or "")
        message = f"{message.text} (Option: {flag})" if flag else message.text
    say(f"{kind}: {' '.join(str(message).split())}")
