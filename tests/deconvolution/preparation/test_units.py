"""Read counts, gene lengths, and a file's second column of gene names."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcellmix import CellFractionTransformer, SignatureBuilder, deconvolve
from skcellmix.datasets import make_mixtures
from skcellmix.deconvolution import Signature
from skcellmix.deconvolution.preparation._preparation import Samples, match_profiles
from skcellmix.deconvolution.preparation._scale import detect_scales
from skcellmix.exceptions import DataLossWarning, InputError, RemarkWarning
from skcellmix.io import read_expression
from tests.data import CASES
from tests.deconvolution import panel


@pytest.fixture
def lengths(pooled):
    genes = pooled.mixtures.index
    return pd.Series(np.random.default_rng(0).integers(300, 5000, len(genes)), genes)


@pytest.fixture
def counts(pooled, lengths):
    return pooled.mixtures.mul(lengths, axis=0)


@pytest.mark.parametrize("options", [{}, {"absolute": "sig.score"}, {"quantile_normalize": True}])
def test_lengths_turn_counts_into_tpm(built, pooled, counts, lengths, options, tmp_path):
    expected = deconvolve(built, 1e6 * pooled.mixtures / pooled.mixtures.sum(), **options)
    lengths.rename("length").to_csv(tmp_path / "lengths.csv")
    for given in (lengths[::-1], lengths.to_dict(), tmp_path / "lengths.csv"):
        table = deconvolve(built, counts, gene_lengths=given, **options)
        assert_allclose(table, expected, atol=2e-3 if "quantile_normalize" in options else 1e-7)
    model = CellFractionTransformer(built, gene_lengths=lengths, **options).fit(counts.T)
    assert_allclose(model.report(counts.T[:1]), table[:1], atol=1e-7)


@pytest.mark.filterwarnings("ignore:.*describes the genes")
def test_a_files_lengths_are_used_unasked_only_where_that_is_surely_right(
    built, pooled, counts, lengths, tmp_path
):
    path = tmp_path / "counts.csv"

    def used(signature, values, **options):
        values.assign(Length=lengths).to_csv(path)
        return deconvolve(signature, path, **options).attrs["diagnosis"]["gene_lengths"]

    assert used(built, counts)
    assert_allclose(deconvolve(built, path), deconvolve(built, pooled.mixtures), atol=1e-7)
    assert not used(built, pooled.mixtures, gene_lengths=False)
    assert not used(built, pooled.mixtures / np.pi)
    plain = Signature.from_table(built).values
    assert not used(plain, pooled.mixtures)
    assert used(plain, counts, gene_lengths=True)
    assert used(built, np.log2(counts + 1), scale="log2")

    sorted_reads = pd.concat([plain.T.mul(lengths[plain.index] * k).round() for k in (1, 1.1)])
    builder = SignatureBuilder(rna_content=None).fit(sorted_reads, sorted_reads.index.to_numpy())
    assert not used(builder.signature_, counts)


@pytest.fixture(scope="module")
def deep():
    """A signature, and whole transcriptomes as molecules and as reads, with their lengths."""
    data, rng = make_mixtures(4, 6000, 3, noise=0.1, random_state=0), np.random.default_rng(0)
    lengths = pd.Series(rng.lognormal(0, 0.7, 6000), data.signature.index)
    molecules = data.mixtures * [4, 6, 5, 8]
    molecules[-500:] = 0
    return data.signature[:200], molecules.round(), molecules.mul(lengths, axis=0).round(), lengths


FORMS = {
    "whole": lambda counts: counts,
    "Xena": lambda counts: np.log2(counts + 1).round(4),
    "natural log": np.log1p,
    "size factors": lambda counts: counts / [0.73, 1.11, 0.93, 1.37],
    "size factors, filtered": lambda counts: counts[counts.min(axis=1) > 0] / 1.37,
    "estimated": lambda counts: counts * np.random.default_rng(0).normal(1, 0.002, counts.shape),
}


@pytest.mark.filterwarnings("ignore:.*-scaled, and that was undone")
@pytest.mark.parametrize("form", FORMS)
def test_read_counts_in_any_form_get_a_question_that_lengths_answer(deep, form):
    signature, molecules, reads, lengths = deep
    with pytest.raises(InputError, match="look like counts") as error:
        deconvolve(signature, FORMS[form](reads))
    assert error.value.parameter == "gene_lengths"
    table = deconvolve(signature, FORMS[form](reads), gene_lengths=lengths)
    assert_allclose(table, deconvolve(signature, molecules), atol=0.01)


def test_what_cannot_be_read_counts_gets_no_question(deep):
    signature, _, reads, _ = deep
    expected = deconvolve(signature, reads, gene_lengths=False)
    tpm = 1e6 * (reads / reads.sum())
    assert_allclose(deconvolve(signature, tpm), expected, atol=1e-7)
    array = reads + np.random.default_rng(0).uniform(1, 2, reads.shape)
    assert_allclose(deconvolve(signature, array), expected, atol=0.01)
    assert_allclose(deconvolve(signature.round(), reads), expected, atol=0.01)


@pytest.mark.parametrize(("scale", "log"), [("log2", np.log2), ("log1p", np.log)])
def test_logged_tpm_with_lengths_is_pointed_out(built, counts, lengths, scale, log):
    with pytest.warns(RemarkWarning, match="wrong for TPM"):
        deconvolve(built, log(1e6 * counts / counts.sum() + 1), gene_lengths=lengths, scale=scale)


@pytest.mark.parametrize("padded", [slice(None), slice(5, None)], ids=["all", "second cohort"])
@pytest.mark.parametrize("options", [{}, {"method": "cibersort", "quantile_normalize": True}])
def test_zeros_from_a_join_give_the_fractions_without_those_genes(built, pooled, padded, options):
    joined = pooled.mixtures.copy()
    joined.iloc[::6, padded] = 0
    inner = joined.drop(joined.index[::6])
    with pytest.warns(DataLossWarning, match="joining tables"):
        table = deconvolve(built, joined, **options)
    assert_allclose(table, deconvolve(built, inner, **options), atol=1e-7)
    assert_allclose(deconvolve(built, joined, joined=True, **options), table, atol=1e-7)


@pytest.mark.filterwarnings("ignore::skcellmix.exceptions.RemarkWarning")
def test_measured_zeros_stay(built, pooled, cells):
    def n_genes(mixtures, **options):
        return deconvolve(built, mixtures, **options).attrs["diagnosis"]["shared_genes"]

    joined, silent = pooled.mixtures.copy(), pooled.mixtures.copy()
    joined.iloc[::6] = 0
    shallow = pd.DataFrame(cells.counts[:2].toarray().T, cells.genes)
    silent.loc[built.index[built["type 0"] > 20 * built.drop(columns="type 0").max(axis=1)]] = 0
    assert n_genes(joined, joined=False) == n_genes(shallow) == n_genes(silent) == len(built) - 1


def test_profiles_are_matched_to_every_row_of_the_samples(bulk):
    samples = np.log2(bulk.mixtures[::-1].rename(str.lower) + 1)
    prepared = Samples.read(samples)
    profiles = match_profiles(bulk.signature[:150], prepared, None, None, "log2")
    assert profiles.index.equals(samples.index)
    assert_allclose(profiles, bulk.signature[:150].reindex(bulk.signature.index[::-1]))
    assert_allclose(prepared.values, bulk.mixtures[::-1] + 1)


def test_bad_lengths_are_named(built, pooled, counts, lengths):
    with pytest.warns(DataLossWarning, match=f"'{built.index[0]}' has no length"):
        deconvolve(built, counts, gene_lengths=lengths.drop(built.index[0]))
    with pytest.warns(RemarkWarning, match="wrong for TPM"):
        deconvolve(built, 1e6 * counts / counts.sum(), gene_lengths=lengths)
    for given, message in [
        (lengths.add_prefix("x"), "no length for gene"),
        (-lengths, "not a positive number"),
        (True, "no gene lengths"),
        (counts, "one column of lengths"),
    ]:
        with pytest.raises(InputError, match=message):
            deconvolve(built, counts, gene_lengths=given)


@pytest.mark.parametrize("name", ["gtex.gct", "gdc_star_gene_counts.tsv"])
def test_either_column_of_gene_names_matches(name):
    by_symbol, by_id = (deconvolve(CASES / s, CASES / name) for s in ("sig.tsv", "sig_ens.tsv"))
    assert_allclose(by_symbol, by_id, atol=1e-7)
    assert_allclose(by_symbol[:1], deconvolve(CASES / "sig.tsv", CASES / "mix.tsv")[:1], atol=1e-3)
    patients = read_expression(CASES / name).T
    model = CellFractionTransformer(CASES / "sig.tsv").fit(patients)
    assert_allclose(model.report(patients.iloc[:, ::-1]), by_symbol, atol=1e-7)


@pytest.mark.filterwarnings("ignore::skcellmix.exceptions.SkcellmixWarning")
@pytest.mark.parametrize(("step", "log"), [(20, False), (6, True), (5, True)])
def test_real_samples_with_few_padded_genes_or_logged_give_the_inner_joins_result(step, log):
    signature, tpm = panel.signature("hao"), panel.bulk("monaco")
    measured = np.random.default_rng(1).random(len(tpm)) > 1 / step
    padded = tpm.mul(measured, axis=0)
    table = deconvolve(signature, np.log2(padded + 1) if log else padded)
    assert_allclose(table, deconvolve(signature, tpm[measured]), atol=0.01)


def test_a_sample_whose_shape_misleads_follows_the_other_logged_ones(bulk):
    # Mixes of this signature have the short tail of logarithms.
    signature = bulk.signature.clip(upper=np.quantile(bulk.signature, 0.8)).to_numpy()
    samples = bulk.fractions.to_numpy() @ signature.T
    rows = np.log2(samples + 1)
    rows[0] = 20 * samples[0] / samples[0].max()
    assert detect_scales(signature, rows[:1], rows[:1]).tolist() == ["linear"]
    assert detect_scales(signature, rows, rows).tolist() == ["log2"] * 6
    rows[0] *= 100
    assert detect_scales(signature, rows, rows).tolist() == ["linear"] + ["log2"] * 5


def test_later_samples_padded_with_zeros_are_asked_about(built, pooled):
    patients = pooled.mixtures.T
    later = patients.drop(columns=patients.columns[::6]).reindex_like(patients).fillna(0)
    with pytest.raises(InputError, match="fit on the genes that all samples have"):
        CellFractionTransformer(built).fit(patients).transform(later)
    model = CellFractionTransformer(built, joined=False).fit(patients)
    with pytest.warns(RemarkWarning, match="disagree"):
        assert np.isfinite(model.transform(later)).all()
