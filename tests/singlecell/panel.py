"""The panel of labelled single-cell sets, and how it is scored."""

import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from tests.singlecell import best_f1

SETS = [
    "pbmc3k",
    "zheng",
    "cellbench",
    "hao",
    "kang_ifnb",
    "zilionis_lung",
    "rnamix",
    "romanov_neurons",
    "cbmc",
    "hashed_lines",
    "baron",
    "pancreas_e15",
    "pig_airway",
    "haber_intestine",
    "zeisel_interneurons",
]


def score(truth, labels):
    """Give ARI and AMI, and count the types of 15 cells to 3% that a cluster has at F1 ≥ 0.7."""
    sizes = truth.value_counts()
    rare = sizes.index[(sizes >= 15) & (sizes < 0.03 * len(truth))]
    return {
        "ari": adjusted_rand_score(truth, labels),
        "ami": adjusted_mutual_info_score(truth, labels),
        "rare_found": (best_f1(truth, labels)[rare] >= 0.7).sum(),
        "rare": len(rare),
        "clusters": len(set(labels)),
    }


def types_found(truth, *levels):
    """Count the types of 15 cells or more that a cluster of some level has at F1 ≥ 0.7."""
    best = pd.concat([best_f1(truth, labels) for labels in levels], axis=1).max(axis=1)
    return int(((best >= 0.7) & (truth.value_counts()[best.index] >= 15)).sum())


def overall(scores: pd.DataFrame):
    return scores.agg({"ari": "mean", "ami": "mean", "rare_found": "sum"})
