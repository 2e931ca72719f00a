import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skcellmix import SignatureBuilder, deconvolve
from skcellmix.cli import main
from skcellmix.datasets import make_pseudobulk
from tests.cli import run
from tests.data import CASES, public, public_table


def test_deconvolve_writes_the_table_and_prints_the_diagnosis(bulk, capsys):
    table = run("deconvolve sig.tsv mix.tsv -o out.tsv --permutations 9 --absolute sig.score")
    expected = deconvolve(
        bulk.signature,
        bulk.mixtures,
        n_permutations=9,
        absolute="sig.score",
        flags=True,
        random_state=0,
    )
    assert_frame_equal(table, expected, atol=1e-8)
    printed = capsys.readouterr().out
    for finding in [
        "Method: cibersort",
        "Scale: linear",
        "symbols, 200 shared",
        "100%  type 3",
        "Samples that pass: 6 of 6",
    ]:
        assert finding in printed


def test_deconvolve_takes_a_gene_map_and_shows_warnings_on_one_line(bulk, capsys):
    np.log2(bulk.mixtures + 1).rename("p{}".format).to_csv("probes.csv")
    pd.Series(bulk.mixtures.index, "p" + bulk.mixtures.index).to_csv("map.csv")
    table = run("deconvolve sig.tsv probes.csv -o out.tsv --gene-map map.csv")
    assert_frame_equal(table, deconvolve("sig.tsv", "mix.tsv", flags=True), atol=1e-7)
    assert capsys.readouterr().err.startswith("warning: Sample 'sample 0'")


def test_deconvolve_reproduces_the_abis_optimum():
    table = run(
        [
            "deconvolve",
            public("data/abis/signature.tsv"),
            public("data/abis/bulk.tsv"),
            "-o",
            "out.tsv",
        ]
    )
    expected = public_table("reference/abis_optimum.tsv").drop(columns="nu")
    assert_allclose(table[expected.columns], expected, rtol=0, atol=1e-4)


def test_signature_from_h5ad_or_a_table_of_repeated_types(cells, h5ad, capsys):
    expected = SignatureBuilder().fit(cells.counts, cells.labels, genes=cells.genes).signature_
    assert_frame_equal(run("signature cells.h5ad --label Type --validate -o out.tsv"), expected)
    assert "confused_with" in capsys.readouterr().out
    pd.DataFrame(cells.counts.T.toarray(), cells.genes, cells.labels).to_csv("cells.csv")
    assert_frame_equal(run("signature cells.csv -o out.tsv"), expected)
    pd.read_csv("cells.csv", index_col=0).to_csv("renamed.csv")
    assert_frame_equal(run("signature renamed.csv -o out.tsv"), expected)


def test_clusters_become_a_signature_and_calibrated_lineages(cells, h5ad, write_h5ad, capsys):
    data = anndata.read_h5ad(h5ad)
    numbers = 5 * data.obs["type"].str[-1].astype(int)
    pd.DataFrame({"cluster": numbers, "contaminant": False})[::-1].rename_axis("cell").to_csv(
        "clusters.tsv", sep="\t"
    )
    signature = run("signature cells.h5ad --labels clusters.tsv -o out.tsv")
    assert list(signature) == ["0", "5", "10", "15"]
    assert_allclose(signature, SignatureBuilder().fit(data, numbers).signature_)
    data.obs["cluster"] = pd.Categorical(numbers)
    write_h5ad(data)
    assert main(["signature", "cells.h5ad", "-o", "built.tsv"]) == 0
    assert_frame_equal(pd.read_csv("built.tsv", sep="\t", index_col=0), signature)

    bulk = make_pseudobulk(data, numbers, 5, random_state=0)
    lengths = pd.Series(np.arange(800) + 500, cells.genes, name="length")
    lengths.to_csv("lengths.csv")
    bulk.mixtures.mul(lengths, axis=0).to_csv("counts.csv")
    lineages = {0: "T", 5: "T"}
    pd.Series(lineages, name="lineage").to_csv("lineages.csv", header=False)
    measured = pd.DataFrame(
        {"T": [50, 40], "10": [20, 30], "15": [30, None]}, bulk.mixtures.columns[:2]
    )
    measured.to_csv("measured.csv")
    table = run(
        "deconvolve built.tsv counts.csv --gene-lengths lengths.csv --lineages lineages.csv "
        "--measured measured.csv --unknown -o out.tsv"
    )
    expected = deconvolve(
        signature, bulk.mixtures, lineages=lineages, measured=measured, unknown=True, flags=True
    )
    assert list(table)[:4] == ["T", "10", "15", "Unknown"]
    assert_frame_equal(table, expected, atol=1e-7)
    assert "lognormal, with gene factors" in capsys.readouterr().out


def test_labels_for_some_cells_or_for_none(h5ad, capsys):
    labels = anndata.read_h5ad(h5ad).obs["type"]
    labels[2:].to_csv("labels.csv")
    run("signature cells.h5ad --labels labels.csv -o out.tsv")
    assert "'c0', 'c1' has no label" in capsys.readouterr().err
    labels.add_suffix("-1").to_csv("labels.csv")
    assert main(["signature", "cells.h5ad", "--labels", "labels.csv", "-o", "out.tsv"]) == 1
    assert "must name each cell once" in capsys.readouterr().err


def test_flags_are_in_the_file(bulk):
    bulk.mixtures.assign(empty=0, mixed_up=bulk.mixtures.to_numpy()[::-1, 0]).to_csv("bad.csv")
    table = run("deconvolve sig.tsv bad.csv --method lognormal -o out.tsv")
    assert table["Flag"].tolist() == ["ok"] * 6 + ["no fit", "unexplained"]


def test_signature_takes_cibersorts_class_file(capsys):
    command = ["signature", CASES / "reference_sample.txt", "--shares", "rna", "-o", "out.tsv"]
    signature = run([*command, "--classes", CASES / "pheno.txt"])
    assert list(signature) == ["B", "Mono", "T"]
    assert "warning" not in capsys.readouterr().err
    assert run(command).shape[1] == 6
    assert "(Option: --classes)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "remark"), [("unlabelled_cells", "has no label"), ("cellxgene", ".raw.X is read")]
)
def test_signature_from_files_as_they_come(name, remark, capsys):
    signature = run(["signature", CASES / f"{name}.h5ad", "--label", "cell_type", "-o", "out.tsv"])
    assert signature.columns.str.fullmatch(r"type \d").all()
    assert signature.index[:-1].str.startswith("GEN").all()
    assert remark in capsys.readouterr().err


def test_what_cluster_writes_makes_a_signature(h5ad):
    for output in ("clusters.tsv", "clustered.h5ad"):
        assert main(["cluster", "cells.h5ad", "-o", output]) == 0
    signature = run("signature cells.h5ad --labels clusters.tsv -o out.tsv")
    assert list(signature) == ["0", "1", "2", "3"]
    assert_frame_equal(run("signature clustered.h5ad -o out.tsv"), signature)


def test_samples_without_a_header():
    files = [CASES / "sig.tsv", CASES / "htseq_three.tsv"]
    table = run(["deconvolve", *files, "--header", "none", "-o", "out.tsv"])
    expected = deconvolve(CASES / "sig.tsv", CASES / "mix.tsv")
    assert_allclose(table[["B", "T", "Mono"]], expected[["B", "T", "Mono"]], atol=1e-8)


def test_profiles_are_written_beside_the_signature(cells, h5ad, capsys):
    builder = SignatureBuilder().fit(cells.counts, cells.labels, genes=cells.genes)
    command = ["signature", "cells.h5ad", "--label", "type", "-o", "built.tsv", "--profiles"]
    assert main([*command, "./built.tsv"]) == 1
    assert main([*command, "profiles.csv"]) == 0
    assert_frame_equal(pd.read_csv("profiles.csv", index_col=0), builder.profiles_)
    pooled = make_pseudobulk(cells.counts, cells.labels, 4, genes=cells.genes, random_state=0)
    pooled.mixtures.to_csv("bulk.csv")
    table = run("deconvolve built.tsv bulk.csv --no-adapt -o out.tsv")
    expected = deconvolve(builder.signature_, pooled.mixtures, adapt=False, flags=True)
    assert_frame_equal(table, expected, atol=1e-7)
    assert capsys.readouterr().out.count("shares of cells") == 2
