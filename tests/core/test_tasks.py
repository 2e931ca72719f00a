import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sklearn.utils import check_array
from threadpoolctl import threadpool_info, threadpool_limits

from skcellmix._core import _tasks
from skcellmix._core._errors import DataLossWarning, warn_of_loss


def inner_loop(n):
    return sum(_tasks.progress(range(n), "Inner"))


def test_only_slow_outer_work_shows_a_bar(capsys, monkeypatch):
    def run():
        return list(_tasks.run_tasks(inner_loop, [(3,), (4,)], "Outer", 1, 2))

    assert run() == [3, 6]
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(_tasks, "QUIET_SECONDS", 0)
    run()
    shown = capsys.readouterr().err
    assert "Outer" in shown
    assert "Inner" not in shown


def complain(n):
    if n % 2:
        warn_of_loss("Odd.", "n")
    return check_array(np.ones((200, 200))).sum() + n


def process_state():
    return list(warnings.filters), warnings.showwarning, threadpool_info(), sys.stdout.errors


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_every_backend_gives_the_results_and_each_warning_once(backend):
    with joblib.parallel_config(backend), pytest.warns(DataLossWarning) as caught:
        results = list(_tasks.run_tasks(complain, zip(range(40)), "Folds", 2, 40))
    assert results == list(range(40_000, 40_040))
    lost = [warning.message for warning in caught if warning.category is DataLossWarning]
    assert [(w.text, w.parameter) for w in lost] == [("In 20 of 40 folds: Odd.", "n")]


def in_the_threading_backend(work):
    with joblib.parallel_config("threading"):
        work(4)


def in_the_users_threads(work):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [1] * 8))


@pytest.mark.parametrize("run", [in_the_threading_backend, in_the_users_threads])
def test_no_state_outlives_work_in_threads(run):
    def work(n_jobs):
        return list(_tasks.run_tasks(complain, [(0,)] * 300, "Folds", n_jobs, 300))

    with threadpool_limits(2, "blas"):
        before = process_state()
        run(work)
        assert process_state() == before


def test_no_state_outlives_work_that_is_abandoned():
    with threadpool_limits(2, "blas"):
        before = process_state()
        results = _tasks.run_tasks(complain, [(0,)] * 3, "Folds", 1, 3)
        next(results)
        assert process_state() == before
