"""Normalise counts and select variable genes in one step."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._core._blocks import as_sparse, entries, row_totals
from ..._core._errors import InputError, holding_warnings, issue, listing, warn
from ..._core._estimators import TableTransformerMixin, check_input_features, validate
from ..._core._parameters import check_flags, check_number
from ..._core._tables import (
    UNCHECKED,
    WHERE_COUNTS_ARE,
    Matrix,
    Table,
    TableLike,
    as_table,
    check_counts,
    is_fractional,
)
from .._input import in_fitted_order
from .._sampling import order_cells, take_in_turn
from ..embedding._local import fit_space
from . import _batches
from . import _negative_binomial as nb
from ._covariates import Coding, Scaling, covariate_table
from ._gene_selector import is_variable
from ._negative_binomial import Design

MIN_CELLS = 3
# Batches are laid over each other by this many of their cells.
MATCHED_CELLS = 5000


class NBResidualNormalizer(TableTransformerMixin, BaseEstimator):
    """Regularised negative-binomial residuals of the variable genes.

    Each gene is regressed on the log of the cell's total count, with a dispersion shared
    among genes of similar mean. A residual says how far a count is from what that predicts.
    Selection is part of this step because the residuals of all genes are dense and huge.

    Parameters
    ----------
    variable_z : float, "auto" or None, default="auto"
        "auto" keeps the `n_genes` whose residuals vary most. A number keeps the genes whose
        root sum of squared residuals has a z-score above it; Mayer et al. use 1. None keeps
        every gene that passes the detection filter.
    n_genes : int, default=1000
        Most genes to keep under ``variable_z="auto"``.
    min_detection : float, default=0.0
        Leave out genes detected in under this share of the cells, or in under 3 cells.
        Mayer et al. use 0.005, which drops the markers of rarer types.
    compression : float or None, default=3.0
        Return c·asinh(r / c) for a residual r and this c: small residuals stay as they are,
        and a few huge ones cannot outweigh the rest. None returns r, clipped to ±30.
    counts_per_gene : bool, default=False
        Also regress out the counts per detected gene, as Mayer et al. do. In mixed
        tissue that removes real differences between cell types.
    slope_limit : float or None, default=None
        Keep each gene's slope on the log total within this of 1, at which counts grow in
        proportion. Where types differ in how much RNA they hold, a free slope explains their
        markers by depth, and the deep cells of one type pass for the shallow cells of another.
        :func:`make_clustering_pipeline` takes 0.25, which is best before pseudotime too.
    match_batches : bool, default=False
        Learn each batch's effect within cells that match across batches, and take it off the
        counts. A plain regression also removes whatever follows from a batch holding more of
        some type. :func:`make_clustering_pipeline` matches them.
    n_jobs : int or None, default=None
        Number of joblib workers. Results do not depend on it.

    Attributes
    ----------
    genes_ : ndarray of shape (n_detected,)
        Positions of the genes that pass the detection filter.
    theta_, residual_rms_ : ndarray of shape (n_detected,)
        Their regularised θ, and the root mean square of their residuals before compression.
    coef_ : ndarray of shape (n_detected, n_terms)
        Their intercepts, and their slopes on the standardised covariates.
    batch_effects_ : ndarray of shape (n_detected, n_batches)
        What each batch adds to the log of the mean. The batches are the categories, sorted as text,
        of the covariate that has most.
    variable_ : ndarray of shape (n_detected,)
        Which of the genes `transform` returns.

    See Also
    --------
    VariableGeneSelector : The choice of genes alone, for data that is already normalised.
    make_clustering_pipeline : From raw counts to clusters.

    References
    ----------
    Mayer et al. (2018). Developmental diversification of cortical inhibitory interneurons.
    Nature 555:457. doi:10.1038/nature25999

    Examples
    --------
    >>> from skcellmix import NBResidualNormalizer
    >>> from skcellmix.datasets import make_counts
    >>> cells = make_counts(500, 1000, random_state=0)
    >>> normalizer = NBResidualNormalizer(n_genes=100).fit(cells.counts)
    >>> cells.markers["type 0"][0] in normalizer.get_feature_names_out(cells.genes)
    True
    """

    _names_first = True
    __metadata_request__fit: ClassVar = {"covariates": True}
    __metadata_request__transform: ClassVar = {"covariates": True}

    def __init__(
        self,
        variable_z: float | str | None = "auto",
        *,
        n_genes: int = 1000,
        min_detection: float = 0.0,
        compression: float | None = 3.0,
        counts_per_gene: bool = False,
        slope_limit: float | None = None,
        match_batches: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.variable_z = variable_z
        self.n_genes = n_genes
        self.min_detection = min_detection
        self.compression = compression
        self.counts_per_gene = counts_per_gene
        self.slope_limit = slope_limit
        self.match_batches = match_batches
        self.n_jobs = n_jobs

    def fit(self, X: TableLike, y: object = None, covariates: TableLike | None = None) -> Self:
        """Fit every gene's model, and find the variable genes.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame, Counts or AnnData of shape (n_cells, n_genes)
            Raw counts.
        y : None
            Ignored.
        covariates : DataFrame, Series or array with n_cells rows, optional
            More to regress out. Text and categorical columns are categories, so give
            batches that are coded 0, 1, 2 as ``.astype("category")``.

        Returns
        -------
        self
        """
        self._fit(X, covariates)
        return self

    def transform(self, X: TableLike, covariates: TableLike | None = None) -> NDArray:
        """Compute the residuals of cells under the fitted model.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame, Counts or AnnData with n_cells rows
            Raw counts. Named genes may come in any order. Those that are missing get a
            residual of 0, and a warning counts them.
        covariates : DataFrame, Series or array with n_cells rows, optional
            Needed if they were given to `fit`. A new batch counts as the average one.

        Returns
        -------
        float32 ndarray of shape (n_cells, n_variable)
        """
        check_is_fitted(self)
        variable = self.genes_[self.variable_]
        table, absent = in_fitted_order(self, as_table(X, names_first=True, counts=True), variable)
        counts = validate(self, table, reset=False, **UNCHECKED)
        # Where the fit had fractional counts, a few shallow cells look just like logarithms.
        counts = check_counts(counts, table, is_whole=self._whole)
        totals = _totals(counts, table)
        self._check_units(counts, totals)
        given = self._coding.encode(covariate_table(covariates, table))
        counts, given, totals = self._without_batches(counts, given, totals)
        # The total makes up for the share of counts that the missing genes had in the fit.
        present = 1 - self._shares[absent[self.genes_]].sum()
        terms = self._own_terms(counts, totals)
        terms[:, 0] -= np.log(present)
        result = self._residuals(counts, self._design(terms, given), totals)
        result[:, absent[variable]] = 0
        return self._output(result, X)

    def fit_transform(
        self, X: TableLike, y: object = None, covariates: TableLike | None = None
    ) -> NDArray:
        """Fit to `X` and compute its residuals.

        Parameters
        ----------
        X, y, covariates
            As for `fit`.

        Returns
        -------
        float32 ndarray of shape (n_cells, n_variable)
        """
        return self._output(self._residuals(*self._fit(X, covariates)), X, y)

    def _names_out(self, genes: NDArray) -> NDArray:
        return genes[self.genes_[self.variable_]]

    def _fit(self, X: TableLike, covariates: TableLike | None) -> tuple[Matrix, Design, NDArray]:
        check_number("variable_z", self.variable_z, also=("auto", None))
        check_number("n_genes", self.n_genes, 1, integer=True)
        check_number("min_detection", self.min_detection, 0, 1)
        check_number("compression", self.compression, 0, 100, above=True, also=(None,))
        check_number("slope_limit", self.slope_limit, 0, above=True, also=(None,))
        check_flags(counts_per_gene=self.counts_per_gene, match_batches=self.match_batches)
        table = as_table(X, names_first=True, counts=True)
        counts = validate(self, table, reset=True, ensure_min_samples=MIN_CELLS, **UNCHECKED)
        counts = check_counts(counts, table)
        self._whole = not is_fractional(counts)
        if not self._whole:
            text = "The values are not whole numbers, but the model is of raw counts."
            warn(f"{text} {WHERE_COUNTS_ARE}")
        totals, columns = _totals(counts, table), covariate_table(covariates, table)
        filled = totals > 0
        self.genes_ = self._detected_genes(counts, filled.sum())
        self._coding = Coding(columns)
        given = self._coding.encode(columns)
        is_matched = self.match_batches and self._coding.n_batches > 1
        self._factors = self._fit_batches(as_sparse(counts), given.batch) if is_matched else None
        counts, given, totals = self._without_batches(counts, given, totals)
        terms = self._own_terms(counts, totals)
        self._scaling = Scaling.of(terms[filled])
        design = self._design(terms, given)
        self._fit_genes(counts if filled.all() else counts[filled], design.take(filled))
        self.variable_ = self._select_genes()
        return counts, design, totals

    def _fit_batches(self, counts: sparse.csr_array, batch: NDArray) -> NDArray:
        """Match the cells in a map that knows nothing of batches, and return the factors."""
        order = np.random.default_rng(0).permutation(order_cells(counts))
        sample = take_in_turn(order, batch, MATCHED_CELLS)
        plain = NBResidualNormalizer(slope_limit=self.slope_limit, n_jobs=self.n_jobs)
        with holding_warnings():
            residuals = plain.set_output(transform="default").fit(counts[sample]).transform(counts)
        places = fit_space(residuals, sample, "correlation")(residuals)
        return _batches.fit_factors(counts, batch, _batches.match_cells(places, batch, sample))

    def _without_batches(
        self, counts: Matrix, given: Design, totals: NDArray
    ) -> tuple[Matrix, Design, NDArray]:
        """Take matched batches off the counts, which then are all of one batch."""
        if self._factors is None:
            return counts, given, totals
        counts = _batches.take_off(counts, given.batch, self._factors)
        return counts, given._replace(batch=0 * given.batch), row_totals(counts)

    def _detected_genes(self, counts: Matrix, n_cells: int) -> NDArray:
        least = max(MIN_CELLS, self.min_detection * n_cells)
        genes = np.flatnonzero(_detections(counts, axis=0) >= least)
        if not genes.size:
            raise InputError(
                f"No gene is detected in {np.ceil(least):.0f} cells or more. Remove "
                "empty droplets, and check that rows are cells."
            )
        return genes

    def _fit_genes(self, counts: Matrix, design: Design) -> None:
        n_numeric = 1 + self.counts_per_gene + len(self._coding.numeric)
        bounds, spread = nb.UNBOUNDED, self._scaling.spread[0]
        if self.slope_limit and np.isfinite(spread):
            bounds = spread * np.array([1 - self.slope_limit, 1 + self.slope_limit])
        model, self.residual_rms_, converged = nb.fit_genes(
            counts, design, n_numeric, self.genes_, bounds, self.n_jobs
        )
        if not converged.all():
            names = check_input_features(self, None)[self.genes_[~converged]]
            text = f"The fit of gene {listing(names)} had not settled after {nb.MAX_STEPS} steps,"
            issue(ConvergenceWarning(f"{text} so its residuals are rough. Check the covariates."))
        level = np.exp(model.intercepts) @ np.bincount(design.batch) / len(design.batch)
        self.coef_, self.theta_ = np.c_[np.log(level), model.slopes], model.theta
        self.batch_effects_ = self._offsets = model.intercepts - self.coef_[:, :1]
        if self._factors is not None:
            self.batch_effects_ = np.log(self._factors[:-1] / self._factors[-1]).T[self.genes_]
        self._shares = level / level.sum()

    def _select_genes(self) -> NDArray:
        if self.variable_z is None:
            return np.ones(len(self.genes_), dtype=bool)
        if isinstance(self.variable_z, str):
            return np.argsort(np.argsort(-self.residual_rms_, kind="stable")) < self.n_genes
        return is_variable(self.residual_rms_, self.variable_z, "variable_z")

    def _check_units(self, counts: Matrix, totals: NDArray) -> None:
        """Refuse cells that were rescaled since the fit, whose residuals would be inflated."""
        depths, (centre, spread) = np.log(totals[totals > 0]), self._scaling
        # Rounding hides the fractions, but not that all cells have one total, far from the fit's.
        is_level = len(depths) > 2 and np.ptp(depths) < 0.02
        is_level = is_level and abs(depths[0] - centre[0]) > 3 * spread[0]
        if is_level or (self._whole and is_fractional(counts)):
            raise InputError(
                "The model was fitted on raw counts, but these values look rescaled, as counts "
                f"per million are. Give raw counts. {WHERE_COUNTS_ARE}"
            )

    def _own_terms(self, counts: Matrix, totals: NDArray) -> NDArray:
        """Return the log of each cell's total, and perhaps its counts per detected gene."""
        terms = [np.log(np.where(totals > 0, totals, 1))]
        if self.counts_per_gene:
            terms.append(totals / np.maximum(_detections(counts, axis=1), 1))
        return np.column_stack(terms)

    def _design(self, terms: NDArray, given: Design) -> Design:
        return Design(np.c_[self._scaling.apply(terms), given.terms], given.batch)

    def _residuals(self, counts: Matrix, design: Design, totals: NDArray) -> NDArray:
        # A new batch has the code -1, which picks this last column.
        intercepts = self.coef_[:, :1] + np.pad(self._offsets, [(0, 0), (0, 1)])
        model = nb.Model(intercepts, self.coef_[:, 1:], self.theta_).take(self.variable_)
        shared = self.genes_[self.variable_], model, self.compression
        result, start = np.empty((len(totals), len(model.theta)), dtype=np.float32), 0
        for part in nb.by_cell(nb.residuals, counts, design, shared, self.n_jobs):
            result[start : start + len(part)] = part
            start += len(part)
        result[totals == 0] = 0
        return result

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _totals(counts: Matrix, table: Table) -> NDArray:
    totals = row_totals(counts)
    if not totals.all():
        warn(
            f"Cell {listing(table.rows[totals == 0])} has no counts, so its residuals are "
            "zero and say nothing. Remove it."
        )
    return totals


def _detections(counts: Matrix, axis: int) -> NDArray:
    """Count the positive values along an axis."""
    found = np.zeros(counts.shape[1 - axis], dtype=int)
    for part in entries(counts):
        places = part.spread(np.arange(len(found))) if axis else part.columns
        np.add.at(found, places, (part.values > 0).astype(int))
    return found
