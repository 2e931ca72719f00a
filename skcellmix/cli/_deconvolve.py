"""``skcellmix deconvolve``"""

from argparse import Namespace
from typing import Any

from .._core._errors import listing
from .._deconvolve import deconvolve
from ..io import read_expression
from ..io._table import Table
from ..io._write import check_output, write_outputs
from ._messages import say, show
from ._parser import reading_options


def run(options: Namespace) -> None:
    """Write CIBERSORT's result table, and print the diagnosis."""
    inputs = [options.signature, options.mixtures, options.gene_map]
    check_output(options.output, filter(None, inputs))
    reading = reading_options(options)
    gene_map = None
    if options.gene_map:
        pairs = (cells for _, cells in Table(options.gene_map, options.encoding, ".").rows())
        gene_map = {old: new for old, new, *_ in pairs if new.strip()}
    result = deconvolve(
        read_expression(options.signature, **reading),
        read_expression(options.mixtures, **reading),
        n_permutations=options.permutations,
        quantile_normalize=options.quantile_normalize,
        absolute=options.absolute,
        scale=options.scale,
        gene_map=gene_map,
        min_coverage=options.min_coverage,
        confidence=options.confidence,
        random_state=options.random_state,
        n_jobs=options.n_jobs,
    )
    write_outputs({options.output: result})
    show(_describe(result.attrs["diagnosis"]))
    say(f"Wrote {len(result):,} samples to {options.output}")


def _describe(diagnosis: dict[str, Any]) -> str:
    scales = ", ".join(f"{name} ({n:,} samples)" for name, n in diagnosis["scale"].items())
    return "\n".join(
        [
            f"Scale: {scales}",
            f"Gene ids: {diagnosis['id_type']}, {diagnosis['shared_genes']:,} shared",
            "Marker coverage:",
            *(f"  {share:4.0%}  {name}" for name, share in diagnosis["coverage"].items()),
            f"Unexplained samples: {listing(diagnosis['unexplained'], 50) or 'none'}",
            f"Samples with no fit: {listing(diagnosis['no_fit'], 50) or 'none'}",
        ]
    )
