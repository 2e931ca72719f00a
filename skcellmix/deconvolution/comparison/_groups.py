"""Which cell types differ in their share between groups, and the whole comparison in one call."""

import inspect
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._design import Design
from ..._core._errors import InputError, listing, recording_warnings, warn
from ..._core._linear import FOUND
from ..._core._parameters import Seed, check_number
from ..._core._tables import TableLike
from .._deconvolve import deconvolve, estimate_fractions
from .._rows import scatter
from ..preparation._preparation import Samples, match_profiles
from ..preparation._reference import read_signature
from ..preparation._sources import FilePath
from ..results._result import Result
from ._expression import Unexplained, are_few, compare_genes, design_study
from ._mixture import LEAST_FRACTION

# Refits treat genes as independent, but a change of state moves them in programmes. So this many
# genes count as one witness. Where the genes agree, as in a true change of share, it costs little.
# CIBERSORT's fit rests on a few high genes, which its refits show as it is.
GENES_PER_WITNESS = 3
# In whole blood with a complete reference, the content differs between groups by up to 0.35 in
# log2, though it should not. That is taken for two SDs of its error.
CONTENT_ERROR = 0.35 / 2 * np.log(2)


class Comparison(NamedTuple):
    """What :func:`compare_groups` found, which the report reads."""

    differences: pd.DataFrame
    """The table of :func:`compare_fractions`."""
    genes: pd.DataFrame | None
    """The table of :func:`compare_expression`, if there were profiles."""
    result: Result
    """The deconvolution: its ``fractions``, its ``flags`` and its ``table()``."""
    design: Design
    """The ``groups``, ``covariates``, ``pairs`` and ``interaction`` of the samples compared."""
    confidence: float
    """The level of the intervals."""
    unexplained: Unexplained | None
    """With profiles, the ``share`` of the RNA that they cannot explain, and its ``genes``. None
    if they or the samples have only a panel of genes."""
    warnings: list[Warning]
    """All that was warned of."""


def compare_fractions(
    signature: FilePath | TableLike,
    mixtures: FilePath | TableLike,
    groups: TableLike,
    covariates: TableLike = None,
    *,
    pairs: TableLike = None,
    interaction: TableLike = None,
    baseline: Hashable = None,
    categorical: Sequence[Hashable] = (),
    numeric: Sequence[Hashable] = (),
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
        Each sample's group, by name if it has names. A sample without one is left out, as is
        one that the signature does not explain. A measurement, such as age, gives a trend.
    covariates : DataFrame, Series or array of shape (n_samples, n_covariates), optional
        What to adjust for. Text and categorical columns are categories.
    pairs, interaction, baseline, categorical, numeric, confidence, n_resamples, random_state
        As in :func:`compare_groups`.
    **options
        The options of :func:`deconvolve` that prepare and fit the samples, such as `lineages`.
        Any signature gets the log fit, unless ``method="cibersort"`` is given.

    Returns
    -------
    DataFrame
        A row for each cell type or lineage, and for each ``group`` but the ``baseline``.
        ``mean_NAME`` is each group's mean fraction, unadjusted. ``effect`` is the log2 odds
        ratio, so 1 is a doubling of a rare type. It has the interval ``effect_low`` to
        ``effect_high``, a ``p_value`` and a ``q_value``. ``whole_effect``, with the same four
        columns, is the log2 change of the type's amount in the whole sample, which also has
        cells that the signature lacks. ``shares`` says what the fractions are shares of.
        Unless `lineages` is given, a ready reference adds each type's ``lineage``, and ``traded``,
        which flags a finding that the rest of that lineage mostly cancels.
        For a measurement, effects are per unit. With an `interaction`, they are the effect at
        a ``level`` less that at the ``baseline_level``.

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
    return compare_groups(**given, **options, profiles=False).differences


def compare_groups(
    signature: FilePath | TableLike,
    mixtures: FilePath | TableLike,
    groups: TableLike,
    covariates: TableLike = None,
    *,
    profiles: FilePath | TableLike = None,
    pairs: TableLike = None,
    interaction: TableLike = None,
    baseline: Hashable = None,
    categorical: Sequence[Hashable] = (),
    numeric: Sequence[Hashable] = (),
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
        ``SignatureBuilder.profiles_``. With them, genes are compared too. A ready reference
        brings its own, unless this is False.
    pairs : Series, dict or array-like of shape (n_samples,), optional
        Each sample's subject, where subjects gave several samples, in one group or in several.
    interaction : Series, dict or array-like of shape (n_samples,), optional
        A second column. The test is then whether the groups' difference depends on it.
    baseline : label, optional
        The group that the others are compared with. By default it is the first category of
        categorical `groups`, and otherwise the first in sorted order.
    categorical : list of names, default=()
        The columns whose values are categories just as they are written, such as a batch's number.
    numeric : list of names, default=()
        The columns whose values are amounts, such as a dose. Otherwise, numbers in `groups` or
        `interaction` are amounts only if there are over ten, or most belong to one subject.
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
        The tables ``differences`` and ``genes``, the deconvolution's ``result``, the
        ``design``, the RNA that is ``unexplained``, and the ``warnings``.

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
    arguments = dict(locals())
    _check_options("compare_groups", options)
    check_number("confidence", confidence, 0, 0.999, above=True)
    check_number("n_resamples", n_resamples, 20, 10_000, integer=True)
    if options.get("regressor") is None and options.get("method", "auto") == "auto":
        options["method"] = "lognormal"
    with recording_warnings() as warnings:
        signature, samples = read_signature(signature), Samples.read(mixtures)
        profiles = signature if profiles is None and signature.is_whole else profiles
        result = estimate_fractions(signature, samples, random_state=random_state, **options)
        result = result._with_content(samples)
        design = design_study(samples, result.fractions, result.flags, arguments)
        differences = _compare_shares(result, design, confidence, n_resamples)
        if signature.lineages and options.get("lineages") is None:
            differences = _with_relatives(differences, result, design, signature.lineages)
        genes = unexplained = None
        if profiles is not None and profiles is not False:
            matching = options.get("gene_map"), options.get("joined")
            reference = read_signature(profiles)
            profiles = match_profiles(reference, samples, *matching)
            # By type, since a lineage's profile depends on what it is made of.
            shares = np.asarray(result.regressor.fractions_) * result.calibration.factors
            fractions = pd.DataFrame(shares, result.flags.index, result.calibration.members.index)
            genes, unexplained = compare_genes(
                profiles, samples, fractions, design, options.get("lineages"), confidence
            )
            # In a panel, a handful of genes would decide that share.
            if are_few(profiles.iloc[:, 0].count(), max(len(profiles), len(reference.values))):
                unexplained = None
            elif unexplained.is_much:
                warn(f"{unexplained} If they are another cell type's, add it to the reference.")
    return Comparison(differences, genes, result, design, confidence, unexplained, warnings)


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
    table = pd.DataFrame(index=fractions.columns)
    if not design.is_trend:
        table = fractions.groupby(design.groups.array, observed=True).mean().T.add_prefix("mean_")
    shares, model, tables = fractions.to_numpy().T, design.model, []
    # The content already allows for the unknown share.
    scale = (np.asarray(result.content) / result.totals)[design.rows]
    readings = model.estimate(_log_odds(shares)), model.estimate(_log(shares) + np.log(scale))
    inflation = 1 if result.method == "cibersort" else GENES_PER_WITNESS
    for contrast, share, whole in zip(model.contrasts, *readings, strict=True):
        # An effect is a difference of two weighted means, so refitting those two is enough.
        sides = np.zeros((len(result.flags), 2))
        sides[design.rows] = np.c_[contrast, -contrast].clip(0)
        refits, size = np.array(list(result._resample(n_resamples, sides))), sides[:, 0].sum()
        # By quartiles, since a few refits that drop a type altogether would decide a variance.
        of_odds, of_logs = (
            inflation * (size * scatter(np.subtract(*link(refits)).T)) ** 2
            for link in (_log_odds, _log)
        )
        whole = whole.widened(of_logs + (size * CONTENT_ERROR) ** 2)
        tests = pd.DataFrame(whole.tests(confidence), table.index).add_prefix("whole_")
        tests = table.assign(**share.widened(of_odds).tests(confidence), **tests)
        tables.append(tests.assign(shares=result.shares))
    return design.stack(tables)


def _with_relatives(
    differences: pd.DataFrame, result: Result, design: Design, lineages: dict[str, str]
) -> pd.DataFrame:
    """Add each type's lineage, and flag the findings that the rest of it mostly cancels."""
    changes = result.fractions.iloc[design.rows].T @ design.model.contrasts.T
    kept = (changes.groupby(lineages).transform("sum") / changes).to_numpy().T.ravel()
    traded = (differences["q_value"] < FOUND) & (kept < 0.5)
    if traded.any():
        warn(
            f"The change in {listing(differences.index[traded].unique(), 10)} is mostly cancelled "
            "by closely related types, which the fit can confuse with it. To compare whole "
            "lineages, give the reference's name as `lineages=NAME`."
        )
    return differences.assign(lineage=differences.index.map(lineages), traded=traded)


def _log(fractions: NDArray) -> NDArray:
    return np.log(fractions + LEAST_FRACTION)


def _log_odds(fractions: NDArray) -> NDArray:
    return _log(fractions) - _log(1 - fractions)
