"""Deconvolution in one call, from files or DataFrames."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import pandas as pd

from .deconvolution._regressor import CibersortRegressor
from .deconvolution._report import check_interval_options
from .deconvolution._transformer import CellFractionTransformer
from .io import read_expression


def deconvolve(
    signature: str | PathLike[str] | pd.DataFrame,
    mixtures: str | PathLike[str] | pd.DataFrame | pd.Series,
    *,
    n_permutations: int = 0,
    quantile_normalize: bool = False,
    absolute: str | None = None,
    scale: str = "auto",
    gene_map: Any = None,
    min_coverage: float = 0.2,
    confidence: float | None = None,
    n_resamples: int = 200,
    nu: float | Sequence[float] = (0.25, 0.5, 0.75),
    C: float = 1.0,
    regressor: CibersortRegressor | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Estimate the cell-type fractions of bulk samples, as CIBERSORT does.

    Parameters
    ----------
    signature : path or DataFrame of shape (n_genes, n_cell_types)
        **Rows are genes**, on a linear scale.
    mixtures : path, Series or DataFrame of shape (n_genes, n_samples)
        **Rows are genes.** Paths are read by :func:`skcellmix.io.read_expression`.
    n_permutations, nu, C, random_state, n_jobs
        As in :class:`CibersortRegressor`.
    quantile_normalize, absolute, scale, gene_map, min_coverage
        As in :class:`CellFractionTransformer`.
    confidence : float or None, default=None
        Level, such as 0.95, of an interval for each fraction.
    n_resamples : int, default=200
        Number of times that genes are resampled for the intervals.
    regressor : CibersortRegressor or None, default=None
        A ready regressor, whose parameters replace the five above.

    Returns
    -------
    DataFrame
        By sample: the cell types, ``P-value``, ``Correlation`` and ``RMSE``; then the
        absolute score and each type's ``_low`` and ``_high``, if they were asked for.
        ``attrs["diagnosis"]`` gives the ``scale``, ``id_type``, ``shared_genes``,
        marker ``coverage``, and the samples that are ``unexplained`` or have ``no_fit``.

    Examples
    --------
    >>> from skcellmix import deconvolve
    >>> from skcellmix.datasets import make_mixtures
    >>> data = make_mixtures(n_samples=3, n_types=2, random_state=0)
    >>> deconvolve(data.signature, data.mixtures).columns.tolist()
    ['type 0', 'type 1', 'P-value', 'Correlation', 'RMSE']
    """
    if confidence is not None:
        check_interval_options(confidence, n_resamples)
    if regressor is None:
        regressor = CibersortRegressor(
            nu, C=C, n_permutations=n_permutations, random_state=random_state, n_jobs=n_jobs
        )
    transformer = CellFractionTransformer(
        _table(signature),
        regressor,
        quantile_normalize=quantile_normalize,
        absolute=absolute,
        scale=scale,
        gene_map=gene_map,
        min_coverage=min_coverage,
    )
    samples = transformer._fit(_table(mixtures).T)
    return transformer._report(samples, confidence, n_resamples)


def _table(source: Any) -> pd.DataFrame:
    if isinstance(source, str | PathLike):
        return read_expression(source)
    return pd.DataFrame(source)
