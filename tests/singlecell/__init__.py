import numpy as np
import pandas as pd

from skcellmix import make_clustering_pipeline


def published(step, **changes):
    """Return a step of the published recipe: 0, 1 or 2."""
    return make_clustering_pipeline("mayer", random_state=0)[step].set_params(**changes)


def best_f1(truth, labels):
    """Score each true type against the one cluster that matches it best."""
    both = pd.crosstab(np.asarray(labels), np.asarray(truth))
    return (2 * both / np.add.outer(both.sum(axis=1).to_numpy(), both.sum().to_numpy())).max()
