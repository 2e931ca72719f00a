import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skcellmix import check_cells
from skcellmix.exceptions import InputError, RemarkWarning
from skcellmix.io import Counts
from tests.data import labelled_cells, public, study_cells
from tests.singlecell.droplets import (
    from_measures,
    simulated_sample,
    spoil,
    stacked,
    thinned,
    with_share,
)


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


@pytest.fixture(scope="module")
def sample():
    return simulated_sample(500)


def droplets(sample, n, total):
    return spoil(sample, n, 0, empty_total=total)[len(sample) :]


@pytest.mark.parametrize("shallow", ["any type", "type 0"])
def test_a_filtered_file_loses_no_shallow_cell(sample, shallow):
    chosen = np.arange(500) < 350 if shallow == "any type" else sample.obs["type"] == shallow
    assert check_cells(thinned(sample, np.where(chosen, 0.1, 1)))["kept"].all()


def test_a_shallow_donor_is_kept_whether_or_not_it_is_named(sample):
    counts = stacked(deep=sample, shallow=thinned(sample, 0.15))
    assert check_cells(counts)["kept"].all()
    assert check_cells(counts.X)["kept"].all()


def test_each_sample_is_judged_by_itself(sample):
    counts = stacked(raw=spoil(sample, 100, 0, empty_total=200), shallow=thinned(sample, 0.15))
    kept = check_cells(counts)["kept"]
    assert kept[500:600].mean() < 0.1
    assert kept[600:].all()


def test_droplets_with_a_quarter_of_the_cells_counts_are_left_out(sample):
    soup = sample.X.sum(axis=0) / 500 / 4
    rng = np.random.default_rng(0)
    empty = rng.poisson(np.outer(rng.lognormal(0, 0.2, 4000), soup))
    kept = check_cells(sparse.vstack([sample.X, sparse.csr_array(empty)]))["kept"]
    assert kept[:500].mean() > 0.98
    assert kept[500:].mean() < 0.02


def test_a_failed_library_is_named_and_beside_others_left_out(sample):
    failed = droplets(sample, 1000, 40)
    with pytest.warns(RemarkWarning, match="Sample 'bad' seems to have failed") as caught:
        kept = check_cells(stacked(a=sample, bad=failed, b=sample))["kept"]
    assert len(caught) == 1
    assert kept.tolist() == [True] * 500 + [False] * 1000 + [True] * 500
    with pytest.warns(RemarkWarning, match="seems to have failed.*`min_total=1`"):
        check_cells(failed)
    assert "empty droplet" not in set(verdicts(failed, min_total=1))


def test_a_sample_far_shallower_than_the_others_is_named(sample):
    with pytest.warns(RemarkWarning, match="Sample 'thin' may have failed"):
        assert check_cells(stacked(a=sample, thin=thinned(sample, 0.05)))["kept"].all()


@pytest.mark.parametrize("n_dying", [300, 450])
def test_dying_cells_are_found_when_they_are_the_most(sample, n_dying):
    dying = np.arange(500) < n_dying
    shares = np.random.default_rng(0).uniform(0.25, 0.7, n_dying)
    counts = stacked(a=sample, sick=with_share(sample, dying, shares, kept=0.5))
    with pytest.warns(RemarkWarning, match=f"'sick' lost {n_dying / 500:.0%} of its cells as dy"):
        assert ((verdicts(counts) == "dying cell")[500:] == dying).all()


def test_a_healthy_type_that_is_rich_in_mitochondria_stays(sample):
    rich = with_share(sample, sample.obs["type"] == "type 3", 0.23)
    assert check_cells(rich)["kept"].all()
    kept = check_cells(spoil(rich, 0, 50, shares=(0.4, 0.7)))["kept"]
    assert kept.tolist() == [True] * 500 + [False] * 50


def test_a_stated_limit_is_final(sample):
    counts = spoil(sample, 300, 30)
    checks = check_cells(counts, min_total=2500, max_mitochondrial=0.03)
    small, rich = checks["total"] < 2500, checks["mitochondrial"] > 0.03
    assert ((checks["reason"] == "empty droplet") == small).all()
    assert ((checks["reason"] == "dying cell") == (rich & ~small)).all()
    assert set(verdicts(counts, min_total=0)) == {"cell", "dying cell"}
    assert set(verdicts(counts, max_mitochondrial=1)) == {"cell", "empty droplet"}
    with pytest.raises(InputError, match=r"max_mitochondrial must be .* at most 1"):
        check_cells(counts, max_mitochondrial=20)
    with pytest.raises(InputError, match="`mitochondrial=GENES`"):
        check_cells(counts.X, max_mitochondrial=0.2)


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


def test_published_cells_are_no_empty_droplets():
    cells = study_cells("glioblastoma")
    assert "empty droplet" not in set(verdicts(cells))
    assert "empty droplet" not in set(verdicts(cells.X))


def test_a_tumours_dying_cells_are_left_out():
    table = pd.read_csv(public("data/studies/ovarian_quality/cells.tsv"), sep="\t")
    genes, shares = table["genes"].to_numpy(), table["mitochondrial"].to_numpy()
    kept = check_cells(from_measures(genes, shares))["kept"]
    assert kept[shares > 0.5].mean() <= 0.2
    assert kept[shares < 0.25].mean() > 0.98


def test_real_unfiltered_files():
    nuclei = check_cells(study_cells("raw_nuclei"))
    assert not nuclei["kept"][nuclei["mitochondrial"] > 0.8].any()
    assert nuclei["kept"][(nuclei["total"] > 200) & (nuclei["mitochondrial"] < 0.25)].all()
    brain = check_cells(study_cells("raw_brain")).sort_values("total", ascending=False)
    assert brain["kept"][:74].sum() >= 73
    assert brain["kept"][brain["total"] < 500].sum() < 10
