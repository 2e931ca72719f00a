"""The ``skcellmix`` program, which owns its process."""

import signal
import sys

from .cli import main


def run() -> None:
    """Run the command line's command, and exit with its status."""
    # Ending through an exception lets drafts of the output be cleared away.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())


if __name__ == "__main__":
    run()
