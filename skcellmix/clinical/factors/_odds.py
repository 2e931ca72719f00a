"""The direction and size of each risk factor, and whether it can be believed."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri
from sklearn.utils import check_random_state

from ..._core._blocks import add_by_group, row_blocks
from ..._core._columns import FEW_VALUES, Missing
from ..._core._parameters import Seed, check_number
from ..._core._tables import TableLike
from ..._core._tasks import one_blas_thread
from ..cohort._cohort import Cohort, prepare_cohort
from ..cohort._decisions import Names, Stated, Time
from ._firth import adjusted_slopes, logistic_slopes, standardize

RATIO_COLUMNS = ["odds_ratio", "odds_ratio_low", "odds_ratio_high"]
# The adjusted model has a term for every five patients of the rarer outcome, below which its
# estimates scatter widely, and no more than a reader can take in.
PATIENTS_PER_TERM, MOST_TERMS = 5, 20
# Enough for p-values down to 0.001.
N_SHUFFLES = 999
BLOCK_COLUMNS = 512


def estimate_odds_ratios(
    X: TableLike,
    y: ArrayLike,
    *,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    id_column: str | None = "auto",
    time: Time = "auto",
    horizon: float | None = None,
    missing: Missing = "auto",
    keep: Names = (),
    drop: Names = (),
    categorical: Names = (),
    drop_blank_outcomes: bool = False,
    confidence: float = 0.95,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Estimate how each feature changes the odds of the event, and say which to believe.

    A ratio taken alone uses the patients who have a value. An adjusted one holds the other
    strongest features fixed, and takes a gap for the mean. Neither allows for selection: the
    ratios of features picked for being strong are too far from 1. Measurements over three
    interquartile ranges beyond a quartile are brought in to that limit, so that one mistyped
    value cannot decide. With follow-up, the event is that by the horizon.

    Parameters
    ----------
    X, y, pos_label, groups, id_column, time, horizon, missing, confidence
        As in :func:`evaluate_classifier`. `X` may have gaps and words.
    keep, drop, categorical, drop_blank_outcomes
        As in :func:`evaluate_classifier`.
    random_state : int, RandomState or None, default=0
        Seeds the shuffles.

    Returns
    -------
    DataFrame
        By feature, a row for each ``contrast``. A measurement is compared across its
        interquartile range. A category is compared with "no" or its like, or else with the
        first of two or the commonest of more. The other columns are:

        - ``odds_ratio``, ``_low`` and ``_high``: Firth's estimate, with its profile-likelihood
          interval. NaN where there is none, as for a constant.
        - ``adjusted_odds_ratio``, ``_low`` and ``_high``: the same in one model of the strongest
          features, with a term for every five events and 20 at most. NaN for the others.
        - ``strength``: how many standard errors the feature alone lies from no effect.
        - ``p_value``: the share of shuffled outcomes in which *any* feature is as strong.
        - ``risk_factor``: whether that is at most 1 − `confidence`. It may also protect.
        - ``fewest_patients``: on either side of the contrast.

    See Also
    --------
    RiskEquation : Coefficients that are shrunk, for predicting.

    References
    ----------
    Firth (1993). Bias reduction of maximum likelihood estimates. Biometrika 80:27.

    Examples
    --------
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=0)
    >>> ratios = estimate_odds_ratios(cohort.data, cohort.target)
    >>> list(ratios.index[ratios["risk_factor"]]) == cohort.risk_factors
    True
    """
    check_number("confidence", confidence, 0, 0.999, above=True)
    return odds_ratios(prepare_cohort(X, y, Stated.among(locals())), confidence, random_state)


def odds_ratios(cohort: Cohort, confidence: float = 0.95, random_state: Seed = 0) -> pd.DataFrame:
    """Do as :func:`estimate_odds_ratios` for a prepared cohort."""
    contrasts = [
        (name, number, *contrast)
        for number, (name, column) in enumerate(cohort.features.items())
        for contrast in _contrasts(column)
    ]
    names, features, words, alone, joint = zip(*contrasts, strict=True)
    values, together = np.column_stack(alone), np.column_stack(joint)
    events, shares = cohort.events, 1 / np.bincount(cohort.patients)[cohort.patients]
    censoring, z = cohort.weights, ndtri((1 + confidence) / 2)
    weights, adjusted = shares * censoring, np.full((4, len(names)), np.nan)
    # Every contrast is coded so that its reference side is 0 or less.
    sides = [(shares * (weights > 0)) @ side for side in (values > 0, values <= 0)]
    # What was recorded for only one outcome compares nothing.
    recorded = np.array([events, ~events]) * weights @ ~np.isnan(values)
    values[:, ~recorded.all(axis=0)] = together[:, ~recorded.all(axis=0)] = np.nan
    with one_blas_thread():
        rng = check_random_state(random_state)
        strengths, p_values = _shuffled_p_values(values, events, weights, cohort.patients, rng)
        # Those who stand in for the lost are no more patients for that, so each outcome is
        # scaled to its effective number (Kish's). That moves the intercept, and no ratio.
        factors = np.bincount(events, weights) / np.bincount(events, weights * censoring)
        weights *= factors[events.astype(int)]
        single = logistic_slopes(values, events, weights, z)
        strengths[np.isnan(single[0])] = 0
        room = min(np.bincount(events, weights).min() / PATIENTS_PER_TERM, MOST_TERMS)
        if chosen := _strongest(together, np.array(features), strengths, weights, max(room, 2)):
            adjusted[:, chosen] = adjusted_slopes(together[:, chosen], events, weights, z)

    table = pd.DataFrame({"contrast": words}, pd.Index(names, name="feature", tupleize_cols=False))
    with np.errstate(over="ignore"):
        table[RATIO_COLUMNS] = np.exp(single[[0, 2, 3]].T)
        table[[f"adjusted_{name}" for name in RATIO_COLUMNS]] = np.exp(adjusted[[0, 2, 3]].T)
    return table.assign(
        strength=strengths,
        p_value=p_values,
        risk_factor=p_values <= 1 - confidence + 1e-12,
        fewest_patients=np.minimum(*sides).round().astype(int),
    )


def clearest(ratios: pd.DataFrame) -> pd.DataFrame:
    """Keep each feature's strongest contrast, with the strongest feature first."""
    ordered = ratios.sort_values("strength", ascending=False, kind="stable")
    return ordered[~ordered.index.duplicated()]


def _strongest(
    X: NDArray, features: NDArray, strengths: NDArray, weights: NDArray, room: float
) -> list[int]:
    """Choose whole features, strongest first, while they fit and each says something new."""
    values, sd = standardize(X.T, weights * ~np.isnan(X.T))
    chosen: list[int] = []
    for feature in pd.unique(features[np.argsort(-strengths, kind="stable")]):
        terms = [*chosen, *np.flatnonzero((features == feature) & (sd > 0))]
        if len(chosen) < len(terms) <= room:
            covariances = np.atleast_2d(np.cov(values[terms], aweights=weights, ddof=0))
            chosen = terms if np.linalg.eigvalsh(covariances)[0] > 1e-3 else chosen
    return chosen


def _reference(names: pd.Index, sizes: NDArray) -> int:
    """Choose the category to compare with: a "no", the first of two, or the commonest."""
    absent = names.str.lower().isin(["no", "none", "never", "absent", "negative", "normal"])
    if absent.any():
        return int(absent.argmax())
    return 0 if len(names) == 2 else int(sizes.argmax())


def _contrasts(column: pd.Series) -> Iterator[tuple[str, NDArray, NDArray]]:
    """Yield each comparison in words, and as numbers in which it is a step of 1.

    Alone, a category is compared within two levels. In the adjusted model, all levels count.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, names = column.cat.codes.to_numpy(), column.cat.categories
        usual = _reference(names, np.bincount(codes[codes >= 0], minlength=len(names)))
        for code in np.setdiff1d(range(len(names)), usual) if len(names) > 1 else [usual]:
            coded = np.select([codes == usual, codes == code], [0, 1], np.nan)
            joint = np.where(codes < 0, np.nan, codes == code)
            yield f"{names[code]} against {names[usual]}", coded, joint
    else:
        words, values = _measurement(column)
        yield words, values, values


def _measurement(column: pd.Series) -> tuple[str, NDArray]:
    values = column.to_numpy(float, na_value=np.nan)
    present = values[~np.isnan(values)]
    distinct = np.unique(present)
    if len(distinct) < 2:
        return "constant", values * np.nan
    if len(distinct) == 2:
        low, high = distinct
        return f"{high:g} against {low:g}", (values - low) / (high - low)
    lower, median, upper = np.quantile(present, [0.25, 0.5, 0.75])
    step = upper - lower or np.median(np.abs(present[present != median] - median))
    values = np.clip(values, lower - 3 * step, upper + 3 * step)
    graded = len(distinct) <= FEW_VALUES and np.median(np.diff(distinct)) == 1
    step = 1 if graded else float(f"{step:.3g}")
    return f"per {step:g} more", (values - min(median, distinct[-2])) / step


def _shuffled_p_values(
    X: NDArray, events: NDArray, weights: NDArray, patients: NDArray, rng: np.random.RandomState
) -> tuple[NDArray, NDArray]:
    """Return each column's |z|, and the share of shuffles in which any column is as strong.

    This is Westfall and Young's max-T test, which allows for the features' number and correlation.
    Whole patients are shuffled, with their weights, and each has the mean of the rows' values.
    """
    excess = np.bincount(patients, weights * (events - np.average(events, weights=weights)))
    counted = np.bincount(patients, weights) > 0
    shuffles = [rng.permutation(excess[counted]) for _ in range(N_SHUFFLES)]
    outcomes = np.array([excess[counted], *shuffles])
    squares, strengths, strongest = outcomes**2, np.zeros(X.shape[1]), np.zeros(len(outcomes))
    for block in row_blocks(X.shape[1], BLOCK_COLUMNS):
        counts = add_by_group(1.0 * ~np.isnan(X[:, block]), patients)[counted]
        means = add_by_group(np.nan_to_num(X[:, block]), patients)[counted] / counts.clip(1)
        present = 1.0 * (counts > 0)
        values = standardize(np.where(present, means, np.nan).T, present.T)[0].T
        # The outcome's spread is taken among those who have a value, since gaps may go with it.
        n = present.sum(axis=0).clip(1)
        spread = squares @ present - (outcomes @ present) ** 2 / n
        z = np.abs(outcomes @ values) / np.sqrt(np.maximum(spread, 1e-9))
        strengths[block], strongest = z[0], np.maximum(strongest, z.max(axis=1))
    return strengths, np.mean(strongest[:, None] >= strengths - 1e-9, axis=0)
