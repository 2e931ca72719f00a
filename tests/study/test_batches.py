import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.metrics import adjusted_rand_score

import skcellmix as cm
from skcellmix.datasets import make_counts
from skcellmix.exceptions import DataLossWarning, InputError
from skcellmix.io import Counts
from skcellmix.report import make_cell_report
from skcellmix.study._result import trace_clusters
from tests.data import study_cells

CELLS = make_counts(900, 600, [1, 1, 1], depth=3000, random_state=0)
FACTORS = np.random.default_rng(0).uniform(0.15, 1, (5, 600))


def donors(effect):
    """Two donors are nine tenths of type 0, of which the three others have 2%."""
    rng, rich = np.random.default_rng(0), CELLS.labels == "type 0"
    in_two = rng.random(900) < np.where(rich, 0.96, 0.05)
    donor = np.where(in_two, rng.integers(2, size=900), rng.integers(2, 5, size=900))
    values = rng.binomial(CELLS.counts.toarray(), FACTORS[donor] if effect else 1)
    return Counts(sparse.csr_array(values), pd.DataFrame({"sample": donor}), pd.Index(CELLS.genes))


@pytest.mark.parametrize("effect", [False, True])
def test_donors_that_hold_different_types_keep_them(effect):
    counts = donors(effect)
    study = cm.cluster_cells(counts, batch="sample", max_cells=600, random_state=0)
    assert adjusted_rand_score(CELLS.labels, study.cells["cluster"]) > 0.97
    with config_context(enable_metadata_routing=True):
        again = study.pipeline.predict(counts, covariates=counts.obs.astype("category"))
    assert (again == study.cells["cluster"]).all()


def test_a_batchs_effect_is_learned_apart_from_its_types():
    counts, errors = donors(effect=True), {}
    for match in (False, True):
        model = cm.NBResidualNormalizer(match_batches=match, slope_limit=0.25)
        model.fit(counts, covariates=counts.obs.astype("category"))
        found = model.batch_effects_[:, 0] - model.batch_effects_[:, 4]
        error = found - np.log(FACTORS[0] / FACTORS[4])[model.genes_]
        is_marker = np.isin(CELLS.genes[model.genes_], CELLS.markers["type 0"])
        errors[match] = abs(error[is_marker].mean() - np.median(error))
    assert errors[True] < errors[False] / 3


def test_a_cluster_is_traced_to_its_sample_donor_or_condition():
    sizes = {0: [99] * 4, 1: [60, 60, 1, 0], 2: [0, 50, 0, 50], 3: [0, 0, 40, 1], 4: [40, 0, 0, 40]}
    sizes[5] = [3, 0, 0, 0]
    rows = [(s, c) for c, own in sizes.items() for s in np.repeat(list("abcd"), own)]
    cells = pd.DataFrame(rows, columns=["sample", "cluster"])
    facts = pd.DataFrame({"condition": list("xxyy"), "donor": [1, 2, 1, 2]}, list("abcd"))
    obs = facts.loc[cells["sample"]].assign(label=cells["cluster"].array)
    expected = ["", "condition x", "donor 2", "sample c", "samples a, d", ""]
    assert trace_clusters(cells, obs).tolist() == expected


def test_a_treatment_that_parts_the_clusters_is_reported_and_can_be_matched():
    cells = study_cells("interferon")
    plain, matched = (cm.cluster_cells(cells, batch=b, random_state=0) for b in (None, "sample"))
    assert plain.clusters["mostly from"].str.startswith("condition").sum() >= 4
    assert "almost wholly from condition stim" in make_cell_report(plain)
    assert set(matched.clusters["mostly from"]) == {""}
    assert adjusted_rand_score(cells.obs["label"], matched.cells["cluster"]) > 0.65


@pytest.mark.parametrize("n_samples", [2, 9])
def test_samples_that_were_joined_with_zeros_are_asked_about(n_samples):
    sample, rng = np.arange(900) % n_samples, np.random.default_rng(0)
    measured = rng.random((n_samples, 600)) > 0.15
    values = sparse.csr_array(CELLS.counts.toarray() * measured[sample])
    counts = Counts(values, pd.DataFrame({"sample": sample}), pd.Index(CELLS.genes))
    with pytest.raises(InputError, match=r"`joined=True`.*`joined=False`"):
        cm.cluster_cells(counts)
    with pytest.warns(DataLossWarning, match="is left out"):
        study = cm.cluster_cells(counts, joined=True, random_state=0)
    assert study.n_genes == pytest.approx(measured.all(axis=0).sum(), abs=10)
    assert adjusted_rand_score(CELLS.labels, study.cells["cluster"]) > 0.9
    assert cm.cluster_cells(counts[:100], joined=False).n_genes == 600
