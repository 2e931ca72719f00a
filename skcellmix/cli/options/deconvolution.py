"""The options of ``deconvolve`` and ``signature``."""

from pathlib import Path

from . import COUNTS, Add, Command, between


def _deconvolve(add: Add) -> None:
    add("signature", type=Path, help="a table of genes x cell types, on a linear scale")
    add("mixtures", type=Path, help="a table of genes x samples")
    add(
        "--permutations",
        type=between(int, 0, 10**6),
        default=0,
        metavar="N",
        help="for p-values (default: 0)",
    )
    add("--quantile-normalize", action="store_true", help="for microarrays, not RNA-seq")
    add("--absolute", choices=["sig.score", "no.sumto1"], help="give absolute scores")
    add(
        "--scale",
        choices=["auto", "linear", "log2", "log1p", "log10"],
        default="auto",
        help="of the mixtures (default: auto)",
    )
    add("--gene-map", type=Path, metavar="FILE", help="a table with a header: old id, new id")
    add(
        "--min-coverage",
        type=between(float, 0, 1),
        default=0.2,
        metavar="SHARE",
        help="of each type's markers (default: 0.2)",
    )
    add(
        "--confidence",
        type=between(float, 0.01, 0.999),
        metavar="LEVEL",
        help="add intervals, such as 0.95",
    )


def _signature(add: Add) -> None:
    add("counts", type=Path, help=COUNTS)
    add("--label", metavar="COLUMN", help="the cell types in an .h5ad; a table's are its headers")
    add("--layer", help="the .h5ad layer with raw counts, or 'raw'")
    add(
        "--markers",
        type=between(int, 1, 10**6),
        metavar="N",
        help="for each type (default: automatic)",
    )
    add(
        "--shares",
        choices=["cells", "rna"],
        help="what fractions are of (default: cells, for UMI counts)",
    )
    add("--validate", action="store_true", help="print each type's error on held-out cells")


COMMANDS = [
    Command("deconvolve", "estimate the cell-type fractions of bulk samples", _deconvolve, jobs=1),
    Command("signature", "build a signature from labelled cells", _signature, jobs=None),
]
