"""Build a signature from labelled cells or sorted bulk samples."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, check_random_state

from .._core._blocks import row_totals
from .._core._counts import COUNT_OPTIONS, check_counts, is_fractional
from .._core._errors import DataLossWarning, InputError, RemarkWarning, listing, warn
from .._core._estimators import validate
from .._core._parameters import Seed, check_choice, check_number
from .._core._tables import Matrix, TableLike, as_table
from . import _markers
from ._fractions import correlate_rows
from ._labels import type_codes
from ._lognormal_regressor import LogNormalRegressor
from ._mark import make_mark
from ._pseudobulk import draw_cells

# Past this many counts a row is a bulk or full-length library, and with fewer rows
# of each type than this the rows are replicates. Their totals are sequencing depth.
MOST_UMIS = 500_000
FEWEST_CELLS = 10
# Ribosomal, mitochondrial, haemoglobin and two nuclear genes, of humans and mice. Their
# level depends more on the protocol than on the cell.
PROTOCOL_GENES = (
    r"RP[LS]\d+[AXYL]?\d?|RPLP\d|RPSA|MT-.*|MTRNR.*|HB[ABDEGMQZ]\d?|HB[AB]-.*|MALAT1|NEAT1"
)


class _Reference(NamedTuple):
    """Checked counts, with each row's total and the code of its type, or -1."""

    counts: Matrix
    totals: NDArray
    codes: NDArray
    types: pd.Index
    genes: pd.Index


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

    Attributes
    ----------
    signature_ : DataFrame of shape (n_genes, n_cell_types)
        **Rows are genes**: the markers, then the anchors. The name of the index marks the
        table as built here, so that :class:`LogNormalRegressor` fits it by default.
    markers_ : dict
        Each cell type's markers, best first. Related types share some.
    anchors_ : list
        Genes that all types express alike, by which RNA of other cells is measured.
    rna_content_ : Series
        The correction applied to each type, with mean 1.
    n_cells_ : Series
        The number of rows used for each type.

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
    ) -> None:
        self.n_markers = n_markers
        self.rna_content = rna_content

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
        self._build(self._check(X, y, genes))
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
        builder = clone(self)
        reference = builder._check(X, y, genes)
        counts, totals, codes, types, _ = reference
        single = np.bincount(codes[codes >= 0]) < 2
        if single.any():
            raise InputError(
                f"Cell type {listing(types[single])} has one row, so none can be held "
                "out. Add rows, or leave the type out."
            )
        rng = check_random_state(random_state)
        halves = [np.flatnonzero(codes == code) for code in range(len(types))]
        held_out = np.concatenate([rng.permutation(half)[::2] for half in halves])
        training = codes.copy()
        training[held_out] = -1
        columns, stated = builder._build(reference._replace(codes=training))
        amounts = totals if stated is None else stated[codes]

        drawn, truth = draw_cells(codes[held_out], n_samples, n_cells, rng)
        cells = sparse.csr_array(counts[:, columns][held_out])
        scale = sparse.diags_array(amounts[held_out] / totals[held_out])
        mixtures = (drawn @ scale @ cells).toarray().T
        model = LogNormalRegressor().fit(builder.signature_.to_numpy(), mixtures)
        return _error_table(truth, model.fractions_, types)

    def _check(self, X: TableLike, y: TableLike, genes: ArrayLike | None) -> _Reference:
        check_number("n_markers", self.n_markers, 1, integer=True, also=("auto",))
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None.")
        table = as_table(X, names_first=True)
        counts = validate(self, table, reset=True, ensure_min_samples=2, **COUNT_OPTIONS)
        table = table.with_columns(genes)
        counts = check_counts(counts, table)
        totals = row_totals(counts)
        if not totals.all():
            empty = listing(table.rows[totals == 0])
            warn(DataLossWarning(f"Cell {empty} has no counts and is left out of the signature."))
        return _Reference(counts, totals, *type_codes(y, table, totals > 0), table.columns)

    def _build(self, reference: _Reference) -> tuple[NDArray, NDArray | None]:
        """Set the attributes. Return the columns that were kept, and `_stated_content`."""
        counts, totals, codes, types, names = reference
        profiles = _markers.type_profiles(counts, totals, codes)
        usable = ~names.astype(str).str.fullmatch(PROTOCOL_GENES, case=False)
        n_markers = None if isinstance(self.n_markers, str) else self.n_markers
        markers = _markers.pick_markers(profiles, usable, n_markers)
        _check_markers(markers, profiles, types)
        columns = pd.unique(np.concatenate(markers))
        usable[columns] = False
        anchors = _markers.pick_anchors(profiles, usable)
        values = profiles.mean.T.copy()
        values[anchors] = values[anchors].mean(axis=1, keepdims=True)
        columns = np.r_[columns, anchors]

        used = codes >= 0
        self.n_cells_ = pd.Series(np.bincount(codes[used]), types)
        stated = self._stated_content(reference)
        content = np.bincount(codes[used], totals[used]) / self.n_cells_.to_numpy()
        content = content if stated is None else stated
        self.rna_content_ = pd.Series(content / content.mean(), types)
        self.markers_ = {t: names[g].tolist() for t, g in zip(types, markers, strict=True)}
        self.anchors_ = names[anchors].tolist()
        scaled = _are_scaled(counts, totals[used])
        reads = np.median(totals[used]) > MOST_UMIS and not (scaled or is_fractional(counts))
        self.signature_ = pd.DataFrame(
            values[columns] * self.rna_content_.to_numpy(),
            names[columns].rename(make_mark(bool(reads))),
            types,
        )
        return columns, stated

    def _stated_content(self, reference: _Reference) -> NDArray | None:
        """Return each type's RNA content, or None to read it from the totals."""
        counts, totals, codes, types, _ = reference
        if isinstance(self.rna_content, Mapping | pd.Series):
            content = pd.Series(self.rna_content, dtype=float).reindex(types)
            if not (content > 0).all():
                raise InputError(
                    "The RNA content needs a positive value for cell type "
                    f"{listing(types[~(content > 0)])}.",
                    "rna_content",
                )
            return content.to_numpy()
        check_choice("rna_content", self.rna_content, ["auto", "totals", None])
        if self.rna_content != "auto":
            return np.ones(len(types)) if self.rna_content is None else None
        totals = totals[codes >= 0]
        if _are_scaled(counts, totals):
            kind = "are scaled to one total, which does"
        elif self.n_cells_.max() < FEWEST_CELLS or np.median(totals) > MOST_UMIS:
            kind = "look like bulk or full-length libraries, whose totals do"
        else:
            return None
        warn(
            RemarkWarning(
                f"The rows {kind} not measure RNA content, so fractions will be shares of RNA. "
                "Ask for shares of RNA to confirm that, or give each type's RNA content.",
                "rna_content",
            )
        )
        return np.ones(len(types))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.target_tags.required = True
        return tags


def _are_scaled(counts: Matrix, totals: NDArray) -> bool:
    """Say whether rows were brought to one total, perhaps before genes were filtered out."""
    low, high = np.quantile(totals, [0.1, 0.9])
    return bool(high < low * (1.5 if is_fractional(counts) else 1.02))


def _check_markers(markers: list[NDArray], profiles: _markers.Profiles, types: pd.Index) -> None:
    highest = profiles.mean.argmax(axis=0)
    bare = [not (highest[genes] == code).any() for code, genes in enumerate(markers)]
    if any(bare):
        warn(
            RemarkWarning(
                f"No marker is highest in cell type {listing(types[bare])}, so its "
                "fraction will be unreliable. Merge it with the type it resembles."
            )
        )


def _error_table(truth: NDArray, estimates: NDArray, types: pd.Index) -> pd.DataFrame:
    solved = ~np.isnan(estimates[:, 0])
    truth, estimates = truth[solved], estimates[solved]
    # Row t of this regression says where the share of type t ends up.
    flow = np.linalg.lstsq(truth, estimates, rcond=None)[0]
    np.fill_diagonal(flow, -np.inf)
    return pd.DataFrame(
        {
            "rmse": np.sqrt(np.mean((estimates - truth) ** 2, axis=0)),
            "bias": np.mean(estimates - truth, axis=0),
            "correlation": correlate_rows(truth.T, estimates.T),
            "confused_with": types[flow.argmax(axis=1)],
            "confusion": flow.max(axis=1).clip(0, 1),
        },
        index=types.rename("cell_type"),
    )
