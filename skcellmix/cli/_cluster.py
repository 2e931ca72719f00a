"""``skcellmix cluster``"""

from argparse import Namespace

import pandas as pd

from .._core._parameters import find_name
from ..io import read_counts
from ..io._write import check_output, write_outputs
from ..singlecell._clusterer import JaccardLouvainClusterer
from ..singlecell._contaminants import find_contaminants, find_markers
from ..singlecell._embedding import DiffusionMapEmbedding
from ..singlecell._normalizer import NBResidualNormalizer
from ._messages import say, show
from ._parser import reading_options


def run(options: Namespace) -> None:
    """Write each cell's cluster, contaminant flag and coordinates."""
    check_output(options.output, [options.counts])
    counts = read_counts(options.counts, layer=options.layer, **reading_options(options))
    markers = options.markers and find_markers(options.markers, counts.var_names)
    columns = [find_name(name, counts.obs.columns, "column") for name in options.covariates]

    say("Normalising {:,} cells x {:,} genes".format(*counts.X.shape))
    normalizer = NBResidualNormalizer(n_jobs=options.n_jobs)
    residuals = normalizer.fit_transform(
        counts, covariates=counts.obs[columns] if columns else None
    )
    say(f"Mapping {residuals.shape[1]:,} variable genes")
    coordinates = DiffusionMapEmbedding(
        eigenvalue_cutoff=options.eigenvalue_cutoff, random_state=options.random_state
    ).fit_transform(residuals)
    say(f"Clustering in {coordinates.shape[1]} coordinates")
    labels = JaccardLouvainClusterer(
        options.neighbors or "auto",
        options.resolution,
        random_state=options.random_state,
        n_jobs=options.n_jobs,
    ).fit_predict(coordinates)

    if markers:
        clusters = find_contaminants(counts, labels, markers)
    else:
        say("No --markers were given, so no cluster is flagged as a contaminant")
        sizes = pd.Series(labels, name="cluster").value_counts().sort_index()
        clusters = sizes.to_frame("size").assign(contaminant=False)
    cells = pd.DataFrame(
        {"cluster": labels, "contaminant": clusters["contaminant"].to_numpy()[labels]}
        | {f"DMC{i}": values for i, values in enumerate(coordinates.T, 1)},
        counts.obs_names.rename("cell"),
    )
    write_outputs({options.output: cells})
    show(clusters.round(3).to_string())
    say(f"Wrote {len(cells):,} cells to {options.output}")
