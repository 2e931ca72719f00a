"""The ``skcellmix`` command."""

import warnings
from collections.abc import Sequence
from importlib import import_module

from .._core._errors import InputError, MissingExtraError
from ._parser import build_parser, relay, say


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status.

    Faults of the input or the machine get one line. Any other is ours, and is raised.
    """
    options = build_parser().parse_args(arguments)

    def show_warning(message: Warning | str, *_: object, **__: object) -> None:
        relay("warning", message, options.flags)

    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = show_warning
            # Only now, so that --help waits for none of the heavy dependencies.
            import_module(f"._{options.command}", __name__).run(options)
    except (InputError, OSError, MissingExtraError, MemoryError) as error:
        cause = error if str(error) else "There is not enough memory. Use a smaller input."
        relay("skcellmix: error", cause, options.flags)
        return 1
    except KeyboardInterrupt:
        say("skcellmix: interrupted")
        return 130
    return 0
