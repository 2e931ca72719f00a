"""The options of ``deconvolve`` and ``signature``."""

from argparse import BooleanOptionalAction
from pathlib import Path

from . import COUNTS, Add, Command, add_counts_options, between


def add_fit_options(add: Add) -> None:
    """Add the options that prepare and fit bulk samples."""
    add(
        "--method",
        choices=["auto", "lognormal", "cibersort"],
        default="auto",
        help="default: lognormal for a signature that skcellmix built, otherwise cibersort",
    )
    add("--no-adapt", dest="adapt", action="store_false", help="fit each sample alone")
    add("--lineages", type=Path, metavar="FILE", help="a table: cell type, its group")
    add(
        "--measured",
        type=Path,
        metavar="FILE",
        help="a table of a few samples x cell types or groups, to calibrate all samples",
    )
    add(
        "--gene-lengths",
        type=lambda word: {"file": True, "none": False}.get(word, Path(word)),
        words={True: "--gene-lengths file", False: "--gene-lengths none"},
        metavar="FILE",
        help="for read counts, a table: gene, length. 'file' takes the mixtures' own column, "
        "and 'none' leaves the values as they are",
    )
    add("--quantile-normalize", action="store_true", help="for microarrays, not RNA-seq")
    add(
        "--scale",
        choices=["auto", "linear", "log2", "log1p", "log10"],
        default="auto",
        help="of the mixtures (default: auto)",
    )
    add("--gene-map", type=Path, metavar="FILE", help="a table: old id, new id")
    add(
        "--min-coverage",
        type=between(float, 0, 1),
        default=0.2,
        metavar="SHARE",
        help="of each type's markers (default: 0.2)",
    )
    add("--max-iter", type=between(int, 1, 10**6), metavar="N", help="limits the solver's steps")
    _add_joined(add)


def _add_joined(add: Add) -> None:
    add(
        "--joined",
        action=BooleanOptionalAction,
        help="whether tables with different genes were joined, and the gaps filled with 0",
    )


def _deconvolve(add: Add) -> None:
    add("signature", type=Path, help="a table of genes x cell types, on a linear scale")
    add("mixtures", type=Path, help="a table of genes x samples")
    add_fit_options(add)
    add("--unknown", action="store_true", help="add the share of RNA from other cells")
    add(
        "--permutations",
        dest="n_permutations",
        type=between(int, 0, 10**6),
        default=0,
        metavar="N",
        help="for p-values (default: 0)",
    )
    add("--absolute", choices=["sig.score", "no.sumto1"], help="give absolute scores")
    add(
        "--confidence",
        type=between(float, 0.01, 0.999),
        metavar="LEVEL",
        help="add intervals, such as 0.95",
    )


def _signature(add: Add) -> None:
    add("counts", type=Path, help=COUNTS)
    add(
        "--label",
        metavar="COLUMN",
        help="the cell types, in an .h5ad or the labels' file (default: cluster); "
        "a table's are its headers",
    )
    add(
        "--labels",
        type=Path,
        metavar="FILE",
        help="a table of cell names and their types, as 'skcellmix cluster' writes it",
    )
    add(
        "--classes",
        dest="y",
        type=Path,
        metavar="FILE",
        help="CIBERSORT's class file, for sorted samples",
    )
    add_counts_options(add)
    add(
        "--markers",
        dest="n_markers",
        type=between(int, 1, 10**6),
        metavar="N",
        help="for each type (default: automatic)",
    )
    add(
        "--shares",
        dest="rna_content",
        choices=["cells", "rna"],
        words={"totals": "--shares cells", None: "--shares rna"},
        help="what fractions are of (default: cells, for UMI counts); in Python, "
        "rna_content='totals' or None",
    )
    _add_joined(add)
    add("--profiles", type=Path, metavar="FILE", help="also write every gene's mean in each type")
    add("--validate", action="store_true", help="print each type's error on held-out cells")


COMMANDS = [
    Command("deconvolve", "estimate the cell-type fractions of bulk samples", _deconvolve, jobs=1),
    Command("signature", "build a signature from labelled cells", _signature, jobs=None),
]
