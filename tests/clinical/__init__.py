import numpy as np


def make_shape(shape, n, seed):
    """Simulate two features, with the events on a ring or on a 4 × 4 checkerboard."""
    X = np.random.default_rng(seed).uniform(-1, 1, (n, 2))
    if shape == "ring":
        return X, (np.abs(np.hypot(*X.T) - 0.65) < 0.2).astype(int)
    return X, np.floor(2 * X).sum(axis=1).astype(int) % 2
