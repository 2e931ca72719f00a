import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

from skcellmix import SignatureBuilder, deconvolve
from skcellmix.datasets import make_counts, make_pseudobulk
from skcellmix.exceptions import DataLossWarning, InputError, RemarkWarning
from tests.data import CASES, fraction_error
from tests.deconvolution import panel


def test_finds_the_planted_markers(cells):
    builder = SignatureBuilder().fit(cells.counts, cells.labels, genes=cells.genes)
    for name, planted in cells.markers.items():
        assert len(set(builder.markers_[name][:30]) & set(planted)) >= 27


def test_fractions_are_of_cells_unless_rna_is_asked_for(cells):
    heavy = np.where(cells.labels == "type 0", 4, 1)
    counts = sparse.diags_array(heavy.astype(float)) @ cells.counts
    bulk = make_pseudobulk(counts, cells.labels, 10, random_state=0)

    def error(**options):
        signature = SignatureBuilder(**options).fit(counts, cells.labels).signature_
        return fraction_error(deconvolve(signature, bulk.mixtures), bulk.fractions)

    totals = pd.Series(counts.sum(axis=1)).groupby(cells.labels).mean()
    assert error() < 0.02
    assert error(rna_content=totals.to_dict()) == pytest.approx(error(), abs=1e-6)
    assert error(rna_content=None) > 4 * error()


def test_dense_sparse_and_named_input_agree(cells):
    expected = SignatureBuilder().fit(cells.counts, cells.labels, genes=cells.genes)
    frame = pd.DataFrame(cells.counts.toarray(), [f"c{i}" for i in range(600)], cells.genes)
    reordered = pd.Series(cells.labels, frame.index)[::-1]
    assert_frame_equal(SignatureBuilder().fit(frame, reordered).signature_, expected.signature_)


def test_depth_of_sorted_bulk_is_not_taken_for_rna_content(bulk):
    rows = pd.concat([bulk.signature.T] * 3)
    rows *= (np.tile([1, 10, 1, 1], 3) * np.repeat([1, 2, 3], 4))[:, None]
    with pytest.warns(UserWarning, match="shares of RNA"):
        builder = SignatureBuilder().fit(rows, rows.index)
    assert (builder.rna_content_ == 1).all()
    assert builder.shares_ == "RNA"
    shares = bulk.fractions * bulk.signature.sum()
    truth = shares.div(shares.sum(axis=1), axis=0)
    assert (
        fraction_error(deconvolve(builder.signature_, bulk.signature @ bulk.fractions.T), truth)
        < 1e-4
    )


def test_validate_shows_types_that_cannot_be_told_apart(cells):
    labels = cells.labels.copy()
    labels[np.flatnonzero(labels == "type 0")[::2]] = "twin"
    builder = SignatureBuilder()
    table = builder.validate(cells.counts, labels, n_samples=60, random_state=0)
    assert table.loc["twin", "confused_with"] == "type 0"
    assert table.loc["twin", "confusion"] > 0.2 > table.loc["type 1", "confusion"]
    assert table.loc["twin", "rmse"] > 2 * table.loc["type 1", "rmse"]
    assert not hasattr(builder, "signature_")


def test_sparse_counts_are_never_made_dense():
    data = make_counts(20_000, 5000, depth=150, random_state=0)
    tracemalloc.start()
    SignatureBuilder().fit(data.counts, data.labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.counts.data.nbytes + data.counts.indices.nbytes


def test_bad_input_is_named(cells):
    with pytest.raises(ValueError, match="log-normalised"):
        SignatureBuilder().fit(cells.counts.log1p(), cells.labels)
    with pytest.raises(ValueError, match="at least two cell types"):
        SignatureBuilder().fit(cells.counts, ["T"] * 600)
    with pytest.raises(ValueError, match="positive value for cell type 'type 1'"):
        SignatureBuilder(rna_content={"type 0": 1}).fit(cells.counts, cells.labels)


def test_a_lineages_markers_survive_its_subtypes_and_protocol_genes_are_left_out(cells):
    labels = cells.labels.copy()
    labels[np.flatnonzero(labels == "type 0")[::2]] = "twin"
    planted = list(cells.markers["type 0"])
    renamed = dict(zip(planted, ["RPL13A", "mt-Co1", "Hbb-bs", "MALAT1", "RPS6KA1"], strict=False))
    genes = [renamed.get(gene, gene) for gene in cells.genes]
    builder = SignatureBuilder(40).fit(cells.counts, labels, genes=genes)
    assert len(set(builder.markers_["type 0"]) & set(builder.markers_["twin"]) & set(planted)) > 15
    assert builder.signature_.index.intersection(renamed.values()).tolist() == ["RPS6KA1"]
    assert {len(genes) for genes in builder.markers_.values()} == {40}


@pytest.mark.parametrize(("total", "n_genes"), [(1e4, 800), (1e4, 700), (1500, 800)])
def test_scaled_cells_give_shares_of_rna_whatever_their_total(cells, total, n_genes):
    def build(total):
        scaled = sparse.diags_array(total / cells.counts.sum(axis=1)) @ cells.counts
        with pytest.warns(RemarkWarning, match="scaled to one total.* shares of RNA"):
            return SignatureBuilder().fit(scaled[:, :n_genes], cells.labels)

    builder = build(total)
    assert (builder.rna_content_ == 1).all()
    assert_frame_equal(builder.signature_, build(1e6).signature_)


@pytest.mark.parametrize("gap", [None, np.nan, " "])
def test_cells_without_a_label_are_left_out(cells, gap):
    labels = np.array([gap] * 3 + list(cells.labels[3:]), dtype=object)
    with pytest.warns(DataLossWarning, match="Cell 0, 1, 2 has no label"):
        builder = SignatureBuilder().fit(cells.counts, labels)
    expected = SignatureBuilder().fit(cells.counts[3:], cells.labels[3:])
    assert_frame_equal(builder.signature_, expected.signature_)
    assert builder.n_cells_.sum() == 597


def test_cibersorts_class_table():
    profiles = pd.read_csv(CASES / "reference_sample.txt", sep="\t", index_col=0).T
    classes = pd.read_csv(CASES / "pheno.txt", sep="\t", index_col=0, header=None)
    labels = profiles.index.str.split("_").str[0].to_numpy()

    def build(X, y):
        return SignatureBuilder(rna_content=None).fit(X, y).signature_

    assert_frame_equal(build(profiles, classes), build(profiles, labels))
    named = classes.set_axis(profiles.index, axis=1).iloc[:, ::-1]
    assert_frame_equal(build(profiles, named), build(profiles, labels))
    with pytest.warns(DataLossWarning, match="'B_rep1' is in no class"):
        assert_frame_equal(build(profiles, named.assign(B_rep1=0)), build(profiles[1:], labels[1:]))
    for bad, message in [
        (named.assign(B_rep1=1), "'B_rep1' is in more than one class"),
        (named.assign(B_rep1=2, B_rep2=2), "Class 'B' has no profile"),
        (classes.iloc[:, 1:], "each of the 6 profiles"),
    ]:
        with pytest.raises(InputError, match=message):
            build(profiles, bad)
    with pytest.warns(RemarkWarning) as caught:
        build(profiles, profiles.index)
    assert "a cell type of its own" in str(caught[0].message)


def test_profiles_hold_every_gene_on_the_signatures_scale(cells, pooled):
    builder = SignatureBuilder().fit(cells.counts, cells.labels, genes=cells.genes)
    profiles, markers = builder.profiles_, builder.markers_["type 1"]
    assert profiles.index.tolist() == list(cells.genes)
    assert_frame_equal(profiles.loc[markers], builder.signature_.loc[markers], check_names=False)
    expected = profiles @ pooled.fractions.T
    ratios = pooled.mixtures.sum() / expected.sum()
    assert ratios.std() < 0.03 * ratios.mean()
    assert expected.corrwith(pooled.mixtures).min() > 0.99


@pytest.mark.parametrize("n_cells", [1, 3])
def test_a_type_of_very_few_cells_is_named(cells, n_cells):
    kept = (cells.labels != "type 2") | (np.cumsum(cells.labels == "type 2") <= n_cells)
    with pytest.warns(RemarkWarning, match="'type 2' has under 10 rows"):
        SignatureBuilder().fit(cells.counts[kept], cells.labels[kept])


@pytest.mark.parametrize("spelling", ["{} ", "\xa0{}"])
def test_spaces_around_a_label_make_no_new_type(cells, built, spelling):
    labels = [*map(spelling.format, cells.labels[:2]), *cells.labels[2:]]
    builder = SignatureBuilder().fit(cells.counts, pd.Categorical(labels), genes=cells.genes)
    assert_frame_equal(builder.signature_, built)


@pytest.mark.parametrize("part", ["two types", "one type", "the last cells"])
def test_a_reference_joined_with_zeros_is_asked_about(cells, part):
    rows = {
        "two types": np.isin(cells.labels, ["type 0", "type 3"]),
        "one type": cells.labels == "type 1",
        "the last cells": np.arange(600) > 350,
    }[part]
    lacking = np.arange(800) % 6 == 0
    counts = pd.DataFrame(cells.counts.toarray() * ~np.outer(rows, lacking), columns=cells.genes)
    with pytest.raises(InputError, match="0 throughout one part") as error:
        SignatureBuilder().fit(counts, cells.labels)
    assert error.value.parameter == "joined"
    with pytest.warns(DataLossWarning, match="left out"):
        builder = SignatureBuilder(joined=True).fit(counts, cells.labels)
    inner = SignatureBuilder().fit(counts.loc[:, ~lacking], cells.labels)
    assert builder.profiles_.index.difference(inner.profiles_.index).empty
    assert len(builder.profiles_) > 0.95 * len(inner.profiles_)
    assert len(SignatureBuilder(joined=False).fit(counts, cells.labels).profiles_) == 800


def test_a_join_is_seen_wherever_it_falls_and_a_mix_of_species_is_none():
    cells, labels = panel.reference("pbmc3k")
    counts = cells.X.tocoo(copy=True)
    counts.data[(counts.row < 1300) & (counts.col % 6 == 0)] = 0
    with pytest.raises(InputError, match="0 throughout one part"):
        SignatureBuilder().fit(counts.tocsr(), labels.to_numpy())
    cells, labels = panel.reference("cbmc")
    assert len(SignatureBuilder().fit(cells, labels).profiles_) == cells.shape[1]
