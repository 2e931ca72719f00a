"""Simulated single-cell counts, and bulk samples pooled from cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import Bunch, check_random_state

from .._core._alignment import align_labels
from .._core._blocks import row_blocks
from .._core._errors import InputError
from .._core._parameters import Seed, check_number
from .._core._tables import TableLike, as_table
from .._core._tasks import progress
from ..deconvolution._pseudobulk import draw_cells

THETA = 2.0
# Most molecules in a block of cells that are drawn one by one.
MAX_MOLECULES = 2**25


def make_counts(
    n_cells: int = 1000,
    n_genes: int = 2000,
    proportions: Sequence[float] = (0.4, 0.3, 0.2, 0.1),
    *,
    depth: float = 1500.0,
    n_markers: int = 30,
    fold_change: float = 8.0,
    random_state: Seed = None,
) -> Bunch:
    """Simulate sparse negative-binomial UMI counts of several cell types.

    Types differ in their marker genes and in how much RNA they hold. The first
    marker of each type is almost absent from the others.

    Parameters
    ----------
    n_cells, n_genes : int
        Sizes.
    proportions : sequence of float, default=(0.4, 0.3, 0.2, 0.1)
        Relative number of cells of each type.
    depth : float, default=1500.0
        Typical total count of a cell.
    n_markers : int, default=30
        Genes raised in each type.
    fold_change : float, default=8.0
        Typical factor by which they are raised.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    Bunch
        ``counts`` (sparse, cells × genes), ``genes``, each cell's type in ``labels``,
        and ``markers``, which maps each type to its marker genes.

    See Also
    --------
    make_pseudobulk : Adds such cells up to bulk samples.

    Examples
    --------
    >>> make_counts(200, 500, random_state=0).counts.shape
    (200, 500)
    """
    check_number("n_cells", n_cells, 1, integer=True)
    check_number("n_genes", n_genes, 1, integer=True)
    check_number("depth", depth, 0, 1e7, above=True)
    check_number("n_markers", n_markers, 1, integer=True)
    check_number("fold_change", fold_change, 0, above=True)
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
    n_types = len(proportions)
    if n_types * n_markers > n_genes // 2:
        raise InputError(
            f"{n_types} types with {n_markers} markers each need n_genes of at least "
            f"{2 * n_types * n_markers}; got {n_genes}."
        )
    base = rng.lognormal(0.0, 1.7, n_genes)
    expressed = np.argsort(base)[-max(n_genes // 4, n_types * n_markers) :]
    markers = rng.choice(expressed, (n_types, n_markers), replace=False)
    profiles = np.tile(base, (n_types, 1))
    profiles[:, markers[:, 0]] = 0.005 * base.sum() / depth
    for profile, own in zip(profiles, markers, strict=True):
        profile[own] *= fold_change ** rng.uniform(0.5, 1.5, n_markers)
        profile[own[0]] = 4 * profile.sum() / depth
    profiles /= profiles.sum(axis=1, keepdims=True)

    edges = np.cumsum(proportions) / np.sum(proportions) * n_cells
    kinds = rng.permutation(np.searchsorted(edges, np.arange(n_cells) + 0.5))
    content = rng.lognormal(0.0, 0.25, n_types)
    totals = depth * content[kinds] * rng.lognormal(0.0, 0.3, n_cells)
    blocks = [
        _draw(profiles, kinds[block], totals[block], rng)
        for block in progress(row_blocks(n_cells, 2**22 // n_genes), "Simulating")
    ]
    genes = np.array([f"GENE{i}" for i in range(n_genes)], dtype=object)
    types = np.array([f"type {i}" for i in range(n_types)], dtype=object)
    return Bunch(
        counts=sparse.vstack(blocks, format="csr"),
        genes=genes,
        labels=types[kinds],
        markers=dict(zip(types, genes[markers].tolist(), strict=True)),
    )


def make_pseudobulk(
    counts: TableLike,
    labels: ArrayLike,
    n_samples: int = 50,
    *,
    genes: ArrayLike | None = None,
    n_cells: int = 500,
    random_state: Seed = None,
) -> Bunch:
    """Simulate bulk samples by adding up cells drawn in random proportions.

    Parameters
    ----------
    counts : sparse matrix, array, DataFrame or AnnData of shape (cells, genes)
        Raw counts.
    labels : array-like of shape (cells,)
        The type of each cell.
    n_samples : int, default=50
        Number of samples.
    genes : array-like, optional
        Gene names, where `counts` has none.
    n_cells : int, default=500
        Cells in each sample, drawn with replacement.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    Bunch
        DataFrames ``mixtures`` (genes × samples) and the true cell ``fractions``
        (samples × types).

    See Also
    --------
    make_counts : Simulates the cells.

    Examples
    --------
    >>> cells = make_counts(200, 500, random_state=0)
    >>> make_pseudobulk(cells.counts, cells.labels, 3).fractions.shape
    (3, 4)
    """
    table = as_table(counts, names_first=True, counts=True).with_columns(genes)
    matrix, names = table.matrix(), table.columns
    labels = align_labels(labels, table, "labels")
    types, codes = np.unique(labels, return_inverse=True)
    rng = check_random_state(random_state)
    drawn, fractions = draw_cells(codes, n_samples, n_cells, rng)
    samples = [f"sample {i}" for i in range(n_samples)]
    mixtures = (drawn @ sparse.csr_array(matrix)).toarray().T
    return Bunch(
        mixtures=pd.DataFrame(mixtures, names, samples),
        fractions=pd.DataFrame(fractions, samples, types),
    )


def _draw(
    profiles: NDArray, kinds: NDArray, totals: NDArray, rng: np.random.Generator
) -> sparse.csr_array:
    """Draw counts with θ = 2, as a Poisson number of log-series bursts.

    This form of the negative binomial costs one draw a molecule, not one a gene. So very
    deep cells are drawn in the usual way.
    """
    if totals.sum() > MAX_MOLECULES:
        mean = profiles[kinds] * totals[:, None]
        return sparse.csr_array(
            rng.negative_binomial(THETA, THETA / (THETA + mean)), dtype=np.int32
        )
    counts = np.zeros((len(kinds), profiles.shape[1]), dtype=np.int32)
    for kind, profile in enumerate(profiles):
        cells = np.flatnonzero(kinds == kind)
        if not cells.size:
            continue
        # Bursts arrive at the rate θ·log(1 + μ/θ): propose them at μ, then thin.
        gene = np.repeat(np.arange(len(profile)), rng.poisson(profile * totals[cells].sum()))
        owners = rng.multinomial(len(gene), totals[cells] / totals[cells].sum())
        cell = rng.permutation(np.repeat(cells, owners))
        ratio = profile[gene] * totals[cell] / THETA
        kept = rng.random(len(gene)) * ratio < np.log1p(ratio)
        bursts = rng.logseries(ratio[kept] / (1 + ratio[kept])).astype(np.int32)
        np.add.at(counts.ravel(), cell[kept] * len(profile) + gene[kept], bursts)
    filled = np.flatnonzero(counts.ravel() > 0).astype(np.int32)
    starts = np.searchsorted(filled, np.arange(len(kinds) + 1) * counts.shape[1])
    parts = counts.ravel()[filled], filled % counts.shape[1], starts.astype(np.int32)
    return sparse.csr_array(parts, shape=counts.shape)
