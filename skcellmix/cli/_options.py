"""Each command's own options. This imports nothing heavy.

An option is added as ``add(usage, help, parameter)``. In the usage, FILE takes a path and "..."
several words. The parameter is its name in Python, where that differs, so a message that says
what to type in Python can be shown with the option. ``words=`` gives the values that the two
spell differently, and ``also=`` further parameters that the option stands for.
"""

from argparse import ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

Add: TypeAlias = Callable[..., object]

_COUNTS = "an .h5ad file, a Cell Ranger folder or .h5 file, or a table of genes x cells"


class Command(NamedTuple):
    """A command, which ``run`` in the module of its name carries out."""

    summary: str
    add_options: Callable[[Add], None]
    jobs: int | None = 1
    """The default of ``--jobs``, or None where there is no parallel work."""
    output: str | None = "a .tsv or .csv file to write"
    """None for a command that reads and writes no file of the user's."""
    sheet: str = "the sheet of a workbook"


def between(kind: type, low: float, high: float) -> dict[str, Any]:
    """Return the details of an option that takes a whole or a real number within bounds."""

    def parse(text: str) -> float:
        if not low <= kind(text) <= high:
            raise ArgumentTypeError(f"must be from {low:,} to {high:,}; got {text}")
        return kind(text)

    parse.__name__ = "whole number" if kind is int else "number"
    return {"type": parse}


_COUNT, _SHARE = between(int, 1, 10**6), between(float, 0, 1)
_FLAG, _YES_OR_NO = {"action": "store_true"}, {"action": BooleanOptionalAction}
_COLUMN_OR_NONE = {"type": lambda word: None if word.lower() == "none" else word, "default": "auto"}


def _counts(add: Add) -> None:
    add("--layer LAYER", "the .h5ad layer with raw counts, or 'raw' (default: found)")
    add("--cells-in-rows", "which way round a table is", **_YES_OR_NO)
    add("--gene-column COLUMN", "names the genes; 'id' for Ensembl ids")


def _joined(add: Add) -> None:
    add("--joined", "whether tables with different genes were joined, with zeros", **_YES_OR_NO)


def _fit(add: Add, default_method: str) -> None:
    """Add the inputs and the options that prepare and fit bulk samples."""
    add("signature FILE", "a table of genes x cell types, or a ready reference such as human/blood")
    add("mixtures FILE", "a table of genes x samples")
    methods = {"choices": ["auto", "lognormal", "cibersort"], "default": "auto"}
    add("--method", f"default: {default_method}", **methods)
    add("--no-adapt", "fit each sample alone", "adapt", action="store_false")
    add("--one-platform", "the samples share a platform, even if they seem not to", **_FLAG)
    add("--lineages FILE", "a table: cell type, its group. A ready reference's name gives its own")
    add("--measured FILE", "a table of a few samples x cell types or groups, to calibrate all")
    add(
        "--gene-lengths FILE",
        "for read counts: 'human', 'mouse', or a table of gene and length. 'file' takes the "
        "mixtures' own column, and 'none' leaves the values as they are",
        type=lambda word: {"file": True, "none": False}.get(word, Path(word)),
        words={True: "--gene-lengths file", False: "--gene-lengths none"},
    )
    add("--quantile-normalize", "for microarrays, not RNA-seq", **_FLAG)
    scales = ["auto", "linear", "log2", "log1p", "log10"]
    add("--scale", "of the mixtures (default: auto)", choices=scales, default="auto")
    add("--gene-map FILE", "a table: old id, new id")
    add("--min-coverage SHARE", "of each type's markers (default: 0.2)", default=0.2, **_SHARE)
    add("--max-iter N", "limits the solver's steps", **_COUNT)
    _joined(add)


def _deconvolve(add: Add) -> None:
    _fit(add, "lognormal for a signature of ours, otherwise cibersort")
    add("--unknown", "add the share of RNA from other cells, and the content", **_FLAG)
    permutations = between(int, 0, 10**6) | {"default": 0}
    add("--permutations N", "for p-values (default: 0)", "n_permutations", **permutations)
    add("--absolute", "give absolute scores", choices=["sig.score", "no.sumto1"])
    add("--confidence LEVEL", "add intervals, such as 0.95", **between(float, 0.01, 0.999))


def _signature(add: Add) -> None:
    add("counts FILE", f"{_COUNTS}, whose headers may be the cell types")
    add("--label COLUMN", "the cell types, in an .h5ad or the labels' file (default: cluster)")
    add("--labels FILE", "a table of cell names and their types, as 'skcellmix cluster' writes it")
    add("--classes FILE", "CIBERSORT's class file, for sorted samples", "y")
    _counts(add)
    add("--markers N", "for each type (default: automatic)", "n_markers", **_COUNT)
    words = {"totals": "--shares cells", None: "--shares rna"}
    shares = {"choices": ["cells", "rna"], "words": words}
    add("--shares", "what fractions are of (default for UMIs: cells)", "rna_content", **shares)
    _joined(add)
    add("--profiles FILE", "also write every gene's mean in each type")
    add("--validate", "print each type's error on held-out cells", **_FLAG)


def _design(add: Add, required: bool) -> None:
    text = "the groups to compare, or a measurement such as age"
    add("--group COLUMN", text, "groups", required=required)
    add("--baseline GROUP", "to compare the others with (default: first, sorted)")
    add("--adjust COLUMN...", "covariates, such as age and sex", default=[], also=["covariates"])
    add("--pairs COLUMN", "the subject, if some gave several samples")
    add("--interaction COLUMN", "test whether the groups' difference depends on this")
    add("--categorical COLUMN...", "columns of codes, such as a batch's number", default=[])
    add("--numeric COLUMN...", "columns of amounts, such as a dose", default=[])


def _compare(add: Add) -> None:
    _fit(add, "lognormal")
    add("samples FILE", "a table with a row for each sample: its name, group and so on")
    _design(add, required=True)
    add("--sample COLUMN", "the samples' names (default: the column that has them)")
    add("--profiles FILE", "from 'signature', to compare genes too")
    add("--genes FILE", "their table (default: OUTPUT_genes.tsv)")
    add("--fractions FILE", "also write each sample's fractions")
    add("--report FILE", "an .html page to write")


def _cluster(add: Add) -> None:
    add("counts FILE...", f"each sample: {_COUNTS}")
    add("--reference FILE", "name the cells by this signature, or a ready one such as human/blood")
    add("--gene-map FILE", "for --reference, a table: old id, new id")
    add("--lineages FILE", "for --reference, a table: cell type, its group")
    add("--report FILE", "also write a report, as an .html page")
    _design(add, required=False)
    add("--differences FILE", "with --group, for the shares (default: OUTPUT_differences.tsv)")
    add("--genes FILE", "with --group, for the genes (default: OUTPUT_genes.tsv)")
    add("--keep-all", "also cluster empty droplets and dying cells", **_FLAG)
    text = "barcodes with fewer counts are left out; 0 keeps all (default: found)"
    add("--min-total N", text, **between(float, 0, 10**9))
    text = "cells with a higher share are left out; 1 keeps all (default: found)"
    add("--max-mitochondrial SHARE", text, **_SHARE)
    _joined(add)
    add("--sample COLUMN", "the .h5ad column of samples (default: 'sample', or that of --batch)")
    add("--mitochondrial GENE...", "those genes, if they are not named like MT-CO1")
    _counts(add)
    add("--markers GENE...", "of contaminants; one that the file lacks is skipped", default=[])
    add("--marker-table FILE", "also write each cluster's markers")
    add("--subcluster-markers FILE", "also write each subcluster's, against its siblings")
    text = "'sample', an .h5ad column of batches, or 'none' (default: with --group, the samples)"
    add("--batch COLUMN", text, **_COLUMN_OR_NONE)
    add("--covariates COLUMN...", ".h5ad columns to regress out", default=[])
    text = "learn from this many cells, then label the rest (default: 50,000; mayer: all)"
    add("--max-cells N", text, **between(int, 100, 10**9))
    text = "'mayer' is exactly that of Mayer et al. (2018); the options below change either"
    add("--recipe", text, choices=("default", "mayer"), default="default")
    text = "clusters more alike are merged, so higher gives more (default: 0.37)"
    add("--max-similarity LIMIT", text, **between(float, -1, 1))
    text = "Louvain's clusters at this resolution, with no merging (mayer: 1)"
    add("--resolution R", text, **between(float, 1e-6, 1e6))
    text = "nearest neighbours (default: 10, or 30 with --resolution; mayer: 9)"
    add("--neighbors K", text, "n_neighbors", **between(int, 1, 1000))
    text = "drop coordinates under this share of the eigenvalues' sum (default: 0; mayer: 0.02)"
    add("--eigenvalue-cutoff SHARE", text, **_SHARE)


def _cohort(add: Add) -> None:
    add("--positive LABEL", "the event, unless the outcome is 0/1 or true/false", "pos_label")
    add("--time COLUMN", "the time to the event or the last contact, or 'none'", **_COLUMN_OR_NONE)
    add("--horizon T", "by when the risk is wanted, in the same unit", type=float)
    add(
        "--competing LABEL...", "outcomes that rule the event out, such as another death, or 'none'"
    )
    text = "the patient id, centre,id for two columns, or 'none' (default: if plain)"
    add("--id COLUMN", text, "id_column", **_COLUMN_OR_NONE)
    add("--drop COLUMN...", "columns that are not features", default=[])
    add("--keep COLUMN...", "columns that are features in any case", default=[])
    add("--categorical COLUMN...", "columns of codes, not amounts", default=[])
    add("--missing CODE...", "for a gap, such as 999, or smoker=9 in one column; 'none': no other")
    add("--drop-blank-outcomes", "leave out the rows without an outcome", **_FLAG)
    add("--names NAME...", "column names, for a file without a header")
    text = "the recommended kernel model (default), logistic regression, or NCA and a tuned SVM"
    add("--method", text, choices=["kernel", "logistic", "svm"])


def _evaluate(add: Add) -> None:
    add("cohort FILE", "a table with a row for each patient")
    add("--target COLUMN", "the outcome", required=True)
    _cohort(add)
    add("--report FILE", "an .html page to write, for a clinician")
    add("--model FILE", "a .json equation to write, which 'predict' takes for the cohort")
    add("--features FILE", "for the risk factors (default: OUTPUT with _features)")
    add("--external FILE", "another hospital's patients, to test the model on")
    add("--subgroups COLUMN...", "features, such as sex, to report the scores by", default=[])
    folds = between(int, 2, 1000) | {"action": "store"}
    add("--folds K...", "numbers of folds (default: 10, or fewer for a rare outcome)", **folds)
    add("--repeats N", "of each fold count (default: 3)", "n_repeats", **between(int, 1, 10_000))
    add("--sizes K...", "also score the top K features", **_COUNT)
    add(
        "--full-protocol",
        "the published study's: the SVM, untuned too, on the top 1 to 5 features, in 3, 5 and 10 "
        "folds, 50 times each; this takes hours",
        **_FLAG,
    )


def _predict(add: Add) -> None:
    add("cohort FILE", "a table with a row for each patient, or a .json model")
    add("new_patients FILE", "a table with the cohort's features, in any order")
    add("--target COLUMN", "the outcome; not needed with a model")
    _cohort(add)


def _references(add: Add) -> None:
    add("name", "such as human/blood, to download it and list its cell types", nargs="?")


COMMANDS = {
    "references": Command("list the ready references", _references, output=None),
    "deconvolve": Command("estimate the cell-type fractions of bulk samples", _deconvolve),
    "signature": Command("build a signature from labelled cells", _signature, jobs=None),
    "compare": Command("find the cell types and genes that differ between groups", _compare),
    "cluster": Command(
        "check, cluster and name single cells, and list their markers",
        _cluster,
        output="a .tsv or .csv table of the cells, or an .h5ad file for scanpy",
        sheet="with --group, a table with a row for each sample; otherwise, a workbook's sheet",
    ),
    "evaluate": Command("rank risk factors and score an outcome's prediction", _evaluate, jobs=-1),
    "predict": Command("give new patients' risks, from a cohort or a model", _predict),
}
