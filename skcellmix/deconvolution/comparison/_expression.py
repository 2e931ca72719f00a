"""Which genes differ between groups beyond their composition, and in which cell type."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._core._design import Design, by_sample, make_design
from ..._core._errors import InputError, listing, warn
from ..._core._linear import FOUND, LinearModel
from ..._core._tables import TableLike
from ..preparation._genes import GeneMap
from ..preparation._preparation import Samples, match_profiles
from ..preparation._signature import PROTOCOL_GENES
from ..preparation._sources import FilePath, load_frame, load_lineages, read_measured
from ..results._lineages import Lineages, check_shares, name_groups
from ..results._result import UNKNOWN, estimate_columns, read_flags
from ..results._verdict import UNEXPLAINED
from ._changes import GENES_PER_TERM, find_changes
from ._mixture import OTHER, Mixture, Sources, find_sources, fit_mixture

ALL_TYPES, CANNOT_TELL = "all types", "cannot tell"
# Unexplained RNA is much past this share, or where its cells differ this many fold between groups.
MUCH, MUCH_MORE = 0.1, 1.4
# Fewer genes than this cannot stand for a table of twice as many.
FEWEST_KNOWN = 1000
_DESIGN = "groups", "covariates", "pairs", "interaction", "baseline", "categorical", "numeric"


class Unexplained(NamedTuple):
    """The RNA that the cell types of the profiles do not explain."""

    share: float
    """Of all RNA. It is a lower bound, as it counts only the genes that are mostly unexplained."""
    genes: pd.Index
    """Those genes, the clearest first."""
    differs: bool
    """Whether the groups have different amounts of the cells that make them."""

    @property
    def is_much(self) -> bool:
        """Whether a cell type seems to be missing that matters to the comparison."""
        return self.differs or self.share > MUCH

    def __str__(self) -> str:
        differs = ", and its amount differs between the groups" * self.differs
        return (
            f"At least {self.share:.1%} of the RNA is unexplained{differs}. Its clearest genes are "
            f"{', '.join(map(str, self.genes[:12]))}."
        )


def compare_expression(
    profiles: FilePath | TableLike,
    mixtures: FilePath | TableLike,
    fractions: FilePath | TableLike,
    groups: TableLike,
    covariates: TableLike = None,
    *,
    pairs: TableLike = None,
    interaction: TableLike = None,
    baseline: Hashable = None,
    categorical: Sequence[Hashable] = (),
    numeric: Sequence[Hashable] = (),
    lineages: FilePath | Lineages = None,
    scale: str = "auto",
    gene_map: GeneMap = None,
    joined: bool | None = None,
) -> pd.DataFrame:
    """Find the genes that differ between groups beyond what composition explains.

    Composition can move a gene only as far as the types that make it have moved. That much is
    taken off, and the rest is regressed on the group and the covariates. A change is then traced
    to the cell type whose share it follows: if a gene rose in B cells, it rose most in the
    samples with most B cells.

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
    groups, covariates, pairs, interaction, baseline, categorical, numeric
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
        ``total_effect`` and ``total_q_value`` are before composition is taken off.
        ``cell_type`` is the type in which the gene changed, or "all types", if its
        ``probability`` is over a half, and otherwise "cannot tell". Only genes with a q-value
        under 0.1 are traced.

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
    arguments = dict(locals())
    samples = Samples.read(mixtures)
    profiles = match_profiles(profiles, samples, gene_map, joined, scale)
    given, names = load_frame(fractions, read_measured), samples.given.columns
    flags = by_sample(read_flags(given), names, "fractions").iloc[:, 0]
    fractions = estimate_columns(by_sample(given, names, "fractions"))
    if fractions.columns.equals(pd.RangeIndex(profiles.shape[1])):
        fractions.columns = profiles.columns
    if UNKNOWN not in profiles:
        fractions = fractions.drop(columns=UNKNOWN, errors="ignore")
    filled = ~(fractions.isna() | (fractions == 0)).all(axis=1).to_numpy()
    fractions = check_shares(fractions, filled[:, None], "fractions")
    fractions.loc[~(filled & samples.values.any(axis=0, where=~samples.gaps[:, None]))] = np.nan
    design = design_study(samples, fractions, flags, arguments)
    return compare_genes(profiles, samples, fractions, design, lineages)[0]


def design_study(
    samples: Samples, fractions: pd.DataFrame, flags: pd.Series, arguments: dict[str, Any]
) -> Design:
    """Return the design of the usable samples, from a comparison's `arguments`."""
    faults = {
        "has no fractions": fractions.isna().all(axis=1).to_numpy(),
        "is not explained by the signature": (flags == UNEXPLAINED).to_numpy(),
    }
    design = make_design(fractions.index, faults=faults, **{key: arguments[key] for key in _DESIGN})
    # Samples are copies if their sums of genes, with random weights, are in proportion.
    sums = (np.random.default_rng(0).random((3, len(samples.values))) @ samples.values).T
    ratios = pd.DataFrame(sums[design.rows, 1:] / sums[design.rows, :1], design.groups.index)
    marks = ratios.round(10).groupby([0, 1]).ngroup()
    subjects = pd.Series(design.rows if design.pairs is None else design.pairs.to_numpy())
    copies = subjects.groupby(marks.to_numpy()).transform("nunique").to_numpy() > 1
    if copies.any():
        raise InputError(
            f"Sample {listing(marks.index[marks == marks[copies].iloc[0]])} have the same values, "
            f"and {copies.sum():,} samples in all have such a twin. Copies would count as further "
            "evidence. If they were entered twice by mistake, remove them. If they are one "
            "subject's, name each sample's subject: `pairs=COLUMN`."
        )
    return design


def compare_genes(
    profiles: pd.DataFrame,
    samples: Samples,
    fractions: pd.DataFrame,
    design: Design,
    lineages: FilePath | Lineages,
    confidence: float = 0.95,
) -> tuple[pd.DataFrame, Unexplained]:
    """Do the work of `compare_expression` on checked tables, with the same genes in both."""
    groups, genes = load_lineages(lineages), samples.given.index.rename("gene")
    profiles, fractions = _match_types(profiles, fractions.iloc[design.rows], groups)
    values = samples.values
    values = values[:, design.rows] if len(design.rows) < values.shape[1] else values
    members = pd.get_dummies(design.sides).to_numpy(np.float32)
    detected = (2 * (values > 0) @ members >= members.sum(axis=0)).any(axis=1)
    tested = np.flatnonzero(detected & ~samples.gaps & (np.ptp(values, axis=1) > 0))
    if len(tested) < GENES_PER_TERM:
        raise InputError(
            f"Only {len(tested)} genes are expressed and vary. Give all genes, since the "
            "unchanged ones set each sample's depth, and pick yours from the result."
        )
    # A gene that follows the protocol more than the cell is not expected to match its profile.
    is_odd = genes.astype(str).str.fullmatch(PROTOCOL_GENES, case=False)
    values, lengths = values[tested], np.where(is_odd, np.nan, samples.lengths)[tested]
    expected = profiles.to_numpy()[tested] * lengths[:, None]
    sources = find_sources(values, expected, fractions.to_numpy(), design.model)
    mixture, known = fit_mixture(sources, design.model), ~np.isnan(expected[:, 0])
    if is_sparse := are_few(known.sum(), len(known)):
        warn(
            f"The profiles have only {known.sum():,} of the {len(known):,} genes that are tested. "
            "The others are traced to no cell type, and their changes may be due to composition. "
            "A reference with all genes does better."
        )

    names, tables = np.array([*fractions.columns, ALL_TYPES, CANNOT_TELL], dtype=object), []
    for tests, chances in find_changes(sources, mixture, design.model, confidence):
        chances[is_sparse & ~known] = np.nan
        chance = chances.max(axis=1)
        types = names[np.where(chance > 0.5, chances.argmax(axis=1), -1)]
        table = pd.DataFrame(tests | {"cell_type": types, "probability": chance}, tested)
        table = table.reindex(range(len(genes))).fillna({"cell_type": CANNOT_TELL})
        tables.append(table.set_axis(genes))
    rna = pd.Series(values.mean(axis=1) / lengths, genes[tested])
    return design.stack(tables), _find_unexplained(rna, sources, mixture, design.model)


def are_few(n_shared: int, n_genes: int) -> bool:
    """Say whether the genes that two tables share are only a small part of one's `n_genes`."""
    return n_shared < min(FEWEST_KNOWN, n_genes / 2)


def _find_unexplained(
    rna: pd.Series, sources: Sources, mixture: Mixture, model: LinearModel
) -> Unexplained:
    """Sum up the `rna` that comes from other cells."""
    own, other = mixture.shares[:, :OTHER].sum(axis=1), mixture.shares[:, OTHER]
    share = (rna * other)[mixture.foreign].sum() / rna.sum()
    clarity = (np.sqrt(rna) * other / own)[mixture.foreign].dropna()
    usual = np.log(np.exp(sources.amounts[:, :OTHER]) @ mixture.shares[:, :OTHER].mean(axis=0))
    shifts = model.estimate((sources.amounts[:, OTHER] - usual)[None])
    differs = any(
        abs(shift.effects[0]) > np.log(MUCH_MORE) * contrast.clip(0).sum()
        and shift.tests(0.95)["p_value"][0] < FOUND / len(shifts)
        for shift, contrast in zip(shifts, model.contrasts, strict=True)
    )
    return Unexplained(share, clarity.sort_values(ascending=False).index, bool(differs and share))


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
    bare = fractions.columns.difference(profiles.columns)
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
