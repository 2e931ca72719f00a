"""Remake the manual's pictures: ``python -m tests.make_images``."""

import contextlib
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from skcellmix import cluster_cells, deconvolve, plotting
from tests.benchmarks.singlecell_accuracy import draw_pancreas
from tests.data import ROOT, public, public_table, study_cells
from tests.deconvolution.comparison.cohorts import cohort
from tests.test_manual import run_page

if __name__ == "__main__":
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        for guide in ("deconvolution", "comparing", "single-cells", "clinical"):
            Path(guide).mkdir()
            with contextlib.chdir(guide):
                run_page(ROOT / "docs" / f"{guide}.md")
        table = deconvolve(public("data/abis/signature.tsv"), public("data/abis/bulk.tsv"))
        ax = plotting.plot_agreement(table, public_table("data/abis/truth.tsv"))
        ax.set_xlabel("Fraction by flow cytometry")
        ax.figure.savefig("abis.png")
        genes = cohort("tuberculosis").compare("diagnosis", baseline="latent").genes
        plotting.plot_gene_changes(genes).figure.savefig("tuberculosis.png")
        os.environ["SKCELLMIX_HOME"], cells = str(public("data/library")), study_cells("interferon")
        study = cluster_cells(cells, "human/immune", batch="sample", random_state=0)
        genes = study.compare(cells.obs.groupby("sample", observed=True)["condition"].first()).genes
        ax = plotting.plot_gene_changes(genes)
        ax.set_xlabel("Change within the type, stimulated against control (log2)")
        ax.figure.savefig("interferon.png")
        draw_pancreas("pancreas.png")
        for image in Path().rglob("*.png"):
            shutil.copy(image, ROOT / "docs" / "images")
