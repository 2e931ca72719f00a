"""Whether a feature is stronger than chance makes the strongest of them, on arrays.

This is Westfall and Young's max-T test, which allows for the features' number and correlation.
Each function returns every column's |z|, and the share of random cohorts in which any column is
as strong. Gaps are left out.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from ..._core._blocks import add_by_group, row_blocks
from ..cohort._censoring import expected_events
from ._firth import standardize

# Enough for p-values down to 0.001.
N_DRAWS = 999
BLOCK_COLUMNS = 512


def against_chance(
    X: NDArray, events: NDArray, weights: NDArray, patients: NDArray, rng: RandomState
) -> tuple[NDArray, NDArray]:
    """Shuffle the outcomes among whole patients, of whom each has the mean of the rows' values."""
    excess = np.bincount(patients, weights * (events - np.average(events, weights=weights)))
    outcomes = np.array([excess, *(rng.permutation(excess) for _ in range(N_DRAWS))])
    squares = outcomes**2

    def statistics(block: NDArray) -> NDArray:
        counts = add_by_group(1.0 * ~np.isnan(block), patients)
        means = add_by_group(np.nan_to_num(block), patients) / counts.clip(1)
        present = 1.0 * (counts > 0)
        values = standardize(np.where(present, means, np.nan).T, present.T)[0].T
        # The outcome's spread is taken among those who have a value, since gaps may go with it.
        spread = squares @ present - (outcomes @ present) ** 2 / present.sum(axis=0).clip(1)
        return outcomes @ values / np.sqrt(np.maximum(spread, 1e-9))

    return _against_the_strongest(statistics, X)


def at_risk_against_chance(
    X: NDArray, times: NDArray, events: NDArray, weights: NDArray, rng: RandomState
) -> tuple[NDArray, NDArray]:
    """Give each event to a random patient among those who were still followed at its time.

    So it does not matter who was followed for longer. The statistic is the log-rank test's: the
    mean among the events, against the mean among those at risk of them.
    """
    order = np.argsort(-times, kind="stable")
    totals, own = weights[order].cumsum(), weights[events]
    at_risk = totals[np.searchsorted(-times[order], -times[events], side="right") - 1]

    def draw() -> NDArray:
        # A row that is a part of a patient has that chance of bringing a whole event.
        places = (rng.random_sample(len(own)) * at_risk)[rng.random_sample(len(own)) < own]
        return np.bincount(order[np.searchsorted(totals, places)], minlength=len(times))

    counts = np.array([weights * events, *(draw() for _ in range(N_DRAWS))])
    expected = weights * expected_events(times, events, weights)

    def statistics(block: NDArray) -> NDArray:
        present = 1.0 * ~np.isnan(block)
        values = standardize(block.T, expected * present.T)[0]
        n, sums, squares = counts @ present, counts @ values.T, counts @ values.T**2
        # As those at risk change, the events vary less than all the patients do.
        spread = np.mean(sums[1:] ** 2, axis=0) / n[1:].mean(axis=0).clip(1e-9)
        # With the events' own spread in the variance, one event in a rare group is no surprise.
        return sums / np.sqrt((spread * (2 * n + squares) / 3).clip(1e-9))

    return _against_the_strongest(statistics, X)


def _against_the_strongest(
    statistics: Callable[[NDArray], NDArray], X: NDArray
) -> tuple[NDArray, NDArray]:
    """`statistics` gives a row of z for the cohort, and one for each random one."""
    strengths, strongest = np.zeros(X.shape[1]), np.zeros(N_DRAWS + 1)
    for block in row_blocks(X.shape[1], BLOCK_COLUMNS):
        z = np.abs(statistics(X[:, block]))
        strengths[block], strongest = z[0], np.maximum(strongest, z.max(axis=1))
    return strengths, np.mean(strongest[:, None] >= strengths - 1e-9, axis=0)
