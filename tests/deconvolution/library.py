"""The ready references that lie among the public data, and how they are scored."""

from skcellmix import deconvolve, fetch_reference

from . import panel

# The lineage of each of the blood references' types, by a part of its name.
LINEAGES = {
    "NK": r"NK|natural.killer",
    "T": r"(?:^|\.)T(?:\.|$)|Treg",
    "B": r"(?:^|\.)B(?:\.|$)|PB|plasma(?!cytoid)",
    "Myeloid": r"onocyte|DC|dendritic|macrophage",
}


def lineages(name):
    types = fetch_reference(name).profiles.columns
    return {
        t: lineage for lineage, part in LINEAGES.items() for t in types[types.str.contains(part)]
    }


def blood_score(name, samples):
    """Return `panel.measures` of the four lineages."""
    table = deconvolve(name, panel.bulk(samples), lineages=lineages(name))
    return panel.score(table[list(LINEAGES)], panel.truth(samples))
