"""``CellStudy.write`` gives the command's file."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import skcellmix as cm
from skcellmix.cli import _cluster, main
from skcellmix.exceptions import InputError
from skcellmix.io import read_counts
from tests.singlecell.droplets import simulated_sample, spoil

SOURCES = {
    "path": lambda: "cells.h5ad",
    "AnnData": lambda: anndata.read_h5ad("cells.h5ad"),
    "backed": lambda: anndata.read_h5ad("cells.h5ad", backed="r"),
    "Counts": lambda: read_counts("cells.h5ad")[:, :],
}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch, write_h5ad):
    monkeypatch.chdir(tmp_path)
    data = spoil(simulated_sample(150), 30, 5).to_anndata()
    data.obs["sample"], data.obsm["X_pca"] = "one", np.ones((185, 2))
    data.layers["counts"], data.X = data.X, data.X.log1p()
    write_h5ad(data)
    return data


@pytest.mark.parametrize("name", ["out.tsv", "out.csv"])
def test_a_table_is_the_commands(name):
    assert main(["cluster", "cells.h5ad", "-o", name]) == 0
    cm.cluster_cells("cells.h5ad", random_state=0).write(f"python_{name}")
    assert Path(f"python_{name}").read_bytes() == Path(name).read_bytes()


@pytest.mark.parametrize("source", SOURCES)
def test_an_h5ad_file_is_the_commands(source, data):
    assert main(["cluster", "cells.h5ad", "-o", "out.h5ad"]) == 0
    cm.cluster_cells(SOURCES[source](), random_state=0).write("python.h5ad")
    found, expected = anndata.read_h5ad("python.h5ad"), anndata.read_h5ad("out.h5ad")
    assert_frame_equal(found.obs, expected.obs)
    assert_array_equal(found.obsm["X_skcellmix"], expected.obsm["X_skcellmix"])
    assert_array_equal(read_counts("python.h5ad").X.toarray(), data.layers["counts"].toarray())
    assert ("X_pca" in found.obsm) == (source != "Counts")


def test_a_bare_matrix_is_written(data):
    cm.cluster_cells(data.layers["counts"], random_state=0).write("out.h5ad")
    found = anndata.read_h5ad("out.h5ad")
    assert_array_equal(found.X.toarray(), data.layers["counts"].toarray())
    assert found.obs["cluster"].count() == 155


def test_an_anndata_with_gaps_in_its_text_is_written_and_left_as_it_was(data):
    data.obs["note"] = np.array([None, *184 * ["seen"]])
    before = data.obs.copy()
    cm.cluster_cells(data).write("out.h5ad")
    assert anndata.read_h5ad("out.h5ad").obs["note"].count() == 184
    assert_frame_equal(data.obs, before)
    assert list(data.obsm) == ["X_pca"]


def test_a_file_with_genes_in_rows_is_written_the_right_way_round(data, write_h5ad):
    with pytest.warns(UserWarning, match="not the other layers"):
        cm.cluster_cells(write_h5ad(data.T), cells_in_rows=False).write("out.h5ad")
    assert_array_equal(anndata.read_h5ad("out.h5ad").X.toarray(), data.layers["counts"].toarray())


@pytest.mark.parametrize("source", ["path", "backed", "Counts"])
def test_the_counts_are_never_replaced(source, tmp_path, monkeypatch):
    study, before = cm.cluster_cells(SOURCES[source]()), Path("cells.h5ad").read_bytes()
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(InputError, match="one of the inputs"):
        study.write(tmp_path / "cells.h5ad")
    assert (tmp_path / "cells.h5ad").read_bytes() == before


def test_nor_are_the_reference_and_the_map():
    cells = simulated_sample(150)
    cm.SignatureBuilder().fit(cells, cells.obs["type"]).signature_.to_csv("sig.csv")
    Path("map.csv").write_text("old,new\n")
    study = cm.cluster_cells("cells.h5ad", "sig.csv", gene_map="map.csv")
    for path in ("sig.csv", "map.csv"):
        with pytest.raises(InputError, match="one of the inputs"):
            study.write(path)


def test_an_input_that_has_changed_leaves_no_file(data, write_h5ad, tmp_path):
    study = cm.cluster_cells("cells.h5ad")
    path = write_h5ad(data[::-1].copy())
    with pytest.raises(InputError, match="changed since"):
        study.write("out.h5ad")
    assert list(tmp_path.iterdir()) == [path]


def test_the_commands_outputs_appear_together_or_not_at_all(monkeypatch, tmp_path):
    def full_disk(path):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(_cluster, "make_cell_report", lambda *_: full_disk)
    assert main(["cluster", "cells.h5ad", "-o", "out.h5ad", "--report", "report.html"]) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["cells.h5ad"]


def test_an_output_can_be_clustered_again_and_again():
    assert main(["cluster", "cells.h5ad", "-o", "1.h5ad"]) == 0
    for turn in (1, 2):
        assert (
            main(
                ["cluster", f"{turn}.h5ad", "--resolution", f"{3 * turn}", "-o", f"{turn + 1}.h5ad"]
            )
            == 0
        )
    first, last = (anndata.read_h5ad(f"{turn}.h5ad").obs for turn in (1, 3))
    assert last.columns.is_unique
    assert sum(last[name].astype(str).equals(first["cluster"].astype(str)) for name in last) == 1


def test_several_inputs_of_unlike_columns_say_what_is_not_copied(data, capsys):
    data.obs["age"] = pd.array([None, *range(184)], "Int64")
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad("first.h5ad")
        data.obs["age"] = 0.5
        data.write_h5ad("second.h5ad")
    assert main(["cluster", "first.h5ad", "second.h5ad", "-o", "out.h5ad"]) == 0
    assert "not the other layers, obsm and var" in capsys.readouterr().err
    ages = anndata.read_h5ad("out.h5ad").obs["age"].astype(float)
    assert_array_equal(ages, [np.nan, *range(184), *[0.5] * 185])


@pytest.mark.parametrize("name", ["GRCh38-MT-CO1", "nduo-1", "none"])
def test_mitochondrial_genes_are_found_or_their_lack_is_said(name, data, write_h5ad, capsys):
    own = data.var_names.str.startswith("MT-")
    data = data[:, ~own | (own.cumsum() == 1)].copy()
    data.var_names = data.var_names.where(~data.var_names.str.startswith("MT-"), name)
    assert main(["cluster", str(write_h5ad(data)), "-o", "out.tsv"]) == 0
    assert ("dying cells were not looked for" in capsys.readouterr().err) == (name == "none")


@pytest.mark.filterwarnings("ignore:The values are not whole numbers")
def test_fractional_counts_are_read_though_a_block_has_only_empty_droplets(data, monkeypatch):
    monkeypatch.setattr("skcellmix.io._store.BLOCK_CELLS", 10)
    counts = data.layers["counts"].astype(float) * 0.9
    assert min(counts[start : start + 10].max() for start in range(0, 185, 10)) < 20
    cells = cm.cluster_cells(
        anndata.AnnData(counts, var=data.var), max_cells=60, random_state=0
    ).cells
    assert cells["cluster"].count() > 140
    with pytest.raises(InputError, match="log-normalised"):
        cm.cluster_cells(anndata.AnnData(counts.log1p(), var=data.var))
