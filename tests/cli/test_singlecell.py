import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcellmix import SignatureBuilder, make_clustering_pipeline
from skcellmix.cli import main
from skcellmix.io import read_counts
from tests.cli import run
from tests.singlecell.droplets import simulated_sample, spoil


def test_cluster_writes_labels_flags_and_coordinates(cells, h5ad):
    table = run(
        f"cluster cells.h5ad -o out.tsv --covariates batch --markers {cells.markers['type 3'][0]}"
    )
    assert list(table)[:5] == ["cluster", "contaminant", "sample", "subcluster", "cell_type"]
    assert table[["DMC1", "DMC2"]].notna().all(axis=None)
    assert table.index[599] == "c599"
    assert (table["contaminant"] == (cells.labels == "type 3")).mean() > 0.99


def test_a_cutoff_drops_coordinates(h5ad):
    usual = run("cluster cells.h5ad -o out.tsv")
    assert run("cluster cells.h5ad -o out.tsv --eigenvalue-cutoff 0.05").shape[1] < usual.shape[1]


@pytest.mark.parametrize("recipe", ["default", "mayer"])
def test_recipes_are_those_of_python(cells, h5ad, recipe):
    expected = make_clustering_pipeline(recipe, random_state=0).fit_predict(cells.counts)
    assert_array_equal(run(f"cluster cells.h5ad -o out.tsv --recipe {recipe}")["cluster"], expected)


def test_sizes_depths_and_markers_are_shown(cells, h5ad, capsys):
    run("cluster cells.h5ad -o out.tsv --marker-table markers.csv")
    cluster, size, depth, *genes = capsys.readouterr().out.splitlines()[-1].split()
    totals = pd.Series(cells.counts.sum(axis=1))[cells.labels == "type 3"]
    assert (cluster, size, depth) == ("3", "60", str(int(totals.median())))
    assert genes == pd.read_csv("markers.csv").query("cluster == 3")["gene"][:5].tolist()
    assert set(genes) <= set(cells.markers["type 3"])


def test_an_absent_marker_is_skipped_with_a_warning(cells, h5ad, capsys):
    table = run(f"cluster cells.h5ad -o out.tsv --markers HBB {cells.markers['type 3'][0]}")
    assert table["contaminant"].sum() == 60
    assert "no marker gene 'HBB'" in capsys.readouterr().err
    assert not run("cluster cells.h5ad -o out.tsv --markers HBB")["contaminant"].any()


def test_batches_coded_as_numbers_are_categories(h5ad, write_h5ad):
    data = anndata.read_h5ad(h5ad)
    write_h5ad(anndata.AnnData(data.X, data.obs.assign(n=[0, 1, 2] * 200, word=list("abc") * 200)))
    batch, words, numbers = (
        run(f"cluster cells.h5ad -o out.tsv {option}").drop(columns="sample")
        for option in ("--batch n", "--covariates word", "--covariates n")
    )
    assert batch.equals(words)
    assert not batch.equals(numbers)


@pytest.mark.parametrize("source", ["cells.h5ad", "counts.csv"])
def test_h5ad_output_has_the_input_and_the_results(cells, h5ad, source):
    data = anndata.read_h5ad(h5ad)
    data.to_df().T.to_csv("counts.csv")
    table = run(f"cluster {source} -o out.tsv")
    assert main(["cluster", source, "-o", "out.h5ad"]) == 0
    result = anndata.read_h5ad("out.h5ad")
    assert result.obs["cluster"].dtype == "category"
    assert result.obs["cluster"].astype(int).to_dict() == table["cluster"].to_dict()
    assert_allclose(result.obsm["X_skcellmix"], table.filter(like="DMC"), atol=1e-6)
    assert list(result.obsm) == ["X_skcellmix"]
    assert_array_equal(result.to_df(), data.to_df())
    assert ("type" in result.obs) == (source == "cells.h5ad")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--batch btach", "Did you mean 'batch'? (Option: --batch)"),
        ("--resolution 1 --max-similarity 0.6", "no clusters are merged"),
        ("--marker-table out.tsv", "a file each"),
    ],
)
def test_bad_options_are_named(h5ad, capsys, options, message):
    assert main(f"cluster cells.h5ad -o out.tsv {options}".split()) != 0
    assert message in capsys.readouterr().err


@pytest.fixture
def samples(write_h5ad):
    """Two spoilt samples with the same barcodes, and a signature that lacks one of their types."""
    cells = simulated_sample(600)
    parts = [spoil(cells[i::2], 200, 10, seed=i) for i in range(2)]
    write_h5ad(parts[0].to_anndata()).rename("left.h5ad")
    parts[1].to_anndata().to_df().T[::-1].to_csv("<right>.csv")
    known = cells[cells.obs["type"] != "type 3"]
    SignatureBuilder().fit(known, known.obs["type"]).signature_.to_csv("sig.tsv", sep="\t")
    truth = [part.obs["truth"].to_numpy().copy() for part in parts]
    for i, own in enumerate(truth):
        own[:300] = cells.obs["type"][i::2]
    return np.concatenate(truth)


def test_several_samples_to_named_cells_and_a_report(samples):
    table = run(
        "cluster left.h5ad <right>.csv --batch sample --reference sig.tsv -o out.tsv "
        "--report report.html --subcluster-markers sub.tsv"
    )
    assert list(table["sample"]) == ["left"] * 510 + ["<right>"] * 510
    assert table.index.is_unique
    expected = np.where(samples == "type 3", "unknown", samples)
    assert (table["cell_type"].fillna(table["reason"]) == expected).mean() > 0.99
    assert table["cluster"].isna().equals(table["reason"].notna())
    assert table["DMC1"].isna().equals(table["reason"].notna())
    page = Path("report.html").read_text(encoding="utf-8")
    assert "400 were left out as empty droplets and 20 as dying cells" in page
    assert "on each cell's total and sample" in page
    assert "&lt;right&gt;" in page
    assert "<right>" not in page


def test_the_checks_can_be_switched_off(samples):
    table = run("cluster left.h5ad -o out.tsv --keep-all --report report.html")
    assert table["cluster"].notna().all()
    assert table["reason"].isna().all()
    assert "No barcode was filtered out" in Path("report.html").read_text(encoding="utf-8")


def test_a_signature_is_built_from_the_cells_that_were_kept(samples):
    assert main(["cluster", "left.h5ad", "-o", "cells.tsv"]) == 0
    assert run("signature left.h5ad --labels cells.tsv -o out.tsv").shape[1] == 4


def test_h5ad_output_of_several_samples(samples):
    assert main(["cluster", "left.h5ad", "<right>.csv", "-o", "out.h5ad"]) == 0
    result, counts = anndata.read_h5ad("out.h5ad"), read_counts(["left.h5ad", "<right>.csv"])
    assert_array_equal(result.X.toarray(), counts.X.toarray())
    assert list(result.obs_names) == list(counts.obs_names)
    assert result.obs["reason"].count() == 420


def test_h5ad_output_loses_none_of_the_inputs_columns(h5ad, write_h5ad):
    data = anndata.read_h5ad(h5ad)
    data.obs = data.obs.assign(cell_type="theirs", cluster=7, sample=data.obs["batch"])
    data.obsm["X_pca"], data.uns["note"] = np.ones((600, 2)), "kept"
    write_h5ad(data)
    assert main(["cluster", "cells.h5ad", "-o", "out.h5ad"]) == 0
    result = anndata.read_h5ad("out.h5ad")
    assert result.obs.loc["c1", ["cell_type", "cluster_in_file", "sample"]].tolist() == [
        "theirs",
        7,
        "b",
    ]
    assert (result.obsm["X_pca"].sum(), result.uns["note"]) == (1200, "kept")


@pytest.mark.skipif(sys.platform != "linux", reason="caps the size of files with ulimit")
@pytest.mark.parametrize("inputs", ["cells.h5ad", "cells.h5ad twin.h5ad"])
def test_a_full_disk_is_one_line_and_leaves_nothing(h5ad, inputs, tmp_path):
    Path("twin.h5ad").write_bytes(h5ad.read_bytes())
    before = set(tmp_path.iterdir())
    command = f'ulimit -f 200; "$0" -m skcellmix cluster {inputs} -o out.h5ad'
    result = subprocess.run(["sh", "-c", command, sys.executable], capture_output=True, text=True)
    assert result.returncode == 1
    (error,) = (line for line in result.stderr.splitlines() if not line.startswith("warning: "))
    assert "out.h5ad could not be written" in error
    assert set(tmp_path.iterdir()) == before


def test_h5ad_output_of_samples_whose_columns_differ(h5ad, write_h5ad):
    data = anndata.read_h5ad(h5ad)
    data.obs = data.obs.assign(batch=1, sorted=True)
    h5ad.rename("first.h5ad")
    write_h5ad(data)
    assert main(["cluster", "first.h5ad", "cells.h5ad", "-o", "out.h5ad"]) == 0
    obs = anndata.read_h5ad("out.h5ad").obs
    assert (set(obs["batch"]), obs["sorted"].count()) == ({"a", "b", "1"}, 600)
