"""The field's files. Each holds the samples of mix.tsv, or the first of them."""

import gzip
from contextlib import nullcontext

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from skcellmix.exceptions import DataLossWarning, InputError, RemarkWarning
from skcellmix.io import read_cohort, read_expression
from tests.data import CASES

MIX = pd.read_csv(CASES / "mix.tsv", sep="\t", index_col=0).astype(float).rename_axis("gene")


def changed(tmp_path, name, change):
    path = tmp_path / name
    path.write_text(change((CASES / name).read_text()))
    return path


@pytest.mark.parametrize(
    "change", [str, lambda text: text.replace("\n", "\t\t\r\n")], ids=["as is", "from Excel"]
)
@pytest.mark.parametrize(
    "name", ["GSE1_series_matrix.txt", "gct13_text_meta.gct", "gct13_numeric_only.gct"]
)
def test_metadata_is_no_gene_and_no_sample(name, change, tmp_path):
    assert_frame_equal(read_expression(changed(tmp_path, name, change)), MIX)


def test_a_gzipped_series_with_a_long_preamble(tmp_path):
    text = '!Sample_data\t"a"\t"b"\t"c"\n' * 400 + (CASES / "GSE1_series_matrix.txt").read_text()
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(text.encode()))
    assert_frame_equal(read_expression(tmp_path / "a.txt.gz"), MIX)


def test_a_cut_file_that_says_how_it_ends_is_refused(tmp_path):
    with pytest.raises(InputError, match="announces 60 genes and holds 50"):
        read_expression(CASES / "gct13_cut.gct")
    with pytest.raises(InputError, match="ends after 60 genes"):
        read_expression(
            changed(tmp_path, "GSE1_series_matrix.txt", lambda text: text[: text.rindex("!")])
        )


@pytest.mark.parametrize("name", ["quant.genes.sf", "abundance.tsv", "rsem.genes.results"])
def test_a_quantifiers_file_is_one_sample_of_tpm(name):
    table = read_expression(CASES / name)
    assert list(table) == [name.partition(".")[0]]
    assert_allclose(table.iloc[:, 0], 1.5 * MIX["S1"])
    assert "gene_lengths" not in table.attrs


def test_stringties_file_is_one_sample_too(tmp_path):
    (tmp_path / "P1.tab").write_text(
        "Gene ID\tGene Name\tReference\tStrand\tStart\tEnd\tCoverage\tFPKM\tTPM\n"
        "E1\tCD19\t16\t+\t5\t90\t1.5\t2.5\t7.5\nE2\tCD3E\t11\t-\t7\t80\t1.5\t2.5\t0.5\n"
    )
    assert read_expression(tmp_path / "P1.tab").to_dict() == {"P1": {"E1": 7.5, "E2": 0.5}}


@pytest.mark.parametrize("name", ["gdc_star_gene_counts.tsv", "gtex.gct"])
def test_symbols_beside_the_ids_are_kept(name):
    table = read_expression(CASES / name)
    assert table.index.str.startswith("ENSG").all()
    assert list(table.index.map(table.attrs["gene_aliases"])) == list(MIX.index)
    assert_allclose(table.iloc[:, 0] / table.iat[0, 0], MIX["S1"] / MIX.iat[0, 0])


def test_another_column_can_name_the_genes():
    assert_frame_equal(read_expression(CASES / "gtex.gct", gene_column="description"), MIX)


@pytest.mark.parametrize("spelling", ["gene_length", "Length", "Effective length"])
def test_lengths_are_kept_apart_from_the_samples(spelling, tmp_path):
    path = changed(tmp_path, "with_gene_length.tsv", lambda t: t.replace("gene_length", spelling))
    with pytest.warns(RemarkWarning, match=f"'{spelling}', 'Entrez' describes the genes"):
        table = read_expression(path)
    assert_frame_equal(table, MIX)
    counted = read_expression(CASES / "featurecounts.txt")
    assert_array_equal(counted, MIX)
    assert table.attrs["gene_lengths"] == counted.attrs["gene_lengths"]
    assert table.attrs["gene_lengths"]["GEN1A"] == 3765


@pytest.mark.parametrize("names", [["Start", "Mid", "End"], ["start", "Stop", "Width"]])
@pytest.mark.parametrize("placed", [False, True])
def test_start_and_end_are_samples_unless_a_chromosome_is_there(names, placed, tmp_path):
    table = MIX.set_axis(names, axis=1).assign(kept=1.0)
    (table.assign(chr="X") if placed else table).to_csv(tmp_path / "a.csv")
    with pytest.warns(RemarkWarning, match="describes the genes") if placed else nullcontext():
        columns = list(read_expression(tmp_path / "a.csv"))
    assert (names[0] not in columns) == placed
    assert "kept" in columns


def test_a_gene_without_a_symbol_takes_its_entrez_id(tmp_path):
    table = read_expression(CASES / "cbio_mrna_blank_symbol.txt")
    assert_frame_equal(table, MIX.rename({"GEN0A": "7"}))
    with pytest.raises(InputError, match="line 2: the gene has no name"):
        read_expression(changed(tmp_path, "mix.tsv", lambda text: text.replace("GEN0A", "")))


@pytest.mark.parametrize("n_samples", [3, 1])
def test_a_first_gene_is_not_taken_for_the_header(n_samples, tmp_path):
    def cut(text):
        return "\n".join("\t".join(s.split("\t")[: n_samples + 1]) for s in text.splitlines())

    path = changed(tmp_path, "htseq_three.tsv", cut)
    with pytest.raises(InputError, match=r"first row holds values \('GEN0A'") as caught:
        read_expression(path)
    assert caught.value.parameter == "header"
    with pytest.warns(DataLossWarning, match="'__no_feature'.* not a gene"):
        assert_array_equal(read_expression(path, header=None), MIX.iloc[:, :n_samples])


@pytest.mark.parametrize("extra", ["", "#PATIENT\tPATIENT\tPATIENT\tPATIENT\tPATIENT\n"])
def test_cbioportals_patients(extra, tmp_path):
    path = changed(
        tmp_path, "cbio_clinical_patient.txt", lambda t: t.replace("#1\t", extra + "#1\t")
    )
    cohort = read_cohort(path, id_column="PATIENT_ID")
    assert list(cohort) == ["SEX", "AGE", "ALBUMIN", "OS_STATUS"]
    assert (len(cohort), cohort["AGE"].iloc[0]) == (40, 58)


@pytest.mark.parametrize("quote", ['"', ""])
def test_an_empty_series_matrix_points_to_the_supplementary_files(quote, tmp_path):
    (tmp_path / "a.txt").write_text(
        '!Series_title\t"A study"\n\n!Sample_title\t"a"\t"b"\n!series_matrix_table_begin\n'
        '"ID_REF"\t"GSM1"\t"GSM2"\n!series_matrix_table_end\n'.replace('"', quote)
    )
    with pytest.raises(InputError, match="supplementary files"):
        read_expression(tmp_path / "a.txt")


@pytest.mark.parametrize(("n_about", "n_samples"), [(35, 400), (250, 3)])
def test_a_gct_with_many_rows_of_metadata(n_about, n_samples, tmp_path):
    rows = [["id", *(f"S{i}" for i in range(n_samples))]]
    rows += [[f"about{i}", *["some words"] * n_samples] for i in range(n_about)]
    rows += [[gene, *["1.5"] * n_samples] for gene in "AB"]
    text = f"#1.3\n2\t{n_samples}\t0\t{n_about}\n" + "\n".join(map("\t".join, rows))
    (tmp_path / "a.gct").write_text(text)
    assert read_expression(tmp_path / "a.gct").sum(axis=1).to_dict() == dict.fromkeys(
        "AB", 1.5 * n_samples
    )


@pytest.mark.parametrize("name", ["bp_length", "union exon length", "GeneID", "NCBI_gene_id"])
def test_numbers_that_describe_the_genes_are_no_samples(name, tmp_path):
    MIX.rename_axis("Symbol").assign(**{name: range(500, 560)}).to_csv(tmp_path / "a.csv")
    with pytest.warns(RemarkWarning, match="describes the genes"):
        assert_frame_equal(read_expression(tmp_path / "a.csv"), MIX)
