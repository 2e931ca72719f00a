"""Many small Cox regressions at once, on arrays.

Each maximises the partial likelihood, with Efron's rule for events on one day, as R's ``coxph``
does. Where it has no peak, as for a category without events, each slope gets a weak prior.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

MAX_STEPS, TOLERANCE = 25, 1e-7
# No step moves a patient's log hazard by more than this, or it could overshoot.
LONGEST_STEP = 3.0
# The prior's SD, which puts a hazard ratio between 1/50 and 50.
PRIOR_SD = 2.0


class Cox(NamedTuple):
    """Models × terms × patients, with the longest follow-up first, and each day's events last."""

    X: NDArray
    weights: NDArray
    """Models × patients. A patient who lacks a term has none."""
    events: NDArray
    """The patients who had one."""
    times: NDArray
    """When they had it."""

    @classmethod
    def of(cls, X: NDArray, times: NDArray, events: NDArray, weights: NDArray) -> Self:
        """Sort the patients, and leave those with a gap out of its model."""
        order = np.lexsort([events, -times])
        X, rows = X[..., order], np.flatnonzero(events[order])
        return cls(
            np.nan_to_num(X), weights[order] * ~np.isnan(X).any(axis=1), rows, times[order][rows]
        )

    def fit(self) -> tuple[NDArray, NDArray]:
        """Return the slopes and their standard errors. A term that tells nothing has NaN."""
        beta, errors = self._climb(0)
        if (again := np.isnan(beta).any(axis=1)).any():
            beta[again], errors[again] = self._take(again)._climb(PRIOR_SD**-2)
        return beta, errors

    def changes(self, beta: NDArray) -> NDArray:
        """Return the z of each slope's trend over the order of the events.

        This is the score test of Grambsch and Therneau (Biometrika 81:515, 1994).
        """
        order = np.searchsorted(-self.times, -self.times) / len(self.times)
        moments = [self._slopes(np.nan_to_num(beta), order**power) for power in range(3)]
        (level, plain), (trend, mixed), (_, squared) = moments
        shares = mixed @ np.linalg.pinv(plain)
        variances = np.diagonal(squared - shares @ mixed, axis1=1, axis2=2)
        excess = trend - (shares @ level[..., None])[..., 0]
        return np.where(np.isnan(beta), np.nan, excess / np.sqrt(variances.clip(1e-9)))

    def _climb(self, precision: float) -> tuple[NDArray, NDArray]:
        """Find the peak by Newton's method. A model that does not settle gets NaN."""
        beta, variances = np.zeros((2, *self.X.shape[:2]))
        information = self._slopes(beta)[1]
        tells = np.diagonal(information, axis1=1, axis2=2) > 1e-9
        ridge, active = (precision + 1e-12) * np.eye(beta.shape[1]), np.arange(len(beta))
        for _ in range(MAX_STEPS):
            models = self._take(active)
            gradient, information = models._slopes(beta[active])
            inverse = np.linalg.pinv(information + ridge, hermitian=True)
            gradient -= precision * beta[active]
            step = (inverse @ gradient[..., None])[..., 0] * tells[active]
            size = np.abs((step[:, None] @ models.X)[:, 0] * (models.weights > 0)).max(axis=1)
            beta[active] += step / np.maximum(size / LONGEST_STEP, 1)[:, None]
            variances[active] = np.diagonal(inverse, axis1=1, axis2=2)
            if not (active := active[size > TOLERANCE]).size:
                break
        beta[active] = np.nan
        return np.where(tells, beta, np.nan), np.sqrt(np.abs(variances))

    def _take(self, models: NDArray) -> Self:
        return self._replace(X=self.X[models], weights=self.weights[models])

    def _slopes(self, beta: NDArray, counts: NDArray | float = 1.0) -> tuple[NDArray, NDArray]:
        """Return the gradient and the information, where each event `counts` so many times."""
        X, events = self.X, self.events
        first = np.searchsorted(-self.times, -self.times)
        last = np.searchsorted(-self.times, -self.times, side="right") - 1

        def of_the_day(values: NDArray) -> NDArray:
            sums = values.cumsum(axis=-1)
            return sums[..., last] - (sums - values)[..., first]

        # Efron: a day's events leave those at risk in equal parts, and share their mean weight.
        own, is_used = self.weights[:, events], 1 * (self.weights[:, events] > 0)
        n_tied, before = of_the_day(is_used).clip(1), is_used.cumsum(axis=1) - is_used
        gone = (before - before[:, first]) / n_tied
        mean_weights = is_used * of_the_day(own) / n_tied
        hazards = self.weights * np.exp((beta[:, None] @ X)[:, 0].clip(-300, 300))
        values = hazards[:, None] * np.concatenate([np.ones_like(X[:, :1]), X], axis=1)
        sums = values.cumsum(axis=2)[..., events[last]]
        sums -= gone[:, None] * of_the_day(values[..., events])
        totals = np.where(is_used, sums[:, 0], 1)
        means, jumps = sums[:, 1:] / totals[:, None], counts * mean_weights / totals

        expected = np.zeros_like(hazards)
        expected[:, events] = jumps
        expected = expected[:, ::-1].cumsum(axis=1)[:, ::-1]
        expected[:, events] = expected[:, events[first]] - of_the_day(jumps * gone)
        expected *= hazards
        gradient = X[..., events] @ (counts * own)[..., None] - X @ expected[..., None]
        spread = (means * (counts * mean_weights)[:, None]) @ means.transpose(0, 2, 1)
        return gradient[..., 0], (X * expected[:, None]) @ X.transpose(0, 2, 1) - spread
