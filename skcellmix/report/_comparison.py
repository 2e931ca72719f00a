"""The page on groups of bulk samples."""

from ..deconvolution import Comparison
from ..deconvolution.comparison._expression import CANNOT_TELL
from ..deconvolution.comparison._regression import FOUND
from ..deconvolution.results._result import IN_WORDS
from ..deconvolution.results._verdict import UNUSABLE
from ..plotting._deconvolution import plot_gene_changes, plot_shares, shares_height
from ._render import picture, render


def make_comparison_report(comparison: Comparison) -> str:
    """Write up a comparison of groups as one HTML page that needs no other file.

    The page says which cell types and which genes differ, and ends in the methods.

    Parameters
    ----------
    comparison : Comparison
        From :func:`~skcellmix.compare_groups`.

    Returns
    -------
    str
        The page. Save it as UTF-8.

    Examples
    --------
    >>> from skcellmix import compare_groups
    >>> from skcellmix.datasets import make_mixtures
    >>> data = make_mixtures(n_samples=8, n_types=3, random_state=0)
    >>> comparison = compare_groups(data.signature, data.mixtures, ["a", "b"] * 4)
    >>> "<h2>Methods</h2>" in make_comparison_report(comparison)
    True
    """
    differences, genes, result, design, confidence = comparison
    fractions, sizes = result.fractions.iloc[design.rows], design.groups.value_counts(sort=False)
    size = (8, shares_height(fractions.shape[1], len(sizes)))
    tables = [] if genes is None else genes.groupby("group", sort=False)
    return render(
        "comparison.html",
        {"p": lambda p: "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"},
        result=result,
        shares_in_words=IN_WORDS[result.shares],
        design=design,
        sizes=sizes,
        level=f"{100 * confidence:g}%",
        differences=differences,
        flags=result.flags[result.flags != "ok"],
        unusable=fractions.index[result.flags.iloc[design.rows].isin(UNUSABLE)],
        left_out=result.fractions.index.delete(design.rows),
        shares=picture(plot_shares, size, fractions, groups=design.groups),
        genes={
            group: (
                table["p_value"].count(),
                table[table["q_value"] < FOUND].sort_values("p_value"),
                picture(plot_gene_changes, (8, 3.6), table),
            )
            for group, table in tables
        },
        FOUND=FOUND,
        CANNOT_TELL=CANNOT_TELL,
    )
