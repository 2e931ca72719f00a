import gzip
import io
import sys

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite

from skcellmix import NBResidualNormalizer, check_cells
from skcellmix._core._tables import as_table, made_unique
from skcellmix.exceptions import DataLossWarning, InputError, RemarkWarning
from skcellmix.io import read_counts
from skcellmix.io._h5ad import open_h5ad
from tests.data import CASES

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
    with pytest.raises(ValueError, match=r"cells\.h5ad named 'count'. Did you mean 'counts'"):
        read_counts(path, layer="count")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match="cut short"):
        read_counts(path)


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    (tmp_path / "a.h5ad").write_text("x")
    with pytest.raises(ImportError, match="pip install anndata"):
        read_counts(tmp_path / "a.h5ad")


# anndata remarks on the repeated symbol in these files.
repeats = pytest.mark.filterwarnings("ignore:Variable names are not unique")


def assert_same_counts(ours, theirs):
    assert_array_equal(ours.X.toarray(), theirs.X.toarray())
    assert list(ours.var_names) == list(theirs.var_names)


@repeats
def test_macos_twins_in_a_folder_are_ignored():
    assert_same_counts(read_counts(CASES / "tenx_appledouble"), read_counts(CASES / "plain.h5ad"))


@repeats
@pytest.mark.parametrize("name", ["citeseq.h5ad", "filtered_feature_bc_matrix.h5"])
def test_antibodies_are_left_out_of_every_format(name):
    with pytest.warns(DataLossWarning, match="4 features of type 'Antibody Capture'"):
        counts = read_counts(CASES / name)
    assert_same_counts(counts, read_counts(CASES / "plain.h5ad"))


def test_cell_rangers_older_h5(tmp_path):
    matrix = sparse.csr_array(COUNTS)
    parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr")}
    names = {"genes": "E1 E2 E3", "gene_names": "A B C", "barcodes": "AAAC-1 AAAG-1"}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_group("mm10").update(
            parts | {"shape": [3, 2]} | {k: np.array(v.split(), "S") for k, v in names.items()}
        )
    assert_array_equal(read_counts(tmp_path / "a.h5").X.toarray(), COUNTS)
    assert list(read_counts(tmp_path / "a.h5").var_names) == ["A", "B", "C"]
    assert list(read_counts(tmp_path / "a.h5", gene_column="id").var_names) == ["E1", "E2", "E3"]


@repeats
def test_cellxgene_gives_raw_counts_under_symbols():
    with pytest.warns(RemarkWarning, match=r"X is normalised, so \.raw\.X is read"):
        counts = read_counts(CASES / "cellxgene.h5ad")
    assert_same_counts(counts, read_counts(CASES / "plain.h5ad"))
    as_stored = read_counts(CASES / "cellxgene.h5ad", layer="X", gene_column="id")
    assert as_stored.X.max() < 10
    assert as_stored.var_names.str.startswith("ENSG").all()


def test_cells_in_rows_are_refused_until_stated(tmp_path):
    with pytest.raises(InputError, match="cells in rows") as caught:
        read_counts(CASES / "cells_in_rows.csv.gz")
    assert caught.value.parameter == "cells_in_rows"
    expected = pd.read_csv(CASES / "cells_in_rows.csv.gz", index_col=0)
    counts = read_counts(CASES / "cells_in_rows.csv.gz", cells_in_rows=True)
    assert_array_equal(counts.X.toarray(), expected)
    assert list(counts.obs_names) == list(expected.index)

    pd.DataFrame(COUNTS, ["a", "b"], ["Actb", "Gapdh", "Rpl13"]).to_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match="cells in rows"):
        read_counts(tmp_path / "a.csv")
    assert read_counts(tmp_path / "a.csv", cells_in_rows=False).X.shape == (3, 2)


@pytest.mark.parametrize(
    "kinds", [["GEX", "GEX", "ADT"], ["gex", "gex", "ATAC"], ["protein_coding", "lncRNA", "Peaks"]]
)
def test_only_genes_are_kept_under_any_name_for_their_kind(kinds, write_h5ad):
    data = anndata.AnnData(COUNTS, var=pd.DataFrame({"feature_types": kinds}, list("ABC")))
    with pytest.warns(DataLossWarning, match=kinds[2]):
        assert list(read_counts(write_h5ad(data)).var_names) == ["A", "B"]
    with pytest.warns(DataLossWarning, match=kinds[2]):
        assert list(as_table(data).columns) == ["A", "B"]
    with pytest.raises(InputError, match="none is a gene"):
        read_counts(write_h5ad(data[:, 2:].copy()))


@pytest.mark.parametrize(
    ("cells", "genes"),
    [(["x", "y"], ["Actb", "Gapdh", "Rpl13"]), (["ACGTACGTACGTAC-1", "TTGTACGTACGTAC-1"], "ABC")],
)
def test_genes_in_rows_are_refused_until_stated(cells, genes, write_h5ad):
    table = pd.DataFrame(COUNTS.T, list(genes), cells)
    path = write_h5ad(anndata.AnnData(table))
    with pytest.raises(InputError, match="genes in rows"):
        read_counts(path)
    assert_array_equal(read_counts(path, cells_in_rows=False).X.toarray(), COUNTS)
    for given in (table, anndata.AnnData(table)):
        with pytest.raises(InputError, match=r"genes in rows.*transpose.*`cells_in_rows=True`"):
            NBResidualNormalizer().fit(given)
        assert len(check_cells(read_counts(given, cells_in_rows=True))) == 3


@pytest.mark.parametrize("corner", ["## BD Rhapsody\n## v2\nCell_Index", "barcode"])
def test_a_column_that_numbers_the_cells_is_not_of_genes(corner, tmp_path):
    (tmp_path / "a.csv").write_text(f"{corner},CD3E,CD19,LYZ\n8123,0,2,1\n40211,5,0,0\n")
    with pytest.raises(InputError, match="cells in rows"):
        read_counts(tmp_path / "a.csv")
    assert_array_equal(read_counts(tmp_path / "a.csv", cells_in_rows=True).X.toarray(), COUNTS)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_half_precision(form, write_h5ad):
    path = write_h5ad(anndata.AnnData(form(COUNTS)))
    with h5py.File(path, "r+") as file:
        key = "X" if form is np.asarray else "X/data"
        file[key] = file.pop(key)[:].astype("float16")
    assert_array_equal(read_counts(path).X.toarray(), COUNTS)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_matrix])
def test_wide_indices_are_narrowed(form, write_h5ad):
    path = write_h5ad(anndata.AnnData(form(COUNTS)))
    with h5py.File(path, "r+") as file:
        for key in ("X/indices", "X/indptr"):
            file[key] = file.pop(key)[:].astype("int64")
    assert read_counts(path).X.indices.dtype == np.int32


def test_a_block_reads_only_its_own_rows(write_h5ad, monkeypatch):
    matrix = open_h5ad(write_h5ad(anndata.AnnData(sparse.eye(500, format="csr"))), None)[0]
    parts, read = [], h5py.Dataset.__getitem__
    monkeypatch.setattr(
        h5py.Dataset, "__getitem__", lambda *key: parts.append(part := read(*key)) or part
    )
    assert_array_equal(matrix[100:110].toarray(), np.eye(500)[100:110])
    assert max(map(np.size, parts)) == 11


def test_a_10x_folder_with_genes_as_its_barcodes(tmp_path):
    barcodes = b"ACGTACGTACGTAA\nACGTACGTACGTAC\nACGTACGTACGTAG\n"
    write_10x(tmp_path, "", {"genes.tsv": barcodes, "barcodes.tsv": b"CD3E\nHBB\n"})
    with pytest.raises(InputError, match="genes as its barcodes"):
        read_counts(tmp_path)


@pytest.mark.parametrize("index", ["gene_ids", "gene_symbols"])
def test_scanpys_two_kinds_of_name(index, write_h5ad):
    var = pd.DataFrame({"gene_ids": ["E1", "E2", "E3"], "gene_symbols": ["A", "B", "C"]})
    path = write_h5ad(anndata.AnnData(COUNTS, var=var.set_index(index).rename_axis(None)))
    assert list(read_counts(path).var_names) == ["A", "B", "C"]
    assert list(read_counts(path, gene_column="id").var_names) == ["E1", "E2", "E3"]


@pytest.mark.parametrize(
    "headed",
    [
        {"genes.tsv": b"gene_id\tsymbol\nE1\tA\nE2\tB\nE3\tC\n"},
        {"genes.tsv": b"x\nA\nB\nC\n", "barcodes.tsv": b"Barcode\nAAAC-1\nAAAG-1\n"},
    ],
)
def test_a_header_above_the_genes_or_barcodes(headed, tmp_path):
    write_10x(tmp_path, "", headed)
    counts = read_counts(tmp_path)
    assert (list(counts.var_names), counts.obs_names[0]) == (["A", "B", "C"], "AAAC-1")


@pytest.mark.filterwarnings("ignore::anndata.OldFormatWarning", "ignore::FutureWarning")
def test_a_file_from_an_early_anndata(tmp_path):
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        file["X"] = COUNTS
        file["obs"] = np.array([(b"a",), (b"b",)], [("index", "S1")])
        file["var"] = np.array([(b"A",), (b"B",), (b"C",)], [("index", "S1")])
    counts = read_counts(tmp_path / "old.h5ad")
    assert (list(counts.var_names), counts.X.sum()) == (["A", "B", "C"], 8)


def write_matrix(path, values):
    mmwrite(text := io.BytesIO(), sparse.coo_array(values))
    path.write_bytes(gzip.compress(text.getvalue()) if path.suffix == ".gz" else text.getvalue())


LAYOUTS = {
    "GSM1_matrix-P1.mtx.gz": {
        "GSM1_barcodes-P1.tsv": "a\nb\n",
        "GSM1_genes-P1.tsv": "E1\tA\nE2\tNA\nE3\tC\n",
        "GSM2_barcodes-P2.tsv": "c\n",
    },
    "cells_x_genes.mtx": {
        "cells_x_genes.barcodes.txt": "a\nb\n",
        "cells_x_genes.genes.txt": "E1\nE2\nE3\n",
        "cells_x_genes.genes.names.txt": "A\nNA\nC\n",
    },
    "count_matrix.mtx": {
        "cell_metadata.csv": "bc_wells,sample\na,s1\nb,s2\n",
        "all_genes.csv": "gene_id,gene_name,genome\nE1,A,hg38\nE2,NA,hg38\nE3,C,hg38\n",
    },
}


@pytest.mark.parametrize("matrix", LAYOUTS)
def test_the_matrices_of_other_pipelines(matrix, tmp_path):
    write_matrix(tmp_path / matrix, COUNTS.T if "GSM" in matrix else COUNTS)
    for name, text in LAYOUTS[matrix].items():
        (tmp_path / name).write_text(text)
    for path in (tmp_path, tmp_path / matrix):
        counts = read_counts(path)
        assert_array_equal(counts.X.toarray(), COUNTS)
        assert (list(counts.obs_names), list(counts.var_names)) == (["a", "b"], ["A", "NA", "C"])
    assert list(read_counts(tmp_path, gene_column="id").var_names) == ["E1", "E2", "E3"]


def test_a_folder_of_folders_names_those_with_counts(tmp_path):
    (inner := tmp_path / "raw_feature_bc_matrix").mkdir()
    write_10x(inner, ".gz", {"genes.tsv": b"E1\tA\nE2\tB\nE3\tC\n"})
    with pytest.raises(InputError, match=r"Give the folder in it .*raw_feature_bc_matrix"):
        read_counts(tmp_path)


@pytest.mark.parametrize("column", ["gene_name", "Symbol", "_index"])
def test_symbols_are_found_where_other_tools_keep_them(column, write_h5ad):
    var = pd.DataFrame({"names": ["A", "B", "C"]}, index=["0", "1", "2"])
    var["feature_type"] = ["Gene Expression", "Gene Expression", "Antibody Capture"]
    data = anndata.AnnData(COUNTS.astype(float), var=var)
    data.raw, data.X = data.copy(), np.log1p(data.X)
    with h5py.File(path := write_h5ad(data), "r+") as file:
        # As SeuratDisk leaves it, which AnnData refuses to write.
        table = file["raw/var"]
        table.move("_index", "number")
        table.move("names", column)
        table.attrs["_index"], table.attrs["column-order"] = "number", [column, "feature_type"]
    with pytest.warns(DataLossWarning, match="Antibody Capture"):
        assert list(read_counts(path, layer="raw").var_names) == ["A", "B"]


def test_biotypes_are_no_kinds_of_feature(write_h5ad):
    var = pd.DataFrame({"feature_type": ["protein_coding", "lncRNA", "rRNA"]}, index=[*"ABC"])
    assert read_counts(write_h5ad(anndata.AnnData(COUNTS, var=var))).shape == (2, 3)


@pytest.mark.parametrize(
    ("names", "unique"),
    [("S S-1 S", "S S-1 S-2"), ("S S S-1", "S S-2 S-1"), ("S S S-1 S-1 S", "S S-2 S-1 S-1-1 S-3")],
)
def test_a_numbered_name_never_takes_a_genes_own(names, unique):
    assert made_unique(pd.Index(names.split())).tolist() == unique.split()
