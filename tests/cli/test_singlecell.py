from tests.cli import run


def test_cluster_writes_labels_flags_and_coordinates(cells, h5ad):
    table = run(
        f"cluster cells.h5ad -o out.tsv --covariates batch --markers {cells.markers['type 3'][0]}"
    )
    assert list(table)[:4] == ["cluster", "contaminant", "DMC1", "DMC2"]
    assert table.index[599] == "c599"
    assert (table["contaminant"] == (cells.labels == "type 3")).mean() > 0.99


def test_a_lower_cutoff_keeps_more_coordinates(h5ad):
    usual = run("cluster cells.h5ad -o out.tsv")
    assert run("cluster cells.h5ad -o out.tsv --eigenvalue-cutoff 0.001").shape[1] > usual.shape[1]
