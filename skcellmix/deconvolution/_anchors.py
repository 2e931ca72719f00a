"""Anchor genes, and the share of RNA that a signature does not explain, on arrays.

An anchor is a gene that every kind of cell expresses alike. Its row in a signature is one
level times each type's RNA content, so all anchors' rows are proportional. That is how
they are recognised, in whatever order a file has them.
"""

import numpy as np
from numpy.typing import NDArray

FEWEST_ANCHORS = 20
# Rows count as proportional within the rounding of a file with seven digits.
ROUNDING = 1e-6


def find_anchors(signature: NDArray) -> NDArray:
    """Flag the anchors: the one large set of positive rows that are proportional."""
    anchors = np.zeros(len(signature), dtype=bool)
    rows = np.flatnonzero(signature.min(axis=1) > 0)
    shares = signature[rows] / signature[rows].sum(axis=1, keepdims=True)
    keys = shares @ np.sqrt(np.linspace(0, 1, signature.shape[1]))
    ranked = np.sort(keys)
    last = ranked[FEWEST_ANCHORS - 1 :]
    crowded = last[last - ranked[: len(last)] < ROUNDING]
    # Several such sets are the markers of an idealised signature.
    if crowded.size and np.ptp(crowded) < ROUNDING:
        anchors[rows[np.abs(keys - crowded[0]) < ROUNDING]] = True
    return anchors & (np.sum(~anchors) > signature.shape[1])
