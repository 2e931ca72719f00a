"""What is known of real diseases. The benchmarks give the figures beside the plain test."""

from itertools import product

import pandas as pd
import pytest

from skcellmix import compare_fractions, deconvolve
from skcellmix.report import make_comparison_report
from tests.data import public

from .cohorts import KNOWN, NAMING, STATES, blood_cells, cohort, patients

pytestmark = pytest.mark.filterwarnings("ignore::skcellmix.exceptions.SkcellmixWarning")


def found(table):
    return table.index[table["q_value"] < 0.05]


def test_the_genes_of_tuberculosis_and_sepsis_are_found_and_those_of_a_type_are_not():
    n_naming = 0
    for name, baseline, fewest in [("tuberculosis", "latent", 8), ("sepsis", "control", 7)]:
        comparison = cohort(name).compare("diagnosis", baseline=baseline)
        genes, types = comparison.genes, comparison.differences
        assert found(genes[genes["effect"] > 0]).isin(KNOWN[name]).sum() >= fewest
        assert "Neutrophils" in found(types[types["effect"] > 0])
        assert {"B", "T"} <= set(found(types[types["effect"] < 0]))
        assert len(comparison.design.rows) > 0.9 * len(cohort(name).sheet)
        assert not comparison.unexplained.is_much
        n_naming += found(genes).isin(NAMING).sum()
    assert n_naming <= 7


def test_a_table_that_skcellmix_did_not_build_finds_the_neutrophils_of_sepsis():
    sepsis, signature = cohort("sepsis"), public("data/abis/signature.tsv")
    table = compare_fractions(signature, sepsis.bulk, sepsis.sheet["diagnosis"], min_coverage=0)
    assert "Neutrophils.LD" in found(table[table["effect"] > 0])


def test_more_neutrophils_are_composition_or_else_unexplained():
    blood = cohort("whole_blood_cytof")
    assert len(found(blood.compare("neutrophils").genes)) <= 20
    without = blood._replace(builder=blood_cells("hao")).compare("neutrophils")
    assert without.unexplained.is_much
    assert {"ALPL", "MME"} <= set(without.unexplained.genes[:12])
    assert without.differences.loc["Monocytes", "whole_q_value"] > 0.05


def test_tumours_are_compared_in_the_whole_sample():
    tumours = cohort("colorectal")
    subtypes = tumours.sheet["subtype"].where(tumours.sheet["subtype"].isin(["CMS2", "CMS4"]))
    comparison = tumours.compare(subtypes)
    endothelium = comparison.differences.loc["Endo"]
    assert endothelium["effect"] < 0 < endothelium["whole_effect_low"]
    assert endothelium["whole_q_value"] < 0.05
    assert (comparison.genes.loc[["ASCL2", "DPEP1"], "cell_type"] == "cannot tell").all()
    page = make_comparison_report(comparison)
    assert page.index("Endo is higher") < page.index("Endo&#39;s share is lower")
    assert page.index("RNA is unexplained") < page.index("EPCAM") < page.index("<h2>")


def test_the_content_of_tumours_falls_with_their_purity():
    tumours = cohort("colorectal")
    with pytest.warns(UserWarning, match="unknown share is NaN.*'Content'"):
        table = deconvolve(
            tumours.builder.signature_, tumours.bulk, unknown=True, **tumours.options
        )
    assert table["Content"].corr(tumours.sheet["purity"]) <= -0.55


def test_the_genes_of_sex_differ_in_all_types():
    genes = cohort("tuberculosis").compare("sex", n_resamples=20).genes
    assert genes.loc[["XIST", "RPS4Y1"], "cell_type"].tolist() == ["all types"] * 2


def test_interferon_genes_rise_after_vaccination():
    vaccinated = cohort("yellow_fever")
    genes = vaccinated.compare("day", pairs=vaccinated.sheet["subject"], n_resamples=20).genes
    risen = found(genes[(genes["group"] == 7) & (genes["effect"] > 0)])
    assert {"IFI27", "IFI44L", "RSAD2", "ISG15", "MX1"} <= set(risen)


def test_a_change_of_state_survives_a_tripled_share():
    n_genes = pd.Series(0, ["state", "state and share", "share"])
    for name, seed in product(n_genes.index, range(3)):
        study = patients(*STATES[name], seed=seed)
        n_genes[name] += len(found(study.compare("group", n_resamples=20).genes))
    assert n_genes["state and share"] >= n_genes["state"] / 2 > 75
    assert n_genes["share"] <= 3
