import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcellmix import find_markers
from tests.data import labelled_cells


def test_planted_markers_come_first_with_the_stated_measures(cells):
    table = find_markers(cells.counts, cells.labels, 10, genes=cells.genes)
    counts = pd.DataFrame(cells.counts.toarray(), columns=cells.genes)
    scaled = counts.div(counts.sum(axis=1), axis=0) * counts.sum(axis=1).median()
    assert table["cluster"].tolist() == np.repeat(list(cells.markers), 10).tolist()
    for name, rows in table.groupby("cluster"):
        assert set(rows["gene"]) <= set(cells.markers[name])
        inside, outside = (scaled[rows["gene"]][(cells.labels == name) == b] for b in (True, False))
        assert_allclose(rows["fold_change"], (inside.mean() + 0.1) / (outside.mean() + 0.1))
        assert_allclose(rows["detected_inside"], (inside > 0).mean())
        assert_allclose(rows["detected_outside"], (outside > 0).mean())


def test_one_huge_count_makes_no_marker():
    counts = np.full((40, 3), 50)
    counts[:, 1:] = 0
    counts[0, 1], counts[:20, 2] = 500, 2
    assert find_markers(counts, [0] * 20 + [1] * 20).query("cluster == 0")["gene"].tolist() == [2]


def test_pbmc3k_gives_the_textbook_markers():
    top = find_markers(*labelled_cells("pbmc3k"), 5).groupby("cluster")["gene"].agg(set)
    known = {"B": "CD79A", "NK": "GNLY", "Platelet": "PPBP", "CD14+ Mono": "S100A8", "DC": "FCER1A"}
    assert {name: gene for name, gene in known.items() if gene in top[name]} == known


def test_a_lone_cluster_an_empty_cell_and_logged_values(cells):
    assert find_markers(cells.counts, np.zeros(600)).empty
    counts = cells.counts.toarray()
    counts[0] = 0
    assert np.isfinite(find_markers(counts, cells.labels)["fold_change"]).all()
    with pytest.raises(ValueError, match="log-normalised"):
        find_markers(np.log1p(counts), cells.labels)
