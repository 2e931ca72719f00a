"""Simulate bulk samples, single cells and cohorts of any size."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import expit
from sklearn.utils import Bunch, check_random_state

from .._core._alignment import align_labels
from .._core._blocks import row_blocks
from .._core._errors import InputError
from .._core._parameters import Seed, check_number
from .._core._tables import TableLike, as_table
from .._core._tasks import progress
from ..deconvolution.signature._builder import draw_cells

THETA = 2.0
# Most molecules in a block of cells that are drawn one by one.
MAX_MOLECULES = 2**25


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
    named = dict(zip(types, genes[markers].tolist(), strict=True))
    counts = sparse.vstack(blocks, format="csr")
    return Bunch(counts=counts, genes=genes, labels=types[kinds], markers=named)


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
    counts : sparse matrix, array, DataFrame or AnnData of shape (n_cells, n_genes)
        Raw counts.
    labels : array-like of shape (n_cells,)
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
    mixtures = pd.DataFrame((drawn @ sparse.csr_array(matrix)).toarray().T, names, samples)
    return Bunch(mixtures=mixtures, fractions=pd.DataFrame(fractions, samples, types))


def _draw(
    profiles: NDArray, kinds: NDArray, totals: NDArray, rng: np.random.Generator
) -> sparse.csr_array:
    """Draw counts with θ = 2, as a Poisson number of log-series bursts.

    This form of the negative binomial costs one draw a molecule, not one a gene. So very
    deep cells are drawn in the usual way.
    """
    if totals.sum() > MAX_MOLECULES:
        mean = profiles[kinds] * totals[:, None]
        drawn = rng.negative_binomial(THETA, THETA / (THETA + mean))
        return sparse.csr_array(drawn, dtype=np.int32)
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


def make_cohort(
    n_patients: int = 90,
    n_features: int = 28,
    n_events: int = 20,
    *,
    n_risk_factors: int = 3,
    effect: float = 1.5,
    follow_up: float | None = None,
    random_state: Seed = None,
) -> Bunch:
    """Simulate a small cohort with a few risk factors among irrelevant features.

    Features are independent and have their own units. A third of the irrelevant
    ones are yes-or-no; the rest are normal.

    Parameters
    ----------
    n_patients, n_features, n_events : int
        Sizes. The defaults are those of a study of hepatitis B reactivation.
    n_risk_factors : int, default=3
        Features that are higher in patients with the event. 0 gives pure noise.
    effect : float, default=1.5
        By how many SDs they are higher.
    follow_up : float, optional
        Also simulate a time for each patient, of up to this many days: to the event, or
        else to the last contact. Events come sooner where the risk factors are higher.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    Bunch
        ``data`` (a DataFrame), ``target`` (1 for the event, otherwise 0) and the
        names of the ``risk_factors``. With `follow_up`, also each patient's ``time``.

    See Also
    --------
    skcellmix.evaluate_classifier : Scores a model on such a cohort.

    Examples
    --------
    >>> cohort = make_cohort(random_state=0)
    >>> cohort.data.shape, int(cohort.target.sum())
    ((90, 28), 20)
    """
    check_number("n_events", n_events, 0, n_patients, integer=True)
    check_number("n_risk_factors", n_risk_factors, 0, n_features, integer=True)
    rng = check_random_state(random_state)
    risky, others = np.split(rng.permutation(n_features), [n_risk_factors])
    centre, unit = rng.uniform(5, 10, n_features), rng.lognormal(0, 1.5, n_features)
    binary = others[: len(others) // 3]
    prevalence = rng.uniform(0.2, 0.5, len(binary))

    target = rng.permutation(np.arange(n_patients) < n_events).astype(int)
    values = rng.normal(size=(n_patients, n_features))
    values[:, risky] += effect * target[:, None]
    lateness = expit(-values[:, risky].sum(axis=1) / 2 + effect * n_risk_factors / 2)
    values = (values + centre) * unit
    values[:, binary] = rng.uniform(size=(n_patients, len(binary))) < prevalence
    names = pd.Index([f"feature {i}" for i in range(n_features)])
    cohort = Bunch(data=pd.DataFrame(values, columns=names), target=pd.Series(target, name="event"))
    cohort.risk_factors = names[np.sort(risky)].tolist()
    if follow_up is not None:
        check_number("follow_up", follow_up, 0, above=True)
        share = rng.uniform(size=n_patients)
        time = np.ceil(follow_up * np.where(target, share * lateness, np.sqrt(share)))
        cohort.time = pd.Series(time.astype(int), name="time")
    return cohort
