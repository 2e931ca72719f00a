"""Remake the manual's pictures: ``python -m tests.make_images``."""

import contextlib
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from skcellmix import deconvolve, plotting
from tests.benchmarks.singlecell_accuracy import draw_pancreas
from tests.data import ROOT, public, public_table
from tests.deconvolution.comparison.cohorts import cohort
from tests.test_manual import run_page

if __name__ == "__main__":
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        for guide in ("deconvolution", "comparing", "single-cells", "clinical"):
            run_page(ROOT / "docs" / f"{guide}.md")
        table = deconvolve(public("data/abis/signature.tsv"), public("data/abis/bulk.tsv"))
        ax = plotting.plot_agreement(table, public_table("data/abis/truth.tsv"))
        ax.set_xlabel("Fraction by flow cytometry")
        ax.figure.savefig("abis.png")
        genes = cohort("tuberculosis").compare("diagnosis", baseline="latent").genes
        plotting.plot_gene_changes(genes).figure.savefig("tuberculosis.png")
        draw_pancreas("pancreas.png")
        for image in Path().glob("*.png"):
            shutil.copy(image, ROOT / "docs" / "images")
