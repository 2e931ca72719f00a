"""Run long work in pieces, through joblib, with a progress bar."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

T = TypeVar("T")

QUIET_SECONDS = 3.0

_thread = threading.local()


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Show a bar on standard error once a loop has proved slow.

    Loops inside a task of `run_tasks` stay quiet: its own bar covers them.
    """
    if getattr(_thread, "in_task", False):
        return items
    return tqdm(items, label, total, leave=False, delay=QUIET_SECONDS, mininterval=0.5)


def run_tasks(
    function: Callable[..., T],
    tasks: Iterable[tuple[Any, ...]],
    total: int,
    *,
    label: str,
    n_jobs: int | None,
    prefer: str | None = None,
) -> Iterator[T]:
    """Yield ``function(*task)`` for each task, in order.

    Every task gets one BLAS thread, so its rounding does not depend on `n_jobs`.
    Give an array that tasks share as the same object, at the top level of each
    task: joblib then sends it to its workers, or to a Dask cluster, only once.
    """
    parallel = Parallel(n_jobs=n_jobs, prefer=prefer, return_as="generator")
    calls = (delayed(_run_task)(function, *task) for task in tasks)
    # The limit is process-wide. Holding it here as well stops tasks that run in
    # threads from restoring it under each other.
    with one_blas_thread():
        yield from progress(parallel(calls), label, total)


def one_blas_thread() -> Any:
    """Return a context in which matrix products use a single thread."""
    return _thread_pools().limit(limits=1, user_api="blas")


def _run_task(function: Callable[..., T], *arguments: Any) -> T:
    # Once it has freed a block this large, glibc keeps smaller ones for reuse. Until then,
    # as in a new worker, it maps every temporary afresh, and a task takes up to half longer.
    np.empty(2**24, dtype=np.uint8)
    outer = getattr(_thread, "in_task", False)
    _thread.in_task = True
    try:
        with one_blas_thread():
            return function(*arguments)
    finally:
        _thread.in_task = outer


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
