"""The ``skcellmix`` command."""

import io
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from ._messages import relay, say
from ._parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not fail a finished run.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Ending through an exception lets drafts of the output be cleared away.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = _show_warning
            # Only now, so that --help waits for none of the heavy dependencies.
            import_module(f"._{options.command}", __name__).run(options)
    except (ValueError, OSError, ImportError, LookupError, MemoryError) as error:
        relay("skcellmix: error", str(error) or "There is not enough memory. Use a smaller input.")
        return 1
    except KeyboardInterrupt:
        say("skcellmix: interrupted")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    relay("warning", message)
