import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

from skcellmix import SignatureBuilder, deconvolve
from skcellmix.datasets import make_counts, make_pseudobulk
from tests.data import fraction_error, mixing_experiment


@pytest.mark.parametrize(("name", "limit"), [("hoek", 0.04), ("cellbench", 0.055)])
def test_error_on_real_mixtures(name, limit):
    cells, labels, bulk, truth = mixing_experiment(name)
    signature = SignatureBuilder().fit(cells, labels).signature_
    assert fraction_error(deconvolve(signature, bulk), truth) <= limit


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
    with pytest.raises(ValueError, match="missing for row 3"):
        SignatureBuilder().fit(cells.counts, np.where(np.arange(600) == 3, None, cells.labels))
    with pytest.raises(ValueError, match="log-normalised"):
        SignatureBuilder().fit(cells.counts.log1p(), cells.labels)
    with pytest.raises(ValueError, match="at least two cell types"):
        SignatureBuilder().fit(cells.counts, ["T"] * 600)
    with pytest.raises(ValueError, match="positive value for cell type 'type 1'"):
        SignatureBuilder(rna_content={"type 0": 1}).fit(cells.counts, cells.labels)
