"""A kept result, and its table: CIBERSORT's columns, then intervals and flags."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import norm
from sklearn.base import BaseEstimator

from ..._core._errors import InputError, listing
from ..._core._parameters import check_flags, check_number
from .._rows import by_level, depths, measure_content, p_values, to_fractions
from ..preparation._genes import merge_repeats
from ..preparation._preparation import Findings, Samples
from ..preparation._signature import CELLS, RNA, UNSTATED, Signature
from ..regressors._lognormal import level
from ..regressors._regressors import METHODS, regressor_input
from ._lineages import Calibration, to_angle
from ._verdict import NO_FIT, OK, UNEXPLAINED, Verdict

STATISTICS = ["P-value", "Correlation", "RMSE"]
UNKNOWN, CONTENT, FLAG, METHOD, SHARES = "Unknown", "Content", "Flag", "Method", "Shares"
MEASURED = "as measured"
IN_WORDS = {
    CELLS: "shares of cells",
    RNA: "shares of RNA",
    MEASURED: "shares as in the measured samples",
    UNSTATED: "shares of cells or of RNA, as the signature was scaled",
}
_OTHERS = [*STATISTICS, CONTENT, FLAG, METHOD, SHARES]
_SIDES, _SCORE = ("low", "high"), "Absolute score ("
# The variance of the error that shifts a whole type, as an angle, for each unit of the markers'
# scatter. No refit of the genes can see that error, so it is taken from real samples.
SHIFT = 0.115**2


@dataclass(frozen=True)
class Result:
    """A deconvolution: the prepared samples, their fit, and what the checks found.

    It is :class:`CellFractionTransformer`'s ``result_``, and a :class:`Comparison`'s ``result``.
    """

    samples: pd.DataFrame
    """The signature's genes × samples, on a linear scale."""
    findings: Findings
    """The ``scale``, ``gene_lengths``, ``id_type``, ``shared_genes`` and ``coverage``."""
    regressor: BaseEstimator
    """The regressor, fitted to these samples."""
    verdict: Verdict
    signature: Signature
    calibration: Calibration
    null_correlations: NDArray
    unknown: bool
    absolute: str | None
    median: float | None
    """The cohort's, which ``sig.score`` divides by."""
    content: NDArray | None = None
    """How much of each sample is the signature's cells, where the median sample is 1."""

    def _with_content(self, given: Samples) -> Self:
        """Measure the `content`, which takes all genes. It is NaN if most of them are markers."""
        markers, fractions = self.signature.markers, np.asarray(self.regressor.fractions_)
        content, solved = np.full(len(fractions), np.nan), (self.flags != NO_FIT).to_numpy()
        if solved.any() and len(given.values) >= 2 * len(markers):
            values = np.nan_to_num(given.values.clip(0) / given.lengths[:, None])
            observed = merge_repeats(values, given.keys, markers.index)
            observed = (observed / depths(values, by_level(values)))[:, solved]
            content[solved] = measure_content(observed, markers.to_numpy() @ fractions[solved].T)
        return replace(self, content=content)

    @property
    def totals(self) -> NDArray:
        """What each sample's cell types add up to."""
        if self.absolute == "sig.score":
            return np.median(self.samples, axis=0) / self.median
        if self.absolute == "no.sumto1":
            return np.asarray(self.regressor.weights_).clip(0).sum(axis=1)
        return 1 - self.unknown * np.nan_to_num(self.verdict.unknown)

    @property
    def fractions(self) -> pd.DataFrame:
        """Samples × cell types or lineages."""
        shown = self.calibration.apply(np.asarray(self.regressor.fractions_))
        columns = self.calibration.members.columns
        return pd.DataFrame(shown * self.totals[:, None], self.samples.columns, columns)

    @property
    def estimates(self) -> pd.DataFrame:
        """The `fractions`, and ``Unknown`` if it was asked for."""
        return self.fractions.assign(**{UNKNOWN: self.verdict.unknown} if self.unknown else {})

    @property
    def method(self) -> str:
        """The name of the method, or of a user's regressor."""
        known = (name for name, kind in METHODS.items() if isinstance(self.regressor, kind))
        return next(known, type(self.regressor).__name__)

    @property
    def adapted(self) -> bool:
        """Whether the fit had a factor for each gene."""
        return getattr(self.regressor, "platform", None) is not None

    @property
    def shares(self) -> str:
        """What the fractions are shares of. Measuring only some types does not change that."""
        return MEASURED if self.calibration.covered.mean() > 0.5 else self.signature.shares

    @property
    def flags(self) -> pd.Series:
        """Each sample's flag."""
        return self.verdict.flags

    def table(
        self, confidence: float | None = None, n_resamples: int = 200, flags: bool = False
    ) -> pd.DataFrame:
        """Return the table of :func:`deconvolve`.

        Parameters
        ----------
        confidence, n_resamples, flags
            As in :func:`deconvolve`.

        Returns
        -------
        DataFrame
        """
        check_table_options(confidence, n_resamples, flags)
        names = self.samples.columns
        correlation, rmse = (
            np.asarray(getattr(self.regressor, name, np.full(len(names), np.nan)))
            for name in ("correlation_", "rmse_")
        )
        statistics = np.c_[p_values(correlation, self.null_correlations), correlation, rmse]
        parts = [self.estimates, pd.DataFrame(statistics, names, STATISTICS)]
        if self.content is not None:
            parts.insert(1, pd.Series(self.content, names, name=CONTENT))
        if self.absolute:
            parts.append(parts[0].sum(axis=1, skipna=False).rename(f"{_SCORE}{self.absolute})"))
        if confidence is not None:
            parts.append(self._intervals(confidence, n_resamples))
        table = pd.concat(parts, axis=1).rename_axis(index="Mixture", columns=None)
        if flags:
            texts = {FLAG: self.flags.to_numpy(), METHOD: self.method, SHARES: self.shares}
            table = table.assign(**texts)
        table.attrs["diagnosis"] = {
            "method": self.method,
            "shares": self.shares,
            "adapted": self.adapted,
            **self.findings._asdict(),
            "scatter": float(np.exp(pd.Series(self.verdict.scatter).dropna().median())),
            "flags": self.flags[self.flags != OK].to_dict(),
            "unexplained": names[self.flags == UNEXPLAINED].tolist(),
            "no_fit": names[self.flags == NO_FIT].tolist(),
        }
        if self.unknown and self.verdict.no_unknown:
            table.attrs["diagnosis"]["no_unknown"] = self.verdict.no_unknown
        if self.signature.citation:
            table.attrs["diagnosis"]["reference"] = self.signature.citation
        return table

    def _resample(self, n_resamples: int, combinations: NDArray | None = None) -> Iterator[NDArray]:
        """Refit each sample, or each column of `combinations` of them, with random gene weights."""
        if not hasattr(self.regressor, "resample"):
            text = "This needs a regressor with a resample method, as the built-in ones have."
            raise InputError(text, "regressor")
        samples, totals = self.samples, self.totals
        if combinations is not None:
            levels = level(samples[~self.signature.anchors].to_numpy().T + 1e-300)
            samples = pd.DataFrame(samples.to_numpy() / levels.T @ combinations, samples.index)
            totals = np.nan_to_num(totals) @ combinations / combinations.sum(axis=0)
        X, y = regressor_input(self.regressor, self.signature, samples)
        refits = self.regressor.resample(X, y, n_resamples)
        for weights, total in zip(refits, totals, strict=True):
            yield self.calibration.apply(to_fractions(weights)) * total

    def _intervals(self, confidence: float, n_resamples: int) -> pd.DataFrame:
        """Add the variance of refits to that of a whole type's shift, on the scale of angles."""
        fractions = self.fractions
        totals = np.where(self.totals > 0, self.totals, 1)[:, None]
        angles = to_angle(fractions.to_numpy() / totals)
        by_type = np.asarray(self.regressor.fractions_)
        variance = self.calibration.remaining(SHIFT * self.verdict.scatter, by_type)
        for row, refits in enumerate(self._resample(n_resamples)):
            drawn = to_angle(np.nan_to_num(refits) / totals[row])
            variance[row] += np.mean((drawn - angles[row]) ** 2, axis=0)
        reach = norm.isf((1 - confidence) / 2) * np.sqrt(variance)
        ends = np.stack([angles - reach, angles + reach], axis=2).reshape(len(angles), -1)
        bounds = np.sin(ends.clip(0, np.pi / 2)) ** 2 * self.totals[:, None]
        names = [f"{column}_{side}" for column in fractions for side in _SIDES]
        return pd.DataFrame(bounds, fractions.index, names)


def check_table_options(confidence: float | None, n_resamples: int, flags: bool) -> None:
    """Check the options of `Result.table`, which can be done before any long work."""
    check_flags(flags=flags)
    if confidence is not None:
        check_number("confidence", confidence, 0, 0.999, above=True)
        check_number("n_resamples", n_resamples, 20, 10_000, integer=True)


def check_names(names: pd.Index, unknown: bool) -> None:
    """Refuse cell types that are named like the result's other columns."""
    if len(taken := names[names.isin([*_OTHERS, *[UNKNOWN] * unknown])]):
        raise InputError(
            f"The result has a column {listing(taken)} of its own. Rename that cell type."
        )


def read_flags(table: pd.DataFrame) -> pd.Series:
    """Return each sample's flag, from a result table's column or else from its diagnosis."""
    if FLAG in table:
        return table[FLAG]
    flags = table.attrs.get("diagnosis", {}).get("flags", {})
    return pd.Series([flags.get(name, OK) for name in table.index], table.index, name=FLAG)


def estimate_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return the cell types of a result table, and ``Unknown``, found by name."""
    names = pd.Index([str(name) for name in table.columns])
    ends = [[f"{name}_{side}" for side in _SIDES] for name in names]
    intervals = [end for pair in ends if set(pair) <= set(names) for end in pair]
    return table.loc[:, ~(names.isin([*_OTHERS, *intervals]) | names.str.startswith(_SCORE))]
