"""``skcellmix deconvolve``"""

from argparse import Namespace
from pathlib import Path
from typing import Any

from .._core._errors import listing
from .._deconvolve import deconvolve
from .._deconvolve._sources import read_measured, read_pairs
from ..io import read_expression
from ..io._write import check_output, write_outputs
from ._messages import say, show
from ._parser import reading_options

_PASSED_ON = (
    "method unknown n_permutations quantile_normalize absolute scale min_coverage confidence "
    "random_state n_jobs"
)


def run(options: Namespace) -> None:
    """Write the result table, and print the diagnosis."""
    lengths = {"file": True, "none": False}.get(options.gene_lengths, options.gene_lengths)
    sides = [options.gene_map, options.lineages, options.measured, lengths]
    inputs = [options.signature, options.mixtures, *sides]
    check_output(options.output, [Path(path) for path in inputs if isinstance(path, str | Path)])
    reading = reading_options(options)
    # Samples can do without a header, but cell types cannot.
    signature_header = "auto" if options.header is None else options.header
    result = deconvolve(
        read_expression(options.signature, **reading | {"header": signature_header}),
        read_expression(options.mixtures, **reading),
        gene_map=options.gene_map and read_pairs(options.gene_map, options.encoding),
        lineages=options.lineages and read_pairs(options.lineages, options.encoding),
        measured=options.measured and read_measured(options.measured, options.encoding),
        gene_lengths=lengths,
        flags=True,
        **{name: getattr(options, name) for name in _PASSED_ON.split()},
    )
    write_outputs({options.output: result})
    show(_describe(result.attrs["diagnosis"]))
    say(f"Wrote {len(result):,} samples to {options.output}")


def _describe(diagnosis: dict[str, Any]) -> str:
    scales = ", ".join(f"{name} ({n:,} samples)" for name, n in diagnosis["scale"].items())
    disagree = [name for name, flag in diagnosis["flags"].items() if flag.startswith("markers")]
    return "\n".join(
        [
            f"Method: {diagnosis['method']}",
            f"Scale: {scales}" + ", divided by gene length" * diagnosis["gene_lengths"],
            f"Gene ids: {diagnosis['id_type']}, {diagnosis['shared_genes']:,} shared",
            "Marker coverage:",
            *(f"  {share:4.0%}  {name}" for name, share in diagnosis["coverage"].items()),
            f"Unexplained samples: {listing(diagnosis['unexplained'], 50) or 'none'}",
            f"Samples whose markers disagree: {listing(disagree, 50) or 'none'}",
            f"Samples with no fit: {listing(diagnosis['no_fit'], 50) or 'none'}",
        ]
    )
