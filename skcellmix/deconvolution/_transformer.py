"""The step that turns patients' expression into cell-type fractions."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core._errors import InputError, listing
from .._core._estimators import TableTransformerMixin, check_input_features
from .._core._parameters import check_choice, check_number
from . import _fractions, _genes, _preparation, _report
from ._quantile import quantile_normalize, quantile_target
from ._regressor import CibersortRegressor, check_signature, warn_of_failures
from ._scale import TO_LINEAR


class CellFractionTransformer(TableTransformerMixin, BaseEstimator):
    """Turn patients × genes into patients × cell types.

    The quantile target, the null distribution and the ``sig.score`` median are
    learned in `fit` and frozen, so cross-validation cannot leak through them and a
    patient gets the same result alone as in any batch. Named genes are matched by
    name, in `transform` too.

    Parameters
    ----------
    signature : DataFrame or array of shape (n_genes, n_cell_types)
        **Rows are genes**, on a linear scale.
    regressor : CibersortRegressor or None, default=None
        Sets ν, C, the permutations, the seed and `n_jobs`.
    quantile_normalize : bool, default=False
        Quantile-normalise over all genes first. Suits microarrays, harms RNA-seq.
    absolute : {"sig.score", "no.sumto1"} or None, default=None
        Give CIBERSORT's absolute scores in place of fractions.
    scale : {"auto", "linear", "log2", "log1p", "log10"}, default="auto"
        Scale of the samples. "auto" compares each with the signature, and warns
        when it undoes a logarithm.
    gene_map : dict, Series or None, default=None
        Renames genes in both tables before matching, such as Ensembl id to symbol.
    min_coverage : float, default=0.2
        Share of each cell type's markers that the samples must have.

    Attributes
    ----------
    signature_ : DataFrame
        The signature's rows that the samples have.
    coverage_ : Series
        Share of each type's markers among them.
    quantile_target_ : ndarray or None
        The distribution that samples are normalised to.
    null_correlations_ : ndarray
        The sorted null distribution behind p-values.
    median_ : float or None
        The median that ``sig.score`` divides by.

    Examples
    --------
    >>> from skcellmix import CellFractionTransformer
    >>> from skcellmix.datasets import make_mixtures
    >>> data = make_mixtures(n_samples=8, random_state=0)
    >>> CellFractionTransformer(data.signature).fit_transform(data.mixtures.T).shape
    (8, 6)
    """

    def __init__(
        self,
        signature: Any,
        regressor: CibersortRegressor | None = None,
        *,
        quantile_normalize: bool = False,
        absolute: str | None = None,
        scale: str = "auto",
        gene_map: Any = None,
        min_coverage: float = 0.2,
    ) -> None:
        self.signature = signature
        self.regressor = regressor
        self.quantile_normalize = quantile_normalize
        self.absolute = absolute
        self.scale = scale
        self.gene_map = gene_map
        self.min_coverage = min_coverage

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Match genes and learn what depends on the cohort `X`, patients × genes."""
        self._fit(X)
        return self

    def transform(self, X: ArrayLike) -> NDArray:
        """Return the fractions, or the absolute scores, of the patients in `X`."""
        return self._solve(self._prepare(X)).estimates

    def fit_transform(self, X: ArrayLike, y: Any = None) -> NDArray:
        """Fit to `X` and transform it, checking it once."""
        return self._solve(self._fit(X)).estimates

    def report(
        self, X: ArrayLike, *, confidence: float | None = None, n_resamples: int = 200
    ) -> pd.DataFrame:
        """Return CIBERSORT's result table for `X`, as :func:`deconvolve` does."""
        return self._report(self._prepare(X), confidence, n_resamples)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """Return the cell types."""
        check_is_fitted(self)
        check_input_features(self, input_features)
        return np.asarray(self.signature_.columns.astype(str), dtype=object)

    def _fit(self, X: Any) -> _report.Samples:
        check_choice("absolute", self.absolute, [None, "sig.score", "no.sumto1"])
        check_choice("scale", self.scale, ["auto", "linear", *TO_LINEAR])
        check_number("min_coverage", self.min_coverage, 0, 1)
        if not isinstance(self.regressor, CibersortRegressor | None):
            raise InputError(f"regressor must be a CibersortRegressor; got {self.regressor!r}.")
        self.regressor_ = clone(self.regressor or CibersortRegressor())
        mixtures = self._check(X, reset=True)
        self._match(mixtures, labelled=isinstance(X, pd.DataFrame))
        self.quantile_target_: NDArray | None = None
        self.median_: float | None = None
        samples = self._to_samples(mixtures, learn=True)
        signature = self.signature_.to_numpy()
        self.null_correlations_ = self.regressor_._null(signature, samples.values)
        return samples

    def _check(self, X: Any, reset: bool) -> pd.DataFrame:
        """Return `X` as a checked table of genes × samples."""
        if not isinstance(X, pd.DataFrame):
            return pd.DataFrame(validate_data(self, X, reset=reset, dtype=np.float64).T)
        if reset:
            self._columns = X.columns
        if reset or not self._labelled:
            # scikit-learn refuses repeated names, which here are merged.
            named = X if X.columns.is_unique else X.to_numpy()
            validate_data(self, named, reset=reset, skip_check_array=True)
        return _genes.check_table(X.T, "mixtures", "sample")

    def _match(self, mixtures: pd.DataFrame, labelled: bool) -> None:
        signature = _genes.check_table(self.signature, "signature", "cell type")
        _preparation.refuse_negative(signature, "signature", "It must be linear.")
        _preparation.warn_if_logged(signature.to_numpy())
        if signature.columns.has_duplicates:
            raise InputError(
                "The signature repeats cell type "
                f"{listing(signature.columns[signature.columns.duplicated()].unique())}"
                ". If its columns are cells, make a signature with SignatureBuilder."
            )
        self._labelled = labelled and isinstance(self.signature, pd.DataFrame)
        if self._labelled:
            ours, self._keys = _genes.match_genes(signature.index, mixtures.index, self.gene_map)
        elif len(signature) == len(mixtures):
            ours = self._keys = pd.RangeIndex(len(signature))
        else:
            raise InputError(
                f"X has {len(mixtures)} feature(s) and the signature {len(signature)} "
                "genes. Give both as DataFrames, so that genes are matched by name; in "
                "a Pipeline, call set_output(transform='pandas')."
            )
        shared = ours.dropna().intersection(self._keys.dropna()).sort_values()
        _genes.check_overlap(signature, mixtures, len(shared))
        merged = _genes.merge_repeats(signature.to_numpy(), ours)
        merged.columns = signature.columns
        self.coverage_ = _preparation.marker_coverage(merged, shared, self.min_coverage)
        self.signature_ = merged.loc[shared]
        check_signature(self.signature_.to_numpy(), signature.columns)

    def _prepare(self, X: Any) -> _report.Samples:
        check_is_fitted(self)
        return self._to_samples(self._check(X, reset=False), learn=False)

    def _to_samples(self, mixtures: pd.DataFrame, learn: bool) -> _report.Samples:
        """Reduce genes × samples to linear, normalised values of the shared genes."""
        keys, shared = self._keys, self.signature_.index
        whole = self.quantile_normalize or (learn and self.absolute == "sig.score")
        needed = keys.dropna().unique() if whole else shared
        if self._labelled and not mixtures.index.equals(self._columns):
            keys = _genes.keys_among(needed, mixtures.index, self.gene_map)
        rows = keys.isin(needed)
        merged = _genes.merge_repeats(mixtures.to_numpy()[rows], keys[rows])
        values, rows = merged.to_numpy(), merged.index.get_indexer(shared)
        scales = _preparation.sample_scales(
            self.signature_.to_numpy(), values[rows], mixtures, self.scale
        )
        values = _preparation.to_linear(values, scales).T
        if learn and whole:
            varies = np.ptp(values, axis=1) > 0
            cohort = values[varies] if varies.any() else values
            if self.quantile_normalize:
                self.quantile_target_ = quantile_target(cohort)
                cohort = quantile_normalize(cohort, self.quantile_target_)
            self.median_ = max(float(np.median(cohort)), 1.0)
        if self.quantile_target_ is not None:
            values = quantile_normalize(values, self.quantile_target_)
        ids = _genes.id_type(mixtures.index)
        return _report.Samples(values[:, rows], mixtures.columns, scales, ids)

    def _solve(self, samples: _report.Samples) -> _report.Result:
        signature, regressor = self.signature_.to_numpy(), self.regressor_
        fit = _fractions.fit_mixtures(
            signature, samples.values, regressor._settings(), regressor.n_jobs
        )
        warn_of_failures(fit, samples.names)
        unexplained = _report.flag_unexplained(signature, samples, fit)
        estimates = self._estimates(fit.weights, samples.values)
        return _report.Result(estimates, fit, unexplained)

    def _estimates(self, weights: NDArray, values: NDArray) -> NDArray:
        fractions = _fractions.to_fractions(weights)
        if self.absolute == "no.sumto1":
            return np.where(np.isnan(fractions), np.nan, np.maximum(weights, 0))
        if self.absolute == "sig.score":
            return fractions * np.median(values, axis=-1, keepdims=True) / self.median_
        return fractions

    def _report(
        self, samples: _report.Samples, confidence: float | None, n_resamples: int
    ) -> pd.DataFrame:
        result = self._solve(samples)
        table = _report.result_table(
            samples, result, self.coverage_, self.null_correlations_, self.absolute
        )
        if confidence is None:
            return table
        _report.check_interval_options(confidence, n_resamples)
        signature, regressor = self.signature_.to_numpy(), self.regressor_
        resampled = _fractions.resampled_weights(
            signature,
            samples.values,
            regressor._settings(),
            n_resamples,
            regressor._seed(),
            regressor.n_jobs,
        )
        draws = map(self._estimates, resampled, samples.values)
        ceiling = np.inf if self.absolute else 1.0
        return _report.add_intervals(table, result.estimates, draws, confidence, ceiling)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags
