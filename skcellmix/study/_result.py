"""What a study of single cells found."""

from dataclasses import dataclass

import pandas as pd
from sklearn.pipeline import Pipeline

from .._core._errors import InputError
from .._core._parameters import check_choice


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
    """Each kept cell's place in the map, from ``DMC1`` on."""
    samples: pd.DataFrame
    """By sample: its ``barcodes``, how many were ``kept`` or left out for each reason, the kept
    cells' medians, and the limits that applied."""
    clusters: pd.DataFrame
    """By cluster: its ``size``, ``median depth``, evidence of contamination and ``top markers``."""
    subclusters: pd.DataFrame
    """By subcluster: its ``cluster``, ``size``, ``median depth`` and ``top markers`` and, given a
    reference, the columns of :func:`name_clusters`."""
    markers: pd.DataFrame
    """The table of :func:`find_markers`, for each cluster against all other cells."""
    subcluster_markers: pd.DataFrame
    """The same for each subcluster against the rest of its cluster."""
    pipeline: Pipeline
    """The fitted steps."""
    n_learned: int
    """The number of cells that they were fitted to."""
    covariates: list[str]
    """The columns that were regressed out."""
    keep_all: bool
    """Whether the checks were switched off."""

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
        check_choice("by", by, ["cell_type", "cluster", "subcluster"])
        if by == "cell_type" and "cell_type" not in self.subclusters:
            raise InputError("The cells have no names, since no reference was given.", "by")
        sizes = self.cells.groupby(["sample", by], observed=True).size().unstack(fill_value=0)
        return sizes.div(sizes.sum(axis=1), axis=0)

    def __repr__(self) -> str:
        return (
            f"<CellStudy: {len(self.coordinates):,} of {len(self.cells):,} barcodes kept, in "
            f"{len(self.clusters)} clusters and {len(self.subclusters)} subclusters>"
        )
