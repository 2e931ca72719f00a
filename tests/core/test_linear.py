import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skcellmix._core._design import make_design
from skcellmix._core._linear import Estimate
from tests.data import r_table

DESIGNS = {
    "unequal groups": {"groups": "arm", "covariates": "age"},
    "trait": {"groups": "dose", "covariates": "visit"},
    "visits within arms": {"groups": "arm", "covariates": ["visit", "age"], "pairs": "subject"},
    "paired": {"groups": "visit", "covariates": "dose", "pairs": "subject"},
    "trait within subjects": {"groups": "dose", "pairs": "subject"},
    "interaction": {"groups": "visit", "interaction": "arm", "pairs": "subject"},
    "interaction of a trait": {"groups": "age", "interaction": "arm", "pairs": "subject"},
}


def estimate(outcomes, groups, **options):
    design = make_design(pd.RangeIndex(len(groups)), groups, **options)
    return design.model.estimate(np.atleast_2d(outcomes))[0]


@pytest.mark.filterwarnings("ignore:.*has no partner")
@pytest.mark.parametrize("name", DESIGNS)
def test_errors_and_degrees_of_freedom_are_those_of_clubsandwich(name):
    study = r_table("sandwich_study").sample(frac=1, random_state=0)
    design = make_design(study.index, **{k: study[v] for k, v in DESIGNS[name].items()})
    estimates = design.model.estimate(study[["y"]].to_numpy().T)
    ours = [(e.effects[0], np.sqrt(e.variances[0]), e.degrees) for e in estimates]
    np.testing.assert_allclose(ours, r_table("sandwich").loc[[name]], rtol=1e-8)


@pytest.mark.parametrize("paired", [False, True])
def test_two_groups_of_one_size_get_students_test(paired):
    first, second = np.random.default_rng(0).normal(0, [[3], [1]], (2, 20))
    pairs = np.tile(range(20), 2) if paired else None
    ours = estimate(np.r_[first, second], np.repeat([1, 0], 20), pairs=pairs).tests(0.9)
    theirs = (stats.ttest_rel if paired else stats.ttest_ind)(first, second)
    assert ours["p_value"][0] == pytest.approx(theirs.pvalue)
    assert ours["effect_low"][0] * np.log(2) == pytest.approx(theirs.confidence_interval(0.9).low)


def test_a_known_variance_adds_the_normal_interval_to_students_in_squares():
    tests = Estimate(np.zeros(3), np.array([1, 0, 1]), 4).widened(np.array([0, 1, 1])).tests(0.95)
    student, normal = stats.t.isf(0.025, 4), stats.norm.isf(0.025)
    expected = [student, normal, np.hypot(student, normal)]
    np.testing.assert_allclose(tests["effect_high"] * np.log(2), expected)


def test_a_few_pairs_do_not_displace_many_single_samples():
    groups, outcome = np.tile([0, 1], 10), np.random.default_rng(0).normal(size=20)
    with pytest.warns(UserWarning, match="Under half of the subjects"):
        found = estimate(outcome, groups, pairs=[0, 0, 1, 1, *range(2, 18)])
    assert found.effects[0] == pytest.approx(outcome[1::2].mean() - outcome[::2].mean())
    assert found.degrees > 15


def test_an_outcome_that_is_nan_takes_no_part_in_the_q_values():
    tests = Estimate(np.array([3, np.nan, 0]), np.ones(3), 10).tests(0.95)
    np.testing.assert_allclose(tests["q_value"], tests["p_value"] * [2, 1, 1])


@pytest.mark.parametrize("groups", [[0, 1] * 5000, [0, 0, 1, 1] * 2500], ids=["within", "between"])
def test_no_table_of_samples_by_subjects_is_formed(groups):
    tracemalloc.start()
    estimate(np.arange(10_000.0) % 7, groups, pairs=np.arange(10_000) // 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 10_000


def test_a_gene_that_varies_far_more_than_all_others_keeps_its_variance():
    genes, groups = np.random.default_rng(0).normal(size=(2000, 24)), [0, 1] * 12
    genes[0] *= 20
    model = make_design(pd.RangeIndex(24), groups).model
    (own,), (lent,) = model.estimate(genes), model.estimate(genes, np.arange(2000))
    assert lent.variances[1:].std() < own.variances[1:].std() / 2
    assert lent.variances[0] == pytest.approx(own.variances[0])
