"""Learn both levels from a sample of the cells, then label the others a block at a time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.pipeline import Pipeline

from .._core._blocks import GroupSums, row_totals
from .._core._errors import InputError, listing, warn
from .._core._estimators import TableTransformerMixin, takes
from .._core._parameters import Seed
from .._core._tables import Matrix, Table, TableLike, as_table, dense, made_unique
from .._core._tasks import run_tasks
from ..io._store import Block, CellStore
from ..singlecell.annotation._markers import sum_scaled
from ..singlecell.clustering._subclusters import Subclusters, fit_subclusters


class Levels(NamedTuple):
    """All that a worker needs to label cells."""

    pipeline: Pipeline
    config: dict[str, Any]
    """scikit-learn's settings, which do not reach a worker by themselves."""
    genes: pd.Index
    clusters: pd.Index
    """The pipeline's labels, in the order of their codes."""
    subclusters: Subclusters
    depth: float
    """The total to which cells are scaled before they are summed."""


class Labelled(NamedTuple):
    """Some cells' subclusters, as codes, their coordinates, and their sums by subcluster."""

    codes: NDArray
    coordinates: NDArray
    sums: GroupSums


def check_pipeline(pipeline: Pipeline, covariates: list[str]) -> None:
    """Refuse, before any work, a pipeline that cannot place and cluster these cells."""
    is_chain = isinstance(pipeline, Pipeline) and len(pipeline) > 1
    if not is_chain or not hasattr(pipeline[-1], "fit_predict"):
        raise InputError(
            "The pipeline must be a Pipeline of steps that give each cell coordinates, and then "
            "a clusterer with fit_predict. `pipeline=None` takes the default one."
        )
    if covariates and not takes(pipeline[:-1], "fit_transform", "covariates"):
        raise InputError(
            f"No step of the pipeline takes covariates, so {listing(covariates)} cannot be "
            "regressed out. Begin it with NBResidualNormalizer, or do without: `batch=None` and "
            "`covariates=()`.",
            "pipeline",
        )


def label_cells(
    store: CellStore,
    kept: NDArray,
    learned: NDArray,
    covariates: pd.DataFrame,
    pipeline: Pipeline,
    random_state: Seed,
    n_jobs: int | None,
) -> tuple[Levels, Labelled]:
    """Fit `pipeline` to the `learned` cells, and label all that are `kept`. Both are masks."""
    rest, places = kept & ~learned, kept.cumsum() - 1
    if rest.any() and not (hasattr(pipeline[:-1], "transform") and hasattr(pipeline, "predict")):
        raise InputError(
            "The pipeline lacks transform or predict for new cells, so it must learn from all "
            f"{kept.sum():,} cells and not from {learned.sum():,}. Use `max_cells=None`."
        )
    try:
        cells = as_table(store.take(learned, n_jobs)).with_columns(made_unique(store.var_names))
        levels, first = _learn(cells, covariates[learned], pipeline, random_state, n_jobs)
    except MemoryError as error:
        raise InputError(
            f"There is not enough memory to learn from {learned.sum():,} cells. Learn from fewer "
            "with `max_cells=NUMBER`; the others are labelled afterwards."
        ) from error
    codes = np.empty(kept.sum(), dtype=first.codes.dtype)
    coordinates = np.empty((len(codes), first.coordinates.shape[1]), first.coordinates.dtype)
    codes[learned[kept]], coordinates[learned[kept]], sums = first

    blocks = [block for block in store.blocks() if rest[block.cells].any()]
    tasks = ((b, rest[b.cells], covariates.iloc[b.cells], levels) for b in blocks)
    results = run_tasks(_label_block, tasks, "Blocks of cells", n_jobs, len(blocks))
    for block, result in zip(blocks, results, strict=True):
        own = places[block.cells][rest[block.cells]]
        codes[own], coordinates[own], sums = result.codes, result.coordinates, sums + result.sums
    return levels, Labelled(codes, coordinates, sums)


def _learn(
    cells: Table, covariates: pd.DataFrame, pipeline: Pipeline, seed: Seed, n_jobs: int | None
) -> tuple[Levels, Labelled]:
    counts, genes = cells.matrix(), cells.columns
    config = get_config() | ({"enable_metadata_routing": True} if covariates.shape[1] else {})
    with config_context(**config):
        placed = _place(steps := pipeline[:-1], "fit_transform", counts, genes, covariates)
        # A Pipeline with `memory` has fitted clones of its steps.
        pipeline.steps[:-1] = steps.steps
        labels, clusters = pd.factorize(pipeline[-1].fit_predict(placed), sort=True)
    if -1 in clusters:
        text = f"The clusterer takes {np.sum(clusters[labels] == -1):,} cells for noise."
        warn(f"{text} They are listed as cluster -1, which is no cell type.")
    subclusters, codes = fit_subclusters(counts, labels, covariates, seed, n_jobs, pipeline[0])
    totals = row_totals(counts)
    depth = np.median(totals[totals > 0])
    levels = Levels(pipeline, config, genes, pd.Index(clusters, "int64"), subclusters, depth)
    return levels, _with_sums(counts, codes, placed, levels)


def _label_block(block: Block, rows: NDArray, covariates: pd.DataFrame, levels: Levels) -> Labelled:
    counts, covariates = block.read(rows), covariates[rows]
    with config_context(**levels.config):
        placed = _place(levels.pipeline[:-1], "transform", counts, levels.genes, covariates)
        labels = levels.clusters.get_indexer(levels.pipeline[-1].predict(placed))
    if (labels < 0).any():
        raise InputError(
            f"The pipeline puts cell {listing(covariates.index[labels < 0])} in a cluster that "
            "has none of the cells that it learned from. Use `max_cells=None`."
        )
    codes = levels.subclusters.predict(counts, labels, covariates)
    return _with_sums(counts, codes, placed, levels)


def _place(
    steps: Pipeline, method: str, counts: Matrix, genes: pd.Index, covariates: pd.DataFrame
) -> TableLike:
    """Call `method` of the steps before the clusterer, on counts under their names."""
    cells = Table(counts, covariates.index, genes, True, True, is_oriented=True)
    if not isinstance(steps[0], TableTransformerMixin):
        # Other people's steps know names only in a DataFrame. pandas 3 fills its gaps with NaN.
        cells = pd.DataFrame.sparse.from_spmatrix(counts, covariates.index, genes).fillna(0)
    is_routed = covariates.shape[1] and takes(steps, method, "covariates")
    return getattr(steps, method)(cells, **({"covariates": covariates} if is_routed else {}))


def _with_sums(counts: Matrix, codes: NDArray, placed: TableLike, levels: Levels) -> Labelled:
    sums = sum_scaled(counts, codes, len(levels.subclusters.parents), levels.depth)
    return Labelled(codes, dense(as_table(placed).matrix()), sums)
