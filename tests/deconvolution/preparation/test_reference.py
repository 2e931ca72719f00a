"""Ready references: a simulated one from a server on loopback, and the real ones at hand."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import rdata
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import skcellmix as cm
from skcellmix.cli import main
from skcellmix.deconvolution import Signature
from skcellmix.exceptions import InputError, RemarkWarning
from skcellmix.io import _library
from skcellmix.report import make_comparison_report
from tests.clinical.cohort import quiet
from tests.data import public
from tests.deconvolution.comparison.cohorts import KNOWN, cohort
from tests.deconvolution.library import blood_score

NAME, PLACE = "human/lung", "Human/Adult/Lung_HCA.RData"


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Serve a simulated lung in the library's layout, and list what was asked for."""
    data = cm.datasets.make_mixtures(6, 600, 4, noise=0.05, random_state=0)
    catalogue, asked = _library.catalogue().copy(), []
    file = tmp_path.joinpath("host", *catalogue.loc[NAME, ["repository", "commit", "path"]])
    file.parent.mkdir(parents=True)
    profiles = 100 * data.signature / data.signature.sum()
    stored = {
        "profile_matrix": profiles.set_axis(profiles.index.astype(object)),
        "cellGroups": {"first two": np.array(["type 0", "type 1"])},
        "metadata": pd.DataFrame({"Citation": ["A simulated lung."]}, dtype=object),
    }
    rdata.write_rda(file, stored)
    catalogue.loc[NAME, "sha256"] = hashlib.sha256(file.read_bytes()).hexdigest()

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "host"))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    monkeypatch.setattr(_library, "HOST", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(_library, "catalogue", lambda: catalogue)
    monkeypatch.setenv("SKCELLMIX_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)

    def stop():
        server.shutdown()
        server.server_close()

    kept, truth = tmp_path / "home" / PLACE, data.fractions
    yield SimpleNamespace(
        file=file, kept=kept, asked=asked, stop=stop, truth=truth, bulk=profiles @ truth.T
    )
    stop()


def test_a_reference_is_downloaded_once_and_only_when_it_is_named(host, capsys):
    assert main(["references"]) == 0
    listed = capsys.readouterr().out
    assert listed.count(" cell types, ") == 44
    assert "Danaher" in listed
    with pytest.raises(FileNotFoundError, match="has not been downloaded"):
        cm.fetch_reference(NAME, download_if_missing=False)
    assert host.asked == []
    reference = cm.fetch_reference("Human/Lung")
    assert reference.lineages == {f"type {i}": f"type {i}" for i in (2, 3)} | dict.fromkeys(
        ["type 0", "type 1"], "first two"
    )
    assert reference.citation.endswith("A simulated lung.")
    assert_allclose(reference.profiles.sum(), 1e6)
    assert main(["references", NAME]) == 0
    assert "(downloaded)" not in listed
    assert "(downloaded)\n    type 0, type 1, type 2, type 3" in capsys.readouterr().out
    assert len(host.asked) == 1
    assert host.kept.read_bytes() == host.file.read_bytes()


def test_a_changed_file_is_refused_from_the_host_and_from_the_cache(host):
    right = host.file.read_bytes()
    host.file.write_bytes(right + b" ")
    with pytest.raises(InputError, match="is not the file that skcellmix knows, and is refused"):
        cm.fetch_reference(NAME)
    assert list(host.kept.parent.iterdir()) == []
    host.kept.write_bytes(right)
    cm.fetch_reference(NAME)
    host.kept.write_bytes(right + b" ")
    with pytest.raises(InputError, match="its SHA-256 differs"):
        cm.fetch_reference(NAME)


def test_without_a_network_the_error_gives_the_address_and_the_folder(host):
    host.stop()
    with pytest.raises(InputError, match="could not be downloaded") as error:
        cm.fetch_reference(NAME)
    assert f"{_library.HOST}/Nanostring" in str(error.value)
    assert f"the folder {host.kept.parent}." in str(error.value)


def test_a_misspelt_name_is_corrected_and_a_file_comes_first(host, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'human/blood'"):
        cm.deconvolve("human/blod", host.bulk)
    with pytest.raises(FileNotFoundError, match="A ready reference is named like human/blood"):
        cm.deconvolve("blood", host.bulk)
    (tmp_path / "human").mkdir()
    host.bulk.iloc[:, :2].to_csv(NAME, sep="\t")
    assert cm.deconvolve(NAME, host.bulk.iloc[:, :1]).iloc[0, 0] == pytest.approx(1, abs=0.01)
    assert host.asked == []


def test_the_name_serves_wherever_a_path_does(host):
    table = cm.deconvolve(NAME, host.bulk)
    assert_allclose(table[host.truth.columns], host.truth, atol=0.01)
    assert "A simulated lung" in table.attrs["diagnosis"]["reference"]
    reference = cm.fetch_reference(NAME)
    assert_frame_equal(cm.deconvolve(reference, host.bulk), table)
    assert_frame_equal(cm.deconvolve(reference.signature, host.bulk), table, atol=1e-4)
    for source in (NAME, reference):
        transformer = clone(cm.CellFractionTransformer(source, lineages=source))
        shares = transformer.fit(host.bulk.T).transform(host.bulk.T)
        assert_allclose(shares[:, 0], host.truth.iloc[:, :2].sum(axis=1), atol=0.01)
    assert len(cm.compare_expression(NAME, host.bulk, table, [0, 1] * 3)) == 600
    host.bulk.to_csv("bulk.tsv", sep="\t")
    assert main(["deconvolve", NAME, "bulk.tsv", "-o", "out.tsv"]) == 0


def test_markers_are_picked_among_the_genes_that_the_samples_have(host):
    signature = cm.fetch_reference(NAME).signature
    others = host.bulk.drop(signature.index, errors="ignore")
    with pytest.raises(InputError, match="The mixtures lack"):
        cm.deconvolve(signature, others)
    assert_allclose(cm.deconvolve(NAME, others)[host.truth.columns], host.truth, atol=0.02)


def test_another_species_spelling_is_warned_of(host):
    mice = host.bulk.rename(str.capitalize)
    with pytest.warns(RemarkWarning, match="human/lung only if letter case is ignored"):
        assert_frame_equal(cm.deconvolve(NAME, mice), cm.deconvolve(NAME, host.bulk))
    with pytest.warns(RemarkWarning, match="only if letter case is ignored"):
        cm.name_clusters(mice.T.round(), range(6), NAME)


def test_a_change_that_its_lineage_does_not_share_is_doubted(host):
    rng, groups = np.random.default_rng(0), np.arange(12) % 2
    shares = rng.dirichlet([200] * 4, 12) + np.outer(groups, [0.15, -0.15, 0.1, -0.1])
    bulk = cm.fetch_reference(NAME).profiles.dot(shares.T) * rng.lognormal(0, 0.1, (600, 12))
    with pytest.warns(RemarkWarning, match="'type 0', 'type 1' is mostly cancelled"):
        found = cm.compare_groups(NAME, bulk, groups, profiles=False)
    assert (found.differences["q_value"][:3] < 0.05).all()
    assert found.differences["traded"].tolist() == [True, True, False, False]
    assert "Do not rely on the change in type 0, type 1." in make_comparison_report(found)


def test_the_catalogue_is_the_published_one():
    theirs = pd.read_csv(public("data/library/catalogue.tsv"), sep="\t", index_col="path")
    ours, columns = _library.catalogue().set_index("path"), ["repository", "commit", "sha256"]
    assert ours[columns].to_dict() == theirs[columns].to_dict()


@quiet
@pytest.mark.usefixtures("library")
@pytest.mark.parametrize(
    ("more", "higher"), [("", "Neutrophil"), ("--lineages human/blood", "Granulocyte")]
)
def test_ready_blood_finds_what_is_known_of_tuberculosis(more, higher, tmp_path):
    folder, out = public("data/studies/tuberculosis"), tmp_path / "out.tsv"
    options = f"--group diagnosis --baseline latent --gene-lengths human {more}"
    files = [
        folder / "bulk.tsv.gz",
        folder / "samples.tsv",
        "-o",
        out,
        "--report",
        tmp_path / "r.html",
    ]
    assert main(["compare", "human/blood", *map(str, files), *options.split()]) == 0
    types, genes = (pd.read_table(p, index_col=0) for p in (out, tmp_path / "out_genes.tsv"))
    assert types.loc[higher, "effect"] > 0
    assert types.loc[higher, "q_value"] < 0.05
    assert genes.loc[KNOWN["tuberculosis"]].eval("q_value < 0.05 and effect > 0").sum() >= 7
    assert "Danaher et al. 2022" in (tmp_path / "r.html").read_text(encoding="utf-8")


@quiet
@pytest.mark.usefixtures("library")
def test_ready_blood_works_on_arrays_and_follows_counted_cells():
    sepsis = cohort("sepsis")
    table = cm.compare_fractions("human/blood", sepsis.bulk, sepsis.sheet["diagnosis"])
    assert table.loc["Neutrophil", "effect_low"] > 0
    assert blood_score("human/immune", "finotello")["rmse"] < 0.1


@quiet
@pytest.mark.usefixtures("library")
def test_a_table_of_profiles_is_not_asked_whether_it_was_joined():
    profiles = cm.fetch_reference("human/tumour").profiles
    assert len(cm.SignatureBuilder().fit(profiles.T, profiles.columns).profiles_) == len(profiles)


@quiet
@pytest.mark.usefixtures("library")
def test_genes_that_a_short_reference_lacks_are_credited_to_no_type():
    tumours, known = cohort("colorectal"), cm.fetch_reference("human/tumour").profiles.index
    with pytest.warns(RemarkWarning, match="The profiles have only"):
        found = cm.compare_groups(
            "human/tumour", tumours.bulk, tumours.sheet["subtype"], gene_lengths="human"
        )
    named = found.genes.index[found.genes["cell_type"] != "cannot tell"]
    assert len(named) > 0
    assert named.str.upper().isin(known.str.upper()).all()
    assert found.unexplained is None


@quiet
@pytest.mark.usefixtures("library")
def test_a_panel_of_genes_raises_no_alarm_of_missing_cells():
    study = cohort("tuberculosis")
    some = study.bulk[study.bulk.mean(axis=1) > 50].sample(500, random_state=0)
    found = cm.compare_groups("human/blood", some, study.sheet["diagnosis"], gene_lengths="human")
    assert found.unexplained is None


@pytest.mark.usefixtures("library")
@pytest.mark.parametrize(("species", "gene"), [("human", "TTN"), ("mouse", "Ttn")])
def test_ready_lengths(species, gene):
    lengths = _library.fetch_lengths(species)
    assert lengths[gene] > 20 * lengths.median() > 10_000


def test_genes_that_no_type_expresses_are_no_anchors_of_a_short_list():
    rng = np.random.default_rng(0)
    levels = np.r_[rng.uniform(100, 1000, 700), np.full(300, 0.1)]
    profiles = pd.DataFrame(levels[:, None] * rng.lognormal(0, 0.4, (1000, 3)), columns=[*"ABC"])
    picked = Signature.whole(profiles).picked()
    assert picked.anchors.any()
    assert picked.values.index[picked.anchors].max() < 700
