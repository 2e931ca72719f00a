"""``skcellmix signature``"""

from argparse import Namespace

import pandas as pd

from .._core._errors import InputError, listing
from .._core._parameters import find_name
from ..deconvolution._signature import SignatureBuilder
from ..io import Counts, read_counts
from ..io._write import check_output, write_outputs
from ._messages import say, show
from ._parser import reading_options


def run(options: Namespace) -> None:
    """Write a signature, and print what it was built from."""
    check_output(options.output, [options.counts])
    counts = read_counts(options.counts, layer=options.layer, **reading_options(options))
    labels = _labels(counts, options)
    content = {None: "auto", "cells": "totals", "rna": None}[options.shares]
    builder = SignatureBuilder(options.markers or "auto", rna_content=content)
    builder.fit(counts, labels)
    summary = pd.DataFrame(
        {
            "cells": labels.value_counts(),
            "markers": {name: len(genes) for name, genes in builder.markers_.items()},
            "rna_content": builder.rna_content_,
        },
        index=builder.signature_.columns,
    )
    if options.validate:
        summary = summary.join(builder.validate(counts, labels, random_state=options.random_state))
    write_outputs({options.output: builder.signature_})
    show(summary.round(3).to_string())
    say(f"Wrote {len(builder.signature_):,} genes to {options.output}")


def _labels(counts: Counts, options: Namespace) -> pd.Series:
    columns = counts.obs.columns
    if len(columns) and options.label:
        return counts.obs[find_name(options.label, columns, "column")]
    if len(columns):
        raise InputError(
            f"Name the column of cell types with --label, from {listing(columns, 20)}."
        )
    labels = counts.obs_names.to_series()
    # R and pandas make repeated headers unique as "B", "B.1", "B.2".
    stems = labels.str.replace(r"\.\d+$", "", regex=True)
    if labels.is_unique and stems.isin(labels).all():
        labels = stems
    if labels.is_unique and len(labels) > 50:
        raise InputError(
            f"{options.counts} names its cells ({listing(labels, 3)}) but not their types. "
            "Give an .h5ad file, or a table whose headers are the repeated cell types."
        )
    return labels
