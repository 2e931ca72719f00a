import anndata
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

from skcellmix import NBResidualNormalizer, VariableGeneSelector, make_clustering_pipeline
from skcellmix.datasets import make_counts
from skcellmix.exceptions import InputError, RemarkWarning
from skcellmix.io import Counts
from skcellmix.singlecell.normalisation import _negative_binomial
from tests.data import labelled_cells, public_table, r_table
from tests.singlecell import published


def test_matches_r():
    model = published(0, variable_z=None, counts_per_gene=False).set_output(transform="pandas")
    residuals = model.fit_transform(r_table("counts"))
    genes, expected = r_table("genes"), r_table("residuals")
    assert list(residuals) == list(genes.index)
    assert_allclose(model.theta_, genes["theta"], rtol=0.05)
    assert_allclose(model.residual_rms_, genes["rms"], rtol=0.01)
    # Pooling cells of nearly equal totals moves a residual by under 1%.
    assert_allclose(residuals[expected.columns], expected, rtol=0.01, atol=0.01)


def test_pbmc3k_matches_r():
    cells, _ = labelled_cells("pbmc3k")
    genes = public_table("reference/pbmc3k_genes.tsv.gz")
    model = published(0).fit(cells)
    assert list(cells.var_names[model.genes_]) == list(genes.index)
    ours, theirs = model.variable_, genes["variable"].to_numpy()
    assert (ours & theirs).sum() / (ours | theirs).sum() >= 0.93

    expected = public_table("reference/pbmc3k_residuals.tsv.gz")
    model.variable_ = genes.index.isin(expected.columns)
    residuals = pd.DataFrame(model.transform(cells), expected.index, model.get_feature_names_out())
    assert residuals.corrwith(expected).min() >= 0.999


def test_recovers_the_dispersion_from_a_sample_of_many_cells():
    data = make_counts(12_000, 300, proportions=[1], depth=500, random_state=0)
    model = NBResidualNormalizer().fit(data.counts)
    assert np.median(model.theta_) == pytest.approx(2, rel=0.1)


def test_selects_the_planted_markers(cells):
    kept = NBResidualNormalizer(1.0).fit(cells.counts).get_feature_names_out(cells.genes)
    assert np.isin(kept, list(cells.markers.values())).mean() > 0.95


def test_every_form_of_input_gives_the_same_and_is_unchanged(cells):
    expected = NBResidualNormalizer().fit_transform(cells.counts)
    dense = cells.counts.toarray()
    for counts in (
        dense.astype("float32"),
        sparse.csc_matrix(dense),
        anndata.AnnData(cells.counts),
    ):
        assert_allclose(NBResidualNormalizer().fit_transform(counts), expected, atol=1e-5)
    single = dense.astype("float32")
    NBResidualNormalizer(None).fit_transform(single)
    assert_array_equal(single, dense)


def test_a_new_cell_gets_what_it_gets_in_a_batch(cells):
    model = NBResidualNormalizer().fit(cells.counts[:500])
    assert_allclose(
        model.transform(cells.counts[[550]])[0], model.transform(cells.counts)[550], atol=1e-5
    )


@pytest.fixture
def batched():
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame(
        {"batch": rng.choice(list("abc"), 500), "cycle": rng.normal(size=500)}
    )
    mean = np.tile(rng.lognormal(1, 0.5, 150), (500, 1))
    mean[:, 0] *= np.where(covariates["batch"] == "b", 5, 1)
    mean[:, 1] *= np.exp(covariates["cycle"])
    mean[:, 2] *= covariates["batch"] != "c"
    return rng.poisson(mean), covariates


def test_covariates_are_regressed_out(batched):
    counts, covariates = batched
    effects = [covariates["batch"] == "b", covariates["cycle"]]
    plain = NBResidualNormalizer(None).fit_transform(counts)
    adjusted = NBResidualNormalizer(None).fit_transform(counts, covariates=covariates)
    assert np.isfinite(adjusted).all()
    for gene, effect in enumerate(effects):
        assert np.corrcoef(plain[:, gene], effect)[0, 1] > 0.6
        assert abs(np.corrcoef(adjusted[:, gene], effect)[0, 1]) < 0.05


def test_covariates_pass_through_a_pipeline(batched):
    counts, covariates = batched
    pipeline = make_pipeline(NBResidualNormalizer(None), PCA(2, svd_solver="full"))
    expected = pipeline.fit_transform(counts, nbresidualnormalizer__covariates=covariates)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline.fit(counts, covariates=covariates)
        assert_allclose(pipeline.transform(counts, covariates=covariates), expected, atol=1e-3)


def test_bad_covariates_are_named(batched):
    counts, covariates = batched
    model = NBResidualNormalizer(None).fit(counts, covariates=covariates)
    with pytest.raises(ValueError, match=r"fitted with covariates \['batch', 'cycle'\]"):
        model.transform(counts)
    with pytest.raises(ValueError, match="'cycle' is not a finite number for cell 0, 1"):
        model.transform(counts, covariates=covariates.assign(cycle="high"))
    with pytest.raises(ValueError, match="'cycle' has 500 categories, and the limit is 250"):
        model.fit(counts, covariates=covariates.astype(str))
    with pytest.raises(ValueError, match="'cycle' is missing for row 0"):
        model.fit(counts, covariates=covariates.assign(cycle=covariates["cycle"].shift()))


def test_an_empty_cell_is_named_once_and_an_empty_gene_dropped(cells):
    frame = pd.DataFrame(cells.counts.toarray(), columns=cells.genes).rename("cell {}".format)
    frame.loc["cell 4"] = frame["GENE9"] = 0
    model = NBResidualNormalizer(None)
    with pytest.warns(UserWarning, match="'cell 4' has no counts") as caught:
        residuals = model.fit_transform(frame)
    assert len(caught) == 1
    assert "GENE9" not in model.get_feature_names_out()
    assert_allclose(
        np.delete(residuals, 4, 0), model.fit_transform(frame.drop("cell 4")), atol=1e-5
    )


def test_values_that_are_not_counts(cells):
    with pytest.raises(ValueError, match=r"log-normalised.*layers\['counts'\]"):
        NBResidualNormalizer().fit(cells.counts.log1p())
    with pytest.raises(ValueError, match=r"Negative values.*layers\['counts'\]"):
        NBResidualNormalizer().fit(cells.counts.toarray() - 1)
    with pytest.warns(UserWarning, match="not whole numbers"):
        NBResidualNormalizer().fit(cells.counts * 1.5)


def test_results_do_not_depend_on_n_jobs():
    counts = make_counts(5000, 3000, depth=800, random_state=0).counts
    assert_array_equal(*(NBResidualNormalizer(n_jobs=n).fit_transform(counts) for n in (1, 2)))


def test_gene_selector_applies_the_same_rule(cells):
    residuals = NBResidualNormalizer(None, compression=None).fit_transform(cells.counts)
    expected = NBResidualNormalizer(1.0).fit(cells.counts).variable_
    for values in (residuals, residuals + 5, sparse.csr_array(residuals)):
        assert_array_equal(VariableGeneSelector().fit(values).get_support(), expected)


def test_repeated_symbols_stay_separate_genes(cells):
    first, second = cells.markers["type 0"][:2]
    names = pd.Index(cells.genes).where(cells.genes != second, first)
    for counts in (
        Counts(cells.counts, pd.DataFrame(), names),
        pd.DataFrame(cells.counts.toarray(), columns=names),
    ):
        kept = NBResidualNormalizer(variable_z=None).fit(counts).get_feature_names_out()
        assert {first, f"{first}-1"} < set(kept)


def test_split_entries_of_a_sparse_matrix_are_added_up(cells):
    whole = cells.counts
    halves = np.c_[whole.data // 2, whole.data - whole.data // 2].ravel()
    split = sparse.csr_array((halves, whole.indices.repeat(2), 2 * whole.indptr), whole.shape)
    assert_array_equal(*(NBResidualNormalizer().fit(X).residual_rms_ for X in (split, whole)))
    assert split.nnz == 2 * whole.nnz


def test_defaults_keep_the_most_variable_genes_and_compress_them(cells):
    plain = NBResidualNormalizer(None, compression=None).fit(cells.counts)
    kept = plain.residual_rms_ >= np.sort(plain.residual_rms_)[-100]
    expected = 3 * np.arcsinh(plain.transform(cells.counts)[:, kept] / 3)
    assert_allclose(
        NBResidualNormalizer(n_genes=100).fit_transform(cells.counts), expected, atol=1e-5
    )


def test_the_marker_of_a_very_rare_type_is_kept():
    counts = make_counts(3000, 300, [1], random_state=0).counts.toarray()
    counts[:, 0] = 20 * (np.arange(3000) < 9)
    assert "x0" in NBResidualNormalizer(n_genes=10).fit(counts).get_feature_names_out()
    assert 0 not in published(0).fit(counts).genes_


def test_many_batches_and_covariates_give_the_fit_of_unpooled_cells():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "c"])
    groups = pd.DataFrame({"batch": rng.integers(40, size=3000), "sex": rng.integers(2, size=3000)})
    effects = rng.normal(0, 0.3, (40, 60))[groups["batch"]] + np.outer(
        groups["sex"], np.r_[0.5, [0] * 59]
    )
    effects += numbers.to_numpy() @ rng.normal(0, 0.15, (3, 60)) + rng.normal(1.5, 0.4, (3000, 1))
    counts, groups = rng.poisson(np.exp(effects)), groups.astype("category")
    model = NBResidualNormalizer(None, compression=None)
    residuals = model.fit_transform(counts, covariates=numbers.join(groups))
    assert model.batch_effects_.shape == (60, 40)
    terms = np.c_[np.log(counts.sum(axis=1)), numbers, pd.get_dummies(groups, drop_first=True)]
    for gene in range(4):
        fit = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(terms, counts[:, gene])
        errors = counts[:, gene] - fit.predict(terms)
        expected = errors / np.sqrt(fit.predict(terms))
        assert np.corrcoef(residuals[:, gene], expected)[0, 1] > 0.999
        assert residuals[:, gene].mean() == pytest.approx(expected.mean(), abs=0.01)


def test_a_new_batch_is_taken_as_the_average_one(batched):
    counts, covariates = batched
    model = NBResidualNormalizer(None).fit(counts, covariates=covariates)
    low, high = (model.transform(counts, covariates=covariates.assign(batch=b)) for b in "ba")
    with pytest.warns(RemarkWarning, match="'batch' has category 'z'"):
        new = model.transform(counts, covariates=covariates.assign(batch="z"))
    assert np.all((low[:, 0] < new[:, 0]) & (new[:, 0] < high[:, 0]))


def test_a_fit_that_stops_at_its_limit_names_the_genes(cells, monkeypatch):
    monkeypatch.setattr(_negative_binomial, "MAX_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="gene 'GENE.* after 1 steps"):
        NBResidualNormalizer().fit(pd.DataFrame(cells.counts.toarray(), columns=cells.genes))


def test_counts_in_half_precision(cells):
    exact = cells.counts.toarray().clip(max=2048)
    assert_array_equal(
        *(NBResidualNormalizer().fit_transform(X) for X in (exact, exact.astype("float16")))
    )


@pytest.mark.parametrize("scale", [np.asarray, np.log])
def test_genes_settle_under_a_slope_limit_with_a_covariate_that_follows_the_depth(cells, scale):
    totals = cells.counts.sum(axis=1)
    model = NBResidualNormalizer(slope_limit=0.25).fit(cells.counts, covariates=scale(1.0 * totals))
    assert np.abs(model.coef_[:, 1] / np.log(totals).std() - 1).max() == pytest.approx(0.25)


def test_a_slope_limit_keeps_depth_from_explaining_the_markers(cells):
    free, held = (NBResidualNormalizer(slope_limit=s).fit(cells.counts) for s in (None, 0.25))
    spread = np.log(cells.counts.sum(axis=1)).std()
    inside = np.abs(free.coef_[:, 1] / spread - 1) < 0.25
    assert 0.1 < inside.mean() < 0.9
    assert_allclose(held.coef_[inside], free.coef_[inside], atol=1e-3)
    assert_allclose(np.abs(held.coef_[~inside, 1] / spread - 1), 0.25, atol=1e-3)
    labels = make_clustering_pipeline(random_state=0).fit_predict(cells.counts)
    assert adjusted_rand_score(cells.labels, labels) > 0.99


@pytest.mark.parametrize("depth", [1500, 20_000])
@pytest.mark.parametrize(
    "rescale",
    [
        lambda X: 1e6 * X / X.sum(axis=1, keepdims=True),
        lambda X: np.rint(1e6 * X / X.sum(axis=1, keepdims=True)).astype(int),
        lambda X: sparse.csr_array(np.median(X.sum(axis=1)) * X / X.sum(axis=1, keepdims=True)),
    ],
    ids=["per million", "rounded", "median depth"],
)
def test_rescaled_cells_are_refused_after_a_fit_on_counts(rescale, depth):
    counts = make_counts(120, 300, depth=depth, random_state=0).counts.toarray()
    pipeline = make_clustering_pipeline(random_state=0).fit(counts[50:])
    assert len(pipeline.predict(counts[:50])) == 50
    with pytest.raises(InputError, match="fitted on raw counts, but these values look rescaled"):
        pipeline.predict(rescale(counts[:50]))


def test_raw_counts_of_another_depth_are_accepted():
    shallow, deep = (make_counts(200, 1000, depth=d, random_state=0) for d in (1500, 15_000))
    assert NBResidualNormalizer(n_genes=9).fit(shallow.counts).transform(deep.counts).shape == (
        200,
        9,
    )
