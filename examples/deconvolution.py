"""From single cells to a clinical model, on simulated data.

Labelled cells give a signature, the signature turns patients' bulk samples into
cell-type fractions, and the fractions predict an outcome under cross-validation.
"""

import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skcellmix import BayesSVC, CellFractionTransformer, SignatureBuilder, deconvolve
from skcellmix.datasets import make_counts, make_pseudobulk

cells = make_counts(2000, random_state=0)
reference, donors = slice(0, 1000), slice(1000, None)
builder = SignatureBuilder()
builder.fit(cells.counts[reference], cells.labels[reference], genes=cells.genes)

# Other cells make up 60 patients. Those rich in type 0 tend to relapse.
patients = make_pseudobulk(
    cells.counts[donors], cells.labels[donors], 60, genes=cells.genes, random_state=0
)
risk = patients.fractions["type 0"] + np.random.default_rng(0).normal(0, 0.05, 60)
relapsed = risk > risk.quantile(0.65)

table = deconvolve(builder.signature_, patients.mixtures, n_permutations=100, random_state=0)
errors = table[patients.fractions.columns] - patients.fractions
print(table.head(3).round(3).to_string())
print(f"Mean error of a fraction: {errors.abs().to_numpy().mean():.3f}")

model = make_pipeline(CellFractionTransformer(builder.signature_), BayesSVC(random_state=0))
scores = cross_val_score(model, patients.mixtures.T, relapsed, scoring="balanced_accuracy")
print(f"Balanced accuracy for relapse: {scores.mean():.2f}")
