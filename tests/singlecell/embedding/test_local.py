import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.datasets import make_blobs, make_swiss_roll

from skcellmix import DiffusionMapEmbedding, NBResidualNormalizer, make_clustering_pipeline
from skcellmix.exceptions import DataLossWarning, InputError, RemarkWarning
from tests.data import labelled_cells, study_cells


def agreement(a, b):
    return spearmanr(a, b).statistic


def spiral(n, noise=0.05):
    rng = np.random.default_rng(0)
    t = rng.uniform(3, 14, n)
    return np.c_[t * np.cos(t), t * np.sin(t)] + rng.normal(0, noise, (n, 2)), t


def wide_roll():
    X, t = make_swiss_roll(1200, random_state=1)
    rng = np.random.default_rng(0)
    return X @ np.linalg.qr(rng.normal(size=(1000, 3)))[0].T + rng.normal(0, 0.3, (1200, 1000)), t


@pytest.mark.parametrize(
    ("shape", "n_landmarks"),
    [
        (make_swiss_roll(1000, random_state=0), "auto"),
        (make_swiss_roll(6000, noise=0.3, random_state=0), 1500),
        (spiral(1000), "auto"),
        (spiral(4000, noise=0), "auto"),
        (wide_roll(), "auto"),
    ],
    ids=["roll", "landmarks", "two columns", "thin curve", "a thousand columns"],
)
def test_the_default_unrolls_what_the_flat_limit_cannot(shape, n_landmarks):
    X, position = shape
    model = DiffusionMapEmbedding(n_landmarks=n_landmarks, random_state=0).fit(X[200:])
    first = model.transform(X)[:, 0]
    assert abs(agreement(first[:200], position[:200])) > 0.95
    assert len(np.unique(first.round(6))) > 0.9 * len(X)
    assert agreement(model.pseudotime(position[200:] < 5), position[200:]) > 0.95
    flat = DiffusionMapEmbedding(epsilon="wide").fit_transform(X)
    assert abs(agreement(flat[:, 0], position)) < 0.7


def test_the_eigenvalues_are_those_of_the_stated_walk():
    X = np.random.default_rng(0).uniform(size=(300, 3))
    distances = cdist(X, X)
    ranked = np.sort(distances, axis=1)
    own = ranked[:, [5]]
    kernel = np.exp(-(distances**2) / (own * np.maximum(own.T, own / 3)))
    kernel *= distances <= ranked[:, [15]]
    kernel = np.maximum(kernel, kernel.T)
    values = np.sort(np.linalg.eigvals(kernel / kernel.sum(axis=1)).real)[::-1]
    assert_allclose(DiffusionMapEmbedding().fit(X).eigenvalues_, values[1:31], atol=1e-6)


def test_more_islands_than_coordinates_are_all_told_apart():
    X, y = make_blobs(400, centers=np.outer(range(8), [100, 0]), random_state=0)
    places = pd.DataFrame(DiffusionMapEmbedding(2).fit_transform(X)).round(3).assign(y=y)
    assert len(places.drop_duplicates()) == len(places[[0, 1]].drop_duplicates()) == 8


@pytest.mark.parametrize("offset", [0, 1e8])
def test_an_outlier_or_an_offset_does_not_flatten_the_rest(offset):
    X, position = make_swiss_roll(1000, random_state=0)
    first = DiffusionMapEmbedding().fit_transform(np.r_[X, X[:1] + 1e4] + offset)[:, 0]
    assert abs(agreement(first[:-1], position)) > 0.95
    assert abs(first[-1]) <= np.abs(first[:-1]).max()


@pytest.mark.parametrize("metric", ["cosine", "correlation", "manhattan", "jensenshannon"])
def test_other_metrics_follow_a_curve(metric):
    position = np.linspace(0, 1, 120)
    X = np.exp(-((position[:, None] - np.linspace(0, 1, 20)) ** 2) / 0.02)
    first = DiffusionMapEmbedding(metric=metric).fit_transform(X)[:, 0]
    assert abs(agreement(first, position)) > 0.99


def test_undefined_distances_are_refused():
    X = np.r_[np.eye(4), np.zeros((1, 4))]
    with pytest.raises(InputError, match="metric"):
        DiffusionMapEmbedding(metric=lambda a, b: 1 if a.any() else np.nan).fit(X)


@pytest.fixture(scope="module")
def named():
    X, position = spiral(500)
    return DiffusionMapEmbedding().fit(pd.DataFrame(X).rename("c{}".format)), position


def test_the_root_is_a_mask_or_names(named):
    model, position = named
    mask = pd.Series(position < 3.5).rename("c{}".format)
    expected = model.pseudotime(mask.to_numpy())
    for root in (mask, mask[::-1], mask.tolist(), mask.index[mask], mask.index[mask].tolist()):
        assert_array_equal(model.pseudotime(root), expected)
    assert model.pseudotime("c7")[7] == 0


@pytest.mark.parametrize(
    ("root", "message"),
    [
        (["c1", "x"], "no cell 'x'"),
        (np.zeros(500, dtype=bool), "No cell is chosen"),
        ([], "No cell is chosen"),
        ([True, False], "one value for each of the 500"),
        (np.arange(500) % 2, "neither as True or False nor by name"),
    ],
)
def test_a_bad_root_is_named(named, root, message):
    with pytest.raises(InputError, match=message):
        named[0].pseudotime(root)


def test_a_stray_root_cell_does_not_matter(named):
    model, position = named
    assert (
        agreement(model.pseudotime((position < 3.5) | (position == position.max())), position)
        > 0.99
    )


@pytest.mark.parametrize("n_groups", [1, 40])
def test_cells_that_the_root_cannot_reach_are_said_to_be_so(n_groups):
    X, position = spiral(500)
    others = make_blobs(
        20 * n_groups, centers=np.outer(range(1, n_groups + 1), [99, 0]), random_state=0
    )[0]
    model = DiffusionMapEmbedding().fit(np.r_[X, others])
    with pytest.warns(DataLossWarning, match=f"cannot reach {len(others)} of"):
        times = model.pseudotime(position.argmin())
    assert np.isnan(times[500:]).all()
    assert_allclose(times[:500], DiffusionMapEmbedding().fit(X).pseudotime(position.argmin()), 1e-3)


def test_counts_are_ordered_even_where_depth_follows_age(cells):
    age, rng = np.linspace(0, 1, 400), np.random.default_rng(0)
    first, last = (cells.counts[cells.labels == f"type {i}"].mean(axis=0) for i in (1, 2))
    counts = rng.poisson(np.outer(1 - age, first) + np.outer(age, 2 * last))
    model = DiffusionMapEmbedding().fit(make_clustering_pipeline()[0].fit_transform(counts))
    assert agreement(model.pseudotime(age < 0.05), age) > 0.95


def test_the_flat_limit_gives_no_pseudotime():
    with pytest.raises(InputError, match="needs the local kernel"):
        DiffusionMapEmbedding(epsilon="wide").fit(make_blobs(n_features=5)[0]).pseudotime(0)


def test_the_stages_of_the_pancreas_come_in_order():
    cells, stages = labelled_cells("pancreas_e15")
    model = DiffusionMapEmbedding().fit(NBResidualNormalizer().fit_transform(cells))
    medians = pd.Series(model.pseudotime(stages == "0")).groupby(stages.to_numpy()).median()
    assert medians[:4].is_monotonic_increasing
    assert medians[4:].min() > medians["3"]


def test_time_points_that_form_islands_are_ordered_along_their_bend(cells):
    stages = [cells.counts[cells.labels == f"type {i}"].mean(axis=0) for i in range(3)]
    steps = np.array([[4, 0, 0], [2, 2, 0], [0, 4, 0], [0, 2, 2], [0, 0, 4]])
    day = np.arange(5).repeat(50)
    counts = np.random.default_rng(0).poisson((steps @ stages)[day])
    model = DiffusionMapEmbedding().fit(make_clustering_pipeline()[0].fit_transform(counts))
    with pytest.warns(RemarkWarning, match="A gap parts the root from 200 of the 250"):
        times = model.pseudotime(day == 0)
    assert (day[np.argsort(times)] == day).all()


@pytest.mark.filterwarnings("ignore:A gap parts the root")
@pytest.mark.parametrize("normalizer", [NBResidualNormalizer(), make_clustering_pipeline()[0]])
def test_the_days_of_a_real_course_come_in_order(normalizer):
    cells = study_cells("heart_cells")
    day = cells.obs["time"].to_numpy(float)
    times = DiffusionMapEmbedding().fit(normalizer.fit_transform(cells)).pseudotime(day == 0)
    assert np.isfinite(times).all()
    assert agreement(times, day) > 0.85


def test_the_names_of_cells_reach_the_root_through_the_normaliser(cells):
    counts = pd.DataFrame(cells.counts[cells.labels == "type 0"].toarray()).rename("c{}".format)
    normalizer = make_clustering_pipeline()[0]
    unnamed = DiffusionMapEmbedding().fit(normalizer.fit_transform(counts))
    with pytest.raises(InputError, match=r"set_output\(transform='pandas'\)"):
        unnamed.pseudotime(["c3", "c5"])
    residuals = normalizer.set_output(transform="pandas").fit_transform(counts)
    times = DiffusionMapEmbedding().fit(residuals).pseudotime(["c3", "c5"])
    assert_allclose(times, unnamed.pseudotime([3, 5]), 1e-4)
