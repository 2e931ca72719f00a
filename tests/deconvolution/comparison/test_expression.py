import numpy as np
import pandas as pd
import pytest

from skcellmix import compare_expression, compare_groups, deconvolve
from skcellmix.exceptions import DataLossWarning, InputError, RemarkWarning

from . import studies
from .studies import plain_genes, plant, score_genes, simulate

SHIFT = [1, 1.6, 1, 0.8]


@pytest.fixture(scope="module")
def changes(means):
    return plant(means, per_type=10)


@pytest.fixture(scope="module")
def study(means, changes):
    return simulate(means, changes[0], n=30, shift=SHIFT, concentration=20)


@pytest.fixture(scope="module")
def table(builder, study):
    return compare_expression(builder.profiles_, *study)


def assert_sound(table, planted):
    scores = score_genes(table, planted)
    assert scores["false"] <= 0.1
    assert scores["found"] >= 0.9
    assert scores["right type"] >= 0.85


def test_planted_genes_are_found_and_traced(builder, study, table, changes):
    assert table.index.tolist() == study.mixtures.index.tolist()
    assert_sound(table, changes[1])
    plain = score_genes(plain_genes(builder.profiles_, study), changes[1])
    assert plain["false"] > 0.5
    assert plain["right type"] < 0.7


def test_the_types_of_another_study_serve_as_well():
    means, builder = studies.lineage_means("pbmc3k"), studies.lineage_builder("hao")
    changed, planted = plant(means)
    study = simulate(means, changed, n=30, shift=SHIFT, concentration=20)
    options = {"profiles": builder.profiles_, "gene_lengths": False}
    found = compare_groups(builder.signature_, study.mixtures, study.groups, **options)
    assert_sound(found.genes, planted)


def test_genes_that_fall_are_traced_too(builder, means):
    fallen = means.copy()
    fallen.loc[genes := builder.markers_["Myeloid"][:4], "Myeloid"] /= 4
    table = compare_expression(builder.profiles_, *simulate(means, fallen, n=30, concentration=20))
    assert (table.loc[genes, "cell_type"] == "Myeloid").all()
    assert (table.loc[genes, "effect_high"] < 0).all()


@pytest.mark.parametrize("error", [0, 0.3])
@pytest.mark.parametrize("design", [{"n": 30}, {"n": 100}, {"n": 30, "cells": [2000, 200]}])
def test_composition_and_depth_alone_give_no_findings(builder, means, design, error):
    mixtures, fractions, groups = simulate(means, shift=[2, 1, 1, 1], **design)
    fractions *= np.random.default_rng(0).lognormal(0, error, fractions.shape)
    table = compare_expression(builder.profiles_, mixtures, fractions, groups)
    assert (table["q_value"] < 0.05).sum() <= 2


def test_a_change_in_all_types_is_called_that(builder, means):
    even = means.index[(means.max(axis=1) < 2.2 * means.min(axis=1)) & (means.min(axis=1) > 1)][:20]
    raised = means.copy()
    raised.loc[even] *= 4
    table = compare_expression(builder.profiles_, *simulate(means, raised, n=30, concentration=20))
    assert table.loc[even, "effect"].mean() == pytest.approx(2, abs=0.1)
    assert (table.loc[even, "cell_type"] == "all types").mean() >= 0.85


def test_composition_takes_off_only_what_the_shares_could_give(builder, means):
    """A gene that rises with the B cells, but far more steeply, is not explained by them."""
    mixtures, fractions, groups = simulate(means, n=20, shift=[2, 1, 1, 1])
    mixtures, (steep, plain) = mixtures.astype(float), builder.markers_["B"][:2]
    mixtures.loc[steep] *= (fractions["B"] / 0.15) ** 2
    table = compare_expression(builder.profiles_, mixtures, fractions, groups)
    assert table.loc[[steep, plain], "total_q_value"].max() < 0.001
    assert table.loc[steep, "q_value"] < 0.05 < table.loc[plain, "q_value"]
    assert 0.5 < table.loc[steep, "total_effect"] - table.loc[steep, "effect"] < 1.1


def test_a_programme_that_follows_severity_is_no_missing_type(builder, means):
    mixtures, fractions, groups = simulate(means, n=20)
    rng, genes = np.random.default_rng(0), means.mean(axis=1).nlargest(400).index[::5]
    mixtures = mixtures.mul(rng.lognormal(0, 0.6, len(means)), axis=0)
    mixtures.loc[genes] *= np.exp(rng.normal(1.2 * (groups == "ill"), 0.4))
    table = compare_expression(builder.profiles_, mixtures, fractions, groups)
    assert (table.loc[genes, "q_value"] < 0.05).mean() > 0.9


@pytest.mark.parametrize("n_healthy", [40, 4])
def test_many_genes_that_rise_in_one_type_are_no_missing_type(means, n_healthy):
    rng, ill = np.random.default_rng(0), np.arange(80) >= n_healthy
    fractions = pd.DataFrame(rng.dirichlet(12 * studies.USUAL, 80), columns=means.columns)
    genes = means.index[means["Myeloid"] > means.mean(axis=1)][::6]
    mixtures = means @ fractions.T
    mixtures.loc[genes] += 9 * np.outer(means.loc[genes, "Myeloid"], fractions["Myeloid"] * ill)
    mixtures *= rng.lognormal(0, 0.1, mixtures.shape)
    table = compare_expression(means, mixtures, fractions, ill).loc[genes]
    assert table["effect"].median() == pytest.approx(table["total_effect"].median(), rel=0.15)


def test_covariates_and_pairs_are_adjusted_for(builder, means):
    mixtures, fractions, groups = simulate(means, n=12)
    rng, (aged, paired) = np.random.default_rng(0), means["T"].nlargest(2).index
    age = rng.normal(np.repeat([50, 65], 12), 8)
    mixtures = mixtures.astype(float)
    mixtures.loc[aged] *= np.exp((age - 50) / 10)
    mixtures.loc[paired] *= np.tile(rng.lognormal(0, 2, 12), 2) * np.repeat([1, 2], 12)

    def p_values(**options):
        return compare_expression(means, mixtures, fractions, groups, **options)["p_value"]

    assert p_values()[aged] < 0.01
    assert p_values(covariates=age)[aged] > 0.05
    assert p_values()[paired] > 0.1
    assert p_values(pairs=np.tile(range(12), 2))[paired] < 0.001


def test_three_groups_get_rows_of_their_own(builder, study, changes):
    groups = study.groups.mask(np.arange(60) < 15, "relative")
    table = compare_expression(builder.profiles_, study.mixtures, study.fractions, groups)
    found = (table["q_value"] < 0.05).groupby(table["group"]).sum()
    assert found["relative"] <= 1
    assert found["ill"] >= 36


def test_the_form_of_the_tables_changes_nothing(builder, study, table, tmp_path):
    (100 * study.fractions[::-1]).map("{:.9f}%".format).to_csv(tmp_path / "flow.csv")
    logged, before = np.log2(study.mixtures + 1), study.fractions.copy()
    profiles = builder.profiles_.iloc[::-1, ::-1].rename(index=str.lower)
    with pytest.warns(RemarkWarning, match="log2"):
        other = compare_expression(profiles, logged, tmp_path / "flow.csv", study.groups[::-1])
    pd.testing.assert_frame_equal(other, table, rtol=1e-4, atol=1e-6)
    pd.testing.assert_frame_equal(study.fractions, before)


@pytest.mark.filterwarnings("ignore:The markers of")
def test_the_table_of_deconvolve_is_taken_as_it_comes(builder, study, changes, tmp_path):
    fractions = deconvolve(
        builder.signature_, study.mixtures, confidence=0.9, n_resamples=20, flags=True
    )
    fractions.to_csv(tmp_path / "fractions.tsv", sep="\t", na_rep="NaN")
    for given in (fractions, fractions.assign(Unknown=np.nan), tmp_path / "fractions.tsv"):
        table = compare_expression(builder.profiles_, study.mixtures, given, study.groups)
        assert_sound(table, changes[1])


def test_changes_are_traced_to_lineages(builder, study, changes):
    lineages = {"NK": "T/NK", "T": "T/NK"}
    summed = study.fractions.rename(columns=lineages).T.groupby(level=0).sum().T
    for fractions in (study.fractions, summed):
        arguments = builder.profiles_, study.mixtures, fractions, study.groups
        table = compare_expression(*arguments, lineages=lineages)
        assert score_genes(table, changes[1].replace(lineages))["right type"] > 0.75
    with pytest.raises(InputError, match=r"no profile for 'T/NK'.*no fractions for 'NK', 'T'"):
        compare_expression(*arguments)


def test_a_type_that_one_table_lacks_is_named(builder, study):
    with pytest.warns(RemarkWarning, match="'NK' lacks a profile"):
        compare_expression(builder.profiles_.drop(columns="NK"), *study)
    with pytest.warns(RemarkWarning, match="'ILC' lacks fractions"):
        compare_expression(builder.profiles_.assign(ILC=1.0), *study)


def test_every_gene_has_a_row(builder, study, changes):
    mixtures, planted = study.mixtures.copy(), changes[1]
    mixtures.loc["silent"], mixtures.loc["induced"] = 0, 50 * (study.groups == "ill")
    profiles = builder.profiles_.drop(planted.index)
    table = compare_expression(profiles, mixtures, study.fractions, study.groups)
    assert table.loc["silent", ["effect", "q_value", "probability"]].isna().all()
    assert table.loc["silent", "cell_type"] == "cannot tell"
    assert table.loc["induced", "q_value"] < 1e-6
    assert_sound(table.drop("induced"), planted)


@pytest.mark.parametrize("n", [2, 3])
def test_the_smallest_studies_run(builder, means, n):
    table = compare_expression(builder.profiles_, *simulate(means, n=n))
    assert table["p_value"].count() > 900
    assert (table["q_value"] < 0.05).sum() <= 2


def test_equal_fractions_still_show_the_genes(builder, means, changes):
    mixtures, fractions, groups = simulate(means, changes[0], concentration=1e9)
    table = compare_expression(builder.profiles_, mixtures, fractions.round(2), groups)
    assert score_genes(table, changes[1])["found"] > 0.9


def test_faults_in_the_fractions_are_named(builder, study):
    def compare(fractions, mixtures=study.mixtures):
        return compare_expression(builder.profiles_, mixtures, fractions, study.groups)

    gap = study.fractions.copy()
    gap.loc["S3", "NK"] = np.nan
    with pytest.raises(InputError, match="'NK' in sample 'S3' is nan"):
        compare(gap)
    gap.loc["S3"] = np.nan
    with pytest.warns(DataLossWarning, match="'S3' has no fractions"):
        compare(gap)
    with pytest.raises(InputError, match=r"no fractions for sample 'S0'.*there are for 'B'"):
        compare(study.fractions.T)
    with pytest.raises(InputError, match="Give all genes"):
        compare(study.fractions, study.mixtures[:10])


def test_single_reads_of_short_genes_are_no_findings(builder, means):
    mixtures, fractions, groups = simulate(means, n=4, cells=20_000)
    lengths = np.random.default_rng(0).uniform(1, 50, len(mixtures))
    tpm, short = mixtures.div(lengths, axis=0), [f"short {i}" for i in range(300)]
    reads = np.random.default_rng(0).poisson(0.7, (300, 8))
    reads[0] = groups == "ill"
    tpm = pd.concat([tpm, pd.DataFrame(50 * reads, short, tpm.columns)])
    table = compare_expression(builder.profiles_, tpm, fractions, groups)
    assert table.loc[short, "q_value"].min() > 0.05


def test_genes_that_one_cohort_never_measured_are_no_findings(builder, study, changes):
    padded, lacking = study.mixtures.copy(), study.mixtures.index[::6]
    padded.loc[lacking, study.groups == "ill"] = 0
    arguments = builder.profiles_, padded, study.fractions, study.groups
    with pytest.warns(DataLossWarning, match="joining tables"):
        genes = compare_expression(*arguments)
    assert genes.loc[lacking, "q_value"].isna().all()
    assert_sound(genes, changes[1].drop(lacking, errors="ignore"))
    assert (
        compare_expression(*arguments, joined=False).loc[lacking, "q_value"] < 0.05
    ).mean() > 0.9


def test_a_few_genes_that_are_switched_off_are_findings(builder, study):
    silenced, genes = study.mixtures.copy(), study.mixtures.min(axis=1).nlargest(5).index
    silenced.loc[genes, study.groups == "ill"] = 0
    table = compare_expression(builder.profiles_, silenced, study.fractions, study.groups)
    assert (table.loc[genes, "q_value"] < 0.05).all()
