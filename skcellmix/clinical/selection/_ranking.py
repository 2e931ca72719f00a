"""Rank the features of a cohort and choose among them, on arrays."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import zscore

# Added to the diagonal of the correlation matrix.
RIDGE = 0.5


def association(X: NDArray, codes: NDArray) -> NDArray:
    """Return how strongly each column alone goes with the classes, from 0 to 1.

    It is the correlation ratio: with two classes, the size of the correlation.
    """
    shares = np.bincount(codes) / len(codes)
    means = np.array([X[codes == code].mean(axis=0) for code in range(len(shares))])
    return np.sqrt(shares @ (means - X.mean(axis=0)) ** 2 / X.var(axis=0))


def linear_effects(X: NDArray, codes: NDArray) -> NDArray:
    """Return the size of each column's coefficient in a ridge regression for the classes.

    Columns and classes are standardised. Columns that say the same share one effect.
    """
    X, classes = zscore(X), zscore(np.eye(codes.max() + 1)[codes])
    effects = np.linalg.solve(X.T @ X + RIDGE * len(X) * np.eye(X.shape[1]), X.T @ classes)
    return np.sqrt(np.mean(effects**2, axis=1))


def feature_numbers(X: NDArray) -> NDArray:
    """Number the features, giving one number to all the indicators of a category.

    Those are adjacent columns of 0, 1 and perhaps one value for gaps, that add up to 1.
    """
    opens = np.ones(X.shape[1], dtype=bool)
    indicates = (X.min(axis=0) >= 0) & (X.max(axis=0) == 1)
    indicates[indicates] = [len(np.unique(column)) <= 3 for column in X.T[indicates]]
    start = 0
    while start < len(opens):
        total, end = np.zeros(len(X)), start
        while end < len(opens) and indicates[end] and total.min() < 1 - 1e-9 and total.max() < 1.01:
            total, end = total + X[:, end], end + 1
        end = end if np.allclose(total, 1) else start + 1
        opens[start + 1 : end], start = False, end
    return np.cumsum(opens) - 1


def by_feature(weights: NDArray, features: NDArray) -> NDArray:
    """Give each feature the largest weight among its columns."""
    largest = np.zeros(features.max() + 1)
    np.maximum.at(largest, features, weights)
    return largest
