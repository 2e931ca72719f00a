"""The panel of real references and bulk samples, and how it is scored."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from skcellmix import SignatureBuilder
from skcellmix.io import Counts
from tests.data import labelled_cells, public_table

REFERENCES = ["hao", "pbmc3k", "zheng", "kang_ifnb"]
PAIRS = list(product(REFERENCES, ["hoek", "finotello", "monaco"]))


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
    """Return the RMSE, and the mean over lineages of the correlation across samples."""
    true = by_lineage(true).loc[estimates.index]
    estimates = by_lineage(by_lineage(estimates)[true.columns])
    rmse = np.sqrt(((estimates - true) ** 2).mean(axis=None))
    return pd.Series({"rmse": rmse, "r": estimates.corrwith(true).mean()})


@cache
def with_foreign(share, name="hoek", profiles=("ductal", "activated_stellate")):
    """Return bulk samples in TPM, of which this share is RNA of the pancreas."""
    own = bulk(name)
    foreign = public_table("data/foreign/profiles.tsv.gz")[list(profiles)].mean(axis=1)
    foreign = foreign.reindex(own.index, fill_value=0)
    return 1e6 * ((1 - share) * own / own.sum()).add(share * foreign / foreign.sum(), axis=0)


def shuffled(samples):
    return samples.set_axis(np.random.default_rng(0).permutation(samples.index))
