"""Normalise counts and select variable genes in one step."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core._blocks import row_blocks, row_totals, take_rows
from .._core._counts import COUNT_OPTIONS, check_counts, is_fractional
from .._core._errors import InputError, RemarkWarning, listing, warn
from .._core._estimators import TableTransformerMixin, check_input_features, validate
from .._core._parameters import check_number
from .._core._tables import as_table
from . import _covariates
from . import _negative_binomial as nb
from ._gene_selector import is_variable

MIN_CELLS, MIN_SHARE = 3, 0.005


class NBResidualNormalizer(TableTransformerMixin, BaseEstimator):
    """Regularised negative-binomial residuals of the variable genes.

    The normalisation of Mayer et al. (2018). Each gene that is detected in at least
    3 cells and 0.5% of cells is regressed on the log of the cell's total count, with
    a dispersion shared among genes of similar mean. Selection is part of this step
    because the residuals of all genes together are dense and huge.

    Parameters
    ----------
    variable_z : float or None, default=1.0
        Keep genes whose root sum of squared residuals has a z-score above this.
        None keeps every gene that passes the detection filter.
    counts_per_gene : bool, default=False
        Also regress out the counts per detected gene, as the study does. In mixed
        tissue that removes real differences between cell types.
    n_jobs : int or None, default=None
        Number of joblib workers. Results do not depend on it.

    Attributes
    ----------
    genes_ : ndarray of shape (n_detected,)
        Positions of the genes that pass the detection filter.
    theta_, residual_rms_ : ndarray of shape (n_detected,)
        Their regularised θ, and the root mean square of their residuals.
    coef_ : ndarray of shape (n_detected, n_terms)
        Their intercepts, and their slopes on the standardised covariates.
    variable_ : ndarray of shape (n_detected,)
        Which of them `transform` returns.

    Examples
    --------
    >>> from skcellmix import NBResidualNormalizer
    >>> from skcellmix.datasets import make_counts
    >>> cells = make_counts(500, 1000, random_state=0)
    >>> normalizer = NBResidualNormalizer().fit(cells.counts)
    >>> cells.markers["type 0"][0] in normalizer.get_feature_names_out(cells.genes)
    True
    """

    __metadata_request__fit: ClassVar = {"covariates": True}
    __metadata_request__transform: ClassVar = {"covariates": True}

    def __init__(
        self,
        variable_z: float | None = 1.0,
        *,
        counts_per_gene: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.variable_z = variable_z
        self.counts_per_gene = counts_per_gene
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, covariates: Any = None) -> Self:
        """Fit every gene's model, and find the variable genes.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame or AnnData of shape (n_cells, n_genes)
            Raw counts.
        y : None
            Ignored.
        covariates : DataFrame, Series or array with n_cells rows, optional
            More to regress out. Text and categorical columns are categories.
        """
        self._fit(X, covariates)
        return self

    def transform(self, X: Any, covariates: Any = None) -> NDArray:
        """Return the residuals of cells under the fitted model, as float32.

        `covariates` is needed if it was given to `fit`.
        """
        check_is_fitted(self)
        X = as_table(X, names_first=True)
        counts = check_counts(validate(self, X, reset=False, **COUNT_OPTIONS), X)
        table = _covariates.covariate_table(covariates, X, counts.shape[0])
        terms, filled = self._terms(X, counts, table)
        return self._residuals(counts, self._design(terms), filled)

    def fit_transform(self, X: Any, y: Any = None, covariates: Any = None) -> NDArray:
        """Fit to `X` and return its residuals."""
        return self._residuals(*self._fit(X, covariates))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """Return the names of the variable genes."""
        check_is_fitted(self)
        return check_input_features(self, input_features)[self.genes_[self.variable_]]

    def _fit(self, X: Any, covariates: Any) -> tuple[Any, NDArray, NDArray]:
        check_number("variable_z", self.variable_z, also=(None,))
        X = as_table(X, names_first=True)
        counts = validate(self, X, reset=True, ensure_min_samples=MIN_CELLS, **COUNT_OPTIONS)
        counts = check_counts(counts, X)
        if is_fractional(counts):
            warn(
                RemarkWarning(
                    "The values are not whole numbers, but the model is of raw counts. "
                    "AnnData usually keeps them in .layers['counts'] or .raw.X."
                )
            )
        table = _covariates.covariate_table(covariates, X, counts.shape[0])
        self._levels = _covariates.learn_levels(table)
        terms, filled = self._terms(X, counts, table)
        cells = np.flatnonzero(filled)
        least = max(MIN_CELLS, MIN_SHARE * len(cells))
        self.genes_ = np.flatnonzero(_detections(counts, axis=0) >= least)
        if not self.genes_.size:
            raise InputError(
                f"No gene is detected in {np.ceil(least):.0f} cells or more. Remove "
                "empty droplets, and check that rows are cells."
            )
        self._centre, spread = terms[cells].mean(axis=0), terms[cells].std(axis=0)
        self._spread = np.where(spread > 1e-9 * np.abs(self._centre), spread, np.inf)
        design = self._design(terms)
        self.coef_, self.theta_, self.residual_rms_ = nb.fit_genes(
            counts, design, cells, self.genes_, self.n_jobs
        )
        self.variable_ = np.ones(len(self.genes_), dtype=bool)
        if self.variable_z is not None:
            self.variable_ = is_variable(self.residual_rms_, self.variable_z)
        return counts, design, filled

    def _terms(self, X: Any, counts: Any, table: Any) -> tuple[NDArray, NDArray]:
        """Return the covariates of every cell, and which cells have any counts."""
        totals = row_totals(counts)
        filled = totals > 0
        if not filled.all():
            warn(
                RemarkWarning(
                    f"Cell {listing(X.rows[~filled])} has no counts, "
                    "so its residuals are zero and say nothing. Remove it."
                )
            )
        columns = [np.log(np.where(filled, totals, 1))]
        if self.counts_per_gene:
            columns.append(totals / np.maximum(_detections(counts, axis=1), 1))
        return np.column_stack(columns + _covariates.encode(table, self._levels)), filled

    def _design(self, terms: NDArray) -> NDArray:
        return np.c_[np.ones(len(terms)), (terms - self._centre) / self._spread]

    def _residuals(self, counts: Any, design: NDArray, filled: NDArray) -> NDArray:
        kept = self.variable_
        model = self.genes_[kept], self.coef_[kept], self.theta_[kept]
        result, start = np.empty((len(design), kept.sum()), dtype=np.float32), 0
        for part in nb.by_cell(nb.residuals, counts, design, model, self.n_jobs):
            result[start : start + len(part)] = part
            start += len(part)
        result[~filled] = 0
        return result

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _detections(counts: Any, axis: int) -> NDArray:
    """Count the positive values along an axis, a block of cells at a time."""
    parts = []
    for block in row_blocks(counts.shape[0], 2048):
        found = sparse.csr_array(take_rows(counts, block) > 0)
        by_cell = np.diff(found.indptr)
        parts.append(by_cell if axis else np.bincount(found.indices, minlength=found.shape[1]))
    return np.concatenate(parts) if axis else np.sum(parts, axis=0)
