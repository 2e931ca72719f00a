"""The public data sets and R's answers, for tests and benchmarks."""

import os
from pathlib import Path
from unittest import SkipTest

import pandas as pd

from skcellmix.io import Counts, read_counts

ROOT = Path(__file__).parents[1]
CASES, STORED = ROOT / "tests/cases", ROOT / "tests/stored"
PUBLIC = Path(os.environ.get("SKCELLMIX_DATA", ROOT.parent / "shared"))


def public(name):
    if not PUBLIC.is_dir():
        raise SkipTest("the public data sets are absent; set SKCELLMIX_DATA")
    return PUBLIC / name


def public_table(name):
    return pd.read_csv(public(name), sep="\t", index_col=0)


def r_table(name):
    return pd.read_csv(ROOT / f"tests/reference/{name}.tsv", sep="\t", index_col=0)


def labelled_cells(name):
    cells = read_counts(public(f"data/{name}/counts.h5ad"))
    if name == "cellbench":
        cells = _subset(cells, cells.obs["demuxlet_cls"] == "SNG")
    return cells, cells.obs["label"].astype(str)


def study_cells(name):
    folder = public(f"data/studies/{name}")
    return read_counts(folder / "counts.h5ad" if (folder / "counts.h5ad").exists() else folder)


def fraction_error(estimates, truth):
    return ((estimates[truth.columns] - truth) ** 2).to_numpy().mean() ** 0.5


def clinical_cohort(name):
    """Return the features, with gaps, and 1 for each patient who died."""
    if name == "hcc":
        table = pd.read_csv(public("data/hcc/numeric.csv"), na_values="?")
        return table.iloc[:, :-1], 1 - table.iloc[:, -1]
    names = public("data/hepatitis/columns.txt").read_text().splitlines()
    table = pd.read_csv(public("data/hepatitis/hepatitis.data"), names=names, na_values="?")
    return table.iloc[:, 1:], 2 - table.iloc[:, 0]


def _subset(cells, kept):
    return Counts(cells.X[kept.to_numpy()], cells.obs[kept], cells.var_names)
