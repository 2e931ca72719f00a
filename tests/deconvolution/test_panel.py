"""Accuracy on real cells and real bulk samples from other platforms."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from skcellmix import deconvolve
from skcellmix.exceptions import InputError
from tests.data import fraction_error, public
from tests.deconvolution import panel

# A few real samples are flagged. The tests count them instead.
pytestmark = pytest.mark.filterwarnings("ignore::skcellmix.exceptions.SkcellmixWarning")


@cache
def result(cells, name):
    return deconvolve(panel.signature(cells), panel.bulk(name), flags=True)


def test_the_panels_error_and_correlation():
    scores = pd.DataFrame([panel.score(result(c, b), panel.truth(b)) for c, b in panel.PAIRS])
    assert scores["rmse"].mean() <= 0.072
    assert scores["rmse"].max() <= 0.12
    assert scores["r"].mean() >= 0.82
    assert scores["slope"].mean() >= 0.75
    assert fraction_error(result("cellbench", "cellbench"), panel.truth("cellbench")) <= 0.06


def test_few_of_the_panels_samples_are_flagged():
    flags = pd.concat(result(*pair)["Flag"] for pair in panel.PAIRS)
    assert (flags != "ok").mean() < 0.05
    assert "unexplained" not in set(flags)


@cache
def tissue(name):
    return panel.tissue(name, unknown=True, flags=True, confidence=0.95, n_resamples=20)


def test_the_tissues_error_and_intervals():
    scores = pd.DataFrame(
        {**panel.measures(*tissue(name)), **panel.coverage(*tissue(name))} for name in panel.TISSUES
    ).mean()
    assert scores["rmse"] <= 0.084
    assert scores["slope"] >= 0.85
    assert scores["held"] >= 0.9
    assert scores["width"] <= 0.33


@pytest.mark.parametrize("name", panel.TISSUES)
def test_a_tissue_that_lacks_no_type_is_usable_and_has_little_unknown(name):
    table, _ = tissue(name)
    assert not table.attrs["diagnosis"]["unexplained"]
    assert not (table["Unknown"] > 0.2).any()
    if name in ("retina", "ovarian"):
        assert (table["Flag"] == "distant platform").mean() > 0.5


@pytest.mark.parametrize("cells", ["hao", "pbmc3k"])
def test_sorted_neutrophils_are_flagged_by_a_signature_that_has_none(cells):
    labels = panel.side_file("whole_blood_cytof", "labels.tsv")
    profiles = panel.bulk("tissues/whole_blood_cytof", "profiles")
    for lengths in (panel.side_file("retina", "lengths.tsv.gz"), False):
        table = deconvolve(panel.signature(cells), profiles, gene_lengths=lengths, flags=True)
        assert (table["Flag"] == "unexplained").equals(labels == "Neutrophils")


def test_three_measured_samples_calibrate_the_others():
    errors = []
    for cells, name in panel.PAIRS:
        measured = panel.by_lineage(panel.truth(name))[:3]
        table = deconvolve(
            panel.signature(cells), panel.bulk(name), lineages=panel.lineages(), measured=measured
        )
        errors.append(panel.score(table[3:], panel.truth(name))["rmse"])
    assert np.mean(errors) <= 0.04


def test_foreign_rna_bends_the_lineages_little():
    shifts = [
        panel.by_lineage(deconvolve(panel.signature(cells), panel.with_foreign(0.6)))
        - panel.by_lineage(result(cells, "hoek"))
        for cells in panel.REFERENCES
    ]
    assert np.abs(shifts).mean() <= 0.04


@pytest.mark.parametrize("cells", panel.REFERENCES)
def test_unknown_follows_the_foreign_share(cells):
    for share in (0, 0.1, 0.3, 0.5, 0.7):
        table = deconvolve(panel.signature(cells), panel.with_foreign(share), unknown=True)
        assert abs(table["Unknown"].mean() - share) <= 0.15


@pytest.mark.parametrize("cells", [*panel.REFERENCES, "abis"])
def test_shuffled_and_mostly_foreign_samples_are_flagged(cells):
    signature = public("data/abis/signature.tsv") if cells == "abis" else panel.signature(cells)
    for samples in (panel.shuffled(panel.bulk("hoek")), panel.with_foreign(0.9)):
        assert set(deconvolve(signature, samples, flags=True)["Flag"]) <= {"unexplained", "no fit"}


def test_a_melanoma_that_a_blood_signature_does_not_fit_is_flagged():
    table = deconvolve(public("data/abis/signature.tsv"), panel.bulk("racle"), flags=True)
    assert table["Flag"][table["Correlation"].idxmin()] == "unexplained"
    assert table["Flag"][table["Correlation"].idxmax()] == "ok"


def test_real_read_counts_get_a_question():
    signature, counts = panel.signature("hao"), panel.bulk("finotello", "bulk_counts")
    with pytest.raises(InputError, match="look like counts"):
        deconvolve(signature, counts)


@pytest.mark.parametrize(("name", "left_out"), [("rat_tissues", "Brain"), ("cell_lines", "HCC827")])
def test_a_missing_types_share_is_right_or_nan(name, left_out):
    table, truth = panel.tissue(name, left_out, unknown=True)
    assert not (table["Unknown"] - truth[left_out]).abs().mean() > 0.15
