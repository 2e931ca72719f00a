"""``skcellmix cluster``"""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from .._core._errors import InputError, RemarkWarning, listing, warn
from ..io import read_expression
from ..io._counts import open_counts
from ..io._h5ad import write_h5ad
from ..io._store import CellStore
from ..io._write import TABLES, check_outputs, write_outputs
from ..report._cells import make_cell_report
from ..singlecell import make_clustering_pipeline
from ..study import CellStudy, cluster_cells
from ._messages import say, show
from ._parser import reading_options
from .options import counts_options

SETTINGS = ("eigenvalue_cutoff", "n_neighbors", "resolution", "max_similarity")
OUTPUTS = ("output", "report", "marker_table", "subcluster_markers")
PASSED_ON = "sample batch covariates markers keep_all mitochondrial random_state n_jobs"


def run(options: Namespace) -> None:
    """Write a row for every barcode, and describe the samples and the clusters."""
    wanted = {name: getattr(options, name) for name in OUTPUTS}
    check_outputs([*options.counts, options.reference], (*TABLES, ".h5ad"), **wanted)
    pipeline, paths = _pipeline(options), options.counts
    reference = options.reference and read_expression(options.reference, encoding=options.encoding)
    files = paths if len(paths) > 1 else paths[0]
    store = open_counts(files, **counts_options(options), **reading_options(options))
    given = {name: getattr(options, name) for name in PASSED_ON.split()}
    # The published recipe has every cell in its kernel.
    if options.max_cells or options.recipe == "mayer":
        given["max_cells"] = options.max_cells
    study = cluster_cells(store, reference, pipeline=pipeline, **given)

    markers = {
        options.marker_table: study.markers,
        options.subcluster_markers: study.subcluster_markers,
    }
    outputs = {path: table.set_index(table.columns[0]) for path, table in markers.items() if path}
    if _is_h5ad(options.output):
        outputs[options.output] = _annotated(paths, store, study)
    else:
        coordinates = pd.DataFrame(
            _all_coordinates(study), study.cells.index, study.coordinates.columns, copy=False
        )
        outputs[options.output] = pd.concat([study.cells, coordinates], axis=1)
    if options.report:
        outputs[options.report] = make_cell_report(study)
    write_outputs(outputs)
    show(_describe(study))
    say(f"Wrote {len(study.cells):,} barcodes to {options.output}")


def _is_h5ad(path: Path) -> bool:
    return path.suffix.lower() == ".h5ad"


def _pipeline(options: Namespace) -> Pipeline:
    """Return the recipe, with each option that was given set on the steps that have it."""
    if options.max_similarity is not None and (options.resolution or options.recipe == "mayer"):
        raise InputError("At a fixed resolution no clusters are merged.", "max_similarity")
    pipeline = make_clustering_pipeline(options.recipe, options.random_state)
    given = {name: value for name in SETTINGS if (value := getattr(options, name)) is not None}
    for step in pipeline:
        step.set_params(**{name: given[name] for name in given.keys() & step.get_params()})
    return pipeline


def _describe(study: CellStudy) -> str:
    """Show the samples, the subclusters if they add anything, and the clusters."""
    tables = [study.samples.iloc[:, :4], study.subclusters, study.clusters]
    if len(study.subclusters) == len(study.clusters) and "cell_type" not in study.subclusters:
        del tables[1]
    return "\n\n".join(table.round(3).reset_index().to_string(index=False) for table in tables)


def _all_coordinates(study: CellStudy) -> NDArray:
    """Return a row for every barcode, with NaN for those that were left out."""
    placed = study.coordinates.to_numpy()
    coordinates = np.full((len(study.cells), placed.shape[1]), np.nan, placed.dtype)
    coordinates[study.cells["reason"].isna()] = placed
    return coordinates


def _annotated(paths: list[Path], store: CellStore, study: CellStudy) -> Callable[[Path], None]:
    """Add the results to all that a lone ``.h5ad`` input holds, or else to the counts."""
    results = study.cells.dropna(axis=1, how="all").assign(reason=study.cells["reason"])
    results = results.set_axis(store.obs.index).astype({"cluster": "category"})
    results["cluster"] = results["cluster"].cat.rename_categories(str)
    clashes = [
        name
        for name in store.obs.columns.intersection(results.columns)
        if not store.obs[name].astype(str).equals(results[name].astype(str))
    ]
    if clashes:
        text = f"The input's column {listing(clashes)} is kept, with '_in_file' after its name."
        warn(RemarkWarning(text))
    obs = store.obs.rename(columns={name: f"{name}_in_file" for name in clashes})
    parts = {"obs": obs.assign(**results), "obsm/X_skcellmix": _all_coordinates(study)}
    is_lone = len(paths) == 1 and _is_h5ad(paths[0])
    cells = paths[0] if is_lone else (block.read() for block in store.blocks())
    return partial(write_h5ad, cells=cells, genes=store.var_names, parts=parts)
