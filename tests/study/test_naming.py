import anndata
import numpy as np
import pandas as pd
import pytest

from skcellmix import SignatureBuilder, cluster_cells, fetch_reference, name_clusters
from skcellmix.exceptions import InputError, RemarkWarning
from skcellmix.study._naming import name_sums
from tests.data import labelled_cells, study_cells
from tests.deconvolution import panel

TYPES = [f"type {i}" for i in range(4)]


@pytest.fixture(scope="module")
def builder(cells):
    return SignatureBuilder().fit(cells.counts[:300], cells.labels[:300], cells.genes)


@pytest.fixture(scope="module")
def counts(cells):
    return pd.DataFrame(cells.counts[300:].toarray(), columns=cells.genes)


@pytest.fixture(scope="module")
def clusters(cells):
    return pd.Series([3 - TYPES.index(label) for label in cells.labels[300:]])


def test_any_signature_names_the_clusters(builder, counts, clusters, tmp_path):
    builder.signature_.to_csv(tmp_path / "signature.tsv", sep="\t")
    plain = builder.profiles_.loc[pd.unique(np.concatenate(list(builder.markers_.values())))]
    for signature in (builder.signature_, tmp_path / "signature.tsv", plain / 7):
        table = name_clusters(counts, clusters, signature)
        assert table["cell_type"].to_dict() == dict(enumerate(TYPES[::-1]))
        assert table["confidence"].between(0.7, 1).all()
        assert (table["share"] > 0.8).all()


def test_a_table_of_all_genes_names_them_too(builder, counts, clusters):
    table = name_clusters(counts, clusters, builder.profiles_)
    assert table["cell_type"].tolist() == TYPES[::-1]


def test_the_kind_of_table_changes_nothing(builder, cells, counts, clusters):
    expected = name_clusters(counts, clusters, builder.signature_)
    data = anndata.AnnData(cells.counts[300:], var=pd.DataFrame(index=cells.genes))
    for table in [
        name_clusters(data, clusters.to_numpy(), builder.signature_),
        name_clusters(cells.counts[300:], clusters, builder.signature_, genes=cells.genes),
        name_sums(counts.groupby(clusters).sum(), builder.signature_),
    ]:
        pd.testing.assert_frame_equal(table, expected)
    alone = name_clusters(counts, clusters.where(clusters == 2), builder.signature_)
    assert alone["cell_type"].tolist() == [expected.loc[2, "cell_type"]]


@pytest.mark.parametrize("lacking", [["type 0"], ["type 1", "type 3"]])
def test_a_type_that_the_signature_lacks_is_unknown(cells, counts, lacking):
    kept = np.flatnonzero(~np.isin(cells.labels[:300], lacking))
    builder = SignatureBuilder().fit(cells.counts[kept], cells.labels[kept], cells.genes)
    table = name_clusters(counts, cells.labels[300:], builder.signature_)
    assert table["cell_type"].tolist() == ["unknown" if t in lacking else t for t in TYPES]
    assert "unknown" not in table["closest"].tolist()


def test_shuffled_genes_and_empty_clusters_are_unknown(builder, counts, clusters):
    sums = counts.groupby(clusters).sum()
    sums.loc[0], sums.loc[1] = 0, np.random.default_rng(0).permutation(sums.loc[1])
    table = name_sums(sums, builder.signature_)
    assert table["cell_type"].tolist() == ["unknown", "unknown", "type 1", "type 0"]
    assert name_sums(sums[:1], builder.signature_)["confidence"].tolist() == [0]


def test_faults_are_named(builder, counts, clusters):
    with pytest.raises(InputError, match="no gene names"):
        name_clusters(counts.to_numpy(), clusters, builder.signature_)
    with pytest.raises(InputError, match="share 0 genes"):
        name_clusters(counts.add_prefix("x"), clusters, builder.signature_)
    few = [name.removeprefix("anchor:") for name in builder.signature_.index[[0, *range(-9, -1)]]]
    with pytest.raises(InputError, match=r"lack .* marker genes"):
        name_clusters(counts[few], clusters, builder.signature_)
    with pytest.raises(InputError, match="share 1 genes"):
        name_clusters(
            counts.rename(columns=lambda g: g if g == few[0] else f"x{g}"),
            clusters.map(TYPES.__getitem__),
            builder.signature_,
        )
    with pytest.raises(InputError, match="log-normalised"):
        name_clusters(np.log1p(counts), clusters, builder.signature_)
    with pytest.raises(InputError, match="No cell has a cluster"):
        name_clusters(counts, [None] * 300, builder.signature_)
    with pytest.warns(RemarkWarning, match="lack most markers of 'type 2'"):
        name_clusters(counts.drop(columns=builder.markers_["type 2"]), clusters, builder.signature_)


@pytest.mark.filterwarnings("ignore:The counts lack most markers")
def test_blood_is_named_and_pancreas_is_not():
    table = name_clusters(*labelled_cells("pbmc3k"), panel.signature("hao")).drop("Platelet")
    lineages = panel.lineages()
    assert table["cell_type"].map(lineages).tolist() == table.index.map(lineages).tolist()
    all_genes = SignatureBuilder().fit(*labelled_cells("zheng")).profiles_
    for signature in (panel.signature("hao"), all_genes):
        assert set(name_clusters(*labelled_cells("baron"), signature)["cell_type"]) == {"unknown"}


def siblings(rng):
    """Types a, b and c share a lineage's 60 markers, and each of five types has 6 of its own."""
    profiles = pd.DataFrame(np.tile(rng.lognormal(3, 1, (500, 1)), 5), columns=list("abcxy"))
    profiles.iloc[:60, :3] *= 20
    for column, start in enumerate(range(100, 200, 20)):
        profiles.iloc[start : start + (6 if column < 3 else 20), column] *= 200
    return profiles.rename("G{}".format)


def test_a_missing_sibling_is_unknown_or_takes_the_lineages_name():
    profiles = siblings(np.random.default_rng(0))
    sums, reference = profiles.T.round(), profiles.drop(columns="c")[:200]
    assert name_sums(sums, reference)["cell_type"].tolist() == ["a", "b", "unknown", "x", "y"]
    table = name_sums(sums, reference, lineages={"a": "abc", "b": "abc"})
    assert table["cell_type"].tolist() == ["a", "b", "abc", "x", "y"]


def test_a_distant_platform_keeps_the_names():
    rng = np.random.default_rng(0)
    profiles = siblings(rng)
    sums = profiles.T * rng.lognormal(0, 2, 500)
    assert name_sums(sums.round(), profiles[:200])["cell_type"].tolist() == list("abcxy")


def test_anchors_that_no_type_expresses_give_no_scale():
    profiles = siblings(np.random.default_rng(0))
    silent = pd.DataFrame(1e-3, [f"S{i}" for i in range(2000)], profiles.columns)
    sums = pd.concat([profiles, silent + 30]).T.round()
    table = name_sums(sums, pd.concat([profiles, silent]))
    assert table["cell_type"].tolist() == list("abcxy")


@pytest.mark.filterwarnings("ignore:The counts lack most markers")
def test_nk_cells_do_not_pass_for_killer_t_cells():
    known, types = labelled_cells("pbmc3k")
    kept = (types != "NK").to_numpy()
    signature = SignatureBuilder().fit(known[kept], types[kept]).signature_
    table = name_clusters(*labelled_cells("zheng"), signature)
    assert table.loc["CD56+ NK", ["closest", "cell_type"]].tolist() == ["CD8 T", "unknown"]
    assert panel.lineages()[table["cell_type"]["CD8+ Cytotoxic T"]] == "T"


@pytest.mark.usefixtures("library")
def test_lymphocytes_are_unknown_in_other_tissues():
    cells, labels = labelled_cells("pbmc3k")
    assert set(name_clusters(cells, labels, "human/pancreas")["cell_type"]) == {"unknown"}
    names = name_clusters(cells, labels, "human/retina")["cell_type"]
    assert set(names[["B", "NK", "CD8 T", "Naive CD4 T", "Memory CD4 T"]]) == {"unknown"}


@pytest.mark.usefixtures("library")
def test_a_ready_type_without_relatives_has_one_spelling():
    cells, labels = labelled_cells("baron")
    names = name_clusters(cells, labels, "human/pancreas")["cell_type"]
    assert set(names) <= {*fetch_reference("human/pancreas").profiles, "unknown"}


@pytest.mark.filterwarnings("ignore:Cell type 'Eryth'")
@pytest.mark.filterwarnings("ignore:The counts lack most markers")
def test_monocytes_keep_their_name_in_another_study_and_under_a_treatment():
    table = name_clusters(*labelled_cells("pbmc3k"), panel.signature("kang_ifnb"))
    assert table["cell_type"][["CD14+ Mono", "FCGR3A+ Mono"]].tolist() == ["CD14 Mono", "CD16 Mono"]
    cells = study_cells("interferon")
    labels = cells.obs["sample"].astype(str) + " " + cells.obs["label"].astype(str)
    names = name_clusters(cells, labels, panel.signature("hao"))["cell_type"]
    assert names[names.index.str.contains("CD14")].tolist() == ["Monocytes"] * 4


@pytest.mark.filterwarnings("ignore:Cell type 'endothelial' has under")
@pytest.mark.parametrize("lacking", ["alpha", "beta", "delta", "gamma"])
def test_an_endocrine_type_that_the_other_donor_lacks_is_unknown(lacking):
    cells, labels = labelled_cells("baron")
    own = (cells.obs["batch"] == "human2").to_numpy()
    known = ~own & (labels != lacking).to_numpy()
    signature = SignatureBuilder().fit(cells[known], labels[known]).signature_
    names = name_clusters(cells[own], labels[own], signature)["cell_type"]
    assert names.tolist() == ["unknown" if name == lacking else name for name in names.index]


@pytest.mark.usefixtures("library")
def test_every_sample_of_a_stimulated_study_has_its_monocytes():
    reference = "human/immune"
    cells = cluster_cells(study_cells("interferon"), reference, random_state=0).cells
    found = cells["cell_type"].str.startswith("CD14").groupby(cells["sample"], observed=True).sum()
    assert found.between(80, 130).all()


@pytest.mark.usefixtures("library")
def test_nuclei_are_named_from_whole_cells_of_another_platform():
    reference = "mouse/brain"
    cells, labels = labelled_cells("snare_cortex")
    names = name_clusters(cells, labels, reference)["cell_type"]
    known = {
        "^E[0-9]|^In|^Clau": "Neuron",
        "^Ast": "Astrocyte",
        "^Oli": "oligo",
        "^OPC": "precursor",
    }
    right = [
        labels.str.contains(own) & names[labels].str.contains(theirs).to_numpy()
        for own, theirs in known.items()
    ]
    assert np.any(right, axis=0).mean() > 0.9
