"""Deconvolution in one call, from files or DataFrames."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from .._core._errors import DataLossWarning, InputError, listing, warn
from .._core._parameters import check_choice
from .._core._tables import TableLike
from ._transformer import CellFractionTransformer
from .preparation._signature import read_signature
from .preparation._sources import FilePath, load_frame, read_measured
from .regressors._regressors import METHODS, CibersortRegressor, default_regressor
from .results._result import Result, check_table_options


def deconvolve(
    signature: FilePath | TableLike,
    mixtures: FilePath | TableLike,
    *,
    method: str = "auto",
    confidence: float | None = None,
    n_resamples: int = 200,
    flags: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Estimate the cell-type fractions of bulk samples.

    Parameters
    ----------
    signature : path or DataFrame of shape (n_genes, n_cell_types)
        **Rows are genes**, on a linear scale.
    mixtures : path, Series or DataFrame of shape (n_genes, n_samples)
        **Rows are genes.** Paths are read by :func:`skcellmix.io.read_expression`.
    method : {"auto", "lognormal", "cibersort"}, default="auto"
        :class:`LogNormalRegressor` or :class:`CibersortRegressor`. "auto" is "lognormal"
        for a signature of :class:`SignatureBuilder`, and "cibersort" for any other table.
    confidence : float or None, default=None
        Level, such as 0.95, of an interval for each fraction.
    n_resamples : int, default=200
        Number of times that genes are resampled for the intervals.
    flags : bool, default=False
        Add three columns of text, ``Flag``, ``Method`` and ``Shares``, as in the command's
        file. Without them the table holds only numbers, as CIBERSORT's does.
    **options
        Any parameter of :class:`CellFractionTransformer`: `adapt`, `lineages`, `measured`,
        `unknown`, `gene_lengths`, `scale`, `gene_map`, `min_coverage`, `joined`,
        `quantile_normalize`, `absolute`, or a ready `regressor`. And the regressor's
        `n_permutations`, `random_state` and `n_jobs`, with `nu` and `C` for CIBERSORT.

    Returns
    -------
    DataFrame
        By sample: the cell types, ``P-value``, ``Correlation`` and ``RMSE``; then the
        absolute score and each type's ``_low`` and ``_high``, if they were asked for.
        ``attrs["diagnosis"]`` gives the ``method``, whether it ``adapted``, whether the
        ``shares`` are of cells or of RNA, the ``scale``, whether ``gene_lengths`` were used,
        the ``id_type``, ``shared_genes`` and marker ``coverage``; the ``flags`` of all
        doubtful samples; and those that are ``unexplained`` or have ``no_fit``.

    See Also
    --------
    SignatureBuilder : Makes a signature from labelled cells.
    compare_fractions : Finds the cell types that differ between groups of samples.

    References
    ----------
    Newman et al. (2015). Robust enumeration of cell subsets from tissue expression
    profiles. Nature Methods 12:453. doi:10.1038/nmeth.3337

    Examples
    --------
    >>> from skcellmix import deconvolve
    >>> from skcellmix.datasets import make_mixtures
    >>> data = make_mixtures(n_samples=3, n_types=2, random_state=0)
    >>> deconvolve(data.signature, data.mixtures).columns.tolist()
    ['type 0', 'type 1', 'P-value', 'Correlation', 'RMSE']
    """
    check_table_options(confidence, n_resamples, flags)
    result = estimate_fractions(signature, mixtures, method=method, **options)
    return result.table(confidence, n_resamples, flags)


def estimate_fractions(
    signature: FilePath | TableLike,
    mixtures: FilePath | TableLike,
    *,
    method: str = "auto",
    regressor: BaseEstimator | None = None,
    measured: FilePath | TableLike = None,
    **options: Any,
) -> Result:
    """Do as :func:`deconvolve`, and return the result that its table is made from."""
    check_choice("method", method, ["auto", *METHODS])
    signature, mixtures = load_frame(signature), load_frame(mixtures)
    usual = CibersortRegressor().get_params()
    given = {k: options.pop(k) for k in usual.keys() & options.keys()}
    settings = {k: v for k, v in sorted(given.items()) if not np.array_equal(v, usual[k])}
    own = [name for name in settings if name not in ("random_state", "n_jobs")]
    if regressor is None:
        known = method != "auto"
        regressor = METHODS[method]() if known else default_regressor(read_signature(signature))
        if strangers := [name for name in own if not hasattr(regressor, name)]:
            text = f"Only CIBERSORT has {listing(strangers)}. Choose that method, or leave it out."
            raise InputError(text, "method")
    elif own or method != "auto":
        text = "A ready regressor brings its own settings. Set this one on it, or leave it out."
        raise InputError(text, next(iter(own), "method"))
    if settings := {k: v for k, v in settings.items() if hasattr(regressor, k)}:
        regressor = clone(regressor).set_params(**settings)
    if measured is not None:
        measured = load_frame(measured, read_measured)
        _check_measured_samples(measured.index, mixtures.columns)
    transformer = CellFractionTransformer(signature, regressor, measured=measured, **options)
    return transformer.fit(mixtures.T).result_


def _check_measured_samples(measured: pd.Index, samples: pd.Index) -> None:
    """Outside a cross-validation, a measured sample that is not there is a mistake."""
    strangers = measured[~measured.astype(str).isin(samples.astype(str))]
    text = f"Measured sample {listing(strangers, 3)} is not among the mixtures"
    if len(strangers) == len(measured):
        text += f" ({listing(samples, 3)}). Give samples in rows, under the same names."
        raise InputError(text, "measured")
    if len(strangers):
        warn(DataLossWarning(f"{text}, and is left out.", "measured"))
