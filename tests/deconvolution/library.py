"""The ready references that lie among the public data, and how they are scored."""

import pandas as pd

from skcellmix import cluster_cells, deconvolve, fetch_reference
from tests.data import labelled_cells

from . import panel

# The lineage of each of the blood references' types, by a part of its name.
LINEAGES = {
    "NK": r"NK|natural.killer",
    "T": r"(?:^|\.)T(?:\.|$)|Treg",
    "B": r"(?:^|\.)B(?:\.|$)|PB|plasma(?!cytoid)",
    "Myeloid": r"onocyte|DC|dendritic|macrophage",
}


# For each set of cells: a part of its labels, and of the names that are right for them.
BLOOD = {"NK": LINEAGES["NK"], "T": r"\bT\b|Treg", "^B": r"\bB\b|PB|plasma(?!cytoid)"}
BLOOD |= {"Mono|DC": LINEAGES["Myeloid"], "Platelet": "Platelet|megakaryocyte"}
RIGHT = {
    "pbmc3k": BLOOD,
    "baron": {
        "alpha": "alpha|A.cell",
        "beta": r"beta|B\.panc",
        "delta": "delta|D.cell",
        "acinar": "acinar",
        "ductal": "ductal",
    },
    "snare_cortex": {
        "^E[0-9]|^In|^Clau": "Neuron",
        "^Ast": "Astrocyte",
        "^Oli": "oligo",
        "^OPC": "precursor",
        "^Mic": "Microglia|Macrophage",
    },
}
NAMED = [("human/blood", "pbmc3k"), ("human/immune", "pbmc3k")]
NAMED += [("human/pancreas", "baron"), ("mouse/brain", "snare_cortex")]


def name_score(name, study):
    """Return the share of cells with the right lineage, of those that the reference has.

    Also return the share of the commonest, which is what one name for all would score.
    """
    cells, labels = labelled_cells(study)
    names = cluster_cells(cells, name, random_state=0).cells["cell_type"].astype(str).to_numpy()
    own = [pd.Series(names[labels.str.contains(part)]) for part in RIGHT[study]]
    right = [n.str.contains(part) for n, part in zip(own, RIGHT[study].values(), strict=True)]
    return pd.concat(right).mean(), max(map(len, own)) / sum(map(len, own))


def lineages(name, parts=LINEAGES):
    types = fetch_reference(name).profiles.columns
    return {t: lineage for lineage, part in parts.items() for t in types[types.str.contains(part)]}


def blood_score(name, samples):
    """Return `panel.measures` of the four lineages."""
    table = deconvolve(name, panel.bulk(samples), lineages=lineages(name))
    return panel.score(table[list(LINEAGES)], panel.truth(samples))
