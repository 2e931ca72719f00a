"""Accuracy of the single-cell steps. Nothing here is timed."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles
from scipy.stats import spearmanr
from sklearn import config_context
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import skcellmix
from skcellmix import (
    DiffusionMapEmbedding,
    JaccardLouvainClusterer,
    NBResidualNormalizer,
    find_subclusters,
    make_clustering_pipeline,
)
from tests.data import labelled_cells, public_table, study_cells
from tests.deconvolution import panel as fractions
from tests.singlecell import best_f1
from tests.singlecell.panel import SETS, overall, score, types_found

# The shape of Mayer et al.'s data: six cell types, and contaminants of 2.6% and 1%.
PROPORTIONS = [30, 22, 17, 12, 9, 6.4, 2.6, 1]
RARE = ["type 6", "type 7"]
WITH_BATCHES = ["cellbench", "kang_ifnb", "zilionis_lung", "rnamix", "baron", "pig_airway"]
BESIDE = ["snare_cortex", "tal1_chimera", "worm_embryo"]


def simulated(n_cells, n_genes=10_791, depth=3000, seed=0, proportions=PROPORTIONS):
    return skcellmix.datasets.make_counts(
        n_cells,
        n_genes,
        proportions,
        depth=depth,
        n_markers=n_genes // 100,
        fold_change=5,
        random_state=seed,
    )


def _embed(cells, batch=None, match=True):
    steps = make_clustering_pipeline().set_params(nbresidualnormalizer__match_batches=match)[:2]
    return steps.fit_transform(cells, nbresidualnormalizer__covariates=batch)


def _local_map(cells, bare=False):
    normalizer = NBResidualNormalizer() if bare else make_clustering_pipeline()[0]
    return DiffusionMapEmbedding().fit(normalizer.fit_transform(cells))


def _cluster(coordinates, seed=0, **options):
    return JaccardLouvainClusterer(random_state=seed, **options).fit_predict(coordinates)


def _with_true_labels(coordinates, truth):
    """Give each cell the commonest true label of its ten neighbours: a ceiling for clustering."""
    nearest = NearestNeighbors(n_neighbors=10).fit(coordinates).kneighbors()[1]
    return pd.DataFrame(truth.to_numpy()[nearest]).mode(axis=1)[0]


def accuracy():
    scores = {}
    for name in SETS:
        cells, truth = labelled_cells(name)
        X = _embed(cells)
        labels = {f"seed {seed}": _cluster(X, seed) for seed in range(5)} | {
            "max_similarity 0.33": _cluster(X, max_similarity=0.33),
            "max_similarity 0.41": _cluster(X, max_similarity=0.41),
            "max_similarity 0.5": _cluster(X, max_similarity=0.5),
            "no merging, k = 15, resolution 0.5": _cluster(X, n_neighbors=15, resolution=0.5),
            "the three bare steps": _cluster(_local_map(cells, bare=True).embedding_),
            "mayer": make_clustering_pipeline("mayer", 0).fit_predict(cells),
            "neighbours' true labels": _with_true_labels(X, truth),
        }
        scores |= {(setting, name): score(truth, found) for setting, found in labels.items()}
    table, peer = pd.DataFrame(scores).T, public_table("reference/peer_scanpy.tsv")
    seeds = table.loc[[f"seed {seed}" for seed in range(5)]].groupby(level=1, sort=False).mean()
    print(seeds.join(peer.drop(columns="rare"), rsuffix=" scanpy").round(2).to_string())
    totals = table.groupby(level=0, sort=False).apply(overall)
    totals.loc["defaults"], totals.loc["scanpy"] = overall(seeds), overall(peer)
    print(totals.round(3))


def subclusters(n_seeds=3):
    """Count the types found at either level. snare_cortex lies beside the panel."""
    rows = {}
    for name in [*SETS, "snare_cortex"]:
        cells, truth = labelled_cells(name)
        X, sizes = _embed(cells), truth.value_counts()
        rare = sizes.index[(sizes >= 15) & (sizes < 0.03 * len(truth))]
        for seed in range(n_seeds):
            labels = _cluster(X, seed)
            finer = find_subclusters(cells, labels, seed)
            rows[name, seed] = {
                "types": (sizes >= 15).sum(),
                "first level": types_found(truth, labels),
                "either level": types_found(truth, labels, finer),
                "rare": (
                    np.maximum(best_f1(truth, labels), best_f1(truth, finer))[rare] >= 0.7
                ).sum(),
                "clusters": len(set(labels)),
                "subclusters": len(set(finer)),
            }
    table = pd.DataFrame(rows).T
    print(table.groupby(level=0, sort=False).mean().round(1).to_string())
    print(table.loc[SETS].groupby(level=1).sum().rename_axis("seed"))


def steadiness(n_draws=5):
    """Drop a random 5% of the cells, run the recipe again, and compare the others' clusters."""
    rows = {}
    for name in [*SETS, *BESIDE]:
        counts = labelled_cells(name)[0].X
        whole, n = _cluster(_embed(counts)), counts.shape[0]
        for seed in range(n_draws):
            kept = np.random.default_rng(100 + seed).permutation(n)[: round(0.95 * n)]
            again = _cluster(_embed(counts[kept]), seed + 1)
            rows[name, seed] = adjusted_rand_score(whole[kept], again)
    scores = pd.Series(rows)
    print(scores.groupby(level=0, sort=False).agg(["mean", "min"]).round(2))
    for part, own in {"panel": scores[SETS], "beside it": scores[BESIDE]}.items():
        print(f"{part}: mean {own.mean():.3f}, under 0.85 in {np.mean(own < 0.85):.0%} of draws")


def uniform():
    """Count the simulations of one type that give one cluster and one subcluster."""
    for n_cells, depth in ((300, 5000), (2000, 1500)):
        whole = 0
        for seed in range(20):
            counts = simulated(n_cells, 2000, depth, seed, [1]).counts
            labels = make_clustering_pipeline(random_state=seed).fit_predict(counts)
            whole += len(set(find_subclusters(counts, labels, seed))) == 1
        print(f"{n_cells:,} cells of {depth:,} counts: whole in {whole} of 20")


def pseudotime():
    """Correlate pseudotime with the true time, from the earliest 1%, 2% and 5% of the cells."""
    for name, bare in product(("lps", "worm_embryo", "heart_cells"), (False, True)):
        cells = study_cells(name) if name == "heart_cells" else labelled_cells(name)[0]
        time, model = cells.obs["time"].astype(float), _local_map(cells, bare)
        roots = (time <= time.quantile(share) for share in (0.01, 0.02, 0.05))
        found = [spearmanr(model.pseudotime(root), time).statistic for root in roots]
        depth = abs(spearmanr(cells.X.sum(axis=1), time).statistic)
        print(name, "bare" * bare, np.round(found, 2), f"the cell's total alone: {depth:.2f}")
    cells, stages = labelled_cells("pancreas_e15")
    times = pd.Series(_local_map(cells).pseudotime(stages == "0"), stages.index)
    markers = skcellmix.find_markers(cells, stages, 5).groupby("cluster")["gene"].agg(" ".join)
    print(times.groupby(stages).median().round().to_frame("median").assign(markers=markers))


def draw_pancreas(path):
    """Draw the guide's picture. The file numbers its stages, which are named here by markers."""
    import matplotlib.pyplot as plt

    names = ["Ductal", "Early precursor", "Neurog3 high", "Pre-endocrine"]
    names += ["Beta", "Alpha", "Delta", "Epsilon"]
    cells, stages = labelled_cells("pancreas_e15")
    model = _local_map(cells)
    times = pd.Series(model.pseudotime(stages == "0"), name="Pseudotime")
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    skcellmix.plotting.plot_embedding(_embed(cells), times, tsne=True, ax=left)
    right.boxplot([times[stages.to_numpy() == str(i)] for i in range(8)], showfliers=False)
    right.set_xticks(range(1, 9), names, rotation=30, ha="right")
    right.set_ylabel("Pseudotime")
    right.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def rare_types():
    """Search five simulations, at two depths, for types of 2.6% and 1%."""
    scores = {}
    for depth, seed in product((3000, 1000), range(5)):
        data = simulated(21_566, depth=depth, seed=seed)
        labels = make_clustering_pipeline(random_state=seed).fit_predict(data.counts)
        scores[depth, seed] = {**best_f1(data.labels, labels)[RARE], "clusters": labels.max() + 1}
    print(pd.DataFrame(scores).T.rename_axis(["depth", "seed"]).round(3))


def batches():
    """Compare ways to treat batches, as they are and with a third of the types taken from each."""
    from harmonypy import run_harmony

    scores = {}
    for uneven, name in product((False, True), [*WITH_BATCHES, *BESIDE]):
        cells, truth = labelled_cells(name)
        batch = cells.obs["batch"].astype(str)
        turn = pd.factorize(truth, sort=True)[0] + pd.factorize(batch, sort=True)[0]
        kept = turn % 3 > 0 if uneven else turn >= 0
        counts, truth, batch = cells.X[kept], truth[kept], batch[kept]
        plain = _embed(counts)
        maps = {
            "none": plain,
            "matched": _embed(counts, batch.to_numpy()),
            "regression": _embed(counts, batch.to_numpy(), match=False),
            "harmonypy": run_harmony(
                plain, batch.to_frame(), "batch", verbose=False, ncores=1
            ).Z_corr,
        }
        scores["uneven" if uneven else "as they are", name] = {
            way: np.mean([adjusted_rand_score(truth, _cluster(X, seed)) for seed in range(3)])
            for way, X in maps.items()
        }
    table = pd.DataFrame(scores).T
    means = table.drop(BESIDE, level=1).groupby(level=0).mean()
    print(table.round(2), "Without those beside the panel:", means.round(3), sep="\n")


def new_batch():
    """Fit without one batch, and see how often its cells get their own type's cluster."""
    scores = {}
    for name in WITH_BATCHES:
        cells, truth = labelled_cells(name)
        batch = cells.obs["batch"].astype(str).to_numpy()
        new = batch == max(batch)
        pipeline = make_clustering_pipeline(random_state=0)
        with config_context(enable_metadata_routing=True):
            labels = pipeline.fit_predict(cells.X[~new], covariates=batch[~new])
            placed = pipeline.predict(cells.X[new], covariates=batch[new])
        types = truth[~new].groupby(labels).agg(lambda found: found.mode()[0]).to_numpy()
        scores[name] = {
            "fitted cells": np.mean(types[labels] == truth[~new]),
            "new batch": np.mean(types[placed] == truth[new]),
        }
    print(pd.DataFrame(scores).T.round(2))


def platelets():
    cells, truth = labelled_cells("pbmc3k")
    X = _embed(cells)
    for seed in range(10):
        labels = _cluster(X, seed)
        flagged = skcellmix.find_contaminants(cells, labels, "PPBP")["contaminant"][labels]
        found = np.sum(truth[flagged.to_numpy()] == "Platelet")
        print(f"seed {seed}: {flagged.sum()} cells flagged, with {found} of the 14 platelets")


def route():
    """Go from pbmc3k's counts, without its labels, to the fractions of hoek's samples."""
    cells, published = labelled_cells("pbmc3k")
    known = {"T": ["CD3D"], "B": ["CD79A"], "NK": ["GNLY"], "Myeloid": ["LYZ"], "other": ["PPBP"]}
    lineage = pd.Series(known).explode().rename("gene").rename_axis("name").reset_index()
    labels = make_clustering_pipeline(random_state=0).fit_predict(cells)
    ways = [("labels", published, None)]
    for way, found in (("clusters", labels), ("subclusters", find_subclusters(cells, labels, 0))):
        markers = skcellmix.find_markers(cells, found, None).merge(lineage, on="gene")
        ways.append(
            (way, found.astype(str), markers.groupby("cluster")["name"].first().rename(str))
        )
    truth = fractions.truth("hoek")
    for way, types, groups in ways:
        signature = skcellmix.SignatureBuilder().fit(cells, types).signature_
        estimates = skcellmix.deconvolve(signature, fractions.bulk("hoek"))[signature.columns]
        estimates = estimates if groups is None else estimates.rename(columns=groups)
        print(way, fractions.score(estimates, truth).round(3).to_dict())
    true = fractions.by_lineage(truth)
    print(f"equal shares: {np.sqrt(((true - 1 / true.shape[1]) ** 2).mean(axis=None)):.3f}")


def landmarks():
    """Compare the published kernel by landmarks with the exact one."""
    data = simulated(12_000)
    normalizer, embedding, _ = make_clustering_pipeline("mayer", 0)
    X = normalizer.fit_transform(data.counts)
    exact = embedding.set_params(n_components=7).fit_transform(X)
    rough = embedding.set_params(n_landmarks="auto").fit_transform(X)
    angle = np.degrees(subspace_angles(exact, rough).max())
    rare = np.isin(data.labels, RARE)
    r = np.corrcoef(np.abs(exact[rare]).ravel(), np.abs(rough[rare]).ravel())[0, 1]
    print(f"Seven coordinates differ by at most {angle:.1f} degrees; r among rare cells {r:.4f}")


BENCHMARKS = [accuracy, subclusters, steadiness, uniform, pseudotime, rare_types, platelets]
BENCHMARKS += [batches, new_batch, route, landmarks]
