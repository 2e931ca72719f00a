"""``skcellmix deconvolve``"""

from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from .._core._errors import listing
from .._core._tables import TableLike
from ..deconvolution import deconvolve
from ..deconvolution.preparation._reference import load_signature
from ..deconvolution.preparation._sources import load_lineages, read_measured, read_pairs
from ..deconvolution.results._result import FLAG, IN_WORDS
from ..deconvolution.results._verdict import OK
from ..io import read_expression
from ..io._write import check_outputs, write_outputs
from ._parser import READING, pick, say, show

_PASSED_ON = "method adapt joined quantile_normalize scale gene_lengths min_coverage max_iter"


def run(options: Namespace) -> None:
    """Write the result table, and print the diagnosis."""
    check_outputs(fit_inputs(options), output=options.output)
    signature, mixtures, keywords = read_fit_inputs(options)
    keywords |= pick(options, "unknown n_permutations absolute confidence")
    table = deconvolve(signature, mixtures, flags=True, **keywords)
    write_outputs({options.output: table})
    show(describe(table))
    say(f"Wrote {mixtures.shape[1]:,} samples to {options.output}")


def fit_inputs(options: Namespace) -> list[Path]:
    """Return the paths that a fit reads."""
    given = pick(options, "signature mixtures gene_map lineages measured gene_lengths")
    return [path for path in given.values() if isinstance(path, Path)]


def read_fit_inputs(options: Namespace) -> tuple[TableLike, pd.DataFrame, dict[str, Any]]:
    """Return the signature, the samples, and the keywords of their fit."""
    reading = pick(options, READING)
    # Samples can do without a header, but cell types cannot.
    header = "auto" if options.header is None else options.header
    keywords = {
        "gene_map": options.gene_map and read_pairs(options.gene_map, options.encoding),
        "lineages": load_lineages(options.lineages, options.encoding),
        "measured": options.measured and read_measured(options.measured, options.encoding),
        **pick(options, _PASSED_ON, "one_platform random_state n_jobs"),
    }
    signature = load_signature(options.signature, **reading | {"header": header})
    return signature, read_expression(options.mixtures, **reading), keywords


def describe(table: pd.DataFrame) -> str:
    """Put a result's diagnosis and its flags in words."""
    found, flags = Namespace(**table.attrs["diagnosis"]), table[FLAG]
    scales = ", ".join(f"{name} ({n:,} samples)" for name, n in found.scale.items())
    lines = [
        f"Method: {found.method}" + ", with gene factors from these samples" * found.adapted,
        *([f"Reference: {found.reference}"] if "reference" in found else []),
        f"Fractions are {IN_WORDS[found.shares]}",
        f"Scale: {scales}" + ", divided by gene length" * found.gene_lengths,
        f"Gene ids: {found.id_type}, {found.shared_genes:,} shared",
        "Marker coverage:",
        *(f"  {share:4.0%}  {name}" for name, share in found.coverage.items()),
        f"Checked: how far the markers lie from the fit (typically {found.scatter:.1f}-fold), "
        "their order, and each type's own. That cannot show a type that is off in every sample.",
        f"Samples that pass: {(flags == OK).sum():,} of {len(flags):,}",
    ]
    for flag in flags[flags != OK].unique():
        lines.append(f"  {flag}: {listing(flags.index[flags == flag], 50)}")
    return "\n".join(lines)
