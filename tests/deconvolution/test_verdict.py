import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcellmix import CellFractionTransformer, SignatureBuilder, deconvolve
from skcellmix.datasets import make_mixtures
from skcellmix.deconvolution._anchors import find_anchors
from skcellmix.exceptions import InputError, RemarkWarning


@pytest.fixture(scope="module")
def lacking(cells):
    """A signature without type 3, samples of the other types, and the profile of type 3."""
    kept = cells.labels != "type 3"
    builder = SignatureBuilder().fit(cells.counts[kept], cells.labels[kept], genes=cells.genes)
    own, other = (cells.counts[rows].sum(axis=0) for rows in (kept, ~kept))
    shares = np.array([0, 0.3, 0.6, 0.92])
    mixed = np.outer(own / own.sum(), 1 - shares) + np.outer(other / other.sum(), shares)
    return builder, pd.DataFrame(1e6 * mixed, cells.genes, shares)


def test_unknown_is_the_share_of_a_missing_type(lacking):
    builder, mixtures = lacking
    model = CellFractionTransformer(builder.signature_, unknown=True).set_output(transform="pandas")
    table = model.fit_transform(mixtures.T.head(3))
    assert_allclose(table["Unknown"], table.index, atol=0.15)
    assert_allclose(table.sum(axis=1), 1)
    with pytest.warns(RemarkWarning, match="0.92 is unexplained"):
        model.transform(mixtures.T)


def test_unknown_says_what_it_cannot_do(bulk, built, pooled):
    with pytest.warns(RemarkWarning, match="too few anchor genes"):
        deconvolve(bulk.signature, bulk.mixtures, unknown=True)
    with pytest.raises(InputError, match="Absolute scores"):
        deconvolve(bulk.signature, bulk.mixtures, unknown=True, absolute="sig.score")
    with pytest.raises(InputError, match="column 'Unknown' of its own"):
        deconvolve(built.rename(columns={"type 0": "Unknown"}), pooled.mixtures, unknown=True)


def test_anchors_are_found_in_built_signatures_only(lacking, bulk):
    builder, _ = lacking
    signature = builder.signature_
    assert signature.index[find_anchors(signature.to_numpy())].tolist() == builder.anchors_ != []
    assert not find_anchors(bulk.signature.to_numpy()).any()
    assert not find_anchors(1 + 100 * np.eye(3).repeat(40, axis=0)).any()


@pytest.mark.parametrize("method", ["lognormal", "cibersort"])
def test_a_type_whose_markers_disagree_is_named(built, pooled, cells, method):
    # Where the type is most of a sample, spoiling its markers leaves all of it unexplained.
    sample = (pooled.fractions["type 1"] - 0.3).abs().idxmin()
    mixtures = pooled.mixtures.astype(float)
    mixtures.loc[list(cells.markers["type 1"])[::2], sample] /= 10
    with pytest.warns(RemarkWarning, match=f"markers of 'type 1' disagree in sample '{sample}',"):
        table = deconvolve(built, mixtures, method=method, flags=True)
    assert table.attrs["diagnosis"]["flags"] == {sample: "markers disagree: type 1"}
    assert (table["Flag"].drop(sample) == "ok").all()
    assert (table["Method"] == method).all()


def test_intervals_of_the_log_fit_cover_the_truth_and_ignore_the_batch():
    data = make_mixtures(30, 200, 4, noise=0.3, random_state=0)
    options = {"method": "lognormal", "confidence": 0.95, "n_resamples": 60, "random_state": 0}
    table = deconvolve(data.signature, data.mixtures, **options)
    low, high = (table.filter(like=side).to_numpy() for side in ("_low", "_high"))
    assert np.mean((low <= data.fractions) & (data.fractions <= high)) > 0.85
    assert np.mean(high - low) < 6 * (table[data.signature.columns] - data.fractions).stack().std()
    alone = deconvolve(data.signature, data.mixtures.iloc[:, [5]], **options)
    assert_allclose(alone, table.iloc[[5]], atol=1e-6)
