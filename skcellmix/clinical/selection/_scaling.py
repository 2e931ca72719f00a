"""Scales for the features of a cohort, on arrays."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri


class Scale:
    """Learn a scale from training patients: "rank", True for mean and SD, or False for none.

    "rank" replaces each value by the normal score of its rank, and then sets the SD to 1.
    A value between two training values is interpolated, and one beyond them all is the
    nearest. So a skewed feature is spread out, and a mistyped value is merely the largest.
    """

    def __init__(self, X: NDArray, kind: bool | str) -> None:
        self.knots = [_normal_scores(column) for column in X.T] if kind == "rank" else []
        self.mean, self.sd = np.zeros(X.shape[1]), np.ones(X.shape[1])
        if kind:
            values = self.transform(X)
            self.mean = values.mean(axis=0)
            self.sd = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)

    def transform(self, X: NDArray) -> NDArray:
        """Return patients × features on this scale."""
        if self.knots:
            pairs = zip(X.T, self.knots, strict=True)
            X = np.column_stack([np.interp(column, *knots) for column, knots in pairs])
        return (X - self.mean) / self.sd


def _normal_scores(column: NDArray) -> tuple[NDArray, NDArray]:
    values, counts = np.unique(column, return_counts=True)
    return values, ndtri((np.cumsum(counts) - counts / 2) / len(column))
