import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline

from skcellmix import (
    DiffusionMapEmbedding,
    JaccardLouvainClusterer,
    NBResidualNormalizer,
    find_contaminants,
    make_clustering_pipeline,
)
from skcellmix.datasets import make_counts
from tests.data import labelled_cells


@pytest.mark.parametrize("setting", [{}, {"n_neighbors": 9, "resolution": 1.0}])
def test_planted_contaminants_are_found(setting):
    data = make_counts(3000, 2000, [50, 30, 16.4, 2.6, 1], random_state=0)
    clusterer = JaccardLouvainClusterer(random_state=0, **setting)
    labels = make_pipeline(NBResidualNormalizer(), DiffusionMapEmbedding(), clusterer).fit_predict(
        data.counts
    )
    markers = [data.markers[name][0] for name in ("type 3", "type 4")]
    table = find_contaminants(data.counts, labels, markers, genes=data.genes)
    assert list(table) == ["size", *markers, "contaminant"]
    flagged = table["contaminant"][labels]
    assert f1_score(np.isin(data.labels, ["type 3", "type 4"]), flagged) >= 0.95


def test_exactly_a_third_is_not_over_a_third():
    table = find_contaminants(np.array([[1], [0], [0], [1], [1], [0]]), list("aaabbb"), [0])
    assert table["contaminant"].to_dict() == {"a": False, "b": True}


def test_bad_input_is_named(cells):
    with pytest.raises(ValueError, match=r"no marker gene 'GEN12'. Did you mean 'GENE12'"):
        find_contaminants(cells.counts, cells.labels, ["GEN12"], genes=cells.genes)
    with pytest.raises(ValueError, match="no gene names"):
        find_contaminants(cells.counts, cells.labels, ["GENE12"])
    with pytest.raises(ValueError, match="negative values"):
        find_contaminants(cells.counts.toarray() - 1, cells.labels, "gene12", genes=cells.genes)


@pytest.mark.parametrize("seed", range(2))
def test_the_platelets_of_pbmc3k_are_flagged(seed):
    cells, types = labelled_cells("pbmc3k")
    labels = make_clustering_pipeline(random_state=seed).fit_predict(cells)
    flagged = find_contaminants(cells, labels, "PPBP")["contaminant"].to_numpy()[labels]
    assert np.sum(types[flagged] == "Platelet") >= 10
    assert flagged.sum() <= 25


def test_a_symbol_of_two_genes_is_detected_where_either_is():
    counts = np.array([[1, 0], [0, 2], [0, 0], [3, 3]])
    assert find_contaminants(counts, [0] * 4, "A", genes=["A", "A"]).loc[0, "A"] == 0.75
