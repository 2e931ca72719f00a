"""Every public name gives one answer for every kind of table, with labels in any order."""

import warnings

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

import skcellmix as cm
from skcellmix import datasets, plotting
from skcellmix.io import Counts

CELLS = datasets.make_counts(150, 250, [1, 1, 1], n_markers=15, random_state=0)
BULK = datasets.make_mixtures(8, 120, 3, random_state=0)
COHORT = datasets.make_cohort(60, 5, 25, random_state=0)
FOLDS = {"folds": 2, "n_repeats": 1, "random_state": 0}


def named(values, columns, labels, prefix):
    rows = [f"{prefix}{i}" for i in range(len(values))]
    return pd.DataFrame(np.asarray(values, float), rows, columns), pd.Series(list(labels), rows)


DATA = {
    "cells": named(CELLS.counts.toarray(), CELLS.genes, CELLS.labels, "cell "),
    "patients": named(COHORT.data, COHORT.data.columns, COHORT.target, "P"),
    "samples": named(BULK.mixtures.T, BULK.mixtures.index, range(8), "sample "),
    # Here rows are genes, and the labels are the mixtures.
    "signature": (BULK.signature, BULK.mixtures),
}


def as_anndata(frame, form=np.asarray):
    return anndata.AnnData(form(frame.to_numpy()), frame[[]], frame.T[[]])


def as_polars(frame, with_names):
    columns = {name: column.to_numpy() for name, column in frame.items()}
    return pl.DataFrame({"name": list(frame.index)} | columns if with_names else columns)


KINDS = {
    "DataFrame": lambda X, _: X,
    "integer ids": lambda X, _: X,
    "AnnData": lambda X, _: as_anndata(X),
    "sparse AnnData": lambda X, _: as_anndata(X, sparse.csc_matrix),
    "backed AnnData": lambda X, save: anndata.read_h5ad(save(as_anndata(X)), backed="r"),
    "backed sparse AnnData": lambda X, save: anndata.read_h5ad(
        save(as_anndata(X, sparse.csr_matrix)), backed="r"
    ),
    "Counts": lambda X, _: Counts(sparse.csr_array(X.to_numpy()), X[[]], X.columns),
    "polars with names": lambda X, _: as_polars(X, True),
    "polars": lambda X, _: as_polars(X, False),
    "array": lambda X, _: X.to_numpy(),
    "sparse": lambda X, _: sparse.csr_matrix(X.to_numpy()),
}
WITHOUT_ROW_NAMES = {"polars", "array", "sparse"}
NOT_TAKEN = {
    "cells": set(),
    # A cohort's first column of text is a feature.
    "patients": {"polars with names", "sparse"},
    "samples": {"sparse"},
    "signature": {"integer ids", "sparse"},
}


def genes_for(X):
    return {"genes": CELLS.genes} if isinstance(X, np.ndarray | sparse.csr_matrix) else {}


def fitted(model, *methods):
    """Fit, and give what each method says of the same table."""

    def call(X, y):
        model.fit(X, y)
        answers = [getattr(model, name)(*[X, y][: 1 + (name == "score")]) for name in methods]
        return np.concatenate([np.ravel(numbers(answer)) for answer in answers])

    return call


def fractions(model):
    return lambda X, y: np.r_[model.fit(X, y).fractions_.ravel(), model.score(X, y)]


def points(ax):
    ax.figure.canvas.draw()
    plt.close(ax.figure)
    return np.concatenate(
        [np.r_[np.ravel(c.get_offsets()), c.get_sizes()] for c in ax.collections]
        + [np.ravel(image.get_array()) for image in ax.images]
    )


def validated(X, y):
    model = cm.RidgeLogistic(random_state=0).fit(X, y)
    return cm.validate_classifier(model, X, y)


REFERENCE = cm.SignatureBuilder().fit(CELLS.counts, CELLS.labels, CELLS.genes).signature_
MARKER = CELLS.markers["type 0"][0]
SELECTOR = cm.NCASelector(0.02, n_resamples=4, random_state=0)


def compared_cells(X, y):
    samples, groups = np.arange(len(y)) % 4, dict(enumerate("aabb"))
    with warnings.catch_warnings(action="ignore", category=cm.exceptions.DataLossWarning):
        found = cm.compare_cells(X, y, samples, groups, **genes_for(X))
    return np.r_[found.differences["effect"], found.genes["effect"]]


CALLS = {
    "NBResidualNormalizer": (
        "cells",
        lambda X, y: cm.NBResidualNormalizer().fit_transform(X, covariates=y),
    ),
    "VariableGeneSelector": ("cells", fitted(cm.VariableGeneSelector(), "transform")),
    "DiffusionMapEmbedding": ("cells", fitted(cm.DiffusionMapEmbedding(3), "transform")),
    "JaccardLouvainClusterer": (
        "cells",
        fitted(cm.JaccardLouvainClusterer(random_state=0), "predict", "score"),
    ),
    "make_clustering_pipeline": (
        "cells",
        lambda X, _: cm.make_clustering_pipeline(random_state=0).fit_predict(X),
    ),
    "find_markers": ("cells", lambda X, y: cm.find_markers(X, y, **genes_for(X))),
    "find_contaminants": ("cells", lambda X, y: cm.find_contaminants(X, y, MARKER, **genes_for(X))),
    "find_subclusters": (
        "cells",
        lambda X, y: pd.factorize(cm.find_subclusters(X, y != "type 0", random_state=0))[0],
    ),
    "check_cells": ("cells", lambda X, y: cm.check_cells(X, y)),
    "cluster_cells": ("cells", lambda X, _: cm.cluster_cells(X, random_state=0).coordinates),
    "SignatureBuilder": (
        "cells",
        lambda X, y: cm.SignatureBuilder().fit(X, y, **genes_for(X)).signature_,
    ),
    "SignatureBuilder.validate": (
        "cells",
        lambda X, y: cm.SignatureBuilder().validate(X, y, n_samples=9, random_state=0),
    ),
    "make_pseudobulk": (
        "cells",
        lambda X, y: datasets.make_pseudobulk(X, y, 3, random_state=0).mixtures,
    ),
    "plot_embedding": ("cells", lambda X, y: points(plotting.plot_embedding(X, y))),
    "plot_markers": ("cells", lambda X, y: points(plotting.plot_markers(X, y, **genes_for(X)))),
    "CibersortRegressor": ("signature", fractions(cm.CibersortRegressor())),
    "LogNormalRegressor": ("signature", fractions(cm.LogNormalRegressor())),
    "deconvolve": ("signature", cm.deconvolve),
    "compare_fractions": ("signature", lambda X, y: cm.compare_fractions(X, y, [0, 1] * 4)),
    "compare_groups": ("signature", lambda X, y: cm.compare_groups(X, y, [0, 1] * 4).differences),
    "compare_expression": (
        "signature",
        lambda X, y: np.sort(
            cm.compare_expression(X, y, BULK.fractions.to_numpy(), [0, 1] * 4)["effect"]
        ),
    ),
    "name_clusters": ("cells", lambda X, y: cm.name_clusters(X, y, REFERENCE, **genes_for(X))),
    "compare_cells": ("cells", compared_cells),
    "plot_signature": ("signature", lambda X, _: points(plotting.plot_signature(X))),
    "CellFractionTransformer": (
        "samples",
        fitted(cm.CellFractionTransformer(BULK.signature), "transform", "report"),
    ),
    "CohortEncoder": ("patients", fitted(cm.CohortEncoder(), "transform")),
    "NCASelector": ("patients", lambda X, y: SELECTOR.fit(X, y).feature_weights_),
    "BayesSVC": (
        "patients",
        fitted(cm.BayesSVC(n_iter=2, random_state=0), "predict_proba", "score"),
    ),
    "RidgeLogistic": (
        "patients",
        fitted(cm.RidgeLogistic(random_state=0), "predict_proba", "score"),
    ),
    "evaluate_classifier": (
        "patients",
        lambda X, y: cm.evaluate_classifier(GaussianNB(), X, y, **FOLDS),
    ),
    "cross_predict": (
        "patients",
        lambda X, y: cm.cross_predict(GaussianNB(), X, y, **FOLDS)[["score", "risk"]],
    ),
    "KernelLogistic": ("patients", fitted(cm.KernelLogistic(), "predict_proba", "score")),
    "RiskEquation": ("patients", fitted(cm.RiskEquation(), "predict_proba", "score")),
    "Equation": ("patients", lambda X, y: cm.RiskEquation().fit(X, y).equation_.risks(X)),
    "make_cohort_pipeline": (
        "patients",
        lambda X, _: cm.make_cohort_pipeline().fit(X, COHORT.target.to_numpy()).predict_proba(X),
    ),
    "fit_classifier": (
        "patients",
        lambda X, y: cm.fit_classifier(cm.make_cohort_pipeline(), X, y).predict_proba(X),
    ),
    "validate_classifier": ("patients", validated),
    "predict_risks": (
        "patients",
        lambda X, y: cm.predict_risks(cm.fit_classifier(cm.make_cohort_pipeline(), X, y), X),
    ),
    "estimate_odds_ratios": ("patients", cm.estimate_odds_ratios),
    "estimate_hazard_ratios": (
        "patients",
        lambda X, y: cm.estimate_hazard_ratios(X, y, time=np.arange(len(COHORT.target))).iloc[
            :, :9
        ],
    ),
    "compare_feature_subsets": (
        "patients",
        lambda X, y: cm.compare_feature_subsets(
            X, y, sizes=[], models=["untuned"], selector=SELECTOR, **FOLDS
        )[0],
    ),
}
# These take our own results, or are called by scikit-learn, and meet no table of the user's.
WITHOUT_TABLES = {"CellComparison", "CellStudy", "score_predictions", "compare_predictions"}
WITHOUT_TABLES |= {"sensitivity_scorer", "specificity_scorer"}
WITHOUT_TABLES |= {"Comparison", "Reference", "Result", "SubsetComparison", "fetch_reference"}


def numbers(answer):
    if isinstance(answer, pd.DataFrame):
        answer = answer.select_dtypes(["number", "bool"])
    return answer.toarray() if sparse.issparse(answer) else np.asarray(answer, dtype=float)


@pytest.fixture(scope="module")
def expected():
    return {name: numbers(call(*DATA[data])) for name, (data, call) in CALLS.items()}


def test_no_public_name_is_left_out():
    assert set(cm.__all__) - set(CALLS) == WITHOUT_TABLES


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name in CALLS for kind in KINDS if kind not in NOT_TAKEN[CALLS[name][0]]],
)
def test_one_answer(name, kind, expected, write_h5ad):
    data, call = CALLS[name]
    X, y = DATA[data]
    if kind == "integer ids":
        X, y = (table.set_axis(1000 + 7 * np.arange(len(X))) for table in (X, y))
    y = y.to_numpy() if kind in WITHOUT_ROW_NAMES else y.sample(frac=1, random_state=0)
    answer = numbers(call(KINDS[kind](X, write_h5ad), y))
    assert np.nanstd(answer) > 0
    assert_allclose(answer, expected[name], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", ["AnnData", "backed sparse AnnData", "Counts"])
@pytest.mark.parametrize(
    ("data", "transformer"),
    [
        ("cells", cm.NBResidualNormalizer()),
        ("cells", cm.DiffusionMapEmbedding()),
        ("cells", cm.VariableGeneSelector()),
        ("samples", cm.CellFractionTransformer(BULK.signature)),
        ("patients", cm.CohortEncoder()),
        ("patients", SELECTOR),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_pandas_output_keeps_the_rows_names(data, transformer, kind, write_h5ad):
    X, y = DATA[data]
    table, transformer = KINDS[kind](X, write_h5ad), clone(transformer)
    transformer.set_output(transform="pandas")
    for output in (transformer.fit_transform(table, y), transformer.transform(table)):
        assert list(output.index) == list(X.index)


def test_antibodies_in_an_anndata_are_left_out_as_in_its_file():
    X = DATA["cells"][0]
    cells = as_anndata(X.assign(CD3_TotalSeqB=500.0))
    cells.var["feature_types"] = ["Gene Expression"] * X.shape[1] + ["Antibody Capture"]
    with pytest.warns(cm.exceptions.DataLossWarning, match="'Antibody Capture'"):
        residuals = cm.NBResidualNormalizer().fit_transform(cells)
    assert_allclose(residuals, cm.NBResidualNormalizer().fit_transform(X), atol=1e-5)
