"""Neighbourhood component feature selection (Yang et al. 2012), on arrays.

With dᵢⱼ = Σᵣ wᵣ²·|xᵢᵣ − xⱼᵣ|, patient i picks a neighbour j with probability pᵢⱼ, the
softmax of −dᵢⱼ, and pᵢ is the chance that j is of i's class. The weights minimise

    −Σᵢ sᵢ·pᵢ + λ·Σᵣ wᵣ²,

where the shares sᵢ of the patients add up to 1.
"""

from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import chdtrc

from ..._core._blocks import row_blocks
from ..._core._tasks import progress

# The differences |xᵢᵣ − xⱼᵣ| are kept if they are this few, and otherwise remade a
# block at a time, so memory never grows as patients² × features.
KEPT_VALUES, BLOCK_VALUES = 2**23, 2**18
# Pairs of columns are screened this many at a time.
PAIR_VALUES = 2**22
# Fits that are only compared need no more than this gradient.
ROUGH_TOL = 1e-3
# A resample keeps this many features at least, so that interactions can show.
FEWEST_FEATURES = 4
# A fit's time grows as rows², so a resample has this many at most. More patients then
# make the resamples more different from each other, and their mean steadier.
MOST_ROWS = 100
# Halves of the features that share one half of the patients, and its table of differences.
FITS_PER_DRAW = 4
# A resample's fit is a few steps downhill. Run to its optimum, it fits the resample's noise.
N_STEPS, STEP_SIZE = 6, 3.0
# It starts where the squared weights of p columns are this over √p. Distances then vary so
# little that every neighbour counts, which shows weak effects, yet enough to show interactions.
SOFT_START = 2**0.5


class Sample(NamedTuple):
    """Features, and for each row its class, its patient and its two weights."""

    X: NDArray
    y: NDArray
    patients: NDArray
    counts: NDArray
    """How many patients it stands for, as a neighbour."""
    weights: NDArray
    """The same times its class's weight: how much its own choice of neighbour matters."""


class Neighborhoods:
    """The rows `queries` of a cohort, choosing neighbours among `references`.

    Rows of one patient are never each other's neighbours.
    """

    def __init__(self, sample: Sample, queries: NDArray, references: NDArray) -> None:
        self.X, self.y, self.patients, self.counts, weights = sample
        self.queries, self.references = queries, references
        self.shares = (weights[queries] / weights[queries].sum()).astype(self.X.dtype)
        self.row_values = len(references) * self.X.shape[1]
        small = len(queries) * self.row_values <= KEPT_VALUES
        self.kept = list(self._blocks()) if small else None

    def loss(self, w: NDArray, alpha: float = 0.0) -> tuple[float, NDArray]:
        """Return the objective and its gradient."""
        (correct,), (slope,) = self.evaluate(w[None])
        return alpha * (w @ w) - self.shares @ correct, 2 * w * (slope + alpha)

    def evaluate(self, W: NDArray) -> tuple[NDArray, NDArray]:
        """For each row of weights, return every pᵢ and the slopes of −Σ sᵢ·pᵢ in wᵣ²."""
        squares, slopes = (W * W).astype(self.X.dtype), np.zeros(W.shape)
        correct = np.empty((len(W), len(self.queries)), self.X.dtype)
        for block, differences, barred, alike in self.kept or self._blocks():
            p = (squares @ differences).reshape(len(W), *alike.shape)
            p += barred
            # The shift keeps the nearest neighbour from underflowing.
            np.subtract(p.min(axis=2, keepdims=True), p, out=p)
            np.exp(np.maximum(p, -50, out=p), out=p)
            inverse_total = 1 / p.sum(axis=2)
            correct[:, block] = np.einsum("wij,ij->wi", p, alike) * inverse_total
            p *= alike - correct[:, block, None]
            p *= (self.shares[block] * inverse_total)[..., None]
            slopes += p.reshape(len(W), -1) @ differences.T
        return correct, slopes

    def descend(self, masks: NDArray, alpha: float | NDArray) -> NDArray:
        """Take `N_STEPS` of gradient descent for each mask of columns, from `soft_weight`."""
        W = masks * soft_weight(masks.shape[1])
        for _ in range(N_STEPS):
            # The limits, and dividing by the penalty, keep any step from overshooting.
            growth = np.clip(1 - 2 * STEP_SIZE * self.evaluate(W)[1], 0.1, 3)
            W = W * growth / (1 + 2 * STEP_SIZE * alpha)
        return W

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
            own = self.patients[rows, None] == self.patients[others]
            yield (
                block,
                np.abs(differences, out=differences),
                np.where(own, 1e30, -np.log(self.counts[others])).astype(self.X.dtype),
                (self.y[rows, None] == self.y[others]).astype(self.X.dtype),
            )


def soft_weight(n_columns: int) -> float:
    """Return the weight that a short fit starts from."""
    return float(np.sqrt(SOFT_START / np.sqrt(max(n_columns, 2 * FEWEST_FEATURES))))


def held_out_losses(
    sample: Sample, train: NDArray, test: NDArray, alphas: NDArray, max_iter: int | None
) -> NDArray:
    """Return the held-out mean of (1 − pᵢ)² for each rising λ.

    Without `max_iter`, the fits are as short as a resample's. The plain mean of 1 − pᵢ
    rewards confidence, and so favours no penalty at all.
    """
    fitting, testing = Neighborhoods(sample, train, train), Neighborhoods(sample, test, train)
    W = np.ones((len(alphas), sample.X.shape[1]))
    if max_iter is None:
        W = fitting.descend(W, alphas[:, None])
    else:
        for i, alpha in enumerate(alphas):
            # Each fit starts from the last, except the unpenalised, which runs far away.
            start = W[i - 1] if alphas[:i].any() else None
            W[i] = fitting.fit(alpha, ROUGH_TOL, max_iter, start)[0]
    return (1 - testing.evaluate(W)[0]) ** 2 @ testing.shares


def resampled_weights(
    sample: Sample, draws: list[tuple[NDArray, NDArray]], alpha: float
) -> NDArray:
    """Fit each draw of rows and masks of columns. Columns left out of a fit are NaN."""
    fits = [
        np.where(masks, Neighborhoods(sample, rows, rows).descend(masks, alpha), np.nan)
        for rows, masks in draws
    ]
    return np.concatenate(fits)


def draw_halves(
    sample: Sample, n_draws: int, rng: np.random.Generator
) -> list[tuple[NDArray, NDArray]]:
    """Draw half of each class's patients and halves of the features, all equally often."""
    first = np.unique(sample.patients, return_index=True)[1]
    classes = [sample.patients[first[sample.y[first] == code]] for code in np.unique(sample.y)]
    turns = [(members, _halves(len(members), 2, rng)) for members in classes]
    columns = _halves(sample.X.shape[1], FEWEST_FEATURES, rng)
    draws = []
    for _ in range(n_draws):
        patients = np.concatenate([members[next(halves)] for members, halves in turns])
        rows = thin(np.flatnonzero(np.isin(sample.patients, patients)), sample.y, MOST_ROWS, rng)
        draws.append((rows, np.array(list(islice(columns, FITS_PER_DRAW)))))
    return draws


def thin(rows: NDArray, codes: NDArray, limit: int, rng: np.random.Generator) -> NDArray:
    """Keep at most `limit` of the rows, at random, taking from the largest classes first."""
    if len(rows) <= limit:
        return rows
    rows = rng.permutation(rows)
    turn = np.cumsum(codes[rows, None] == np.arange(codes.max() + 1), axis=0)
    return np.sort(rows[np.argsort(turn[np.arange(len(rows)), codes[rows]], kind="stable")[:limit]])


def _halves(n: int, least: int, rng: np.random.Generator) -> Iterator[NDArray]:
    """Yield masks of half of `n` items, each time of those that have had the fewest turns."""
    turns = np.zeros(n)
    while True:
        mask = np.argsort(np.argsort(turns + rng.random(n))) < max(n / 2, least)
        turns += mask
        yield mask


def promise(X: NDArray, codes: NDArray, weights: NDArray) -> NDArray:
    """Return how strongly each column goes with the classes, alone or in a pair, as a z².

    From weights near 0, neighbourhood components first gain from a column whose level or
    whose distance from its middle differs between the classes, and then from two whose
    product does. Each is tested here, and pays for the number of tries that it had.
    """
    X = _standardized(X, weights)
    folded, n_columns = _standardized(np.abs(X), weights), X.shape[1]
    best = np.zeros(n_columns)
    # Of two classes, either says it all.
    classes = range(int(codes.max() == 1), codes.max() + 1)
    for code in classes:
        excess = weights * ((codes == code) - np.average(codes == code, weights=weights))
        alone = (excess @ X) ** 2, (excess @ folded) ** 2
        best = np.maximum.reduce([best, *(z / (excess @ excess) for z in alone)])
        left = (X * excess[:, None]).astype(np.float32)
        right, squares = X.astype(np.float32), np.square(X, dtype=np.float32)
        for block in row_blocks(n_columns, PAIR_VALUES // n_columns):
            pairs = (left[:, block].T @ right) ** 2 / (left[:, block].T ** 2 @ squares + 1e-12)
            best[block] = np.maximum(best[block], pairs.max(axis=1) - 2 * np.log(n_columns))
    return np.maximum(best - 2 * np.log(len(classes)), 0)


def shortlist(squares: NDArray, fewest: int, most: int) -> NDArray:
    """Return the best columns by `promise`, for as long as half can be expected to be real.

    This is Benjamini and Hochberg's rule. Each column had three tries.
    """
    order = np.argsort(-squares, kind="stable")
    by_chance = 3 * len(squares) * chdtrc(1, squares[order])
    places = np.arange(1, len(order) + 1)
    return np.sort(order[: np.clip(places[by_chance <= places / 2].max(initial=0), fewest, most)])


def by_feature(weights: NDArray, features: NDArray) -> NDArray:
    """Give each feature the largest weight among its columns."""
    largest = np.zeros(features.max() + 1)
    np.maximum.at(largest, features, weights)
    return largest


def _standardized(X: NDArray, weights: NDArray) -> NDArray:
    X = X - np.average(X, axis=0, weights=weights)
    return X / np.sqrt(np.average(X**2, axis=0, weights=weights) + 1e-12)
