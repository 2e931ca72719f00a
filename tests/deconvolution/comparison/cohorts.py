"""Real cohorts whose answers are known, and mixtures of real patients' own cells."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from skcellmix import SignatureBuilder, compare_groups
from skcellmix.io import read_counts
from tests.data import public, public_table
from tests.deconvolution import panel

KNOWN = {
    "tuberculosis": [
        *["GBP5", "BATF2", "ANKRD22", "FCGR1A", "SERPING1"],
        *["GBP1", "C1QB", "CD274", "SEPT4", "DUSP3"],
    ],
    "sepsis": ["CD177", "HP", "OLFM4", "ARG1", "IL1R2", "S100A12", "MMP9", "RETN", "GPR84"],
}
# These only name a cell type, so composition explains their changes.
NAMING = ["CD3D", "CD3E", "CD2", "CD247", "MS4A1", "CD79A", "CD19", "KLRF1", "FCGR3B", "CSF3R"]
NAMES = ["tuberculosis", "sepsis", "whole_blood_cytof", "colorectal", "yellow_fever"]
# The myeloid cells of two groups, and how many times as common they are in the second.
STATES = {
    "state": (("Proinflammatory", "SPP1"), 1),
    "state and share": (("Proinflammatory", "SPP1"), 3),
    "share": (("SPP1", "SPP1"), 3),
}
BLOOD = "tissues/whole_blood_cytof"


class Cohort(NamedTuple):
    bulk: pd.DataFrame
    sheet: pd.DataFrame
    builder: SignatureBuilder
    options: dict

    def compare(self, groups, genes=True, **options):
        groups = self.sheet[groups] if isinstance(groups, str) else groups
        options = self.options | {"profiles": self.builder.profiles_ if genes else None} | options
        return compare_groups(self.builder.signature_, self.bulk, groups, **options)


@cache
def sorted_blood():
    profiles = panel.bulk(BLOOD, "profiles").T
    labels = panel.side_file("whole_blood_cytof", "labels.tsv")[profiles.index]
    return SignatureBuilder(rna_content=None).fit(profiles, labels)


@cache
def blood_cells(name):
    return SignatureBuilder().fit(*panel.reference(name))


@cache
def tumour_cells():
    """Return the sums of 23 patients' stromal and immune cells, by patient and state."""
    return read_counts(public("data/studies/colorectal/reference.h5ad"))


@cache
def stroma():
    cells = tumour_cells()
    return SignatureBuilder(rna_content=None).fit(cells, cells.obs["label"])


@cache
def cohort(name):
    if name == "whole_blood_cytof":
        counted = panel.truth(BLOOD)["Neutrophils"]
        sheet = pd.DataFrame({"neutrophils": np.where(counted > counted.median(), "more", "fewer")})
        options = {"gene_lengths": False}
        return Cohort(panel.bulk(BLOOD), sheet.set_axis(counted.index), sorted_blood(), options)
    bulk, sheet = panel.bulk(f"studies/{name}"), public_table(f"data/studies/{name}/samples.tsv")
    if name == "colorectal":
        return Cohort(bulk, sheet, stroma(), {"gene_lengths": lengths()})
    options = {"scale": "log2", "min_coverage": 0} if name == "yellow_fever" else {}
    return Cohort(bulk, sheet, sorted_blood(), options)


@cache
def lengths():
    return public_table("data/studies/lengths.tsv.gz").iloc[:, 0]


def patients(states, more_myeloid=1, seed=0):
    """Mix 10 + 10 patients' own cells, with one state of myeloid cells in each group."""
    cells, rng = tumour_cells(), np.random.default_rng(seed)
    sums, obs = pd.DataFrame(cells.X.toarray(), cells.obs.index, cells.var_names), cells.obs
    usual = pd.Series(
        {"B": 0.1, "Endo": 0.1, "Fib": 0.2, "Myeloid": 0.15, "Plasma": 0.1, "T": 0.35}
    )
    donors = rng.permutation(sorted(set(obs["donor"])))[:20]
    groups, mixtures = pd.Series(np.repeat(["first", "second"], 10), donors), {}
    for donor, second in (groups == "second").items():
        own = (obs["donor"] == donor) & (
            (obs["label"] != "Myeloid") | (obs["state"] == states[second])
        )
        types = sums[own].groupby(obs["label"].astype(str)).sum()
        weights = usual * np.where((usual.index == "Myeloid") & second, more_myeloid, 1)
        shares = pd.Series(rng.dirichlet(40 * weights), usual.index)[types.index]
        mixtures[donor] = 1e6 * shares / shares.sum() @ types.div(types.sum(axis=1), axis=0)
    return Cohort(pd.DataFrame(mixtures), groups.to_frame("group"), stroma(), {})
