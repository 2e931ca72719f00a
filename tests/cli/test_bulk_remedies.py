"""The words that deconvolution's questions print can be typed as they stand."""

import re
import shlex
import warnings
from ast import literal_eval
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from skcellmix import SignatureBuilder, compare_groups, deconvolve
from skcellmix._core._errors import SETTING
from skcellmix.cli import main
from skcellmix.datasets import make_counts, make_mixtures
from skcellmix.exceptions import InputError, SkcellmixWarning
from skcellmix.io import read_counts

SHEET = pd.DataFrame(
    {"group": [*"ab"] * 6, "batch": ["1", "2", "2b"] * 4, "site": [*"xxXX"] * 3}
    | {"patient": np.repeat(range(1, 7), 2), "dose": [1] * 6 + [2] * 5 + [3]},
    pd.Index([f"sample {i}" for i in range(12)], name="sample"),
)


class Case(NamedTuple):
    command: str
    tables: dict
    """By the name of the file. FILE is the one that a remedy asks for."""
    keywords: tuple = ()
    options: str = ""


def samples(change=lambda table: table, FILE=None, noise=0.2, **stated):
    data = make_mixtures(12, 200, 4, noise=noise, random_state=0)
    tables = {"sig.tsv": data.signature, "mix.tsv": change(data.mixtures), "FILE": FILE}
    options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in stated.items())
    return Case("deconvolve", tables, tuple(stated.items()), options)


def reads(own_lengths=False):
    data = make_mixtures(4, 6000, 3, noise=0.1, random_state=0)
    lengths = pd.Series(np.random.default_rng(0).lognormal(7, 0.7, 6000), data.signature.index)
    counts = data.mixtures.mul(lengths / 200, axis=0).round()
    counts = counts.assign(Length=lengths) if own_lengths else counts
    tables = {"sig.tsv": data.signature[:200], "mix.tsv": counts, "FILE": lengths.rename("length")}
    return Case("deconvolve", tables)


def two_platforms():
    factors = np.random.default_rng(0).lognormal(0, 1, (200, 1)) ** (np.arange(12) < 4)
    return samples(lambda table: table * factors, method="lognormal")


def with_gaps(table):
    return table.mul(np.arange(len(table)) % 5 > 0, axis=0)


def ids(table):
    return table.rename(lambda gene: f"ENSG{gene[4:]:0>11}")


@cache
def cell_table():
    cells = make_counts(200, 800, random_state=0)
    return pd.DataFrame(cells.counts.T.toarray(), cells.genes, cells.labels)


def joined_cells():
    table = cell_table().copy()
    table.loc[table.index[::4], table.columns.isin(["type 0", "type 1"])] = 0
    return Case("signature", {"cells.tsv": table})


def study(*covariates, group="group"):
    tables = samples().tables | {"sheet.tsv": SHEET}
    keywords = {"groups": SHEET[group], "covariates": SHEET[[*covariates]] if covariates else None}
    options = f"--group {group}" + "".join(f" --adjust {name}" for name in covariates)
    return Case("compare", tables, tuple(keywords.items()), options)


GENES = pd.Series([f"GENE{i}" for i in range(200)], [f"GENE{i}" for i in range(200)])
LENGTHS = pd.Series(1000, GENES.index, name="length")
# Some words of each message, its number of remedies, and the input that brings it about.
CASES = [
    ("base is unclear", 3, lambda: samples(np.log1p, noise=0.8)),
    ("that was undone", 2, lambda: samples(lambda t: np.log2(t + 1))),
    ("no logarithm of expression", 1, lambda: samples(scale="log2")),
    ("Negative values", 2, lambda: samples(lambda t: np.log2(t / 50))),
    ("share 0 genes", 1, lambda: samples(ids, FILE=ids(GENES))),
    ("too little for", 1, lambda: samples(lambda t: t[:30])),
    ("joining tables", 2, lambda: samples(with_gaps)),
    ("did not converge", 1, lambda: samples(max_iter=3)),
    ("look like counts", 2, reads),
    ("their own file's", 3, lambda: reads(own_lengths=True)),
    (
        "wrong for TPM",
        1,
        lambda: samples(lambda t: 1e6 * t / t.sum(), FILE=LENGTHS, gene_lengths="FILE"),
    ),
    (
        "no gene lengths",
        2,
        lambda: samples(FILE=LENGTHS)._replace(
            keywords=[("gene_lengths", True)], options="--gene-lengths file"
        ),
    ),
    ("genes were joined", 2, joined_cells),
    (
        "scaled to one total",
        2,
        lambda: Case("signature", {"cells.tsv": 1e4 * cell_table() / cell_table().sum().values}),
    ),
    ("has numbers, but is", 1, lambda: study("batch")),
    ("only name subjects", 2, lambda: study("patient")),
    ("has one sample", 1, lambda: study(group="dose")),
    ("another platform", 2, two_platforms),
    ("In covariate 'site'", 1, lambda: study("site")),
    ("Groups 'X', 'x' differ", 1, lambda: study(group="site")),
]


def in_python(case, **remedy):
    """Return whether the run went through, and its messages."""
    keywords = dict(case.keywords) | remedy
    with warnings.catch_warnings(record=True, action="always", category=SkcellmixWarning) as caught:
        try:
            if case.command == "signature":
                counts = read_counts("cells.tsv")
                SignatureBuilder(**keywords).fit(counts, counts.obs_names.to_numpy())
            else:
                function = deconvolve if case.command == "deconvolve" else compare_groups
                function("sig.tsv", "mix.tsv", **keywords)
        except InputError as error:
            return False, [str(error)]
    return True, [str(warning.message) for warning in caught]


def write(case):
    for name, table in case.tables.items():
        if table is not None:
            table.to_csv(name, sep="\t")


@pytest.mark.parametrize(("words", "n_remedies", "make"), CASES, ids=[case[0] for case in CASES])
def test_each_remedy_works_as_printed(words, n_remedies, make, capsys):
    case = make()
    write(case)

    def on_the_command_line(remedy=""):
        files = " ".join(name for name in case.tables if name != "FILE")
        status = main(shlex.split(f"{case.command} {files} {case.options} {remedy} -o out.tsv"))
        return status == 0, capsys.readouterr().err.splitlines()

    def follow_in_python(setting):
        name, value = SETTING.fullmatch(f"`{setting}`").groups()
        return in_python(case, **{name: value if value == "FILE" else literal_eval(value)})

    for (_, messages), follow in [
        (in_python(case), follow_in_python),
        (on_the_command_line(), on_the_command_line),
    ]:
        (question,) = (message for message in messages if words in message)
        remedies = re.findall("`([^`]+)`", question)
        assert len(remedies) == n_remedies
        for remedy in remedies:
            went_through, messages = follow(remedy)
            assert went_through, messages
            assert not any(words in message for message in messages)


def test_a_second_answer_keeps_the_first():
    case = study("batch", "site")
    write(case)
    _, [question] = in_python(case, categorical=["batch"])
    assert "`categorical=['batch', 'site']`" in question
    assert in_python(case, categorical=["batch", "site"])[0]


@pytest.mark.parametrize("name", ["sample", ""])
def test_either_column_can_name_the_samples(name, capsys):
    write(study())
    SHEET.assign(old=SHEET.index[::-1]).rename_axis(name).to_csv("sheet.tsv", sep="\t")
    command = shlex.split("compare sig.tsv mix.tsv sheet.tsv --group group -o out.tsv")
    assert main(command) == 1
    remedies = re.findall("`([^`]+)`", capsys.readouterr().err)
    assert [main([*command, *shlex.split(remedy)]) for remedy in remedies] == [0, 0]


@pytest.mark.parametrize("file", ["sheet.tsv", "measured.tsv"])
@pytest.mark.parametrize(
    ("fault", "remedy"),
    [({"sep": "~"}, "use tabs"), ({"sep": "\t", "header": False}, "Add a header row")],
)
def test_no_option_is_offered_that_would_not_reach_the_file(file, fault, remedy, capsys):
    fractions = make_mixtures(12, 200, 4, noise=0.2, random_state=0).fractions
    sides = {"sheet.tsv": SHEET[["group"]].assign(dose=0.5), "measured.tsv": fractions}
    write(Case("compare", samples().tables | sides))
    Path(file).write_text(sides[file].to_csv(**fault).replace(" ", "_"))
    command = "compare sig.tsv mix.tsv sheet.tsv --group group --measured measured.tsv -o out.tsv"
    assert main(command.split()) == 1
    message = capsys.readouterr().err
    assert re.search(f"{file}.*{remedy}", message)
    assert "--" not in message
    sides[file].to_csv(file, sep="\t")
    assert main(command.split()) == 0
