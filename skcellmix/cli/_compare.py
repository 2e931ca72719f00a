"""``skcellmix compare``"""

from argparse import Namespace

from .._core._design import name_term
from .._core._errors import InputError, recording_warnings
from .._core._linear import FOUND
from ..deconvolution import compare_groups
from ..deconvolution.preparation._reference import load_signature
from ..io._library import names_a_table
from ..io._table import TableFile
from ..io._write import beside, check_outputs, write_outputs
from ..report import make_comparison_report
from ._deconvolve import describe, fit_inputs, read_fit_inputs
from ._parser import pick, say, show
from ._sheet import read_samples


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
        keywords |= read_samples(sheet, mixtures.columns, options, options.sample)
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
    brief = differences.drop(columns=["shares", "lineage", "traded"], errors="ignore")
    brief = brief.filter(regex="^(?!whole_.*(low|high|p_value))")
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
