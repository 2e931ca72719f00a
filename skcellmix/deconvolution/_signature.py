"""Build a signature from labelled cells or sorted bulk samples."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, check_random_state

from .._core._alignment import align_labels
from .._core._blocks import row_totals
from .._core._counts import COUNT_OPTIONS, check_counts
from .._core._errors import DataLossWarning, InputError, RemarkWarning, listing, warn
from .._core._estimators import validate
from .._core._parameters import check_choice, check_number
from .._core._tables import as_table
from . import _markers
from ._pseudobulk import draw_cells
from ._regressor import CibersortRegressor

# Past this many counts a row is a bulk or full-length library, and with fewer rows
# of each type than this the rows are replicates. Their totals are sequencing depth.
MOST_UMIS = 500_000
FEWEST_CELLS = 10


class SignatureBuilder(BaseEstimator):
    """A signature from labelled single cells, or from sorted bulk samples.

    Rows are scaled to a million counts and averaged by type. Each type's markers
    are the genes with the largest fold change over the next highest type. Sparse
    counts stay sparse.

    There is no ``transform``: a Pipeline would refit this on patients and take their
    outcomes for cell types. Give `signature_` to :class:`CellFractionTransformer`.

    Parameters
    ----------
    n_markers : int or "auto", default="auto"
        Markers for each type. "auto" takes those that are significant (one-sided
        Welch test against the other types, p < 0.05), at least 50 and at most 100.
    rna_content : "auto", "totals", mapping or None, default="auto"
        RNA in a cell of each type, which turns shares of RNA into shares of cells.
        "totals" reads it from each type's mean total count, a mapping states it, and
        None gives shares of RNA. "auto" is "totals" for UMI counts. For bulk or
        full-length libraries, whose totals say nothing of it, "auto" warns and is None.

    Attributes
    ----------
    signature_ : DataFrame of shape (n_markers, n_cell_types)
        **Rows are genes.**
    markers_ : dict
        Each cell type's markers, best first.
    rna_content_ : Series
        The correction applied to each type, with mean 1.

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
        rna_content: str | Mapping[Any, float] | pd.Series | None = "auto",
    ) -> None:
        self.n_markers = n_markers
        self.rna_content = rna_content

    def fit(self, X: Any, y: ArrayLike, genes: ArrayLike | None = None) -> Self:
        """Build the signature.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame or AnnData of shape (n_cells, n_genes)
            Raw counts, or linear expression of sorted samples.
        y : array-like of shape (n_cells,)
            The type of each row.
        genes : array-like of shape (n_genes,), optional
            Gene names, where `X` has none.
        """
        counts, totals, types, codes, names = self._check(X, y, genes)
        self._build(counts, totals, types, codes, names)
        return self

    def validate(
        self,
        X: Any,
        y: ArrayLike,
        *,
        n_samples: int = 200,
        n_cells: int = 500,
        random_state: Any = None,
    ) -> pd.DataFrame:
        """Estimate each type's error on pseudo-bulk samples of held-out cells.

        Half of each type's cells build a signature and the others make mixtures. The
        errors leave out differences of platform and donor, so real ones are larger.
        This estimator is not changed.

        Parameters
        ----------
        X, y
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
        counts, totals, types, codes, names = builder._check(X, y, None)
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
        markers, amounts = builder._build(counts, totals, types, training, names)

        drawn, truth = draw_cells(codes[held_out], n_samples, n_cells, rng)
        cells = sparse.csr_array(counts[:, markers][held_out])
        scale = sparse.diags_array(amounts[held_out] / totals[held_out])
        mixtures = (drawn @ scale @ cells).toarray().T
        model = CibersortRegressor().fit(builder.signature_.to_numpy(), mixtures)
        return _error_table(truth, model.fractions_, types)

    def _check(self, X: Any, y: Any, genes: Any) -> tuple[Any, ...]:
        check_number("n_markers", self.n_markers, 1, integer=True, also=("auto",))
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None.")
        table = as_table(X, names_first=True)
        counts = validate(self, table, reset=True, ensure_min_samples=2, **COUNT_OPTIONS)
        counts, names = check_counts(counts, table), table.with_columns(genes).columns
        labels = align_labels(y, table, "The cell type")
        totals = row_totals(counts)
        if not totals.all():
            warn(
                DataLossWarning(
                    f"Cell {listing(table.rows[totals == 0])} has no "
                    "counts and is left out of the signature."
                )
            )
        codes = np.full(len(labels), -1)
        types, codes[totals > 0] = np.unique(labels[totals > 0], return_inverse=True)
        if len(types) < 2:
            raise InputError(f"A signature needs at least two cell types; got {listing(types)}.")
        return counts, totals, pd.Index(types), codes, names

    def _build(
        self, counts: Any, totals: NDArray, types: Any, codes: NDArray, names: Any
    ) -> tuple[NDArray, NDArray]:
        """Set the attributes. Return the marker columns, and each row's RNA."""
        profiles = _markers.type_profiles(counts, totals, codes)
        n_markers = None if isinstance(self.n_markers, str) else self.n_markers
        markers = _markers.pick_markers(profiles, n_markers)
        bare = [not genes.size for genes in markers]
        if any(bare):
            warn(
                RemarkWarning(
                    f"No gene is highest in cell type {listing(types[bare])}, so its "
                    "fraction will be unreliable. Merge it with the type it resembles."
                )
            )
        stated = self._stated_content(types, totals, codes)
        used = codes >= 0
        if stated is None:
            content = np.bincount(codes[used], totals[used]) / profiles.n_cells
        else:
            content = stated
        columns = np.concatenate(markers)
        self.rna_content_ = pd.Series(content / content.mean(), types)
        self.markers_ = {t: names[g].tolist() for t, g in zip(types, markers, strict=True)}
        self.signature_ = pd.DataFrame(
            profiles.mean[:, columns].T * self.rna_content_.to_numpy(),
            names[columns].rename("gene"),
            types,
        )
        return columns, totals if stated is None else stated[codes]

    def _stated_content(self, types: pd.Index, totals: NDArray, codes: NDArray) -> NDArray | None:
        """Return each type's RNA content, or None to read it from the totals."""
        if isinstance(self.rna_content, Mapping | pd.Series):
            content = pd.Series(self.rna_content, dtype=float).reindex(types)
            if not (content > 0).all():
                raise InputError(
                    "rna_content needs a positive value for cell type "
                    f"{listing(types[~(content > 0)])}."
                )
            return content.to_numpy()
        check_choice("rna_content", self.rna_content, ["auto", "totals", None])
        few_rows = np.bincount(codes[codes >= 0]).max() < FEWEST_CELLS
        if self.rna_content == "auto" and (few_rows or np.median(totals) > MOST_UMIS):
            warn(
                RemarkWarning(
                    "The rows look like bulk or full-length libraries, whose totals do not "
                    "measure RNA content, so fractions will be shares of RNA. Pass "
                    "rna_content=None to confirm that, or each type's RNA content."
                )
            )
            return np.ones(len(types))
        return np.ones(len(types)) if self.rna_content is None else None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.target_tags.required = True
        return tags


def _error_table(truth: NDArray, estimates: NDArray, types: pd.Index) -> pd.DataFrame:
    solved = ~np.isnan(estimates[:, 0])
    truth, estimates = truth[solved], estimates[solved]
    # Row t of this regression says where the share of type t ends up.
    flow = np.linalg.lstsq(truth, estimates, rcond=None)[0]
    np.fill_diagonal(flow, -np.inf)
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = np.corrcoef(truth.T, estimates.T).diagonal(len(types))
    return pd.DataFrame(
        {
            "rmse": np.sqrt(np.mean((estimates - truth) ** 2, axis=0)),
            "bias": np.mean(estimates - truth, axis=0),
            "correlation": correlation,
            "confused_with": types[flow.argmax(axis=1)],
            "confusion": flow.max(axis=1).clip(0, 1),
        },
        index=types.rename("cell_type"),
    )
