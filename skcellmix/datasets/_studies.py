"""The simulated studies on which the guides run, as the files that a user would have."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Bunch

from .._core._errors import InputError
from .._core._parameters import check_choice
from ..io._h5ad import write_h5ad
from ..io._write import write_outputs
from ._simulators import make_cohort, make_counts, make_pseudobulk

# What is known of a study, and its files by their names.
Study = tuple[Bunch, dict[str, Any]]


def write_study(guide: str, folder: str | PathLike[str] = ".") -> Bunch:
    """Write the files of the simulated study that a guide follows. No file is replaced.

    Parameters
    ----------
    guide : {"deconvolution", "comparing", "single-cells", "clinical"}
        Each guide's page describes its study. ``"single-cells"`` needs anndata.
    folder : str or path, default="."
        Where the files go. It is made if need be.

    Returns
    -------
    Bunch
        The paths in ``files``, and what the guide's code goes on with:

        - ``"deconvolution"``: the reference's ``counts``, ``labels`` and ``genes``, and
          the bulk ``mixtures`` with their true ``fractions``.
        - ``"comparing"``: the ``sheet`` of samples, and the ``changed`` genes.
        - ``"single-cells"``: all that :func:`make_counts` gives, and the counts of
          ``developing`` cells with their true ``age``.
        - ``"clinical"``: all that :func:`make_cohort` gives.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     [path.name for path in write_study("clinical", folder).files]
    ['cohort.csv', 'other.csv']
    """
    check_choice("guide", guide, _STUDIES)
    study, files = _STUDIES[guide]()
    outputs = {Path(folder, name): content for name, content in files.items()}
    for path in filter(Path.exists, outputs):
        raise InputError(f"{path} is there already. Delete it, or choose another folder.", "folder")
    Path(folder).mkdir(parents=True, exist_ok=True)
    write_outputs(outputs)
    return Bunch(files=list(outputs), **study)


def _deconvolution() -> Study:
    """Simulate labelled cells, and bulk samples of other cells on another platform."""
    cells = make_counts(3000, proportions=[3, 3, 2, 2, 1, 1], random_state=0)
    counts, labels, genes = cells.counts[:2000], cells.labels[:2000], cells.genes
    bulk = make_pseudobulk(
        cells.counts[2000:], cells.labels[2000:], 40, genes=genes, random_state=0
    )
    platform = np.random.default_rng(0).lognormal(0, 0.6, len(genes))
    bulk.mixtures = bulk.mixtures.mul(platform, axis=0)
    return Bunch(counts=counts, labels=labels, genes=genes, **bulk), {
        "cells.tsv": pd.DataFrame(counts.T.toarray(), genes, labels),
        "bulk.tsv": bulk.mixtures,
        "measured.tsv": bulk.fractions.head(3),
    }


def _comparing() -> Study:
    """Simulate patients with twice the B cells, and 20 genes raised fourfold in monocytes."""
    cells = make_counts(1200, 1500, proportions=[1, 1, 1, 1], random_state=0)
    types = {"type 0": "T", "type 1": "Monocyte", "type 2": "B", "type 3": "NK"}
    counts = pd.DataFrame(cells.counts.toarray(), [types[t] for t in cells.labels], cells.genes)
    healthy = counts.groupby(level=0).mean().T[list(types.values())]
    ill, changed = healthy.copy(), healthy["Monocyte"].nlargest(200).index[::10]
    ill.loc[changed, "Monocyte"] *= 4

    rng = np.random.default_rng(0)
    sheet = pd.DataFrame(index=pd.Index([f"S{i}" for i in range(60)], name="sample")).assign(
        diagnosis=["healthy", "ill"] * 30, age=rng.integers(30, 80, 60), sex=[*"FMM"] * 20
    )
    bulk = {}
    for sample, diagnosis in sheet["diagnosis"].items():
        means, b_cells = (ill, 12) if diagnosis == "ill" else (healthy, 6)
        own = means * rng.lognormal(0, 0.25, means.shape)
        bulk[sample] = rng.poisson(500 * own @ rng.dirichlet([30, 15, b_cells, 9]))
    return Bunch(sheet=sheet, changed=changed.tolist()), {
        "cells.tsv": counts.T,
        "bulk.tsv": pd.DataFrame(bulk, healthy.index),
        "samples.tsv": sheet,
    }


def _single_cells() -> Study:
    """Simulate two samples with empty droplets, a subtype, and red blood cells."""
    cells = make_counts(3000, 3000, [25, 20, 16, 14, 12, 9.4, 2.6, 1], random_state=0)
    counts = cells.counts.toarray()
    subtype = np.flatnonzero(cells.labels == "type 0")[::2]
    counts[np.ix_(subtype, counts.sum(axis=0).argsort()[-600::20])] *= 3
    cells.counts = sparse.csr_array(counts)
    cells.genes[cells.genes == cells.markers["type 7"][0]] = "HBB"
    cells.markers["type 7"][0] = "HBB"

    cells.age = np.linspace(0, 1, 600)
    first, last = (counts[cells.labels == name].mean(axis=0) for name in ("type 1", "type 2"))
    means = np.outer(1 - cells.age, first) + np.outer(cells.age, last)
    cells.developing = pd.DataFrame(np.random.default_rng(0).poisson(means), columns=cells.genes)
    cells.developing.index = cells.developing.index.map("cell {}".format)

    def h5ad(values: np.ndarray, **columns: Any) -> partial[None]:
        obs = pd.DataFrame(columns, [f"cell {i}" for i in range(len(values))])
        blocks = iter([sparse.csr_array(values)])
        return partial(write_h5ad, cells=blocks, genes=pd.Index(cells.genes), obs=obs, obsm={})

    droplets = np.random.default_rng(0).poisson(counts.mean(axis=0) / 30, (500, 3000))
    return cells, {
        "cells.h5ad": h5ad(counts, type=cells.labels, batch=[0, 1, 2] * 1000),
        "left.h5ad": h5ad(np.r_[counts[:1500], droplets]),
        "right.h5ad": h5ad(np.r_[counts[1500:], droplets]),
    }


def _clinical() -> Study:
    """Simulate a cohort with follow-up, and a second hospital's patients."""
    cohort = make_cohort(300, 8, 130, effect=1.0, follow_up=1200, random_state=1)
    table = cohort.data.assign(outcome=cohort.target.map({1: "died", 0: "lived"}), days=cohort.time)
    return cohort, {
        "cohort.csv": table[:180].to_csv(index=False, lineterminator="\n"),
        "other.csv": table[180:].to_csv(index=False, lineterminator="\n"),
    }


_STUDIES = {
    "deconvolution": _deconvolution,
    "comparing": _comparing,
    "single-cells": _single_cells,
    "clinical": _clinical,
}
