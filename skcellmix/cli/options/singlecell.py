"""The options of ``cluster``."""

from pathlib import Path

from . import COUNTS, Add, Command, add_counts_options, between


def _cluster(add: Add) -> None:
    add("counts", type=Path, nargs="+", help=f"each sample: {COUNTS}")
    add("--reference", type=Path, metavar="SIGNATURE", help="name the cells by this signature")
    add("--gene-map", type=Path, metavar="FILE", help="for --reference, a table: old id, new id")
    add("--report", type=Path, metavar="FILE", help="also write a report, as an .html page")
    add("--keep-all", action="store_true", help="also cluster empty droplets and dying cells")
    add(
        "--sample",
        metavar="COLUMN",
        help="the .h5ad column of samples (default: 'sample', or else the batches)",
    )
    add(
        "--mitochondrial",
        nargs="+",
        metavar="GENE",
        help="those genes, if they are not named like MT-CO1",
    )
    add_counts_options(add)
    add(
        "--markers",
        nargs="+",
        default=[],
        metavar="GENE",
        help="genes that mark contaminants; one that the file lacks is skipped with a warning, "
        "so that one list serves many files",
    )
    add("--marker-table", type=Path, metavar="FILE", help="also write each cluster's markers")
    add(
        "--subcluster-markers",
        type=Path,
        metavar="FILE",
        help="also write each subcluster's, against its siblings",
    )
    add(
        "--batch",
        metavar="COLUMN",
        help="'sample', or the .h5ad column of batches, even if coded 0, 1, 2",
    )
    add(
        "--covariates", nargs="+", default=[], metavar="COLUMN", help=".h5ad columns to regress out"
    )
    add(
        "--max-cells",
        type=between(int, 100, 10**9),
        metavar="N",
        help="learn from this many cells, then label the rest (default: 50,000; mayer: all)",
    )
    add(
        "--recipe",
        choices=("default", "mayer"),
        default="default",
        help="'mayer' is exactly that of Mayer et al. (2018); the options below change either",
    )
    add(
        "--max-similarity",
        type=between(float, -1, 1),
        metavar="LIMIT",
        help="clusters more alike are merged, so higher gives more (default: 0.37)",
    )
    add(
        "--resolution",
        type=between(float, 1e-6, 1e6),
        help="Louvain's clusters at this resolution, with no merging (mayer: 1)",
    )
    add(
        "--neighbors",
        dest="n_neighbors",
        type=between(int, 1, 1000),
        metavar="K",
        help="nearest neighbours (default: 10, or 30 with --resolution; mayer: 9)",
    )
    add(
        "--eigenvalue-cutoff",
        type=between(float, 0, 1),
        metavar="SHARE",
        help="drop coordinates under this share of the eigenvalues' sum (default: 0; mayer: 0.02)",
    )


COMMANDS = [
    Command(
        "cluster",
        "check, cluster and name single cells, and list their markers",
        _cluster,
        jobs=1,
        output="a .tsv or .csv table of the cells, or an .h5ad file for scanpy",
    ),
]
