"""The report of a single-cell study."""

from typing import Any

import numpy as np
import pandas as pd

from .._core._design import name_term
from .._core._errors import remarks_of
from .._core._linear import FOUND
from ..plotting._deconvolution import plot_fractions, plot_shares, shares_height
from ..plotting._singlecell import flatten, plot_checks, plot_embedding
from ..study import CellComparison, CellStudy
from ._render import picture, render

# The most cells in a map, and markers shown for a group.
N_MAPPED, N_SHOWN = 20_000, 6
# The first map is as wide as the page. A gene's name longer than this would hide the cells.
MAP_SIZES, LONGEST_NAME = [(9, 6), *[(5.6, 4.2)] * 3], 10
# What a Pipeline takes for a step that does nothing.
SKIPPED = (None, "passthrough")


def make_cell_report(study: CellStudy, comparison: CellComparison | None = None) -> str:
    """Write up a single-cell study as one HTML page that needs no other file.

    The page has the barcodes kept and left out by sample, the map, the markers and names, each
    type's share in each sample, and the methods as they were run.

    Parameters
    ----------
    study : CellStudy
        From :func:`~skcellmix.cluster_cells`.
    comparison : CellComparison, optional
        From the study's ``compare``. The page then leads with what differs between the groups.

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
    # The finest view that has names comes first, since related types share a cluster.
    views = {"cell_type": named, "subcluster": len(study.subclusters) > len(study.clusters)}
    views |= {"cluster": True, "sample": several}
    labels = {name: kept[name].iloc[mapped].tolist() for name in views if views[name]}
    titles = {"subcluster": _titles(study)}
    maps = {
        name: picture(plot_embedding, size, places, own, tsne=True, names=titles.get(name))
        for (name, own), size in zip(labels.items(), MAP_SIZES, strict=False)
    }
    shares = study.shares("cell_type" if named else "cluster").rename(columns=str)
    sources = study.clusters.get("mostly from", pd.Series())
    return render(
        "cells.html",
        comparison=comparison,
        tests=comparison and _findings(comparison),
        by_group=comparison and _by_group(comparison),
        remarks=dict.fromkeys(
            [*study.remarks, *remarks_of(comparison.warnings if comparison else ())]
        ),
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


def _findings(comparison: CellComparison) -> list[dict[str, Any]]:
    """Return what the page says of each of the design's terms."""
    design, findings = comparison.design, []
    for number, term in enumerate(design.terms):
        types, genes = (design.rows_of(table, number) for table in comparison[:2])
        changed = genes[genes["q_value"] < FOUND].sort_values("p_value")
        finding = {"name": name_term(term), "types": types, "changed": changed}
        findings.append(finding | {"n_tested": genes.groupby("cell_type")["p_value"].count()})
    return findings


def _by_group(comparison: CellComparison) -> str:
    sizes, sides = comparison.sizes.rename(columns=str), comparison.design.sides
    size = 8, shares_height(sizes.shape[1], sides.nunique())
    return picture(plot_shares, size, sizes.div(sizes.sum(axis=1), axis=0), groups=sides)


def _titles(study: CellStudy) -> dict:
    """Call each subcluster by its best marker, or by its cluster's if it has no sibling."""
    table = study.subclusters
    inherited = table["cluster"].map(study.clusters["top markers"])
    markers = table["top markers"].where(table["top markers"] != "", inherited)
    short = markers.map(lambda genes: [g for g in genes.split() if len(g) <= LONGEST_NAME])
    return {name: " ".join([name, *genes[:1]]) for name, genes in short.items()}
