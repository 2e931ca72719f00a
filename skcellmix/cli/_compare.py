"""``skcellmix compare``"""

from argparse import Namespace
from typing import Any

import pandas as pd

from .._core._design import name_term
from .._core._errors import InputError, listing, recording_warnings
from .._core._linear import FOUND
from .._core._parameters import find_name
from .._core._spelling import as_text, split_numbers
from ..deconvolution import compare_groups
from ..deconvolution.preparation._reference import load_signature
from ..io._library import names_a_table
from ..io._table import TableFile
from ..io._write import beside, check_outputs, write_outputs
from ..report import make_comparison_report
from ._deconvolve import describe, fit_inputs, read_fit_inputs
from ._parser import pick, say, show


def run(options: Namespace) -> None:
    """Write the differences in shares, and perhaps those in genes and a report."""
    has_profiles = options.profiles or names_a_table(options.signature)
    if options.genes and not has_profiles:
        raise InputError("To compare genes, give the cell types' profiles: `profiles=FILE`.")
    paths = pick(options, "output fractions report")
    paths["genes"] = (options.genes or beside(options.output, "genes")) if has_profiles else None
    check_outputs([*fit_inputs(options), options.samples, options.profiles], **paths)
    # The report lists the readers' warnings too.
    with recording_warnings() as warnings:
        signature, mixtures, keywords = read_fit_inputs(options)
        reading = pick(options, "encoding decimal sheet")
        profiles = load_signature(options.profiles, **reading)
        sheet = TableFile(options.samples, is_side=True, **reading)
        keywords |= _read_samples(sheet, mixtures.columns, options)
        comparison = compare_groups(signature, mixtures, profiles=profiles, **keywords)
    differences, genes, result, design, *_ = comparison
    outputs = {
        "output": differences,
        "genes": genes,
        "fractions": result.table(flags=True),
        "report": options.report and make_comparison_report(comparison._replace(warnings=warnings)),
    }
    write_outputs({path: outputs[name] for name, path in paths.items() if path})

    show(describe(outputs["fractions"]))
    brief = differences.drop(columns="shares").filter(regex="^(?!whole_.*(low|high|p_value))")
    show(brief.to_string(float_format="{:.3g}".format))
    show("An effect is the log2 odds ratio of a type's share among the signature's cells.")
    show("A whole effect is the log2 change of its amount in the whole sample.")
    if genes is not None:
        show(f"Genes that differ at q < {FOUND}: {(genes['total_q_value'] < FOUND).sum():,}")
        found = genes.loc[genes["q_value"] < FOUND, [*design.terms[0], "cell_type"]].value_counts()
        show(f"Genes that differ beyond composition: {found.sum():,}")
        for (*term, name), n in found.sort_index().items():
            show(f"  {n:6,}  {name} ({name_term(dict(zip(design.terms[0], term, strict=True)))})")
    say(f"Wrote {', '.join(str(path) for path in paths.values() if path)}")


def _read_samples(file: TableFile, samples: pd.Index, options: Namespace) -> dict[str, Any]:
    """Read the columns that the options name, by sample."""
    sheet = file.text().set_axis(file.header, axis=1)

    def column(name: str, parameter: str) -> pd.Series:
        cells = sheet[[find_name(name, file.header, f"column of {file.path} called", parameter)]]
        if cells.shape[1] > 1:
            raise InputError(f"{file.path} has two columns {name!r}. Rename one.", parameter)
        return as_text(cells.iloc[:, 0])

    kinds = {
        kind: [find_name(name, file.header, "column", kind) for name in stated]
        for kind, stated in pick(options, "categorical numeric").items()
    }
    names = _names(sheet, samples) if options.sample is None else column(options.sample, "sample")
    sheet.index = pd.Index(names, name="sample")
    # "age,sex" is two columns, unless one is called so.
    asked = [n for c in options.covariates for n in ([c] if c in sheet else c.split(","))]
    groups = column(options.groups, "groups")
    used = (groups.notna() & sheet.index.isin(samples)).to_numpy()
    covariates = [column(name, "covariates").where(used) for name in asked]
    second = options.interaction and column(options.interaction, "interaction").where(used)
    columns = [groups, *covariates] if second is None else [groups, second, *covariates]
    texts = [text.where(used) for text in columns if text.name not in kinds["categorical"]]
    mark = file.decimal_mark([text.fillna("").to_frame() for text in texts])

    def with_numbers(text: pd.Series) -> pd.Series:
        """Respell decimal commas. Anything else stays as written, since it may name a group."""
        numbers = split_numbers(text, mark)[0]
        respelt = numbers.notna() & text.str.contains("[,.]" if mark == "," else ",", na=False)
        return text if text.name in kinds["categorical"] else text.mask(respelt, numbers)

    return {
        "groups": with_numbers(groups),
        "baseline": options.baseline,
        "pairs": options.pairs and column(options.pairs, "pairs"),
        "interaction": options.interaction and with_numbers(second),
        "covariates": {text.name: with_numbers(text) for text in covariates} or None,
    } | {kind: [c.name for c in columns if c.name in stated] for kind, stated in kinds.items()}


def _names(sheet: pd.DataFrame, samples: pd.Index) -> pd.Series:
    """Return the column that has most of the samples' names."""
    matches = sheet.apply(lambda cells: samples.isin(cells).sum()).to_numpy()
    best = sheet.loc[:, matches == matches.max()]
    if matches.max() and len(best.T.drop_duplicates()) > 1:
        choices = " or ".join(f"`sample={name!r}`" for name in best)
        raise InputError(f"Columns {listing(best)} could each name the samples. Give {choices}.")
    return best.iloc[:, 0]
