"""The step that turns patients' expression into cell-type fractions."""

from dataclasses import fields, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core._errors import InputError, listing
from .._core._estimators import TableTransformerMixin, check_columns, validate
from .._core._parameters import check_choice, check_flags, check_number
from .._core._tables import Table, TableLike, as_table, dense
from .preparation._genes import GeneMap
from .preparation._preparation import Preparation, Samples, ask_about_reads
from .preparation._reference import load_signature, read_signature
from .preparation._signature import Signature
from .preparation._sources import (
    FilePath,
    Lengths,
    load_frame,
    load_lineages,
    read_measured,
)
from .regressors._lognormal import find_second_platform, learn_platform
from .regressors._regressors import LogNormalRegressor, default_regressor, regressor_input
from .results._lineages import Lineages, calibrate, group_members
from .results._result import Result, check_names
from .results._verdict import UNUSABLE, Verdict


class CellFractionTransformer(TableTransformerMixin, BaseEstimator):
    """Turn patients × genes into patients × cell types.

    The gene factors, the quantile target, the null distribution, the ``sig.score`` median
    and the calibration are learned in `fit` and frozen, so cross-validation cannot leak
    through them, and `transform` gives a patient the same result alone as in any batch.
    Named genes are matched by name.

    Parameters
    ----------
    signature : path, DataFrame or array of shape (n_genes, n_cell_types)
        **Rows are genes**, on a linear scale.
    regressor : estimator or None, default=None
        Anything whose ``fit(signature, mixtures)``, given DataFrames with genes in rows,
        sets ``fractions_`` (samples × cell types). None is :class:`LogNormalRegressor` for a
        signature of :class:`SignatureBuilder`, and :class:`CibersortRegressor` for any other.
    adapt : bool, default=True
        Let the log fit learn each gene's platform factor from the samples, and take off a
        background. That gives differences between samples their size. False fits each
        sample alone, as other regressors always do.
    one_platform : bool, default=False
        State that the samples share a platform. Otherwise `adapt` asks if they seem not to.
    quantile_normalize : bool, default=False
        Quantile-normalise over all genes first. Suits microarrays, harms RNA-seq.
    absolute : {"sig.score", "no.sumto1"} or None, default=None
        Give CIBERSORT's absolute scores in place of fractions.
    scale : {"auto", "linear", "log2", "log1p", "log10"}, default="auto"
        Scale of the samples. "auto" compares each with the signature, and warns
        when it undoes a logarithm.
    gene_map : path, dict, Series or None, default=None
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
        types then share the rest. Where it cannot be measured it is NaN, with a warning.
        The result table also gets ``Content``: how much of each sample is the signature's
        cells, where the median sample of the run is 1.
    gene_lengths : path, dict, Series, bool or None, default=None
        Lengths that turn read counts into TPM. True takes those in the samples' file, and
        False leaves the values as they are. None takes the file's only for read counts with
        a signature of :class:`SignatureBuilder`, and other read counts are an error.
    joined : bool or None, default=None
        Whether the samples come from tables with different genes, joined with zeros. True
        leaves out the genes that are 0 throughout, and False takes every zero as measured.
        None leaves them out, with a warning, if genes of every cell type are among them.

    Attributes
    ----------
    signature_ : DataFrame
        The signature's rows that the samples have.
    coverage_ : Series
        Share of each type's markers among them.
    shares_ : {"cells", "RNA", "as measured", "unstated"}
        What the fractions are shares of. Only a built signature says.
    regressor_ : estimator
        The regressor, fitted to the samples of `fit`. Its ``platform`` is what `adapt` learned.
    result_ : Result
        All that was found for those samples.
    calibration_ : Series
        The factor that `measured` gave each cell type; 1 without.
    quantile_target_ : ndarray or None
        The distribution that samples are normalised to.
    null_correlations_ : ndarray
        The sorted null distribution behind p-values.
    median_ : float or None
        The median that ``sig.score`` divides by.

    See Also
    --------
    deconvolve : The same in one call, with genes in rows.
    SignatureBuilder : Makes a signature from labelled cells.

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
        adapt: bool = True,
        one_platform: bool = False,
        quantile_normalize: bool = False,
        absolute: str | None = None,
        scale: str = "auto",
        gene_map: GeneMap = None,
        min_coverage: float = 0.2,
        lineages: FilePath | Lineages = None,
        measured: FilePath | TableLike = None,
        unknown: bool = False,
        gene_lengths: Lengths = None,
        joined: bool | None = None,
    ) -> None:
        self.signature = signature
        self.regressor = regressor
        self.adapt = adapt
        self.one_platform = one_platform
        self.quantile_normalize = quantile_normalize
        self.absolute = absolute
        self.scale = scale
        self.gene_map = gene_map
        self.min_coverage = min_coverage
        self.lineages = lineages
        self.measured = measured
        self.unknown = unknown
        self.gene_lengths = gene_lengths
        self.joined = joined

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
        table = as_table(X, names_first=True)
        in_file = getattr(X, "attrs", {}) if table.has_column_names else {}
        mixtures = self._turn(table, reset=True)
        source = load_signature(self.signature)
        is_named = isinstance(source, Signature) or as_table(source, names_first=True).has_row_names
        by_name = table.has_column_names and is_named
        return self._fit(read_signature(source), Samples(mixtures, in_file), by_name)

    def _fit(self, signature: Signature, given: Samples, by_name: bool = True) -> Self:
        """Do as `fit` with tables that were read. `given` keeps what is decided about it."""
        self._check_parameters()
        options = {field.name: getattr(self, field.name) for field in fields(Preparation)}
        self._preparation = learned = Preparation(**options)
        samples, findings = learned.fit(signature, given, by_name)
        signature, self.coverage_ = learned.signature, learned.coverage
        self.signature_ = signature.to_table()
        self.quantile_target_, self.median_ = learned.quantile_target, learned.median
        types, lineages = self.signature_.columns, load_lineages(self.lineages)
        check_names(group_members(types, lineages).columns, self.unknown)
        measured = None if self.measured is None else load_frame(self.measured, read_measured)

        self.regressor_ = self._solve(self._adapted_regressor(samples), samples)
        self.null_correlations_ = getattr(self.regressor_, "null_correlations_", np.empty(0))
        fractions = pd.DataFrame(np.asarray(self.regressor_.fractions_), samples.columns, types)
        calibration = calibrate(fractions, measured, lineages)
        verdict = Verdict.of(signature, samples, fractions.to_numpy(), self.regressor_, None)
        if learned.may_be_reads:
            ask_about_reads(verdict.scatter, given)
        solved = samples, findings, self.regressor_, verdict
        frozen = signature, calibration, self.null_correlations_
        result = Result(*solved, *frozen, self.unknown, self.absolute, self.median_)
        if self.adapt and result.adapted and not self.one_platform:
            _ask_about_platforms(result)
        self.result_ = self._judged(result, given)
        self.calibration_, self.shares_ = pd.Series(calibration.factors, types), self.result_.shares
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
            The cell types or lineages, and ``Unknown`` if it was asked for.
        """
        return self._output(self._refit(X).estimates.to_numpy(copy=True), X)

    def _fit_transform(self, X: TableLike, y: object, **params: object) -> NDArray:
        return self.fit(X, y, **params).result_.estimates.to_numpy(copy=True)

    def _names_out(self, genes: NDArray) -> list[str]:
        return list(map(str, self.result_.estimates.columns))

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
        return self._refit(X).table(confidence, n_resamples, flags)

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
        return self.fit(X).result_.table(confidence, n_resamples, flags)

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
        nested = any(name.startswith("regressor__") for name in params)
        if nested and params.get("regressor", self.regressor) is None:
            signature = read_signature(params.get("signature", self.signature))
            params["regressor"] = default_regressor(signature)
        return super().set_params(**params)

    def _check_parameters(self) -> None:
        check_flags(adapt=self.adapt, unknown=self.unknown, joined=self.joined or False)
        check_flags(quantile_normalize=self.quantile_normalize, one_platform=self.one_platform)
        check_number("min_coverage", self.min_coverage, 0, 1)
        check_choice("absolute", self.absolute, [None, "sig.score", "no.sumto1"])
        if not (self.regressor is None or hasattr(self.regressor, "fit")):
            text = f"The regressor must be an estimator; got {self.regressor!r}."
            raise InputError(text, "regressor")
        if self.unknown and self.absolute:
            raise InputError(
                "Absolute scores are not shares, so they have no unknown share. Leave out "
                f"`unknown=True` or `absolute={self.absolute!r}`."
            )

    def _turn(self, table: Table, reset: bool) -> pd.DataFrame:
        """Return patients × genes as genes × samples, checked as scikit-learn does."""
        if not table.has_column_names:
            values = validate(self, table, reset=reset, dtype=np.float64)
            return pd.DataFrame(values.T, None if reset else self._preparation.genes, table.rows)
        if reset or not self._preparation.naming:
            check_columns(self, table, reset=reset)
        return pd.DataFrame(dense(table.matrix()).T, table.columns, table.rows, copy=False)

    def _adapted_regressor(self, samples: pd.DataFrame) -> BaseEstimator:
        signature, given = self._preparation.signature, self.regressor
        regressor = default_regressor(signature) if given is None else clone(given, safe=False)
        if self.adapt and isinstance(regressor, LogNormalRegressor) and regressor.platform is None:
            markers = signature.markers
            platform = learn_platform(markers.to_numpy(), samples.to_numpy()[~signature.anchors].T)
            if platform is not None:
                regressor.platform = pd.DataFrame(platform.T, markers.index, ["factor", "weight"])
        return regressor

    def _refit(self, X: TableLike) -> Result:
        """Solve other samples, with all that was learned left as it is."""
        check_is_fitted(self)
        given = Samples(self._turn(as_table(X, names_first=True), reset=False), {})
        samples, findings = self._preparation.apply(given)
        regressor = clone(self.regressor_, safe=False)
        if len(self.null_correlations_):
            regressor.set_params(n_permutations=0)
        fractions, fitted = np.asarray(self._solve(regressor, samples).fractions_), self.result_
        verdict = Verdict.of(fitted.signature, samples, fractions, regressor, fitted.verdict)
        result = replace(
            fitted, samples=samples, findings=findings, regressor=regressor, verdict=verdict
        )
        return self._judged(result, given)

    def _judged(self, result: Result, given: Samples) -> Result:
        """Add the content, if it was asked for, and warn of what the checks found."""
        result = result._with_content(given) if self.unknown else result
        result.verdict.warn(result.content)
        return result

    def _solve(self, regressor: BaseEstimator, samples: pd.DataFrame) -> BaseEstimator:
        regressor.fit(*regressor_input(regressor, self._preparation.signature, samples))
        for needed in ["fractions_", *["weights_"] * (self.absolute == "no.sumto1")]:
            if np.shape(getattr(regressor, needed, ())) != (samples.shape[1], len(self.coverage_)):
                text = f"The regressor's fit must set {needed}, as samples × cell types."
                raise InputError(text, "regressor")
        return regressor

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


def _ask_about_platforms(result: Result) -> None:
    """Stop at two platforms, since the gene factors of one bend the other's fractions."""
    usable, signature = ~result.flags.isin(UNUSABLE).to_numpy(), result.signature
    samples = result.samples.loc[~signature.anchors, usable]
    fitted = result.regressor.fractions_[usable] @ signature.markers.to_numpy().T
    if usable.sum() > 1 and (apart := find_second_platform(samples.to_numpy().T, fitted)).any():
        raise InputError(
            f"Sample {listing(samples.columns[apart])} differs from the others in most markers, "
            "as samples of another platform do. If so, run each platform by itself, or fit each "
            "sample alone with `adapt=False`. If they share a platform, give `one_platform=True`."
        )
