"""scikit-optimize's Bayesian search over an SVM's gamma and C, made quick and sure."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import pdist
from skopt import BayesSearchCV, Optimizer
from skopt.learning import GaussianProcessRegressor
from skopt.learning.gaussian_process.kernels import Matern
from skopt.sampler import InitialPointGenerator
from skopt.space import Real
from skopt.utils import dimensions_aslist

from ..._core._errors import InputError
from ..._core._tasks import progress

# The first candidates, as (box, σ over the median distance between patients). Nine tenths of the
# default ranges predict only the majority class, and a search started at random can stay there.
STARTS = [(0.5, 1), (1, 0.35), (30, 2), (100, 0.7), (10, 0.15), (1000, 10)]
# How far apart two candidates are before their scores differ, and the noise in a score. These
# are fixed, since fitting them would take most of the search's time.
DECADES_OF_BOX, DECADES_OF_GAMMA, NOISE = 2.0, 1.5, 0.05
# Random points, of which the most promising is tried next.
N_CANDIDATES = 500


def gamma_of(sigma: ArrayLike) -> NDArray:
    """Convert the width of exp(−‖a − b‖² / 2σ²) to scikit-learn's gamma."""
    return 0.5 / np.square(sigma)


def sigma_of(gamma: ArrayLike) -> NDArray:
    """Invert `gamma_of`."""
    return np.sqrt(0.5 / np.asarray(gamma, dtype=float))


class SVMSearch(BayesSearchCV):
    """A BayesSearchCV that asks its optimiser for each point directly."""

    def fit(self, X: NDArray, y: ArrayLike, weights: NDArray, margin: float) -> Self:
        """Search. The best candidate must lead the first by `margin` standard errors."""
        steps = iter(progress(range(self.n_iter), "Tuning"))
        super().fit(X, y, callback=lambda _: next(steps) is None, sample_weight=weights)
        # skopt keeps its callbacks, which cannot be pickled.
        self._callbacks: list[object] = []
        results = self.cv_results_
        means = results["mean_test_score"].round(10)
        if np.isnan(means).all():
            raise InputError(
                "The score is undefined for every candidate. Use another scoring, or folds "
                "that each hold every class.",
                "scoring",
            )
        # Of candidates that share the best score, the widest kernel wins, then the least box.
        best = int(np.lexsort([results["param_C"], results["param_gamma"], -means])[0])
        scores, spreads = (results[f"{name}_test_score"][[0, best]] for name in ("mean", "std"))
        error = np.hypot(*spreads) / np.sqrt(max(self.n_splits_ - 1, 1))
        best = 0 if np.diff(scores) < margin * error else best
        self.best_index_, self.best_params_ = best, results["params"][best]
        self.best_score_ = float(results["mean_test_score"][best])
        return self

    def results_by_sigma(self) -> dict[str, Any]:
        """Return `cv_results_` with σ and the box in place of gamma and C."""
        results = dict(self.cv_results_)
        sigmas = sigma_of(results.pop("param_gamma"))
        boxes = np.array(results.pop("param_C"), float)
        pairs = zip(sigmas.tolist(), boxes.tolist(), strict=True)
        params = [{"sigma": sigma, "box": box} for sigma, box in pairs]
        return results | {"param_sigma": sigmas, "param_box": boxes, "params": params}

    def _make_optimizer(self, params_space: dict[str, Real]) -> Optimizer:
        return _OnePointOptimizer(dimensions_aslist(params_space), **self.optimizer_kwargs_)


def search_options(
    sigma_range: Sequence[float], box_range: Sequence[float], X: NDArray, kappa: float
) -> dict[str, Any]:
    """Return a new search space, which skopt will mutate, and the optimiser's options."""
    bounds = np.array([box_range, gamma_of(np.asarray(sigma_range, float)[::-1])], float)
    distinct = np.unique(X, axis=0)
    distances = pdist(distinct[:: -(-len(distinct) // 500)])
    distance = np.median(distances[distances > 0]) if distances.any() else 1.0
    starts = np.array([(box, gamma_of(ratio * distance)) for box, ratio in STARTS])
    decades = np.ptp(np.log10(bounds), axis=1)
    kernel = Matern(np.array([DECADES_OF_BOX, DECADES_OF_GAMMA]) / decades, "fixed", nu=2.5)
    surrogate = GaussianProcessRegressor(kernel, alpha=NOISE, optimizer=None, normalize_y=True)
    return {
        "search_spaces": {
            name: Real(*bound, prior="log-uniform", name=name)
            for name, bound in zip(["C", "gamma"], bounds.tolist(), strict=True)
        },
        "optimizer_kwargs": {
            "base_estimator": surrogate,
            "n_initial_points": len(starts),
            "initial_point_generator": _GivenPoints(np.clip(starts, *bounds.T)),
            # skopt minimises minus the score, so its lower bound is the score's upper one.
            "acq_func": "LCB",
            "acq_func_kwargs": {"kappa": kappa},
            "acq_optimizer": "sampling",
            "acq_optimizer_kwargs": {"n_points": N_CANDIDATES},
            "model_queue_size": 1,
        },
    }


class _GivenPoints(InitialPointGenerator):
    def __init__(self, points: NDArray) -> None:
        self.points = points

    def generate(self, dimensions: object, n_samples: int, random_state: object = None) -> list:
        return self.points.tolist()


class _OnePointOptimizer(Optimizer):
    def ask(self, n_points: int | None = None, strategy: str = "cl_min") -> list:
        # Asked for a batch, even of one, skopt copies itself and fits twice more.
        return [super().ask()] if n_points == 1 else super().ask(n_points, strategy)

    def tell(self, x: list, y: list[float], fit: bool = True) -> object:
        # A Gaussian process cannot take NaN, so an undefined score is the worst so far.
        worst = max(self.yi, default=0.0)
        return super().tell(x, np.nan_to_num(y, nan=worst, posinf=worst).tolist(), fit)
