"""Run the command line as ``python -m skcellmix``."""

from .cli import main

raise SystemExit(main())
