"""Speed and growth of the single-cell steps."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import adjusted_rand_score, f1_score

import skcellmix
from skcellmix.io import Counts
from tests.data import labelled_cells
from tests.singlecell import best_f1, published
from tests.singlecell.panel import types_found

from . import singlecell_accuracy
from .measure import compare, growth, measure, measure_r
from .singlecell_accuracy import RARE, simulated


def normalize(counts, covariates=None):
    skcellmix.NBResidualNormalizer().fit_transform(counts, covariates=covariates)


def normalize_as_published(counts):
    published(0, counts_per_gene=False).fit_transform(counts)


def normalization(n_genes=300):
    counts = labelled_cells("pbmc3k")[0].X
    run = measure(normalize_as_published, counts, repeats=3)
    model = published(0, variable_z=None, counts_per_gene=False).fit(counts)
    sample = np.random.default_rng(0).choice(len(model.genes_), n_genes, replace=False)
    peer = measure_r(
        "glm",
        counts=counts[:, model.genes_[sample]].toarray(),
        totals=counts.sum(axis=1),
        theta=model.theta_[sample],
    )
    worst = (
        pd.DataFrame(model.transform(counts)[:, sample]).corrwith(pd.DataFrame(peer.answer)).min()
    )
    peer = peer.times_by(len(model.genes_) / len(sample))
    compare(
        "pbmc3k", run, "R glm", peer, f"residuals correlate at {worst:.5f} or more", worst >= 0.999
    )
    tenfold = measure(normalize_as_published, sparse.vstack([counts] * 10))
    growth("By cells", {2638: run, 26_380: tenfold})


def cluster(counts, batches=None):
    obs = pd.DataFrame({"batch": batches}, range(counts.shape[0]))
    cells = Counts(counts, obs, pd.RangeIndex(counts.shape[1]))
    skcellmix.cluster_cells(cells, batch=None if batches is None else "batch", random_state=0)


def covariates(sizes=(2157, 21_566)):
    rng = np.random.default_rng(0)
    for n in sizes:
        counts = simulated(n).counts
        plain = measure(normalize, counts)
        print(f"Normalising {n:,} cells\n  {'no covariate':14}{plain}")
        cases = {
            "40 batches": pd.Categorical(rng.integers(40, size=n)),
            "3 numbers": rng.normal(size=(n, 3)),
        }
        for label, values in cases.items():
            run = measure(normalize, counts, values)
            print(f"  {label:14}{run}  {run.seconds / plain.seconds:.1f} times as long")
        plain, run = measure(cluster, counts), measure(cluster, counts, cases["40 batches"])
        print(f"cluster_cells\n  {'no batches':14}{plain}")
        print(f"  {'40 batches':14}{run}  {run.seconds / plain.seconds:.1f} times as long")


def embed(cells, recipe="mayer", n_landmarks=None):
    model = skcellmix.make_clustering_pipeline(recipe, 0)[1]
    return model.set_params(n_landmarks=n_landmarks).fit(cells).eigenvalues_


def diffusion(n_cells=5000):
    many = np.log1p(simulated(10 * n_cells, 731).counts.toarray())
    cells = many[:n_cells]
    gappy = cells.copy()
    gappy[0, 0] = np.nan
    for recipe in ("default", "mayer"):
        whole, run = (measure(embed, values, recipe) for values in (cells, gappy))
        print(f"{recipe}: {whole}; with one NaN, {run.seconds / whole.seconds:.1f} times as long")
    for label, *setting in [
        ("Flat limit", "default"),
        ("With landmarks", "mayer", 2 * n_cells // 5),
    ]:
        sizes = n_cells, len(many)
        growth(label, {n: measure(embed, many[:n].astype("float32"), *setting) for n in sizes})
    peer = measure_r("diffusion", cells=cells)
    for dtype in ("float64", "float32"):
        run = measure(embed, cells.astype(dtype))
        gap = np.abs(run.answer - peer.answer).max()
        label = f"Published kernel, exact, {n_cells:,} × 731, {dtype}"
        compare(label, run, "diffusionMap", peer, f"eigenvalues differ by {gap:.1e}", gap < 1e-5)


def embed_locally(cells):
    model = skcellmix.DiffusionMapEmbedding(random_state=0).fit(cells)
    model.pseudotime(0)


def local_map(sizes=(10_000, 100_000)):
    cells = skcellmix.NBResidualNormalizer().fit_transform(simulated(max(sizes), 2000, 1000).counts)
    runs = {n: measure(embed_locally, cells[:n]) for n in sizes}
    growth("Local diffusion map and pseudotime, 1,000 genes, by cells", runs)


def ours(path, n_jobs=-1):
    pipeline = skcellmix.make_clustering_pipeline(random_state=0).set_params(
        nbresidualnormalizer__n_jobs=n_jobs, jaccardlouvainclusterer__n_jobs=n_jobs
    )
    return pipeline.fit_predict(sparse.load_npz(path))


def _scanpy_graph(path):
    """Follow scanpy's clustering tutorial, with its defaults."""
    import scanpy

    data = scanpy.AnnData(sparse.csr_matrix(sparse.load_npz(path), dtype=np.float32))
    scanpy.pp.normalize_total(data)
    scanpy.pp.log1p(data)
    scanpy.pp.highly_variable_genes(data, n_top_genes=2000)
    scanpy.tl.pca(data)
    scanpy.pp.neighbors(data)
    return data


def with_scanpy(path):
    import scanpy

    data = _scanpy_graph(path)
    scanpy.tl.leiden(data, flavor="igraph", n_iterations=2)
    return data.obs["leiden"].to_numpy(dtype=int)


def _rare_f1(data, labels):
    """Score each rare type against the clusters that its marker flags."""
    scores = []
    for name in RARE:
        table = skcellmix.find_contaminants(
            data.counts, labels, data.markers[name][0], genes=data.genes
        )
        scores.append(round(f1_score(data.labels == name, table["contaminant"][labels]), 3))
    return scores


def pipeline(n_cells=21_566):
    """Our graph holds 8,000 of the cells and θ is from 5,000 at most. scanpy samples nothing."""
    data = simulated(n_cells)

    def describe(run):
        ari = adjusted_rand_score(data.labels, run.answer)
        rare = _rare_f1(data, run.answer)
        return f"first run {run.times[0]:.1f} s; ARI {ari:.3f}; rare types' F1 {rare}"

    with TemporaryDirectory() as folder:
        path = Path(folder, "counts.npz")
        sparse.save_npz(path, data.counts, compressed=False)
        peer = measure(with_scanpy, path, threads=2)
        print(f"scanpy: {describe(peer)}")
        for n_jobs in (-1, None):
            run = measure(ours, path, n_jobs, threads=2)
            agrees = np.allclose(_rare_f1(data, run.answer), _rare_f1(data, peer.answer), atol=0.05)
            label = f"{n_cells:,} × 10,791, two cores, n_jobs={n_jobs}"
            compare(label, run, "scanpy", peer, describe(run), agrees)


def both_levels(path):
    cells = skcellmix.cluster_cells(sparse.load_npz(path), random_state=0).cells
    return cells["cluster"].astype(str).to_numpy(), cells["subcluster"].astype(str).to_numpy()


def both_levels_with_scanpy(path, test):
    """Cluster at two resolutions, and rank the genes at each."""
    import scanpy

    data = _scanpy_graph(path)
    for key, resolution in (("coarse", 0.3), ("fine", 1.0)):
        scanpy.tl.leiden(data, resolution, key_added=key, flavor="igraph", n_iterations=2)
        scanpy.tl.rank_genes_groups(data, key, n_genes=50, method=test)
    return data.obs["coarse"].to_numpy(), data.obs["fine"].to_numpy()


def two_levels(n_cells=21_566):
    """Counts to clusters, subclusters and their markers, each at its best after a first run.

    scanpy's tutorial ranks genes by Wilcoxon's test. Its quickest way is the t-test.
    """
    sets = {name: labelled_cells(name) for name in ("hao", "pbmc3k", "zheng")}
    sets = {name: (cells.X, types) for name, (cells, types) in sets.items()}
    sets["Simulated"] = (data := simulated(n_cells)).counts, pd.Series(data.labels)
    for name, (counts, truth) in sets.items():
        with TemporaryDirectory() as folder:
            path = Path(folder, "counts.npz")
            sparse.save_npz(path, counts, compressed=False)
            run = measure(both_levels, path, threads=2, repeats=3)
            for test in ("wilcoxon", "t-test"):
                peer = measure(both_levels_with_scanpy, path, test, threads=2, repeats=3)
                found, theirs = (types_found(truth, *r.answer) for r in (run, peer))
                label = "{}, {:,} × {:,}, two cores".format(name, *counts.shape)
                text = f"{found} types found, against {theirs}"
                compare(label, run, test, peer, text, found >= theirs - 2)


def scaling(sizes=(10_000, 100_000, 1_000_000)):
    proportions = [30, 22, 17, 12, 9, 6.3, 2.6, 1, 0.1]
    data, runs = simulated(max(sizes), depth=1000, proportions=proportions), {}
    with TemporaryDirectory() as folder:
        paths = {n: Path(folder, f"{n}.npz") for n in sizes}
        for n, path in paths.items():
            sparse.save_npz(path, data.counts[:n], compressed=False)
        print(f"{data.counts.nnz / max(sizes):.0f} genes detected in a cell")
        del data["counts"]
        for n, path in paths.items():
            runs[n] = measure(ours, path, threads=2, repeats=1)
            f1 = best_f1(data.labels[:n], runs[n].answer).round(3).tolist()[-3:]
            print(f"{n:,} cells: {runs[n].answer.max() + 1} clusters; F1 of 2.6%, 1%, 0.1%: {f1}")
    growth("Counts to labels, two cores, by cells", runs)


BENCHMARKS = [normalization, covariates, diffusion, pipeline, two_levels, local_map, scaling]
BENCHMARKS += singlecell_accuracy.BENCHMARKS
