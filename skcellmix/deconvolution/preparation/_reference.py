"""Ready references, and the one way from a name, a path or a table to a signature."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ..._core._errors import InputError, MissingFileError, listing, warn
from ..._core._parameters import check_flags
from ..._core._tables import TableLike
from ...io import read_expression
from ...io._library import CREDIT, fetch_profiles, names_a_table
from . import _genes
from ._signature import Signature
from ._sources import FilePath, load, load_frame

# A table of fewer genes lacks much of each cell's RNA, so its columns' totals mean nothing.
FEWEST_FOR_TOTALS = 5000


@dataclass(frozen=True, repr=False, eq=False)
class Reference:
    """What :func:`fetch_reference` returns. It serves wherever a signature does.

    Attributes
    ----------
    name : str
        Such as ``"human/blood"``.
    profiles : DataFrame of shape (n_genes, n_cell_types)
        Every gene's mean in each type, in counts per million. So fractions are shares of RNA.
    signature : DataFrame of shape (n_markers, n_cell_types)
        Its markers among all genes. Give the reference itself, or its name, to have them picked
        among the genes of your own data.
    lineages : dict
        The group that its makers put each type in.
    citation : str
        Whom to credit.
    """

    name: str
    profiles: pd.DataFrame
    lineages: dict[str, str]
    citation: str

    @property
    def signature(self) -> pd.DataFrame:
        return self._whole().picked().to_table()

    def _whole(self) -> Signature:
        citation = f"{self.name}, {self.citation}"
        return replace(Signature.whole(self.profiles), citation=citation, lineages=self.lineages)

    def __repr__(self) -> str:
        n_genes, n_types = self.profiles.shape
        return f"<Reference {self.name}: {n_genes:,} genes in {n_types} cell types>"


def fetch_reference(name: FilePath, download_if_missing: bool = True) -> Reference:
    """Return a public reference of a human or mouse tissue, which is downloaded once.

    The file is checked by its SHA-256, and kept in ``$SKCELLMIX_HOME``, by default your cache
    folder. This needs the ``references`` extra.

    Parameters
    ----------
    name : str
        Such as ``"human/blood"``, ``"human/lung"`` or ``"mouse/spleen"``. The command
        ``skcellmix references`` lists them all.
    download_if_missing : bool, default=True
        With False, it is an error if the file is not there yet.

    Returns
    -------
    Reference

    See Also
    --------
    SignatureBuilder : Makes a signature from your own labelled cells.

    Examples
    --------
    >>> fetch_reference("human/blood")  # doctest: +SKIP
    <Reference human/blood: 16,079 genes in 20 cell types>
    """
    check_flags(download_if_missing=download_if_missing)
    name, values, groups, study = fetch_profiles(name, download_if_missing)
    totals = values.sum() if len(values) >= FEWEST_FOR_TOTALS else values.sum().mean()
    profiles = (1e6 * values / totals).rename_axis("gene")
    return Reference(name, profiles, groups, f"from {CREDIT}. Its cells are those of: {study}")


def load_signature(source: FilePath | TableLike, **reading: Any) -> Signature | TableLike:
    """Read a ready reference, or a path with these options, and leave any table alone."""
    source = fetch_reference(source) if names_a_table(source) else source
    if isinstance(source, Reference):
        return source._whole()
    path = Path(source).expanduser() if isinstance(source, str | PathLike) else None
    if path and not (path.suffix or path.exists()):
        raise MissingFileError(
            f"{source} does not exist. Check the path. A ready reference is named like "
            "human/blood, and the command 'skcellmix references' lists them."
        )
    return load(source, lambda path: read_expression(path, **reading))


def doubt_species(signature: Signature, genes: pd.Index) -> None:
    """Warn if a ready reference's genes are spelt as another species' would be."""
    if not signature.citation:
        return
    ours, theirs = signature.values.index.astype(str), genes.astype(str)
    if 2 * ours.isin(theirs).sum() < ours.str.upper().isin(theirs.str.upper()).sum():
        warn(
            f"Most genes match those of {signature.citation.partition(',')[0]} only if letter case "
            "is ignored, as CD3E in humans matches Cd3e in mice. If your samples are of another "
            "species, take one of its references."
        )


def read_signature(source: FilePath | TableLike) -> Signature:
    """Return a signature of floats, none negative, with one column for each type."""
    if isinstance(source := load_signature(source), Signature):
        return source
    table = _genes.check_table(load_frame(source), "signature", "cell type")
    _genes.refuse_negative(table, "signature", " It must be linear.")
    if table.columns.has_duplicates:
        raise InputError(
            "The signature repeats cell type "
            f"{listing(table.columns[table.columns.duplicated()].unique())}"
            ". If its columns are cells, build a signature from them first."
        )
    return Signature.from_table(table)
