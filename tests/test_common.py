"""What scikit-learn asks of every estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import skcellmix
from skcellmix.datasets import make_cohort, make_counts, make_mixtures

# The checks feed in noise, which the estimators rightly warn of.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class AnyWidthTransformer(skcellmix.CellFractionTransformer):
    """The checks choose their own number of genes, which no fixed signature fits."""

    def fit(self, X, y=None):
        stated = self.signature
        try:
            return super().fit(X, y)
        finally:
            self.signature = stated

    def _turn(self, table, reset):
        mixtures = super()._turn(table, reset)
        if reset:
            self.signature = np.random.default_rng(0).lognormal(size=(len(mixtures), 2))
        return mixtures


ESTIMATORS = [
    kind()
    for kind in (getattr(skcellmix, name) for name in skcellmix.__all__)
    if hasattr(kind, "fit") and kind is not skcellmix.CellFractionTransformer
] + [AnyWidthTransformer(None, scale="linear")]
TRANSFORMERS = [estimator for estimator in ESTIMATORS if hasattr(estimator, "transform")]


def class_name(estimator):
    return type(estimator).__name__


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


# These match genes by name, where scikit-learn would refuse another order.
BY_NAME = {"NBResidualNormalizer", "VariableGeneSelector", "DiffusionMapEmbedding"}


@pytest.mark.parametrize(
    "estimator", [e for e in ESTIMATORS if class_name(e) not in BY_NAME], ids=class_name
)
def test_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency(class_name(estimator), estimator)


@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=class_name)
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ],
)
def test_output_names(estimator, check):
    getattr(estimator_checks, check)(class_name(estimator), estimator)


def deconvolution():
    data = make_mixtures(3, 200, 3, random_state=0)
    steps = FunctionTransformer(), skcellmix.CibersortRegressor()
    return steps, {"cibersortregressor__nu": [0.25, 0.5]}, data.signature, data.mixtures


def fractions():
    data = make_mixtures(30, 100, 3, random_state=0)
    steps = skcellmix.CellFractionTransformer(data.signature), LinearDiscriminantAnalysis()
    grid = {"cellfractiontransformer__absolute": [None, "no.sumto1"]}
    return steps, grid, data.mixtures.T, data.fractions["type 0"] > 0.3


def single_cells():
    data = make_counts(300, 500, random_state=0)
    steps = (
        skcellmix.NBResidualNormalizer(None),
        skcellmix.VariableGeneSelector(),
        skcellmix.DiffusionMapEmbedding(),
        skcellmix.JaccardLouvainClusterer(random_state=0),
    )
    grid = {"diffusionmapembedding__n_components": [2, 3]}
    return (steps, grid, pd.DataFrame(data.counts.toarray(), columns=data.genes), data.labels)


def clinical():
    data = make_cohort(n_features=6, random_state=0)
    steps = (
        skcellmix.CohortEncoder(),
        skcellmix.NCASelector(n_resamples=5, cv=2, random_state=0),
        skcellmix.BayesSVC(n_iter=7, cv=2, random_state=0),
    )
    return steps, {"ncaselector__n_features_to_select": [2, 3]}, data.data, data.target


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("job", [deconvolution, fractions, single_cells, clinical])
def test_pipeline_in_a_parallel_search_then_cloned_and_pickled(job, routing):
    steps, grid, X, y = job()
    output = "pandas" if routing else "default"
    with sklearn.config_context(enable_metadata_routing=routing, transform_output=output):
        folds = KFold(2, shuffle=True, random_state=0)
        search = GridSearchCV(make_pipeline(*steps), grid, cv=folds, n_jobs=2, error_score="raise")
        best = search.fit(X, y).best_estimator_
        assert search.best_score_ > 0.5
        for copy in (clone(best).fit(X, y), pickle.loads(pickle.dumps(best))):
            assert_array_equal(copy.predict(X), best.predict(X))
