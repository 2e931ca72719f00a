"""What the commands tell the user."""

import sys

# The library's messages give remedies as Python keywords.
_OPTIONS = {
    "pos_label": "--positive",
    "gene_map": "--gene-map",
    "min_coverage": "--min-coverage",
    "rna_content=None": "--shares rna",
    "id_column": "--id",
}


def say(message: str) -> None:
    """Print a remark to standard error, leaving standard output to the findings."""
    print(message, file=sys.stderr, flush=True)


def relay(kind: str, message: object) -> None:
    """Say an error or a warning of the library on one line, in terms of options."""
    words = (_OPTIONS.get(word, word) for word in str(message).split())
    say(f"{kind}: {' '.join(words)}")
