"""The report of a single-cell study."""

import numpy as np
import pandas as pd

from ..plotting._deconvolution import plot_fractions
from ..plotting._singlecell import flatten, plot_checks, plot_embedding
from ..study import CellStudy
from ._render import picture, render

# The most cells in a map, and markers shown for a group.
N_MAPPED, N_SHOWN = 20_000, 6
# What a Pipeline takes for a step that does nothing.
SKIPPED = (None, "passthrough")


def make_cell_report(study: CellStudy) -> str:
    """Write up a single-cell study as one HTML page that needs no other file.

    The page has the barcodes kept and left out by sample, the map, the markers and names, each
    type's share in each sample, and the methods as they were run.

    Parameters
    ----------
    study : CellStudy
        From :func:`~skcellmix.cluster_cells`.

    Returns
    -------
    str
        The page. Save it as UTF-8.

    Examples
    --------
    >>> from skcellmix import cluster_cells
    >>> from skcellmix.datasets import make_counts
    >>> study = cluster_cells(make_counts(100, 300, random_state=0).counts, random_state=0)
    >>> "<h2>Methods</h2>" in make_cell_report(study)
    True
    """
    named, several = "cell_type" in study.subclusters, len(study.samples) > 1
    kept = study.cells[study.cells["reason"].isna()]
    mapped = np.random.default_rng(0).permutation(len(kept))[:N_MAPPED]
    places = flatten(study.coordinates.to_numpy()[mapped])
    views = {"cluster": True, "subcluster": len(study.subclusters) > len(study.clusters)}
    views |= {"cell_type": named, "sample": several}
    labels = {name: kept[name].iloc[mapped].tolist() for name in views if views[name]}
    maps = {n: picture(plot_embedding, (5.6, 4.2), places, labels[n], tsne=True) for n in labels}
    shares = study.shares("cell_type" if named else "cluster").rename(columns=str)
    sources = study.clusters.get("mostly from", pd.Series())
    return render(
        "cells.html",
        study=study,
        steps=[(type(step).__name__, step) for step in study.pipeline if step not in SKIPPED],
        infinity=np.inf,
        named=named,
        n_mapped=len(mapped),
        maps=maps,
        checks=picture(plot_checks, (9, 3.6), study.cells),
        shares=shares,
        stacks=several and picture(plot_fractions, (9, 3.6), shares),
        confined=sources[sources != ""].groupby(sources, sort=False).groups,
        markers=study.markers.groupby("cluster").head(N_SHOWN),
        submarkers=study.subcluster_markers.groupby("subcluster").head(N_SHOWN),
    )
