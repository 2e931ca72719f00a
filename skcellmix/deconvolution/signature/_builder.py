"""Build a signature from labelled cells or sorted bulk samples."""

from collections.abc import Hashable, Mapping
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, check_random_state

from ..._core._alignment import align_labels
from ..._core._blocks import row_totals
from ..._core._errors import InputError, holding_warnings, listing, warn, warn_of_loss
from ..._core._estimators import validate
from ..._core._parameters import Seed, check_choice, check_flags, check_number
from ..._core._tables import (
    UNCHECKED,
    Matrix,
    Table,
    TableLike,
    as_table,
    check_counts,
    is_fractional,
)
from .. import _markers
from .._rows import correlate_rows
from ..preparation._signature import CELLS, RNA, Signature, pick_genes
from ..regressors._regressors import LogNormalRegressor

# Past this many labels, they are names of cells rather than of types.
MOST_TYPES = 500
# Fewer single cells than this leave most genes of a type unseen.
FEWEST_CELLS = 10
# Past this many counts a row is a bulk or full-length library, whose total is sequencing depth.
MOST_UMIS = 500_000


class SignatureBuilder(BaseEstimator):
    """A signature from labelled single cells, or from sorted bulk samples.

    Each type's rows are added up and scaled to a million. Its markers are the genes
    that best tell it from each other type, leaving out ribosomal, mitochondrial and
    haemoglobin genes, MALAT1 and NEAT1. Sparse counts stay sparse.

    There is no ``transform``: a Pipeline would refit this on patients and take their
    outcomes for cell types. Give `signature_` to :class:`CellFractionTransformer`.

    Parameters
    ----------
    n_markers : int or "auto", default="auto"
        Markers for each type. "auto" takes the best 12 against each other type (more
        where there are few types), of the genes that are safely 1.5 times as high.
    rna_content : "auto", "totals", mapping or None, default="auto"
        RNA in a cell of each type, which turns shares of RNA into shares of cells.
        "totals" reads it from each type's mean total count, a mapping states it, and
        None gives shares of RNA. "auto" is "totals" for UMI counts. For bulk or
        full-length libraries and for scaled cells, whose totals say nothing of it,
        "auto" warns and is None.
    joined : bool or None, default=None
        Whether the rows come from tables with different genes, joined with zeros. True
        leaves out the genes that one part lacks, and False takes every zero as measured.
        With None, a reference that looks joined is an error, unless it has one row for each type.

    Attributes
    ----------
    signature_ : DataFrame of shape (n_genes, n_cell_types)
        **Rows are genes**: the markers, the anchors as ``anchor:GENE``, and one row whose
        name says how the table was built, so that the log fit is its default.
    profiles_ : DataFrame of shape (n_all_genes, n_cell_types)
        Every gene's mean in each type, on the signature's scale.
    shares_ : {"cells", "RNA"}
        What fractions from this signature are shares of.
    markers_ : dict
        Each cell type's markers, best first. Related types share some.
    anchors_ : list
        Genes that all types express alike, by which RNA of other cells is measured.
    rna_content_ : Series
        The correction applied to each type, with mean 1.
    n_cells_ : Series
        The number of rows used for each type.

    See Also
    --------
    deconvolve : Estimate fractions with `signature_`.
    compare_expression : Find changed genes with `profiles_`.

    Examples
    --------
    >>> from skcellmix import SignatureBuilder
    >>> from skcellmix.datasets import make_counts
    >>> cells = make_counts(random_state=0)
    >>> builder = SignatureBuilder().fit(cells.counts, cells.labels, genes=cells.genes)
    >>> builder.signature_.columns.tolist()
    ['type 0', 'type 1', 'type 2', 'type 3']
    """

    def __init__(
        self,
        n_markers: int | str = "auto",
        *,
        rna_content: str | Mapping[Hashable, float] | pd.Series | None = "auto",
        joined: bool | None = None,
    ) -> None:
        self.n_markers = n_markers
        self.rna_content = rna_content
        self.joined = joined

    def fit(self, X: TableLike, y: TableLike, genes: ArrayLike | None = None) -> Self:
        """Build the signature.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame or AnnData of shape (n_cells, n_genes)
            Raw counts, or linear expression of sorted samples.
        y : array-like of shape (n_cells,), or DataFrame of shape (n_types, n_cells)
            The type of each row. Rows without one are left out, with a warning. A table is
            CIBERSORT's class file: for each type, 1 under its rows, and 2 or 0 under others.
        genes : array-like of shape (n_genes,), optional
            Gene names, where `X` has none.

        Returns
        -------
        self
        """
        counts, totals, codes, types, names = self._check(X, y, genes)
        profiles = _markers.type_profiles(counts, totals, codes)
        n_markers = None if isinstance(self.n_markers, str) else self.n_markers
        markers, anchors = pick_genes(profiles, names, types, n_markers)
        self.markers_ = {t: names[g].tolist() for t, g in zip(types, markers, strict=True)}
        self.anchors_ = names[anchors].tolist()

        used = codes >= 0
        self.n_cells_ = pd.Series(np.bincount(codes[used]), types)
        # Rows may have been brought to one total before genes were filtered out.
        low, high = np.quantile(totals[used], [0.1, 0.9])
        scaled = bool(high < low * (1.5 if is_fractional(counts) else 1.02))
        content, self.shares_ = self._content(totals[used], codes[used], scaled)
        self.rna_content_ = pd.Series(content / content.mean(), types)
        self.profiles_ = pd.DataFrame(profiles.mean.T, names.rename("gene"), types)
        self.profiles_ *= self.rna_content_

        reads = np.median(totals[used]) > MOST_UMIS and not (scaled or is_fractional(counts))
        whole = Signature.whole(self.profiles_, self.shares_, bool(reads))
        self.signature_ = whole.reduced(markers, anchors, self.rna_content_.to_numpy()).to_table()
        return self

    def validate(
        self,
        X: TableLike,
        y: TableLike,
        *,
        genes: ArrayLike | None = None,
        n_samples: int = 200,
        n_cells: int = 500,
        random_state: Seed = None,
    ) -> pd.DataFrame:
        """Estimate each type's error on pseudo-bulk samples of held-out cells.

        Half of each type's cells build a signature and the others make mixtures. The
        errors leave out differences of platform and donor, so real ones are larger.
        This estimator is not changed.

        Parameters
        ----------
        X, y, genes
            As in `fit`.
        n_samples, n_cells : int
            Number of simulated samples, and of cells in each.
        random_state : int, RandomState or None, default=None
            Seeds the split and the mixtures.

        Returns
        -------
        DataFrame
            By cell type: ``rmse``, ``bias`` and ``correlation`` against the truth;
            ``confused_with``, the type that takes most of its share, and
            ``confusion``, how much of the share that is.
        """
        check_number("n_samples", n_samples, 3, integer=True)
        check_number("n_cells", n_cells, 1, integer=True)
        counts, totals, codes, types, names = clone(self)._check(X, y, genes)
        single = np.bincount(codes[codes >= 0]) < 2
        if single.any():
            raise InputError(
                f"Cell type {listing(types[single])} has one row, so none can be held "
                "out. Add rows, or leave the type out."
            )
        rng = check_random_state(random_state)
        halves = [np.flatnonzero(codes == code) for code in range(len(types))]
        held_out = np.concatenate([rng.permutation(half)[::2] for half in halves])
        train = np.setdiff1d(np.flatnonzero(codes >= 0), held_out)
        drawn, truth = draw_cells(codes[held_out], n_samples, n_cells, rng)
        # Half of the cells would repeat the warnings about all of them.
        with holding_warnings():
            builder = clone(self).set_params(joined=False)
            builder.fit(counts[train], types[codes[train]].to_numpy(), names)
            depths = np.bincount(codes[train], totals[train]) / builder.n_cells_
            scale = sparse.diags_array((builder.rna_content_ / depths).to_numpy()[codes[held_out]])
            kept = names.isin(builder.signature_.index)
            sums = drawn @ scale @ sparse.csr_array(counts[:, kept][held_out])
            mixtures = pd.DataFrame(sums.toarray().T, names[kept])
            model = LogNormalRegressor().fit(builder.signature_, mixtures)
        return _error_table(truth, model.fractions_, types)

    def _check(
        self, X: TableLike, y: TableLike, genes: ArrayLike | None
    ) -> tuple[Matrix, NDArray, NDArray, pd.Index, pd.Index]:
        """Return the counts, each row's total and the code of its type, the types and the genes."""
        check_flags(joined=self.joined or False)
        check_number("n_markers", self.n_markers, 1, integer=True, also=("auto",))
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None.")
        table = as_table(X, names_first=True, counts=True)
        counts = validate(self, table, reset=True, ensure_min_samples=2, **UNCHECKED)
        table = table.with_columns(genes)
        counts = check_counts(counts, table)
        totals = row_totals(counts)
        if not totals.all():
            empty = listing(table.rows[totals == 0])
            warn_of_loss(f"Cell {empty} has no counts and is left out of the signature.")
        codes, types = _type_codes(y, table, totals > 0)
        # A table of finished profiles has zeros where its makers chose, so it gets no question.
        is_in_doubt = self.joined is None and np.sum(codes >= 0) > len(types)
        if (self.joined or is_in_doubt) and (gaps := _markers.joined_genes(counts, codes)).any():
            named = listing(table.columns[gaps], 3)
            text = f"Gene {named} is 0 throughout one part of the reference"
            if self.joined is None:
                raise InputError(
                    f"{text}, though many of these are common in the rest. If tables with "
                    "different genes were joined, give `joined=True`, which leaves these genes "
                    "out. If the zeros were measured, give `joined=False`."
                )
            warn_of_loss(f"{text}, and is left out.")
            counts = counts[:, ~gaps]
            return counts, row_totals(counts), codes, types, table.columns[~gaps]
        return counts, totals, codes, types, table.columns

    def _content(self, totals: NDArray, codes: NDArray, scaled: bool) -> tuple[NDArray, str]:
        """Return each type's RNA content, and the kind of share that it gives."""
        types, sizes = self.n_cells_.index, self.n_cells_.to_numpy()
        if isinstance(self.rna_content, Mapping | pd.Series):
            content = pd.Series(self.rna_content, dtype=float).reindex(types)
            if len(lacking := types[~(content > 0)]):
                text = f"The RNA content needs a positive value for cell type {listing(lacking)}."
                raise InputError(text, "rna_content")
            return content.to_numpy(), CELLS
        check_choice("rna_content", self.rna_content, ["auto", "totals", None])
        umis = not scaled and sizes.max() >= FEWEST_CELLS and np.median(totals) <= MOST_UMIS
        if self.rna_content == "totals" or (self.rna_content == "auto" and umis):
            return np.bincount(codes, totals) / sizes, CELLS
        if self.rna_content == "auto":
            kind = "are scaled to one total" if scaled else "look like bulk or full-length samples"
            warn(
                f"The rows {kind}, so their totals do not measure RNA content, and fractions will "
                "be shares of RNA: `rna_content=None` confirms it. If the totals do measure it, "
                "`rna_content='totals'` gives shares of cells."
            )
        return np.ones(len(types)), RNA

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.target_tags.required = True
        return tags


def _type_codes(y: TableLike, table: Table, usable: NDArray) -> tuple[NDArray, pd.Index]:
    """Return the code of each row's type, -1 where it has none, and the sorted types."""
    given = as_table(y)
    if given.shape[1] > 1:
        labels = _from_classes(as_table(y, names_first=True).frame(), table)
    else:
        labels = pd.Series(align_labels(y, table, "The cell type", complete=False), dtype=object)
        labels = labels.map(lambda name: name.strip() or None if isinstance(name, str) else name)
        if (gaps := labels.isna().to_numpy()).any():
            warn_of_loss(
                f"Cell {listing(table.rows[gaps], 3)} has no label and is left out of the "
                "signature."
            )
    codes, types = pd.factorize(labels.where(usable), sort=True)
    types = pd.Index(types.tolist())
    if types.dtype.kind == "f" and (types == types.round()).all():
        # A gap has made floats of cluster numbers.
        types = types.astype(int)
    if not 2 <= len(types) <= MOST_TYPES:
        raise InputError(
            f"A signature needs at least two cell types, and at most {MOST_TYPES}; got "
            f"{listing(types) or 'none'}. Check that the labels are the cells' types."
        )
    sizes = np.bincount(codes[codes >= 0])
    if sizes.min() < FEWEST_CELLS <= sizes.max() / 2:
        warn(
            f"Cell type {listing(types[sizes < FEWEST_CELLS])} has under {FEWEST_CELLS} rows. "
            "So few single cells give a noisy profile, which can halve its fraction. Check "
            "the label's spelling, merge it with a related type, or leave it out."
        )
    if sizes.max() == 1:
        warn(
            f"Each of {listing(types)} is taken for a cell type of its own, with one profile. "
            "If some are replicates, give them one label, or give CIBERSORT's class file.",
            "y",
        )
    return codes, types


def _from_classes(classes: pd.DataFrame, table: Table) -> pd.Series:
    """Read types × rows, where 1 is in the class, 2 is not and 0 is to be ignored."""
    values = classes.apply(pd.to_numeric, errors="coerce")
    if values.shape[1] != len(table.rows) or not values.isin([0, 1, 2]).all(axis=None):
        raise InputError(
            "The labels must be one column, or a class table: a row for each cell type, with "
            f"0, 1 or 2 for each of the {len(table.rows):,} profiles. Got {classes.shape[0]:,} "
            f"rows of {classes.shape[1]:,} values."
        )
    if table.has_row_names and values.columns.is_unique and table.rows.isin(values.columns).all():
        values = values[table.rows]
    inside = (values == 1).to_numpy()
    if (inside.sum(axis=0) > 1).any():
        twice = listing(table.rows[inside.sum(axis=0) > 1])
        raise InputError(f"Profile {twice} is in more than one class. Give it one 1.")
    if not inside.any(axis=1).all():
        empty = listing(classes.index[~inside.any(axis=1)])
        raise InputError(f"Class {empty} has no profile. Give it a 1, or remove its row.")
    if not inside.any(axis=0).all():
        outside = listing(table.rows[~inside.any(axis=0)])
        warn_of_loss(f"Profile {outside} is in no class, and is left out.")
    return pd.Series(classes.index[inside.argmax(axis=0)], dtype=object).where(inside.any(axis=0))


def _error_table(truth: NDArray, estimates: NDArray, types: pd.Index) -> pd.DataFrame:
    solved = ~np.isnan(estimates[:, 0])
    truth, estimates = truth[solved], estimates[solved]
    # Row t of this regression says where the share of type t ends up.
    flow = np.linalg.lstsq(truth, estimates, rcond=None)[0]
    np.fill_diagonal(flow, -np.inf)
    columns = {
        "rmse": np.sqrt(np.mean((estimates - truth) ** 2, axis=0)),
        "bias": np.mean(estimates - truth, axis=0),
        "correlation": correlate_rows(truth.T, estimates.T),
        "confused_with": types[flow.argmax(axis=1)],
        "confusion": flow.max(axis=1).clip(0, 1),
    }
    return pd.DataFrame(columns, types.rename("cell_type"))


def draw_cells(
    codes: NDArray, n_samples: int, n_cells: int, rng: np.random.RandomState
) -> tuple[sparse.csr_array, NDArray]:
    """Return how often each sample holds each cell, and the samples' fractions.

    `codes` numbers the cells' types from 0. Proportions are uniform on the simplex.
    """
    n_types = codes.max() + 1
    shares = rng.dirichlet(np.ones(n_types), n_samples)
    sizes = np.array([rng.multinomial(n_cells, share) for share in shares])
    rows = np.concatenate([np.repeat(np.arange(n_samples), size) for size in sizes.T])
    by_type = [rng.choice(np.flatnonzero(codes == t), n) for t, n in enumerate(sizes.sum(0))]
    cells = np.concatenate(by_type)
    drawn = sparse.coo_array((np.ones(len(cells)), (rows, cells)), shape=(n_samples, len(codes)))
    return drawn.tocsr(), sizes / n_cells
