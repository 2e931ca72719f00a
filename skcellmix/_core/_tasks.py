"""Run long work in pieces, through joblib, with a progress bar."""

import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from operator import length_hint
from typing import Any, TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from ._errors import holding_warnings, issue

T = TypeVar("T")

QUIET_SECONDS = 3.0

_in_task = ContextVar("in_task", default=False)
_thread_pools = cache(ThreadpoolController)


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Show a bar on standard error once a loop has proved slow.

    Loops inside a task of `run_tasks` stay quiet: its own bar covers them.
    """
    if _in_task.get():
        return items
    return tqdm(items, label, total, leave=False, delay=QUIET_SECONDS, mininterval=0.5)


def run_tasks(
    function: Callable[..., T],
    tasks: Iterable[tuple[Any, ...]],
    label: str,
    n_jobs: int | None,
    total: int | None = None,
    prefer: str | None = None,
) -> Iterator[T]:
    """Yield ``function(*task)`` for each task, in order. A generator needs its `total`.

    Every task gets one BLAS thread, so its rounding does not depend on `n_jobs`.
    What tasks warn of is issued here, once, with the number of tasks that gave it.
    Give an array that tasks share as the same object, at the top level of each
    task: joblib then sends it to its workers, or to a Dask cluster, only once.
    """
    total = length_hint(tasks) if total is None else total
    backend = get_active_backend(prefer=prefer)[0]
    streams = backend.supports_return_generator
    # Handing over a lone task only costs time.
    n_jobs = n_jobs if total > 1 else 1
    parallel = Parallel(n_jobs, prefer=prefer, return_as="generator" if streams else "list")
    outputs = parallel(delayed(_run_task)(function, *task) for task in tasks)
    warned: Counter[tuple[type[Warning], tuple[Any, ...]]] = Counter()
    for done, (result, held) in enumerate(progress(outputs, label, total), 1):
        warned.update(list(dict.fromkeys((type(warning), warning.args) for warning in held)))
        # Before the last result, since a caller need not ask for more.
        for (category, (text, *rest)), times in warned.items() if done == total else ():
            issue(category(f"In {times} of {total} {label.lower()}: {text}", *rest))
        yield result


class _SharedLimit:
    """The limit on BLAS threads belongs to the process, so threads take it together.

    The first in sets it and the last out restores it. Python's warning filters are
    restored too, since scikit-learn's own ``catch_warnings`` garble them in threads.
    """

    def __init__(self) -> None:
        self.lock, self.holders, self.restore = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.restore.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
                self.restore.enter_context(warnings.catch_warnings())
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.restore.close()


one_blas_thread = _SharedLimit()


def _run_task(function: Callable[..., T], *arguments: Any) -> tuple[T, list[Warning]]:
    token = _in_task.set(True)
    try:
        with one_blas_thread(), holding_warnings() as held:
            return function(*arguments), held
    finally:
        _in_task.reset(token)
