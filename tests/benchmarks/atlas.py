"""The checks of cells on real data, and the ``cluster`` command on files beyond memory."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import skcellmix
from skcellmix.cli import main
from skcellmix.io._h5ad import write_h5ad
from tests.data import labelled_cells, public, study_cells
from tests.singlecell import best_f1
from tests.singlecell.droplets import from_measures, spoil
from tests.singlecell.panel import SETS
from tests.study import groups

from .measure import growth, measure
from .singlecell_accuracy import simulated


def accuracy_filtered():
    """Count the empty droplets of filtered sets: whole, and with each sample or type alone."""
    sets = {name: labelled_cells(name)[0] for name in [*SETS, "snare_cortex", "tal1_chimera"]}
    sets |= {name: study_cells(name) for name in ("glioblastoma", "interferon")}
    worst = {}
    for name, cells in sets.items():
        whole = skcellmix.check_cells(cells)["reason"] == "empty droplet"
        for column in cells.obs.columns.intersection(["label", "batch", "sample"]):
            for part, rows in cells.obs.groupby(column, observed=True).indices.items():
                alone = skcellmix.check_cells(cells[rows])["reason"] == "empty droplet"
                worst[name, part] = max(whole.iloc[rows].mean(), alone.mean())
    print(f"Of {len(worst)} samples and types, these lose most:\n{pd.Series(worst).nlargest(3)}")
    table = pd.read_csv(public("data/studies/ovarian_quality/cells.tsv"), sep="\t")
    genes, shares = table["genes"].to_numpy(), table["mitochondrial"].to_numpy()
    lost = ~skcellmix.check_cells(from_measures(genes, shares))["kept"]
    print(lost.groupby(pd.cut(shares, [0, 0.25, 0.5, 1]), observed=True).agg(["mean", "size"]))


def accuracy_checks():
    kept = {name: skcellmix.check_cells(labelled_cells(name)[0])["kept"] for name in SETS}
    lost = pd.Series({name: 1 - flags.mean() for name, flags in kept.items()})
    print(f"The panel's cells left out: {1 - pd.concat(kept.values()).mean():.2%}")
    print(lost[lost > 0].round(3).to_string())
    cases = {
        "5,000 droplets of 60": {"n_empty": 5000},
        "20,000 of 120, skewed soup": {"n_empty": 20_000, "empty_total": 120, "skew": 0.7},
        "300 of 150": {"n_empty": 300, "empty_total": 150},
        "dying at 10% to 20%": {"n_empty": 5000, "shares": (0.1, 0.2)},
    }
    for label, options in cases.items():
        rates = {}
        for name in ("pbmc3k", "zheng", "hao", "zilionis_lung"):
            counts = spoil(labelled_cells(name)[0], n_dying=100, **options)
            checks, truth = skcellmix.check_cells(counts), counts.obs["truth"]
            rates[name] = (~checks["kept"]).groupby(truth).mean()
            # The rule of scanpy's first tutorial.
            usual = (checks["genes"] < 200) | (checks["mitochondrial"] > 0.05)
            rates[f"{name}, 200 genes and 5%"] = usual.groupby(truth).mean()
        print(f"\nShare left out, {label}\n{pd.DataFrame(rates).T.round(3)}")


def accuracy_groups():
    """Count the studies with a finding, where the groups do not differ."""

    def show(name, comparisons):
        found = np.array([groups.findings(comparison) for comparison in comparisons])
        print(name, "shares, genes, either:", np.c_[found, found.any(axis=1)].mean(axis=0).round(3))

    for sizes, n_cells in [
        ((2, 2), (200, 200)),
        ((5, 5), (200, 200)),
        ((6, 6), (400, 50)),
        ((12, 3), (100, 100)),
    ]:
        studies = (groups.simulate(seed, sizes, n_cells)[0] for seed in range(100))
        show(f"{sizes} samples of {n_cells} cells", map(groups.compare, studies))
    for name in ("snare_cortex", "pig_airway"):
        cells, rng = labelled_cells(name)[0], np.random.default_rng(0)
        codes = cells.obs["batch"].cat.codes
        halves = (
            cells.obs.assign(half=rng.permutation(codes.max() + 1)[codes] % 2) for _ in range(35)
        )
        show(name, (groups.compare(replace(cells, obs=obs), "half", "batch") for obs in halves))


def write_atlas(path, n_cells, pool, n_samples=0):
    """Repeat the pool's cells, thinned afresh to nine tenths, so that no two are alike."""
    rng = np.random.default_rng(0)

    def blocks():
        for start in range(0, n_cells, 10_000):
            first = start % pool.counts.shape[0]
            block = pool.counts[first : first + 10_000]
            block.data = rng.binomial(block.data, 0.9).astype(np.float32)
            block.eliminate_zeros()
            yield block

    obs = pd.DataFrame(index=[f"cell{i}" for i in range(n_cells)])
    if n_samples:
        codes = np.arange(n_cells) * n_samples // n_cells
        obs["sample"] = pd.Categorical(codes).rename_categories("S{}".format)
        # Samples repeat the pool's halves in turn, so each condition must get both.
        obs["condition"] = pd.Categorical.from_codes(codes // 2 % 2, ["control", "treated"])
    write_h5ad(path, blocks(), pd.Index(pool.genes), obs, {})


def cluster(*arguments):
    assert main(["cluster", *map(str, arguments)]) == 0


def scaling(sizes=(100_000, 400_000, 1_000_000)):
    pool = simulated(100_000, depth=1100, proportions=[30, 22, 17, 12, 9, 6.3, 2.6, 1, 0.1])
    runs = {}
    for n in sizes:
        with TemporaryDirectory() as folder:
            source, output = Path(folder, "atlas.h5ad"), Path(folder, "cells.tsv")
            write_atlas(source, n, pool)
            runs[n] = measure(cluster, source, "-o", output, threads=2, repeats=1)
            print(f"{n:,} cells, {source.stat().st_size / 1e9:.1f} GB: {runs[n]}")
            found = pd.read_csv(output, sep="\t", usecols=["cluster", "subcluster"], dtype=str)
            for level, labels in found.fillna("none").items():
                f1 = best_f1(np.resize(pool.labels, n), labels.to_numpy()).round(3).tolist()[-3:]
                print(f"  F1 of the types of 2.6%, 1% and 0.1%, by {level}: {f1}")
    growth("skcellmix cluster, one process, by cells", runs)


def with_groups(n_cells=1_000_000):
    """Correct and compare 20 samples, which do not differ."""
    pool = simulated(100_000, depth=1100, proportions=[30, 22, 17, 12, 9, 6.3, 2.6, 1, 0.1])
    with TemporaryDirectory() as folder:
        source, output = Path(folder, "atlas.h5ad"), Path(folder, "cells.tsv")
        write_atlas(source, n_cells, pool, 20)
        options = "--batch", "sample", "--group", "condition"
        print(measure(cluster, source, *options, "-o", output, threads=2, repeats=1))


def five_million():
    """This needs 30 GB of disk."""
    scaling([5_000_000])


BENCHMARKS = [
    accuracy_filtered,
    accuracy_checks,
    accuracy_groups,
    scaling,
    with_groups,
    five_million,
]
