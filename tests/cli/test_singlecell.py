import anndata
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcellmix import make_clustering_pipeline
from skcellmix.cli import main
from tests.cli import run


def test_cluster_writes_labels_flags_and_coordinates(cells, h5ad):
    table = run(
        f"cluster cells.h5ad -o out.tsv --covariates batch --markers {cells.markers['type 3'][0]}"
    )
    assert list(table)[:4] == ["cluster", "contaminant", "DMC1", "DMC2"]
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
        run(f"cluster cells.h5ad -o out.tsv {option}")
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
    assert_array_equal(result.obsm["X_pca"], result.obsm["X_skcellmix"])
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
