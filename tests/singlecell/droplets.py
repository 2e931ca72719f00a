"""Add simulated empty droplets and dying cells to a sample."""

import numpy as np
import pandas as pd
from scipy import sparse

from skcellmix.datasets import make_counts
from skcellmix.io import Counts


def simulated_sample(n_cells, seed=0):
    """Four types, in ``obs["type"]``, and six mitochondrial genes with 3% of the counts."""
    cells = make_counts(n_cells, depth=3000, random_state=0)
    rng = np.random.default_rng(seed)
    own = rng.poisson(0.005 * cells.counts.sum(axis=1), (6, n_cells)).T
    genes = pd.Index([*cells.genes, *(f"MT-ND{i}" for i in range(1, 7))])
    obs = pd.DataFrame({"type": cells.labels}, [f"c{i}" for i in range(n_cells)])
    return Counts(sparse.hstack([cells.counts, own], format="csr"), obs, genes)


def spoil(counts, n_empty, n_dying, seed=0, empty_total=60, skew=0.0, shares=(0.2, 0.7)):
    """The soup is the sample's RNA, with each gene's part of it off by log-normal `skew`.

    A dying cell is a real one that lost half of its other RNA. ``obs["truth"]`` tells which.
    """
    rng = np.random.default_rng(seed)
    pool = counts.X.sum(axis=0) * rng.lognormal(0, skew, counts.shape[1])
    totals = rng.lognormal(np.log(empty_total), 0.6, n_empty).astype(int)
    genes = rng.choice(len(pool), totals.sum(), p=pool / pool.sum())
    places = np.arange(n_empty).repeat(totals), genes
    empty = sparse.csr_array((np.ones(len(genes), dtype=int), places), (n_empty, len(pool)))

    dying = rng.binomial(counts.X[rng.choice(len(counts), n_dying)].toarray().astype(int), 0.5)
    own = counts.var_names.str.upper().str.startswith("MT-")
    share = rng.uniform(*shares, n_dying)
    added = dying[:, ~own].sum(axis=1) * share / (1 - share)
    dying[:, own] = rng.multinomial(added.astype(int), np.ones(own.sum()) / own.sum())
    truth = ["cell"] * len(counts) + ["empty droplet"] * n_empty + ["dying cell"] * n_dying
    obs = pd.DataFrame({"truth": truth}, [f"b{i}" for i in range(len(truth))])
    matrix = sparse.vstack([counts.X, empty, sparse.csr_array(dying)], format="csr")
    return Counts(matrix.astype(np.int32), obs, counts.var_names)


def with_share(counts, cells, share, kept=1.0, seed=0):
    """Give some `cells` this mitochondrial `share`, after they have `kept` some of their RNA."""
    rng, own = np.random.default_rng(seed), counts.var_names.str.startswith("MT-")
    values = counts.X.toarray().astype(int)
    changed = rng.binomial(values[cells], kept)
    added = changed[:, ~own].sum(axis=1) * share / (1 - share)
    changed[:, own] = rng.poisson(np.outer(added, np.ones(own.sum()) / own.sum()))
    values[cells] = changed
    return Counts(sparse.csr_array(values), counts.obs, counts.var_names)


def thinned(counts, kept, seed=0):
    """Each cell keeps this part of its molecules."""
    values = counts.X.copy()
    chances = np.repeat(np.broadcast_to(kept, len(counts)), np.diff(values.indptr))
    values.data = np.random.default_rng(seed).binomial(values.data.astype(int), chances)
    return Counts(values, counts.obs, counts.var_names)


def stacked(**samples):
    obs = pd.DataFrame({"sample": np.repeat(list(samples), [*map(len, samples.values())])})
    values = sparse.vstack([sample.X for sample in samples.values()], format="csr")
    return Counts(values, obs, next(iter(samples.values())).var_names)


def from_measures(genes, shares, seed=0):
    """Simulate cells with these numbers of genes and mitochondrial shares."""
    rng, n_genes = np.random.default_rng(seed), 2 * max(genes)
    levels = 1 / np.arange(10, n_genes + 10)
    depths = np.geomspace(1, 1e6, 200)
    detected = (1 - np.exp(-np.outer(depths, levels))).sum(axis=1)
    rows = [
        rng.poisson(rng.gamma(2, levels * depth / 2))
        for depth in np.interp(genes, detected, depths)
    ]
    values = sparse.csr_array(np.array(rows))
    added = np.rint(values.sum(axis=1) * shares / (1 - shares)).astype(int)
    names = pd.Index([*map("g{}".format, range(n_genes)), "MT-CO1"])
    obs = pd.DataFrame(index=pd.RangeIndex(len(genes)))
    return Counts(sparse.hstack([values, added[:, None]], format="csr"), obs, names)
