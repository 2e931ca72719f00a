"""Neighbourhood component feature selection (Yang et al. 2012), on arrays.

With dᵢⱼ = Σᵣ wᵣ²·|xᵢᵣ − xⱼᵣ|, patient i picks a neighbour j with probability pᵢⱼ, the
softmax of −dᵢⱼ, and pᵢ is the chance that j is of i's class. The weights minimise

    −Σᵢ sᵢ·pᵢ + λ·Σᵣ wᵣ²,

where the shares sᵢ of the patients add up to 1.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from .._core._blocks import row_blocks
from .._core._tasks import progress

# The differences |xᵢᵣ − xⱼᵣ| are kept if they are this few, and otherwise remade a
# block at a time, so memory never grows as patients² × features.
KEPT_VALUES, BLOCK_VALUES = 2**23, 2**18
# Fits that are only compared or averaged need no more than this gradient.
ROUGH_TOL = 1e-3
# A resample keeps this many features at least, so that interactions can show.
FEWEST_FEATURES = 4


class Cohort(NamedTuple):
    """Features, and for each row its class, its patient and its class's weight."""

    X: NDArray
    y: NDArray
    patients: NDArray
    weights: NDArray


class Neighborhoods:
    """The rows `queries` of a cohort, choosing neighbours among `references`.

    Rows of one patient are never each other's neighbours.
    """

    def __init__(self, cohort: Cohort, queries: NDArray, references: NDArray) -> None:
        self.X, self.y, self.patients, weights = cohort
        self.queries, self.references = queries, references
        self.shares = weights[queries] / weights[queries].sum()
        self.row_values = len(references) * self.X.shape[1]
        small = len(queries) * self.row_values <= KEPT_VALUES
        self.kept = list(self._blocks()) if small else None

    def loss(self, w: NDArray, alpha: float = 0.0) -> tuple[float, NDArray]:
        """Return the objective and its gradient."""
        correct, slope = self.evaluate(w)
        return alpha * (w @ w) - self.shares @ correct, 2 * w * (slope + alpha)

    def evaluate(self, w: NDArray) -> tuple[NDArray, NDArray]:
        """Return each pᵢ, and the slope of −Σ sᵢ·pᵢ in each squared weight."""
        squares, slope = w * w, np.zeros(len(w))
        correct = np.empty(len(self.queries))
        for block, differences, barred, alike in self.kept or self._blocks():
            p = (squares @ differences).reshape(alike.shape)
            p += barred
            # The shift keeps the nearest neighbour from underflowing.
            np.subtract(p.min(axis=1, keepdims=True), p, out=p)
            np.exp(np.maximum(p, -200, out=p), out=p)
            inverse_total = 1 / p.sum(axis=1)
            correct[block] = np.einsum("ij,ij->i", p, alike) * inverse_total
            p *= alike - correct[block, None]
            p *= (self.shares[block] * inverse_total)[:, None]
            slope += differences @ p.ravel()
        return correct, slope

    def fit(
        self, alpha: float, tol: float, max_iter: int, start: NDArray | None = None
    ) -> tuple[NDArray, int]:
        """Return the weights that L-BFGS reaches, by default from 1, and its steps."""
        steps = iter(progress(count(), "Weights"))
        result = minimize(
            self.loss,
            np.ones(self.X.shape[1]) if start is None else start,
            args=(alpha,),
            jac=True,
            method="L-BFGS-B",
            callback=lambda _: next(steps),
            options={"gtol": tol, "ftol": tol**2, "maxiter": max_iter},
        )
        return np.abs(result.x), result.nit

    def _blocks(self) -> Iterator[tuple[slice, NDArray, NDArray, NDArray]]:
        others, features = self.references, self.X[self.references].T.copy()
        for block in row_blocks(len(self.queries), BLOCK_VALUES // self.row_values):
            rows = self.queries[block]
            # Features × pairs: both products run faster along the long axis.
            pairs = np.subtract(self.X[rows].T[..., None], features[:, None], order="C")
            differences = pairs.reshape(len(features), -1)
            yield (
                block,
                np.abs(differences, out=differences),
                1e300 * (self.patients[rows, None] == self.patients[others]),
                1.0 * (self.y[rows, None] == self.y[others]),
            )


def everyone(cohort: Cohort) -> Neighborhoods:
    """Let every row choose among all the others."""
    rows = np.arange(len(cohort.y))
    return Neighborhoods(cohort, rows, rows)


def held_out_losses(
    cohort: Cohort, train: NDArray, test: NDArray, alphas: NDArray, max_iter: int
) -> NDArray:
    """Return the held-out mean of (1 − pᵢ)² for each rising λ.

    The plain mean of 1 − pᵢ rewards confidence, and so favours no penalty at all.
    """
    fitting, testing = (Neighborhoods(cohort, train, train), Neighborhoods(cohort, test, train))
    losses, w = [], None
    for alpha in alphas:
        w = fitting.fit(alpha, ROUGH_TOL, max_iter, w)[0]
        losses.append(testing.shares @ (1 - testing.evaluate(w)[0]) ** 2)
        # Each fit starts from the last, except the unpenalised, which runs far away.
        w = w if alpha else None
    return np.array(losses)


def resampled_weights(
    cohort: Cohort, draws: list[tuple[NDArray, NDArray]], alpha: float, max_iter: int
) -> NDArray:
    """Fit each draw of (rows, columns). Columns left out of a draw are NaN."""
    weights = np.full((len(draws), cohort.X.shape[1]), np.nan)
    for out, (rows, columns) in zip(weights, draws, strict=True):
        part = Neighborhoods(cohort._replace(X=cohort.X[:, columns]), rows, rows)
        out[columns] = part.fit(alpha, ROUGH_TOL, max_iter)[0]
    return weights


def draw_halves(
    cohort: Cohort, n_draws: int, rng: np.random.Generator
) -> list[tuple[NDArray, NDArray]]:
    """Draw half of each class and half of the features, every feature equally often."""
    classes = [np.flatnonzero(cohort.y == code) for code in np.unique(cohort.y)]
    times = np.zeros(cohort.X.shape[1])
    draws = []
    for _ in range(n_draws):
        rows = np.concatenate([_half(rng.permutation(rows), 2) for rows in classes])
        columns = _half(np.argsort(times + rng.random(len(times))), FEWEST_FEATURES)
        times[columns] += 1
        draws.append((rows, columns))
    return draws


def _half(items: NDArray, least: int) -> NDArray:
    return np.sort(items[: max(-(-len(items) // 2), least)])
