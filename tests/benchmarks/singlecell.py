"""Speed, growth and accuracy of the single-cell steps."""

from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import subspace_angles
from sklearn.metrics import adjusted_rand_score, f1_score
from sklearn.pipeline import make_pipeline

import skcellmix
from tests.data import labelled_cells

from .measure import compare, growth, measure, measure_r

# The study's shape: six cell types, and contaminants of 2.6% and 1%.
PROPORTIONS = [30, 22, 17, 12, 9, 6.4, 2.6, 1]
RARE = ["type 6", "type 7"]
STUDY = {"n_neighbors": 9, "resolution": 1.0}


def _simulated(n_cells, n_genes=10_791, depth=3000, seed=0):
    return skcellmix.datasets.make_counts(
        n_cells,
        n_genes,
        PROPORTIONS,
        depth=depth,
        n_markers=n_genes // 100,
        fold_change=5,
        random_state=seed,
    )


def normalize(counts):
    model = skcellmix.NBResidualNormalizer()
    model.fit_transform(counts)
    return model


def normalization():
    counts = labelled_cells("pbmc3k")[0].X
    run = measure(normalize, counts, repeats=3)
    model = skcellmix.NBResidualNormalizer(None).fit(counts)
    sample = np.random.default_rng(0).choice(len(model.genes_), 300, replace=False)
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
    growth("By cells", {2638: run, 26_380: measure(normalize, sparse.vstack([counts] * 10))})


def embed(cells, n_landmarks=None):
    return (
        skcellmix.DiffusionMapEmbedding(n_landmarks=n_landmarks, random_state=0)
        .fit(cells)
        .eigenvalues_
    )


def diffusion():
    def logged(n_cells):
        return np.log1p(_simulated(n_cells, 731).counts.toarray())

    cells = logged(5000)
    peer = measure_r("diffusion", cells=cells)
    for dtype in ("float64", "float32"):
        run = measure(embed, cells.astype(dtype), repeats=3)
        gap = np.abs(run.answer - peer.answer).max()
        compare(
            f"Exact, 5,000 × 731, {dtype}",
            run,
            "diffusionMap",
            peer,
            f"eigenvalues differ by {gap:.1e}",
            gap < 1e-5,
        )
    cells = logged(50_000).astype("float32")
    growth("Exact, float32, by cells", {5000: run, 50_000: measure(embed, cells, repeats=1)})
    growth("With landmarks", {50_000: measure(embed, cells, "auto")})


def ours(counts, setting=None):
    counts = sparse.load_npz(counts) if isinstance(counts, Path) else counts
    return make_pipeline(
        skcellmix.NBResidualNormalizer(n_jobs=-1),
        skcellmix.DiffusionMapEmbedding(random_state=0),
        skcellmix.JaccardLouvainClusterer(random_state=0, n_jobs=-1, **setting or {}),
    ).fit_predict(counts)


def with_scanpy(counts):
    """Follow scanpy's clustering tutorial, with its defaults."""
    import scanpy

    counts = sparse.load_npz(counts) if isinstance(counts, Path) else counts
    data = scanpy.AnnData(sparse.csr_matrix(counts, dtype=np.float32))
    scanpy.pp.normalize_total(data)
    scanpy.pp.log1p(data)
    scanpy.pp.highly_variable_genes(data, n_top_genes=2000)
    scanpy.tl.pca(data)
    scanpy.pp.neighbors(data)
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


def pipeline():
    data = _simulated(21_566)
    with TemporaryDirectory() as folder:
        path = Path(folder, "counts.npz")
        sparse.save_npz(path, data.counts, compressed=False)
        peer = measure(with_scanpy, path, threads=2)
        print(
            f"scanpy: first run {peer.times[0]:.1f} s; rare types' F1 {_rare_f1(data, peer.answer)}"
        )
        for label, setting in [("defaults", None), ("the study's setting", STUDY)]:
            run = measure(ours, path, setting, threads=2)
            scores = _rare_f1(data, run.answer)
            agreement = f"first run {run.times[0]:.1f} s; rare types' F1 {scores}"
            compare(
                f"21,566 × 10,791, two cores, {label}",
                run,
                "scanpy",
                peer,
                agreement,
                min(scores) >= 0.95,
            )


def _best_f1(truth, labels):
    """Score each rare type against the one cluster that matches it best."""
    found = pd.crosstab(labels, truth)
    sizes = np.add.outer(found.sum(axis=1).to_numpy(), found[RARE].sum().to_numpy())
    return (2 * found[RARE] / sizes).max()


def rare_types():
    """Repeat the search for the two rare types on other simulations, shallow ones too."""
    settings = {"defaults": (0.02, {}), "study": (0.02, STUDY), "study, 0.01": (0.01, STUDY)}
    scores = {}
    for depth, seed in product((3000, 1000), range(10)):
        data = _simulated(21_566, depth=depth, seed=seed)
        X = skcellmix.NBResidualNormalizer(n_jobs=-1).fit_transform(data.counts)
        for label, (cutoff, setting) in settings.items():
            embedding = skcellmix.DiffusionMapEmbedding(eigenvalue_cutoff=cutoff, random_state=0)
            clusterer = skcellmix.JaccardLouvainClusterer(random_state=0, **setting)
            labels = make_pipeline(embedding, clusterer).fit_predict(X)
            scores[depth, label, seed] = _best_f1(data.labels, labels)
    found = pd.DataFrame(scores).T.rename_axis(["depth", "setting", "seed"]) >= 0.95
    print(f"Of 10 simulations, those with F1 ≥ 0.95:\n{found.groupby(['depth', 'setting']).sum()}")


def scaling():
    data, runs = _simulated(1_000_000, depth=1000), {}
    with TemporaryDirectory() as folder:
        paths = {n: Path(folder, f"{n}.npz") for n in (10_000, 21_566, 100_000, 215_660, 1_000_000)}
        for n, path in paths.items():
            sparse.save_npz(path, data.counts[:n], compressed=False)
        print(f"{data.counts.nnz / 1e6:.0f} genes detected in a cell")
        del data["counts"]
        for n, path in paths.items():
            runs[n] = measure(ours, path, threads=2, repeats=1)
            f1 = _best_f1(data.labels[:n], runs[n].answer).round(3).tolist()
            print(f"{n:,} cells: {runs[n].answer.max() + 1} clusters; rare types' F1 {f1}")
    growth("Counts to labels, two cores, by cells", runs)


def landmarks():
    data = _simulated(20_000)
    X = skcellmix.NBResidualNormalizer().fit_transform(data.counts)
    exact = skcellmix.DiffusionMapEmbedding(n_landmarks=None).fit(X)
    for seed in range(3):
        rough = skcellmix.DiffusionMapEmbedding(random_state=seed).fit(X)
        cosine = np.cos(subspace_angles(exact.embedding_, rough.embedding_)).min()
        rare = np.isin(data.labels, RARE)
        among_rare = np.corrcoef(*(np.abs(m.embedding_[rare, :5]).ravel() for m in (exact, rough)))[
            0, 1
        ]
        print(
            f"{X.shape[1]} genes; {exact.n_components_} and {rough.n_components_} coordinates; "
            f"smallest cosine {cosine:.4f}; r among rare cells {among_rare:.4f}; "
            f"sums in the ratio {rough.eigenvalues_.sum() / exact.eigenvalues_.sum():.3f}"
        )


def accuracy():
    scores = {}
    for name in ("zheng", "cellbench", "pbmc3k"):
        cells, truth = labelled_cells(name)
        X = skcellmix.DiffusionMapEmbedding().fit_transform(
            skcellmix.NBResidualNormalizer().fit_transform(cells)
        )

        def fit(X=X, **options):
            return skcellmix.JaccardLouvainClusterer(random_state=0, n_jobs=-1, **options).fit(X)

        candidates = [fit(resolution=r, n_resamples=10) for r in (0.1, 0.2, 0.3, 0.5, 0.8, 1.2)]
        labels = {
            "default": fit().labels_,
            "scanpy": with_scanpy(cells.X),
            "the study's setting": fit(**STUDY).labels_,
            "k = 15": fit(n_neighbors=15).labels_,
            "k = 50": fit(n_neighbors=50).labels_,
            **{f"resolution {model.resolution}": model.labels_ for model in candidates},
            "resolution by stability": max(candidates, key=lambda m: m.stability_.mean()).labels_,
            "resolution by silhouette": max(candidates, key=lambda m, X=X: m.score(X)).labels_,
        }
        scores[name] = {key: adjusted_rand_score(truth, found) for key, found in labels.items()}
    table = pd.DataFrame(scores)
    print(table.assign(mean=table.mean(axis=1)).round(3))


BENCHMARKS = [normalization, diffusion, pipeline, rare_types, scaling, landmarks, accuracy]
