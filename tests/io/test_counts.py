import gzip
import io
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite

from skcellmix.io import read_counts

COUNTS = np.array([[0, 2, 1], [5, 0, 0]])


def write_10x(folder, suffix, features):
    matrix = io.BytesIO()
    mmwrite(matrix, sparse.coo_array(COUNTS.T))
    files = {"matrix.mtx": matrix.getvalue(), "barcodes.tsv": b"AAAC-1\nAAAG-1\n", **features}
    for name, content in files.items():
        (folder / (name + suffix)).write_bytes(gzip.compress(content) if suffix else content)


def test_10x_version_2(tmp_path):
    write_10x(tmp_path, "", {"genes.tsv": b"E1\tNA\nE2\tCD19\nE3\tCD19\n"})
    counts = read_counts(tmp_path)
    assert_array_equal(counts.X.toarray(), COUNTS)
    assert list(counts.var_names) == ["NA", "CD19", "CD19"]
    assert list(counts.obs_names) == ["AAAC-1", "AAAG-1"]


def test_10x_version_3_keeps_only_genes(tmp_path):
    features = b"E1\tA\tGene Expression\nE2\tB\tGene Expression\nC\tC\tAntibody Capture\n"
    write_10x(tmp_path, ".gz", {"features.tsv": features})
    with pytest.warns(UserWarning, match="Antibody Capture"):
        assert_array_equal(read_counts(tmp_path).X.toarray(), COUNTS[:, :2])


def test_a_damaged_10x_folder(tmp_path):
    with pytest.raises(ValueError, match=r"exactly one matrix\.mtx"):
        read_counts(tmp_path)
    write_10x(tmp_path, "", {"genes.tsv": b"E1\tA\n"})
    with pytest.raises(ValueError, match="3 genes, but the files beside it name 2 and 1"):
        read_counts(tmp_path)


def test_h5ad_prefers_its_counts_layer(tmp_path, write_h5ad):
    data = anndata.AnnData(
        np.log1p(COUNTS), pd.DataFrame({"type": [1, 2]}, ["a", "b"]), layers={"counts": COUNTS}
    )
    data.raw = anndata.AnnData(np.c_[COUNTS, COUNTS])
    path = write_h5ad(data)
    assert_array_equal(read_counts(path).X.toarray(), COUNTS)
    assert_array_equal(read_counts(path, layer="X").X.toarray(), np.log1p(COUNTS))
    assert len(read_counts(path, layer="raw").var_names) == 6
    assert read_counts(path).obs["type"].to_dict() == {"a": 1, "b": 2}
    with pytest.raises(ValueError, match=r"no layer 'count'. Did you mean 'counts'"):
        read_counts(path, layer="count")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match="cut short"):
        read_counts(path)


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    (tmp_path / "a.h5ad").write_text("x")
    with pytest.raises(ImportError, match="pip install anndata"):
        read_counts(tmp_path / "a.h5ad")
