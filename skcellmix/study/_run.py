"""From a study's files to named cells, in one call."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial, wraps
from os import PathLike
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state

from .._core._errors import InputError, listing, recording_warnings, remarks_of, warn, warn_of_loss
from .._core._parameters import Seed, check_flags, check_number, find_name
from .._core._tables import TableLike
from ..deconvolution import Signature
from ..deconvolution._rows import find_gaps
from ..deconvolution.preparation._genes import GeneMap
from ..deconvolution.preparation._reference import load_signature
from ..deconvolution.preparation._sources import load, load_lineages, read_pairs
from ..deconvolution.results._lineages import Lineages
from ..io._counts import File, Files, open_counts
from ..io._store import CellStore
from ..singlecell import make_clustering_pipeline
from ..singlecell.annotation._markers import Profiles, flag_contaminants
from ..singlecell.quality._checks import check_store
from ._labelling import check_pipeline, label_cells
from ._naming import name_sums
from ._result import (
    CellStudy,
    add_columns,
    describe,
    describe_cells,
    describe_samples,
    trace_clusters,
)

FEWEST_CELLS = 3
P = ParamSpec("P")


def _keeping_remarks(run: Callable[P, CellStudy]) -> Callable[P, CellStudy]:
    """Store in a study whatever was warned of on the way, so that its report says the same."""

    @wraps(run)
    def wrapper(*arguments: P.args, **options: P.kwargs) -> CellStudy:
        with recording_warnings() as held:
            study = run(*arguments, **options)
        return replace(study, remarks=remarks_of(held))

    return wrapper


@_keeping_remarks
def cluster_cells(
    counts: Files | TableLike,
    reference: File | TableLike | None = None,
    *,
    gene_map: File | GeneMap = None,
    lineages: File | Lineages = None,
    sample: str | None = None,
    batch: str | None = None,
    covariates: Sequence[str] = (),
    markers: Sequence[str] = (),
    keep_all: bool = False,
    min_total: float | None = None,
    max_mitochondrial: float | None = None,
    mitochondrial: Sequence[str] | None = None,
    joined: bool | None = None,
    pipeline: Pipeline | None = None,
    max_cells: int | None = 50_000,
    random_state: Seed = None,
    n_jobs: int | None = None,
    layer: str | None = None,
    cells_in_rows: bool | None = None,
    gene_column: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    sep: str | None = None,
    header: int | str | None = "auto",
) -> CellStudy:
    """Check cells, cluster the sound ones at two levels, list their markers and name them.

    An ``.h5ad`` file is read a block of cells at a time, so it may be larger than memory.

    Parameters
    ----------
    counts : path, list or mapping of paths, or a table of shape (n_cells, n_genes)
        Raw counts: what :func:`~skcellmix.io.read_counts` takes, or what it returns.
    reference : path or DataFrame of shape (n_genes, n_cell_types), optional
        A signature, by which :func:`name_clusters` names each subcluster, or the name of a ready
        reference, such as "human/blood".
    gene_map : path, dict or Series, optional
        Renames genes, where the counts and the reference have different kinds of id.
    lineages : path, dict or Series, optional
        The lineage of each of the reference's types, which is the name where only that is sure.
    sample : str, optional
        The column of ``obs`` that gives each cell's sample. By default that is "sample" if
        there is one, and otherwise `batch`.
    batch : str, optional
        The column of batches, even if they are coded as numbers. Each one's effect is learned
        within cells that match across batches, so they may hold different types.
    covariates : sequence of str, default=()
        More columns to regress out.
    markers : sequence of str, default=()
        Genes that mark contaminants. One that the counts lack is skipped with a warning.
    keep_all : bool, default=False
        Also cluster the barcodes that :func:`check_cells` would leave out.
    min_total, max_mitochondrial, mitochondrial
        As in :func:`check_cells`. A limit that is given is final.
    joined : bool or None, default=None
        Whether the samples had different genes, and were joined with zeros. True leaves those
        genes out, and False takes the zeros as measured. With None, such zeros are an error.
    pipeline : Pipeline, optional
        Steps that give each cell coordinates, then a clusterer. It is cloned, and its parameters
        are left as they are. By default that of :func:`make_clustering_pipeline`.
    max_cells : int or None, default=50_000
        Both levels are learned from a random sample of at most this many cells, and the other
        cells are then labelled in blocks. None learns from all.
    random_state : int, RandomState or None, default=None
        Seeds the sample, the subclusters and the default pipeline.
    n_jobs : int or None, default=None
        Number of joblib workers, which read their own blocks. Results do not depend on it.
    layer, cells_in_rows, gene_column, encoding, decimal, sheet, sep, header
        As in :func:`~skcellmix.io.read_counts`.

    Returns
    -------
    CellStudy

    See Also
    --------
    skcellmix.report.make_cell_report : Writes the result up as one page.

    Examples
    --------
    >>> from skcellmix import cluster_cells
    >>> from skcellmix.datasets import make_counts
    >>> study = cluster_cells(make_counts(300, random_state=0).counts, random_state=0)
    >>> study.shares("cluster").round(1).to_numpy().tolist()
    [[0.4, 0.3, 0.2, 0.1]]
    """
    check_flags(keep_all=keep_all, joined=joined or False)
    check_number("max_cells", max_cells, FEWEST_CELLS, integer=True, also=(None,))
    text = {"encoding": encoding, "decimal": decimal, "sheet": sheet, "sep": sep, "header": header}
    signature = _read_reference(reference, text)
    pairs = load(gene_map, partial(read_pairs, encoding=encoding))
    groups, ready = load_lineages(lineages, encoding), isinstance(signature, Signature)
    store = open_counts(counts, layer, cells_in_rows, gene_column, **text)
    samples, design = find_samples(store, sample, batch), _design(store, batch, covariates)
    contaminant_genes = _present(markers, store.var_names)
    if pipeline is None:
        pipeline = make_clustering_pipeline(random_state=random_state, n_jobs=n_jobs)
    check_pipeline(pipeline, list(design))

    if keep_all:
        min_total, max_mitochondrial = 0, 1
    checks, limits, totals = check_store(
        store, samples, min_total, max_mitochondrial, mitochondrial, n_jobs
    )
    kept = checks["kept"].to_numpy()
    learned = _draw(kept, max_cells, random_state)
    common = store.with_genes(measured := _measured_genes(totals, samples, store.var_names, joined))
    levels, found = label_cells(
        common, kept, learned, design, clone(pipeline), random_state, n_jobs
    )

    parents, labels, genes = levels.subclusters.parents, levels.clusters, common.var_names
    fine = Profiles(levels.subclusters.names(labels).rename("subcluster"), genes, found.sums)
    coarse = Profiles(labels.rename("cluster"), genes, found.sums.merge(parents))
    depths = checks["total"][kept]
    clusters, tops = describe(coarse, depths.groupby(parents[found.codes]))
    subclusters, subtops = describe(fine, depths.groupby(found.codes), parents)
    subclusters.insert(0, "cluster", labels[parents])
    if contaminant_genes := [gene for gene in contaminant_genes if gene in genes]:
        evidence = flag_contaminants(coarse, contaminant_genes).drop(columns="size")
        clusters = add_columns(clusters, evidence)
    if signature is not None:
        sums = pd.DataFrame(fine.sums.sums, fine.clusters, genes)
        subclusters = add_columns(subclusters, name_sums(sums, signature, pairs, groups))
    cells = describe_cells(checks, samples, found.codes, clusters, subclusters)
    if len(samples.categories) > 1:
        clusters = add_columns(clusters, trace_clusters(cells, store.obs).to_frame("mostly from"))
    given = reference, gene_map, lineages
    sides = [Path(side).expanduser() for side in given if isinstance(side, str | PathLike)]
    names = [f"DMC{i + 1}" for i in range(found.coordinates.shape[1])]
    return CellStudy(
        cells=cells,
        coordinates=pd.DataFrame(found.coordinates, cells.index[kept], names, copy=False),
        samples=describe_samples(cells, limits),
        clusters=clusters,
        subclusters=subclusters,
        markers=tops,
        subcluster_markers=subtops,
        pipeline=levels.pipeline,
        n_genes=len(genes),
        n_learned=int(learned.sum()),
        covariates=list(design),
        keep_all=keep_all,
        min_total=min_total,
        max_mitochondrial=max_mitochondrial,
        lineages=dict(groups if groups is not None else signature.lineages if ready else {}),
        citation=signature.citation if ready else "",
        _genes=measured,
        _store=replace(store, files=(*store.files, *map(Path.resolve, sides))),
    )


def _read_reference(source: File | TableLike, text: dict[str, Any]) -> TableLike:
    """The options in `text` are the counts', so the reference takes only those it asks for."""
    options = {"encoding": text["encoding"]}
    while True:
        try:
            return load_signature(source, **options)
        except InputError as error:
            if error.parameter not in text or error.parameter in options:
                raise
            options[error.parameter] = text[error.parameter]


def find_samples(store: CellStore, sample: str | None, batch: str | None) -> pd.Categorical:
    """Return each cell's sample, from the columns that `cluster_cells` is told of."""
    name = sample or ("sample" if "sample" in store.obs else batch)
    if name is None:
        return pd.Categorical.from_codes(np.zeros(len(store.obs), dtype=int), [store.name])
    parameter = "batch" if name == batch else "sample"
    column = _column(store, name, parameter)
    if column.isna().any():
        raise InputError(
            f"Column {column.name!r} gives no sample for cell "
            f"{listing(column.index[column.isna()])}. Fill it in, or name another column with "
            f"`{parameter}=COLUMN`.",
            parameter,
        )
    return pd.Categorical(column).remove_unused_categories()


def _design(store: CellStore, batch: str | None, covariates: Sequence[str]) -> pd.DataFrame:
    names = [covariates] if isinstance(covariates, str) else covariates
    columns = [_column(store, name, "covariates") for name in names]
    columns += [_column(store, batch, "batch").astype("category")] if batch else []
    design = pd.DataFrame({column.name: column.array for column in columns}, store.obs.index)
    return design.infer_objects()


def _column(store: CellStore, name: str, parameter: str) -> pd.Series:
    return store.obs[find_name(name, store.obs.columns, "column", parameter)]


def _present(markers: Sequence[str], genes: pd.Index) -> list[str]:
    """Skip absent markers, since files often drop unexpressed genes. A misspelling is an error."""
    found = []
    for marker in [markers] if isinstance(markers, str) else markers:
        try:
            found.append(find_name(marker, genes, "marker gene", "markers"))
        except InputError as error:
            if get_close_matches(marker.upper(), genes.astype(str).str.upper(), 1, 0.85):
                raise
            warn(f"{error.text} It is skipped, and flags no cluster.", "markers")
    return found


def _measured_genes(
    sums: NDArray, samples: pd.Categorical, genes: pd.Index, joined: bool | None
) -> NDArray:
    """Flag the genes that no sample lacks for having been joined to others that had them."""
    shares = sums / np.maximum(sums.sum(axis=1, keepdims=True), 1)
    floor = shares.min(axis=0, where=sums > 0, initial=1) * sums.any(axis=0)
    tried = sums[:, None] if joined in (None, True) and len(sums) > 1 else ()
    lacking = [
        code for code, own in enumerate(tried) if find_gaps(own, own, floor, 1 / 20, 1).any()
    ]
    gaps = (sums[lacking] == 0).any(axis=0) & sums.any(axis=0)
    if gaps.any():
        commonest = listing(genes[np.argsort(-floor * gaps)[: gaps.sum()]], 3)
        where = listing(samples.categories[lacking], 3)
        text = f"Gene {commonest} is 0 throughout some sample ({where})"
        if joined is None:
            raise InputError(
                f"{text}, though many of these are common in the rest. If tables with different "
                "genes were joined, give `joined=True`, which leaves these genes out. If the zeros "
                "were measured, give `joined=False`."
            )
        warn_of_loss(f"{text}, and is left out.")
    return ~gaps


def _draw(kept: NDArray, max_cells: int | None, random_state: Seed) -> NDArray:
    """Flag at most `max_cells` of the kept cells, at random."""
    if kept.sum() < FEWEST_CELLS:
        remedy = ", or cluster all with `keep_all=True`" if len(kept) >= FEWEST_CELLS else ""
        raise InputError(
            f"Only {kept.sum()} of the {len(kept):,} barcodes are sound cells, which is too few "
            f"to cluster. Check that the file holds raw counts{remedy}.",
            "keep_all" if remedy else None,
        )
    drawn = np.zeros_like(kept)
    drawn[check_random_state(random_state).permutation(np.flatnonzero(kept))[:max_cells]] = True
    return drawn
