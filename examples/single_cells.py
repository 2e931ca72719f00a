"""From raw counts to clean clusters, on simulated data.

Two contaminants are planted, at 2.6% and 1% of the cells. The study's fine clustering
finds them; the remaining cells are clustered again and give a signature.
"""

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from skcellmix import (
    DiffusionMapEmbedding,
    JaccardLouvainClusterer,
    NBResidualNormalizer,
    SignatureBuilder,
    find_contaminants,
)
from skcellmix.datasets import make_counts

cells = make_counts(3000, 3000, [25, 20, 16, 14, 12, 9.4, 2.6, 1], random_state=0)
planted = ["type 6", "type 7"]
markers = [cells.markers[name][0] for name in planted]


def cluster(counts, **setting):
    clusterer = JaccardLouvainClusterer(random_state=0, **setting)
    steps = NBResidualNormalizer(), DiffusionMapEmbedding(), clusterer
    return make_pipeline(*steps).fit_predict(counts)


fine = cluster(cells.counts, n_neighbors=9, resolution=1.0)
evidence = find_contaminants(cells.counts, fine, markers, genes=cells.genes)
print(evidence[evidence["contaminant"]].round(2))
flagged, truly = (evidence["contaminant"].to_numpy()[fine], np.isin(cells.labels, planted))
print(f"Removed {flagged.sum()} cells, with {(flagged & truly).sum()} of the {truly.sum()} planted")

clean = cells.counts[~flagged]
labels = cluster(clean)
print(pd.crosstab(labels, cells.labels[~flagged], rownames=["cluster"], colnames=["truth"]))
signature = SignatureBuilder().fit(clean, labels, genes=cells.genes).signature_
print("Signature of {} genes for {} clusters".format(*signature.shape))
