"""``skcellmix signature``"""

from argparse import Namespace

import pandas as pd

from .._core._errors import InputError, holding_warnings, listing, warn_of_loss
from .._core._parameters import find_name
from .._core._spelling import is_missing
from ..deconvolution import SignatureBuilder
from ..io import Counts, read_counts
from ..io._table import read_text
from ..io._write import check_outputs, write_outputs
from ._parser import COUNTS, READING, pick, say, show

# The column that ``skcellmix cluster`` writes.
CLUSTER = "cluster"


def run(options: Namespace) -> None:
    """Write a signature, and print what it was built from."""
    inputs = options.counts, options.labels, options.y
    check_outputs(inputs, **pick(options, "output profiles"))
    if options.y and (options.labels or options.label):
        raise InputError("Give either a class file or labels, not both. Leave out `y=FILE`.")
    counts = read_counts(options.counts, **pick(options, COUNTS, READING))
    labels = _labels(counts, options)
    content = {None: "auto", "cells": "totals", "rna": None}[options.rna_content]
    n_markers = options.n_markers or "auto"
    builder = SignatureBuilder(n_markers, rna_content=content, joined=options.joined)
    builder.fit(counts, labels)
    sizes = {name: len(genes) for name, genes in builder.markers_.items()}
    summary = pd.DataFrame({"cells": builder.n_cells_, "markers": sizes})
    summary["rna_content"] = builder.rna_content_
    if options.validate:
        # The fit has given these warnings already.
        with holding_warnings():
            errors = builder.validate(counts, labels, random_state=options.random_state)
        summary = summary.join(errors)
    profiles = {options.profiles: builder.profiles_} if options.profiles else {}
    write_outputs({options.output: builder.signature_, **profiles})
    show(summary.round(3).to_string())
    show(f"Fractions from this signature are shares of {builder.shares_}")
    say(f"Wrote {len(builder.signature_) - 1:,} genes to {options.output}")


def _labels(counts: Counts, options: Namespace) -> pd.Series | pd.DataFrame:
    if options.y:
        table = read_text(options.y, encoding=options.encoding, header=None)
        return table.iloc[:, 1:].set_axis(table.iloc[:, 0].str.strip())
    if options.labels:
        return _from_file(counts, options)
    if len(counts.obs.columns):
        return _column(counts.obs, options.label)
    labels = counts.obs_names.to_series()
    # R and pandas make repeated headers unique as "B", "B.1", "B.2".
    stems = labels.str.replace(r"\.\d+$", "", regex=True)
    if labels.is_unique and stems.isin(labels).all():
        labels = stems
    if labels.is_unique and len(labels) > 50:
        raise InputError(
            f"{options.counts} names its cells ({listing(labels, 3)}) but not their types. Give "
            "a table of cells and their types with `labels=FILE`, or repeat the cell types as "
            "the headers."
        )
    return labels


def _from_file(counts: Counts, options: Namespace) -> pd.Series:
    """Read a table of cells and their types, and match it by the cells' names."""
    table = read_text(options.labels, encoding=options.encoding).map(str.strip)
    cells, table = pd.Index(table.iloc[:, 0]), table.iloc[:, 1:]
    only = table.columns[0] if table.shape[1] == 1 else None
    labels = _column(table, options.label or only).set_axis(cells)
    labels = labels.mask(labels.map(is_missing))
    if labels.dropna().str.fullmatch(r"0|[1-9]\d{0,8}").all():
        labels = pd.to_numeric(labels)
    if cells.equals(counts.obs_names):
        return labels
    known = cells.isin(counts.obs_names)
    if cells.has_duplicates or not known.any():
        raise InputError(
            f"The first column of {options.labels} ({listing(cells, 3)}) must name each cell "
            f"once, as {options.counts} does ({listing(counts.obs_names, 3)}).",
            "labels",
        )
    if not known.all():
        text = f"Cell {listing(cells[~known], 3)} of {options.labels} is not in {options.counts}."
        warn_of_loss(text)
    return labels.reindex(counts.obs_names)


def _column(table: pd.DataFrame, name: str | None) -> pd.Series:
    if name is None and CLUSTER not in table:
        raise InputError(f"Give the cell types with `label=COLUMN`, one of {listing(table, 20)}.")
    return table[find_name(name or CLUSTER, table.columns, "column", "label")]
