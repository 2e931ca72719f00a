"""Find the rows that belong to one patient, on arrays.

A key gives each row a whole number, and rows with one number belong together.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtrc

# A column with more values than this is a measurement or a name, and no code.
FEW_VALUES = 10
# Repeats "always" share an outcome if this share do, which forgives a slip of the pen.
NEARLY_ALL = 0.9
# What is less likely than this is not put down to chance.
CHANCE = 1e-3


def key_of(values: NDArray) -> NDArray:
    """Number the distinct values, in their order. Each NaN is one of its own."""
    return np.unique(values, return_inverse=True, equal_nan=False)[1]


def link(keys: list[NDArray]) -> NDArray:
    """Join the rows that share any key, and number the groups as they first appear."""
    rows = np.arange(len(keys[0]))
    firsts = np.concatenate([first_rows(key) for key in keys])
    edges = np.ones(len(firsts)), (np.tile(rows, len(keys)), firsts)
    graph = sparse.coo_matrix(edges, shape=(len(rows), len(rows)))
    return key_of(first_rows(connected_components(graph, directed=False)[1]))


def first_rows(key: NDArray) -> NDArray:
    """Return, for each row, the first with its key."""
    _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
    return first[inverse]


def repeats(key: NDArray) -> bool:
    """Say whether any two rows share a key."""
    return len(np.unique(key)) < len(key)


def chance_of_agreement(key: NDArray, codes: NDArray, *, ordered: bool = False) -> float:
    """Return how likely rows with one key are to share their outcome so often by chance.

    It is 1 unless they nearly always do, in every class. If the key is `ordered`, chance is
    how often the next key has that outcome too, so a good predictor is no surprise.
    """
    counts = np.zeros((key.max() + 1, codes.max() + 1))
    np.add.at(counts, (key, codes), 1)
    counts = counts[counts.any(axis=1)]
    sizes, outcomes = counts.sum(axis=1), counts.argmax(axis=1)
    repeated = sizes > 1
    pure = repeated & (counts.max(axis=1) == sizes)
    if not pure.any() or np.any(counts[pure].sum(0) < NEARLY_ALL * counts[repeated].sum(0)):
        return 1.0
    shares = np.bincount(outcomes)[outcomes] / len(outcomes)
    by_chance = np.mean((shares ** (sizes - 1))[repeated])
    if ordered:
        by_chance = max(by_chance, np.mean((outcomes == np.roll(outcomes, 1))[repeated]))
    return float(bdtrc(pure.sum() - 1, repeated.sum(), by_chance))


def copies(values: NDArray, codes: NDArray | None) -> NDArray:
    """Return a key that joins copied rows, but not patients who are merely alike.

    Among a few coded columns, different patients are often identical. So identical rows
    are copies if they agree in a measurement and chance would hardly have made them, or if
    there are far more than chance makes, and they nearly always share their outcome.
    """
    rows = np.arange(len(values))
    seen: dict[bytes, int] = {}
    first = np.array([seen.setdefault(row.tobytes(), i) for i, row in enumerate(values + 0.0)])
    if len(seen) == len(rows):
        return rows
    # How many twins each row would have if the columns were independent.
    expected, measured = np.full(len(rows), len(rows) - 1.0), False
    for column in values.T:
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected *= counts[inverse] / len(rows)
        measured |= len(counts) > FEW_VALUES
    twins = np.bincount(first)[first] - 1
    wholesale = twins.sum() > 3 * expected.sum() and len(seen) > FEW_VALUES
    if wholesale and codes is not None and chance_of_agreement(first, codes) < CHANCE:
        return first
    return np.where(measured & (expected < 0.05 * twins), first, rows)
