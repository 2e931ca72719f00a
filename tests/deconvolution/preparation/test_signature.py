"""Signatures through spreadsheets and R, and those that earlier releases stored."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skcellmix import CibersortRegressor, SignatureBuilder, compare_groups, deconvolve
from skcellmix.cli import main
from skcellmix.deconvolution import Signature
from skcellmix.exceptions import InputError
from tests.data import STORED, public

SAVED = {
    "corner renamed": lambda table: table.rename_axis("Gene symbol").to_csv(sep="\t"),
    "R's write.table": lambda table: table.to_csv(sep="\t", index_label=False, quoting=2),
    "two decimals": lambda table: table.rename_axis(None).round(2).to_csv(),
    "three digits": lambda table: table.to_csv(float_format="%.3g"),
    "sorted by name": lambda table: table.sort_index().rename_axis("gene").to_csv(),
    "sorted by a type": lambda table: table.sort_values("type 1").iloc[:, ::-1].to_csv(),
    "capitals": lambda table: table.rename(str.upper).rename_axis("gene").to_csv(),
}


@pytest.mark.parametrize("way", SAVED)
def test_saving_again_changes_nothing(built, pooled, way, tmp_path):
    (tmp_path / "saved.txt").write_text(SAVED[way](built))
    expected, table = (
        deconvolve(signature, pooled.mixtures, unknown=True, flags=True)
        for signature in (built, tmp_path / "saved.txt")
    )
    assert_frame_equal(table, expected, atol=2e-3, check_like=True)


def test_dropping_a_type_keeps_the_anchors_and_the_method(cells):
    builder = SignatureBuilder(rna_content=None).fit(cells.counts, cells.labels, genes=cells.genes)
    table = builder.signature_.drop(columns="type 0").rename_axis("gene").round()
    signature = Signature.from_table(table)
    assert signature.values.index[signature.anchors].tolist() == builder.anchors_ != []
    assert (signature.built, signature.shares) == (True, "RNA")


def test_another_program_finds_only_the_markers(built, pooled):
    shared = built.index.intersection(pooled.mixtures.index)
    model = CibersortRegressor().fit(built.loc[shared].values, pooled.mixtures.loc[shared].values)
    ours = deconvolve(built, pooled.mixtures, method="cibersort")
    assert_allclose(ours[built.columns], model.fractions_, atol=1e-7)


def test_a_later_format_is_refused(built, pooled):
    with pytest.raises(InputError, match="format 3, from a later skcellmix"):
        deconvolve(built.rename(lambda name: name.replace("-v2", "-v3")), pooled.mixtures)


@pytest.mark.parametrize(
    ("folder", "options"),
    [(".", {}), ("v2", {"adapt": False}), ("v3", {"unknown": True}), (None, {})],
)
def test_stored_signatures_give_their_stored_results(folder, options):
    files = STORED / folder if folder else public("stored/v3")
    stored = pd.read_csv(files / "results.tsv", sep="\t", index_col=0)
    table = deconvolve(files / "signature.tsv", files / "mixtures.tsv", flags=True, **options)
    assert_frame_equal(table[stored.columns], stored, atol=1e-6, rtol=0, check_dtype=False)


def test_stored_profiles_compare_genes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    signature, profiles = (public(f"stored/v3/{name}.tsv") for name in ("signature", "profiles"))
    mixtures = pd.read_csv(public("stored/v3/mixtures.tsv"), sep="\t", index_col=0)
    groups = pd.Series([*"ababab"], mixtures.columns, name="group")
    planted = pd.read_csv(profiles, sep="\t", index_col=0).min(axis=1).idxmax()
    mixtures.loc[planted, groups == "b"] *= 8
    genes = compare_groups(signature, mixtures, groups, profiles=profiles).genes
    assert genes["p_value"].idxmin() == planted
    assert 1 < genes.loc[planted, "effect_low"] < 3 < genes.loc[planted, "effect_high"]
    mixtures.to_csv("bulk.csv")
    groups.rename_axis("sample").to_csv("sheet.csv")
    files = [str(signature), "bulk.csv", "sheet.csv", "--profiles", str(profiles)]
    assert main(["compare", *files, "--group", "group", "-o", "out.csv"]) == 0
    assert_allclose(pd.read_csv("out_genes.csv")["effect"], genes["effect"], atol=1e-8)


def test_the_first_formats_anchors_and_shares_are_read_from_its_numbers():
    table = pd.read_csv(STORED / "v2/signature.tsv", sep="\t", index_col=0)
    signature = Signature.from_table(table)
    n_anchors = signature.anchors.sum()
    assert n_anchors > 50
    assert signature.anchors[-n_anchors:].all()
    assert signature.shares == "cells"
    assert Signature.from_table(table / table.iloc[-1]).shares == "RNA"
