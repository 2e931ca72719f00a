"""From raw counts, through clusters and their markers, to a signature and fractions.

The data are simulated: six cell types, and two contaminants at 2.6% and 1% of the cells.
"""

import numpy as np
import pandas as pd

from skcellmix import (
    SignatureBuilder,
    deconvolve,
    find_contaminants,
    find_markers,
    find_subclusters,
    make_clustering_pipeline,
)
from skcellmix.datasets import make_counts, make_pseudobulk

cells = make_counts(6000, 3000, [25, 20, 16, 14, 12, 9.4, 2.6, 1], random_state=0)
types, planted = [f"type {i}" for i in range(6)], ["type 6", "type 7"]
counts, truth = cells.counts[:3000], cells.labels[:3000]

labels = make_clustering_pipeline(random_state=0).fit_predict(counts)
subclusters = find_subclusters(counts, labels, random_state=0)
print(f"{len(set(labels))} clusters and {len(set(subclusters))} subclusters, as no type is hidden")

# Remove the clusters that express a contaminant's marker.
unwanted = [cells.markers[name][0] for name in planted]
evidence = find_contaminants(counts, labels, unwanted, genes=cells.genes)
flagged, truly = evidence["contaminant"].to_numpy()[labels], np.isin(truth, planted)
print(f"Removed {flagged.sum()} cells, with {(flagged & truly).sum()} of the {truly.sum()} planted")

# Name each cluster by its best marker that is known. With real cells you would look them up.
known = {gene: name for name, genes in cells.markers.items() for gene in genes}
markers = find_markers(counts, labels, genes=cells.genes)
print(markers.groupby("cluster").head(1).round(2).to_string(index=False))
names = markers["gene"].map(known).groupby(markers["cluster"]).first()
named = pd.Series(labels).map(names).to_numpy()

signature = SignatureBuilder().fit(counts[~flagged], named[~flagged], genes=cells.genes).signature_
print("Signature of {} genes for {} types".format(*signature.shape))

# Pool bulk samples from cells that took no part so far, and estimate their fractions.
unseen = np.isin(cells.labels, types) & (np.arange(6000) >= 3000)
bulk = make_pseudobulk(
    cells.counts[unseen], cells.labels[unseen], 20, genes=cells.genes, random_state=0
)
errors = deconvolve(signature, bulk.mixtures)[types] - bulk.fractions
print(f"Mean error of a fraction: {errors.abs().mean(axis=None):.3f}")
print(f"With equal shares it would be {(bulk.fractions - 1 / 6).abs().mean(axis=None):.3f}")
