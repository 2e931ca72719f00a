import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skcellmix import check_cells
from skcellmix.datasets import make_counts
from skcellmix.exceptions import InputError
from skcellmix.io import Counts
from tests.data import labelled_cells
from tests.singlecell.droplets import simulated_sample, spoil


def verdicts(counts, **options):
    return check_cells(counts, **options)["reason"].astype(object).fillna("cell")


@pytest.mark.parametrize("n_empty", [0, 50, 20_000])
@pytest.mark.parametrize("skew", [0, 0.7])
def test_any_number_of_empty_droplets_and_the_dying_cells_are_found(n_empty, skew):
    counts = spoil(simulated_sample(400), n_empty, 30, skew=skew)
    right = (verdicts(counts) == counts.obs["truth"]).groupby(counts.obs["truth"]).mean()
    assert right.min() >= 0.99


def test_a_type_with_little_rna_survives_by_its_own_genes():
    sample = simulated_sample(400)
    profile = np.ones(sample.shape[1])
    profile[100:110] = 300
    small = np.random.default_rng(0).multinomial(90, profile / profile.sum(), 15)
    obs = pd.DataFrame(index=pd.RangeIndex(415))
    counts = Counts(sparse.vstack([sample.X, small], format="csr"), obs, sample.var_names)
    assert check_cells(counts)["kept"].all()
    kept = check_cells(spoil(counts, 3000, 0))["kept"]
    assert kept[:415].all()
    assert kept[415:].mean() < 0.01


def test_each_sample_is_judged_by_itself():
    uniform = make_counts(300, 500, [1], depth=20_000, random_state=0).counts
    shallow = sparse.csr_array(np.random.default_rng(0).binomial(uniform.toarray(), 0.02))
    obs = pd.DataFrame({"sample": ["deep"] * 300 + ["shallow"] * 300})
    counts = Counts(sparse.vstack([uniform, shallow], format="csr"), obs, pd.RangeIndex(500))
    assert check_cells(counts)["kept"].all()
    assert check_cells(counts.X, obs["sample"].tolist())["kept"].all()
    assert check_cells(counts.X)["kept"].mean() < 0.6


@pytest.mark.parametrize("name", ["mt-Co1", "MT.CO1", "ENSG00000198804.2", "COX1"])
def test_mitochondrial_genes_by_any_usual_name(name):
    counts = pd.DataFrame({"MTOR": [95, 96, 97, 50, 0], name: [5, 4, 3, 50, 0]})
    checks = check_cells(counts)
    assert list(checks["mitochondrial"][:4]) == [0.05, 0.04, 0.03, 0.5]
    assert list(checks["genes"]) == [2, 2, 2, 2, 0]
    assert list(verdicts(counts))[2:] == ["cell", "dying cell", "empty droplet"]


def test_without_mitochondrial_genes_no_share_is_claimed_until_they_are_stated():
    counts = pd.DataFrame({"a": [95, 96, 97, 50], "b": [5, 4, 3, 50]})
    assert check_cells(counts)["mitochondrial"].isna().all()
    assert list(check_cells(counts, mitochondrial=["B"])["kept"]) == [True, True, True, False]
    with pytest.raises(InputError, match="Negative values"):
        check_cells(-counts)


def test_real_platelets_survive_among_empty_droplets():
    cells, labels = labelled_cells("pbmc3k")
    counts = spoil(cells, 5000, 100)
    kept = check_cells(counts)["kept"].to_numpy()
    assert kept[: len(cells)][labels == "Platelet"].sum() == 14
    assert kept[len(cells) :].mean() < 0.01
