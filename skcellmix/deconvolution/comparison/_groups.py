"""Which cell types differ in their share between groups, and the whole comparison in one call."""

import inspect
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._errors import InputError
from ..._core._parameters import Seed, check_number
from ..._core._tables import TableLike
from .._deconvolve import deconvolve, estimate_fractions
from .._rows import scatter
from ..preparation._preparation import Samples, match_profiles
from ..preparation._sources import FilePath
from ..results._result import UNKNOWN, Result
from ._design import Design, make_design
from ._expression import check_fractions, compare_genes
from ._regression import LEAST_FRACTION, infer, regress

# Refits treat genes as independent, but a change of state moves them in programmes. So this many
# genes count as one witness. Where the genes agree, as in a true change of share, it costs little.
# CIBERSORT's fit rests on a few high genes, which its refits show as it is.
GENES_PER_WITNESS = 3


class Comparison(NamedTuple):
    """What :func:`compare_groups` found, which the report reads."""

    differences: pd.DataFrame
    """The table of :func:`compare_fractions`."""
    genes: pd.DataFrame | None
    """The table of :func:`compare_expression`, if there were profiles."""
    result: Result
    """The deconvolution: its ``fractions``, its ``flags`` and its ``table()``."""
    design: Design
    """The ``groups``, ``covariates`` and ``pairs`` of the samples that were compared."""
    confidence: float
    """The level of the intervals."""


def compare_fractions(
    signature: FilePath | TableLike,
    mixtures: FilePath | TableLike,
    groups: TableLike,
    covariates: TableLike = None,
    *,
    pairs: TableLike = None,
    baseline: Hashable = None,
    categorical: Sequence[Hashable] = (),
    confidence: float = 0.95,
    n_resamples: int = 200,
    random_state: Seed = 0,
    **options: Any,
) -> pd.DataFrame:
    """Find the cell types whose share differs between groups of bulk samples.

    The log odds of each type's fraction are regressed on the group and the covariates. Cells
    that change state move some of their markers, which would pass for a change of share. So
    the groups are also refitted with random weights on the genes, and a difference counts
    only as far as the genes agree on it.

    Parameters
    ----------
    signature, mixtures : path or DataFrame
        **Rows are genes**, as in :func:`deconvolve`.
    groups : Series, dict or array-like of shape (n_samples,)
        Each sample's group, by name if it has names. A sample without one is left out.
    covariates : DataFrame, Series or array of shape (n_samples, n_covariates), optional
        What to adjust for. Text and categorical columns are categories.
    pairs, baseline, categorical, confidence, n_resamples, random_state
        As in :func:`compare_groups`.
    **options
        The options of :func:`deconvolve` that prepare and fit the samples, such as `lineages`.

    Returns
    -------
    DataFrame
        A row for each cell type or lineage, and for each ``group`` but the ``baseline``.
        ``mean_NAME`` is each group's mean fraction, unadjusted. ``effect`` is the log2 odds
        ratio, so 1 is a doubling of a rare type. It has the interval ``effect_low`` to
        ``effect_high``, a ``p_value`` and a ``q_value``. ``shares`` says what the fractions
        are shares of.

    See Also
    --------
    compare_expression : Which genes differ, and in which cell type.
    compare_groups : Both comparisons in one call, kept for a report.

    Examples
    --------
    >>> from skcellmix.datasets import make_mixtures
    >>> data = make_mixtures(n_samples=20, n_types=3, random_state=0)
    >>> rich = data.fractions["type 0"] > 0.3
    >>> table = compare_fractions(data.signature, data.mixtures, rich)
    >>> table.index[(table["q_value"] < 0.05) & (table["effect"] > 0)].tolist()
    ['type 0']
    """
    given = dict(locals())
    _check_options("compare_fractions", given.pop("options"))
    return compare_groups(**given, **options).differences


def compare_groups(
    signature: FilePath | TableLike,
    mixtures: FilePath | TableLike,
    groups: TableLike,
    covariates: TableLike = None,
    *,
    profiles: FilePath | TableLike = None,
    pairs: TableLike = None,
    baseline: Hashable = None,
    categorical: Sequence[Hashable] = (),
    confidence: float = 0.95,
    n_resamples: int = 200,
    random_state: Seed = 0,
    **options: Any,
) -> Comparison:
    """Deconvolve bulk samples, and compare their groups' cell types and genes.

    Parameters
    ----------
    signature, mixtures, groups, covariates
        As in :func:`compare_fractions`.
    profiles : path or DataFrame of shape (n_genes, n_cell_types), optional
        ``SignatureBuilder.profiles_``. With them, genes are compared too.
    pairs : Series, dict or array-like of shape (n_samples,), optional
        Each sample's subject, where subjects gave samples to several groups.
    baseline : label, optional
        The group that the others are compared with. By default it is the first category of
        categorical `groups`, and otherwise the first in sorted order.
    categorical : list of names, default=()
        The groups' or covariates' columns whose values are categories just as they are written,
        such as a batch's number.
    confidence : float, default=0.95
        Level of the intervals.
    n_resamples : int, default=200
        Number of refits with random gene weights.
    random_state : int, RandomState or None, default=0
        Seeds those weights. It is fixed, so that a study's p-values repeat.
    **options
        As in :func:`compare_fractions`.

    Returns
    -------
    Comparison
        The tables ``differences`` and ``genes``, the deconvolution's ``result``, and the
        ``design``.

    See Also
    --------
    skcellmix.report.make_comparison_report : Writes it up.

    Examples
    --------
    >>> from skcellmix.datasets import make_mixtures
    >>> data = make_mixtures(n_samples=8, n_types=3, random_state=0)
    >>> found = compare_groups(data.signature, data.mixtures, [0, 1] * 4, profiles=data.signature)
    >>> len(found.differences), len(found.genes)
    (3, 300)
    """
    _check_options("compare_groups", options)
    check_number("confidence", confidence, 0, 0.999, above=True)
    check_number("n_resamples", n_resamples, 20, 10_000, integer=True)
    samples = Samples.read(mixtures)
    result = estimate_fractions(signature, samples, random_state=random_state, **options)
    design = make_design(result.fractions, groups, covariates, pairs, baseline, categorical)
    differences, genes = _compare_shares(result, design, confidence, n_resamples), None
    if profiles is not None:
        profiles = match_profiles(profiles, samples, options.get("gene_map"), options.get("joined"))
        # By type, since a lineage's profile depends on what it is made of.
        shares = np.asarray(result.regressor.fractions_) * result.calibration.factors
        shares *= (result.totals / shares.sum(axis=1))[:, None]
        fractions = pd.DataFrame(shares, result.flags.index, result.calibration.members.index)
        if result.unknown:
            fractions = check_fractions(fractions.assign(**{UNKNOWN: result.verdict.unknown}))
        lineages = options.get("lineages")
        genes = compare_genes(profiles, samples, fractions, design, lineages, confidence)
    return Comparison(differences, genes, result, design, confidence)


def _check_options(function: str, options: dict[str, Any]) -> None:
    for name in options:
        if name == "flags" or name not in inspect.signature(deconvolve).parameters:
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")
    if absolute := options.get("absolute"):
        text = f"Shares are compared, not absolute scores. Leave out `absolute={absolute!r}`."
        raise InputError(text, "absolute")


def _compare_shares(
    result: Result, design: Design, confidence: float, n_resamples: int
) -> pd.DataFrame:
    fractions = result.fractions.iloc[design.rows].rename_axis(columns="cell_type")
    fit = regress(_log_odds(fractions.to_numpy().T), design.indicators, design.adjusted)
    means = fractions.groupby(design.groups.array, observed=True).mean().T.add_prefix("mean_")
    tables, inflation = [], 1 if result.method == "cibersort" else GENES_PER_WITNESS
    for term, contrast in enumerate(fit.contrasts):
        # An effect is a difference of two weighted means, so refitting those two is enough.
        sides = np.zeros((len(result.flags), 2))
        sides[design.rows] = np.c_[contrast, -contrast].clip(0)
        higher, lower = map(_log_odds, result._resample(n_resamples, sides))
        # By quartiles, since a few refits that drop a type altogether would decide a variance.
        of_genes = inflation * (sides[:, 0].sum() * scatter((higher - lower).T)) ** 2
        errors = np.sqrt(fit.variance * fit.error_factor(term) + of_genes)
        tests = infer(fit.effects[:, term], errors, fit.degrees, confidence)
        tables.append(means.assign(**tests, shares=result.shares))
    return design.stack(tables)


def _log_odds(fractions: NDArray) -> NDArray:
    return np.log((fractions + LEAST_FRACTION) / (1 - fractions + LEAST_FRACTION))
