import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skcellmix import find_markers
from skcellmix.exceptions import InputError
from skcellmix.singlecell.annotation._markers import Profiles, rank_markers, sum_scaled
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


def test_a_subcluster_is_compared_with_its_siblings_alone():
    counts = pd.DataFrame(
        np.repeat([[9, 1, 0, 0], [9, 0, 1, 0], [0, 0, 5, 5]], 20, axis=0),
        columns=["CD3E", "CD4", "CD8A", "LYZ"],
    )
    fine, coarse = np.repeat(["1_2", "1_10", "2_0"], 20), np.repeat([1, 1, 2], 20)
    table = find_markers(counts, fine, within=coarse)
    assert table[["cluster", "gene"]].to_numpy().tolist() == [["1_2", "CD4"], ["1_10", "CD8A"]]
    assert_allclose(table["fold_change"], 11)
    assert not table["detected_outside"].any()
    with pytest.raises(InputError, match="Subcluster 1 has cells in more than one cluster"):
        find_markers(counts, coarse, within=fine)


def test_the_sums_of_blocks_give_the_markers_of_the_whole(cells):
    codes, depth = pd.factorize(cells.labels, sort=True)[0], np.median(cells.counts.sum(axis=1))
    first, rest = (sum_scaled(cells.counts[b], codes[b], 4, depth) for b in np.s_[:2, 2:])
    merged = (first + rest).merge(np.array([0, 0, 1, 1]))
    coarse = Profiles(pd.Index([0, 1], name="cluster"), pd.RangeIndex(800), merged)
    assert_frame_equal(rank_markers(coarse, 5), find_markers(cells.counts, codes // 2, 5))
