"""The page on groups of bulk samples."""

from typing import Any

import numpy as np
import pandas as pd

from .._core._design import name_term
from .._core._linear import FOUND
from ..deconvolution import Comparison
from ..deconvolution.comparison._expression import ALL_TYPES, CANNOT_TELL
from ..deconvolution.results._result import IN_WORDS
from ..deconvolution.results._verdict import NO_CONTENT, OK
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
    result, design = comparison.result, comparison.design
    fractions, sizes = result.fractions.iloc[design.rows], design.sides.value_counts(sort=False)
    size = (8, shares_height(fractions.shape[1], len(sizes)))
    content = pd.Series(result.content).iloc[design.rows]
    return render(
        "comparison.html",
        **comparison._asdict(),
        tests=[_describe(comparison, number) for number in range(len(design.terms))],
        shares_in_words=IN_WORDS[result.shares],
        is_trend=design.is_trend,
        sizes=sizes,
        content=content.groupby(design.sides.array, observed=True).median().dropna(),
        flags=result.flags[result.flags != OK],
        left_out=result.fractions.index.delete(design.rows),
        shares=picture(plot_shares, size, fractions, groups=design.sides),
        ALL_TYPES=ALL_TYPES,
        CANNOT_TELL=CANNOT_TELL,
        NO_CONTENT=NO_CONTENT,
    )


def _describe(comparison: Comparison, number: int) -> dict[str, Any]:
    """Return what the page says of one of the design's terms."""
    design = comparison.design
    types = design.rows_of(comparison.differences, number)
    shares, wholes = (
        np.sign(types[f"{reading}effect"]) * (types[f"{reading}q_value"] < FOUND)
        for reading in ("", "whole_")
    )
    part = {
        "name": name_term(design.terms[number]),
        "types": types,
        "traded": types.index[types.get("traded", [])],
        "shares": shares,
        "wholes": wholes.fillna(0),
        "disagree": wholes.notna().all() and (shares != wholes).any(),
    }
    if comparison.genes is None:
        return part
    genes = design.rows_of(comparison.genes, number)
    changed = genes[genes["q_value"] < FOUND].sort_values("p_value")
    image = picture(plot_gene_changes, (8, 3.6), genes)
    return part | {"genes": genes, "changed": changed, "image": image}
