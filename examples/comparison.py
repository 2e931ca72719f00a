"""Compare two groups of simulated bulk samples: which cell types differ, and which genes."""

import numpy as np

from skcellmix import SignatureBuilder, compare_groups
from skcellmix.datasets import make_counts

cells = make_counts(random_state=0)
builder = SignatureBuilder().fit(cells.counts, cells.labels, genes=cells.genes)
profiles = builder.profiles_

# The patients have twice as many cells of type 2, and ten genes are higher in their type 1.
rng = np.random.default_rng(0)
groups = np.repeat(["healthy", "ill"], 30)
fractions = np.r_[rng.dirichlet([30, 15, 6, 9], 30), rng.dirichlet([30, 15, 12, 9], 30)]
mixtures = profiles.dot(fractions.T)
raised = profiles["type 1"].nlargest(100).index[::10]
mixtures.loc[raised, 30:] += 3 * np.outer(profiles.loc[raised, "type 1"], fractions[30:, 1])
mixtures *= rng.lognormal(0, 0.1, mixtures.shape)

found = compare_groups(builder.signature_, mixtures, groups, profiles=profiles)
print(found.differences[["mean_healthy", "mean_ill", "effect", "q_value"]].round(3))
genes = found.genes[found.genes["q_value"] < 0.05]
traced = (genes["cell_type"].reindex(raised) == "type 1").sum()
print(f"{len(genes)} genes differ, and {traced} of the 10 planted ones are traced to type 1")
