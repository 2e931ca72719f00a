import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcellmix import CellFractionTransformer, SignatureBuilder, deconvolve
from skcellmix.datasets import make_mixtures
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


def test_unknown_is_nan_with_the_reason_where_it_cannot_be_measured(bulk, built, pooled):
    nuclei = pooled.mixtures.astype(float)
    anchors = built.index[built.index.str.startswith("anchor:")].str.removeprefix("anchor:")
    nuclei.loc[anchors] *= np.random.default_rng(0).lognormal(1, 1.3, (len(anchors), 1))
    for signature, mixtures, reason in [
        (bulk.signature, bulk.mixtures, "too few anchor genes"),
        (built, nuclei, "too far from the reference"),
        (built.iloc[:, :2], built.iloc[:, :2] @ np.array([[1, 2], [2, 1]]), "with two cell types"),
    ]:
        with pytest.warns(RemarkWarning) as caught:
            table = deconvolve(signature, mixtures, unknown=True)
        assert re.search(f"unknown share is NaN.*{reason}", str(caught[0].message))
        # Only the second has genes other than markers, without which there is no content either.
        assert table["Content"].notna().all() == (mixtures is nuclei)
        assert ("'Content'" if mixtures is nuclei else "content is NaN") in str(caught[-1].message)
        assert table["Unknown"].isna().all()
        assert reason in table.attrs["diagnosis"]["no_unknown"]
        assert_allclose(table[signature.columns].sum(axis=1), 1)


def test_content_follows_the_signatures_cells_on_any_platform(lacking, recwarn):
    builder, mixtures = lacking
    rng, shares = np.random.default_rng(0), np.array([0.8, 0.6, 0.4, 0.3, 0.2])
    own = mixtures[0] * rng.lognormal(0, 1, len(mixtures))
    other = own * ~own.index.isin(builder.signature_.index)
    samples = pd.DataFrame(np.outer(own, shares) + np.outer(other, 1 - shares), own.index)
    table = deconvolve(builder.signature_, samples * [1, 10, 100, 3, 1], unknown=True)
    # A hundredth of each gene's mean is added before the logarithm.
    assert_allclose(table["Content"], (shares + 0.0046) / 0.4046, rtol=1e-3)
    assert "Content" not in deconvolve(builder.signature_, samples)


def test_unknown_refuses_what_it_cannot_mean(bulk, built, pooled):
    with pytest.raises(InputError, match="Absolute scores"):
        deconvolve(bulk.signature, bulk.mixtures, unknown=True, absolute="sig.score")
    with pytest.raises(InputError, match="column 'Unknown' of its own"):
        deconvolve(built.rename(columns={"type 0": "Unknown"}), pooled.mixtures, unknown=True)


@pytest.mark.parametrize(
    ("spread", "flag"), [(0.7, "ok"), (1.6, "distant platform"), (3.0, "unexplained")]
)
def test_a_distant_platform_is_told_from_another_tissue(spread, flag, recwarn):
    data = make_mixtures(6, 600, 4, random_state=0)
    samples = data.mixtures * np.random.default_rng(0).lognormal(0, spread, (600, 1))
    table = deconvolve(data.signature, samples, method="lognormal", flags=True)
    assert set(table["Flag"]) == {flag}
    assert [flag in str(caught.message) for caught in recwarn] == [True] * (flag != "ok")


def test_too_few_markers_to_judge_are_not_called_ok(bulk):
    assert set(deconvolve(bulk.signature[:16], bulk.mixtures, flags=True)["Flag"]) == {"unchecked"}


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
