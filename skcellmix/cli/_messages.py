"""What the commands tell the user."""

import sys


def say(message: str) -> None:
    """Print a remark to standard error, leaving standard output to the findings."""
    print(message, file=sys.stderr, flush=True)
