"""Learn both levels from a sample of the cells, then label the others a block at a time."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.pipeline import Pipeline

from .._core._blocks import row_totals
from .._core._parameters import Seed
from .._core._sums import GroupSums
from .._core._tables import Table
from .._core._tasks import run_tasks
from ..io._store import Block, CellStore
from ..singlecell.annotation._markers import sum_scaled
from ..singlecell.clustering._subclusters import Subclusters, fit_subclusters


class Levels(NamedTuple):
    """All that a worker needs to label cells."""

    pipeline: Pipeline
    subclusters: Subclusters
    depth: float
    """The total to which cells are scaled before they are summed."""


class Labelled(NamedTuple):
    """Some cells' subclusters, as codes, their coordinates, and their sums by subcluster."""

    codes: NDArray
    coordinates: NDArray
    sums: GroupSums


def label_cells(
    store: CellStore,
    kept: NDArray,
    learned: NDArray,
    covariates: pd.DataFrame,
    pipeline: Pipeline,
    random_state: Seed,
    n_jobs: int | None,
) -> tuple[Subclusters, Labelled]:
    """Fit `pipeline` to the `learned` cells, and label all that are `kept`. Both are masks."""
    levels, first = _learn(store, learned, covariates[learned], pipeline, random_state, n_jobs)
    codes = np.empty(kept.sum(), dtype=first.codes.dtype)
    coordinates = np.empty((len(codes), first.coordinates.shape[1]), first.coordinates.dtype)
    codes[learned[kept]], coordinates[learned[kept]], sums = first

    rest, places = kept & ~learned, kept.cumsum() - 1
    blocks = [block for block in store.blocks() if rest[block.cells].any()]
    tasks = ((b, rest[b.cells], covariates.iloc[b.cells], levels) for b in blocks)
    results = run_tasks(_label_block, tasks, len(blocks), label="Blocks of cells", n_jobs=n_jobs)
    for block, result in zip(blocks, results, strict=True):
        own = places[block.cells][rest[block.cells]]
        codes[own], coordinates[own], sums = result.codes, result.coordinates, sums + result.sums
    return levels.subclusters, Labelled(codes, coordinates, sums)


def _learn(
    store: CellStore,
    learned: NDArray,
    covariates: pd.DataFrame,
    pipeline: Pipeline,
    random_state: Seed,
    n_jobs: int | None,
) -> tuple[Levels, Labelled]:
    blocks = [block for block in store.blocks() if learned[block.cells].any()]
    tasks = ((block, learned[block.cells]) for block in blocks)
    parts = run_tasks(_read, tasks, len(blocks), label="Reading cells", n_jobs=n_jobs)
    counts = sparse.vstack(list(parts), format="csr")
    cells = _named(counts, covariates)
    normalizer, embedding, clusterer = pipeline
    coordinates = embedding.fit_transform(normalizer.fit_transform(cells, covariates=covariates))
    clusters = clusterer.fit_predict(coordinates)
    subclusters, codes = fit_subclusters(cells, clusters, covariates, random_state, n_jobs)
    totals = row_totals(counts)
    levels = Levels(pipeline, subclusters, np.median(totals[totals > 0]))
    return levels, _with_sums(counts, codes, coordinates, levels)


def _label_block(block: Block, rows: NDArray, covariates: pd.DataFrame, levels: Levels) -> Labelled:
    counts, covariates = _read(block, rows), covariates[rows]
    cells = _named(counts, covariates)
    normalizer, embedding, clusterer = levels.pipeline
    coordinates = embedding.transform(normalizer.transform(cells, covariates=covariates))
    codes = levels.subclusters.predict(cells, clusterer.predict(coordinates), covariates)
    return _with_sums(counts, codes, coordinates, levels)


def _read(block: Block, rows: NDArray) -> sparse.csr_array:
    return block.read()[rows]


def _named(counts: sparse.csr_array, covariates: pd.DataFrame) -> Table:
    """Name the cells, for messages. Every block has the same genes, so they go by position."""
    return Table(counts, covariates.index, pd.RangeIndex(counts.shape[1]), True, False)


def _with_sums(
    counts: sparse.csr_array, codes: NDArray, coordinates: NDArray, levels: Levels
) -> Labelled:
    n_groups = len(levels.subclusters.parents)
    return Labelled(codes, coordinates, sum_scaled(counts, codes, n_groups, levels.depth))
