"""Deconvolution in one call, from files or DataFrames."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from .._core._errors import DataLossWarning, InputError, listing, warn
from .._core._parameters import Seed, check_choice
from .._core._tables import TableLike, as_table
from ..deconvolution._genes import GeneMap
from ..deconvolution._lineages import Lineages
from ._sources import FilePath, Lengths, load, read_measured
from ._transformer import METHODS, OF_CIBERSORT, CellFractionTransformer, auto_method

_DEFAULTS: dict[str, float | Sequence[float]] = {
    "n_permutations": 0,
    "nu": (0.25, 0.5, 0.75),
    "C": 1.0,
}


def deconvolve(
    signature: FilePath | TableLike,
    mixtures: FilePath | TableLike,
    *,
    method: str = "auto",
    lineages: FilePath | Lineages = None,
    measured: FilePath | TableLike = None,
    unknown: bool = False,
    gene_lengths: Lengths = None,
    n_permutations: int = 0,
    quantile_normalize: bool = False,
    absolute: str | None = None,
    scale: str = "auto",
    gene_map: GeneMap = None,
    min_coverage: float = 0.2,
    confidence: float | None = None,
    n_resamples: int = 200,
    flags: bool = False,
    nu: float | Sequence[float] = (0.25, 0.5, 0.75),
    C: float = 1.0,
    regressor: BaseEstimator | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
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
        for a signature of :class:`SignatureBuilder`, unless `nu` or `C` is changed, and
        "cibersort" for any other table.
    lineages, measured, unknown, gene_lengths
        As in :class:`CellFractionTransformer`.
    quantile_normalize, absolute, scale, gene_map, min_coverage
        As in :class:`CellFractionTransformer`.
    n_permutations, nu, C, random_state, n_jobs
        As in :class:`CibersortRegressor`.
    confidence : float or None, default=None
        Level, such as 0.95, of an interval for each fraction.
    n_resamples : int, default=200
        Number of times that genes are resampled for the intervals.
    flags : bool, default=False
        Add two columns of text, ``Flag`` and ``Method``, as in the command's file.
        Without them the table holds only numbers, as CIBERSORT's does.
    regressor : estimator or None, default=None
        A ready regressor, as in :class:`CellFractionTransformer`. It is an error to set
        `method`, `n_permutations`, `nu` or `C` as well.

    Returns
    -------
    DataFrame
        By sample: the cell types, ``P-value``, ``Correlation`` and ``RMSE``; then the
        absolute score and each type's ``_low`` and ``_high``, if they were asked for.
        ``attrs["diagnosis"]`` gives the ``method``, the ``scale``, whether ``gene_lengths``
        were used, the ``id_type``, ``shared_genes`` and marker ``coverage``; the ``flags``
        of all doubtful samples; and those that are ``unexplained`` or have ``no_fit``.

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
    check_choice("method", method, ["auto", *METHODS])
    signature, mixtures = (
        as_table(load(source), names_first=True).frame() for source in (signature, mixtures)
    )
    given = {"n_permutations": n_permutations, "nu": nu, "C": C}
    changed = {k: v for k, v in given.items() if not np.array_equal(v, _DEFAULTS[k])}
    if regressor is None:
        method = auto_method(signature, changed) if method == "auto" else method
        regressor = _make_regressor(method, changed)
    elif changed or method != "auto":
        text = "A ready regressor brings its own settings. Set this one on it, or leave it out."
        raise InputError(text, next(iter(changed), "method"))
    if measured is not None:
        measured = load(measured, read_measured)
        _check_measured_samples(as_table(measured, names_first=True).rows, mixtures.columns)
    transformer = CellFractionTransformer(
        signature,
        _with_settings(regressor, random_state=random_state, n_jobs=n_jobs),
        quantile_normalize=quantile_normalize,
        absolute=absolute,
        scale=scale,
        gene_map=gene_map,
        min_coverage=min_coverage,
        lineages=lineages,
        measured=measured,
        unknown=unknown,
        gene_lengths=gene_lengths,
    )
    return transformer.fit_report(
        mixtures.T, confidence=confidence, n_resamples=n_resamples, flags=flags
    )


def _make_regressor(method: str, settings: Mapping[str, object]) -> BaseEstimator:
    for name in OF_CIBERSORT:
        if name in settings and method != "cibersort":
            raise InputError("Only CIBERSORT's method has this setting. Leave it out.", name)
    return METHODS[method]().set_params(**settings)


def _with_settings(regressor: BaseEstimator, **settings: object) -> BaseEstimator:
    """Return a copy with those of the `settings` that were given and that it has."""
    given = {k: v for k, v in settings.items() if v is not None and hasattr(regressor, k)}
    return clone(regressor).set_params(**given) if given else regressor


def _check_measured_samples(measured: pd.Index, samples: pd.Index) -> None:
    """Outside a cross-validation, a measured sample that is not there is a mistake."""
    strangers = measured[~measured.astype(str).isin(samples.astype(str))]
    text = f"Measured sample {listing(strangers, 3)} is not among the mixtures"
    if len(strangers) == len(measured):
        text += f" ({listing(samples, 3)}). Give samples in rows, under the same names."
        raise InputError(text, "measured")
    if len(strangers):
        warn(DataLossWarning(f"{text}, and is left out.", "measured"))
