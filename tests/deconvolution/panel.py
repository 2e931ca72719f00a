"""The panel of real references and bulk samples, and how it is scored."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from skcellmix import SignatureBuilder, deconvolve
from skcellmix.io import Counts, read_counts
from tests.data import labelled_cells, public, public_table

REFERENCES = ["hao", "pbmc3k", "zheng", "kang_ifnb"]
PAIRS = list(product(REFERENCES, ["hoek", "finotello", "monaco"]))
# Each tissue's RNA content.
TISSUES = {
    **dict.fromkeys(["retina", "ovarian", "mouse_blood"], "totals"),
    **dict.fromkeys(["cell_lines", "rat_tissues", "whole_blood_cytof"]),
    "blood_sorted": "auto",
}


def reference(name):
    cells, labels = labelled_cells(name)
    if name != "kang_ifnb":
        return cells, labels
    kept = (cells.obs["batch"] == "CTRL").to_numpy()
    return Counts(cells.X[kept], cells.obs[kept], cells.var_names), labels[kept]


@cache
def signature(name):
    return SignatureBuilder().fit(*reference(name)).signature_


@cache
def bulk(name, table="bulk"):
    return public_table(f"data/{name}/{table}.tsv.gz")


def truth(name):
    return bulk(name, "truth").loc[bulk(name).columns]


@cache
def lineages():
    return public_table("data/lineages.tsv")["lineage"]


def by_lineage(table):
    """Sum into B, T, NK and myeloid, drop other columns, and rescale rows to 1."""
    groups = [name if name in set(lineages()) else lineages().get(name) for name in table]
    sums = table.T.groupby(np.array(groups, dtype=object)).sum().T.astype(float)
    return sums.div(sums.sum(axis=1), axis=0)


def score(estimates, true):
    """Return `measures` of the four lineages."""
    return measures(by_lineage(estimates), by_lineage(true).loc[estimates.index])


def measures(estimates, true):
    """Return the RMSE, the mean correlation across samples, and the slope of differences."""
    estimates, true = (t.div(t.sum(axis=1), axis=0) for t in (estimates[true.columns], true))
    ours, theirs = estimates - estimates.mean(), true - true.mean()
    varies = true.columns[true.std() > 0]
    return pd.Series(
        {
            "rmse": np.sqrt(((estimates - true) ** 2).mean(axis=None)),
            "r": estimates[varies].corrwith(true[varies]).mean(),
            "slope": (ours * theirs).sum().sum() / (theirs**2).sum().sum(),
        }
    )


def coverage(table, true):
    """Return how many truths lie within 0.01 of their interval, and the mean width."""
    true = true.mul(table[true.columns].sum(axis=1) / true.sum(axis=1), axis=0).loc[table.index]
    low, high = (table[true.columns + side].to_numpy() for side in ("_low", "_high"))
    held = (low - 0.01 <= true) & (true <= high + 0.01)
    return pd.Series({"held": np.mean(held), "width": np.mean(high - low)})


def side_file(name, file):
    path = f"data/tissues/{name}/{file}"
    return public_table(path).iloc[:, 0] if public(path).exists() else None


@cache
def tissue_signature(name, without=None):
    if name == "blood_sorted":
        return signature("hao")
    if name == "cell_lines":
        cells = read_counts(public("data/tissues/cell_lines/counts.h5ad"))
        rows, genes, labels = cells.X, cells.var_names, cells.obs["label"].astype(str)
    else:
        profiles = bulk(f"tissues/{name}", "profiles").T
        rows, genes = profiles.to_numpy(), profiles.columns
        labels = side_file(name, "labels.tsv")[profiles.index]
    kept = (labels != without).to_numpy()
    builder = SignatureBuilder(rna_content=TISSUES[name])
    return builder.fit(rows[kept], labels.to_numpy()[kept], genes).signature_


def tissue(name, without=None, **options):
    """Return a tissue's result table and its truth."""
    table = deconvolve(
        tissue_signature(name, without),
        bulk(f"tissues/{name}"),
        lineages=side_file(name, "lineages.tsv"),
        gene_lengths=side_file(name, "lengths.tsv.gz"),
        **options,
    )
    return table, truth(f"tissues/{name}")


@cache
def with_foreign(share, name="hoek", profiles=("ductal", "activated_stellate")):
    """Return bulk samples in TPM, of which this share is RNA of the pancreas."""
    own = bulk(name)
    foreign = public_table("data/foreign/profiles.tsv.gz")[list(profiles)].mean(axis=1)
    foreign = foreign.reindex(own.index, fill_value=0)
    return 1e6 * ((1 - share) * own / own.sum()).add(share * foreign / foreign.sum(), axis=0)


def shuffled(samples):
    return samples.set_axis(np.random.default_rng(0).permutation(samples.index))
