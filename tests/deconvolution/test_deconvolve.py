"""The one-call route, and the inputs that break other tools."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skcellmix import CibersortRegressor, deconvolve
from skcellmix.datasets import make_mixtures
from skcellmix.exceptions import InputError
from skcellmix.io import read_expression
from tests.data import CASES, public, public_table
from tests.deconvolution import panel


@pytest.fixture
def clean(bulk):
    return deconvolve(bulk.signature, bulk.mixtures)


def assert_same(result, expected):
    assert_frame_equal(result, expected, atol=1e-7, rtol=0)


def test_table_is_laid_out_as_cibersorts(bulk, clean):
    assert clean.index.name == "Mixture"
    assert list(clean) == [*bulk.signature, "P-value", "Correlation", "RMSE"]
    noiseless = deconvolve(bulk.signature, bulk.signature @ bulk.fractions.T)
    assert_allclose(noiseless[bulk.signature.columns], bulk.fractions, atol=1e-6)


def test_absolute_modes(bulk):
    S, Y = bulk.signature[:150], bulk.mixtures
    model = CibersortRegressor().fit(S, Y)
    undivided = deconvolve(S, Y, absolute="no.sumto1")
    assert_allclose(undivided[S.columns], model.weights_.clip(0))
    scored = deconvolve(S, Y, absolute="sig.score")
    score = Y[:150].median() / np.median(Y)
    assert_allclose(scored["Absolute score (sig.score)"], score)
    assert_allclose(scored[S.columns], model.fractions_ * score.to_numpy()[:, None])


def test_inputs_are_not_changed(bulk):
    logged = np.log2(bulk.mixtures + 1)
    before = bulk.signature.copy(), logged.copy()
    deconvolve(bulk.signature, logged, scale="log2", quantile_normalize=True)
    assert_frame_equal(bulk.signature, before[0])
    assert_frame_equal(logged, before[1])


def test_one_sample_gets_what_it_gets_in_a_batch(bulk, clean, tmp_path):
    sample = bulk.mixtures["sample 2"]
    sample.to_csv(tmp_path / "one.csv")
    for source in (sample, tmp_path / "one.csv"):
        assert_same(deconvolve(bulk.signature, source), clean.loc[["sample 2"]])


def test_gene_order_and_extra_genes(bulk, clean):
    def disturb(table, extra):
        more = table[:3].set_axis([f"{extra}{i}" for i in range(3)])
        return pd.concat([table, more]).sample(frac=1, random_state=len(extra))

    assert_same(deconvolve(disturb(bulk.signature, "A"), disturb(bulk.mixtures, "BB")), clean)


def test_a_table_the_wrong_way_round(bulk):
    with pytest.raises(ValueError, match="mixtures table is the wrong way round"):
        deconvolve(bulk.signature, bulk.mixtures.T)
    with pytest.raises(ValueError, match="signature table is the wrong way round"):
        deconvolve(bulk.signature.T, bulk.mixtures)
    with pytest.raises(ValueError, match="Both tables are the wrong way round"):
        deconvolve(bulk.signature.T, bulk.mixtures.T)


@pytest.mark.parametrize(("scale", "base"), [("log2", 2), ("log1p", np.e), ("log10", 10)])
def test_logged_mixtures_are_undone_and_reported(bulk, clean, scale, base):
    logged = np.log1p(bulk.mixtures) / np.log(base)
    with pytest.warns(UserWarning, match=f"{scale}-scaled, and that was undone"):
        assert_same(deconvolve(bulk.signature, logged), clean)
    assert_same(deconvolve(bulk.signature, logged, scale=scale), clean)


def test_a_doubtful_base_or_an_impossible_scale_is_an_error(bulk):
    noisy = make_mixtures(noise=0.8, random_state=0)
    with pytest.raises(ValueError, match="base is unclear"):
        deconvolve(noisy.signature, np.log1p(noisy.mixtures))
    with pytest.raises(ValueError, match="no logarithm of expression"):
        deconvolve(bulk.signature, bulk.mixtures, scale="log2")


@pytest.mark.parametrize("top", [40, 12, 3, None])
def test_small_linear_values_are_not_exponentiated(bulk, clean, top):
    Y = bulk.mixtures
    assert_same(deconvolve(bulk.signature, Y / Y.max() * top if top else Y / Y.sum()), clean)


@pytest.mark.parametrize(("cells", "name"), [("pbmc3k", "hoek"), ("cellbench", "cellbench")])
def test_scale_is_read_rightly_across_platforms(cells, name):
    signature, Y = panel.signature(cells), panel.bulk(name)
    expected = deconvolve(signature, Y)
    for top in (40, 12):
        assert_same(deconvolve(signature, Y / Y.max() * top), expected)
    for scale, log in [("log2", np.log2), ("log1p", np.log)]:
        with pytest.warns(UserWarning, match=f"{scale}-scaled"):
            assert_same(deconvolve(signature, log(Y / Y.sum() * 1e6 + 1)), expected)


@pytest.mark.parametrize("log", [np.log2, np.log, np.log10])
def test_a_logged_signature_is_an_error(bulk, log):
    small = read_expression(CASES / "sig.tsv"), read_expression(CASES / "mix.tsv")
    for signature, mixtures in [(bulk.signature, bulk.mixtures), small]:
        with pytest.raises(InputError, match="signature looks log-scaled"):
            deconvolve(log(signature + 1), mixtures)


def test_a_logged_signature_is_an_error_beside_logged_mixtures_and_on_abis(bulk):
    with pytest.raises(InputError, match="signature looks log-scaled"):
        deconvolve(np.log2(bulk.signature + 1), np.log2(bulk.mixtures + 1))
    signature = np.log2(public_table("data/abis/signature.tsv") + 1)
    with pytest.raises(InputError, match="signature looks log-scaled"):
        deconvolve(signature, public("data/abis/bulk.tsv"))


@pytest.mark.parametrize("top", [20, 5, 1])
def test_a_small_linear_signature_is_not_taken_for_logarithms(bulk, clean, top):
    assert_same(
        deconvolve(bulk.signature / bulk.signature.max(axis=None) * top, bulk.mixtures), clean
    )


@pytest.mark.parametrize("log", [np.log2, np.log])
@pytest.mark.parametrize("scale", ["auto", "log2"])
def test_abis_with_both_tables_logged_is_an_error(log, scale):
    tables = (log(public_table(f"data/abis/{name}.tsv") + 1) for name in ("signature", "bulk"))
    with pytest.raises(InputError, match="signature looks log-scaled"):
        deconvolve(*tables, scale=scale)


def test_small_linear_tables_with_short_tails_are_not_taken_for_logarithms(bulk):
    rng = np.random.default_rng(0)
    signature = bulk.signature * 0 + rng.gamma(2, 1.5, bulk.signature.shape)
    mixtures = signature @ bulk.fractions.T * rng.lognormal(0, 0.05, bulk.mixtures.shape)
    table = deconvolve(signature, mixtures, scale="linear")
    assert_allclose(table[signature.columns], bulk.fractions, atol=0.03)


@pytest.mark.parametrize("name", ["monaco", "finotello"])
def test_the_base_of_tpm_that_lacks_some_genes_is_right_or_asked(name):
    signature, tpm = panel.signature("pbmc3k"), panel.bulk(name).iloc[:, :3]
    for log in (np.log, np.log10):
        with pytest.raises(InputError, match="base is unclear"):
            deconvolve(signature, log(tpm + 1))
    with pytest.warns(UserWarning, match="log2-scaled"):
        assert_same(deconvolve(signature, np.log2(tpm + 1)), deconvolve(signature, tpm))


def test_negative_values(bulk):
    scored = (bulk.mixtures - bulk.mixtures.mean()) / bulk.mixtures.std()
    with pytest.raises(ValueError, match=r"gene 'GENE\d+'.*Z-scored or batch-corrected"):
        deconvolve(bulk.signature, scored)


def test_repeated_genes_take_their_maximum_in_any_order(bulk, clean):
    names = {"GENE0": "CD19", "GENE1": "HLA-DQA1"}
    S, Y = bulk.signature.rename(names), bulk.mixtures.rename(names)
    repeated = pd.concat([Y, Y.loc[["CD19"]] / 2])
    for rows in (repeated, repeated[::-1]):
        result = deconvolve(S, rows)
        assert_same(result, clean)
        assert result.attrs["diagnosis"]["shared_genes"] == 200


def test_case_and_spaces_are_forgiven_where_unambiguous(bulk, clean):
    untidy = bulk.mixtures.rename(lambda gene: f" {gene.title()} ")
    assert_same(deconvolve(bulk.signature, untidy), clean)
    ambiguous = bulk.mixtures.rename({"GENE0": "Gene0"})
    ambiguous.loc["gene0"] = 1.0
    assert deconvolve(bulk.signature, ambiguous).attrs["diagnosis"]["shared_genes"] == 199


def test_ensembl_versions_and_maps(bulk, clean):
    ids = {gene: f"ENSG{i:011d}" for i, gene in enumerate(bulk.signature.index)}
    versioned = bulk.mixtures.rename(lambda gene: f"{ids[gene]}.13")
    assert_same(deconvolve(bulk.signature.rename(ids), versioned), clean)
    with pytest.raises(ValueError, match=r"symbols \('GENE0'.*Ensembl ids \('ENSG0.*gene_map"):
        deconvolve(bulk.signature, versioned)
    for gene_map in (ids, {new: old for old, new in ids.items()}):
        assert_same(deconvolve(bulk.signature, versioned, gene_map=gene_map), clean)


def test_dates_are_reported_and_never_merged(bulk):
    dates = {"GENE0": "2-Sep", "GENE1": "1-Mar", "GENE2": "1-Mar"}
    with pytest.warns(UserWarning, match=r"look like dates.*'2-Sep', '1-Mar', '1-Mar'"):
        result = deconvolve(bulk.signature.rename(dates), bulk.mixtures.rename(dates))
    assert_same(result, deconvolve(bulk.signature[3:], bulk.mixtures[3:]))


def test_genes_named_na_stay_genes(bulk, clean, tmp_path):
    names = {"GENE0": "NA", "GENE1": "nan"}
    bulk.mixtures.rename(names).to_csv(tmp_path / "bulk.csv")
    result = deconvolve(bulk.signature.rename(names), tmp_path / "bulk.csv")
    assert_same(result, clean)
    assert result.attrs["diagnosis"]["shared_genes"] == 200


def test_coverage_is_reported_by_type_and_too_little_is_an_error(bulk):
    with pytest.warns(UserWarning, match=r"lack 100 of .* 200 marker genes.*type 0 \d+%"):
        result = deconvolve(bulk.signature, bulk.mixtures[:100])
    assert list(result.attrs["diagnosis"]["coverage"]) == list(bulk.signature)
    without = bulk.mixtures[bulk.signature.idxmax(axis=1) != "type 2"]
    with pytest.raises(ValueError, match="too little for 'type 2'"):
        deconvolve(bulk.signature, without)


def test_shuffled_labels_are_flagged(bulk, clean):
    shuffled = bulk.mixtures.set_axis(np.roll(bulk.mixtures.index, 7))
    with pytest.warns(UserWarning, match="unexplained|NaN for sample"):
        diagnosis = deconvolve(bulk.signature, shuffled).attrs["diagnosis"]
    assert diagnosis["unexplained"]
    assert {*diagnosis["unexplained"], *diagnosis["no_fit"]} == set(shuffled)
    assert not clean.attrs["diagnosis"]["unexplained"]


@pytest.mark.parametrize("value", [0.0, 7.3])
@pytest.mark.parametrize("normalize", [False, True])
def test_one_flat_sample_does_not_stop_the_rest(bulk, value, normalize):
    options = {"quantile_normalize": normalize, "n_permutations": 20, "random_state": 0}
    with pytest.warns(UserWarning, match="NaN for sample 'flat'"):
        result = deconvolve(bulk.signature, bulk.mixtures.assign(flat=value), **options)
    assert result.loc["flat"].isna().all()
    assert_same(result[:-1], deconvolve(bulk.signature, bulk.mixtures, **options))


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_gap_is_named(bulk, value):
    bulk.mixtures.loc["GENE5", "sample 3"] = value
    with pytest.raises(ValueError, match="Gene 'GENE5' in sample 'sample 3'"):
        deconvolve(bulk.signature, bulk.mixtures)


def test_identical_cell_types_are_named(bulk):
    with pytest.warns(UserWarning, match="'type 1', 'copy' have identical profiles"):
        deconvolve(bulk.signature.assign(copy=bulk.signature["type 1"]), bulk.mixtures)


@pytest.mark.parametrize("name", ["quantile_normalize", "unknown", "flags"])
def test_a_word_is_not_taken_for_true(bulk, name):
    with pytest.raises(InputError, match=f"{name} must be True or False"):
        deconvolve(bulk.signature, bulk.mixtures, **{name: "no"})


def test_samples_may_share_a_name(bulk, clean):
    twice = ["sample 1", "sample 1", "sample 0"]
    table = deconvolve(bulk.signature, bulk.mixtures[twice], confidence=0.9, n_resamples=20)
    assert_same(table[clean.columns], clean.loc[twice])
