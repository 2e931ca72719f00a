"""The commands' options, a file for each job. Nothing here imports anything heavy.

An option's ``dest`` is the name of the parameter in Python, so a message that says what to type
in Python can be shown with the option. ``words=`` gives the values that the two spell differently.
"""

from argparse import ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

Add: TypeAlias = Callable[..., object]

COUNTS = "an .h5ad file, a Cell Ranger folder or .h5 file, or a table of genes x cells"


class Command(NamedTuple):
    """A command, which ``run`` in the module of its name carries out."""

    name: str
    summary: str
    add_options: Callable[[Add], None]
    jobs: int | None
    """The default of ``--jobs``, or None where there is no parallel work."""
    output: str = "a .tsv or .csv file to write"


def add_counts_options(add: Add) -> None:
    """Add the options of ``read_counts`` that other readers lack."""
    add("--layer", help="the .h5ad layer with raw counts, or 'raw' (default: found)")
    add("--cells-in-rows", action=BooleanOptionalAction, help="which way round a table is")
    add("--gene-column", metavar="COLUMN", help="names the genes; 'id' for Ensembl ids")


def counts_options(options: Namespace) -> dict[str, Any]:
    """Return them as keywords."""
    return {name: getattr(options, name) for name in ("layer", "cells_in_rows", "gene_column")}


def between(kind: type, low: float, high: float) -> Callable[[str], float]:
    """Return a parser of whole or real numbers within bounds."""

    def parse(text: str) -> float:
        if not low <= kind(text) <= high:
            raise ArgumentTypeError(f"must be from {low:,} to {high:,}; got {text}")
        return kind(text)

    parse.__name__ = "whole number" if kind is int else "number"
    return parse
