"""Naming clusters from another study's signature."""

from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from skcellmix import SignatureBuilder, find_subclusters, make_clustering_pipeline, name_clusters
from skcellmix.study._naming import name_sums
from tests.data import labelled_cells, public, public_table
from tests.deconvolution import panel

reference = cache(panel.reference)


@cache
def _clusters(name):
    cells = reference(name)[0]
    clusters = make_clustering_pipeline(random_state=0).fit_predict(cells)
    return clusters, find_subclusters(cells, clusters, random_state=0)


def _names(cells, clusters, signature):
    return name_clusters(cells, clusters, signature)["cell_type"][np.asarray(clusters)].to_numpy()


def _logistic(source, target):
    def logs(cells):
        counts = sparse.csr_array(cells.X)
        scaled = sparse.diags_array(1e4 / counts.sum(axis=1)) @ counts
        return scaled[:, cells.var_names.get_indexer(genes)].log1p()

    (known, labels), (new, _) = reference(source), reference(target)
    genes = known.var_names.intersection(new.var_names)
    return LogisticRegression(max_iter=300).fit(logs(known), labels.to_numpy()).predict(logs(new))


def accuracy_lineages():
    rows = {}
    for source, target in permutations(panel.REFERENCES, 2):
        (cells, labels), signature = reference(target), panel.signature(source)
        truth = labels.map(panel.lineages()).to_numpy()
        calls = {
            "subclusters": _names(cells, _clusters(target)[1], signature),
            "clusters": _names(cells, _clusters(target)[0], signature),
            "authors' clusters": _names(cells, labels, signature),
            "logistic regression": _logistic(source, target),
            "always T": np.full(len(truth), "T"),
        }
        rows[source, target] = {
            name: np.mean((pd.Series(types).map(panel.lineages()) == truth)[pd.notna(truth)])
            for name, types in calls.items()
        } | {"unknown": np.mean(calls["subclusters"][pd.notna(truth)] == "unknown")}
    table = pd.DataFrame(rows).T
    print(f"Cells given the right lineage\n{table.round(3).to_string()}\n{table.mean().round(3)}")


def accuracy_unknown():
    signatures = {name: panel.signature(name) for name in panel.REFERENCES}
    signatures["abis"] = public("data/abis/signature.tsv")
    rows = {}
    for name in ["baron", "pancreas_e15", "haber_intestine", "romanov_neurons", "zilionis_lung"]:
        cells, labels = labelled_cells(name)
        tables = [name_clusters(cells, labels, signature) for signature in signatures.values()]
        rows[name] = pd.concat(tables)["cell_type"]
    whole = public_table("data/foreign/profiles.tsv.gz").T
    rows["pancreas, all genes"] = pd.concat(name_sums(whole, s) for s in signatures.values())[
        "cell_type"
    ]
    print("Against five blood signatures")
    for name, types in rows.items():
        named = types[types != "unknown"].groupby(level=0).agg(list).to_dict()
        print(f"  {name}: {np.sum(types == 'unknown')} of {len(types)} unknown; named: {named}")

    unknown = []
    for source, target in permutations(panel.REFERENCES, 2):
        (known, types), (cells, labels) = reference(source), reference(target)
        for lineage in ("B", "Myeloid"):
            kept = (types.map(panel.lineages()) != lineage).to_numpy()
            signature = SignatureBuilder().fit(known[kept], types[kept]).signature_
            lacking = (labels.map(panel.lineages()) == lineage).to_numpy()
            unknown.append(np.mean(_names(cells, labels, signature)[lacking] == "unknown"))
    print(f"B or myeloid cells, with a signature that lacks them: {np.mean(unknown):.0%} unknown")


BENCHMARKS = [accuracy_lineages, accuracy_unknown]
