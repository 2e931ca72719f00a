"""Run one example of each of the three jobs. Nothing is downloaded."""

import runpy
from pathlib import Path

for name in ("deconvolution", "single_cells", "clinical"):
    print(f"\n=== examples/{name}.py", flush=True)
    runpy.run_path(str(Path(__file__).with_name(f"{name}.py")))
