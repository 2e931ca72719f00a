"""Scales for the features of a cohort, and their usual ranges."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri
from sklearn.preprocessing import StandardScaler

from ..._core._parameters import check_choice

# The usual range is this many SDs either side of the mean.
REACH = 3.0
# The usual bound of a marked skew. Beyond it, a positive measurement is logged.
MARKED_SKEW = 1.0
# Whole numbers of no more values than this are codes or grades.
MOST_CODES = 6


class Scale:
    """Learn a scale from training patients: "rank", True for mean and SD, or False for none.

    "rank" replaces each value by the normal score of its rank, and then sets the SD to 1.
    A value between two training values is interpolated, and one beyond them all is the
    nearest. So a skewed feature is spread out, and a mistyped value is merely the largest.
    ``QuantileTransformer`` takes no weights, and would put that value 5.2 SD out.
    """

    def __init__(self, X: NDArray, kind: bool | str, weights: NDArray) -> None:
        check_choice("standardize", kind, ["rank", True, False])
        X, weights = X[weights > 0], weights[weights > 0]
        self.knots = [_normal_scores(column, weights) for column in X.T] if kind == "rank" else []
        self.scaler = StandardScaler(with_mean=bool(kind), with_std=bool(kind))
        self.scaler.set_output(transform="default").fit(self._ranked(X), sample_weight=weights)

    def transform(self, X: NDArray) -> NDArray:
        """Return patients × features on this scale."""
        return self.scaler.transform(self._ranked(X))

    def _ranked(self, X: NDArray) -> NDArray:
        if not self.knots:
            return X
        pairs = zip(X.T, self.knots, strict=True)
        return np.column_stack([np.interp(column, *knots) for column, knots in pairs])


def _normal_scores(column: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Return the distinct values, and the normal score of each one's middle rank."""
    values, places = np.unique(column, return_inverse=True)
    shares = np.bincount(places, weights) / weights.sum()
    return values, ndtri(np.clip(np.cumsum(shares) - shares / 2, 1e-9, 1 - 1e-9))


def usual_ranges(X: NDArray, weights: NDArray, fewest: int) -> list[dict[str, Any]]:
    """Describe columns that have gaps, by nothing that under `fewest` patients stand behind.

    Each gets the fields of a `Column`, and in ``n_differing`` the patients who have a value
    other than the commonest.
    """
    order = np.argsort(X := np.where(weights[:, None] > 0, X, np.nan), axis=0)
    X = np.take_along_axis(X, order, axis=0)
    weights, is_new = weights[order] * ~np.isnan(X), np.diff(X, axis=0, prepend=-np.inf) > 0
    is_last, so_far = np.diff(X, axis=0, append=np.inf) != 0, weights.cumsum(axis=0)
    # The patients below each value, and those up to and at it.
    below = np.maximum.accumulate(np.where(is_new, so_far - weights, 0))
    up_to = np.minimum.accumulate(np.where(is_last, so_far, np.inf)[::-1])[::-1]
    total, n_values = so_far[-1].clip(1e-300), is_new.sum(axis=0)

    def ends(inside: NDArray) -> NDArray:
        values = np.where(inside, X, np.nan)
        return np.array([np.fmin.reduce(values), np.fmax.reduce(values)])

    def moments(values: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        mean = np.nansum(weights * values, axis=0) / total
        second, third = (np.nansum(weights * (values - mean) ** n, axis=0) / total for n in (2, 3))
        return mean, np.sqrt(second), third / second.clip(1e-100) ** 1.5

    # The moments leave out the far tails, so that no limit follows from one patient's value.
    low, high = ends(np.abs((below + up_to) / 2 / total - 0.5) < ndtr(2) - 0.5)
    held = np.where((low < high) & (n_values > 2), np.clip(X, low, high), X)
    log = (held[0] > 0) & (n_values > 2) & (moments(held)[2] > MARKED_SKEW)
    mean, sd, _ = moments(np.log(held, out=held, where=log))
    marks = mean + np.array([[0], [-1], [1]]) * np.where(n_values > 2, REACH * sd, 0)
    typical, *limits = np.exp(marks, out=marks, where=log)

    is_whole = (n_values <= MOST_CODES) & ~np.any(X % 1 > 0, axis=0)
    is_coded = ((n_values == 2) | is_whole) & (n_values > 1) & (total >= 5 * n_values)
    # A grade that few patients have may lie a step or two beyond those that were seen.
    common = ends(np.minimum(up_to, total - below) >= fewest - 1e-9)
    step = np.fmax((common[1] - common[0]) / (n_values - 1).clip(1), 1) * (n_values > 2)
    facts = {
        "typical": np.where(n_values, typical, np.nan).tolist(),
        "limits": _pairs(np.array(limits), n_values > 2),
        "log": log.tolist(),
        "bounds": _pairs(common + np.outer([-2, 2], step), is_coded),
        "n_differing": total - np.max((up_to - below) * (weights > 0), axis=0),
    }
    return [dict(zip(facts, column, strict=True)) for column in zip(*facts.values(), strict=True)]


def _pairs(ends: NDArray, known: NDArray) -> list[tuple[float, ...] | None]:
    return [tuple(p) if p[0] < p[1] else None for p in np.where(known, ends, np.nan).T.tolist()]
