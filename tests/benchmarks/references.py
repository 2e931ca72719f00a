"""The accuracy of the ready references whose files are among the public data."""

import os

import pandas as pd

from skcellmix import deconvolve
from tests.data import public
from tests.deconvolution import library, panel
from tests.deconvolution.comparison.cohorts import cohort

# Each counted type, by a part of the reference's names.
TISSUES = {
    ("human/blood", "whole_blood_cytof"): library.LINEAGES
    | {"Myeloid": "onocyte", "Neutrophils": "Neutrophil|Granulocyte"},
    ("mouse/spleen", "mouse_blood"): {
        "B": "B.cell|Plasma",
        "T": "T.cell",
        "NK": "NK",
        "Mono": "Monocyte|Macrophage",
        "Granulocytes": "Granulocyte",
    },
    ("human/retina", "retina"): {
        "RGC": "ganglion",
        "AC": "amacrine",
        "BC": "bipolar",
        "Rod": "rod",
        "Cone": "cone",
        "MG": "Muller",
    },
}


def accuracy_fractions():
    os.environ["SKCELLMIX_HOME"], rows = str(public("data/library")), {}
    for name in ("human/blood", "human/immune", "human/tumour"):
        scores = [library.blood_score(name, samples) for samples in ("hoek", "finotello", "monaco")]
        rows[name, "three sets of mononuclear cells"] = pd.DataFrame(scores).mean()
    for (name, tissue), parts in TISSUES.items():
        lengths = "human" if tissue == "retina" else False
        options = {"lineages": library.lineages(name, parts), "gene_lengths": lengths}
        table = deconvolve(name, panel.bulk(f"tissues/{tissue}"), **options)
        truth = panel.truth(f"tissues/{tissue}").rename(columns={"Monocytes": "Myeloid"})[[*parts]]
        equal = panel.measures(0 * table + 1, truth)["rmse"]
        rows[name, tissue] = pd.Series({**panel.measures(table, truth), "equal shares": equal})
    print(pd.DataFrame(rows).T.round(3).to_string())
    tumours = cohort("colorectal")
    table = deconvolve("human/colon", tumours.bulk, gene_lengths="human", unknown=True)
    r = table["Content"].corr(tumours.sheet["purity"])
    print(f"human/colon: Content against the tumours' purity, r = {r:.2f}")


def accuracy_names():
    os.environ["SKCELLMIX_HOME"] = str(public("data/library"))
    for name, cells in library.NAMED:
        right, commonest = library.name_score(name, cells)
        print(f"{name} names {cells}: {right:.1%} right; the commonest lineage has {commonest:.1%}")


BENCHMARKS = [accuracy_fractions, accuracy_names]
