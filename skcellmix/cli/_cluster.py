"""``skcellmix cluster``"""

from argparse import Namespace
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.pipeline import Pipeline

from .._core._blocks import row_totals
from .._core._errors import InputError, RemarkWarning, warn
from .._core._estimators import made_unique
from .._core._parameters import find_name, import_extra
from ..io import Counts, read_counts
from ..io._write import TABLES, check_output, write_outputs
from ..singlecell._recipes import make_clustering_pipeline
from ..singlecell.annotation._markers import find_contaminants, find_markers
from ._messages import say, show
from ._parser import reading_options
from .options import counts_options

if TYPE_CHECKING:
    from anndata import AnnData

SETTINGS = ("n_jobs", "eigenvalue_cutoff", "n_neighbors", "resolution", "max_similarity")


def run(options: Namespace) -> None:
    """Write each cell's cluster, contaminant flag and coordinates, and describe the clusters."""
    _check_outputs(options)
    normalizer, embedding, clusterer = _pipeline(options)
    counts = read_counts(options.counts, **counts_options(options), **reading_options(options))
    contaminant_genes = _present(options.markers, counts.var_names)
    covariates = _covariates(counts.obs, options)

    say("Normalising {:,} cells x {:,} genes".format(*counts.X.shape))
    coordinates = embedding.fit_transform(normalizer.fit_transform(counts, covariates=covariates))
    say(f"Clustering in {coordinates.shape[1]} coordinates of {embedding.n_features_in_:,} genes")
    labels = clusterer.fit_predict(coordinates)

    markers = find_markers(counts, labels)
    clusters = _describe(counts, labels, markers, contaminant_genes)
    flags = clusters["contaminant"].to_numpy()[labels] if contaminant_genes else False
    cells = pd.DataFrame({"cluster": labels, "contaminant": flags}, counts.obs_names.rename("cell"))
    if _is_h5ad(options.output):
        outputs = {options.output: _annotated(options.counts, counts, cells, coordinates)}
    else:
        columns = {f"DMC{i}": values for i, values in enumerate(coordinates.T, 1)}
        outputs = {options.output: cells.assign(**columns)}
    if options.marker_table:
        outputs[options.marker_table] = markers.set_index("cluster")
    write_outputs(outputs)
    show(clusters.round(3).reset_index().to_string(index=False))
    say(f"Wrote {len(cells):,} cells to {options.output}")


def _is_h5ad(path: Path) -> bool:
    return path.suffix.lower() == ".h5ad"


def _check_outputs(options: Namespace) -> None:
    check_output(options.output, [options.counts], (*TABLES, ".h5ad"))
    if _is_h5ad(options.output):
        import_extra("anndata")
    if options.marker_table:
        check_output(options.marker_table, [options.counts])
        if options.marker_table.resolve() == options.output.resolve():
            raise InputError("The cells and the markers need a file each.", "marker_table")


def _pipeline(options: Namespace) -> Pipeline:
    """Return the recipe, with each option that was given set on the steps that have it."""
    if options.max_similarity is not None and (options.resolution or options.recipe == "mayer"):
        raise InputError("At a fixed resolution no clusters are merged.", "max_similarity")
    pipeline = make_clustering_pipeline(options.recipe, options.random_state)
    given = {name: value for name in SETTINGS if (value := getattr(options, name)) is not None}
    for step in pipeline:
        step.set_params(**{name: given[name] for name in given.keys() & step.get_params()})
    return pipeline


def _present(markers: list[str], genes: pd.Index) -> list[str]:
    """Skip absent markers, since files often drop unexpressed genes. A misspelling is an error."""
    found = []
    for marker in markers:
        try:
            found.append(find_name(marker, genes, "marker gene", "markers"))
        except InputError as error:
            if get_close_matches(marker.upper(), genes.astype(str).str.upper(), 1, 0.85):
                raise
            warn(RemarkWarning(f"{error.text} It is skipped, and flags no cluster.", "markers"))
    return found


def _covariates(obs: pd.DataFrame, options: Namespace) -> pd.DataFrame | None:
    names = [find_name(name, obs.columns, "column", "covariates") for name in options.covariates]
    columns = {name: obs[name] for name in names}
    if options.batch:
        batch = find_name(options.batch, obs.columns, "column", "batch")
        columns[batch] = obs[batch].astype("category")
    return pd.DataFrame(columns) if columns else None


def _describe(
    counts: Counts, labels: NDArray, markers: pd.DataFrame, contaminant_genes: list[str]
) -> pd.DataFrame:
    """Give each cluster's size, median depth, contaminant evidence and top markers."""
    depths = pd.Series(row_totals(counts.X)).groupby(pd.Index(labels, name="cluster"))
    clusters = pd.DataFrame({"size": depths.size(), "median depth": depths.median().astype(int)})
    if contaminant_genes:
        evidence = find_contaminants(counts, labels, contaminant_genes)
        clusters = clusters.join(evidence.drop(columns="size"))
    top = markers.groupby("cluster")["gene"].agg(lambda genes: " ".join(map(str, genes[:5])))
    return clusters.assign(**{"top markers": top.reindex(clusters.index, fill_value="")})


def _annotated(
    source: Path, counts: Counts, cells: pd.DataFrame, coordinates: NDArray
) -> "AnnData":
    """Add the results to all that an ``.h5ad`` input holds, or else to the counts."""
    anndata = import_extra("anndata")
    if _is_h5ad(source):
        data = anndata.read_h5ad(source)
    else:
        genes = pd.DataFrame(index=made_unique(counts.var_names))
        data = anndata.AnnData(sparse.csr_matrix(counts.X), counts.obs, genes)
    for name in cells.columns.intersection(data.obs.columns):
        warn(RemarkWarning(f"The output has a new column {name!r}, in place of the input's."))
    data.obs["cluster"] = pd.Categorical(cells["cluster"]).rename_categories(str)
    data.obs["contaminant"] = cells["contaminant"].to_numpy()
    data.obsm["X_skcellmix"] = coordinates
    # Where scanpy looks by default. Without it, it would take principal components of counts.
    data.obsm.setdefault("X_pca", coordinates)
    return data
