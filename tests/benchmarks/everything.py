"""Every public function and command, at a usual size and ten times it, on simulated data.

Each stands beside the obvious way to do something like it with scikit-learn, SciPy, pandas or
matplotlib. Most baselines do less, so a ratio shows a gap to look into and is no contest.
"""

import contextlib
import os
import subprocess
import sys
import time
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.optimize import nnls
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import VarianceThreshold, chi2
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize, scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import skcellmix as cm
from skcellmix import datasets, io, plotting, report
from tests.data import public

from .measure import THREAD_VARIABLES, memory


def _in_a_fork(call):
    """Return the seconds that `call` takes, and the GB that it adds at its peak."""

    def child():
        before, start = memory("VmRSS"), time.perf_counter()
        answer = call()
        if hasattr(answer, "figure"):
            answer.figure.savefig(os.devnull, format="png")
        results.put((time.perf_counter() - start, memory("VmHWM") - before))

    results = get_context("fork").SimpleQueue()
    process = get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
    return results.get()


def _command(line):
    """Return the seconds that a command takes, start-up included, and its peak in GB."""
    script = "import atexit, runpy; from tests.benchmarks.measure import memory; "
    script += "atexit.register(lambda: print(memory('VmHWM'))); "
    script += "runpy.run_module('skcellmix', run_name='__main__')"
    variables = dict.fromkeys(THREAD_VARIABLES, "1") | {
        "PYTHONPATH": str(Path(__file__).parents[2])
    }
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", script, *line.split()],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, float(done.stdout.split()[-1])


def _print(cases, sizes, unit):
    """`cases(size)` yields a name, a call or a command, a baseline's name and its call."""
    columns = {}
    plt.close(plt.figure())
    for size in sizes:
        with TemporaryDirectory() as folder, contextlib.chdir(folder), threadpool_limits(1):
            timed = {}
            for name, call, baseline, other in cases(size):
                seconds, gb = _command(call) if isinstance(call, str) else _in_a_fork(call)
                timed[baseline] = timed.get(baseline) or _in_a_fork(other)[0]
                cell = f"{seconds:.2f} s, {gb:.2f} GB | {timed[baseline]:.2f} s"
                columns.setdefault(f"`{name}` | {baseline}", []).append(cell)
    print(f"| Call | Baseline | {' | '.join(f'{n:,} {unit} | Baseline' for n in sizes)} |")
    for name, cells in columns.items():
        print(f"| {name} | {' | '.join(cells)} |")


def _scatter(n):
    return "scatter plot", lambda: plt.subplots()[1].scatter(*np.ones((2, n)).cumsum(axis=1))


def _bulk_cases(n):
    data = datasets.make_mixtures(n, 900, 14, random_state=7)
    S, Y = data.signature, data.mixtures
    S.to_csv("signature.tsv", sep="\t")
    Y.round(2).to_csv("mixtures.tsv", sep="\t")
    table = cm.deconvolve(S, Y, method="lognormal")
    plain = "NNLS", lambda: [nnls(S.to_numpy(), y) for y in Y.to_numpy().T]
    noise = "random numbers", lambda: np.random.default_rng(0).lognormal(size=Y.shape)
    read = "`read_csv`", lambda: pd.read_csv("mixtures.tsv", sep="\t", index_col=0)
    few, log = Y.iloc[:, : n // 20], cm.LogNormalRegressor()
    yield "make_mixtures", lambda: datasets.make_mixtures(n, 900, 14), *noise
    yield "read_expression", lambda: io.read_expression("mixtures.tsv"), *read
    yield "CibersortRegressor", lambda: cm.CibersortRegressor().fit(S, Y), *plain
    yield "LogNormalRegressor", lambda: log.fit(S, Y), *plain
    yield (
        "CellFractionTransformer",
        lambda: cm.CellFractionTransformer(S, log).fit_transform(Y.T),
        *plain,
    )
    yield "deconvolve", lambda: cm.deconvolve(S, Y), *plain
    yield "deconvolve, logged", lambda: cm.deconvolve(S, np.log2(Y + 1), method="lognormal"), *plain
    yield (
        "deconvolve, intervals for a twentieth",
        lambda: cm.deconvolve(S, few, confidence=0.95),
        *plain,
    )
    yield "skcellmix deconvolve", "deconvolve signature.tsv mixtures.tsv -o out.tsv", *plain
    yield "plot_fractions", lambda: plotting.plot_fractions(table), *_scatter(14 * n)
    yield (
        "plot_agreement",
        lambda: plotting.plot_agreement(table, data.fractions),
        *_scatter(14 * n),
    )
    yield "plot_signature", lambda: plotting.plot_signature(S), *_scatter(14 * n)


def _comparison_cases(n):
    cells = datasets.make_counts(2000, 9000, [9, 7, 5, 4, 3, 2], random_state=7)
    builder = cm.SignatureBuilder().fit(cells.counts, cells.labels, genes=cells.genes)
    S, profiles, rng = builder.signature_, builder.profiles_, np.random.default_rng(7)
    Y = profiles.dot(rng.dirichlet([5] * 6, n).T).add_prefix("s")
    Y *= rng.lognormal(0, 0.2, Y.shape)
    sheet = pd.DataFrame(
        {"group": np.resize(["a", "b"], n), "age": rng.normal(60, 9, n)}, Y.columns
    )
    for name, table in {"signature": S, "profiles": profiles, "bulk": Y, "samples": sheet}.items():
        table.to_csv(f"{name}.tsv", sep="\t", float_format="%.5g")
    groups, age = sheet["group"], sheet[["age"]]
    found, table = cm.compare_groups(S, Y, groups, age, profiles=profiles), cm.deconvolve(S, Y)
    plain = "`lstsq` of all genes", lambda: np.linalg.lstsq(table.iloc[:, :6], np.log1p(Y.T))
    yield "deconvolve, built signature", lambda: cm.deconvolve(S, Y), *plain
    yield "compare_fractions", lambda: cm.compare_fractions(S, Y, groups, age), *plain
    yield "compare_expression", lambda: cm.compare_expression(profiles, Y, table, groups), *plain
    yield "plot_shares", lambda: plotting.plot_shares(table, groups=groups), *_scatter(6 * n)
    yield "plot_gene_changes", lambda: plotting.plot_gene_changes(found.genes), *_scatter(6 * n)
    yield "make_comparison_report", lambda: report.make_comparison_report(found), *_scatter(6 * n)
    line = "compare signature.tsv bulk.tsv samples.tsv --group group --adjust age -o out.tsv"
    yield "skcellmix compare", f"{line} --profiles profiles.tsv --report out.html", *plain
    designs = {
        "a trend": {"groups": sheet["age"]},
        "visits": {
            "groups": groups,
            "pairs": np.arange(n) // 4,
            "interaction": np.arange(n) // 4 % 2,
        },
    }
    for name, design in designs.items():
        call = partial(cm.compare_groups, S, Y, profiles=profiles, **design)
        yield f"compare_groups, {name}", call, *plain


def _ready_cases(n):
    """The samples are mixed from the reference's own profiles."""
    os.environ["SKCELLMIX_HOME"] = str(public("data/library"))
    profiles, rng = cm.fetch_reference("human/blood").profiles, np.random.default_rng(7)
    means = profiles.dot(rng.dirichlet([2] * profiles.shape[1], n).T).add_prefix("s")
    Y = (20 * means * rng.lognormal(0, 0.2, means.shape)).round()
    groups = pd.Series(np.resize(["a", "b"], n), Y.columns, name="group")
    Y.to_csv("bulk.tsv", sep="\t", float_format="%d")
    groups.to_csv("samples.tsv", sep="\t")
    read = "`read_csv`", lambda: pd.read_csv("bulk.tsv", sep="\t", index_col=0)
    reads = {"gene_lengths": "human"}
    yield "fetch_reference", lambda: cm.fetch_reference("human/blood").signature, *read
    yield "deconvolve", lambda: cm.deconvolve("human/blood", Y, unknown=True, **reads), *read
    yield "compare_groups", lambda: cm.compare_groups("human/blood", Y, groups, **reads), *read
    line = "compare human/blood bulk.tsv samples.tsv --group group --gene-lengths human"
    yield "skcellmix compare", f"{line} -o out.tsv --report out.html", *read
    yield "skcellmix references", "references", *read


def _cell_cases(n):
    def simulate():
        return datasets.make_counts(n, 9000, [9, 7, 5, 4, 3, 1, 1], depth=2200, random_state=7)

    data = simulate()
    X, y, genes = data.counts, data.labels, data.genes
    obs = pd.DataFrame({"type": y, "donor": np.arange(n) % 12}, [f"c{i}" for i in range(n)])
    arms = pd.Series(np.resize(["a", "b"], 12), name="arm").rename_axis("donor")
    arms.to_csv("samples.tsv", sep="\t")
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(X, obs, pd.DataFrame(index=genes)).write_h5ad("cells.h5ad")
    pipeline = cm.make_clustering_pipeline(random_state=0)
    residuals = pipeline[0].fit_transform(X)
    points = pipeline[1].fit_transform(residuals)
    pipeline[2].fit(points)
    marker = data.markers["type 6"][0]
    evidence = cm.find_contaminants(X, y, marker, genes=genes)
    logs = "scale and log", lambda: normalize(X, "l1").log1p()
    sums = "`chi2` by type", lambda: chi2(X, y)
    pca = "PCA", lambda: PCA(30, svd_solver="randomized").fit_transform(residuals)
    means = "k-means, 10 starts", lambda: KMeans(7, n_init=10).fit(points)
    noise = (
        "Poisson numbers",
        lambda: sum(np.random.default_rng(i).poisson(0.2, 9000) for i in range(n)),
    )
    yield "make_counts", simulate, *noise
    yield "make_pseudobulk", lambda: datasets.make_pseudobulk(X, y), *sums
    yield (
        "read_counts",
        lambda: io.read_counts("cells.h5ad"),
        "`read_h5ad`",
        lambda: anndata.read_h5ad("cells.h5ad"),
    )
    yield "SignatureBuilder", lambda: cm.SignatureBuilder().fit(X, y), *sums
    yield "SignatureBuilder.validate", lambda: cm.SignatureBuilder().validate(X, y), *sums
    yield "NBResidualNormalizer", lambda: cm.NBResidualNormalizer().fit_transform(X), *logs
    yield (
        "VariableGeneSelector",
        lambda: cm.VariableGeneSelector().fit_transform(X),
        "`VarianceThreshold`",
        lambda: VarianceThreshold().fit_transform(X),
    )
    yield "DiffusionMapEmbedding", lambda: cm.DiffusionMapEmbedding().fit(residuals), *pca
    yield "JaccardLouvainClusterer", lambda: cm.JaccardLouvainClusterer().fit(points), *means
    yield "make_clustering_pipeline", lambda: cm.make_clustering_pipeline().fit_predict(X), *pca
    yield (
        "the same, recipe 'mayer'",
        lambda: cm.make_clustering_pipeline("mayer").fit_predict(X),
        *pca,
    )
    yield "the fitted pipeline's predict", lambda: pipeline.predict(X), *pca
    yield "find_markers", lambda: cm.find_markers(X, y, genes=genes), *sums
    yield "find_contaminants", lambda: cm.find_contaminants(X, y, marker, genes=genes), *sums
    signature = cm.SignatureBuilder().fit(X, y, genes=genes).signature_
    signature.to_csv("signature.tsv", sep="\t")
    study, local = (
        cm.cluster_cells("cells.h5ad", signature),
        cm.DiffusionMapEmbedding().fit(residuals),
    )
    both = {"a": "cells.h5ad", "b": "cells.h5ad"}
    yield "read_counts, two samples", lambda: io.read_counts(both), "`read_h5ad`", None
    yield "check_cells", lambda: cm.check_cells(X), *sums
    yield "find_subclusters", lambda: cm.find_subclusters(X, y), *pca
    yield "name_clusters", lambda: cm.name_clusters(X, y, signature, genes=genes), *sums
    yield "pseudotime", lambda: local.pseudotime(y == "type 0"), *pca
    yield "cluster_cells", lambda: cm.cluster_cells("cells.h5ad", signature), *pca
    yield "make_cell_report", lambda: report.make_cell_report(study), *_scatter(n)
    yield "plot_checks", lambda: plotting.plot_checks(study.cells), *_scatter(n)
    line = "cluster cells.h5ad --reference signature.tsv -o out.tsv --report out.html"
    yield "skcellmix cluster, names and report", line, *pca
    yield "cluster_cells, batches", lambda: cm.cluster_cells("cells.h5ad", batch="donor"), *pca
    yield "compare_cells", lambda: cm.compare_cells(X, y, obs["donor"].to_numpy(), arms), *sums
    line += " --batch donor --sheet samples.tsv --group arm"
    yield "skcellmix cluster, batches and groups too", line, *pca
    yield "skcellmix signature", "signature cells.h5ad --label type -o out.tsv", *sums
    yield "skcellmix cluster", "cluster cells.h5ad -o out.h5ad", *pca
    yield "plot_spectrum", lambda: plotting.plot_spectrum(pipeline[1]), *_scatter(n)
    yield "plot_embedding", lambda: plotting.plot_embedding(points, y), *_scatter(n)
    yield (
        "plot_embedding, t-SNE",
        lambda: plotting.plot_embedding(points, y, tsne=True),
        *_scatter(n),
    )
    yield "plot_markers", lambda: plotting.plot_markers(X, y, genes=genes), *_scatter(n)
    yield "plot_marker_detection", lambda: plotting.plot_marker_detection(evidence), *_scatter(n)


def _cohort_cases(n):
    data = datasets.make_cohort(n, 36, n // 3, effect=0.8, random_state=7)
    X, y, folds = data.data, data.target, {"folds": 5, "n_repeats": 1, "random_state": 0}
    X.assign(event=y).round(3).to_csv("cohort.csv", index=False)
    Z, bayes = scale(X), GaussianNB().fit(X, y)
    model = make_pipeline(cm.NCASelector(random_state=0), cm.BayesSVC(random_state=0)).fit(X, y)
    kept = cm.cross_predict(GaussianNB(), X, y, folds=5, n_repeats=10)
    models = ["kernel", "logistic", "equation"]
    comparison = cm.compare_feature_subsets(X, y, sizes=[], models=models, **folds | {"folds": 2})
    grid = {"C": np.logspace(-1, 3, 5), "gamma": np.logspace(-4, 1, 6)}
    search = "grid of 30 SVMs", lambda: GridSearchCV(SVC(), grid).fit(Z, y)
    forest = "random forest", lambda: RandomForestClassifier().fit(X, y)
    crossed = "`cross_val_predict`", lambda: cross_val_predict(GaussianNB(), X, y)
    auc = "`roc_auc_score`", lambda: roc_auc_score(kept["truth"], kept["score"])
    recall = "recall scorer", lambda: get_scorer("recall")(bayes, X, y)
    singly = "a logistic fit each", lambda: [LogisticRegression().fit(z[:, None], y) for z in Z.T]
    noise = "random numbers", lambda: pd.DataFrame(np.random.default_rng(0).normal(size=X.shape))
    yield "make_cohort", lambda: datasets.make_cohort(n, 36, n // 3), *noise
    yield (
        "read_cohort",
        lambda: io.read_cohort("cohort.csv"),
        "`read_csv`",
        lambda: pd.read_csv("cohort.csv"),
    )
    yield (
        "CohortEncoder",
        lambda: cm.CohortEncoder().fit_transform(X),
        "`SimpleImputer`",
        lambda: SimpleImputer(strategy="median").fit_transform(X),
    )
    yield "NCASelector", lambda: cm.NCASelector().fit(X, y), *forest
    yield "BayesSVC", lambda: cm.BayesSVC().fit(X, y).predict_proba(X), *search
    yield (
        "RidgeLogistic",
        lambda: cm.RidgeLogistic().fit(X, y),
        "grid of 5 logistic fits",
        lambda: GridSearchCV(LogisticRegression(), {"C": grid["C"]}).fit(Z, y),
    )
    yield "cross_predict", lambda: cm.cross_predict(GaussianNB(), X, y, **folds), *crossed
    yield (
        "evaluate_classifier",
        lambda: cm.evaluate_classifier(GaussianNB(), X, y, **folds),
        *crossed,
    )
    yield "validate_classifier", lambda: cm.validate_classifier(bayes, X, y), *recall
    yield "score_predictions", lambda: cm.score_predictions(kept), *auc
    yield "compare_predictions", lambda: cm.compare_predictions(kept, kept), *auc
    yield "sensitivity_scorer", lambda: cm.sensitivity_scorer()(bayes, X, y), *recall
    yield "specificity_scorer", lambda: cm.specificity_scorer()(bayes, X, y), *recall
    yield "estimate_odds_ratios", lambda: cm.estimate_odds_ratios(X, y), *singly
    yield (
        "compare_feature_subsets, 5 folds",
        lambda: cm.compare_feature_subsets(X, y, sizes=[], **folds),
        *search,
    )
    yield "make_report", lambda: report.make_report(comparison), *_scatter(n)
    recipe, times = cm.make_cohort_pipeline(0), np.random.default_rng(7).exponential(2 - y)
    follow_up, equation = {"time": times, "horizon": 1}, cm.RiskEquation().fit(X, y).equation_
    followed = cm.cross_predict(recipe, X, y, **folds, **follow_up)
    equation.save("model.json")
    X.assign(event=y, years=times).round(3).to_csv("followed.csv", index=False)
    yield "make_cohort_pipeline", lambda: recipe.fit(X, y).predict_proba(X), *forest
    yield "fit_classifier, follow-up", lambda: cm.fit_classifier(recipe, X, y, **follow_up), *forest
    yield "estimate_hazard_ratios", lambda: cm.estimate_hazard_ratios(X, y, time=times), *singly
    yield "RiskEquation", lambda: cm.RiskEquation().fit(X, y), *forest
    yield "Equation.risks", lambda: equation.risks(X), *recall
    yield "plot_survival", lambda: plotting.plot_survival(followed), *_scatter(n)
    line = "--target event -o out.tsv --report out.html --model out.json --jobs 1"
    yield "skcellmix evaluate", f"evaluate cohort.csv {line}", *search
    timed = f"evaluate followed.csv --time years --horizon 1 {line}"
    yield "skcellmix evaluate, follow-up", timed, *search
    fates = np.where(y, "relapse", np.resize(["death", "none", "none"], n))
    X.assign(event=fates, years=times).round(3).to_csv("competing.csv", index=False)
    timed = timed.replace("followed", "competing") + " --positive relapse --competing death"
    yield "skcellmix evaluate, competing events", timed, *search
    yield "predict_risks", lambda: cm.predict_risks(equation, X), *recall
    yield "skcellmix predict, equation", "predict model.json cohort.csv -o out.tsv", *search
    yield "skcellmix predict", "predict cohort.csv cohort.csv --target event -o out.tsv", *search
    yield "plot_alpha_path", lambda: plotting.plot_alpha_path(model[0]), *_scatter(n)
    yield "plot_feature_weights", lambda: plotting.plot_feature_weights(model[0]), *_scatter(n)
    yield "plot_search", lambda: plotting.plot_search(model[1]), *_scatter(n)
    yield "plot_scores", lambda: plotting.plot_scores(comparison.scores), *_scatter(n)
    for plot in (plotting.plot_roc, plotting.plot_calibration, plotting.plot_decision_curve):
        yield plot.__name__, lambda plot=plot: plot(kept), *_scatter(n)


def bulk():
    _print(_bulk_cases, [200, 2000], "samples")


def comparisons():
    _print(_comparison_cases, [40, 400], "samples")


def ready():
    _print(_ready_cases, [40, 400], "samples")


def cells():
    _print(_cell_cases, [5000, 50_000], "cells")


def cohorts():
    _print(_cohort_cases, [150, 1500], "patients")


BENCHMARKS = [bulk, comparisons, ready, cells, cohorts]
