"""Scales for the features of a cohort."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.preprocessing import StandardScaler


class Scale:
    """Learn a scale from training patients: "rank", True for mean and SD, or False for none.

    "rank" replaces each value by the normal score of its rank, and then sets the SD to 1.
    A value between two training values is interpolated, and one beyond them all is the
    nearest. So a skewed feature is spread out, and a mistyped value is merely the largest.
    ``QuantileTransformer`` takes no weights, and would put that value 5.2 SD out.
    """

    def __init__(self, X: NDArray, kind: bool | str, weights: NDArray) -> None:
        X, weights = X[weights > 0], weights[weights > 0]
        self.knots = [normal_scores(column, weights) for column in X.T] if kind == "rank" else []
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


def normal_scores(column: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Return the distinct values, and the normal score of each one's middle rank."""
    values, places = np.unique(column, return_inverse=True)
    shares = np.bincount(places, weights) / weights.sum()
    return values, ndtri(np.clip(np.cumsum(shares) - shares / 2, 1e-9, 1 - 1e-9))
