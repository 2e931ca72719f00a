import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skcellmix._core import _blocks


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_sums_match_pandas_across_blocks(form, monkeypatch):
    monkeypatch.setattr(_blocks, "CACHE_VALUES", 16)
    rng = np.random.default_rng(0)
    counts, codes, scale = rng.poisson(0.7, (50, 6)), rng.integers(-1, 3, 50), rng.random(50)
    sums = _blocks.sum_by_group(form(counts), codes, scale)
    groups = pd.DataFrame(counts * scale[:, None])[codes >= 0].groupby(codes[codes >= 0])
    assert_allclose(sums.mean, groups.mean())
    assert_allclose(sums.variance, groups.var())
    assert_allclose(sums.detected, groups.agg(np.count_nonzero))
    assert_allclose(_blocks.add_precisely(form(counts), codes), _blocks.add_by_group(counts, codes))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_totals_neither_overflow_nor_borrow_from_the_next_row(form):
    counts = np.array([[0, 0], [200, 100], [0, 0], [0, 7], [0, 0]], dtype=np.uint8)
    assert _blocks.row_totals(form(counts)).tolist() == [0, 300, 0, 7, 0]


def test_sums_of_blocks_and_of_subgroups_add_up():
    counts, codes = np.arange(24).reshape(8, 3), np.array([0, 1, 1, 0, 2, 3, 3, -1])
    first, second = (_blocks.sum_by_group(counts[b], codes[b], n_groups=4) for b in np.s_[:4, 4:])
    merged, expected = (
        (first + second).merge(np.array([0, 0, 1, 1])),
        _blocks.sum_by_group(counts, codes // 2),
    )
    for name, values in vars(expected).items():
        assert_allclose(getattr(merged, name), values)
