"""The step that turns patients' expression into cell-type fractions."""

from collections.abc import Container, Mapping
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core._errors import InputError, RemarkWarning, warn
from .._core._estimators import TableTransformerMixin, check_columns, check_input_features, validate
from .._core._parameters import check_choice, check_flags, check_number
from .._core._tables import Table, TableLike, as_table, dense
from ..deconvolution import _genes, _matching, _report, _units
from ..deconvolution._anchors import find_anchors
from ..deconvolution._fractions import p_values, to_fractions
from ..deconvolution._lineages import Calibration, Lineages, calibrate, group_members
from ..deconvolution._lognormal_regressor import LogNormalRegressor
from ..deconvolution._mark import is_built
from ..deconvolution._preparation import Preparation, Samples
from ..deconvolution._regressor import CibersortRegressor
from ..deconvolution._scale import TO_LINEAR
from ..deconvolution._verdict import judge
from ._sources import FilePath, Lengths, load, load_lengths, read_measured, read_pairs

METHODS = {"cibersort": CibersortRegressor, "lognormal": LogNormalRegressor}
OF_CIBERSORT = ("nu", "C")


class _Result(NamedTuple):
    """Prepared samples, the regressor that was fitted to them, and the verdict on it."""

    samples: Samples
    regressor: BaseEstimator
    unknown: NDArray
    flags: NDArray


class CellFractionTransformer(TableTransformerMixin, BaseEstimator):
    """Turn patients × genes into patients × cell types.

    The quantile target, the null distribution, the ``sig.score`` median and the
    calibration are learned in `fit` and frozen, so cross-validation cannot leak through
    them and a patient gets the same result alone as in any batch. Named genes are
    matched by name, in `transform` too.

    Parameters
    ----------
    signature : path, DataFrame or array of shape (n_genes, n_cell_types)
        **Rows are genes**, on a linear scale.
    regressor : estimator or None, default=None
        Anything whose ``fit(signature, mixtures)``, given DataFrames with genes in rows,
        sets ``fractions_`` (samples × cell types). None is :class:`LogNormalRegressor` for a
        signature of :class:`SignatureBuilder`, and :class:`CibersortRegressor` for any other.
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
    lineages : path, dict, Series or None, default=None
        Maps cell types to groups, whose sums are given instead. Other types stay as they are.
    measured : path, DataFrame of shape (n_measured, n_columns) or None, default=None
        Fractions or percentages of cell types or lineages, by sample name, as from flow
        cytometry. They fix the ratios among these columns in every sample. Only the
        samples that `fit` is given are used.
    unknown : bool, default=False
        Add ``Unknown``, the share of RNA from cells that the signature lacks. The cell
        types then share the rest.
    gene_lengths : path, dict, Series, bool or None, default=None
        Lengths that turn read counts into TPM. True takes those in the samples' file, and
        False leaves the values as they are. None takes the file's only for read counts with
        a signature of :class:`SignatureBuilder`, and warns of other read counts.

    Attributes
    ----------
    signature_ : DataFrame
        The signature's rows that the samples have.
    coverage_ : Series
        Share of each type's markers among them.
    regressor_ : estimator
        The regressor, fitted to the samples of `fit`.
    calibration_ : Series
        The factor that `measured` gave each cell type; 1 without.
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

    _names_first = True

    def __init__(
        self,
        signature: FilePath | TableLike,
        regressor: BaseEstimator | None = None,
        *,
        quantile_normalize: bool = False,
        absolute: str | None = None,
        scale: str = "auto",
        gene_map: _genes.GeneMap = None,
        min_coverage: float = 0.2,
        lineages: FilePath | Lineages = None,
        measured: FilePath | TableLike = None,
        unknown: bool = False,
        gene_lengths: Lengths = None,
    ) -> None:
        self.signature = signature
        self.regressor = regressor
        self.quantile_normalize = quantile_normalize
        self.absolute = absolute
        self.scale = scale
        self.gene_map = gene_map
        self.min_coverage = min_coverage
        self.lineages = lineages
        self.measured = measured
        self.unknown = unknown
        self.gene_lengths = gene_lengths

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Match genes, and learn what depends on the cohort.

        Parameters
        ----------
        X : table of shape (n_patients, n_genes)
            Bulk expression.
        y : ignored

        Returns
        -------
        self
        """
        self._fit(X)
        return self

    def transform(self, X: TableLike) -> NDArray:
        """Return the fractions, or the absolute scores.

        Parameters
        ----------
        X : table of shape (n_patients, n_genes)
            Bulk expression, with the genes that `fit` used.

        Returns
        -------
        ndarray of shape (n_patients, n_cell_types)
        """
        return self._output(self._estimates(self._refit(X)).to_numpy(copy=True), X)

    def fit_transform(self, X: TableLike, y: object = None) -> NDArray:
        """Fit to `X` and transform it, solving it once.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_patients, n_cell_types)
        """
        return self._output(self._estimates(self._fit(X)).to_numpy(copy=True), X, y)

    def report(
        self,
        X: TableLike,
        *,
        confidence: float | None = None,
        n_resamples: int = 200,
        flags: bool = False,
    ) -> pd.DataFrame:
        """Return the whole result table.

        Parameters
        ----------
        X : table of shape (n_patients, n_genes)
            As in `transform`.
        confidence, n_resamples, flags
            As in :func:`deconvolve`.

        Returns
        -------
        DataFrame
            As :func:`deconvolve` returns it.
        """
        self._check_report(confidence, n_resamples, flags)
        return self._table(self._refit(X), confidence, n_resamples, flags)

    def fit_report(
        self,
        X: TableLike,
        *,
        confidence: float | None = None,
        n_resamples: int = 200,
        flags: bool = False,
    ) -> pd.DataFrame:
        """Fit to `X` and report on it, solving it once.

        Parameters
        ----------
        X, confidence, n_resamples, flags
            As in `report`.

        Returns
        -------
        DataFrame
            As :func:`deconvolve` returns it.
        """
        self._check_report(confidence, n_resamples, flags)
        return self._table(self._fit(X), confidence, n_resamples, flags)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """Return the names of the output's columns.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the genes of `fit`.

        Returns
        -------
        ndarray of str
            The cell types or lineages, and ``Unknown`` if it was asked for.
        """
        check_is_fitted(self)
        check_input_features(self, input_features)
        names = [*map(str, self._members.columns), *[_report.UNKNOWN] * self.unknown]
        return np.asarray(names, dtype=object)

    def set_params(self, **params: object) -> Self:
        """Set parameters. ``regressor__…`` reaches the default regressor too.

        Parameters
        ----------
        **params
            As for any estimator.

        Returns
        -------
        self
        """
        nested = [name.partition("__")[2] for name in params if name.startswith("regressor__")]
        if nested and params.get("regressor", self.regressor) is None:
            signature = as_table(load(params.get("signature", self.signature)), names_first=True)
            params["regressor"] = METHODS[auto_method(signature.frame(), nested)]()
        return super().set_params(**params)

    def _fit(self, X: TableLike) -> _Result:
        self._check_parameters()
        table = as_table(X, names_first=True)
        mixtures = self._check(table, reset=True)
        self._match(mixtures, table.has_column_names, getattr(X, "attrs", {}))
        types, lineages = self.signature_.columns, load(self.lineages, read_pairs)
        self._members = group_members(types, lineages)
        _report.check_names(self._members.columns, self.unknown)
        samples = self._preparation.apply(mixtures, learn=True)
        self.quantile_target_ = self._preparation.quantile_target
        self.median_ = self._preparation.median

        default = METHODS[auto_method(self.signature_)]
        self.regressor_ = default() if self.regressor is None else clone(self.regressor, safe=False)
        result = self._solve(self.regressor_, samples)
        self.null_correlations_ = getattr(self.regressor_, "null_correlations_", np.empty(0))

        self._calibration = Calibration(np.ones(len(types)), np.zeros(len(types), dtype=bool))
        if self.measured is not None:
            fractions = pd.DataFrame(
                np.asarray(self.regressor_.fractions_), mixtures.columns, types
            )
            measured = as_table(load(self.measured, read_measured), names_first=True).frame()
            self._calibration = calibrate(fractions, measured, lineages)
        self.calibration_ = pd.Series(self._calibration.factors, types)
        return result

    def _refit(self, X: TableLike) -> _Result:
        """Solve other samples, with all that was learned left as it is."""
        check_is_fitted(self)
        mixtures = self._check(as_table(X, names_first=True), reset=False)
        regressor = clone(self.regressor_, safe=False)
        if len(self.null_correlations_):
            regressor.set_params(n_permutations=0)
        return self._solve(regressor, self._preparation.apply(mixtures, learn=False))

    def _check_parameters(self) -> None:
        check_flags(quantile_normalize=self.quantile_normalize, unknown=self.unknown)
        check_choice("absolute", self.absolute, [None, "sig.score", "no.sumto1"])
        check_choice("scale", self.scale, ["auto", "linear", *TO_LINEAR])
        check_number("min_coverage", self.min_coverage, 0, 1)
        if not (self.regressor is None or hasattr(self.regressor, "fit")):
            text = f"The regressor must be an estimator; got {self.regressor!r}."
            raise InputError(text, "regressor")
        if self.unknown and self.absolute:
            text = "Absolute scores are not shares, so they have no unknown share. Choose one."
            raise InputError(text, "unknown")

    def _check_report(self, confidence: float | None, n_resamples: int, flags: bool) -> None:
        check_flags(flags=flags)
        _report.check_interval_options(confidence, n_resamples)
        if confidence and not (self.regressor is None or hasattr(self.regressor, "resample")):
            text = "Intervals need a regressor with a resample method, as the built-in ones have."
            raise InputError(text, "confidence")

    def _check(self, table: Table, reset: bool) -> pd.DataFrame:
        """Return patients × genes as a checked table of genes × samples."""
        if not table.has_column_names:
            values = validate(self, table, reset=reset, dtype=np.float64)
            return pd.DataFrame(values.T, None if reset else self._preparation.genes, table.rows)
        if reset or not self._preparation.naming:
            check_columns(self, table, reset=reset)
        mixtures = pd.DataFrame(dense(table.matrix()).T, table.columns, table.rows, copy=False)
        return _genes.check_table(mixtures, "mixtures", "sample")

    def _match(
        self, mixtures: pd.DataFrame, labelled: bool, in_file: Mapping[str, Mapping]
    ) -> None:
        """Set up the preparation of samples, with what their file said of the genes."""
        table = as_table(load(self.signature), names_first=True)
        signature = _matching.check_signature(table.frame())
        naming = None
        if labelled and table.has_row_names:
            aliases = in_file.get("gene_aliases", {})
            naming = _matching.choose_naming(
                signature.index, mixtures.index, aliases, self.gene_map
            )
        lengths = _units.choose_lengths(
            load_lengths(self.gene_lengths),
            in_file.get("gene_lengths", {}),
            signature,
            mixtures.to_numpy(),
        )
        preparation = Preparation(self.scale, self.quantile_normalize, self.absolute == "sig.score")
        preparation.match(signature, mixtures, naming, lengths, self.min_coverage)
        self._preparation = preparation
        self.signature_, self.coverage_ = preparation.signature, preparation.coverage
        if self.unknown and not find_anchors(self.signature_.to_numpy()).any():
            text = (
                "The signature has too few anchor genes in these samples, so the unknown share "
                "rests on its most even markers, and is rough. Build one from whole cells' counts."
            )
            warn(RemarkWarning(text, "unknown"))

    def _solve(self, regressor: BaseEstimator, samples: Samples) -> _Result:
        signature, values = self.signature_, samples.values
        regressor.fit(signature.copy(), values.copy())
        for needed in ["fractions_", *["weights_"] * (self.absolute == "no.sumto1")]:
            if np.shape(getattr(regressor, needed, ())) != (values.shape[1], signature.shape[1]):
                text = f"The regressor's fit must set {needed}, as samples × cell types."
                raise InputError(text, "regressor")
        verdict = judge(
            signature.to_numpy(),
            values.to_numpy().T,
            np.asarray(regressor.fractions_),
            _statistic(regressor, "correlation_"),
        )
        flags = _report.flag_samples(verdict, values.columns, signature.columns)
        return _Result(samples, regressor, verdict.unknown, flags)

    def _estimates(self, result: _Result) -> pd.DataFrame:
        """Return samples × the columns of the output."""
        source = "weights_" if self.absolute == "no.sumto1" else "fractions_"
        shown = self._shown(np.asarray(getattr(result.regressor, source)), self._totals(result))
        table = pd.DataFrame(shown, result.samples.values.columns, self._members.columns)
        return table.assign(**{_report.UNKNOWN: result.unknown}) if self.unknown else table

    def _totals(self, result: _Result) -> NDArray:
        """Return what each sample's cell types add up to, unless that is left free."""
        if self.absolute == "sig.score":
            return np.median(result.samples.values, axis=0) / self.median_
        return 1 - result.unknown if self.unknown else np.ones(len(result.unknown))

    def _shown(self, weights: NDArray, totals: NDArray) -> NDArray:
        """Turn rows of weights into calibrated estimates, by lineage."""
        estimates = to_fractions(weights)
        if self.absolute == "no.sumto1":
            totals = weights.clip(0).sum(axis=1)
        return self._calibration.apply(estimates * totals[..., None]) @ self._members.to_numpy()

    def _table(
        self, result: _Result, confidence: float | None, n_resamples: int, flags: bool
    ) -> pd.DataFrame:
        regressor, values = result.regressor, result.samples.values
        estimates = self._estimates(result)
        correlation, rmse = (_statistic(regressor, name) for name in ("correlation_", "rmse_"))
        statistics = np.c_[p_values(correlation, self.null_correlations_), correlation, rmse]
        parts = [estimates, pd.DataFrame(statistics, values.columns, _report.STATISTICS)]
        if self.absolute:
            scores = estimates.sum(axis=1, skipna=False)
            parts.append(scores.rename(_report.score_column(self.absolute)))
        if confidence is not None:
            resampled = regressor.resample(self.signature_, values, n_resamples)
            draws = map(self._shown, resampled, self._totals(result))
            ceiling = np.inf if self.absolute else 1.0
            types = estimates[self._members.columns]
            parts.append(_report.intervals(types, draws, confidence, ceiling))
        table = pd.concat(parts, axis=1).rename_axis(index="Mixture", columns=None)

        known = (name for name, kind in METHODS.items() if isinstance(regressor, kind))
        method = next(known, type(regressor).__name__)
        if flags:
            table = table.assign(**{_report.FLAG: result.flags, _report.METHOD: method})
        table.attrs["diagnosis"] = {
            "method": method,
            **result.samples.findings,
            **_report.list_flagged(result.flags, values.columns),
        }
        return table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


def auto_method(signature: pd.DataFrame, settings: Container[str] = ()) -> str:
    """Name the method for a signature. A setting that only CIBERSORT has asks for it."""
    asked = any(name in settings for name in OF_CIBERSORT)
    return "lognormal" if is_built(signature) and not asked else "cibersort"


def _statistic(regressor: BaseEstimator, name: str) -> NDArray:
    """Return a value for each sample: NaN where a user's regressor has none."""
    return np.asarray(getattr(regressor, name, np.full(len(regressor.fractions_), np.nan)))
