"""How each feature changes the odds of the event, and whether that can be believed."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils import check_random_state

from ..._core._columns import Missing
from ..._core._parameters import Seed, check_number
from ..._core._tables import TableLike
from ..._core._tasks import one_blas_thread
from ..cohort._cohort import Cohort, prepare_cohort
from ..cohort._decisions import Competing, Names, Stated, Time
from ._chance import against_chance, at_risk_against_chance
from ._contrasts import Contrasts, verdicts
from ._firth import adjusted_slopes, logistic_slopes


def estimate_odds_ratios(
    X: TableLike,
    y: ArrayLike,
    *,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    id_column: str | None = "auto",
    time: Time = "auto",
    horizon: float | None = None,
    competing: Competing = "auto",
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
    value cannot decide. With follow-up, the event is that by the horizon, and the test of
    a risk factor is that of :func:`estimate_hazard_ratios` up to then.

    Parameters
    ----------
    X, y, pos_label, groups, id_column, time, horizon, competing, missing, confidence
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
    estimate_hazard_ratios : The same over the whole of follow-up.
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
    contrasts = Contrasts.of(cohort.features, lambda values, low, high: (low, high))
    events, shares, censoring = cohort.events, cohort.shares, cohort.weights
    weights, z = shares * censoring, ndtri((1 + confidence) / 2)
    fewest = contrasts.fewest(shares * (weights > 0))
    adjusted = np.full((4, len(contrasts.names)), np.nan)
    contrasts.require(np.array([events, ~events]) * weights)
    with one_blas_thread():
        rng = check_random_state(random_state)
        if cohort.follow_up is None:
            strengths, p_values = against_chance(
                contrasts.alone, events, shares, cohort.patients, rng
            )
        else:
            times = cohort.follow_up.times
            strengths, p_values = at_risk_against_chance(
                contrasts.alone, times, events, shares, rng
            )
        # Those who stand in for the lost are no more patients for that, so each outcome is
        # scaled to its effective number (Kish's). That moves the intercept, and no ratio.
        factors = np.bincount(events, weights) / np.bincount(events, weights * censoring)
        weights *= factors[events.astype(int)]
        single = logistic_slopes(contrasts.alone, events, weights, z)
        strengths[np.isnan(single[0])] = 0
        if chosen := contrasts.strongest(strengths, weights, np.bincount(events, weights).min()):
            adjusted[:, chosen] = adjusted_slopes(contrasts.joint[:, chosen], events, weights, z)
    table = contrasts.table(odds_ratio=single[[0, 2, 3]], adjusted_odds_ratio=adjusted[[0, 2, 3]])
    return table.assign(**verdicts(strengths, p_values, confidence), fewest_patients=fewest)
