"""The options of ``compare``."""

from pathlib import Path

from . import Add, Command
from .deconvolution import add_fit_options


def _compare(add: Add) -> None:
    add("signature", type=Path, help="a table of genes x cell types, on a linear scale")
    add("mixtures", type=Path, help="a table of genes x samples")
    add("samples", type=Path, help="a table with a row for each sample: its name, group and so on")
    column = {"metavar": "COLUMN"}
    columns = column | {"nargs": "+", "action": "extend", "default": []}
    add("--group", dest="groups", required=True, **column, help="the groups to compare")
    add("--baseline", metavar="GROUP", help="to compare the others with (default: first, sorted)")
    add("--adjust", dest="covariates", **columns, help="covariates, such as age and sex")
    add("--pairs", **column, help="the subject, if each gave a sample to several groups")
    add("--categorical", **columns, help="columns whose numbers are only names, such as a batch")
    add("--sample", **column, help="the samples' names (default: the column that has them)")
    add("--profiles", type=Path, metavar="FILE", help="from 'signature', to compare genes too")
    add("--genes", type=Path, metavar="FILE", help="their table (default: OUTPUT_genes.tsv)")
    add("--fractions", type=Path, metavar="FILE", help="also write each sample's fractions")
    add("--report", type=Path, metavar="FILE", help="an .html page to write")
    add_fit_options(add)


COMMANDS = [
    Command("compare", "find the cell types and genes that differ between groups", _compare, jobs=1)
]
