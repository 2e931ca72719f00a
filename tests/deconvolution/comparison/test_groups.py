from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from skcellmix import (
    SignatureBuilder,
    compare_expression,
    compare_fractions,
    compare_groups,
    deconvolve,
)
from skcellmix.datasets import make_counts
from skcellmix.deconvolution.preparation import _genes, _scale
from skcellmix.deconvolution.preparation._signature import Signature
from skcellmix.exceptions import DataLossWarning, InputError, RemarkWarning, SkcellmixWarning

from .studies import NULL_DESIGNS, USUAL, null_study, plain_shares, simulate

MORE_B = [2, 1, 1, 1]


def mix(means, fractions):
    noise = np.random.default_rng(0).lognormal(0, 0.05, (len(means), len(fractions)))
    return 1000 * means.dot((fractions / fractions.sum(axis=1, keepdims=True)).T) * noise


@pytest.mark.parametrize("method", ["lognormal", "cibersort"])
def test_a_doubling_is_found_at_its_size(builder, means, method):
    study = simulate(means, shift=MORE_B, concentration=200)
    table = compare_fractions(
        builder.signature_, study.mixtures, study.groups, method=method, n_resamples=30
    )
    row, true = table.loc["B"], study.fractions["B"].groupby(study.groups).mean()
    assert (row["group"], row["baseline"], row["shares"]) == ("ill", "healthy", "cells")
    assert row["q_value"] < 0.01
    assert row["effect_low"] < 1 < row["effect_high"] < 1.6
    assert [row["mean_healthy"], row["mean_ill"]] == pytest.approx(true.tolist(), abs=0.03)


def test_like_groups_seldom_differ(builder, means):
    studies = [simulate(means, n=6, seed=seed) for seed in range(20)]
    tables = [compare_fractions(builder.signature_, s.mixtures, s.groups) for s in studies]
    assert sum((table["q_value"] < 0.05).any() for table in tables) <= 2


@pytest.mark.filterwarnings("ignore:The markers of")
def test_a_change_of_state_does_not_pass_for_a_change_of_share(builder, means):
    roused = means.copy()
    roused.loc[builder.markers_["NK"][::3], "NK"] *= 4
    study = simulate(means, roused, n=20, concentration=2000)
    found = compare_groups(builder.signature_, study.mixtures, study.groups)
    assert plain_shares(found.result.fractions, study.groups)["NK"] < 0.001
    assert found.differences["q_value"].min() > 0.05


def test_a_covariate_explains_what_it_causes(builder, means):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], 15)
    age = rng.normal(50 + 15 * groups, 8)
    fractions = USUAL * rng.lognormal(0, 0.1, (30, 4))
    fractions[:, 0] *= np.exp((age - 50) / 20)
    tables = [
        compare_fractions(builder.signature_, mix(means, fractions), groups, covariates)
        for covariates in (None, age)
    ]
    assert tables[0].loc["B", "q_value"] < 0.001
    assert tables[1].loc["B", "q_value"] > 0.2


def test_pairs_show_what_subjects_hide(builder, means):
    before = np.random.default_rng(0).dirichlet(8 * USUAL, 8) + 0.02
    mixtures = mix(means, np.r_[before, before * [1.3, 1, 1, 1]])
    groups, subjects = np.repeat(["day 0", "day 7"], 8), np.tile(range(8), 2)
    unpaired, paired = (
        compare_fractions(builder.signature_, mixtures, groups, pairs=pairs).loc["B"]
        for pairs in (None, subjects)
    )
    assert paired["q_value"] < 0.001
    assert unpaired["q_value"] > 0.3
    assert paired["effect"] == pytest.approx(np.log2(1.3), abs=0.06)


def test_each_group_is_compared_with_the_baseline(builder, means):
    fractions = USUAL * np.random.default_rng(0).lognormal(0, 0.1, (18, 4))
    fractions[:6, 0] *= 2
    groups, lineages = np.repeat(["a", "b", "c"], 6), {"NK": "T/NK", "T": "T/NK"}
    table = compare_fractions(
        builder.signature_, mix(means, fractions), groups, baseline="b", lineages=lineages
    )
    assert table.index.tolist() == ["B", "Myeloid", "T/NK"] * 2
    rows = table.loc["B"].set_index("group")
    assert rows.loc["a", "q_value"] < 0.001
    assert rows.loc["c", "q_value"] > 0.1
    assert rows["baseline"].tolist() == ["b", "b"]


def test_order_logarithms_and_an_empty_sample_change_nothing(builder, means):
    study = simulate(means, n=5, shift=MORE_B)
    expected = compare_fractions(builder.signature_, study.mixtures, study.groups)
    logged = np.log2(study.mixtures.iloc[:, ::-1] + 1).assign(empty=0.0)
    with pytest.warns(DataLossWarning) as caught:
        table = compare_fractions(
            builder.signature_, logged, study.groups.to_dict() | {"empty": "ill"}, scale="log2"
        )
    assert any("'empty' has no fractions" in str(warning.message) for warning in caught)
    pd.testing.assert_frame_equal(table, expected, rtol=1e-3)


def test_absolute_scores_are_refused(bulk):
    with pytest.raises(InputError, match="not absolute scores"):
        compare_fractions(bulk.signature, bulk.mixtures, [0, 1] * 3, absolute="sig.score")


@pytest.mark.filterwarnings("ignore::skcellmix.exceptions.RemarkWarning")
def test_more_rna_of_other_cells_dilutes_the_whole_sample_and_changes_no_gene(builder, means):
    mixtures, _, groups = simulate(means, n=20)
    rng, is_marker = np.random.default_rng(0), means.index.isin(builder.signature_.index)
    other = means.mean(axis=1) * np.where(is_marker, 0, rng.lognormal(0, 1, len(means)))
    amounts = rng.lognormal(0, 0.3, 40) * np.where(groups == "ill", 1.25, 0.25)
    mixtures = mixtures + np.outer(2000 * other, amounts)
    found = compare_groups(builder.signature_, mixtures, groups, profiles=means)
    assert found.differences["q_value"].min() > 0.05
    assert found.differences["whole_q_value"].max() < 0.05
    assert found.differences["whole_effect"].mean() == pytest.approx(np.log2(1.25 / 2.25), abs=0.2)
    assert (found.genes["total_q_value"] < 0.05).sum() > 300
    assert (found.genes["q_value"] < 0.05).sum() <= 10
    assert found.unexplained.differs


def test_a_type_that_the_reference_lacks_is_unexplained_and_no_others_gene(builder, means):
    mixtures, _, groups = simulate(means, n=20, shift=[1, 1, 2.5, 1])
    cells = make_counts(1200, 1000, [1, 1, 1, 1], random_state=0)
    kept = cells.labels != "type 2"
    lacking = SignatureBuilder().fit(cells.counts[kept], cells.labels[kept], cells.genes)
    with pytest.warns(RemarkWarning, match="RNA is unexplained, and its amount differs"):
        found = compare_groups(lacking.signature_, mixtures, groups, profiles=lacking.profiles_)
    assert found.unexplained.genes[:10].isin(cells.markers["type 2"]).all()
    assert (found.genes["total_q_value"] < 0.05).sum() > 30
    assert set(found.genes.loc[found.genes["q_value"] < 0.05, "cell_type"]) <= {"cannot tell"}


@pytest.mark.filterwarnings("ignore::skcellmix.exceptions.RemarkWarning")
@pytest.mark.parametrize("design", NULL_DESIGNS)
def test_no_design_finds_much_where_there_is_nothing(builder, means, design):
    """The benchmarks run 200 studies of each. A design that is ignored fails in most."""
    n_found, options = 0, {"profiles": builder.profiles_, "n_resamples": 20}
    for seed in range(4):
        mixtures, keywords = null_study(means, design, seed)
        found = compare_groups(builder.signature_, mixtures, **keywords, **options)
        n_found += min(found.differences["q_value"].min(), found.genes["q_value"].min()) < 0.05
    assert n_found <= 1


def test_a_measurement_gives_a_trend_per_unit(builder, means):
    rng = np.random.default_rng(0)
    age, fractions = rng.uniform(20, 80, 30), USUAL * rng.lognormal(0, 0.1, (30, 4))
    fractions[:, 0] *= 2 ** ((age - 50) / 40)
    mixtures, gene = mix(means, fractions), builder.anchors_[0]
    mixtures.loc[gene] *= 2 ** (age / 20)
    found = compare_groups(builder.signature_, mixtures, pd.Series(age, name="age"), profiles=means)
    row = found.differences.loc["B"]
    assert (row["group"], row["baseline"]) == ("age", "per unit")
    assert row["effect"] == pytest.approx(1 / 40, rel=0.2)
    assert found.genes["p_value"].idxmin() == gene
    assert found.genes.loc[gene, "effect"] == pytest.approx(1 / 20, rel=0.1)


def test_an_interaction_is_the_difference_of_two_differences(builder, means):
    subjects, after = np.repeat(range(12), 2), np.tile([0, 1], 12)
    arm = np.where(subjects < 6, "placebo", "treated")
    fractions = np.random.default_rng(0).dirichlet(30 * USUAL, 12)[subjects]
    fractions[:, 0] *= 1.5**after * 2 ** (after * (arm == "treated"))
    mixtures, (both, treated) = mix(means, fractions), builder.anchors_[:2]
    mixtures.loc[both] *= 3**after
    mixtures.loc[treated] *= 2 ** (after * (arm == "treated"))
    options = {"pairs": subjects, "interaction": arm, "profiles": means}
    found = compare_groups(builder.signature_, mixtures, after, **options)
    row = found.differences.loc["B"]
    assert row["group":"baseline_level"].tolist() == [1, 0, "treated", "placebo"]
    assert row["effect"] == pytest.approx(1, abs=0.15)
    assert found.genes.loc[treated, "effect_low"] < 1 < found.genes.loc[treated, "effect_high"]
    assert found.genes.loc[treated, "q_value"] < 0.05 < found.genes.loc[both, "q_value"]


def test_samples_that_were_entered_twice_are_asked_about(builder, means):
    mixtures, _, groups = simulate(means, n=3)
    twice = pd.concat([mixtures, 2 * mixtures.add_suffix(" again")], axis=1)
    arguments = builder.signature_, twice, [*groups] * 2
    with pytest.raises(InputError, match=r"'S0', 'S0 again' have the same values.*`pairs="):
        compare_groups(*arguments)
    genes = compare_groups(*arguments, pairs=[*mixtures] * 2, profiles=builder.profiles_).genes
    assert (genes["q_value"] < 0.05).sum() <= 2


def test_an_unexplained_sample_is_left_out_and_named(builder, means):
    mixtures, _, groups = simulate(means, n=6, shift=MORE_B)
    mixtures["S0"] = np.random.default_rng(0).permutation(mixtures["S0"])
    with pytest.warns(SkcellmixWarning):
        fractions = deconvolve(builder.signature_, mixtures)
    with pytest.warns(DataLossWarning, match="'S0' is not explained by the signature, and is left"):
        compare_expression(builder.profiles_, mixtures, fractions, groups)
    with pytest.warns(SkcellmixWarning) as caught:
        found = compare_groups(builder.signature_, mixtures, groups)
    assert [str(warning.message) for warning in caught] == [*map(str, found.warnings)]
    assert found.design.rows.tolist() == [*range(1, 12)]
    assert found.differences.loc["B", "q_value"] < 0.05


def test_any_signature_gets_the_log_fit_unless_cibersort_is_asked_for(bulk):
    arguments = bulk.signature, bulk.mixtures, [0, 1] * 3
    found = compare_groups(*arguments, n_resamples=20)
    assert found.result.method == "lognormal"
    assert (
        compare_groups(*arguments, n_resamples=20, method="cibersort").result.method == "cibersort"
    )
    # These samples have only the signature's genes.
    assert found.differences.filter(like="whole").isna().all(axis=None)


@pytest.mark.parametrize("method", ["lognormal", "cibersort"])
def test_each_table_is_prepared_once(builder, means, method, monkeypatch):
    spies = []
    for owner, name in [(Signature, "from_table"), (_genes, "match"), (_scale, "detect_scales")]:
        spies.append(Mock(wraps=getattr(owner, name)))
        monkeypatch.setattr(owner, name, spies[-1])
    mixtures, _, groups = simulate(means, n=5)
    options = {"method": method, "n_resamples": 20}
    compare_fractions(builder.signature_, mixtures, groups, **options)
    assert [spy.call_count for spy in spies] == [1, 1, 1]
    # The profiles add one parse and one match to those of the signature.
    compare_groups(builder.signature_, mixtures, groups, profiles=builder.profiles_, **options)
    assert [spy.call_count for spy in spies] == [1 + 2, 1 + 2, 1 + 1]


def test_what_is_found_of_the_samples_is_said_once(builder, means):
    mixtures, _, groups = simulate(means, n=5)
    mixtures.iloc[::6] = 0
    logged = np.log2(mixtures + 1).rename({mixtures.index[1]: "2-Sep"})
    with pytest.warns(SkcellmixWarning) as caught:
        genes = compare_groups(builder.signature_, logged, groups, profiles=builder.profiles_).genes
    for words in ("like dates", "log2-scaled", "joining tables"):
        assert sum(words in str(warning.message) for warning in caught) == 1
    assert genes["p_value"][::6].isna().all()


def test_profiles_show_a_join_that_spares_the_signature(builder, means):
    mixtures, fractions, groups = simulate(means, n=5)
    used = [*builder.signature_.index, *builder.anchors_]
    lost = mixtures.index.difference(used)[::3]
    mixtures.loc[lost, groups == "ill"] = 0
    with pytest.warns(DataLossWarning, match="joining tables"):
        found = compare_groups(builder.signature_, mixtures, groups, profiles=builder.profiles_)
    with pytest.warns(DataLossWarning, match="joining tables"):
        alone = compare_expression(builder.profiles_, mixtures, fractions, groups)
    assert found.genes.loc[lost, "p_value"].isna().all()
    assert found.genes["p_value"].count() == alone["p_value"].count()
