"""Speed and memory of the readers, beside pandas on the same simulated files."""

import gzip
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from skcellmix.io import read_counts, read_expression

from .measure import compare, measure

N_GENES = 60_000
FORMS = {
    "plain": {},
    "gzipped": {"suffix": ".gz"},
    "dotted ids": {"gene": "ENSG{0:011d}.{1}"},
    "decimal commas": {"decimal": ","},
}


def write(folder, values, n_genes=N_GENES, gene="GENE{0}", decimal=".", suffix=""):
    """Write `n_genes` rows, going through those of `values` again and again."""
    rows = ["\t".join(map(str, row)).replace(".", decimal) for row in values.tolist()]
    path = Path(folder, "table.tsv" + suffix)
    with gzip.open(path, "wt", compresslevel=1) if suffix else path.open("w") as file:
        print("gene", *(f"S{i}" for i in range(values.shape[1])), sep="\t", file=file)
        for i in range(n_genes):
            print(gene.format(i, i % 17), rows[i % len(rows)], sep="\t", file=file)
    return path


def _counts(n_rows, n_columns):
    """About one value in thirteen is not zero, as in a single-cell table."""
    rng = np.random.default_rng(0)
    return rng.poisson(rng.lognormal(-3.7, 1.8, (n_rows, 1)), (n_rows, n_columns))


def ours(reader, path):
    table = reader(path)
    return table.X.sum() if reader is read_counts else table.to_numpy().sum()


def with_pandas(path, decimal="."):
    if path.suffix == ".xlsx":
        return pd.read_excel(path, index_col=0, engine="openpyxl").to_numpy().sum()
    return pd.read_csv(path, sep="\t", index_col=0, decimal=decimal).to_numpy().sum()


def _against_pandas(label, reader, path, decimal=".", repeats=3):
    run = measure(ours, reader, path, repeats=repeats)
    peer = measure(with_pandas, path, decimal, repeats=repeats)
    taken = f"{run.seconds / peer.seconds:.2f} times its time"
    compare(label, run, "pandas", peer, taken, np.isclose(run.answer, peer.answer))


def tables():
    for width in (100, 500):
        expression = np.random.default_rng(0).lognormal(1, 2, (2000, width)).round(2)
        for form, options in FORMS.items():
            # Counts that have a decimal mark are estimated ones, such as RSEM's.
            counts = _counts(2000, width) * (1.25 if "decimal" in options else 1)
            for reader, values in [(read_expression, expression), (read_counts, counts)]:
                with TemporaryDirectory() as folder:
                    path = write(folder, values, **options)
                    label = f"{reader.__name__}, {N_GENES:,} × {width}, {form}"
                    _against_pandas(label, reader, path, options.get("decimal", "."))


def large_counts():
    values = _counts(400, 20_000)
    with TemporaryDirectory() as folder:
        run = measure(ours, read_counts, write(folder, values, 28_000, suffix=".gz"), repeats=1)
    print(f"Gzipped 28,000 × 20,000, {np.mean(values > 0):.1%} not zero: {run}")
    assert run.answer == 70 * values.sum()


def workbook():
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["gene", *(f"S{i}" for i in range(150))])
    for i, row in enumerate(np.random.default_rng(0).lognormal(1, 2, (N_GENES, 150)).round(2)):
        sheet.append([f"GENE{i}", *row.tolist()])
    with TemporaryDirectory() as folder:
        book.save(path := Path(folder, "table.xlsx"))
        _against_pandas("A workbook of 60,000 × 150", read_expression, path, repeats=1)


BENCHMARKS = [tables, large_counts, workbook]
