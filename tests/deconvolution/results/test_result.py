import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcellmix import CellFractionTransformer, SignatureBuilder, deconvolve, plotting
from skcellmix.datasets import make_mixtures
from skcellmix.deconvolution import estimate_fractions

INTERVALS = {"confidence": 0.95, "n_resamples": 30, "random_state": 0}


def held_and_width(table, truth):
    low, high = (table[truth.columns + side].to_numpy() for side in ("_low", "_high"))
    return np.mean((low <= truth) & (truth <= high)), np.mean(high - low)


@pytest.fixture(scope="module")
def shifted():
    """Samples from another platform, and a signature with wrong RNA contents."""
    data = make_mixtures(20, 200, 4, noise=0.1, random_state=0)
    data.mixtures *= np.random.default_rng(0).lognormal(0, 0.6, (200, 1))
    data.signature *= [1, 1.5, 0.7, 1]
    return data


def test_intervals_hold_a_whole_types_shift_and_narrow_with_measured_samples(shifted):
    def score(measured=None):
        options = {"method": "lognormal", "measured": measured, **INTERVALS}
        table = deconvolve(shifted.signature, shifted.mixtures, **options)
        return held_and_width(table[6:], shifted.fractions[6:])

    truth = shifted.fractions
    held, widths = np.transpose([score(m) for m in (None, truth[:1], truth[:3], truth[:6])])
    assert held.min() >= 0.9
    assert (np.diff(widths) < 0).all()
    assert widths[-1] < widths[0] / 2
    assert score(truth.iloc[:6, :2])[1] > 1.5 * widths[-1]
    # Measurements that the estimates do not follow leave the intervals wide.
    assert score(truth[:6][::-1].set_axis(truth.index[:6]))[1] > widths[0]


@pytest.mark.parametrize("method", ["lognormal", "cibersort"])
def test_intervals_follow_the_noise_and_ignore_the_batch(method):
    options, widths = {"method": method, "adapt": False, **INTERVALS}, []
    for noise in (0.02, 0.4):
        data = make_mixtures(8, 200, 4, noise=noise, random_state=0)
        table = deconvolve(data.signature, data.mixtures, **options)
        held, width = held_and_width(table, data.fractions)
        assert held >= 0.9
        widths.append(width)
    assert widths[0] < widths[1] / 3
    alone = deconvolve(data.signature, data.mixtures.iloc[:, [5]], **options)
    assert_allclose(alone, table.iloc[[5]], atol=1e-6)


def test_intervals_span_what_twin_types_leave_open(bulk):
    twins = bulk.signature.assign(twin=bulk.signature["type 0"] * np.linspace(0.97, 1.03, 200))
    sample = bulk.mixtures[bulk.fractions["type 0"].idxmax()]
    options = {"method": "lognormal", **INTERVALS}
    plain, table = (deconvolve(s, sample, **options).iloc[0] for s in (bulk.signature, twins))
    widths = [row["type 0_high"] - row["type 0_low"] for row in (plain, table)]
    assert widths[1] > 1.5 * widths[0]


def test_refits_share_their_gene_weights_between_samples(shifted):
    twice = shifted.mixtures.iloc[:, [0, 1, 0]]
    result = estimate_fractions(shifted.signature, twice, method="lognormal", random_state=0)
    refits = np.array(list(result._resample(20)))
    assert refits.shape == (3, 20, 4)
    assert_allclose(refits[0], refits[2])
    assert refits[0].std(axis=0).min() > 0
    assert_allclose(next(result._resample(20, np.array([[0.5], [0], [0.5]]))), refits[0], atol=1e-6)


def test_every_output_says_what_the_shares_are_of(cells, built, pooled, bulk):
    of_rna = SignatureBuilder(rna_content=None).fit(cells.counts, cells.labels, genes=cells.genes)
    for signature, mixtures, measured, shares, label in [
        (built, pooled.mixtures, None, "cells", "Fraction of cells"),
        (of_rna.signature_, pooled.mixtures, None, "RNA", "Fraction of RNA"),
        (built, pooled.mixtures, pooled.fractions[:2], "as measured", "Fraction, calibrated"),
        (bulk.signature, bulk.mixtures, None, "unstated", "Fraction"),
    ]:
        model = CellFractionTransformer(signature, measured=measured)
        table = model.fit_report(mixtures.T, flags=True)
        assert {model.shares_, table.attrs["diagnosis"]["shares"], *table["Shares"]} == {shares}
        ax = plotting.plot_fractions(table)
        assert ax.get_ylabel() == label
        pytest.importorskip("matplotlib.pyplot").close(ax.figure)
