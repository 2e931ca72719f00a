"""Naming clusters from another study's signature."""

import os
from functools import cache
from itertools import permutations, product

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from skcellmix import SignatureBuilder, find_subclusters, make_clustering_pipeline, name_clusters
from skcellmix.study._naming import name_sums
from tests.data import labelled_cells, public, public_table
from tests.deconvolution import panel

reference = cache(panel.reference)
LINEAGES = ["B", "Myeloid", "NK", "T"]
# The types within a lineage that several of the studies label, by a part of those labels.
TYPES = ["CD4(?!5)", "CD8", "CD14", "CD16|FCGR3A", "DC"]
WRONG_TISSUES = [
    *product(["human/pancreas", "human/retina"], ["pbmc3k"]),
    *product(["human/blood", "human/immune"], ["baron", "haber_intestine", "snare_cortex"]),
    *product(["mouse/brain", "mouse/spleen"], ["pancreas_e15", "haber_intestine"]),
]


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
    os.environ["SKCELLMIX_HOME"] = str(public("data/library"))
    print("Against a ready reference of another tissue")
    for source, name in WRONG_TISSUES:
        types = name_clusters(*labelled_cells(name), source)["cell_type"]
        named = types[types != "unknown"].to_dict()
        print(f"  {source}, {name}: {len(types) - len(named)} of {len(types)} unknown; {named}")


def _wrongly_named(known, types, lacking, cells, clusters, lacks, lineages):
    """Return the share of the cells that the reference `lacks` which get another type's name.

    At best, a subcluster goes unnamed if most of its cells are of the lacking type.
    """
    signature = SignatureBuilder().fit(known[~lacking], types[~lacking]).signature_
    # Another lineage's name is as wrong as another type's.
    wrong = {*signature.columns, *lineages} - {*types[lacking].map(lineages)}
    lineages = lineages[lineages.index.isin(signature.columns)]
    shares = {
        "at best": (pd.Series(lacks).groupby(clusters).transform("mean") <= 0.5)[lacks].mean()
    }
    for way, given in {"without lineages": None, "with them": lineages}.items():
        names = name_clusters(cells, clusters, signature, lineages=given)["cell_type"][clusters]
        shares[way] = names[lacks].isin(wrong).mean()
    return shares


def accuracy_absent():
    """Leave each lineage or type out of a reference, and name our subclusters by the rest."""
    rows, lineage = {}, panel.lineages()
    for source, target in permutations(panel.REFERENCES, 2):
        (known, types), (cells, labels) = reference(source), reference(target)
        kinds = {
            ("blood lineage", n): [t.map(lineage) == n for t in (types, labels)] for n in LINEAGES
        }
        kinds |= {("blood type", n): [t.str.contains(n) for t in (types, labels)] for n in TYPES}
        for (kind, name), (lacking, lacks) in kinds.items():
            if lacking.any() and lacks.any():
                study = cells, _clusters(target)[1], lacks.to_numpy()
                shares = _wrongly_named(known, types, lacking.to_numpy(), *study, lineage)
                rows[f"{kind}, by another study", name, f"{source} {target}"] = shares
    endocrine = pd.Series("endocrine", ["alpha", "beta", "delta", "gamma"])
    for study in [*panel.REFERENCES, "baron"]:
        cells, labels = reference(study)
        tissue, groups = ("pancreas", endocrine) if study == "baron" else ("blood", lineage)
        half = cells.obs["batch"] == "human2" if study == "baron" else np.arange(len(cells)) % 2
        for side in (0, 1):
            own = np.asarray(half == side)
            pipeline = make_clustering_pipeline(random_state=0)
            clusters = find_subclusters(cells[own], pipeline.fit_predict(cells[own]), 0)
            for name in labels.unique():
                is_it = (labels == name).to_numpy()
                kind = f"{tissue} label, by the study's other half"
                rows[kind, name, f"{study} {side}"] = _wrongly_named(
                    cells[~own], labels[~own], is_it[~own], cells[own], clusters, is_it[own], groups
                )
    table = pd.DataFrame(rows).T
    print(f"Cells given another type's name\n{table.groupby(level=0).mean().round(3)}")
    print(
        table.filter(like="another study", axis=0).groupby(level=[0, 1]).mean().round(3).to_string()
    )


BENCHMARKS = [accuracy_lineages, accuracy_unknown, accuracy_absent]
