"""How each feature changes the hazard of the event, and whether that can be believed."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri
from sklearn.utils import check_random_state

from ..._core._blocks import row_blocks
from ..._core._columns import Missing
from ..._core._parameters import Seed, check_number
from ..._core._tables import TableLike
from ..._core._tasks import one_blas_thread
from ..cohort._censoring import EVENT, FEWEST_AT_HORIZON, FollowUp
from ..cohort._cohort import Cohort, prepare_cohort
from ..cohort._decisions import Competing, Names, Stated, Time
from ._chance import at_risk_against_chance
from ._contrasts import Contrasts, verdicts
from ._cox import Cox
from ._firth import BLOCK_VALUES, standardize

# So many of a measurement's highest values, or of its lowest, may have been mistyped.
MOST_MISTYPED = 3


def estimate_hazard_ratios(
    X: TableLike,
    y: ArrayLike,
    *,
    time: Time = "auto",
    pos_label: object = None,
    competing: Competing = "auto",
    horizon: float | None = None,
    groups: ArrayLike | None = None,
    id_column: str | None = "auto",
    missing: Missing = "auto",
    keep: Names = (),
    drop: Names = (),
    categorical: Names = (),
    drop_blank_outcomes: bool = False,
    confidence: float = 0.95,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Estimate how each feature changes the hazard of the event, and say which to believe.

    The hazard is the rate of the event among the patients who are still free of it, and still
    followed. So it does not matter if some kinds of patient were followed for less time, or had a
    competing event first. The ratios are those of Cox's model, and do not allow for selection.
    A value that lies further from all the others than they span is brought in to the nearest.

    Parameters
    ----------
    X, y, time, pos_label, competing, groups, id_column, missing, confidence
        As in :func:`evaluate_classifier`. `X` may have gaps and words, and `time` is needed.
    horizon : float, optional
        Use only the follow-up until then. By default, all of it is used.
    keep, drop, categorical, drop_blank_outcomes
        As in :func:`evaluate_classifier`.
    random_state : int, RandomState or None, default=0
        Seeds the random cohorts.

    Returns
    -------
    DataFrame
        By feature, a row for each ``contrast`` of :func:`estimate_odds_ratios`, with:

        - ``hazard_ratio``, ``_low`` and ``_high``: for the feature alone, among the patients who
          have a value, with Wald's interval. NaN where there is none, as for a constant.
        - ``adjusted_hazard_ratio``, ``_low`` and ``_high``: the same in one model of the strongest
          features, with a term for every five events and 20 at most. A gap counts as the mean.
        - ``strength``, ``p_value``, ``risk_factor`` and ``fewest_patients``: as for odds ratios.
          In a random cohort, each event goes to any patient who was at risk of it.
        - ``changes_with_time``: whether the ratio clearly rises or falls during follow-up,
          allowing for the number of contrasts. ``hazard_ratio`` is then only an average.
        - ``early_hazard_ratio`` and ``late_hazard_ratio``: if so, the ratio up to ``early_until``
          and after it. Otherwise NaN.

    See Also
    --------
    estimate_odds_ratios : For an outcome without follow-up.

    References
    ----------
    Cox (1972). Regression models and life-tables. J. R. Stat. Soc. B 34:187.

    Examples
    --------
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(200, 8, 80, follow_up=1000, random_state=0)
    >>> ratios = estimate_hazard_ratios(cohort.data, cohort.target, time=cohort.time)
    >>> list(ratios.index[ratios["risk_factor"]]) == cohort.risk_factors
    True
    """
    check_number("confidence", confidence, 0, 0.999, above=True)
    cohort = prepare_cohort(X, y, Stated.among(locals()), needs_horizon=False)
    assert cohort.follow_up is not None
    follow_up = cohort.follow_up._replace(ends=cohort.follow_up.ends_by_horizon)
    return hazard_ratios(cohort, follow_up, confidence, random_state)


def hazard_ratios(
    cohort: Cohort, follow_up: FollowUp, confidence: float, random_state: Seed = 0
) -> pd.DataFrame:
    """Do as :func:`estimate_hazard_ratios` over the whole of this follow-up.

    Early and late are either side of its horizon, if enough events came later.
    """
    contrasts, z = Contrasts.of(cohort.features, _without_lone_values), ndtri((1 + confidence) / 2)
    times, events, shares = follow_up.times, follow_up.ends == EVENT, cohort.shares
    fewest, adjusted = contrasts.fewest(shares), np.full((2, len(contrasts.names)), np.nan)
    contrasts.require(np.array([events, ~events] if not events.all() else [events]))
    split = follow_up.horizon
    if shares @ (events & (times > split)) < FEWEST_AT_HORIZON:
        split = float(f"{np.median(times[events]):.2g}")

    def alone(counted: NDArray, features: NDArray) -> NDArray:
        """Return the slopes, errors and trends of these features, each in a model of its own."""
        results = np.full((3, len(contrasts.names)), np.nan)
        for terms in _models(contrasts.features, features, len(times)) if counted.any() else ():
            models = Cox.of(contrasts.joint.T[terms], times, counted, shares)
            beta, errors = models.fit()
            results[:, terms] = beta, errors, models.changes(beta)
        return results

    with one_blas_thread():
        rng = check_random_state(random_state)
        strengths, p_values = at_risk_against_chance(contrasts.alone, times, events, shares, rng)
        *single, trends = alone(events, contrasts.features)
        if chosen := contrasts.strongest(strengths, shares, shares @ events):
            joint = contrasts.joint.T[chosen]
            values, sd = standardize(joint, shares * ~np.isnan(joint))
            model = Cox.of((values * sd[:, None])[None], times, events, shares)
            adjusted[:, chosen] = np.vstack(model.fit())
        changes = 2 * ndtr(-np.abs(trends)) * np.isfinite(trends).sum() <= 1 - confidence
        periods = (events & (times <= split), events & (times > split))
        early, late = (alone(period, contrasts.features[changes])[0] for period in periods)

    limits = np.array([[1, 0], [1, -z], [1, z]])
    table = contrasts.table(hazard_ratio=limits @ single, adjusted_hazard_ratio=limits @ adjusted)
    return table.assign(
        **verdicts(strengths, p_values, confidence),
        fewest_patients=fewest,
        changes_with_time=changes,
        early_hazard_ratio=np.where(changes, np.exp(early), np.nan),
        late_hazard_ratio=np.where(changes, np.exp(late), np.nan),
        early_until=np.where(changes, split, np.nan),
    )


def changing(ratios: pd.DataFrame) -> pd.DataFrame:
    """Return the rows whose effect changes with time. A table of odds ratios has none."""
    return ratios[ratios["changes_with_time"]] if "changes_with_time" in ratios else ratios[:0]


def _models(features: NDArray, wanted: NDArray, n_patients: int) -> Iterator[NDArray]:
    """Yield blocks of models × terms: the contrasts of `wanted` features that have as many."""
    sizes = np.bincount(features)[features] * np.isin(features, wanted)
    for size in np.unique(sizes[sizes > 0]):
        terms = np.flatnonzero(sizes == size).reshape(-1, size)
        yield from (terms[b] for b in row_blocks(len(terms), BLOCK_VALUES // (n_patients * size)))


def _without_lone_values(values: NDArray, low: float, high: float) -> tuple[float, float]:
    """Keep a skewed measurement's tail, as any Cox regression would, but no lone far value."""

    def highest(values: NDArray, limit: float) -> float:
        lone = (np.diff(values) > values[:-1] - values[0]) & (values[1:] > limit)
        lone &= (values[:-1] > values[0]) & (np.arange(len(lone)) >= len(lone) - MOST_MISTYPED)
        return values[lone.argmax()] if lone.any() else values[-1]

    return -highest(-values[::-1], -low), highest(values, high)
