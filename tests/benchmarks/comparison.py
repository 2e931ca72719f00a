"""Comparing groups: studies simulated from real cell types, and analysed with another's."""

from itertools import count, permutations, product

import numpy as np
import pandas as pd

from skcellmix import SignatureBuilder, compare_expression, compare_groups, deconvolve
from tests.deconvolution import panel
from tests.deconvolution.comparison import cohorts, studies

from .measure import growth, measure

SETS = ["hao", "pbmc3k", "zheng"]
PAIRS = list(permutations(SETS, 2))
MYELOID = [1, 1.6, 1, 0.8]
READINGS = ["effect", "q_value", "whole_effect", "whole_q_value"]
# The simulated counts are UMIs, and `hao` holds only a part of the genome.
FIT = {"gene_lengths": False, "min_coverage": 0}


def _findings(signature, study, **options):
    """Return whether each type is found: by us, by a plain regression, and from the truth."""
    found = compare_groups(signature, study.mixtures, study.groups, **FIT, **options)
    q_values = {
        "skcellmix": found.differences["q_value"],
        "plain regression": studies.plain_shares(found.result.fractions, study.groups),
        "true fractions": studies.plain_shares(study.fractions, study.groups),
    }
    return pd.DataFrame(q_values).loc[studies.LINEAGES] < 0.05


def _share_studies(n_studies, **design):
    for seed in range(n_studies):
        source, reference = PAIRS[seed % len(PAIRS)]
        builder, means = studies.lineage_builder(reference), studies.lineage_means(source)
        genes = [name.removeprefix("anchor:") for name in builder.signature_.index]
        study = studies.simulate(means[means.index.isin(genes)], seed=seed, **design)
        yield _findings(builder.signature_, study)


def accuracy_shares():
    rows = {"no difference: any found": sum(t.any() for t in _share_studies(200)) / 200}
    for concentration in (60, 20):
        found = _share_studies(120, shift=[2, 1, 1, 1], concentration=concentration)
        rows[f"B doubled, Dirichlet {concentration}"] = sum(t.loc["B"] for t in found) / 120
    for name in ("monaco", "hoek", "finotello", "sdy420"):
        b_cells = panel.by_lineage(panel.truth(name))["B"]
        print(f"SD of the B cells' log odds in {name}: {np.log(b_cells / (1 - b_cells)).std():.2f}")
    print(f"Share of studies of 12 + 12 samples\n{pd.DataFrame(rows).T.round(3).to_string()}")


def accuracy_state():
    control, stimulated = (studies.lineage_means("kang_ifnb", b) for b in ("CTRL", "STIM"))
    rows, seeds = {}, count()
    for name in panel.REFERENCES:
        for n in (12, 30):
            runs = [studies.simulate(control, stimulated, n=n, seed=next(seeds)) for _ in range(5)]
            for kind, signature, lineages in [
                ("lineages", studies.lineage_builder(name).signature_, None),
                ("own labels", panel.signature(name), panel.lineages()),
            ]:
                found = (_findings(signature, study, lineages=lineages).sum() for study in runs)
                rows[name, kind, f"{n} + {n}"] = sum(found)
    table = pd.DataFrame(rows).T
    print(f"Stimulated against control cells: false findings of 20\n{table.to_string()}")
    print(f"Of {20 * len(table)} in all:\n{table.sum().to_string()}")


def accuracy_planted_genes():
    rows = {}
    for n, (seed, (source, reference)) in product((30, 12, 6), enumerate(PAIRS)):
        means, builder = studies.lineage_means(source), studies.lineage_builder(reference)
        changed, planted = studies.plant(means, seed=seed)
        study = studies.simulate(means, changed, n=n, shift=MYELOID, concentration=20, seed=seed)
        errors = np.random.default_rng(seed).lognormal(0, 0.25, study.fractions.shape)
        fractions = {
            "deconvolved": deconvolve(builder.signature_, study.mixtures, **FIT),
            "true": study.fractions,
            "measured with errors": study.fractions * errors,
        }
        tables = {
            name: compare_expression(builder.profiles_, study.mixtures, table, study.groups)
            for name, table in fractions.items()
        } | {"plain test": studies.plain_genes(builder.profiles_, study)}
        for name, table in tables.items():
            rows[f"{n} + {n}", name, seed] = studies.score_genes(table, planted)
    table = pd.DataFrame(rows).T.groupby(level=[0, 1], sort=False).agg(["mean", "min", "max"])
    print(table.round(2).to_string())


def accuracy_real_genes():
    """Score the calls against the differences between stimulated and control cells, by type."""
    control, stimulated = (studies.lineage_means("kang_ifnb", b) for b in ("CTRL", "STIM"))
    before, after = (means * studies.USUAL for means in (control, stimulated))
    net = np.log2((after.sum(axis=1) + 1e-3) / (before.sum(axis=1) + 1e-3))
    depth = net[before.sum(axis=1) > 0.05].median()
    net, moved = net - depth, after / 2**depth - before
    by_type = np.log2((stimulated / 2**depth + 1e-3) / (control + 1e-3))
    large, rows = net.index[(net.abs() > 1) & ((before + after).sum(axis=1) > 0.1)], {}
    for reference in panel.REFERENCES:
        builder = studies.lineage_builder(reference)
        for name, shift in [("equal shares", 1), ("more myeloid", MYELOID)]:
            study = studies.simulate(control, stimulated, n=30, shift=shift, concentration=20)
            table = deconvolve(builder.signature_, study.mixtures, **FIT)
            ours = compare_expression(builder.profiles_, study.mixtures, table, study.groups)
            plain = studies.plain_genes(builder.profiles_, study)
            for method, genes in [("skcellmix", ours), ("plain test", plain)]:
                found = genes[genes["q_value"] < 0.05]
                named = found[found["cell_type"].isin(studies.LINEAGES)]
                signs, keys = np.sign(named["effect"]), list(named["cell_type"].items())
                most = moved.loc[named.index].mul(signs, axis=0).idxmax(axis=1)
                rows[name, method, reference] = {
                    "calls": len(found),
                    "right direction": (found["effect"] * net[found.index] > 0).mean(),
                    "twofold found": large.isin(found.index).mean(),
                    "named": len(named) / len(found),
                    "type changed": np.mean(by_type.stack()[keys].to_numpy() * signs > 0.5),
                    "type moved most": (most == named["cell_type"]).mean(),
                }
    print(f"{len(large)} well-expressed genes differ twofold")
    print(pd.DataFrame(rows).T.groupby(level=[0, 1]).mean().round(2).to_string())


def accuracy_shuffled():
    """Split real bulk samples into two groups at random, so that every finding is false."""
    builder, rows = SignatureBuilder().fit(*panel.reference("pbmc3k")), {}
    for name in ("hoek", "finotello", "monaco", "sdy420"):
        bulk, rng = panel.bulk(name), np.random.default_rng(0)
        draws = (rng.permutation(bulk.shape[1]) % 2 for _ in range(1000))
        # Eight samples can be halved in 35 ways.
        for split, groups in enumerate([*dict.fromkeys(tuple(g ^ g[0]) for g in draws)][:35]):
            found = compare_groups(builder.signature_, bulk, groups, profiles=builder.profiles_)
            rows[f"{name} ({bulk.shape[1]})", split] = {
                "any type": (found.differences["q_value"] < 0.05).any(),
                "any gene": (found.genes["q_value"] < 0.05).any(),
                "genes": (found.genes["q_value"] < 0.05).sum(),
            }
    print(pd.DataFrame(rows).T.astype(float).groupby(level=0).mean().round(2).to_string())


def _found(table):
    return table.index[table["q_value"] < 0.05]


def _plain_test(cohort, groups, second):
    """Return the genes that a t-test of the log counts per million finds between two groups."""
    return _found(studies.plain_test(cohort.bulk, cohort.sheet[groups] == second))


def accuracy_diseases():
    rows = {}
    for name, groups, baseline, second in [
        ("tuberculosis", "diagnosis", "latent", "active"),
        ("sepsis", "diagnosis", "control", "sepsis"),
        ("whole_blood_cytof", "neutrophils", "fewer", "more"),
    ]:
        cohort = cohorts.cohort(name)
        found = cohort.compare(groups, baseline=baseline)
        calls = {
            "skcellmix": _found(found.genes),
            "plain test": _plain_test(cohort, groups, second),
        }
        for method, genes in calls.items():
            rows[name, method] = {
                "genes": len(genes),
                "known": genes.isin(cohorts.KNOWN.get(name, [])).sum(),
                "naming a type": genes.isin(cohorts.NAMING).sum(),
            }
        print(f"{name}, {len(found.design.rows)} samples. {found.unexplained}")
        print(found.differences[READINGS].round(3).to_string())
    print(pd.DataFrame(rows).T.to_string())
    blood = cohorts.cohort("whole_blood_cytof")._replace(builder=cohorts.blood_cells("hao"))
    found = blood.compare("neutrophils")
    print(f"whole_blood_cytof with hao: {len(_found(found.genes))} genes. {found.unexplained}")
    print(found.differences.loc[["Monocytes"], READINGS].round(3).to_string())


def accuracy_tumours():
    tumours = cohorts.cohort("colorectal")
    found = tumours.compare("subtype", baseline="CMS2")
    print(found.differences.query("group == 'CMS4'")[READINGS].round(3).to_string())
    print(found.genes.loc[["ASCL2", "DPEP1"], ["group", "q_value", "cell_type"]].to_string())
    print(found.unexplained)
    purity, content = tumours.sheet["purity"], pd.Series(found.result.content, tumours.bulk.columns)
    levels = tumours.bulk / tumours.bulk.sum()
    markers = levels[levels.index.isin(tumours.builder.signature_.index)]
    print(
        f"r with purity: Content {content.corr(purity):.2f}; the markers' sum "
        f"{markers.sum().corr(purity):.2f}; the best gene, picked with the answer in view, "
        f"{levels.T.corrwith(purity).min():.2f}"
    )


def accuracy_patients():
    rows = {}
    for (name, states), seed in product(cohorts.STATES.items(), range(10)):
        study = cohorts.patients(*states, seed=seed)
        rows[name, seed] = {
            "skcellmix": len(_found(study.compare("group").genes)),
            "plain test": len(_plain_test(study, "group", "second")),
        }
    table = pd.DataFrame(rows).T.groupby(level=0, sort=False).agg(["mean", "min", "max"])
    print(f"Genes found in 10 + 10 mixtures of patients' own cells\n{table.to_string()}")


def _any_found(found):
    tables = found.differences, found.differences, found.genes
    columns = {"share": "q_value", "whole": "whole_q_value", "gene": "q_value"}
    return {
        f"any {name}": (table[column] < 0.05).any()
        for (name, column), table in zip(columns.items(), tables, strict=True)
    }


def _show_nulls(rows):
    table = pd.DataFrame(rows).T.astype(float).groupby(level=0, sort=False).mean()
    print(f"Share of studies with a finding, where there is none\n{table.round(3).to_string()}")


def null_designs():
    """Simulate each design from a third of the genes, with the markers."""
    rows = {}
    for design, seed in product(studies.NULL_DESIGNS, range(200)):
        source, reference = PAIRS[seed % len(PAIRS)]
        builder, means = studies.lineage_builder(reference), studies.lineage_means(source)
        means = means[means.index.isin([*builder.signature_.index, *means.index[::3]])]
        mixtures, keywords = studies.null_study(means, design, seed)
        options = {"profiles": builder.profiles_, **keywords, **FIT}
        rows[design, seed] = _any_found(compare_groups(builder.signature_, mixtures, **options))
    _show_nulls(rows)


def null_halves():
    """Halve each real cohort's subjects at random."""
    rows = {}
    for name, seed in product(cohorts.NAMES, range(200)):
        cohort = cohorts.cohort(name)
        pairs = cohort.sheet.get("subject")
        subjects = pd.factorize(cohort.sheet.index if pairs is None else pairs)[0]
        halves = np.random.default_rng(seed).permutation(subjects.max() + 1)[subjects] % 2
        found = cohort.compare(pd.Series(halves, cohort.sheet.index), pairs=pairs)
        rows[name, seed] = _any_found(found)
    _show_nulls(rows)


def _large_study(changed):
    rng, names = np.random.default_rng(0), [f"G{i}" for i in range(20_000)]
    profiles = pd.DataFrame(rng.lognormal(rng.normal(3, 1.5, (20_000, 1)), 1, (20_000, 8)), names)
    fractions, groups = pd.DataFrame(rng.dirichlet(np.full(8, 3), 500)), np.arange(500) % 2
    means = profiles.to_numpy() @ fractions.to_numpy().T * rng.lognormal(0, 0.2, (20_000, 500))
    means[:changed, 1::2] += np.outer(profiles[0][:changed], 3 * fractions[0][1::2])
    return profiles, pd.DataFrame(rng.poisson(means), names, dtype=float), fractions, groups


def _compare(*study):
    return int((compare_expression(*study)["q_value"] < 0.05).sum())


def _least_squares(design, logs):
    return np.linalg.lstsq(design, logs)[0].shape


def speed_genes():
    for changed in (500, 6000):
        study = _large_study(changed)
        design, logs = np.c_[np.ones(500), study[3], np.log(study[2])], np.log1p(study[1].T)
        ours = measure(_compare, *study, repeats=3)
        floor = measure(_least_squares, design, logs.to_numpy(), repeats=3)
        print(f"20,000 genes x 500 samples x 8 types; {changed:,} changed, {ours.answer:,} found")
        print(f"  {'skcellmix':14}{ours}\n  {'one lstsq':14}{floor}")
        print(f"  {ours.seconds / floor.seconds:.1f} times as long")


def _compare_design(profiles, mixtures, fractions, keywords):
    return len(compare_expression(profiles, mixtures, fractions, **keywords))


def speed_designs():
    """Each design should take ten times as long for ten times the samples."""
    rng, runs = np.random.default_rng(0), {}
    profiles = pd.DataFrame(rng.lognormal(3, 1.5, (2000, 8))).rename("G{}".format)
    for n in (500, 5000):
        fractions, rows = rng.dirichlet(np.full(8, 3), n), np.arange(n)
        mixtures = profiles @ fractions.T * rng.lognormal(0, 0.2, (2000, n))
        for name, keywords in {
            "two groups": {"groups": rows % 2},
            "a trait": {"groups": rng.normal(size=n)},
            "pairs": {"groups": rows % 2, "pairs": rows // 2},
            "visits within arms": {"groups": rows // 5 % 2, "pairs": rows // 5},
            "an interaction": {
                "groups": rows % 2,
                "pairs": rows // 2,
                "interaction": rows // 2 % 2,
            },
        }.items():
            run = measure(_compare_design, profiles, mixtures, fractions, keywords)
            runs.setdefault(name, {})[n] = run
    for name, sizes in runs.items():
        growth(f"2,000 genes, {name}; by samples", sizes)


BENCHMARKS = [
    accuracy_shares,
    accuracy_state,
    accuracy_planted_genes,
    accuracy_real_genes,
    accuracy_shuffled,
    accuracy_diseases,
    accuracy_tumours,
    accuracy_patients,
    null_designs,
    null_halves,
    speed_genes,
    speed_designs,
]
