import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skcellmix import SignatureBuilder, deconvolve
from tests.cli import run
from tests.data import public, public_table


def test_deconvolve_writes_the_table_and_prints_the_diagnosis(bulk, capsys):
    table = run("deconvolve sig.tsv mix.tsv -o out.tsv --permutations 9 --absolute sig.score")
    expected = deconvolve(
        bulk.signature, bulk.mixtures, n_permutations=9, absolute="sig.score", random_state=0
    )
    assert_frame_equal(table, expected, atol=1e-8)
    printed = capsys.readouterr().out
    for finding in [
        "Scale: linear",
        "symbols, 200 shared",
        "100%  type 3",
        "Unexplained samples: none",
    ]:
        assert finding in printed


def test_deconvolve_takes_a_gene_map_and_shows_warnings_on_one_line(bulk, capsys):
    np.log2(bulk.mixtures + 1).rename("p{}".format).to_csv("probes.csv")
    pd.Series(bulk.mixtures.index, "p" + bulk.mixtures.index).to_csv("map.csv")
    table = run("deconvolve sig.tsv probes.csv -o out.tsv --gene-map map.csv")
    assert_frame_equal(table, deconvolve("sig.tsv", "mix.tsv"), atol=1e-7)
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
