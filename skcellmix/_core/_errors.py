"""Errors and warnings, which name what is at fault and the remedy."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The words to type, as in `time=None`. A value in capitals is for the user to fill in.
SETTING = re.compile(r"`(\w+)=([^`]+)`")

_held: ContextVar[list[Warning] | None] = ContextVar("held", default=None)


class Message(Exception):
    """Plain words, and the name of the parameter that settles the matter, if any.

    A remedy is written as a `SETTING` in Python, which the command line turns into its option.
    The parameter is by default that of the first.
    """

    def __init__(self, text: str, parameter: str | None = None) -> None:
        super().__init__(text, parameter)
        setting = SETTING.search(text)
        self.text, self.parameter = text, parameter or (setting[1] if setting else None)

    def __str__(self) -> str:
        is_said = self.text.startswith(self.parameter or "") or SETTING.search(self.text)
        return self.text if is_said else f"{self.text} (Parameter: {self.parameter})"


class InputError(Message, ValueError):
    """The data, a file or a parameter cannot be used as given.

    Attributes
    ----------
    text : str
        What is at fault, and the remedy.
    parameter : str or None
        The parameter that is at fault or is the remedy.
    """


class SkcellmixWarning(Message, UserWarning):
    """The base of :class:`DataLossWarning` and :class:`RemarkWarning`.

    It has the attributes of :class:`InputError`.
    """


class DataLossWarning(SkcellmixWarning):
    """Rows, columns or values of the input were left out, or got no result."""


class RemarkWarning(SkcellmixWarning):
    """Nothing was lost, but something was assumed or deserves a look."""


class MissingFileError(InputError, FileNotFoundError):
    """A path leads to nothing."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def ask_all(questions: Iterable[InputError]) -> None:
    """Raise the questions about one table as one error, with a line for each."""
    questions = list(questions)
    if len(questions) == 1:
        raise questions[0]
    if questions:
        lines = [f"{number}. {question.text}" for number, question in enumerate(questions, 1)]
        text = "\n".join([f"There are {len(lines)} questions. Answer all of them.", *lines])
        raise InputError(text, questions[0].parameter)


@contextmanager
def gathering(questions: list[InputError]) -> Iterator[None]:
    """Keep an error for `ask_all`, and go on."""
    try:
        yield
    except InputError as question:
        questions.append(question)


def warn(text: str, parameter: str | None = None) -> None:
    """Say that something was assumed, or deserves a look."""
    issue(RemarkWarning(text, parameter))


def warn_of_loss(text: str, parameter: str | None = None) -> None:
    """Say that a part of the input was left out, or got no result."""
    issue(DataLossWarning(text, parameter))


def issue(warning: Warning) -> None:
    """Give a warning, or keep it for `holding_warnings`."""
    if (held := _held.get()) is None:
        warnings.warn(warning, stacklevel=3)
    else:
        held.append(warning)


@contextmanager
def holding_warnings() -> Iterator[list[Warning]]:
    """Collect the warnings that this thread gives to `issue`, without touching Python's filters."""
    held: list[Warning] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


@contextmanager
def recording_warnings() -> Iterator[list[Warning]]:
    """Collect warnings for a report, and give them too when the work ends or fails."""
    try:
        with holding_warnings() as held:
            yield held
    finally:
        for warning in {str(warning): warning for warning in held}.values():
            issue(warning)


def remarks_of(held: Iterable[Warning]) -> tuple[str, ...]:
    """Return the text of each distinct warning, for a report."""
    return tuple(dict.fromkeys(getattr(warning, "text", str(warning)) for warning in held))


def listing(names: Iterable[object], limit: int = 5) -> str:
    """Quote the first few names, and count the rest."""
    names = list(names)
    shown = [name.item() if hasattr(name, "item") else name for name in names[:limit]]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(repr, shown)) + rest
