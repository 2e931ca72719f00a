"""Accuracy of deconvolution. Nothing here is timed."""

import numpy as np
import pandas as pd

from skcellmix import CibersortRegressor, SignatureBuilder, deconvolve
from skcellmix.datasets import make_mixtures, make_pseudobulk
from tests.data import fraction_error, labelled_cells, public, public_table
from tests.deconvolution import panel

# The cells that build a signature, in sets whose other cells are mixed.
BATCHES = {"baron": "human2", "zilionis_lung": "round3_20160313", "pig_airway": "SCF1"}


def _fit(cells, name, **options):
    return deconvolve(panel.signature(cells), panel.bulk(name), **options)


def _equal_shares(truth):
    return panel.by_lineage(truth) * 0 + 1


def _show(title, rows):
    table = pd.DataFrame(rows).T
    table.loc["mean", :] = table.mean()
    print(f"{title}\n{table.round(3).to_string()}")


def accuracy_panel():
    peer = pd.read_csv(public("reference/peer_rectangle.tsv"), sep="\t", index_col=[0, 1])
    rows = {}
    for cells, name in panel.PAIRS:
        truth, table = panel.truth(name), _fit(cells, name, flags=True)
        rows[f"{cells} {name}"] = {
            **panel.score(table, truth),
            **peer.loc[cells, name].add_prefix("Rectangle "),
            "equal shares": _baseline(_equal_shares(truth), truth),
            "cibersort": panel.score(_fit(cells, name, method="cibersort"), truth)["rmse"],
            **panel.score(_fit(cells, name, adapt=False), truth).add_prefix("alone "),
            "flagged": (table["Flag"] != "ok").sum(),
        }
    _show("The panel", rows)
    truth = panel.truth("cellbench")
    error = fraction_error(_fit("cellbench", "cellbench"), truth)
    print(f"cellbench: {error:.3f}; equal shares {fraction_error(truth * 0 + 1 / 3, truth):.3f}")
    for name in ("sdy420", "racle"):
        truth, rows = panel.truth(name), {}
        for cells in panel.REFERENCES:
            table = _fit(cells, name, flags=True)
            rows[cells] = {**panel.score(table, truth), "flagged": (table["Flag"] != "ok").sum()}
        _show(f"{name}; equal shares {_baseline(_equal_shares(truth), truth):.3f}", rows)


def accuracy_tissues():
    rows = {}
    for name in panel.TISSUES:
        table, truth = panel.tissue(name, unknown=True, flags=True)
        rows[name] = {
            **panel.measures(table, truth),
            **panel.measures(*panel.tissue(name, adapt=False)).add_prefix("alone "),
            "cibersort": panel.measures(*panel.tissue(name, method="cibersort"))["rmse"],
            "equal shares": panel.measures(truth * 0 + 1, truth)["rmse"],
            "Unknown": table["Unknown"].mean(),
            "NaN": table["Unknown"].isna().mean(),
            "distant": (table["Flag"] == "distant platform").mean(),
            "other flags": (~table["Flag"].isin(["ok", "distant platform"])).mean(),
        }
    _show("Tissues", rows)


def accuracy_missing_type():
    """Take each common type out of a reference in turn, and find its share of the RNA."""
    rows = {}
    for name in ("rat_tissues", "cell_lines"):
        for left_out in panel.truth(f"tissues/{name}"):
            table, truth = panel.tissue(name, left_out, unknown=True)
            rows[f"{name} without {left_out}"] = _unknown_error(table, truth[left_out])
    for name, batch in BATCHES.items():
        cells, labels = labelled_cells(name)
        own, labels = (cells.obs["batch"] == batch).to_numpy(), labels.to_numpy()
        types = (
            pd.Series(labels[~own]).value_counts().index.intersection(labels[own], sort=False)[:4]
        )
        pure = pd.DataFrame({t: cells.X[~own & (labels == t)].sum(axis=0) for t in types})
        truth = pd.DataFrame(
            np.random.default_rng(0).dirichlet([1] * len(types), 20), columns=types
        )
        mixtures = (1e6 * pure / pure.sum()).set_axis(cells.var_names) @ truth.T
        for left_out in truth:
            kept = own & (labels != left_out)
            builder = SignatureBuilder().fit(cells.X[kept], labels[kept], cells.var_names)
            table = deconvolve(builder.signature_, mixtures, unknown=True)
            rows[f"{name} without {left_out}"] = _unknown_error(table, truth[left_out])
    _show("Unknown, where one type is missing", rows)


def _unknown_error(table, truth):
    unknown = table["Unknown"]
    return {
        "true": truth.mean(),
        "error": (unknown - truth).abs().mean(),
        "NaN": unknown.isna().mean(),
    }


def accuracy_read_counts():
    """Give the same samples as TPM and as read counts, without lengths."""
    tables = [panel.bulk("finotello", name) for name in ("bulk", "bulk_counts")]
    truth, rows = panel.truth("finotello"), {}
    signatures = {cells: panel.signature(cells) for cells in panel.REFERENCES}
    for name, signature in {**signatures, "abis": public_table("data/abis/signature.tsv")}.items():
        tpm, counts = (
            deconvolve(signature, t, gene_lengths=False)[signature.columns] for t in tables
        )
        rows[name] = {
            **panel.score(tpm, truth).add_prefix("TPM "),
            **panel.score(counts, truth).add_prefix("counts "),
            "largest shift of a type's mean": (counts - tpm).mean().abs().max(),
        }
    _show("finotello", rows)


def _baseline(shares, truth):
    truth = panel.by_lineage(truth).loc[shares.index]
    return fraction_error(panel.by_lineage(shares), truth)


def accuracy_calibrated():
    """Calibrate on each of five random triples of samples, and score the others."""
    rng, rows = np.random.default_rng(0), {}
    for cells, name in panel.PAIRS:
        truth, scores = panel.by_lineage(panel.truth(name)), []
        for _ in range(5):
            measured = truth.sample(3, random_state=rng)
            table = _fit(cells, name, lineages=panel.lineages(), measured=measured)
            guess = truth.drop(measured.index) * 0 + measured.mean()
            score = panel.score(table.drop(measured.index), truth)
            scores.append({**score, "their mean": _baseline(guess, truth)})
        rows[f"{cells} {name}"] = pd.DataFrame(scores).mean()
    _show("Calibrated on three samples", rows)


def accuracy_foreign():
    rows = {}
    for cells in panel.REFERENCES:
        tables = {
            share: deconvolve(
                panel.signature(cells), panel.with_foreign(share), unknown=True, flags=True
            )
            for share in (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.9)
        }
        errors = pd.DataFrame({s: t["Unknown"] - s for s, t in tables.items() if s < 0.9})
        shift = panel.by_lineage(tables[0.6]) - panel.by_lineage(tables[0])
        rows[cells] = {
            **{share: table["Unknown"].mean() for share, table in tables.items()},
            "error": errors.abs().mean(axis=None),
            "worst sample": errors.abs().max(axis=None),
            "shift at 0.6": shift.abs().mean(axis=None),
            "flagged at 0.9": (tables[0.9]["Flag"] != "ok").mean(),
        }
    _show("Unknown, by the share of foreign RNA in hoek", rows)


def accuracy_other_cells():
    """Mix cells of another donor, condition or data set, in any proportions and pure."""
    rows = {}
    for name, batch in BATCHES.items():
        cells, labels = labelled_cells(name)
        own, labels = (cells.obs["batch"] == batch).to_numpy(), labels.to_numpy()
        signature = SignatureBuilder().fit(cells.X[own], labels[own], cells.var_names).signature_
        rows[name] = _on_cells(signature, cells.X[~own], labels[~own], cells.var_names, None)
    for source, name in [("pbmc3k", "hao"), ("hao", "pbmc3k"), ("zheng", "pbmc3k")]:
        cells, labels = labelled_cells(name)
        labels = labels.map(panel.lineages()).to_numpy()
        kept = pd.notna(labels)
        rows[f"{source} to {name}"] = _on_cells(
            panel.signature(source), cells.X[kept], labels[kept], cells.var_names, panel.lineages()
        )
    _show("Sums of single cells", rows)


def _on_cells(signature, counts, labels, genes, lineages):
    mixed = make_pseudobulk(counts, labels, 20, genes=genes, random_state=0)
    pure = pd.DataFrame({t: counts[labels == t].sum(axis=0) for t in mixed.fractions}, genes)
    identity = pd.DataFrame(np.eye(pure.shape[1]), pure.columns, pure.columns)
    errors = {
        "equal shares": fraction_error(mixed.fractions * 0 + 1 / len(identity), mixed.fractions)
    }
    for kind, samples, truth in [
        ("mixed", mixed.mixtures, mixed.fractions),
        ("pure", pure, identity),
    ]:
        for method in ("lognormal", "cibersort"):
            table = deconvolve(
                signature, samples, method=method, lineages=lineages, gene_lengths=False
            )
            errors[f"{kind} {method}"] = fraction_error(table, truth)
    return errors


def accuracy_abis():
    table = deconvolve(public("data/abis/signature.tsv"), public("data/abis/bulk.tsv"))
    truth = public_table("data/abis/truth.tsv").loc[table.index, table.columns[:-3]]
    others = (truth.sum() - truth) / (len(truth) - 1)
    rows = {}
    for name in truth:
        rows[name] = {
            "r": table[name].corr(truth[name]),
            "rmse": fraction_error(table, truth[[name]]),
            "the other donors' mean": fraction_error(others, truth[[name]]),
        }
    _show("abis against flow cytometry", rows)
    print(f"Median r within a type: {np.median([row['r'] for row in rows.values()]):.2f}")
    for name, guess in [("ours", table[truth.columns]), ("the other donors' mean", others)]:
        print(f"Pooled r of {name}: {guess.stack().corr(truth.stack()):.2f}")


def accuracy_p_values():
    signature = public_table("data/abis/signature.tsv")
    bulk = public_table("data/abis/bulk.tsv").loc[signature.index]
    shuffled = np.random.default_rng(0).permuted(np.tile(bulk, 200), axis=0)
    model = CibersortRegressor(n_permutations=5000, random_state=0)
    p = model.fit(signature.to_numpy(), shuffled).p_value_
    print(f"{len(p):,} gene-shuffled abis samples: {np.mean(p < 0.05):.1%} have p < 0.05")


def accuracy_intervals():
    options = {"confidence": 0.95, "random_state": 0}
    found = {"blood": [], "blood, 3 measured": [], "blood, CIBERSORT": []}
    for cells, name in panel.PAIRS:
        truth = panel.by_lineage(panel.truth(name))
        settings = {}, {"measured": truth[:3]}, {"method": "cibersort"}
        for scores, setting in zip(found.values(), settings, strict=True):
            table = _fit(cells, name, lineages=panel.lineages(), **setting, **options)
            scores.append(panel.coverage(table[3 * ("measured" in setting) :], truth))
    rows = {name: pd.DataFrame(scores).mean() for name, scores in found.items()}
    for name in panel.TISSUES:
        rows[name] = panel.coverage(*panel.tissue(name, **options))
    rows["tissues"] = pd.DataFrame([rows[name] for name in panel.TISSUES]).mean()
    scores = []
    for name in panel.TISSUES:
        measured = panel.truth(f"tissues/{name}").sample(3, random_state=0)
        table, truth = panel.tissue(name, measured=measured, **options)
        scores.append(panel.coverage(table.drop(measured.index), truth))
    rows["tissues, 3 measured"] = pd.DataFrame(scores).mean()
    rows["cellbench"] = panel.coverage(
        _fit("cellbench", "cellbench", **options), panel.truth("cellbench")
    )
    table = deconvolve(public("data/abis/signature.tsv"), public("data/abis/bulk.tsv"), **options)
    truth = public_table("data/abis/truth.tsv").loc[table.index]
    rows["abis, CIBERSORT"] = panel.coverage(table, truth.loc[:, truth.columns.isin(table.columns)])
    data = make_mixtures(40, random_state=0)
    table = deconvolve(data.signature, data.mixtures, method="lognormal", **options)
    rows["simulated"] = panel.coverage(table, data.fractions)
    print(f"95% intervals\n{pd.DataFrame(rows).T.round(3).to_string()}")


BENCHMARKS = [
    accuracy_panel,
    accuracy_tissues,
    accuracy_calibrated,
    accuracy_foreign,
    accuracy_missing_type,
    accuracy_read_counts,
    accuracy_other_cells,
    accuracy_abis,
    accuracy_p_values,
    accuracy_intervals,
]
