"""Deconvolution in one call, from files or DataFrames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from .._core._errors import InputError, listing, warn_of_loss
from .._core._parameters import Seed, check_choice
from .._core._tables import TableLike
from ._transformer import CellFractionTransformer
from .preparation._genes import GeneMap
from .preparation._preparation import Samples
from .preparation._reference import read_signature
from .preparation._signature import Signature
from .preparation._sources import FilePath, Lengths, load_frame, read_measured
from .regressors._regressors import METHODS, CibersortRegressor, default_regressor
from .results._lineages import Lineages
from .results._result import Result, check_table_options


def deconvolve(
    signature: FilePath | TableLike,
    mixtures: FilePath | TableLike,
    *,
    method: str = "auto",
    confidence: float | None = None,
    n_resamples: int = 200,
    flags: bool = False,
    adapt: bool = True,
    one_platform: bool = False,
    lineages: FilePath | Lineages = None,
    measured: FilePath | TableLike = None,
    unknown: bool = False,
    gene_lengths: Lengths = None,
    scale: str = "auto",
    gene_map: GeneMap = None,
    min_coverage: float = 0.2,
    joined: bool | None = None,
    quantile_normalize: bool = False,
    absolute: str | None = None,
    regressor: BaseEstimator | None = None,
    nu: float | Sequence[float] | None = None,
    C: float | None = None,
    n_permutations: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Estimate the cell-type fractions of bulk samples.

    Parameters
    ----------
    signature : path or DataFrame of shape (n_genes, n_cell_types)
        **Rows are genes**, on a linear scale. Or a name of :func:`fetch_reference`.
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
    adapt, lineages, measured, unknown, gene_lengths, scale, gene_map, min_coverage, joined
        As in :class:`CellFractionTransformer`.
    one_platform, quantile_normalize, absolute, regressor
        Likewise. A ready `regressor` brings its own method and settings.
    nu, C, n_permutations, tol, max_iter, random_state, n_jobs
        As in :class:`CibersortRegressor`, which alone has `nu` and `C`. None leaves the
        method's own default.

    Returns
    -------
    DataFrame
        By sample: the cell types; with `unknown`, ``Unknown`` and ``Content``; ``P-value``,
        ``Correlation`` and ``RMSE``; then the absolute score and each type's ``_low`` and
        ``_high``, if they were asked for.
        ``attrs["diagnosis"]`` gives the ``method``, whether it ``adapted``, whether the
        ``shares`` are of cells or of RNA, the ``scale``, whether ``gene_lengths`` were used,
        the ``id_type``, ``shared_genes`` and marker ``coverage``; how many fold the markers
        typically ``scatter`` around the fit; the ``flags`` of all doubtful samples; and those
        that are ``unexplained`` or have ``no_fit``.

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
    options = dict(locals())
    layout = [options.pop(name) for name in ("confidence", "n_resamples", "flags")]
    check_table_options(*layout)
    return estimate_fractions(**options).table(*layout)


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
    signature, samples = read_signature(signature), Samples.read(mixtures)
    settings = {name: options.pop(name, None) for name in CibersortRegressor().get_params()}
    stated = {name: value for name, value in settings.items() if value is not None}
    regressor = _choose_regressor(signature, method, regressor, stated)
    if measured is not None:
        measured = load_frame(measured, read_measured)
        _check_measured_samples(measured.index, samples.given.columns)
    transformer = CellFractionTransformer(signature, regressor, measured=measured, **options)
    return transformer._fit(signature, samples).result_


def _choose_regressor(
    signature: Signature, method: str, ready: BaseEstimator | None, stated: dict[str, Any]
) -> BaseEstimator:
    """Return a regressor with the `stated` settings. A `ready` one takes only a seed and jobs."""
    check_choice("method", method, ["auto", *METHODS])
    if ready is None:
        regressor = default_regressor(signature) if method == "auto" else METHODS[method]()
        if strangers := [name for name in stated if not hasattr(regressor, name)]:
            text = f"Only CIBERSORT has {listing(strangers)}."
            raise InputError(f"{text} Give `method='cibersort'`, or leave it out.")
        return regressor.set_params(**stated)
    shared = {name: stated.pop(name) for name in stated.keys() & {"random_state", "n_jobs"}}
    for name, value in (stated if method == "auto" else {"method": method}).items():
        if not np.array_equal(value, getattr(ready, name, ())):
            text = f"A ready regressor brings its own settings. Leave out `{name}={value!r}`"
            raise InputError(f"{text}, and give a regressor that has it.", name)
    shared = {name: value for name, value in shared.items() if hasattr(ready, name)}
    return clone(ready).set_params(**shared) if shared else ready


def _check_measured_samples(measured: pd.Index, samples: pd.Index) -> None:
    """Outside a cross-validation, a measured sample that is not there is a mistake."""
    strangers = measured[~measured.astype(str).isin(samples.astype(str))]
    text = f"Measured sample {listing(strangers, 3)} is not among the mixtures"
    if len(strangers) == len(measured):
        text += f" ({listing(samples, 3)}). Give samples in rows, under the same names."
        raise InputError(text, "measured")
    if len(strangers):
        warn_of_loss(f"{text}, and is left out.", "measured")
