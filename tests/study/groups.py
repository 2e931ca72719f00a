"""Samples of single cells in two groups: simulated ones, and real cells dealt out at random."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from skcellmix import compare_cells
from skcellmix.datasets import make_counts
from skcellmix.io import Counts


@cache
def _means():
    cells = make_counts(2000, 300, random_state=0)
    return pd.DataFrame(cells.counts.toarray(), cells.labels, cells.genes).groupby(level=0).mean()


def simulate(seed, sizes=(4, 4), n_cells=(200, 200), shift=1, fold=1):
    """People differ in their shares and genes. The second group may have `shift` times the odds
    of type 3, and `fold` times ten genes of type 1, which are returned too."""
    rng, means = np.random.default_rng(seed), _means()
    genes, blocks, obs = means.loc["type 1"].nlargest(100).index[::10], [], []
    for number, ill in enumerate(np.repeat([0, 1], sizes)):
        own = means * rng.lognormal(0, 0.25, means.shape)
        own.loc["type 1", genes] *= fold**ill
        shares = rng.dirichlet([24, 18, 12, 6 * shift**ill])
        types = rng.choice(means.index, int(n_cells[ill] * rng.uniform(0.5, 1.5)), p=shares)
        blocks.append(sparse.csr_array(rng.poisson(own.loc[types])))
        facts = {"sample": f"S{number}", "condition": ["healthy", "ill"][ill]}
        obs.append(pd.DataFrame({"label": types} | facts))
    obs = pd.concat(obs, ignore_index=True).rename("cell {}".format)
    return Counts(sparse.vstack(blocks, format="csr"), obs, means.columns), genes


def compare(cells, group="condition", sample="sample", **options):
    groups = cells.obs.groupby(sample, observed=True)[group].first()
    return compare_cells(cells, cells.obs["label"], cells.obs[sample], groups, **options)


def findings(comparison):
    """Say whether any share, and whether any gene, was found."""
    return [(table["q_value"] < 0.05).any() for table in comparison[:2]]
