"""Time a function in a fresh process, and print comparisons. Linux only."""

import os
import re
import subprocess
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

THREAD_VARIABLES = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"]


class Run(NamedTuple):
    answer: Any
    times: list[float]
    peak: float

    @property
    def seconds(self):
        return min(self.times)

    def times_by(self, factor):
        """Extend a timed sample to the whole job."""
        return self._replace(times=[factor * seconds for seconds in self.times])

    def __str__(self):
        return f"{self.seconds:9.2f} s {self.peak:6.2f} GB"


def measure(function, *arguments, threads=1, repeats=2):
    """Call `function` `repeats` times. The first call pays for imports and compiling."""
    with _threads(threads), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_timed, function, arguments, repeats).result()


def measure_r(job, **tables):
    """Run a job of peers.R on one thread. It reads the tables before its clock starts."""
    rscript = os.environ.get(f"RSCRIPT_{job.upper()}", "Rscript")
    with TemporaryDirectory() as folder, _threads(1):
        for name, table in tables.items():
            np.savetxt(Path(folder, name), table)
        command = [rscript, "peers.R", job, folder]
        output = subprocess.check_output(command, cwd=Path(__file__).parent, text=True)
        return Run(
            np.loadtxt(Path(folder, "answer")), [float(output.split()[0])], memory("VmHWM", output)
        )


def compare(label, ours, peer, theirs, agreement, agrees):
    print(f"{label}\n  {'skcellmix':14}{ours}\n  {peer:14}{theirs}")
    print(f"  {theirs.seconds / ours.seconds:.1f} times as fast; {agreement}")
    assert agrees, "the answers disagree"


def growth(label, runs):
    """Print runs of one job at several sizes."""
    print(label)
    for size, run in runs.items():
        print(f"  {size:>14,}{run}")


def _threads(n):
    variables = dict.fromkeys(THREAD_VARIABLES, str(n)) | {"TQDM_DISABLE": "1"}
    return mock.patch.dict(os.environ, variables)


def _timed(function, arguments, repeats):
    warnings.simplefilter("ignore")
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = function(*arguments)
        times.append(time.perf_counter() - start)
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor(reuse=True).shutdown()
    return Run(answer, times, memory("VmHWM"))


def memory(field, status=None):
    """Return a figure of this process's status, or of another's, in GB."""
    status = status or Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e9
