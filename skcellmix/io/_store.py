"""The cells of one or several files, joined by gene name and read a block at a time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._core._blocks import row_blocks, take_rows
from .._core._errors import InputError, listing, warn_of_loss
from .._core._tables import TableLike, made_unique
from .._core._tasks import run_tasks
from ._h5ad import Rows

# A block has about this many stored values, and at most this many cells.
BLOCK_VALUES, BLOCK_CELLS = 2**23, 2**14
# The parts of a path that name a format, or Cell Ranger's folders, and not a sample.
_NO_NAME = re.compile(
    r"(?i)(?:^outs|^counts?|[_.-]?(?:(?:sample_)?(?:filtered|raw)_(?:feature|gene)_bc_matri(?:x|ces))?)"
    r"(?:\.(?:h5ad|h5|csv|tsv|txt|xlsx)|matrix\.mtx)?(?:\.gz)?$"
)


class Part(NamedTuple):
    """One file's matrix, and which of its columns are the store's genes."""

    matrix: Rows
    columns: NDArray


class Block(NamedTuple):
    """Consecutive cells of one part. Of a stored matrix, it holds no values until it is read."""

    part: Part
    rows: slice
    """Their place in the part."""
    cells: slice
    """Their place in the store."""

    def read(self, chosen: NDArray | None = None) -> sparse.csr_array:
        """Return the counts of all its cells or of the `chosen`. They must not be written to."""
        counts, columns = take_rows(self.part.matrix, self.rows), self.part.columns
        counts = counts if chosen is None else counts[chosen]
        if np.array_equal(columns, np.arange(counts.shape[1])):
            return counts
        counts = counts[:, columns]
        counts.sort_indices()
        return counts


@dataclass(frozen=True)
class CellStore:
    """Cells with their names, whose counts may still be on the disk."""

    parts: Sequence[Part]
    obs: pd.DataFrame
    var_names: pd.Index
    name: str = "all"
    """What to call the sample, if ``obs`` has no column of samples."""
    files: tuple[Path, ...] = ()
    """The inputs, which no output may replace."""
    original: Path | TableLike = None
    """The one ``.h5ad`` file or AnnData whose rows these cells are, if there is one."""
    has_more: bool = False
    """Whether an AnnData was read, which may hold more than its counts and ``obs``."""

    def blocks(self) -> list[Block]:
        """Cut the cells into blocks that fit in memory, and are cheap to send to a worker."""
        blocks, start = [], 0
        for matrix, columns in self.parts:
            n_cells = matrix.shape[0]
            size = min(BLOCK_CELLS, BLOCK_VALUES * n_cells // max(matrix.size, 1))
            for rows in row_blocks(n_cells, size):
                cells = slice(start + rows.start, start + rows.stop)
                if isinstance(matrix, sparse.csr_array):
                    own = Part(take_rows(matrix, rows), columns)
                    blocks.append(Block(own, slice(0, rows.stop - rows.start), cells))
                else:
                    blocks.append(Block(Part(matrix, columns), rows, cells))
            start += n_cells
        return blocks

    def with_genes(self, kept: NDArray) -> "CellStore":
        """Return the store of the genes that a mask keeps."""
        parts = [Part(matrix, columns[kept]) for matrix, columns in self.parts]
        return replace(self, parts=parts, var_names=self.var_names[kept])

    def take(self, chosen: NDArray, n_jobs: int | None = None) -> sparse.csr_array:
        """Return the counts of the cells that a mask has chosen. They must not be written to."""
        if chosen.all():
            return self.read()
        tasks = [(b, chosen[b.cells]) for b in self.blocks() if chosen[b.cells].any()]
        parts = list(run_tasks(Block.read, tasks, "Reading", n_jobs))
        return sparse.vstack(parts or [sparse.csr_array((0, len(self.var_names)))], format="csr")

    def read(self) -> sparse.csr_array:
        """Return all the counts."""
        parts = [Block(p, slice(0, p.matrix.shape[0]), slice(0)).read() for p in self.parts]
        return sparse.vstack(parts, format="csr") if len(parts) > 1 else parts[0]


def join(samples: Mapping[str, CellStore]) -> CellStore:
    """Put the samples one after another, on the genes that all have."""
    genes = {name: made_unique(store.var_names) for name, store in samples.items()}
    shared = _shared_genes(genes)
    parts = [
        Part(matrix, columns[genes[name].get_indexer(shared)])
        for name, store in samples.items()
        for matrix, columns in store.parts
    ]
    tables = [s.obs.rename(columns={"sample": "sample_in_file"}) for s in samples.values()]
    obs = pd.concat(tables)
    # Where files differ in a column's type, or one lacks it, only categories can hold the values.
    for name in obs.columns[obs.dtypes == np.dtype(object)]:
        obs[name] = obs[name].map(str, na_action="ignore").astype("category")
    # AnnData cannot write the type that whole numbers with gaps make with fractions.
    obs = obs.astype(
        dict.fromkeys(obs.columns[obs.dtypes.astype(str).str.startswith("Float")], float)
    )
    sample = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    obs["sample"] = pd.Categorical.from_codes(sample, list(samples))
    if obs.index.has_duplicates:
        obs.index = pd.Index([f"{s}_{c}" for s, c in zip(obs["sample"], obs.index, strict=True)])
    first = next(iter(samples))
    return CellStore(
        parts,
        obs,
        samples[first].var_names[genes[first].isin(shared)],
        has_more=any(s.has_more for s in samples.values()),
    )


def name_samples(paths: Sequence[Path]) -> dict[str, Path]:
    """Name each sample by as little of the end of its path as tells them all apart."""
    places = pd.Index([path.resolve() for path in paths])
    if places.has_duplicates:
        twice = listing(map(str, places[places.duplicated()]))
        raise InputError(f"{twice} is given twice. Give each sample once.")
    steps = [
        [name for step in path.absolute().parts[1:] if (name := _NO_NAME.sub("", step))]
        for path in paths
    ]
    for depth in range(1, max(map(len, steps), default=0) + 1):
        names = ["".join(own[-depth:][:1]) for own in steps]
        if len(set(names)) == len(paths):
            return dict(zip(names, paths, strict=True))
    return {str(path): path for path in paths}


def _shared_genes(genes: Mapping[str, pd.Index]) -> pd.Index:
    """A gene that a file lacks was not counted there, and zeros would set that sample apart."""
    (first, shared), *others = genes.items()
    fewest = min(map(len, genes.values()))
    for name, own in others:
        shared = shared[shared.isin(own)]
        if len(shared) < fewest / 4:
            raise InputError(
                f"Sample {name!r} ({listing(own[:3])}) has only {len(shared):,} genes in common "
                f"with those before it, such as {first!r} ({listing(genes[first][:3])}). Give "
                "samples of one species, and name the genes alike in all: where they have "
                "Ensembl ids, `gene_column='id'` takes those."
            )
    lost = pd.Index(np.concatenate(list(genes.values()))).difference(shared)
    if len(lost):
        shortest = min(genes, key=lambda name: len(genes[name]))
        warn_of_loss(
            f"{len(lost):,} genes ({listing(lost, 3)}) are not in every sample, and are left "
            f"out; {len(shared):,} remain. Sample {shortest!r} has the fewest, {fewest:,}."
        )
    return shared
