from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skcellmix import compare_expression, compare_fractions, compare_groups
from skcellmix.deconvolution.comparison._regression import basis, infer, regress
from skcellmix.deconvolution.preparation import _genes, _scale
from skcellmix.deconvolution.preparation._signature import Signature
from skcellmix.exceptions import DataLossWarning, InputError, SkcellmixWarning

from .studies import USUAL, plain_shares, simulate

MORE_B = [2, 1, 1, 1]


def mix(means, fractions):
    noise = np.random.default_rng(0).lognormal(0, 0.05, (len(means), len(fractions)))
    return 1000 * means.dot((fractions / fractions.sum(axis=1, keepdims=True)).T) * noise


def test_the_regression_is_students_test_or_welchs_where_that_is_wider():
    first, second = np.random.default_rng(0).normal(0, [[3], [1]], (2, 20))
    for a, b, equal in [(first, second, True), (first[:5], second, False)]:
        groups = np.repeat([1.0, 0], [len(a), len(b)])[:, None]
        fit = regress(np.r_[a, b][None], groups, basis(np.ones_like(groups)))
        errors = np.sqrt(fit.variance * fit.error_factor(0))
        theirs = stats.ttest_ind(a, b, equal_var=equal)
        assert fit.effects[0, 0] / errors[0] == pytest.approx(theirs.statistic)
        if equal:
            tests = infer(fit.effects[:, 0], errors, fit.degrees, 0.9)
            assert tests["p_value"][0] == pytest.approx(theirs.pvalue)
            low = theirs.confidence_interval(0.9).low
            assert tests["effect_low"][0] * np.log(2) == pytest.approx(low)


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
def test_more_rna_of_other_cells_is_no_change_in_genes(builder, means):
    mixtures, _, groups = simulate(means, n=20)
    rng, markers = np.random.default_rng(0), builder.signature_.index
    other = means.mean(axis=1) * np.where(
        means.index.isin(markers), 0, rng.lognormal(0, 1, len(means))
    )
    other.loc[builder.anchors_] = means.mean(axis=1)
    mixtures = mixtures + np.outer(
        2000 * other, rng.uniform(0.1, 0.8, 40) + 0.3 * (groups == "ill")
    )
    found = [
        compare_groups(builder.signature_, mixtures, groups, profiles=means, unknown=unknown).genes
        for unknown in (False, True)
    ]
    ignored, adjusted = ((genes["q_value"] < 0.05).sum() for genes in found)
    assert adjusted < ignored / 10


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
