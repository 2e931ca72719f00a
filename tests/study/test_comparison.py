from dataclasses import replace
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import skcellmix as cm
from skcellmix.cli import main
from skcellmix.exceptions import DataLossWarning, InputError
from tests.clinical.cohort import quiet
from tests.data import labelled_cells, public, study_cells
from tests.report.test_clinical import words

from .groups import compare, findings, simulate


def found(table):
    return table[table["q_value"] < 0.05]


def test_a_share_and_a_types_genes_are_found():
    cells, genes = simulate(0, (6, 6), shift=5, fold=4)
    differences, changes, *_ = compare(cells)
    assert found(differences).query("effect > 0").index.tolist() == ["type 3"]
    assert (
        differences.loc["type 3", "effect_low"]
        < np.log2(5)
        < differences.loc["type 3", "effect_high"]
    )
    planted = changes[changes["cell_type"] == "type 1"].loc[genes]
    assert len(found(planted)) == 10 >= len(found(changes)) - 1
    assert planted["effect"].mean() == pytest.approx(2, abs=0.2)
    assert len(changes) == 4 * 300


@quiet
@pytest.mark.parametrize(("sizes", "n_cells"), [((2, 2), (200, 200)), ((6, 6), (400, 50))])
def test_samples_are_the_replicates_however_many_cells_they_have(sizes, n_cells):
    assert sum(any(findings(compare(simulate(seed, sizes, n_cells)[0]))) for seed in range(10)) <= 2


@pytest.mark.parametrize("form", [list, pd.Series])
def test_groups_are_never_paired_by_position(form):
    cells, _ = simulate(0)
    groups = cells.obs.groupby("sample")["condition"].first().to_numpy()
    with pytest.raises(InputError, match="do not say whose they are"):
        cm.compare_cells(cells, cells.obs["label"], cells.obs["sample"], form(groups))


@quiet
def test_a_study_whose_clusters_follow_its_groups_is_told_to_match_batches():
    cells = study_cells("interferon")
    groups = cells.obs.groupby("sample", observed=True)["condition"].first()
    for batch in (None, "sample"):
        warnings = cm.cluster_cells(cells, batch=batch, random_state=0).compare(groups).warnings
        assert any("batch='sample'" in str(w) for w in warnings) == (batch is None)


def test_blocks_and_cells_without_a_label_change_nothing(monkeypatch):
    cells, _ = simulate(0)
    labelled = cells.obs["label"].where(np.arange(len(cells)) % 7 > 0)
    plain = compare(cells[labelled.notna()])
    monkeypatch.setattr("skcellmix.io._store.BLOCK_CELLS", 130)
    other = compare(replace(cells, obs=cells.obs.assign(label=labelled)))
    assert_frame_equal(plain.differences, other.differences)
    assert_frame_equal(plain.genes, other.genes)


def test_a_type_that_one_group_lacks_has_a_share_but_no_genes():
    cells, _ = simulate(0)
    cells = cells[~cells.obs.eval("label == 'type 2' and condition == 'ill'")]
    with pytest.warns(DataLossWarning, match="'type 2', genes are not compared"):
        differences, genes, *_ = compare(cells)
    assert found(differences)["effect"].idxmin() == "type 2"
    assert genes.groupby("cell_type")["effect"].count().eq(0).tolist() == [
        False,
        False,
        True,
        False,
    ]


@quiet
def test_the_designs_of_bulk_samples_serve():
    cells, genes = simulate(0, (6, 6), fold=4)
    sheet = cells.obs.groupby("sample").first().loc[[f"S{i}" for i in range(12)]]
    sheet = sheet.assign(donor=[*"ABCDEF"] * 2, dose=np.arange(12.0), arm=[*"xy"] * 6)

    def effect(groups, *covariates, **design):
        table = cm.compare_cells(cells, *cells.obs.T.to_numpy()[:2], groups, *covariates, **design)
        return table.genes.query("cell_type == 'type 1'").loc[genes, "effect"].mean()

    groups = sheet["condition"]
    assert effect(groups, sheet[["arm"]], pairs=sheet["donor"]) == pytest.approx(2, abs=0.2)
    assert effect(groups, baseline="ill") == pytest.approx(-2, abs=0.2)
    assert effect(groups, interaction=sheet["arm"]) == pytest.approx(0, abs=0.4)
    assert effect(sheet["dose"]) == pytest.approx(
        np.polyfit(range(12), [0] * 6 + [2] * 6, 1)[0], 0.1
    )


@pytest.fixture
def files(tmp_path, monkeypatch, write_h5ad):
    monkeypatch.chdir(tmp_path)
    cells, genes = simulate(0, (3, 3), (120, 120), shift=8, fold=6)
    cells.obs.groupby("sample")[["condition"]].first().to_csv("samples.csv")
    write_h5ad(cells.to_anndata())
    cm.SignatureBuilder().fit(cells, cells.obs["label"]).signature_.to_csv("types.csv")
    return cells, genes


def test_the_command_compares_by_a_sheet_or_by_the_files_own_column(files):
    cells, genes = files
    options = "--reference types.csv --group condition -o own.h5ad"
    assert main(["cluster", "cells.h5ad", *options.split()]) == 0
    for name, rows in cells.obs.groupby("sample").indices.items():
        pd.DataFrame(cells.X[rows].toarray().T, cells.var_names, cells.obs_names[rows]).to_csv(
            f"{name}.csv"
        )
    tables = [f"S{i}.csv" for i in range(6)]
    options = (
        "--reference types.csv --sheet samples.csv --group condition -o out.h5ad --report r.html"
    )
    assert main(["cluster", *tables, *options.split()]) == 0
    for kind in ("differences", "genes"):
        own, out = (pd.read_table(f"{name}_{kind}.tsv", index_col=0) for name in ("own", "out"))
        assert_allclose(own["effect"], out["effect"])
    assert len(found(out).index.intersection(genes)) >= 8
    assert list(anndata.read_h5ad("out.h5ad").obs["condition"]) == list(cells.obs["condition"])
    text = words(Path("r.html").read_text(encoding="utf-8"))
    assert (
        text.index("Ill against healthy")
        < text.index("type 3 is higher")
        < text.index("cells fall into")
    )
    assert "For the 6 batches" in text


def test_a_sheet_that_disagrees_or_has_several_tabs_is_named(files, capsys):
    sheet = pd.read_csv("samples.csv").assign(condition=["healthy", "ill"] * 3)
    sheet.to_csv("other.csv", index=False)
    command = ["cluster", "cells.h5ad", "--group", "condition", "-o", "out.tsv", "--sheet"]
    assert main([*command, "other.csv"]) == 0
    assert "own column 'condition' disagree" in capsys.readouterr().err
    with pd.ExcelWriter("tabs.xlsx") as book:
        for name in ("first", "second"):
            sheet.to_excel(book, sheet_name=name, index=False)
    assert main([*command, "tabs.xlsx"]) == 1
    assert "in a file of its own" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sheet samples.csv", "name the column of their groups: `--group COLUMN`"),
        ("--pairs donor", "`--group COLUMN`"),
        ("--group label", "one value for each sample named 'label'"),
        ("--group diagnosis --sheet samples.csv", "no column of samples.csv called 'diagnosis'"),
        ("--group sample", "has one sample"),
    ],
)
def test_a_faulty_design_stops_the_command_before_the_work(
    options, message, files, capsys, monkeypatch
):
    monkeypatch.setattr("skcellmix.cli._cluster.cluster_cells", None)
    assert main(f"cluster cells.h5ad {options} -o out.tsv".split()) == 1
    assert message in capsys.readouterr().err


def test_no_labels_are_an_error():
    cells, _ = simulate(0)
    with pytest.raises(InputError, match="No cell has a label"):
        compare(replace(cells, obs=cells.obs.assign(label=None)))


@quiet
@pytest.mark.usefixtures("library")
def test_interferon_genes_rise_in_every_type():
    cells = study_cells("interferon")
    sheet = pd.read_table(public("data/studies/interferon/samples.tsv"), index_col=0)
    study = cm.cluster_cells(cells, "human/immune", batch="sample", random_state=0)
    for comparison in (compare(cells, pairs=sheet["donor"]), study.compare(sheet["condition"])):
        risen = found(comparison.genes).query("effect > 0")
        assert risen.index.value_counts()[["ISG15", "IFI6", "IFIT1", "MX1"]].min() >= 4
        assert found(comparison.differences).empty
    assert comparison.sizes["CD14+ monocyte"].between(80, 130).all()


@quiet
def test_blood_progenitors_are_missing_without_tal1():
    cells, _ = labelled_cells("tal1_chimera")
    effects = compare(cells, sample="batch", baseline="host").differences["effect"]
    assert effects.abs().nlargest(2).index.str.startswith("Blood progenitors").all()
    assert effects.nsmallest(2).max() < -4
