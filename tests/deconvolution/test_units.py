"""Read counts, gene lengths, and a file's second column of gene names."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcellmix import CellFractionTransformer, SignatureBuilder, deconvolve
from skcellmix.datasets import make_mixtures
from skcellmix.exceptions import DataLossWarning, InputError, RemarkWarning
from skcellmix.io import read_expression
from tests.data import CASES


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
    assert not used(built.rename_axis("gene"), pooled.mixtures)
    assert used(built.rename_axis("gene"), counts, gene_lengths=True)

    sorted_reads = pd.concat([built.T.mul(lengths[built.index] * k).round() for k in (1, 1.1)])
    builder = SignatureBuilder(rna_content=None).fit(sorted_reads, sorted_reads.index.to_numpy())
    assert not used(builder.signature_, counts)


def test_counts_without_lengths_are_pointed_out():
    data = make_mixtures(2, 5000, 3, random_state=0)
    signature, counts = data.signature[:200], (10 * data.mixtures).round()
    with pytest.warns(RemarkWarning, match="look like read counts"):
        table = deconvolve(signature, counts)
    assert_allclose(deconvolve(signature, counts, gene_lengths=False), table)
    deconvolve(signature, (1e6 * counts / counts.sum()).round())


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
