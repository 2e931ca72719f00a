"""Run benchmarks by name or by module, or all: ``python -m tests.benchmarks [NAME ...]``."""

import os
import sys
import warnings
from unittest import SkipTest

from . import (
    atlas,
    clinical,
    comparison,
    deconvolution,
    everything,
    naming,
    reading,
    references,
    singlecell,
)

MODULES = [deconvolution, comparison, references, singlecell, naming, atlas, clinical]
MODULES += [reading, everything]
BENCHMARKS = {
    f"{module.__name__.rpartition('.')[2]}.{benchmark.__name__}": benchmark
    for module in MODULES
    for benchmark in module.BENCHMARKS
}

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    warnings.simplefilter("ignore", UserWarning)
    os.environ["PYTHONWARNINGS"] = "ignore::UserWarning"  # for the workers
    chosen = [name for name in BENCHMARKS if name.startswith(tuple(sys.argv[1:]) or "")]
    if not chosen:
        sys.exit("Choose from:\n  " + "\n  ".join(BENCHMARKS))
    for name in chosen:
        print(f"\n== {name}")
        try:
            BENCHMARKS[name]()
        except (SkipTest, FileNotFoundError, ModuleNotFoundError) as missing:
            print(f"Not finished: {missing}")
