"""``skcellmix references``"""

from argparse import Namespace
from textwrap import fill

from ..io._library import CREDIT, catalogue, fetch_profiles, place_of, reference_names
from ._parser import show


def run(options: Namespace) -> None:
    """List the references, with the cell types of those that have been downloaded."""
    if options.name:
        _describe(options.name, download=True)
    else:
        for name in reference_names():
            _describe(name, download=False)
        show("'skcellmix references NAME' downloads one, and lists its cell types.")
    show(f"Credit each one's study, and {CREDIT}.")


def _describe(name: str, download: bool) -> None:
    details = []
    if download or place_of(name).exists():
        name, profiles, _, study = fetch_profiles(name)
        details = [", ".join(sorted(profiles)), study]
    entry, state = catalogue().loc[name], " (downloaded)" if details else ""
    show(f"{name}: {entry['types']} cell types, {int(entry['genes']):,} genes{state}")
    for text in filter(None, details or [entry["study"]]):
        show(
            fill(text, 100, initial_indent="    ", subsequent_indent="    ", break_long_words=False)
        )
