"""Speed, growth and accuracy of deconvolution."""

import tracemalloc

import numpy as np
import pandas as pd
from scipy.optimize import nnls

import skcellmix
from tests.data import fraction_error, labelled_cells, mixing_experiment, public_table

from .measure import compare, growth, measure, measure_r

PERMUTATIONS = 1000


def ours(signature, mixtures, n_permutations=PERMUTATIONS, n_jobs=None):
    model = skcellmix.CibersortRegressor(
        n_permutations=n_permutations, random_state=0, n_jobs=n_jobs
    )
    return model.fit(signature, mixtures).fractions_


def on_libsvm(signature, mixtures):
    from sklearn.svm import NuSVR

    signature = (signature - signature.mean()) / signature.std(ddof=1)
    results = []
    for y in ((mixtures - mixtures.mean(axis=0)) / mixtures.std(axis=0, ddof=1)).T:
        fits = [NuSVR(kernel="linear", nu=nu).fit(signature, y) for nu in (0.25, 0.5, 0.75)]
        options = [fit.coef_[0].clip(0) / fit.coef_[0].clip(0).sum() for fit in fits]
        results.append(min(options, key=lambda f, y=y: np.sum((signature @ f - y) ** 2)))
    return np.array(results)


def _against_peers(label, signature, mixtures):
    """Time the peers on 10 samples and 30 permutations, and extend that to all."""
    rng = np.random.default_rng(0)
    draws = np.array(
        [rng.choice(mixtures.ravel(), len(signature), replace=False) for _ in range(30)]
    ).T
    run = measure(ours, signature, mixtures, repeats=3)
    for name, peer in [
        ("NuSVR", lambda Y: measure(on_libsvm, signature, Y)),
        ("e1071", lambda Y: measure_r("svr", signature=signature, mixtures=Y)),
    ]:
        real, null = peer(mixtures[:, :10]), peer(draws)
        total = real.seconds * mixtures.shape[1] / 10 + null.seconds * PERMUTATIONS / 30
        gap = np.median(np.abs(real.answer[:, : signature.shape[1]] - run.answer[:10]).max(axis=1))
        compare(
            label,
            run,
            name,
            real._replace(times=[total]),
            f"fractions differ by {gap:.1e}",
            gap < 5e-3,
        )


def _simulated(n_samples):
    data = skcellmix.datasets.make_mixtures(n_samples, 550, 22, random_state=0)
    return data.signature.to_numpy(), data.mixtures.to_numpy()


def _abis():
    signature = public_table("data/abis/signature.tsv")
    return signature, public_table("data/abis/bulk.tsv").loc[signature.index]


def speed():
    _against_peers("Simulated 550 × 22, 50 samples, 1,000 permutations", *_simulated(50))
    _against_peers("abis, 1,000 permutations", *map(np.asarray, _abis()))


def whole_route(signature, mixtures):
    return skcellmix.deconvolve(pd.DataFrame(signature), pd.DataFrame(mixtures)).shape


def build_signature(counts, labels):
    builder = skcellmix.SignatureBuilder()
    tracemalloc.start()
    builder.fit(counts, labels)
    return tracemalloc.get_traced_memory()[1]


def scaling():
    for label, (signature, mixtures) in [
        ("simulated", _simulated(50)),
        ("abis", map(np.asarray, _abis())),
    ]:
        runs = {
            k: measure(
                ours, signature, np.tile(mixtures, k), k * PERMUTATIONS, repeats=1 + (k == 1)
            )
            for k in (1, 10)
        }
        growth(f"Samples and permutations, as a multiple of the {label} workload", runs)
    growth(
        "deconvolve, by samples",
        {
            n: measure(whole_route, *_simulated(n), repeats=1 + (n < 10_000))
            for n in (100, 1000, 10_000)
        },
    )

    cells = skcellmix.datasets.make_counts(100_000, 20_000, [1] * 10, random_state=0)
    size = cells.counts.data.nbytes + cells.counts.indices.nbytes
    run = measure(build_signature, cells.counts, cells.labels, repeats=1)
    print(f"Signature from 100,000 × 20,000 counts of {size / 1e9:.2f} GB: {run.seconds:.1f} s")
    print(f"  peak, with the input: {1 + run.answer / size:.2f} times the input")


def cores():
    data = _simulated(1000)
    growth(
        "1,000 samples and 10,000 permutations, by workers",
        {n: measure(ours, *data, 10_000, n) for n in (1, 2)},
    )


def accuracy():
    signature, bulk = _abis()
    truth = public_table("data/abis/truth.tsv").loc[bulk.columns, signature.columns]
    r = np.corrcoef(ours(signature, bulk, 0).ravel(), truth.to_numpy().ravel())[0, 1]
    print(f"abis against flow cytometry: r = {r:.3f}")

    errors = {}
    for name in ("hoek", "cellbench"):
        cells, labels, bulk, truth = mixing_experiment(name)
        builders = {
            "default": skcellmix.SignatureBuilder(),
            "top 100": skcellmix.SignatureBuilder(100),
            "top 100, shares of RNA": skcellmix.SignatureBuilder(100, rna_content=None),
            "top 50": skcellmix.SignatureBuilder(50),
            "top 200": skcellmix.SignatureBuilder(200),
        }
        results = {
            k: skcellmix.deconvolve(b.fit(cells, labels).signature_, bulk)
            for k, b in builders.items()
        }
        S, Y = builders["default"].signature_.align(bulk, join="inner", axis=0)
        weights = pd.DataFrame([nnls(S, Y[sample])[0] for sample in Y], Y.columns, S.columns)
        results["default, NNLS"] = weights.div(weights.sum(axis=1), axis=0)
        errors[name] = {key: fraction_error(table, truth) for key, table in results.items()}
    print(pd.DataFrame(errors).round(4))


def other_references():
    """Deconvolve hoek with other cells and finer labels, and score the four lineages."""
    *merged, bulk, truth = mixing_experiment("hoek")

    def by_lineage(table):
        # zheng has no dendritic cells, so they count as monocytes throughout.
        names = table.columns.str.replace("DC", "Mono").str.replace("CD4+", "T ")
        lineages = names.str.replace("CD8+", "T ").str.extract(r"\b(Mono|NK|B\b|T\b)")[0]
        return table.T.groupby(lineages.to_numpy()).sum().T

    for name, (cells, labels) in {
        "pbmc3k, merged": merged,
        "pbmc3k": labelled_cells("pbmc3k"),
        "zheng": labelled_cells("zheng"),
    }.items():
        signature = skcellmix.SignatureBuilder().fit(cells, labels).signature_
        estimates = by_lineage(skcellmix.deconvolve(signature, bulk)[signature.columns])
        print(
            f"{name}, {signature.shape[1]} types: error "
            f"{fraction_error(estimates, by_lineage(truth)):.3f}; monocytes "
            f"{estimates['Mono'].mean():.2f} against {by_lineage(truth)['Mono'].mean():.2f}"
        )


def calibration():
    signature, bulk = map(np.asarray, _abis())
    shuffled = np.random.default_rng(0).permuted(np.tile(bulk, 200), axis=0)
    model = skcellmix.CibersortRegressor(n_permutations=5000, random_state=0, n_jobs=-1)
    p = model.fit(signature, shuffled).p_value_
    print(f"{len(p):,} gene-shuffled abis samples: {np.mean(p < 0.05):.1%} have p < 0.05")

    for n_genes, n_types, noise in [(100, 4, 0.3), (300, 6, 0.2), (300, 6, 0.5), (550, 22, 0.3)]:
        covered, widths = [], []
        for seed in range(100, 120):
            data = skcellmix.datasets.make_mixtures(
                8, n_genes, n_types, noise=noise, random_state=seed
            )
            table = skcellmix.deconvolve(
                data.signature, data.mixtures, confidence=0.95, random_state=0, n_jobs=-1
            )
            low, high = (table.filter(like=side).to_numpy() for side in ("_low", "_high"))
            covered.append((low <= data.fractions) & (data.fractions <= high))
            widths.append(high - low)
        print(
            f"{n_genes} × {n_types}, noise {noise}: "
            f"coverage {np.mean(covered):.1%}, width {np.mean(widths):.2f}"
        )


BENCHMARKS = [speed, scaling, cores, accuracy, other_references, calibration]
