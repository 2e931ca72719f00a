import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

from skcellmix import find_subclusters, make_clustering_pipeline
from skcellmix.datasets import make_counts
from skcellmix.exceptions import InputError
from skcellmix.singlecell.clustering._subclusters import fit_subclusters
from tests.data import labelled_cells
from tests.singlecell import best_f1


@pytest.mark.parametrize("proportions", [[1, 1], [4, 3, 2, 1], [97, 3]], ids=str)
def test_hidden_types_come_apart_and_are_not_cut_further(proportions):
    data = make_counts(1200, 1000, proportions, fold_change=4, random_state=0)
    found = find_subclusters(data.counts, ["all"] * 1200, random_state=0)
    assert sorted(set(found)) == [f"all_{i}" for i in range(len(proportions))]
    assert best_f1(data.labels, found).min() > 0.95
    assert pd.Series(found).value_counts().sort_index().is_monotonic_decreasing


@pytest.mark.parametrize(
    ("n_cells", "depth"), [(40, 1500), (500, 300), (500, 30_000), (4000, 1500)]
)
def test_a_uniform_cluster_stays_whole(n_cells, depth):
    data = make_counts(n_cells, 1000, [1], depth=depth, random_state=0)
    assert set(find_subclusters(data.counts, np.zeros(n_cells, int), random_state=0)) == {"0_0"}


def test_depth_splits_no_type():
    data = make_counts(1500, 1000, depth=8000, random_state=0)
    rng = np.random.default_rng(0)
    counts = rng.binomial(data.counts.toarray(), rng.choice([0.1, 1], (1500, 1)))
    assert_array_equal(find_subclusters(counts, data.labels, random_state=0), data.labels + "_0")


@pytest.mark.parametrize("kind", ["category", float])
def test_a_covariate_splits_no_type(kind):
    data = make_counts(800, 600, [1, 1], depth=4000, random_state=0)
    rng, batch = np.random.default_rng(0), pd.Series(np.arange(800) % 2)
    counts = rng.binomial(data.counts.toarray(), rng.uniform(0.1, 1, (2, 600))[batch])
    one = np.zeros(800, int)
    assert len(set(find_subclusters(counts, one, 0))) == 4
    found = find_subclusters(counts, one, 0, covariates=batch.astype(kind))
    assert adjusted_rand_score(data.labels, found) == 1


def test_neither_row_order_nor_n_jobs_matter():
    data = make_counts(900, 400, n_markers=15, fold_change=2.5, depth=300, random_state=0)
    coarse, order = data.labels == "type 0", np.random.default_rng(0).permutation(900)
    found = find_subclusters(data.counts, coarse, 0)
    assert 0.5 < adjusted_rand_score(data.labels, found) < 1
    assert_array_equal(
        find_subclusters(data.counts[order], coarse[order], 0, n_jobs=2), found[order]
    )


def test_a_fitted_model_labels_new_cells_block_by_block(cells):
    coarse = np.isin(cells.labels, ["type 1", "type 2"]).astype(int)
    none = pd.DataFrame(index=range(len(coarse)))
    model, codes = fit_subclusters(cells.counts[:500], coarse[:500], none[:500], 0)
    model = pickle.loads(pickle.dumps(model))
    found = np.concatenate(
        [model.predict(cells.counts[b], coarse[b], none[b]) for b in np.s_[:1, 1:]]
    )
    assert_array_equal(found[:500], codes)
    assert_array_equal(model.parents[found], coarse)
    assert adjusted_rand_score(cells.labels[500:], found[500:]) == 1
    assert model.names(pd.RangeIndex(2)).tolist() == ["0_0", "0_1", "1_0", "1_1"]


def test_tiny_clusters_empty_cells_and_copies_keep_their_rows(cells):
    counts = cells.counts[:100].toarray()
    counts[:10], counts[60:] = 0, counts[60]
    labels = ["empty"] * 10 + ["lone"] + ["mixed"] * 49 + ["copies"] * 40
    found = find_subclusters(counts, labels, 0)
    assert [name.partition("_")[0] for name in found] == labels
    assert set(found[60:]) == {"copies_0"}


def test_bad_input_is_named(cells):
    with pytest.raises(InputError, match="log-normalised"):
        find_subclusters(cells.counts.log1p(), cells.labels)
    with pytest.raises(InputError, match="one value for each of the 600"):
        find_subclusters(cells.counts, cells.labels[1:])


@pytest.mark.parametrize(
    ("name", "hidden"),
    [
        ("pbmc3k", ["NK", "Naive CD4 T", "Memory CD4 T", "CD14+ Mono", "FCGR3A+ Mono"]),
        ("snare_cortex", ["InP", "InS", "InV", "InN"]),
    ],
)
def test_related_types_are_apart_at_one_of_the_levels(name, hidden):
    cells, types = labelled_cells(name)
    labels = make_clustering_pipeline(random_state=0).fit_predict(cells)
    levels = [best_f1(types, found) for found in (labels, find_subclusters(cells, labels, 0))]
    best = pd.concat(levels, axis=1).max(axis=1)
    assert (best[hidden] >= 0.7).all()
