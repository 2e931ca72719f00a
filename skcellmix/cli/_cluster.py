"""``skcellmix cluster``"""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from .._core._columns import is_asked
from .._core._design import make_design
from .._core._errors import InputError, holding_warnings, recording_warnings, remarks_of, warn
from .._core._linear import FOUND
from ..io._counts import open_counts
from ..io._store import CellStore
from ..io._table import TableFile
from ..io._write import beside, check_outputs, write_outputs
from ..report._cells import make_cell_report
from ..singlecell import make_clustering_pipeline
from ..study import CellStudy, cluster_cells
from ..study._result import FORMATS, facts_of_samples
from ..study._run import find_samples
from ._parser import COUNTS, READING, pick, say, show
from ._sheet import read_samples, take_samples

PASSED_ON = "gene_map lineages sample covariates markers joined random_state n_jobs"
CHECKS = "keep_all min_total max_mitochondrial mitochondrial"
DESIGN = "baseline adjust pairs interaction categorical numeric differences genes"


def run(options: Namespace) -> None:
    """Write a row for every barcode, describe the clusters, and perhaps compare groups."""
    paths, sheet = _check_paths(options)
    given = pick(options, PASSED_ON, CHECKS, COUNTS, READING)
    given["sheet"] = None if sheet else options.sheet
    # The published recipe has every cell in its kernel.
    if options.max_cells or options.recipe == "mayer":
        given["max_cells"] = options.max_cells
    batch, comparison = None if is_asked(options.batch) else options.batch, None
    with recording_warnings() as warnings:
        files = options.counts if len(options.counts) > 1 else options.counts[0]
        store = open_counts(files, **{name: given[name] for name in pick(options, COUNTS, READING)})
        if options.groups:
            store, design = _with_groups(store, sheet, batch, options)
            # A type can be compared only if it has one label in all samples.
            batch = options.sample or "sample" if is_asked(options.batch) else batch
        study = cluster_cells(
            store, options.reference, batch=batch, pipeline=_pipeline(options), **given
        )
        if study.cells["mitochondrial"].isna().all() and study.max_mitochondrial != 1:
            text = "No gene is named like MT-CO1, so dying cells were not looked for."
            warn(f"{text} If there are such genes, name them with `mitochondrial=GENES`.")
        if options.groups:
            comparison = study.compare(**design, n_jobs=options.n_jobs)
    study = replace(study, remarks=remarks_of(warnings))

    lists = {"marker_table": study.markers, "subcluster_markers": study.subcluster_markers}
    outputs = {name: table.set_index(table.columns[0]) for name, table in lists.items()}
    outputs |= {"output": study.write} | (comparison._asdict() if comparison else {})
    outputs["report"] = options.report and make_cell_report(study, comparison)
    write_outputs({path: outputs[name] for name, path in paths.items() if path})
    show(_describe(study))
    if comparison:
        show(f"\n{comparison.differences.to_string(float_format='{:.3g}'.format)}")
        found = comparison.genes.loc[comparison.genes["q_value"] < FOUND, "cell_type"]
        show(f"Genes that differ within a type, at q < {FOUND}: {found.index.nunique():,}")
        for name, n in found.value_counts().items():
            show(f"  {n:6,}  {name}")
    say(f"Wrote {len(study.cells):,} barcodes to {options.output}")
    if comparison:
        say(f"Wrote {paths['differences']}, {paths['genes']}")


def _check_paths(options: Namespace) -> tuple[dict[str, Any], Path | None]:
    """Return the outputs, and the sheet of samples if there is one."""
    paths = pick(options, "output report marker_table subcluster_markers")
    sheet = Path(options.sheet) if options.sheet and options.groups else None
    if options.groups:
        output = options.output
        table = output.with_suffix(".tsv") if output.suffix.lower() == ".h5ad" else output
        paths |= {n: getattr(options, n) or beside(table, n) for n in ("differences", "genes")}
    elif any(pick(options, DESIGN).values()) or Path(options.sheet or "").is_file():
        raise InputError("To compare samples, name the column of their groups: `groups=COLUMN`.")
    sides = options.reference, options.gene_map, options.lineages, sheet
    check_outputs([*options.counts, *sides], FORMATS, **paths)
    return paths, sheet


def _with_groups(
    store: CellStore, sheet: Path | None, batch: str | None, options: Namespace
) -> tuple[CellStore, dict[str, Any]]:
    """Read and check the design before the long work, and tell each cell its group."""
    samples = find_samples(store, options.sample, batch)
    if len(samples.categories) < 2:
        raise InputError(
            "Groups are compared by their samples, and there is one. Give a file for each, or "
            "name the column that says whose each cell is: `sample=COLUMN`."
        )
    if sheet:
        try:
            file = TableFile(sheet, is_side=True, **pick(options, "encoding decimal"))
        except InputError as error:
            if error.parameter != "sheet":
                raise
            text = f"{sheet} holds several tables. Save that of the samples in a file of its own."
            raise InputError(text) from error
        design = read_samples(file, samples.categories.astype(str), options, None)
    else:
        design = take_samples(facts_of_samples(store.obs, samples), options)
    # Its warnings come with the comparison.
    with holding_warnings():
        groups = make_design(samples.categories, **design).groups
    by_cell = groups.reindex(samples).array
    if groups.name not in store.obs:
        return replace(store, obs=store.obs.assign(**{groups.name: by_cell})), design
    if pd.Series(by_cell).groupby(store.obs[groups.name].array, observed=True).nunique().max() > 1:
        warn(f"{sheet} and the cells' own column {groups.name!r} disagree. The sheet is compared.")
    return store, design


def _pipeline(options: Namespace) -> Pipeline:
    """Return the recipe, with each option that was given set on the steps that have it."""
    if options.max_similarity is not None and (options.resolution or options.recipe == "mayer"):
        text = "At a fixed resolution no clusters are merged, so leave this option out."
        raise InputError(text, "max_similarity")
    pipeline = make_clustering_pipeline(options.recipe, options.random_state, n_jobs=options.n_jobs)
    settings = pick(options, "eigenvalue_cutoff n_neighbors resolution max_similarity")
    given = {name: value for name, value in settings.items() if value is not None}
    for step in pipeline:
        step.set_params(**{name: given[name] for name in given.keys() & step.get_params()})
    return pipeline


def _describe(study: CellStudy) -> str:
    """Show the samples, the subclusters if they add anything, and the clusters."""
    tables = [study.samples.iloc[:, :4], study.subclusters, study.clusters]
    if len(study.subclusters) == len(study.clusters) and "cell_type" not in study.subclusters:
        del tables[1]
    return "\n\n".join(table.round(3).reset_index().to_string(index=False) for table in tables)
