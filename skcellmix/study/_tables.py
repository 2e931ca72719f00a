"""The tables of a study: by cell, by sample, by cluster and by subcluster."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.typing import SeriesGroupBy

from ..singlecell.annotation._markers import Profiles, rank_markers

N_MARKERS, N_TOP_MARKERS = 50, 5


def describe(
    profiles: Profiles, depths: SeriesGroupBy, parents: NDArray | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each cluster, or for each subcluster of `parents`, and their markers."""
    level = profiles.clusters.name
    markers = rank_markers(profiles, N_MARKERS, parents).rename(columns={"cluster": level})
    top = markers.groupby(level)["gene"].agg(
        lambda own: " ".join(map(str, own.iloc[:N_TOP_MARKERS]))
    )
    columns = {} if parents is None else {"cluster": parents}
    columns |= {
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
    flags = clusters.get("contaminant", pd.Series(False, clusters.index)).to_numpy()[parents]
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
