"""What a study of single cells found: its tables, and the file that they make."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.typing import SeriesGroupBy
from sklearn.pipeline import Pipeline

from .._core._errors import InputError, listing, recording_warnings, warn, warn_of_loss
from .._core._parameters import check_choice
from .._core._tables import TableLike, made_unique
from ..io._h5ad import write_h5ad
from ..io._store import CellStore
from ..io._write import TABLES, check_outputs, write_outputs
from ..singlecell.annotation._markers import Profiles, rank_markers
from ._comparison import CellComparison, compare_cells

FORMATS = (*TABLES, ".h5ad")
N_MARKERS, N_TOP_MARKERS = 50, 5
# A cluster is confined to some samples if it is this many times as common there as in the others,
# which at the same rate would have given it the second number of cells.
CONFINED, MISSED_CELLS = 9, 20


@dataclass(frozen=True, repr=False)
class CellStudy:
    """The result of :func:`cluster_cells`, which plots and the report read.

    Examples
    --------
    >>> from skcellmix import cluster_cells
    >>> from skcellmix.datasets import make_counts
    >>> cluster_cells(make_counts(300, random_state=0).counts, random_state=0)
    <CellStudy: 300 of 300 barcodes kept, in 4 clusters and 4 subclusters>
    """

    cells: pd.DataFrame
    """A row for every barcode: its ``cluster``, ``contaminant`` flag, ``sample``, ``subcluster``
    and ``cell_type``, the ``reason`` if it was left out, and what :func:`check_cells` measures."""
    coordinates: pd.DataFrame
    """Each kept cell's coordinates, as the clusterer got them, from ``DMC1`` on."""
    samples: pd.DataFrame
    """By sample: its ``barcodes``, how many were ``kept`` or left out for each reason, the kept
    cells' medians, and the limits that applied."""
    clusters: pd.DataFrame
    """By cluster: its ``size``, ``median depth``, evidence of contamination and ``top markers``.
    With several samples, ``mostly from`` names those, or the donor or condition, that give nearly
    all of it."""
    subclusters: pd.DataFrame
    """By subcluster: its ``cluster``, ``size``, ``median depth`` and ``top markers`` and, given a
    reference, the columns of :func:`name_clusters`."""
    markers: pd.DataFrame
    """The table of :func:`find_markers`, for each cluster against all other cells."""
    subcluster_markers: pd.DataFrame
    """The same for each subcluster against the rest of its cluster."""
    pipeline: Pipeline
    """The fitted steps: the recipe, or a clone of your own."""
    n_genes: int
    """The number of genes that they were given."""
    n_learned: int
    """The number of cells that they were fitted to."""
    covariates: list[str]
    """The columns that were regressed out."""
    keep_all: bool
    """Whether the checks were switched off."""
    min_total: float | None
    """The fewest counts of a cell, if that was stated."""
    max_mitochondrial: float | None
    """The highest mitochondrial share of a cell, if that was stated."""
    lineages: dict[Any, Any]
    """The lineage of each of the reference's types, where it has one."""
    citation: str
    """Whom to credit for a ready reference."""
    _store: CellStore
    _genes: NDArray
    remarks: tuple[str, ...] = ()
    """The text of every warning that the run gave."""

    def shares(self, by: str = "cell_type") -> pd.DataFrame:
        """Return the share that each kind of cell has among each sample's kept cells.

        Parameters
        ----------
        by : {"cell_type", "cluster", "subcluster"}, default="cell_type"
            The column of `cells` that gives the kinds.

        Returns
        -------
        DataFrame of shape (n_samples, n_kinds)
        """
        by_kind = self.cells.groupby(["sample", self._kinds(by)], observed=True)
        sizes = by_kind.size().unstack(fill_value=0)
        return sizes.div(sizes.sum(axis=1), axis=0)

    def compare(
        self,
        groups: TableLike,
        covariates: TableLike = None,
        *,
        by: str | None = None,
        **design: Any,
    ) -> CellComparison:
        """Do as :func:`compare_cells` for the kept cells, which are read again a block at a time.

        Parameters
        ----------
        groups, covariates
            By sample, as in :func:`compare_cells`.
        by : {"cell_type", "cluster", "subcluster"}, optional
            The column of `cells` that gives the kinds. By default "cell_type" if the cells have
            names, and otherwise "cluster". Types that have `lineages` are added up into those.
        **design
            The other options of :func:`compare_cells`, such as `pairs` and `baseline`.

        Returns
        -------
        CellComparison
        """
        kinds = self._kinds(by or ("cell_type" if "cell_type" in self.subclusters else "cluster"))
        if kinds.name == "cell_type":
            # Or a type would be split by how surely its subclusters could be named.
            kinds = kinds.astype(object).map(lambda name: self.lineages.get(name, name))
        labels, samples = kinds.astype("category").array, self.cells["sample"].array
        store = self._store.with_genes(self._genes)
        with recording_warnings() as warnings:
            if not self.covariates and self.clusters.get("mostly from", pd.Series()).any():
                warn(
                    "Some clusters come almost wholly from some of the samples. One type may then "
                    "have two labels, which passes for a change in its share. Before comparing, "
                    "cluster with the samples as batches: `batch='sample'`."
                )
            found = compare_cells(store, labels, samples, groups, covariates, **design)
        return found._replace(warnings=warnings)

    def _kinds(self, by: str) -> pd.Series:
        check_choice("by", by, ["cell_type", "cluster", "subcluster"])
        if by == "cell_type" and "cell_type" not in self.subclusters:
            text = "The cells have no names, since no reference was given. Use `by='cluster'`."
            raise InputError(text, "by")
        return self.cells[by]

    def write(self, path: str | PathLike[str]) -> None:
        """Write a row for every barcode, as ``skcellmix cluster -o`` does.

        The file appears whole or not at all, and never replaces one of the study's inputs.

        Parameters
        ----------
        path : path
            A ``.tsv``, ``.txt`` or ``.csv`` file gets `cells` and `coordinates`. An ``.h5ad``
            file gets them in ``obs`` and ``obsm["X_skcellmix"]``, with all that a lone AnnData
            held, or else with the counts. The input is read again for that.
        """
        path, store = Path(path).expanduser(), self._store
        check_outputs(store.files, FORMATS, output=path)
        places = self.coordinates.set_axis(np.flatnonzero(self.cells["reason"].isna()))
        places = places.reindex(range(len(self.cells))).set_axis(self.cells.index)
        if path.suffix.lower() == ".h5ad":
            blocks = (block.read() for block in store.blocks())
            if store.original is None and store.has_more:
                text = (
                    "has the counts and obs, but not the other layers, obsm and var of its inputs"
                )
                warn_of_loss(f"{path.name} {text}. Those are copied only from a lone AnnData.")
            cells = blocks if store.original is None else store.original
            parts = store.var_names, self._annotate(store.obs), {"X_skcellmix": places.to_numpy()}
            write_outputs({path: lambda draft: write_h5ad(draft, cells, *parts)})
        else:
            write_outputs({path: pd.concat([self.cells, places], axis=1)})

    def _annotate(self, obs: pd.DataFrame) -> pd.DataFrame:
        """Add the results to the input's columns, of which none is lost."""
        results = self.cells.dropna(axis=1, how="all").assign(reason=self.cells["reason"])
        results = results.set_axis(obs.index).astype({"cluster": "category"})
        results["cluster"] = results["cluster"].cat.rename_categories(str)
        clashes = [
            name
            for name in obs.columns.intersection(results.columns)
            if not obs[name].astype(str).equals(results[name].astype(str))
        ]
        if clashes:
            text = f"The input's column {listing(clashes)} is kept, with '_in_file' after its name."
            warn(text)
        names = pd.Index([*obs.columns, *(f"{name}_in_file" for name in clashes)])
        kept = made_unique(names)[obs.shape[1] :]
        return obs.rename(columns=dict(zip(clashes, kept, strict=True))).assign(**results)

    def __repr__(self) -> str:
        return (
            f"<CellStudy: {len(self.coordinates):,} of {len(self.cells):,} barcodes kept, in "
            f"{len(self.clusters)} clusters and {len(self.subclusters)} subclusters>"
        )


def describe(
    profiles: Profiles, depths: SeriesGroupBy, parents: NDArray | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each cluster, or for each subcluster of `parents`, and their markers."""
    level = profiles.clusters.name
    markers = rank_markers(profiles, N_MARKERS, parents).rename(columns={"cluster": level})
    best = markers.groupby(level).head(N_TOP_MARKERS)
    top = best["gene"].map(str).groupby(best[level]).agg(" ".join)
    columns = {
        "size": profiles.sums.sizes,
        "median depth": depths.median().to_numpy(dtype=int),
        "top markers": top.astype(object).reindex(profiles.clusters, fill_value=""),
    }
    return pd.DataFrame(columns, profiles.clusters), markers


def add_columns(table: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    """Put more columns before the markers, which print best at the end of a line."""
    return pd.concat([table.iloc[:, :-1], more.set_axis(table.index), table.iloc[:, -1:]], axis=1)


def describe_cells(
    checks: pd.DataFrame,
    samples: pd.Categorical,
    codes: NDArray,
    clusters: pd.DataFrame,
    subclusters: pd.DataFrame,
) -> pd.DataFrame:
    """Give every barcode a row. `codes` are the subclusters of those that were kept."""
    parents = subclusters["cluster"].to_numpy()
    flags = clusters.get("contaminant", pd.Series(False, clusters.index)).loc[parents].to_numpy()
    names = subclusters.get("cell_type", [None] * len(parents))
    own = np.full(len(checks), -1)
    own[checks["kept"]] = codes
    labels = {
        "cluster": pd.array(parents, "Int64").take(own, allow_fill=True),
        "contaminant": flags[own] & (own >= 0),
        "sample": samples,
        "subcluster": pd.Categorical.from_codes(own, subclusters.index.tolist()),
        "cell_type": pd.Categorical(names).take(own, allow_fill=True),
    }
    measures = {name: checks[name].array for name in ("reason", "total", "genes", "mitochondrial")}
    return pd.DataFrame(labels | measures, checks.index.rename("cell"))


def describe_samples(cells: pd.DataFrame, limits: pd.DataFrame) -> pd.DataFrame:
    """Count each sample's barcodes by their fate, and give the kept cells' medians."""
    samples, kept = cells.groupby("sample", observed=False), cells[cells["reason"].isna()]
    fates = cells.groupby(["sample", "reason"], observed=False).size().unstack()
    medians = kept.groupby("sample", observed=False)[["total", "genes", "mitochondrial"]].median()
    counts = pd.DataFrame({"barcodes": samples.size(), "kept": samples["cluster"].count()})
    parts = [counts, fates, medians.add_prefix("median "), limits.add_suffix(" limit")]
    return pd.concat([part.set_axis(counts.index) for part in parts], axis=1)


def facts_of_samples(obs: pd.DataFrame, samples: pd.Categorical) -> pd.DataFrame:
    """Return, by sample, the columns of `obs` in which all of a sample's cells agree."""
    by_sample = obs.groupby(samples, observed=True)
    return by_sample.first().loc[:, (by_sample.nunique(dropna=False) == 1).all()]


def trace_clusters(cells: pd.DataFrame, obs: pd.DataFrame) -> pd.Series:
    """Name the source of nearly all of each cluster, if it has one.

    That is a value which some samples share in a column of `obs`, or else up to half of them.
    """
    sizes = cells.groupby(["sample", "cluster"], observed=True).size().unstack(fill_value=0)
    facts = facts_of_samples(obs, pd.Categorical(cells["sample"])).loc[sizes.index]
    shared = {
        f"{column} {value}": (values == value).to_numpy(bool, na_value=False)
        for column, values in facts.items()
        for value in values[values.duplicated()].dropna().unique()
    }
    totals, sources = sizes.sum(axis=1), pd.Series("", sizes.columns, object)
    for cluster, shares in sizes.div(totals, axis=0).items():
        ranked = shares.sort_values(ascending=False)
        top = ranked.index[: np.searchsorted(ranked.cumsum(), 0.9 * ranked.sum()) + 1]
        name = ("samples " if len(top) > 1 else "sample ") + ", ".join(map(str, top.sort_values()))
        own = {name: shares.index.isin(top)}
        # A cluster of a single sample is not its condition's.
        tried = (shared if len(top) > 1 else {}) | (own if 2 * len(top) <= len(shares) else {})
        for source, inside in tried.items():
            rate, n_outside = shares[inside].mean(), totals[~inside].sum()
            if rate * n_outside > MISSED_CELLS and rate > CONFINED * shares[~inside].mean():
                sources[cluster] = source
                break
    return sources
