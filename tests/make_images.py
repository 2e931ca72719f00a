"""Remake the manual's pictures: ``python -m tests.make_images``."""

import contextlib
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt

import skcellmix as cm
from skcellmix import plotting
from skcellmix.io import read_cohort
from tests.benchmarks.singlecell_accuracy import draw_pancreas
from tests.data import ROOT, public, public_table, study_cells
from tests.deconvolution.comparison.cohorts import cohort
from tests.test_manual import run_page


def abis():
    table = cm.deconvolve(public("data/abis/signature.tsv"), public("data/abis/bulk.tsv"))
    ax = plotting.plot_agreement(table, public_table("data/abis/truth.tsv"))
    ax.set_xlabel("Fraction by flow cytometry")
    return ax


def colorectal():
    tumours = cohort("colorectal")
    table = cm.deconvolve("human/colon", tumours.bulk, gene_lengths="human", unknown=True)
    ax = plt.subplots(figsize=(6.4, 4), layout="constrained")[1]
    for subtype, purity in tumours.sheet.groupby("subtype")["purity"]:
        ax.scatter(purity, table["Content"][purity.index], label=subtype)
    ax.set(xlabel="Purity of the tumour, from its DNA", ylabel="Content of stromal cells")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(title="Subtype", frameon=False)
    return ax


def tuberculosis():
    return plotting.plot_gene_changes(
        cohort("tuberculosis").compare("diagnosis", baseline="latent").genes
    )


def interferon():
    cells = study_cells("interferon")
    study = cm.cluster_cells(cells, "human/immune", batch="sample", random_state=0)
    genes = study.compare(cells.obs.groupby("sample", observed=True)["condition"].first()).genes
    ax = plotting.plot_gene_changes(genes)
    ax.set_xlabel("Change within the type, stimulated against control (log2)")
    return ax


def mgus2():
    X = read_cohort(public("data/studies/competing/mgus2.csv"))
    y = X.pop("outcome")
    study = {"pos_label": "progression", "competing": "death", "time": "months", "horizon": 240}
    answers = cm.cross_predict(cm.make_cohort_pipeline(), X, y, random_state=0, **study)
    return plotting.plot_survival(answers)


if __name__ == "__main__":
    os.environ["SKCELLMIX_HOME"] = str(public("data/library"))
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        for guide in ("deconvolution", "comparing", "single-cells", "clinical"):
            Path(guide).mkdir()
            with contextlib.chdir(guide):
                run_page(ROOT / "docs" / f"{guide}.md")
        for study in (abis, colorectal, tuberculosis, interferon, mgus2):
            study().figure.savefig(f"{study.__name__}.png")
        draw_pancreas("pancreas.png")
        for image in Path().rglob("*.png"):
            shutil.copy(image, ROOT / "docs" / "images")
