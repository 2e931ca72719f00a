"""Simulated signatures and bulk samples."""

import numpy as np
import pandas as pd
from sklearn.utils import Bunch, check_random_state

from .._core._parameters import Seed


def make_mixtures(
    n_samples: int = 20,
    n_genes: int = 300,
    n_types: int = 6,
    *,
    noise: float = 0.2,
    random_state: Seed = None,
) -> Bunch:
    """Simulate a signature and bulk samples mixed from it.

    Expression is heavy-tailed, and cell types come in correlated lineages of about
    three, as in blood.

    Parameters
    ----------
    n_samples, n_genes, n_types : int
        Sizes.
    noise : float, default=0.2
        SD of the log-normal error on each value of the mixtures.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    Bunch
        DataFrames ``signature`` (genes × types), ``mixtures`` (genes × samples) and
        the true ``fractions`` (samples × types).

    See Also
    --------
    make_pseudobulk : Bulk samples summed from single cells.

    Examples
    --------
    >>> make_mixtures(n_samples=5, random_state=0).mixtures.shape
    (300, 5)
    """
    rng = check_random_state(random_state)
    lineage = np.arange(n_types) // 3
    log_signature = (
        rng.normal(4.0, 1.5, (n_genes, 1))
        + rng.normal(0.0, 1.0, (n_genes, lineage[-1] + 1))[:, lineage]
        + rng.normal(0.0, 0.5, (n_genes, n_types))
    )
    log_signature[np.arange(n_genes), np.arange(n_genes) % n_types] += 1.5
    genes = pd.Index([f"GENE{i}" for i in range(n_genes)], name="gene")
    types = [f"type {i}" for i in range(n_types)]
    samples = [f"sample {i}" for i in range(n_samples)]

    signature = pd.DataFrame(np.exp(log_signature), genes, types)
    fractions = pd.DataFrame(rng.dirichlet(np.ones(n_types), n_samples), samples, types)
    error = rng.lognormal(0.0, noise, (n_genes, n_samples))
    mixtures = signature @ fractions.T * error
    return Bunch(signature=signature, mixtures=mixtures, fractions=fractions)
