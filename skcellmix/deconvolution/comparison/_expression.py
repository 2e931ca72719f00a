"""Which genes differ between groups beyond their composition, and in which cell type."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ..._core._errors import InputError, listing, warn
from ..._core._tables import TableLike
from ..preparation._genes import GeneMap
from ..preparation._preparation import Samples, match_profiles
from ..preparation._sources import FilePath, load, load_frame, read_measured, read_pairs
from ..results._lineages import Lineages, check_shares, name_groups
from ..results._result import UNKNOWN, estimate_columns
from ._changes import GENES_PER_TERM, find_changes
from ._design import Design, by_sample, make_design

CANNOT_TELL = "cannot tell"


def compare_expression(
    profiles: FilePath | TableLike,
    mixtures: FilePath | TableLike,
    fractions: FilePath | TableLike,
    groups: TableLike,
    covariates: TableLike = None,
    *,
    pairs: TableLike = None,
    baseline: Hashable = None,
    categorical: Sequence[Hashable] = (),
    lineages: FilePath | Lineages = None,
    scale: str = "auto",
    gene_map: GeneMap = None,
    joined: bool | None = None,
) -> pd.DataFrame:
    """Find the genes that differ between groups beyond what composition explains.

    Each gene's log expression is regressed on the group, the covariates and the log
    fractions. A change is then traced to the cell type whose share it follows: if a gene rose
    in B cells, it rose most in the samples with most B cells.

    Parameters
    ----------
    profiles : path or DataFrame of shape (n_genes, n_cell_types)
        **Rows are genes**: ``SignatureBuilder.profiles_``.
    mixtures : path or DataFrame of shape (n_genes, n_samples)
        **Rows are genes.** Counts, TPM or array intensities of all genes, most of which
        must be unchanged: they set each sample's depth.
    fractions : path or DataFrame of shape (n_samples, n_cell_types)
        The table of :func:`deconvolve`, or measured fractions or percentages. An array's
        columns are taken in the order of the profiles'.
    groups, covariates, pairs, baseline, categorical
        As in :func:`compare_fractions`.
    lineages, scale, gene_map, joined
        As in :func:`deconvolve`. With `lineages`, changes are traced to lineages.

    Returns
    -------
    DataFrame
        A row for each gene, and for each ``group`` but the ``baseline``. ``effect`` is the
        log2 fold change of the bulk at equal composition, with the 95% interval
        ``effect_low`` to ``effect_high``, ``p_value`` and ``q_value``. They are NaN for a
        gene that is constant, zero in over half of every group, or left out as `joined`.
        ``cell_type`` is the type in which the gene changed, if its ``probability`` is over a
        half, and otherwise "cannot tell". Only genes with a q-value under 0.1 are traced.

    See Also
    --------
    compare_fractions : Which cell types differ in their share.
    compare_groups : Both comparisons in one call.

    Examples
    --------
    >>> from skcellmix.datasets import make_mixtures
    >>> data = make_mixtures(n_samples=60, n_types=3, noise=0.1, random_state=0)
    >>> ill = np.arange(60) >= 30
    >>> extra = 3 * data.signature.loc["GENE0", "type 0"] * data.fractions["type 0"]
    >>> data.mixtures.loc["GENE0"] += extra * ill
    >>> genes = compare_expression(data.signature, data.mixtures, data.fractions, ill)
    >>> genes.loc[genes["q_value"] < 0.001, "cell_type"].to_dict()
    {'GENE0': 'type 0'}
    """
    samples = Samples.read(mixtures)
    profiles = match_profiles(profiles, samples, gene_map, joined, scale)
    fractions = by_sample(load_frame(fractions, read_measured), samples.given.columns, "fractions")
    if fractions.columns.equals(pd.RangeIndex(profiles.shape[1])):
        fractions.columns = profiles.columns
    fractions = check_fractions(fractions)
    fractions.loc[~samples.values.any(axis=0, where=~samples.gaps[:, None])] = np.nan
    design = make_design(fractions, groups, covariates, pairs, baseline, categorical)
    return compare_genes(profiles, samples, fractions, design, lineages)


def compare_genes(
    profiles: pd.DataFrame,
    samples: Samples,
    fractions: pd.DataFrame,
    design: Design,
    lineages: FilePath | Lineages,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Do the work of `compare_expression` on checked tables, with the same genes in both."""
    groups = load(lineages, read_pairs)
    profiles, fractions = _match_types(profiles, fractions.iloc[design.rows], groups)
    values, members = samples.values, pd.get_dummies(design.groups).to_numpy(np.float32)
    values = values[:, design.rows] if len(design.rows) < values.shape[1] else values
    detected = (2 * (values > 0) @ members >= members.sum(axis=0)).any(axis=1)
    tested = np.flatnonzero(detected & ~samples.gaps & (np.ptp(values, axis=1) > 0))
    if len(tested) < GENES_PER_TERM:
        raise InputError(
            f"Only {len(tested)} genes are expressed and vary. Give all genes, since the "
            "unchanged ones set each sample's depth, and pick yours from the result."
        )
    names, tables = np.array([*fractions.columns, CANNOT_TELL], dtype=object), []
    arrays = values[tested], profiles.to_numpy()[tested], fractions.to_numpy()
    for tests, sources in find_changes(*arrays, design.indicators, design.adjusted, confidence):
        chance = sources.max(axis=1)
        types = names[np.where(chance > 0.5, sources.argmax(axis=1), -1)]
        table = pd.DataFrame(tests | {"cell_type": types, "probability": chance}, tested)
        table = table.reindex(range(len(values))).fillna({"cell_type": CANNOT_TELL})
        tables.append(table.set_axis(samples.given.index.rename("gene")))
    return design.stack(tables)


def check_fractions(table: pd.DataFrame) -> pd.DataFrame:
    """Return the cell types of a table as numbers. A sample without any has only NaN."""
    given = estimate_columns(table)
    if UNKNOWN in given and given[UNKNOWN].isna().any():
        given = given.drop(columns=UNKNOWN)
    filled = ~(given.isna() | (given == 0)).all(axis=1).to_numpy()[:, None]
    return check_shares(given, filled, "fractions") * np.where(filled, 1, np.nan)


def _match_types(
    profiles: pd.DataFrame, fractions: pd.DataFrame, lineages: Lineages
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return both tables with the same columns, summed by lineage, and fractions that add to 1.

    A lineage's profile is the mean of its types', weighted by their fractions where those are
    given. A type without a profile gets the mean of all.
    """
    profiles, fractions = profiles.rename(columns=str), fractions.rename(columns=str)
    weights = fractions.mean().reindex(profiles.columns).fillna(fractions.mean().mean())
    members = pd.get_dummies(name_groups(profiles.columns, lineages).astype(str))
    members = members.mul(weights.to_numpy() + 1e-9, axis=0)
    profiles = pd.DataFrame(profiles.to_numpy()) @ (members / members.sum())
    columns = name_groups(fractions.columns, lineages).astype(str)
    fractions = fractions.T.groupby(columns, sort=False).sum().T
    bare = fractions.columns.difference([*profiles.columns, UNKNOWN])
    unused = profiles.columns.difference(fractions.columns)
    if len(bare) and len(unused):
        raise InputError(
            f"There are fractions but no profile for {listing(bare)}, and profiles but no "
            f"fractions for {listing(unused)}. Name the types alike, or map them with "
            "`lineages=FILE`. If they are other types, drop those profiles."
        )
    if len(bare) or len(unused):
        lack = "a profile" if len(bare) else "fractions"
        text = f"Cell type {listing([*bare, *unused])} lacks {lack}, so its changes may be"
        warn(f"{text} traced to another type.")
    average = profiles.mean(axis=1)
    profiles = pd.DataFrame({name: profiles.get(name, average).to_numpy() for name in fractions})
    return profiles, fractions.div(fractions.sum(axis=1), axis=0)
