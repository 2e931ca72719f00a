"""Several samples in one call, and parts of their counts."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import train_test_split

from skcellmix.exceptions import DataLossWarning, InputError
from skcellmix.io import _store, read_counts
from skcellmix.io._counts import open_counts
from tests.io.test_counts import COUNTS, write_10x


@pytest.fixture
def files(tmp_path, write_h5ad):
    folder = tmp_path / "P1/outs/filtered_feature_bc_matrix"
    folder.mkdir(parents=True)
    write_10x(folder, ".gz", {"features.tsv": b"E1\tA\nE2\tB\nE3\tC\n"})
    obs = pd.DataFrame({"sample": "own"}, ["AAAC-1"])
    data = anndata.AnnData(np.array([[7, 8, 9, 6]]), obs, pd.DataFrame(index=list("CBAD")))
    return [folder, write_h5ad(data)]


@pytest.fixture
def counts(files):
    with pytest.warns(DataLossWarning, match=r"1 genes \('D'\) are not in every sample"):
        return read_counts(files)


def test_samples_are_joined_by_gene_name(counts):
    assert_array_equal(counts.X.toarray(), [*COUNTS, [9, 8, 7]])
    assert list(counts.var_names) == ["A", "B", "C"]
    assert list(counts.obs["sample"]) == ["P1", "P1", "cells"]
    assert list(counts.obs_names) == ["P1_AAAC-1", "P1_AAAG-1", "cells_AAAC-1"]
    assert counts.obs["sample_in_file"].iloc[-1] == "own"


def test_stated_names_are_final_and_distinct_barcodes_stay(files):
    counts = read_counts({"tumour": files[0]})
    assert counts.obs["sample"].to_dict() == {"AAAC-1": "tumour", "AAAG-1": "tumour"}


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["x/A.h5ad", "x/B.csv.gz"], ["A", "B"]),
        (["A/counts.h5ad", "B/counts.h5ad"], ["A", "B"]),
        (["A/outs/raw_feature_bc_matrix.h5", "B_filtered_feature_bc_matrix.h5"], ["A", "B"]),
        (["GSM1_matrix.mtx.gz", "GSM2_matrix.mtx.gz"], ["GSM1", "GSM2"]),
        (["A/filtered_gene_bc_matrices/hg19", "B/filtered_gene_bc_matrices/hg19"], ["A", "B"]),
        (["A.h5ad", "A.csv"], ["A.h5ad", "A.csv"]),
    ],
)
def test_samples_are_named_by_what_tells_them_apart(paths, names):
    assert list(_store.name_samples(list(map(Path, paths)))) == names


def test_samples_that_cannot_be_joined(files, tmp_path):
    (tmp_path / "ids.csv").write_text("gene,c1\nENSG1,1\nENSG2,2\n")
    with pytest.raises(InputError, match=r"'ids' \('ENSG1'.*only 0 genes in common"):
        read_counts([files[0], tmp_path / "ids.csv"])
    with pytest.raises(InputError, match="given twice"):
        read_counts([files[1], files[1]])
    with pytest.raises(InputError, match="No file"):
        read_counts([])


def test_one_of_several_matrices_in_a_folder(tmp_path):
    write_10x(tmp_path, "", {"genes.tsv": b"E1\tA\nE2\tB\nE3\tC\n"})
    for file in list(tmp_path.iterdir()):
        for sample in ("GSM1_", "GSM2_"):
            file.with_name(sample + file.name).write_bytes(file.read_bytes())
        file.unlink()
    with pytest.raises(InputError, match="matrix itself"):
        read_counts(tmp_path)
    assert list(read_counts(sorted(tmp_path.glob("*.mtx"))).obs["sample"]) == 2 * ["GSM1"] + 2 * [
        "GSM2"
    ]


def test_counts_can_be_subset(counts):
    whole, mask = counts.X.toarray(), counts.obs["sample"] == "P1"
    assert (counts.shape, len(counts)) == ((3, 3), 3)
    for key in (mask, mask[::-1], mask.to_numpy(), [0, 1], slice(2), ["P1_AAAC-1", "P1_AAAG-1"]):
        assert_array_equal(counts[key].X.toarray(), whole[:2])
        assert counts[key].obs.equals(counts.obs[:2])
    assert_array_equal(counts[:, ["C", "A"]].X.toarray(), whole[:, [2, 0]])
    assert_array_equal(counts.to_anndata().to_df().loc["cells_AAAC-1"], whole[2])
    assert [len(part) for part in train_test_split(counts, test_size=1)] == [2, 1]
    with pytest.raises(InputError, match="no gene 'Z'"):
        counts[:, "Z"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_blocks_make_up_the_whole(form, write_h5ad, monkeypatch):
    monkeypatch.setattr(_store, "BLOCK_CELLS", 7)
    values = np.random.default_rng(0).poisson(0.5, (30, 5))
    blocks = open_counts(write_h5ad(anndata.AnnData(form(values)))).blocks()
    assert len(blocks) == 5
    for block in blocks:
        assert_array_equal(block.read().toarray(), values[block.cells])
