import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcellmix.datasets import (
    make_cohort,
    make_counts,
    make_mixtures,
    make_pseudobulk,
    write_study,
)
from skcellmix.io import read_counts


@pytest.mark.parametrize(
    "simulate",
    [
        lambda seed: make_mixtures(random_state=seed).mixtures,
        lambda seed: make_counts(50, 300, random_state=seed).counts.toarray(),
        lambda seed: make_cohort(random_state=seed).data,
    ],
)
def test_the_seed_decides(simulate):
    assert_array_equal(simulate(0), simulate(0))
    assert not np.array_equal(simulate(0), simulate(1))


def test_counts_have_the_stated_proportions_and_markers(cells):
    assert list(np.unique(cells.labels, return_counts=True)[1]) == [240, 180, 120, 60]
    marker = list(cells.genes).index(cells.markers["type 2"][0])
    detected = cells.counts[:, [marker]].toarray()[:, 0] > 0
    assert detected[cells.labels == "type 2"].mean() > 0.7
    assert detected[cells.labels != "type 2"].mean() < 0.03


def test_pseudobulk_holds_the_cells_that_its_fractions_state():
    types = np.arange(30) % 3
    bulk = make_pseudobulk(np.eye(3)[types], types, 5, n_cells=40, random_state=0)
    assert_allclose(bulk.mixtures.T / 40, bulk.fractions)


def test_only_risk_factors_differ_between_outcomes():
    cohort = make_cohort(4000, 10, 1000, effect=0.8, random_state=0)
    groups = cohort.data.groupby(cohort.target)
    shift = groups.mean().diff().iloc[1] / groups.std().iloc[0]
    assert_allclose(shift, 0.8 * shift.index.isin(cohort.risk_factors), atol=0.12)


def test_very_deep_cells_are_negative_binomial_too():
    counts = make_counts(300, 200, [1], depth=1e7, random_state=0).counts.toarray()
    shares = counts / counts.sum(axis=1, keepdims=True)
    assert np.median(counts.sum(axis=1)) == pytest.approx(1e7, rel=0.5)
    assert np.median(shares.var(axis=0) / shares.mean(axis=0) ** 2) == pytest.approx(0.5, rel=0.2)


def test_a_guides_study_never_replaces_a_users_file(tmp_path):
    (tmp_path / "other.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"other\.csv is there already"):
        write_study("clinical", tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"other.csv": "mine"}


def test_a_guides_files_hold_what_it_returns(tmp_path):
    study = write_study("single-cells", tmp_path / "new")
    stored = read_counts(study.files[0])
    assert (study.counts != stored.X).nnz == 0
    assert list(stored.obs["type"]) == list(study.labels)
    assert study.markers["type 7"][0] == "HBB" in stored.var_names
