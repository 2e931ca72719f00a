import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import NuSVR

from skcellmix.deconvolution.regressors._cibersort import NuSVRSolver


def objective(X, y, w, b, nu, C):
    """Evaluate at the best ε, which is one of the absolute residuals or zero."""
    errors = np.abs(y - X @ w - b)
    widths = np.r_[0, errors]
    loss = nu * len(y) * widths + np.maximum(errors - widths[:, None], 0).sum(axis=1)
    return w @ w / 2 + C * loss.min()


@pytest.mark.parametrize("seed", range(30))
def test_objective_is_never_worse_than_libsvm(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(4, 150), rng.integers(1, 12)
    nu, C = rng.choice([0.05, 0.25, 0.5, 0.75, 1.0]), rng.choice([0.01, 1, 10])
    X = rng.lognormal(0, rng.uniform(0.2, 1.2), (n, p))
    y = X @ rng.dirichlet(np.ones(p)) * rng.lognormal(0, 0.3, n)
    ours = NuSVRSolver(X, C).solve(y[None], np.array([nu]), tol=1e-9, max_iter=100)
    theirs = NuSVR(kernel="linear", nu=nu, C=C).fit(X, y)
    assert ours.converged.all()
    assert np.abs(ours.coef).max() > 1e-4
    reached = objective(X, y, ours.coef[0], ours.intercept[0], nu, C)
    baseline = objective(X, y, theirs.coef_[0], theirs.intercept_[0], nu, C)
    assert reached <= baseline * (1 + 1e-8)


def test_a_row_weight_acts_as_repeating_the_row():
    rng = np.random.default_rng(0)
    X, y, times = rng.normal(size=(40, 3)), rng.normal(size=40), rng.integers(1, 4, 40)
    nu, options = np.array([0.5]), {"tol": 1e-11, "max_iter": 100}
    weighted = NuSVRSolver(X, 1).solve(y[None], nu, times[None], **options)
    repeated = NuSVRSolver(X.repeat(times, 0), 1).solve(y.repeat(times)[None], nu, **options)
    assert_allclose(weighted.coef, repeated.coef, atol=1e-6)


@pytest.mark.parametrize("spread", [0.5, 1.5, 3.0])
def test_single_precision_converges_on_heavy_tails_and_twin_columns(spread):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, spread, (400, 8))
    X[:, 1] = X[:, 0]
    Y = rng.lognormal(0, spread, (60, 400)) * (rng.random((60, 400)) < 0.4)
    solver = NuSVRSolver(X / X.std(), 1, np.float32)
    solution = solver.solve(Y / Y.std(), np.tile([0.25, 0.5, 0.75], 20), tol=1e-2, max_iter=100)
    assert solution.converged.all()
    assert np.isfinite(solution.coef).all()
