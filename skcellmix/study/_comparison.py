"""Which cell types, and which genes within each, differ between groups of samples."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from .._core._alignment import align_labels
from .._core._blocks import add_by_group
from .._core._design import Design, make_design
from .._core._errors import InputError, holding_warnings, listing, recording_warnings, warn_of_loss
from .._core._linear import Estimate, LinearModel
from .._core._parameters import check_number
from .._core._tables import TableLike, as_table
from .._core._tasks import run_tasks
from ..deconvolution._rows import by_level, depths
from ..io._store import Block, CellStore
from ..singlecell._input import as_store

# With fewer cells of a type, a sample says more of those cells than of itself.
FEWEST_CELLS = 10
# The logarithm of a count and a half is unbiased from about this many counts on. Under it, the
# group with fewer cells would seem to have more of every rare gene.
FEWEST_COUNTS = 3
# The genes set each sample's depth, and lend each other their variances.
FEWEST_GENES = 20
_TESTS = ["effect", "effect_low", "effect_high", "p_value", "q_value"]


class CellComparison(NamedTuple):
    """What :func:`compare_cells` found, which the report reads."""

    differences: pd.DataFrame
    """By cell type, for each ``group`` but the ``baseline``: each group's ``mean_`` share, and
    the ``effect``, the log2 odds ratio of the share, with ``effect_low``, ``effect_high``,
    ``p_value`` and ``q_value``."""
    genes: pd.DataFrame
    """By gene, for each ``cell_type`` and ``group``: the ``effect``, the log2 fold change within
    that type, with the same four columns. They are NaN where there are too few cells or counts."""
    sizes: pd.DataFrame
    """Samples × cell types: the number of cells."""
    design: Design
    """The ``groups``, ``covariates``, ``pairs`` and ``interaction`` of the samples compared."""
    confidence: float
    """The level of the intervals."""
    warnings: list[Warning]
    """All that was warned of."""


def compare_cells(
    counts: TableLike,
    labels: TableLike,
    samples: TableLike,
    groups: TableLike,
    covariates: TableLike = None,
    *,
    pairs: TableLike = None,
    interaction: TableLike = None,
    baseline: Hashable = None,
    categorical: Sequence[Hashable] = (),
    numeric: Sequence[Hashable] = (),
    confidence: float = 0.95,
    genes: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> CellComparison:
    """Find the cell types whose share differs between groups, and the genes that differ in each.

    The cells of one sample are alike, so testing cells would find nearly every gene. Here each
    sample's cells of a type are added up, and the samples are the replicates. The q-values of
    the genes allow for all genes in all types together.

    Parameters
    ----------
    counts : sparse matrix, array, DataFrame, Counts or AnnData of shape (n_cells, n_genes)
        Raw counts.
    labels : array-like of shape (n_cells,)
        Each cell's type or cluster. Cells without one are passed over. One type must have one
        label in all samples, so cluster with `batch` if the clusters follow the samples.
    samples : array-like of shape (n_cells,)
        Each cell's sample.
    groups : Series or dict
        Each sample's group, by its name. A measurement, such as age, gives a trend.
    covariates : DataFrame or Series, optional
        What to adjust for, by sample.
    pairs, interaction, baseline, categorical, numeric, confidence
        As in :func:`compare_groups`.
    genes : array-like of shape (n_genes,), optional
        Gene names, where `counts` has none.
    n_jobs : int or None, default=None
        Number of joblib workers, which add up their own blocks of cells.

    Returns
    -------
    CellComparison

    See Also
    --------
    CellStudy.compare : The same for a study's own cells, which may be on the disk.

    Examples
    --------
    >>> from skcellmix.datasets import make_counts
    >>> cells = make_counts(600, 300, random_state=0)
    >>> groups = {"A": "healthy", "B": "healthy", "C": "ill", "D": "ill"}
    >>> found = compare_cells(cells.counts, cells.labels, [*"ABCD"] * 150, groups)
    >>> len(found.differences), int((found.genes["q_value"] < 0.05).sum())
    (4, 0)
    """
    check_number("confidence", confidence, 0, 0.999, above=True)
    is_stored = isinstance(counts, CellStore)
    cells, store = (as_table(counts.obs[[]]), counts) if is_stored else as_store(counts, genes)
    kinds = _categories(labels, align_labels(labels, cells, "The label", complete=False))
    sources = _categories(samples, align_labels(samples, cells, "The sample"))
    if not len(kinds.categories):
        raise InputError("No cell has a label. Check the labels.", "labels")
    shape = len(sources.categories), len(kinds.categories)
    codes = np.where(kinds.codes < 0, -1, sources.codes.astype(int) * shape[1] + kinds.codes)
    sizes = np.bincount(codes[codes >= 0], minlength=np.prod(shape)).reshape(shape)
    sizes = pd.DataFrame(
        sizes, sources.categories.rename("sample"), kinds.categories.rename("cell_type")
    )

    _require_names(
        sizes.index, groups=groups, covariates=covariates, pairs=pairs, interaction=interaction
    )
    with recording_warnings() as warnings:
        design = make_design(
            sizes.index,
            groups,
            covariates,
            pairs=pairs,
            interaction=interaction,
            baseline=baseline,
            categorical=categorical,
            numeric=numeric,
            faults={f"has under {FEWEST_CELLS} cells": sizes.sum(axis=1).to_numpy() < FEWEST_CELLS},
        )
        sums = _add_up(store, codes, sizes.size, n_jobs).reshape(*shape, -1)[design.rows]
        sizes = sizes.iloc[design.rows]
        differences = _compare_shares(sizes, design, confidence)
        changes = _compare_genes(sums, sizes, store.var_names.rename("gene"), design, confidence)
    return CellComparison(differences, changes, sizes, design, confidence, warnings)


def _categories(given: TableLike, values: NDArray) -> pd.Categorical:
    """Keep the order of given categories, and sort any others."""
    order = getattr(getattr(given, "dtype", None), "categories", None)
    return pd.Categorical(pd.Series(values).infer_objects(), order).remove_unused_categories()


def _require_names(samples: pd.Index, **columns: TableLike) -> None:
    """Refuse to pair anything by position, since cells put their samples in no evident order."""
    for parameter, given in columns.items():
        if given is None or isinstance(given, Mapping | str):
            continue
        rows = as_table(given).frame().index
        if rows.equals(pd.RangeIndex(len(rows))) and rows.tolist() != samples.tolist():
            raise InputError(
                f"The {parameter} do not say whose they are. Give a dict or a Series under the "
                f"samples' names, such as {listing(samples, 2)}. For a sheet, that is "
                "sheet.set_index('sample')[...].",
                parameter,
            )


def _add_up(store: CellStore, codes: NDArray, n_codes: int, n_jobs: int | None) -> NDArray:
    sums, blocks = np.zeros((n_codes, len(store.var_names)), dtype=np.float32), store.blocks()
    tasks = ((block, codes[block.cells]) for block in blocks)
    for present, own in run_tasks(_add_block, tasks, "Sums by sample", n_jobs, len(blocks)):
        sums[present] += own
    return sums


def _add_block(block: Block, codes: NDArray) -> tuple[NDArray, NDArray]:
    present, places = np.unique(codes, return_inverse=True)
    return present[present >= 0], add_by_group(block.read(), places)[present >= 0]


def _estimates(
    model: LinearModel, logs: NDArray, noise: NDArray, order: NDArray | None = None
) -> Iterator[Estimate]:
    """A few samples can agree by chance, but no effect is surer than its counts' `noise` allows."""
    for estimate, contrast in zip(model.estimate(logs, order), model.contrasts, strict=True):
        yield estimate.at_least(noise @ contrast**2)


def _compare_shares(sizes: pd.DataFrame, design: Design, confidence: float) -> pd.DataFrame:
    table = pd.DataFrame(index=sizes.columns)
    if not design.is_trend:
        shares = sizes.div(sizes.sum(axis=1), axis=0)
        table = shares.groupby(design.groups.array, observed=True).mean().T.add_prefix("mean_")
    own = sizes.to_numpy().T + 0.5
    others = sizes.sum(axis=1).to_numpy() + 1 - own
    # A lone type is all of every sample.
    odds = np.log(own / others) if len(own) > 1 else 0 * own
    estimates = _estimates(design.model, odds, 1 / own + 1 / others)
    return design.stack([table.assign(**estimate.tests(confidence)) for estimate in estimates])


def _compare_genes(
    sums: NDArray, sizes: pd.DataFrame, genes: pd.Index, design: Design, confidence: float
) -> pd.DataFrame:
    """Test samples × types × genes, a type at a time."""
    found = [
        _test_type(sums[:, i].T, own.to_numpy() < FEWEST_CELLS, design, confidence)
        for i, (_, own) in enumerate(sizes.items())
    ]
    is_untested = np.array([len(own) < len(design.terms) for own in found])
    if len(untested := sizes.columns[is_untested]):
        warn_of_loss(
            f"In type {listing(untested, 10)}, genes are not compared in every group. That takes "
            f"{FEWEST_CELLS} cells of the type in each of two or more subjects of each group."
        )
    tables, blank = [], pd.DataFrame(columns=_TESTS, dtype=float)
    for number in range(len(design.terms)):
        parts = [own.get(number, blank).reindex(range(len(genes))).set_axis(genes) for own in found]
        table = pd.concat(parts).assign(cell_type=sizes.columns.repeat(len(genes)))
        tested = table["p_value"].notna().to_numpy()
        table.loc[tested, "q_value"] = stats.false_discovery_control(table["p_value"][tested])
        tables.append(table[["cell_type", *_TESTS]])
    return design.stack(tables)


def _test_type(
    sums: NDArray, too_few: NDArray, whole: Design, confidence: float
) -> dict[int, pd.DataFrame]:
    """Return the tests of genes × samples, for each term of the `whole` design that they allow."""
    too_few = too_few | ~sums.any(axis=0)
    try:
        with holding_warnings():
            design = whole.without(too_few)
    except InputError:
        return {}
    sums = sums[:, design.rows]
    totals = pd.Series(sums.sum(axis=0, dtype=float))
    shallow = totals.groupby(design.sides.array, observed=True).quantile(0.25).min()
    tested = np.flatnonzero(sums.sum(axis=1) / totals.sum() * shallow >= FEWEST_COUNTS)
    if len(tested) < FEWEST_GENES:
        return {}
    counts = sums[tested].astype(float) + 0.5
    order = by_level(counts)
    estimates = _estimates(design.model, np.log(counts / depths(counts, order)), 1 / counts, order)
    return {
        whole.terms.index(term): pd.DataFrame(estimate.tests(confidence), tested)
        for term, estimate in zip(design.terms, estimates, strict=True)
        if term in whole.terms
    }
