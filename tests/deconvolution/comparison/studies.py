"""Simulated studies of two groups, mixed from real or simulated cell types."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from skcellmix import SignatureBuilder
from skcellmix.datasets import make_counts
from tests.data import labelled_cells
from tests.deconvolution import panel

LINEAGES = ["B", "Myeloid", "NK", "T"]
USUAL = np.array([0.15, 0.25, 0.12, 0.48])


class Study(NamedTuple):
    mixtures: pd.DataFrame
    fractions: pd.DataFrame
    groups: pd.Series


def simulate(first, second=None, *, n=12, shift=1.0, concentration=60, cells=2000, seed=0):
    """Mix n + n samples from each group's mean counts of a cell, as genes × four types.

    `shift` multiplies the second group's usual shares. Each sample's types get log-normal noise
    of 0.25 on each gene, and its counts are Poisson.
    """
    rng, second = np.random.default_rng(seed), first if second is None else second
    fractions = np.r_[
        rng.dirichlet(concentration * USUAL, n), rng.dirichlet(concentration * USUAL * shift, n)
    ]
    means = [first.to_numpy()] * n + [second.to_numpy()] * n
    depths = np.broadcast_to(cells, 2).repeat(n)
    counts = [
        rng.poisson(depth * (mean * rng.lognormal(0, 0.25, mean.shape)) @ shares)
        for mean, shares, depth in zip(means, fractions, depths, strict=True)
    ]
    names = [f"S{i}" for i in range(2 * n)]
    return Study(
        pd.DataFrame(np.transpose(counts), first.index, names),
        pd.DataFrame(fractions, names, first.columns),
        pd.Series(["healthy"] * n + ["ill"] * n, names, name="group"),
    )


NULL_DESIGNS = ["30 + 3", "30 + 5", "visits within arms", "trait", "interaction"]


def null_study(means, design, seed):
    """Return samples in which the tested effect is nil, and the keywords of their comparison.

    Genes differ in how much they vary. The small groups vary twice as much as the large ones, a
    subject's visits share half of their variance, and the trait is skewed. In the interaction,
    both the arm and the visit have effects of their own.
    """
    rng = np.random.default_rng(seed)
    if design.startswith("30"):
        spread = np.repeat([1, 2], [30, int(design[-1])])
        subjects, keywords = np.arange(len(spread)), {"groups": spread}
    elif design == "trait":
        subjects, spread = np.arange(30), np.ones(30)
        keywords = {"groups": rng.lognormal(0, 0.5, 30)}
    else:
        visits = 2 if design == "interaction" else 3
        subjects, spread = np.repeat(range(16), visits), np.ones(16 * visits)
        keywords = {"groups": subjects // 8, "pairs": subjects}

    def noise(size):
        shared, own = rng.standard_normal((2, len(subjects), size), dtype=np.float32)
        return (shared[subjects] + own) * spread[:, None] / np.sqrt(2)

    shares = np.log(USUAL) + 0.3 * noise(len(USUAL))
    errors = noise(len(means)) * rng.lognormal(np.log(0.2), 0.3, len(means))
    if design == "interaction":
        keywords["interaction"] = np.tile([0, 1], 16)
        for column in (keywords["groups"], keywords["interaction"]):
            errors += np.outer(
                column, rng.normal(0, 1, len(means)) * (rng.random(len(means)) < 0.05)
            )
    expected = special.softmax(shares, axis=1) @ means.to_numpy().T * np.exp(errors)
    return pd.DataFrame(rng.poisson(2000 * expected).T, means.index), keywords


def plant(means, per_type=25, seed=0):
    """Make genes four times as high in one type, which gives over a fifth of their RNA."""
    rng, changed, planted = np.random.default_rng(seed), means.copy(), {}
    given = means * USUAL
    for name in means:
        fit = (given[name] > given.sum(axis=1) / 5) & (given.sum(axis=1) > 0.01)
        genes = rng.choice(means.index[fit].difference(list(planted)), per_type, replace=False)
        changed.loc[genes, name] *= 4
        planted |= dict.fromkeys(genes, name)
    return changed, pd.Series(planted)


def score_genes(table, planted):
    found = table.index[table["q_value"] < 0.05]
    hits = planted[planted.index.isin(found)]
    return {
        "false": 1 - len(hits) / max(len(found), 1) if len(found) else 0.0,
        "found": len(hits) / len(planted),
        "right type": (table.loc[hits.index, "cell_type"] == hits).mean(),
        "cannot tell": (table.loc[hits.index, "cell_type"] == "cannot tell").mean(),
    }


def plain_shares(fractions, groups):
    """Return the q-values of a plain regression of each logit on the group."""
    logits = np.log(fractions.clip(1e-4) / (1 - fractions).clip(1e-4))
    test = stats.ttest_ind(logits[groups == "ill"], logits[groups != "ill"])
    return pd.Series(stats.false_discovery_control(test.pvalue), fractions.columns)


def plain_test(mixtures, ill):
    """Test the bulk's log counts per million."""
    mixtures = mixtures[(mixtures > 0).mean(axis=1) >= 0.5]
    logs = np.log2(1e6 * mixtures / mixtures.sum() + 1)
    test = stats.ttest_ind(logs.loc[:, ill], logs.loc[:, ~ill], axis=1)
    effects = logs.loc[:, ill].mean(axis=1) - logs.loc[:, ~ill].mean(axis=1)
    return effects.to_frame("effect").assign(q_value=stats.false_discovery_control(test.pvalue))


def plain_genes(profiles, study):
    """Give the plain test, and name the type that gives most of a gene."""
    makers = (profiles * study.fractions.mean()).idxmax(axis=1)
    return plain_test(study.mixtures, study.groups == "ill").assign(cell_type=makers)


@cache
def simulated_types():
    """Return a builder fitted to four simulated types, and their mean counts in a cell."""
    cells = make_counts(1200, 1000, [1, 1, 1, 1], random_state=0)
    labels = pd.Series(cells.labels).map({f"type {i}": name for i, name in enumerate(LINEAGES)})
    builder = SignatureBuilder().fit(cells.counts, labels.to_numpy(), cells.genes)
    return builder, builder.profiles_ * 1500 / 1e6


@cache
def lineage_means(name, batch=None):
    """Return the four lineages' mean counts in a cell of a public set."""
    cells, labels = labelled_cells(name)
    lineages = labels.map(panel.lineages()).to_numpy()
    kept = True if batch is None else (cells.obs["batch"] == batch).to_numpy()
    means = {k: np.ravel(cells.X[kept & (lineages == k)].mean(axis=0)) for k in LINEAGES}
    return pd.DataFrame(means, cells.var_names, dtype=float)


@cache
def lineage_builder(name):
    cells, labels = panel.reference(name)
    lineages = labels.map(panel.lineages())
    return SignatureBuilder().fit(cells[lineages.notna().to_numpy()], lineages.dropna())
