"""``skcellmix cluster``"""

from argparse import Namespace

from sklearn.pipeline import Pipeline

from .._core._errors import InputError
from ..io._write import check_outputs, write_outputs
from ..report._cells import make_cell_report
from ..singlecell import make_clustering_pipeline
from ..study import CellStudy, cluster_cells
from ..study._result import FORMATS
from ._parser import COUNTS, READING, pick, say, show

PASSED_ON = "gene_map lineages sample batch covariates markers joined random_state n_jobs"
CHECKS = "keep_all min_total max_mitochondrial mitochondrial"


def run(options: Namespace) -> None:
    """Write a row for every barcode, and describe the samples and the clusters."""
    paths, wanted = options.counts, pick(options, "output report marker_table subcluster_markers")
    check_outputs(
        [*paths, options.reference, options.gene_map, options.lineages], FORMATS, **wanted
    )
    given = pick(options, PASSED_ON, CHECKS, COUNTS, READING)
    # The published recipe has every cell in its kernel.
    if options.max_cells or options.recipe == "mayer":
        given["max_cells"] = options.max_cells
    files = paths if len(paths) > 1 else paths[0]
    study = cluster_cells(files, options.reference, pipeline=_pipeline(options), **given)

    lists = {"marker_table": study.markers, "subcluster_markers": study.subcluster_markers}
    outputs = {wanted[n]: t.set_index(t.columns[0]) for n, t in lists.items() if wanted[n]}
    outputs[options.output] = study.write
    if options.report:
        outputs[options.report] = make_cell_report(study)
    write_outputs(outputs)
    show(_describe(study))
    say(f"Wrote {len(study.cells):,} barcodes to {options.output}")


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
